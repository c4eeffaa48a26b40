"""From stored values to the filtered signal and its dead parts. Only here do the kinds of corpus differ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.config.schema import MOST_LAG, MOST_PATCH_SIDE, Config
from rgdask.corpus.items import Item
from rgdask.corpus.readers.sounds import shortest_silence
from rgdask.errors import InputError
from rgdask.signals import annulus, gammatone
from rgdask.signals.masks import any_in_window, flat_mask
from rgdask.signals.windows import Cut

FLAT_SIDE = 5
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
        if self.filter == "none":
            return 1.0
        sound = self.filter == "gammatone"
        power = (
            gammatone.power_gain(self.frequency, self.rate)
            if sound
            else annulus.gain((512, 512), self.band, self.edge) ** 2
        )
        return float(power.mean() ** 2 / (np.mean(power**2) or 1))

    def margins(self, item: Item) -> tuple[int, int] | None:
        """The rows that a tile needs before and after its own, or None if the item cannot be tiled."""
        halo = annulus.halo(self.band, self.edge) if self.filter == "annulus" else 0
        if halo is None:
            return None
        flat = self._flat_window(item)[0]
        return halo + self.startup + flat, halo + flat + _LONGEST_CUT[self.kind] - 1

    def _flat_window(self, item: Item) -> tuple[int, int]:
        if self.kind == "images":
            return FLAT_SIDE, FLAT_SIDE
        return (shortest_silence(item.rate), 1) if item.rate else (0, 0)

    def inspect(self, item: Item, stored: np.ndarray) -> Raw:
        values = np.divide(stored, item.full_scale, dtype=np.float64, order="C")
        window = self._flat_window(item)
        flat = flat_mask(values, *window) if self.exclude_flat and window[0] else np.zeros(values.shape, bool)
        if self.kind == "vectors":  # a recording is silent when all its channels are
            flat &= flat.all(axis=1, keepdims=True)
        return Raw(values, ~np.isfinite(values), flat)

    def compress(self, raw: Raw, mean: float) -> np.ndarray:
        """Everything before the filter."""
        if self.kind != "images":
            return np.where(raw.missing, 0, raw.values) if raw.missing.any() else raw.values
        values = annulus.fill_from_nearest(raw.values, raw.dead)
        return np.log(np.maximum(values, max(self.floor * mean, 1e-300))) if self.log else values

    def respond(self, compressed: np.ndarray, level: Level) -> np.ndarray:
        if self.filter == "annulus":
            signal = annulus.annulus(compressed, self.band, self.edge)
        elif self.filter == "gammatone":
            signal = gammatone.gammatone(compressed[:, 0], self.frequency, self.rate)[:, None]
        else:
            signal = compressed - level.centre
        return np.ascontiguousarray(signal if level.gain == 1 else signal * level.gain)

    def variables(self, signal: np.ndarray) -> np.ndarray:
        """A row for each quantity that has levels of its own: a table's columns, or a signal as a whole."""
        return signal.T if self.kind == "vectors" else signal.reshape(1, -1)

    def undefined(self, raw: Raw) -> np.ndarray:
        """Where there is no response: missing values, and the filter's start-up after them or the start."""
        if not self.startup:
            return raw.missing
        return any_in_window(
            np.pad(raw.missing, [(self.startup, 0), (0, 0)], constant_values=True), self.startup + 1, 1
        )
