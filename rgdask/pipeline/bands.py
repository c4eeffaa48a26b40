"""The bands of an item: each of its channels, through each band of the filter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from rgdask.errors import InputError
from rgdask.filters import Filter
from rgdask.settings import MOST_BANDS

_MOST_POWER_UNRECORDED = 0.1  # of the filter's, above a recording's own Nyquist frequency


@lru_cache(maxsize=MOST_BANDS)
def _mean_powers(filter: Filter, rate: int) -> tuple[float, float]:
    return filter.mean_powers(rate)


@lru_cache(maxsize=4 * MOST_BANDS)
def _share_above(filter: Filter, rate: int, limit: float) -> float:
    power = filter.power_gain(rate)
    return float(power[np.linspace(0, rate / 2, len(power)) > limit].sum() / power.sum())


@dataclass(frozen=True)
class Band:
    name: str
    filter: Filter
    rate: int
    channel: int
    coordinates: dict[str, Any]

    @cached_property
    def noise_gain(self) -> float:
        """The power that white noise of unit power leaves in it."""
        return _mean_powers(self.filter, self.rate)[0]

    @cached_property
    def independent_share(self) -> float:
        """How many independent samples one filtered sample is worth (Bartlett's formula, for white input)."""
        mean, mean_square = _mean_powers(self.filter, self.rate)
        return mean**2 / (mean_square or 1)

    def unrecorded(self, own_rate: int) -> bool:
        """Whether it lies above what an item's own sample rate could hold."""
        return 0 < own_rate < self.rate and _share_above(self.filter, self.rate, own_rate / 2) > _MOST_POWER_UNRECORDED


def bands_of(channels: Sequence[str], filter: Filter, rate: int) -> list[Band]:
    filters, several = filter.bands(rate), len(channels) > 1
    if (count := len(channels) * len(filters)) > MOST_BANDS:
        raise InputError(
            f"the channels and the filter make {count:,} bands, and the limit is {MOST_BANDS}. "
            "Choose fewer channels with corpus.columns, or fewer bands"
        )
    return [
        Band(
            "_".join([channel] * several + [name] * bool(name)),
            own,
            rate,
            at,
            own.coordinates() | ({"channel": channel} if several else {}),
        )
        for at, channel in enumerate(channels)
        for name, own in filters.items()
    ]


def relatives_of(at: int, bands: Sequence[Mapping[str, Any]]) -> list[int]:
    """From the bands' coordinates, those that complete one's family.

    In a pyramid they are its other orientations and then its next coarser scale, and in a bank the bands below and
    above it. Where the bands are only channels, they are all the others.
    """
    own = bands[at]
    others = [other for other in range(len(bands)) if other != at]
    alike = [other for other in others if bands[other].get("channel") == own.get("channel")]
    if "scale" in own:
        parents = [other for other in alike if bands[other] == {**own, "scale": own["scale"] + 1}]
        return [other for other in alike if bands[other]["scale"] == own["scale"]] + parents
    return [other for other in alike if abs(other - at) == 1] if alike else others
