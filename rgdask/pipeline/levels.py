"""What preprocessing needs to know of a whole item, so that all its tiles agree. It comes from sums over them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rgdask.corpus.columns import Columns
from rgdask.pipeline.preprocessing import Bands, Preprocessing, Raw
from rgdask.pipeline.tiles import Tile, read
from rgdask.signals.dither import lattice_step

Sums = Mapping[str, Any]  # the first axis of each is the items
_FIRST_VALUES = 64  # which nearly always show that an item is not constant


def raw_sums(tile: Tile, raw: Raw, preprocessing: Preprocessing) -> dict[str, np.ndarray]:
    """`tile` is any of the stack's."""
    live, counts = tile.live(preprocessing.intensities(raw.values), raw.dead)
    variables = _live_variables(raw, preprocessing)
    if not (varies := _varies(variables[..., :_FIRST_VALUES])).all():
        varies = _varies(variables)
    return {"live": counts.sum(axis=0), "total": sum(live.sum(axis=2)), "varies": varies.astype(int)}


def _varies(variables: np.ndarray) -> np.ndarray:
    return np.asarray((np.fmin.reduce(variables, axis=2) < np.fmax.reduce(variables, axis=2)).any(axis=1))


def band_sums(tile: Tile, bands: Bands) -> dict[str, np.ndarray]:
    """Each is by item and band."""
    live, counts = tile.live(bands.values, bands.dead)
    return {"responses": counts.T.astype(float), "response": live.sum(axis=2).T, "power": np.vecdot(live, live).T}


def sums_of_tile(table: Columns, preprocessing: Preprocessing, of_item: Sums | None = None) -> dict[str, Any]:
    """A lone tile's `raw_sums`, and its `band_sums` too once those of its whole item are known."""
    (((tile,), raw),) = read(table, preprocessing)
    sums = raw_sums(tile, raw, preprocessing)
    return sums | band_sums(tile, preprocessing.respond(raw, mean_of(of_item))) if of_item else sums


def lattice_steps(raw: Raw, preprocessing: Preprocessing) -> np.ndarray:
    """Of the quantisation, by item and variable; inf where none shows."""
    if not preprocessing.shows_lattice:
        return np.full((len(raw.items), 1), np.inf)
    return np.array([list(map(lattice_step, item)) for item in _live_variables(raw, preprocessing)])


def _live_variables(raw: Raw, preprocessing: Preprocessing) -> np.ndarray:
    return preprocessing.kind.variables(np.where(raw.dead, np.nan, raw.values) if raw.dead.any() else raw.values)


def mean_of(sums: Sums) -> np.ndarray:
    return np.asarray(sums["total"] / np.maximum(sums["live"], 1))


def centres_and_powers(sums: Sums, preprocessing: Preprocessing) -> tuple[np.ndarray, np.ndarray]:
    """By item and band."""
    counts = np.maximum(sums["responses"], 1)
    centres = sums["response"] / counts * preprocessing.is_centred
    return centres, np.maximum(sums["power"] / counts - centres**2, 0)


@dataclass(frozen=True)
class Level:
    """Of each item of a stack."""

    means: np.ndarray  # of the live values
    constant: np.ndarray
    centres: np.ndarray | None = None  # by item and band, as are the gains
    gains: np.ndarray | None = None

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
        level = cls(mean_of(sums), sums["varies"] == 0)
        if not cls.needs_bands(preprocessing):
            return level
        centres, powers = centres_and_powers(sums, preprocessing)
        # Channels share a gain, which keeps their colour or their direction.
        channels = len(preprocessing.channels)
        rms = np.tile(np.sqrt(sum(np.split(powers, channels, axis=1)) / channels), channels)
        gains = 1 / np.where((rms > 0) & (preprocessing.kind.normalize == "rms"), rms, 1)
        return replace(level, centres=centres, gains=gains)

    def applied(self, bands: Bands) -> Bands:
        if self.centres is None or self.gains is None:
            return bands
        values = bands.values - self.centres.T[..., None, None]
        values *= self.gains.T[..., None, None]
        return replace(bands, values=values)
