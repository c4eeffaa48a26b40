"""Vectors as views of a signal: patches, pairs and rows are all a neighbourhood at a set of positions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import DTypeLike

from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.sampling import Population, one_from_each_cell
from rgdask.numerics import centred, kernel

_BATCH_VALUES, _MOST_BATCH_VALUES = 2**18, 2**22
Order = Literal["C", "K"]
NO_POPULATION = Population("", 0)  # of vectors that are never drawn from


@dataclass(frozen=True)
class Vectors:
    """They are never held all at once."""

    signal: np.ndarray  # (band, row, column)
    neighborhood: Neighborhood
    positions: np.ndarray  # of the corners in one flattened band, in order
    population: Population = NO_POPULATION  # their item's, or the corpus's where its items are pooled
    as_stored: bool = False  # each component is a column of the user's, whose rounding shows in its values
    atoms: np.ndarray | float = 0.0  # `atom_bits` of each component, once it is dithered
    places: np.ndarray | None = None  # in the population, of those that were drawn from one
    tiles: int = 1  # of one shape, which lie one below the other in the signal
    undithered: np.ndarray | None = None  # a table's signal, in which copies of a row are still equal
    original: np.ndarray | None = None  # of a table's surrogate: the stored signal, whose rounding it has inherited
    weight: int = 1  # how many of the population each stands for

    def __len__(self) -> int:
        return len(self.positions)

    def pick(self, indices: np.ndarray | slice) -> Self:
        return replace(self, positions=self.positions[indices], places=None)

    def drawn(self, count: int, *purpose: str | int) -> Self:
        """Those that belong to a draw of `count` from the population."""
        indices = self.population.draw(count, len(self), *purpose)[0]
        return replace(self, positions=self.positions[indices], places=self.population.first + indices)

    def spread(self, enough: int, *purpose: str | int) -> Self:
        """Return an evenly spread subset, of which the whole population would give at least about `enough`."""
        if (step := self.population.size // enough) < 2 or not len(self):
            return self
        down, along, columns = self.neighborhood.row_step, self.neighborhood.column_step, self.signal.shape[2]
        top, bottom = self.positions[0] // columns, self.positions[-1] // columns
        shape = int(bottom - top) // down + 1, (columns - self.neighborhood.width) // along + 1
        width = min(math.isqrt(step), shape[1])
        cell = step // width, width
        row, column = one_from_each_cell(shape, cell, self.population.name, self.population.first, *purpose)
        is_usable = np.zeros(self.signal[0].size, bool)
        is_usable[self.positions] = True
        positions = (top + row * down) * columns + column * along
        return replace(self, positions=positions[is_usable[positions]], places=None, weight=math.prod(cell))

    def array(self, centre: np.ndarray | None = None, dtype: DTypeLike = np.float64) -> np.ndarray:
        """All the vectors less `centre`, as (component, vector)."""
        return np.ascontiguousarray(self._gathered(self.positions, centre, dtype))

    def batches(self, centre: np.ndarray, dtype: DTypeLike = np.float64, order: Order = "C") -> Iterator[np.ndarray]:
        """The same in pieces that stay in the processor's cache. The order "K" is whichever is quickest."""
        d = self.neighborhood.dimension
        fewest = min(8 * d, _MOST_BATCH_VALUES // d) if order == "K" else 512  # what a product needs to run at speed
        step = max(_BATCH_VALUES // d, fewest) // 32 * 32 + 16  # never a power of two
        for start in range(0, len(self), step):
            yield np.asarray(self._gathered(self.positions[start : start + step], centre, dtype), order=order)

    @property
    def allows_float32(self) -> bool:
        """Whether arithmetic in float32 would lose nothing that its values hold, or that a study needs."""
        return True

    def _gathered(self, positions: np.ndarray, centre: np.ndarray | None, dtype: DTypeLike) -> np.ndarray:
        offsets, loses_means = self.neighborhood.offsets(self.signal.shape), self.neighborhood.centred
        vectors = np.empty((len(offsets), len(positions)), np.float64 if loses_means else dtype)
        nothing = np.zeros(len(offsets))
        centre = nothing if centre is None else centre
        _gather(self.signal.ravel(), positions, offsets, nothing if loses_means else centre, vectors)
        if loses_means:
            self.neighborhood.remove_means(vectors)
            vectors -= centre[:, None]
        return vectors.astype(dtype, copy=False)


def complete_rows(rows: np.ndarray) -> np.ndarray | None:
    """Which rows of a (sample, component) array hold neither NaN nor inf; None if all do, which is quick to see."""
    if rows.dtype.kind != "f":
        return None
    flat = rows.ravel("K")
    with np.errstate(all="ignore"):
        return None if np.isfinite(np.dot(flat, flat)) else np.asarray(np.isfinite(rows).all(axis=1))


class Rows(Vectors):
    """The complete rows of a (sample, component) array. Draws are among all its rows, which are known unread."""

    @classmethod
    def of(cls, rows: np.ndarray, population: Population) -> Self:
        d, complete = rows.shape[1], complete_rows(rows)
        positions = np.arange(0, rows.size, d) if complete is None else np.flatnonzero(complete) * d
        return cls(rows[None], Neighborhood.patch(1, d), positions, population, as_stored=True)

    @property
    def allows_float32(self) -> bool:
        return self.signal.dtype == np.float32

    def array(self, centre: np.ndarray | None = None, dtype: DTypeLike = np.float64) -> np.ndarray:
        """In pieces, since a whole transpose misses the cache."""
        vectors = np.empty((self.neighborhood.dimension, len(self)), dtype)
        step = max(64, _BATCH_VALUES // 16 // len(vectors))
        for start in range(0, len(self), step):
            _put_turned(self._gathered(self.positions[start : start + step], centre, dtype).T, vectors, start)
        return vectors

    def _gathered(self, positions: np.ndarray, centre: np.ndarray | None, dtype: DTypeLike) -> np.ndarray:
        rows, d = self.signal[0], self.signal.shape[2]
        is_run = len(positions) and positions[-1] - positions[0] == (len(positions) - 1) * d
        own = rows[positions[0] // d :][: len(positions)] if is_run else rows[positions // d]
        return centred(own.T, np.zeros(d) if centre is None else centre, dtype)

    def drawn(self, count: int, *purpose: str | int) -> Self:
        _, length, d = self.signal.shape
        rows = self.population.draw(count, length, *purpose)[0]
        rows = rows if len(self) == length else rows[np.isin(rows * d, self.positions, assume_unique=True)]
        return replace(self, positions=rows * d, places=self.population.first + rows)


@kernel(_nrt=False)  # counting references to its slices would take longer than copying short runs
def _gather(
    signal: np.ndarray, positions: np.ndarray, offsets: np.ndarray, centre: np.ndarray, vectors: np.ndarray
) -> None:
    start = 0
    while start < len(positions):
        stop = start + 1
        while stop < len(positions) and positions[stop] == positions[stop - 1] + 1:
            stop += 1
        if stop - start < 16:
            stop = min(start + 16, len(positions))
            for k in range(len(offsets)):
                for i in range(start, stop):
                    vectors[k, i] = signal[np.uint64(positions[i] + offsets[k])] - centre[k]
        else:  # neighbouring windows: each component is one run of the signal
            for k in range(len(offsets)):
                source, target, mean = signal[positions[start] + offsets[k] :], vectors[k, start:stop], centre[k]
                for i in range(stop - start):
                    target[i] = source[i] - mean
        start = stop


@kernel(_nrt=False)
def _put_turned(rows: np.ndarray, vectors: np.ndarray, start: int) -> None:
    for k in range(len(vectors)):
        target = vectors[k, start:]
        for i in range(len(rows)):
            target[i] = rows[i, k]
