"""Tiles of one shape once they are filtered, and the positions of their vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.pipeline.levels import Level
from rgdask.pipeline.preprocessing import Bands, Preprocessing
from rgdask.pipeline.tiles import Tile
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

    def __iter__(self) -> Iterator[tuple[Tile, Bands]]:
        """Each tile, with its own (band, row, column) values."""
        arrays = self.bands.values, self.bands.undefined, self.bands.dead
        for at, tile in enumerate(self.tiles):
            yield tile, Bands(*(np.ascontiguousarray(array[:, at]) for array in arrays))

    @cached_property
    def dithered(self) -> tuple[np.ndarray, np.ndarray]:
        """Unfiltered values may be quantised, and have no entropy. Gives `atom_bits` too, by item and variable."""
        kind, values = self.preprocessing.kind, np.where(self.bands.dead, np.nan, self.bands.values)
        atoms = [self._dither(at, variables) for at, variables in enumerate(kind.variables(values))]
        return values, np.array(atoms)

    def _dither(self, at: int, variables: np.ndarray) -> np.ndarray:
        """In place. Gives their `atom_bits`."""
        is_log, full_scale = self.preprocessing.kind.log_floor(), self.tiles[at].item.full_scale
        gains = 1.0 if self.level.gains is None else self.level.gains[at, :, None]
        centres = 0.0 if self.level.centres is None else self.level.centres[at, :, None]
        levels, steps = variables, self.steps[at, :, None]
        if full_scale > 1:  # integer pixels, whose lattice is hidden by the mixing of colours and by the log
            pixels = variables / gains + centres
            pixels = np.exp(pixels) if is_log else pixels
            levels = np.round(pixels * full_scale)
            steps = np.maximum(np.nan_to_num(steps, posinf=0), 1 / full_scale)
            steps = steps / np.maximum(pixels, 1 / full_scale) if is_log else steps
        atoms = atom_bits(levels)
        variables[:] = dither_rows(variables, self.seed, np.broadcast_to(steps * gains, variables.shape))
        return atoms

    def atoms(self, neighborhood: Neighborhood) -> np.ndarray:
        """By item and component. A value less its patch's mean piles up only where all the patch is flat."""
        if neighborhood.centred:
            return np.zeros((len(self.tiles), 1))
        return self.dithered[1][:, neighborhood.taps[2 if self.preprocessing.kind.columns_are_variables else 0]]
