"""From an item's stored values to its bands, and the parts of them that hold nothing to measure."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from rgdask.corpus.catalog import Item
from rgdask.corpus.kinds import Kind
from rgdask.errors import InputError
from rgdask.filters import Filter
from rgdask.signals.levels import at_rounding_level, finest_change, quantisation_step
from rgdask.signals.masks import any_in_window

_MOST_POWER_UNRECORDED = 0.1  # of the filter's, above a recording's own Nyquist frequency


@dataclass(frozen=True)
class Raw:
    """(row, column) values as shares of their full scale."""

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


@lru_cache(maxsize=8)
def _power(filter: Filter, rate: int) -> tuple[float, float]:
    """The means of the filter's power gain and of its square."""
    power = filter.power_gain(rate)
    return float(power.mean()), float(np.mean(power**2))


@lru_cache(maxsize=16)
def _share_above(filter: Filter, rate: int, limit: float) -> float:
    power = filter.power_gain(rate)
    return float(power[np.linspace(0, rate / 2, len(power)) > limit].sum() / power.sum())


@dataclass(frozen=True)
class Preprocessing:
    kind: Kind
    filter: Filter

    def __post_init__(self) -> None:
        self.filter.check(self.rate)

    @property
    def rate(self) -> int:
        return self.kind.asked_rate() or 0

    @property
    def startup(self) -> int:
        return self.filter.startup(self.rate)

    @property
    def independent_share(self) -> float:
        """How many independent samples one filtered sample is worth (Bartlett's formula, for white input)."""
        mean, mean_square = _power(self.filter, self.rate)
        return mean**2 / (mean_square or 1)

    @property
    def is_centred(self) -> bool:
        return self.kind.centred and not self.filter.filters

    @property
    def shows_lattice(self) -> bool:
        """Whether the bands are the stored values themselves, with their even steps."""
        return not (self.filter.filters or self.kind.log_floor())

    def unrecorded(self, own_rate: int) -> bool:
        """Whether the band lies above what an item's own sample rate could hold."""
        return 0 < own_rate < self.rate and _share_above(self.filter, self.rate, own_rate / 2) > _MOST_POWER_UNRECORDED

    def margins(self, item: Item) -> tuple[int, int] | None:
        """The rows that a tile needs before and after its own, or None if the item cannot be tiled."""
        if (margins := self.filter.margins(self.rate)) is None:
            return None
        flat = max(self.kind.flat_window(item.rate)[0], self.filter.faint_window(self.rate)[0])
        return margins[0] + flat, margins[1] + flat + self.kind.longest_reach - 1

    def inspect(self, item: Item, stored: np.ndarray) -> Raw:
        values = np.divide(stored[:, item.left : item.left + item.columns], item.full_scale, dtype=float, order="C")
        return Raw(values, ~np.isfinite(values), self.kind.flat_values(values, item.rate))

    def respond(self, item: Item, raw: Raw, mean: float) -> Bands:
        """`mean` is that of the whole item's live values."""
        values = self._filtered(self._compressed(item, raw, mean))
        undefined = self._after(raw.missing) if self.startup else raw.missing
        dead = raw.flat | undefined | self.unrecorded(item.own_rate)
        if self.kind.flat == "exclude" and self.filter.filters:
            dead |= self._faint(item, raw, values, undefined)
        if self.filter.least_power_kept():
            dead |= self._only_leaks(values, dead)
        return Bands(np.ascontiguousarray(values)[None], undefined[None], dead[None])

    def _compressed(self, item: Item, raw: Raw, mean: float) -> np.ndarray:
        values = self.kind.filled(raw.values, raw.missing, raw.dead)
        if not (floor := self.kind.log_floor()):
            return values
        if values.min() < 0:
            raise InputError(
                f"negative values have no logarithm: {item.name}. If these are not intensities, "
                "set corpus.log=false, or in bandpass log=False"
            )
        return np.log(np.maximum(values, max(floor * mean, 1e-300)))

    def _filtered(self, values: np.ndarray) -> np.ndarray:
        response = np.asarray(self.filter.apply(values, self.rate), float)
        if response.shape != values.shape:
            raise InputError(f"filter: it gave the shape {response.shape} for values of {values.shape}")
        return response

    def _faint(self, item: Item, raw: Raw, response: np.ndarray, undefined: np.ndarray) -> np.ndarray | bool:
        step = max(item.step, item.full_scale > 1) / item.full_scale  # which mixing and resampling hide
        step = max(step * self.kind.rounding_in_mixture, quantisation_step(*finest_change(raw.values)))
        step *= np.sqrt(_power(self.filter, self.rate)[0] * (self.rate / item.own_rate if item.own_rate else 1))
        if not step:
            return False
        # To first order, the log divides a step by the value.
        steps = response * (np.where(raw.missing, 0, raw.values) / step if self.kind.log_floor() else 1 / step)
        return at_rounding_level(steps, raw.flat, undefined, self.filter.faint_window(self.rate), self.kind.faint_steps)

    def _only_leaks(self, response: np.ndarray, dead: np.ndarray) -> bool:
        """Whether the response is what the filter lets through from far away, as above a codec's cut-off."""
        again, live = self._filtered(response), ~(dead | self._after(dead))
        return bool(np.sum(again[live] ** 2) < self.filter.least_power_kept() * np.sum(response[live] ** 2))

    def _after(self, gaps: np.ndarray) -> np.ndarray:
        """The gaps, and the filter's start-up after each and after the start."""
        return any_in_window(np.pad(gaps, [(self.startup, 0), (0, 0)], constant_values=True), self.startup + 1, 1)
