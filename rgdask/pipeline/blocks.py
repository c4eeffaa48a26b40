"""What one task holds: some tiles, which it reads and filters once, and cuts into vectors as often as it likes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rgdask.corpus.columns import Columns
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.sampling import Population
from rgdask.neighborhoods.vectors import Vectors
from rgdask.pipeline.levels import Level, band_sums, lattice_steps, mean_of, raw_sums
from rgdask.pipeline.preprocessing import Bands, Preprocessing, Raw
from rgdask.pipeline.tiles import Tile, read
from rgdask.signals.dither import atom_bits, dither_rows


def corners(tile: Tile, dead: np.ndarray, neighborhood: Neighborhood) -> np.ndarray:
    """A mask over the rows that were read, of where this tile's vectors start."""
    clear = neighborhood.clear_of(dead)
    clear[: tile.own.start] = clear[tile.own.stop :] = False
    if neighborhood.row_step == neighborhood.column_step == 1:
        return clear
    on_grid, grid = (
        np.zeros_like(clear),
        np.s_[-tile.low % neighborhood.row_step :: neighborhood.row_step, :: neighborhood.column_step],
    )
    on_grid[grid] = clear[grid]
    return on_grid


@dataclass(frozen=True)
class FilteredTile:
    tile: Tile
    bands: Bands
    level: Level
    steps: np.ndarray  # of the quantisation, by variable
    preprocessing: Preprocessing
    seed: int

    @cached_property
    def dithered(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The bands, and `atom_bits` by variable. Unfiltered values may be quantised, and so have no entropy."""
        kind, full_scale, steps = self.preprocessing.kind, self.tile.item.full_scale, self.steps
        if self.preprocessing.filter.filters:
            return self.bands.values, None
        gains, centres = np.reshape(self.level.gains, (-1, 1)), np.reshape(self.level.centres, (-1, 1))
        levels = variables = kind.variables(np.where(self.bands.dead, np.nan, self.bands.values))
        steps = steps[:, None]
        if full_scale > 1:  # integer pixels, whose lattice is hidden by the mixing of colours and by the log
            pixels = variables / gains + centres
            pixels = np.exp(pixels) if kind.log_floor() else pixels
            levels = np.round(pixels * full_scale)
            steps = np.maximum(np.nan_to_num(steps, posinf=0), 1 / full_scale)
            steps = steps / np.maximum(pixels, 1 / full_scale) if kind.log_floor() else steps
        values = dither_rows(variables, self.seed, np.broadcast_to(steps * gains, variables.shape))
        values = values.T if kind.columns_are_variables else values
        return np.ascontiguousarray(values.reshape(self.bands.values.shape)), atom_bits(levels)

    def atoms(self, neighborhood: Neighborhood) -> np.ndarray | float:
        """`atom_bits` by component. A value less its patch's mean piles up only where all the patch is flat."""
        if (atoms := self.dithered[1]) is None or neighborhood.centred:
            return 0.0
        return atoms[neighborhood.taps[2 if self.preprocessing.kind.columns_are_variables else 0]]


@dataclass(frozen=True)
class Block:
    """Whole items answer for themselves. What a tile cannot know of its item, or an item of its corpus, is given."""

    tiles: Columns
    preprocessing: Preprocessing
    seed: int = 0
    level: Level | None = None
    steps: np.ndarray | None = None
    in_item: Mapping[Neighborhood, Population] = field(default_factory=dict)  # among the item's usable vectors
    in_corpus: Mapping[Neighborhood, Population] = field(default_factory=dict)  # where the first item's begin

    @cached_property
    def filtered(self) -> list[FilteredTile]:
        return list(self.filtered_once())

    def filtered_once(self) -> Iterator[FilteredTile]:
        """For those who need each tile only once, and should not keep it."""
        return (self._filtered(tile, raw) for tile, raw in read(self.tiles, self.preprocessing))

    def _filtered(self, tile: Tile, raw: Raw) -> FilteredTile:
        preprocessing = self.preprocessing
        sums = {} if self.level else raw_sums(tile, raw, preprocessing)
        bands = preprocessing.respond(tile.item, raw, self.level.mean if self.level else mean_of(sums))
        if not self.level and Level.needs_bands(preprocessing):
            sums |= band_sums(tile, bands)
        level = self.level or Level.of(sums, preprocessing)
        steps = lattice_steps(raw, preprocessing) if self.steps is None else self.steps
        return FilteredTile(tile, level.applied(bands), level, steps, preprocessing, self.seed)

    def each_item(self) -> Iterator["Block"]:
        """A block for each of its whole items, without reading them again."""
        return map(self.of, self.filtered)

    def of(self, own: FilteredTile) -> "Block":
        """One of its tiles, as if that were all."""
        alone = Block(Columns(1), self.preprocessing, self.seed)
        vars(alone)["filtered"] = [own]
        return alone

    def vectors(self, neighborhood: Neighborhood, dithered: bool = False) -> Iterator[Vectors]:
        """By tile. Models are fitted to the values as they are, which is how they will be applied."""
        corpus, as_stored = self.in_corpus.get(neighborhood), self.preprocessing.kind.columns_are_variables
        for own in self.filtered:
            positions = (
                np.arange(0) if own.level.constant else np.flatnonzero(corners(own.tile, own.bands.dead, neighborhood))
            )
            item = self.in_item.get(neighborhood) or Population(own.tile.item.name, len(positions))
            if neighborhood.most and neighborhood.most < item.size:
                drawn, before = item.draw(neighborhood.most, len(positions), self.seed, "used")
                positions, item = positions[drawn], Population(item.name, neighborhood.most, before, item.size)
            populations = (item, replace(corpus, first=corpus.first + item.first)) if corpus else (item,)
            signal, atoms = (own.dithered[0], own.atoms(neighborhood)) if dithered else (own.bands.values, 0.0)
            yield Vectors(signal, neighborhood, positions, populations, as_stored, atoms)
            corpus = corpus and replace(corpus, first=corpus.first + item.size)
