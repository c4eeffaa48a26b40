"""What preprocessing needs to know of a whole item, so that all its tiles agree. It comes from sums over them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rgdask.corpus.columns import Columns
from rgdask.pipeline.preprocessing import Bands, Preprocessing, Raw
from rgdask.pipeline.tiles import Tile, read
from rgdask.signals.dither import lattice_step

Sums = Mapping[str, Any]  # numbers, or arrays by item


def raw_sums(tile: Tile, raw: Raw, preprocessing: Preprocessing) -> dict[str, float]:
    live, variables = tile.live(raw.values, raw.dead), _live_variables(raw, preprocessing)
    varies = (np.fmin.reduce(variables, axis=1) < np.fmax.reduce(variables, axis=1)).any()
    return {"live": len(live), "total": float(live.sum()), "varies": int(varies)}


def band_sums(tile: Tile, bands: Bands) -> dict[str, float]:
    live = tile.live(bands.values[0], bands.dead[0])
    return {"responses": len(live), "response": float(live.sum()), "power": float(live @ live)}


def sums_of_tile(table: Columns, preprocessing: Preprocessing, of_item: Sums | None = None) -> dict[str, float]:
    """A lone tile's `raw_sums`, and its `band_sums` too once those of its whole item are known."""
    ((tile, raw),) = read(table, preprocessing)
    sums = raw_sums(tile, raw, preprocessing)
    return sums | band_sums(tile, preprocessing.respond(tile.item, raw, mean_of(of_item))) if of_item else sums


def lattice_steps(raw: Raw, preprocessing: Preprocessing) -> np.ndarray:
    """Of the quantisation, by variable; inf where none shows."""
    if not preprocessing.shows_lattice:
        return np.full(1, np.inf)
    return np.array([lattice_step(values) for values in _live_variables(raw, preprocessing)])


def _live_variables(raw: Raw, preprocessing: Preprocessing) -> np.ndarray:
    return preprocessing.kind.variables(np.where(raw.dead, np.nan, raw.values) if raw.dead.any() else raw.values)


def mean_of(sums: Sums) -> Any:
    return sums["total"] / np.maximum(sums["live"], 1)


def centre_and_rms(sums: Sums, preprocessing: Preprocessing) -> tuple[Any, Any]:
    centre = sums["response"] / np.maximum(sums["live"], 1) * preprocessing.is_centred
    return centre, np.sqrt(np.maximum(sums["power"] / np.maximum(sums["responses"], 1) - centre**2, 0))


@dataclass(frozen=True)
class Level:
    mean: float  # of the live values
    constant: bool
    centre: float = 0.0  # of the bands
    gain: float = 1.0

    @staticmethod
    def needs_bands(preprocessing: Preprocessing) -> bool:
        return preprocessing.is_centred or preprocessing.kind.normalize == "rms"

    @classmethod
    def of(cls, sums: Sums, preprocessing: Preprocessing) -> "Level":
        """From `raw_sums`, and from `band_sums` if it needs those."""
        level = cls(float(mean_of(sums)), not sums["varies"])
        if not cls.needs_bands(preprocessing):
            return level
        centre, rms = centre_and_rms(sums, preprocessing)
        gain = 1 / rms if rms > 0 and preprocessing.kind.normalize == "rms" else 1
        return replace(level, centre=float(centre), gain=float(gain))

    def applied(self, bands: Bands) -> Bands:
        if (self.centre, self.gain) == (0, 1):
            return bands
        return replace(bands, values=(bands.values - self.centre) * self.gain)
