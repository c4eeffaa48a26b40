"""From items' stored values to their bands, and the parts of those that hold nothing to measure.

Items of one shape and rate go together, as a stack. No value of one depends on the others.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.corpus.catalog import Item
from rgdask.corpus.kinds import Kind
from rgdask.errors import InputError
from rgdask.filters import Filter
from rgdask.pipeline.bands import Band, bands_of
from rgdask.signals import srgb
from rgdask.signals.levels import at_rounding_level, finest_change, quantisation_step
from rgdask.signals.masks import widened
from rgdask.signals.surrogate import with_random_phases

_SHARE_TRIED_FOR_LEAKS = 32


@dataclass(frozen=True)
class Raw:
    """(channel, item, row, column) values as shares of their full scale."""

    items: Sequence[Item]
    values: np.ndarray
    missing: np.ndarray
    flat: np.ndarray

    @cached_property
    def dead(self) -> np.ndarray:
        return self.missing | self.flat


@dataclass(frozen=True)
class Bands:
    """All are (band, item, row, column), or without the items where a stack gives one tile's."""

    values: np.ndarray
    undefined: np.ndarray  # missing, or within the filter's start-up
    dead: np.ndarray  # undefined, or holding nothing to measure


@dataclass(frozen=True)
class Preprocessing:
    kind: Kind
    filter: Filter
    channels: tuple[str, ...] = ("",)  # the names of those that are studied together
    reach: int = 0  # the rows that a vector may span, if that is more than the kind provides for
    surrogate_seed: int = 0

    def __post_init__(self) -> None:
        self.filter.check(self.rate)

    @property
    def rate(self) -> int:
        return self.kind.asked_rate() or 0

    @cached_property
    def bands(self) -> list[Band]:
        return bands_of(self.channels, self.filter, self.rate)

    @property
    def is_centred(self) -> bool:
        return self.kind.centred and not self.filter.filters

    @property
    def in_subspace(self) -> bool:
        """Whether some components are expected to follow from the others, and are then left out."""
        return self.kind.columns_are_variables or self.filter.centres_patches

    @property
    def is_surrogate(self) -> bool:
        return self.kind.surrogate != "none"

    @property
    def may_be_quantised(self) -> bool:
        """Whether the bands keep the levels of the stored values, which then need dithering to have a density."""
        return not (self.filter.filters or self.is_surrogate)

    @property
    def shows_lattice(self) -> bool:
        """Whether the bands are the stored values themselves, with their even steps."""
        return self.may_be_quantised and not (self.kind.log_floor() or self.kind.undoes_srgb)

    @cached_property
    def filter_margins(self) -> tuple[int, int] | None:
        # Tiles would each keep their own level, and a surrogate must have the same level throughout.
        if self.is_surrogate:
            return None
        margins = [band.filter.margins(self.rate) for band in self.bands]
        return None if None in margins else tuple(map(max, zip(*margins, strict=True)))  # type: ignore[return-value]

    def intensities(self, values: np.ndarray) -> np.ndarray:
        """Return what raw values stand for: themselves, or under `corpus.linear` the light that they code."""
        return srgb.to_light(values) if self.kind.undoes_srgb else values

    def margins(self, item: Item) -> tuple[int, int] | None:
        """The rows that a tile needs before and after its own, or None if the item cannot be tiled."""
        if (margins := self.filter_margins) is None:
            return None
        flat = max(
            self.kind.flat_window(item.rate)[0], *(band.filter.faint_window(self.rate)[0] for band in self.bands)
        )
        return margins[0] + flat, margins[1] + flat + max(self.kind.longest_reach, self.reach) - 1

    def inspect(self, items: Sequence[Item], planes: Sequence[np.ndarray]) -> Raw:
        stored = np.stack(planes, axis=1) if len(planes) > 1 else planes[0][:, None]
        values = np.divide(stored, _by_item([item.full_scale for item in items]), dtype=float, order="C")
        return Raw(items, values, ~np.isfinite(values), self.kind.flat_values(values, items[0].rate))

    def respond(self, raw: Raw, means: np.ndarray) -> Bands:
        """`means` are those of the whole items' live values."""
        channels, own_rate = range(len(raw.values)), raw.items[0].own_rate
        responses = [self._filtered(signal) for signal in self._before_the_filter(raw, means)]
        values = np.concatenate(responses) if len(responses) > 1 else responses[0]
        del responses
        undefined, dead = np.empty(values.shape, bool), np.empty(values.shape, bool)
        judged = self.kind.flat == "exclude" and self.filter.filters and not self.is_surrogate
        per_step = [self._per_step(raw, channel) for channel in channels if judged]
        for at, band in enumerate(self.bands):
            filter, channel = band.filter, band.channel
            undefined[at] = self._unsettled(raw.missing[channel], filter)
            np.logical_or(widened(raw.dead[channel], *filter.spoiled(self.rate)), undefined[at], out=dead[at])
            if band.unrecorded(own_rate):
                dead[at] = True
            if judged and band.noise_gain and (quantised := per_step[channel][1]).any():
                low, high = np.multiply(self.kind.faint_steps, np.sqrt(band.noise_gain))
                window, flat = filter.faint_window(self.rate), raw.flat[channel]
                faint = at_rounding_level(values[at], per_step[channel][0], flat, undefined[at], window, (low, high))
                dead[at] |= faint & quantised
            if filter.least_power_kept():
                for response, own in zip(values[at], dead[at], strict=True):
                    own |= self._only_leaks(filter, response, own)
        return Bands(values, undefined, dead)

    def _before_the_filter(self, raw: Raw, means: np.ndarray) -> Iterable[np.ndarray]:
        """Return the (item, row, column) values that the filter is given, for each channel."""
        signals = (self._compressed(raw, channel, means) for channel in range(len(raw.values)))
        if not self.is_surrogate:
            return signals
        axes = (1,) if self.kind.columns_are_variables or self.rate else (1, 2)
        items = np.stack(list(signals), axis=1)
        return list(np.stack([with_random_phases(item, axes, self.surrogate_seed) for item in items], axis=1))

    def _filtered(self, stack: np.ndarray) -> np.ndarray:
        """The bands of one channel."""
        count = len(self.bands) // len(self.channels)

        def checked(values: np.ndarray) -> np.ndarray:
            own = np.ascontiguousarray(self.filter.apply_bands(values, self.rate), float)
            if own.shape != (count, *values.shape):
                raise InputError(f"filter: it gave the shape {own.shape[count == 1 :]} for values of {values.shape}")
            return own

        if self.filter.takes_stacks:
            return checked(stack)
        return np.stack(list(map(checked, stack)), axis=1) if len(stack) > 1 else checked(stack[0])[:, None]

    def _compressed(self, raw: Raw, channel: int, means: np.ndarray) -> np.ndarray:
        values = self.intensities(self.kind.filled(raw.values[channel], raw.missing[channel], raw.dead[channel]))
        if not (floor := self.kind.log_floor()):
            return values
        if (negative := values.min(axis=(1, 2)) < 0).any():
            raise InputError(
                f"negative values have no logarithm: {raw.items[negative.argmax()].name}. "
                "If these are not intensities, set corpus.log=false, or in bandpass log=False"
            )
        floored = np.maximum(values, _by_item(np.maximum(floor * means, 1e-300)))
        return np.log(floored, out=floored)

    def _per_step(self, raw: Raw, channel: int) -> tuple[np.ndarray, np.ndarray]:
        """What turns responses into quantisation steps, and which items have such steps."""
        steps = _by_item(list(map(self._step, raw.items, raw.values[channel])))
        scale = np.ones_like(steps)
        if self.kind.log_floor() or self.kind.undoes_srgb:
            scale = self.raw_per_response(np.where(raw.missing[channel], 0, raw.values[channel]))
        scale /= np.where(steps > 0, steps, 1e-30)
        return scale, steps > 0

    def raw_per_response(self, values: np.ndarray) -> np.ndarray:
        """Return how far each of these raw values must move for the filter's input to move by 1, to first order."""
        scale = self.intensities(values) if self.kind.log_floor() else np.ones_like(values)
        return scale / srgb.light_per_code(values) if self.kind.undoes_srgb else scale

    def _step(self, item: Item, values: np.ndarray) -> float:
        step = max(item.step, item.full_scale > 1) / item.full_scale  # which mixing and resampling hide
        step = max(step * self.kind.rounding_in_mixture, quantisation_step(*finest_change(values)))
        return float(step * (self.rate / item.own_rate if item.own_rate else 1) ** 0.5)

    def _only_leaks(self, filter: Filter, response: np.ndarray, dead: np.ndarray) -> bool:
        """Whether the response is what the filter lets through from far away, as above a codec's cut-off."""

        def kept(rows: slice) -> tuple[float, float]:
            live = ~self._unsettled(dead[rows], filter)
            again, once = filter.apply(response[rows], self.rate)[live], response[rows][live]
            return again @ again, once @ once

        # The loudest stretch alone nearly always shows that it is not.
        loudest, half = int(response.argmax()) // response.shape[1], len(response) // _SHARE_TRIED_FOR_LEAKS // 2 + 1
        if kept(slice(max(loudest - half, 0), loudest + half))[0] > filter.least_power_kept() * np.vdot(
            response, response
        ):
            return False
        again, once = kept(slice(None))
        return again < filter.least_power_kept() * once

    def _unsettled(self, gaps: np.ndarray, filter: Filter) -> np.ndarray:
        """The gaps, and the rows around them and at the ends in which the filter has no valid response."""
        return widened(gaps, filter.lead(self.rate), filter.startup(self.rate), ends=True)


def _by_item(numbers: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.reshape(numbers, (-1, 1, 1))
