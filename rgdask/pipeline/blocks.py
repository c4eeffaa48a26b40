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
from rgdask.pipeline.stacks import Stack, corners
from rgdask.pipeline.tiles import Tile, read


@dataclass(frozen=True)
class Cut:
    """The vectors of a stack in one neighbourhood."""

    stack: Stack
    neighborhood: Neighborhood
    taken: np.ndarray  # (item, row, column) corners
    in_item: list[Population]
    in_corpus: Population | None

    def together(self, measured: bool) -> Vectors:
        """Return the vectors of all the tiles, which are a part of the corpus, or else there is just one."""
        assert self.in_corpus or len(self.in_item) == 1
        return self._vectors(slice(None), self.in_corpus or self.in_item[0], measured)

    def of_tile(self, at: int, measured: bool) -> Vectors:
        return self._vectors(slice(at, at + 1), self.in_item[at], measured)

    def _vectors(self, tiles: slice, population: Population, measured: bool) -> Vectors:
        """Return the vectors of these tiles, laid one below the other, for a fit or else to be `measured`.

        Quantised images and sounds are dithered for both. A table's fit begins with its exact values, which show the
        columns that are redundant, and its `Frame` dithers them for what follows.
        """

        def signal(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(values[:, tiles]).reshape(len(values), -1, values.shape[-1])

        stack, taken = self.stack, self.taken[tiles]
        is_table, positions = stack.preprocessing.kind.columns_are_variables, taken.ravel().nonzero()[0]
        vectors = Vectors(
            signal(stack.bands.values), self.neighborhood, positions, population, is_table, tiles=len(taken)
        )
        if stack.original is not None:
            vectors = replace(vectors, original=signal(stack.original))
        if not stack.preprocessing.may_be_quantised or (is_table and not measured):
            return vectors
        dithered = replace(vectors, signal=signal(stack.dithered))
        if not measured:
            return dithered
        atoms = np.count_nonzero(taken, axis=(1, 2)) @ stack.atoms(self.neighborhood)[tiles] / max(len(vectors), 1)
        return replace(dithered, atoms=atoms, undithered=vectors.signal if is_table else None)


@dataclass(frozen=True)
class Alone:
    """One whole item of a cut, in place of a block."""

    cut: Cut
    at: int

    @cached_property
    def _fitted(self) -> Vectors:
        return self.cut.of_tile(self.at, measured=False)

    def vectors(self, neighborhood: Neighborhood, measured: bool = False) -> list[Vectors]:
        differs = measured and self.cut.stack.preprocessing.may_be_quantised
        return [self.cut.of_tile(self.at, measured) if differs else self._fitted]


@dataclass(frozen=True)
class Block:
    """Whole items answer for themselves. What a tile cannot know of its item, or an item of its corpus, is given."""

    tiles: Columns
    preprocessing: Preprocessing
    seed: int = 0
    level: Level | None = None  # of the item, if this is one tile of it
    steps: np.ndarray | None = None  # of the quantisation, by variable
    in_item: Mapping[Neighborhood, Population] = field(default_factory=dict)  # among the item's usable vectors
    in_corpus: Mapping[Neighborhood, Population] = field(default_factory=dict)  # where the first item's begin
    stored: list[np.ndarray] | None = None  # the tiles' values, if they were read with those of other blocks

    @cached_property
    def stacks(self) -> list[Stack]:
        return [self._filtered(tiles, raw) for tiles, raw in read(self.tiles, self.preprocessing, self.stored)]

    def filtered_once(self, dithered: bool = False) -> Iterator[tuple[Tile, Bands]]:
        """Yield each tile with its bands, for those who need it only once and should not keep it."""
        for tiles, raw in read(self.tiles, self.preprocessing, self.stored):
            stack = self._filtered(tiles, raw)
            if dithered and self.preprocessing.may_be_quantised:
                stack = replace(stack, bands=replace(stack.bands, values=stack.dithered))
            yield from stack

    def _filtered(self, tiles: list[Tile], raw: Raw) -> Stack:
        preprocessing = self.preprocessing
        sums = {} if self.level else raw_sums(tiles[0], raw, preprocessing)
        bands = preprocessing.respond(raw, self.level.means if self.level else mean_of(sums))
        if not self.level and Level.needs_bands(preprocessing):
            sums |= band_sums(tiles[0], bands)
        level = self.level or Level.of(sums, preprocessing)
        steps = lattice_steps(raw, preprocessing) if self.steps is None else np.tile(self.steps, (len(tiles), 1))
        original = None
        if preprocessing.is_surrogate and preprocessing.kind.columns_are_variables:
            original = level.applied(replace(bands, values=raw.values)).values
        return Stack(tiles, level.applied(bands), level, steps, preprocessing, self.seed, original)

    def cuts(self, neighborhood: Neighborhood) -> Iterator[Cut]:
        corpus, most = self.in_corpus.get(neighborhood), neighborhood.most
        for stack in self.stacks:
            taken, items = corners(stack.tiles[0], stack.bands.dead, neighborhood), []
            taken[stack.level.constant] = False
            for tile, own in zip(stack.tiles, taken.reshape(len(taken), -1), strict=True):
                item = self.in_item.get(neighborhood) or Population(tile.item.name, int(np.count_nonzero(own)))
                if most and most < item.size:
                    positions = np.flatnonzero(own)
                    drawn, before = item.draw(most, len(positions), self.seed, "used")
                    own[:] = False
                    own[positions[drawn]] = True
                    item = Population(item.name, most, before, item.size)
                items.append(item)
            yield Cut(
                stack, neighborhood, taken, items, corpus and replace(corpus, first=corpus.first + items[0].first)
            )
            corpus = corpus and replace(corpus, first=corpus.first + sum(item.size for item in items))

    def each_item(self, neighborhood: Neighborhood) -> Iterator[Alone]:
        return (Alone(cut, at) for cut in self.cuts(neighborhood) for at in range(len(cut.taken)))

    def vectors(self, neighborhood: Neighborhood, measured: bool = False) -> Iterator[Vectors]:
        """Yield the vectors that share a fit, stack by stack."""
        return (cut.together(measured) for cut in self.cuts(neighborhood))
