"""What preprocessing needs to know of a whole item, so that all its tiles agree. It comes from sums over them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rgdask.corpus.columns import Columns
from rgdask.pipeline.preprocessing import Bands, Preprocessing, Raw
from rgdask.pipeline.tiles import Tile, read
from rgdask.signals.dither import lattice_step

Sums = Mapping[str, Any]  # of one item, or with a first axis of items


def raw_sums(tile: Tile, raw: Raw, preprocessing: Preprocessing) -> dict[str, Any]:
    live, variables = tile.live(raw.values, raw.dead), _live_variables(raw, preprocessing)
    varies = (np.fmin.reduce(variables, axis=1) < np.fmax.reduce(variables, axis=1)).any()
    return {"live": len(live), "total": float(live.sum()), "varies": int(varies)}


def band_sums(tile: Tile, bands: Bands) -> dict[str, np.ndarray]:
    """Each is by band."""
    sums = np.array([(len(live), live.sum(), live @ live) for live in map(tile.live, bands.values, bands.dead)])
    return dict(zip(("responses", "response", "power"), sums.T, strict=True))


def sums_of_tile(table: Columns, preprocessing: Preprocessing, of_item: Sums | None = None) -> dict[str, Any]:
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


def centres_and_powers(sums: Sums, preprocessing: Preprocessing) -> tuple[np.ndarray, np.ndarray]:
    """By band."""
    counts = np.maximum(sums["responses"], 1)
    centres = sums["response"] / counts * preprocessing.is_centred
    return centres, np.maximum(sums["power"] / counts - centres**2, 0)


@dataclass(frozen=True)
class Level:
    mean: float  # of the live values
    constant: bool
    centres: np.ndarray | float = 0.0  # by band, as (band, 1, 1)
    gains: np.ndarray | float = 1.0

    @staticmethod
    def needs_bands(preprocessing: Preprocessing) -> bool:
        return preprocessing.is_centred or preprocessing.kind.normalize == "rms"

    @classmethod
    def matters(cls, preprocessing: Preprocessing) -> bool:
        """Whether the bands depend on it."""
        return cls.needs_bands(preprocessing) or bool(preprocessing.kind.log_floor())

    @classmethod
    def of(cls, sums: Sums, preprocessing: Preprocessing) -> "Level":
        """From `raw_sums`, and from `band_sums` if it needs those."""
        level = cls(float(mean_of(sums)), not sums["varies"])
        if not cls.needs_bands(preprocessing):
            return level
        centres, powers = centres_and_powers(sums, preprocessing)
        # Channels share a gain, which keeps their colour or their direction.
        channels = len(preprocessing.channels)
        rms = np.tile(np.sqrt(powers.reshape(channels, -1).mean(axis=0)), channels)
        gains = 1 / np.where((rms > 0) & (preprocessing.kind.normalize == "rms"), rms, 1)
        return replace(level, centres=centres[:, None, None], gains=gains[:, None, None])

    def applied(self, bands: Bands) -> Bands:
        if not isinstance(self.gains, np.ndarray):
            return bands
        values = bands.values - self.centres
        values *= self.gains
        return replace(bands, values=values)
