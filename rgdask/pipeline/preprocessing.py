"""From an item's stored values to its bands, and the parts of them that hold nothing to measure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.corpus.catalog import Item
from rgdask.corpus.kinds import Kind
from rgdask.errors import InputError
from rgdask.filters import Filter
from rgdask.pipeline.bands import Band, bands_of
from rgdask.signals.levels import at_rounding_level, finest_change, quantisation_step
from rgdask.signals.masks import widened

_SHARE_TRIED_FOR_LEAKS = 32


@dataclass(frozen=True)
class Raw:
    """(channel, row, column) values as shares of their full scale."""

    values: np.ndarray
    missing: np.ndarray
    flat: np.ndarray

    @cached_property
    def dead(self) -> np.ndarray:
        return self.missing | self.flat


@dataclass(frozen=True)
class Bands:
    """All are (band, row, column)."""

    values: np.ndarray
    undefined: np.ndarray  # missing, or within the filter's start-up
    dead: np.ndarray  # undefined, or holding nothing to measure


@dataclass(frozen=True)
class Preprocessing:
    kind: Kind
    filter: Filter
    channels: tuple[str, ...] = ("",)  # the names of those that are studied together
    reach: int = 0  # the rows that a vector may span, if that is more than the kind provides for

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
    def shows_lattice(self) -> bool:
        """Whether the bands are the stored values themselves, with their even steps."""
        return not (self.filter.filters or self.kind.log_floor())

    @cached_property
    def filter_margins(self) -> tuple[int, int] | None:
        margins = [band.filter.margins(self.rate) for band in self.bands]
        return None if None in margins else tuple(map(max, zip(*margins, strict=True)))  # type: ignore[return-value]

    def margins(self, item: Item) -> tuple[int, int] | None:
        """The rows that a tile needs before and after its own, or None if the item cannot be tiled."""
        if (margins := self.filter_margins) is None:
            return None
        flat = max(
            self.kind.flat_window(item.rate)[0], *(band.filter.faint_window(self.rate)[0] for band in self.bands)
        )
        return margins[0] + flat, margins[1] + flat + max(self.kind.longest_reach, self.reach) - 1

    def inspect(self, item: Item, stored: np.ndarray) -> Raw:
        values = np.divide(self.kind.planes(item, stored), item.full_scale, dtype=float, order="C")
        return Raw(values, ~np.isfinite(values), self.kind.flat_values(values, item.rate))

    def respond(self, item: Item, raw: Raw, mean: float) -> Bands:
        """`mean` is that of the whole item's live values."""
        values = self._filtered(item, raw, mean)
        undefined, dead = np.empty(values.shape, bool), np.empty(values.shape, bool)
        judged = self.kind.flat == "exclude" and self.filter.filters
        per_step = [self._per_step(item, raw, channel) if judged else None for channel in range(len(raw.values))]
        for at, band in enumerate(self.bands):
            filter, channel = band.filter, band.channel
            undefined[at] = self._unsettled(raw.missing[channel], filter)
            dead[at] = (
                widened(raw.dead[channel], *filter.spoiled(self.rate)) | undefined[at] | band.unrecorded(item.own_rate)
            )
            if (scale := per_step[channel]) is not None and band.noise_gain:
                window, limits = (
                    filter.faint_window(self.rate),
                    np.multiply(self.kind.faint_steps, np.sqrt(band.noise_gain)),
                )
                dead[at] |= at_rounding_level(
                    values[at], scale, raw.flat[channel], undefined[at], window, tuple(limits)
                )
            if filter.least_power_kept():
                dead[at] |= self._only_leaks(filter, values[at], dead[at])
        return Bands(values, undefined, dead)

    def _filtered(self, item: Item, raw: Raw, mean: float) -> np.ndarray:
        shape = (len(self.bands) // len(raw.values), *raw.values.shape[1:])

        def responses(channel: int) -> np.ndarray:
            own = np.ascontiguousarray(
                self.filter.apply_bands(self._compressed(item, raw, channel, mean), self.rate), float
            )
            if own.shape != shape:
                raise InputError(f"filter: it gave the shape {own.shape[shape[0] == 1 :]} for values of {shape[1:]}")
            return own

        if len(raw.values) == 1:
            return responses(0)
        return np.fromiter(map(responses, range(len(raw.values))), (float, shape), len(raw.values)).reshape(
            -1, *shape[1:]
        )

    def _compressed(self, item: Item, raw: Raw, channel: int, mean: float) -> np.ndarray:
        values = self.kind.filled(raw.values[channel], raw.missing[channel], raw.dead[channel])
        if not (floor := self.kind.log_floor()):
            return values
        if values.min() < 0:
            raise InputError(
                f"negative values have no logarithm: {item.name}. If these are not intensities, "
                "set corpus.log=false, or in bandpass log=False"
            )
        return np.log(np.maximum(values, max(floor * mean, 1e-300)))

    def _per_step(self, item: Item, raw: Raw, channel: int) -> np.ndarray | float | None:
        """What turns a response into quantisation steps; None where the values have none."""
        step = max(item.step, item.full_scale > 1) / item.full_scale  # which mixing and resampling hide
        step = max(step * self.kind.rounding_in_mixture, quantisation_step(*finest_change(raw.values[channel])))
        step *= np.sqrt(self.rate / item.own_rate if item.own_rate else 1)
        if not step:
            return None
        # To first order, the log divides a step by the value.
        return np.where(raw.missing[channel], 0, raw.values[channel]) / step if self.kind.log_floor() else 1 / step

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
