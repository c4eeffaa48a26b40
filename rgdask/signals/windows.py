"""Vectors as views of a signal: patches, pairs and rows are all windows at a set of positions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from rgdask.numerics import kernel
from rgdask.signals.masks import any_in_window

_BATCH_VALUES = 2**18


@dataclass(frozen=True)
class Cut:
    """The shape of one vector. A pair is the two ends of a window that is one value wide or high."""

    height: int
    width: int
    pair: bool = False

    @property
    def dimension(self) -> int:
        return 2 if self.pair else self.height * self.width

    def offsets(self, columns: int) -> np.ndarray:
        cells = (np.arange(self.height)[:, None] * columns + np.arange(self.width)).ravel()
        return cells[[0, -1]] if self.pair else cells

    def clear_of(self, dead: np.ndarray) -> np.ndarray:
        """Where a window can start without touching a dead value or leaving the signal."""
        clear = np.zeros(dead.shape, bool)
        rows, columns = dead.shape[0] - self.height + 1, dead.shape[1] - self.width + 1
        if rows > 0 and columns > 0:
            if self.pair:
                clear[:rows, :columns] = ~(dead[:rows, :columns] | dead[-rows:, -columns:])
            else:
                clear[:rows, :columns] = ~any_in_window(dead, self.height, self.width)
        return clear


@dataclass(frozen=True)
class Windows:
    """Vectors that are never held all at once. `positions` index the flattened signal, in order."""

    signal: np.ndarray
    cut: Cut
    positions: np.ndarray

    @classmethod
    def of_rows(cls, table: np.ndarray) -> Self:
        """The rows of a (sample, component) array that have no missing value."""
        complete = np.flatnonzero(np.isfinite(table).all(axis=1))
        return cls(np.ascontiguousarray(table, np.float64), Cut(1, table.shape[1]), complete * table.shape[1])

    def __len__(self) -> int:
        return len(self.positions)

    def pick(self, indices: np.ndarray | slice) -> Self:
        return replace(self, positions=self.positions[indices])

    def array(self, centre: np.ndarray | None = None, dtype: DTypeLike = np.float64) -> np.ndarray:
        """All the vectors less `centre`, as (component, vector)."""
        offsets = self.cut.offsets(self.signal.shape[1])
        vectors = np.empty((len(offsets), len(self)), dtype)
        centre = np.zeros(len(offsets)) if centre is None else centre
        _gather(self.signal.ravel(), self.positions, offsets, centre, vectors)
        return vectors

    def batches(self, centre: np.ndarray, dtype: DTypeLike = np.float64) -> Iterator[np.ndarray]:
        """The same in pieces that stay in the processor's cache."""
        step = max(_BATCH_VALUES // self.cut.dimension // 32 * 32, 512) + 16  # never a power of two
        for start in range(0, len(self), step):
            yield self.pick(slice(start, start + step)).array(centre, dtype)


@kernel()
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
                source, target, mean = (
                    signal[positions[start] + offsets[k] :],
                    vectors[k, start:stop],
                    centre[k],
                )
                for i in range(stop - start):
                    target[i] = source[i] - mean
        start = stop
