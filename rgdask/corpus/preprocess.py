"""From stored values to the filtered signal and its dead parts. Only here do the kinds of corpus differ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.config.schema import MOST_LAG, MOST_PATCH_SIDE, Config
from rgdask.corpus.items import Item
from rgdask.corpus.readers.sounds import shortest_silence
from rgdask.errors import InputError
from rgdask.signals import annulus, gammatone
from rgdask.signals.levels import at_rounding_level, finest_change, quantisation_step
from rgdask.signals.masks import any_in_window, flat_mask
from rgdask.signals.windows import Cut

FLAT_SIDE = 5
_FAINT_SIDE = 11
# The limits of `at_rounding_level`. Rounding alone gives 0.29 steps, and dithered silence 0.5. A photograph's sky
# is often at 0.5 and truly that smooth, but an image with nothing else has combs for marginals up to 0.85.
_FAINT_STEPS = {"images": (0.45, 0.85), "sounds": (0.7, 0.85)}
_ROUNDING_IN_LUMINANCE = 0.75  # of that in each colour
_MOST_POWER_UNRECORDED = 0.1  # of the filter's, above a recording's own Nyquist frequency
_LEAST_POWER_IN_BAND = 0.005  # of a response, kept by a second pass of the filter; white noise keeps 0.7
_LONGEST_CUT = {"images": MOST_PATCH_SIDE, "sounds": MOST_LAG + 1, "vectors": 1}  # in rows


@dataclass(frozen=True, slots=True)
class Level:
    """What preprocessing needs to know of the whole item, so that all its tiles agree."""

    mean: float = 1.0  # of the live values
    centre: float = 0.0  # their mean after the log
    gain: float = 1.0


@dataclass(frozen=True)
class Raw:
    values: np.ndarray
    missing: np.ndarray
    flat: np.ndarray

    @cached_property
    def dead(self) -> np.ndarray:
        return self.missing | self.flat


@dataclass(frozen=True)
class Response:
    values: np.ndarray
    undefined: np.ndarray  # missing, or within the filter's start-up
    dead: np.ndarray  # undefined, or holding nothing to measure


@dataclass(frozen=True)
class Preprocessing:
    kind: str
    filter: str = "none"
    band: tuple[float, float] = (0.25, 1.0)
    edge: float = 1.0
    frequency: float = 3078.0
    rate: int = 0
    log: bool = False
    floor: float = 0.01
    exclude_flat: bool = True
    normalize: bool = False

    @classmethod
    def of(cls, config: Config, rate: int) -> "Preprocessing":
        corpus, spec = config.corpus, config.filter
        if spec.kind == "gammatone" and spec.frequency >= rate / 2:
            raise InputError(
                f"filter.frequency: {spec.frequency:g} Hz is at or above the Nyquist frequency of sounds at {rate} Hz. "
                f"Choose one below {rate / 2:g}"
            )
        return cls(
            corpus.kind,
            spec.kind,
            spec.band,
            spec.edge,
            spec.frequency,
            rate,
            log=corpus.log and corpus.kind == "images",
            floor=corpus.floor,
            exclude_flat=corpus.flat == "exclude",
            normalize=corpus.normalize == "rms",
        )

    def cut(self, extent: int, pair: bool = False) -> Cut:
        if self.kind == "sounds":
            return Cut(extent + pair, 1, pair)
        return Cut(extent if self.kind == "images" and not pair else 1, extent + pair, pair)

    @property
    def startup(self) -> int:
        return len(gammatone.impulse_response(self.frequency, self.rate)) - 1 if self.filter == "gammatone" else 0

    @property
    def pair_stride(self) -> int:
        """Sounds are paired some 12 to 24 times a cycle at most. Denser pairs trace lines, and k-NN finds those."""
        return max(1, int(self.rate / self.frequency / 12)) if self.filter == "gammatone" else 1

    @cached_property
    def independent_share(self) -> float:
        """How many independent samples one filtered sample is worth (Bartlett's formula, for white input)."""
        return 1.0 if self.filter == "none" else self._power[0] ** 2 / (self._power[1] or 1)

    @cached_property
    def _power(self) -> tuple[float, float]:
        """The means of the filter's power gain and of its square."""
        if self.filter == "gammatone":
            power = gammatone.power_gain(self.frequency, self.rate)
        else:
            power = annulus.gain((512, 512), self.band, self.edge) ** 2
        return float(power.mean()), float(np.mean(power**2))

    def unrecorded(self, item: Item) -> bool:
        """Whether the band lies above what the item's own sample rate could hold."""
        if not 0 < item.own_rate < self.rate or self.kind != "sounds":
            return False
        if self.filter == "none":
            return 1 - item.own_rate / self.rate > _MOST_POWER_UNRECORDED
        return gammatone.share_above(item.own_rate / 2, self.frequency, self.rate) > _MOST_POWER_UNRECORDED

    def margins(self, item: Item) -> tuple[int, int] | None:
        """The rows that a tile needs before and after its own, or None if the item cannot be tiled."""
        halo = annulus.halo(self.band, self.edge) if self.filter == "annulus" else 0
        if halo is None:
            return None
        flat = max(self._flat_window(item)[0], self._faint_window[0])
        return halo + self.startup + flat, halo + flat + _LONGEST_CUT[self.kind] - 1

    def _flat_window(self, item: Item) -> tuple[int, int]:
        if self.kind == "images":
            return FLAT_SIDE, FLAT_SIDE
        return (shortest_silence(item.rate), 1) if item.rate else (0, 0)

    @property
    def _faint_window(self) -> tuple[int, int]:
        """Long enough for some 50 independent values, with a middle one."""
        if self.filter == "gammatone":
            return max(shortest_silence(self.rate), 3 * self.startup) | 1, 1
        return (_FAINT_SIDE, _FAINT_SIDE) if self.filter == "annulus" else (0, 0)

    def inspect(self, item: Item, stored: np.ndarray) -> Raw:
        values = np.divide(stored, item.full_scale, dtype=np.float64, order="C")
        window = self._flat_window(item)
        flat = flat_mask(values, *window) if self.exclude_flat and window[0] else np.zeros(values.shape, bool)
        if self.kind == "vectors":  # a recording is silent when all its channels are
            flat &= flat.all(axis=1, keepdims=True)
        return Raw(values, ~np.isfinite(values), flat)

    def respond(self, item: Item, raw: Raw, level: Level) -> Response:
        values, undefined = self._filtered(self._compressed(raw, level.mean), level.centre), self._undefined(raw)
        dead = raw.flat | undefined | self.unrecorded(item)
        if self.exclude_flat and self.filter != "none":
            dead |= self._faint(item, raw, values, undefined)
        if self.filter == "gammatone":
            dead |= self._only_leaks(values, dead)
        return Response(np.ascontiguousarray(values if level.gain == 1 else values * level.gain), undefined, dead)

    def _faint(self, item: Item, raw: Raw, response: np.ndarray, undefined: np.ndarray) -> np.ndarray | bool:
        step = max(item.step, item.full_scale > 1) / item.full_scale  # which mixing and resampling hide
        step *= _ROUNDING_IN_LUMINANCE if self.kind == "images" else 1
        step = max(step, quantisation_step(*finest_change(raw.values)))
        step *= np.sqrt(self._power[0] * (self.rate / item.own_rate if item.own_rate else 1))
        if not step:
            return False
        # To first order, the log divides a step by the value.
        steps = response * (np.where(raw.missing, 0, raw.values) / step if self.log else 1 / step)
        return at_rounding_level(steps, raw.flat, undefined, self._faint_window, _FAINT_STEPS[self.kind])

    def _only_leaks(self, response: np.ndarray, dead: np.ndarray) -> bool:
        """Whether the response is what the filter lets through from far away, as above a codec's cut-off."""
        again = self._filtered(response, 0)
        live = ~(dead | self._after(dead))
        return bool(np.sum(again[live] ** 2) < _LEAST_POWER_IN_BAND * np.sum(response[live] ** 2))

    def _compressed(self, raw: Raw, mean: float) -> np.ndarray:
        """Everything before the filter."""
        if self.kind != "images":
            return np.where(raw.missing, 0, raw.values) if raw.missing.any() else raw.values
        values = annulus.fill_from_nearest(raw.values, raw.dead)
        return np.log(np.maximum(values, max(self.floor * mean, 1e-300))) if self.log else values

    def _filtered(self, compressed: np.ndarray, centre: float) -> np.ndarray:
        if self.filter == "annulus":
            return annulus.annulus(compressed, self.band, self.edge)
        if self.filter == "gammatone":
            return gammatone.gammatone(compressed[:, 0], self.frequency, self.rate)[:, None]
        return compressed - centre

    def variables(self, signal: np.ndarray) -> np.ndarray:
        """A row for each quantity that has levels of its own: a table's columns, or a signal as a whole."""
        return signal.T if self.kind == "vectors" else signal.reshape(1, -1)

    def _undefined(self, raw: Raw) -> np.ndarray:
        return self._after(raw.missing) if self.startup else raw.missing

    def _after(self, gaps: np.ndarray) -> np.ndarray:
        """The gaps, and the filter's start-up after each and after the start."""
        return any_in_window(np.pad(gaps, [(self.startup, 0), (0, 0)], constant_values=True), self.startup + 1, 1)
