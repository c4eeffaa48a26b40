"""Tiles of one shape once they are filtered, and the positions of their vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.pipeline.levels import Level
from rgdask.pipeline.preprocessing import Bands, Preprocessing
from rgdask.pipeline.tiles import Tile
from rgdask.signals import srgb
from rgdask.signals.dither import atom_bits, dither_rows


def corners(tile: Tile, dead: np.ndarray, neighborhood: Neighborhood) -> np.ndarray:
    """An (item, row, column) mask over the rows that were read, of where the vectors of tiles like this one start."""
    clear = neighborhood.clear_of(dead)
    clear[:, : tile.own.start] = clear[:, tile.own.stop :] = False
    if neighborhood.row_step == neighborhood.column_step == 1:
        return clear
    grid = np.s_[:, -tile.low % neighborhood.row_step :: neighborhood.row_step, :: neighborhood.column_step]
    on_grid = np.zeros_like(clear)
    on_grid[grid] = clear[grid]
    return on_grid


@dataclass(frozen=True)
class Stack:
    tiles: list[Tile]
    bands: Bands
    level: Level
    steps: np.ndarray  # of the quantisation, by item and variable
    preprocessing: Preprocessing
    seed: int
    original: np.ndarray | None = None  # the raw values, of a table that a surrogate has replaced

    def __iter__(self) -> Iterator[tuple[Tile, Bands]]:
        """Each tile, with its own (band, row, column) values."""
        arrays = self.bands.values, self.bands.undefined, self.bands.dead
        for at, tile in enumerate(self.tiles):
            yield tile, Bands(*(np.ascontiguousarray(array[:, at]) for array in arrays))

    @cached_property
    def dithered(self) -> np.ndarray:
        """The bands with each quantised value spread over its step, which gives it a density. Dead values are NaN."""
        values = self._live_values()
        for item, variables in enumerate(self.preprocessing.kind.variables(values)):
            steps = np.broadcast_to(self._steps_in_bands(item, variables), variables.shape)
            variables[:] = dither_rows(variables, self.seed, steps)
        return values

    def atoms(self, neighborhood: Neighborhood) -> np.ndarray:
        """Return `atom_bits` by item and component. A value less its patch's mean piles up only in a flat patch."""
        if neighborhood.centred:
            return np.zeros((len(self.tiles), 1))
        return self._atom_bits[:, neighborhood.taps[2 if self.preprocessing.kind.columns_are_variables else 0]]

    @cached_property
    def _atom_bits(self) -> np.ndarray:
        bits = []
        for item, variables in enumerate(self.preprocessing.kind.variables(self._live_values())):
            full_scale = self.tiles[item].item.full_scale
            bits.append(
                atom_bits(np.round(self._pixels(item, variables) * full_scale) if full_scale > 1 else variables)
            )
        return np.array(bits)

    def _live_values(self) -> np.ndarray:
        return np.where(self.bands.dead, np.nan, self.bands.values)

    def _gains(self, item: int) -> np.ndarray | float:
        return 1.0 if self.level.gains is None else self.level.gains[item, :, None]

    def _pixels(self, item: int, variables: np.ndarray) -> np.ndarray:
        """Return the raw values that one item's unfiltered bands came from."""
        kind = self.preprocessing.kind
        centres = 0.0 if self.level.centres is None else self.level.centres[item, :, None]
        pixels = variables / self._gains(item) + centres
        pixels = np.exp(pixels) if kind.log_floor() else pixels
        return srgb.to_codes(pixels) if kind.undoes_srgb else pixels

    def _steps_in_bands(self, item: int, variables: np.ndarray) -> np.ndarray:
        """Return the quantisation step of each of an item's variables, or of each value, in the units of its bands."""
        steps, full_scale = self.steps[item, :, None], self.tiles[item].item.full_scale
        if full_scale > 1:  # integer pixels, whose lattice is hidden by the mixing of colours and by the log
            pixels = np.maximum(self._pixels(item, variables), 1 / full_scale)
            steps = np.maximum(np.nan_to_num(steps, posinf=0), 1 / full_scale)
            steps = steps / self.preprocessing.raw_per_response(pixels)
        return steps * self._gains(item)
