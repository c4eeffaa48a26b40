"""Means and covariances of windows, in a form that merges across chunks without loss."""

from dataclasses import dataclass

import numpy as np

from rgdask.numerics import kernel
from rgdask.signals.precision import Precision
from rgdask.signals.windows import Cut, Windows


@dataclass(frozen=True)
class Moments:
    count: int
    mean: np.ndarray
    scatter: np.ndarray  # the sum of outer products about the mean
    precision: Precision | None = None  # of stored columns; computed values are taken as float64

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        between = np.outer(gap, gap) * (self.count * other.count / count)
        precision = self.precision + other.precision if self.precision and other.precision else None
        return Moments(
            count, self.mean + gap * (other.count / count), self.scatter + other.scatter + between, precision
        )

    @property
    def covariance(self) -> np.ndarray:
        return self.scatter / self.count


def moments_of(windows: Windows, precision: Precision | None = None) -> Moments:
    d, n = windows.cut.dimension, len(windows)
    if not n:
        return Moments(0, np.zeros(d), np.zeros((d, d)))
    # Sums are taken about a median: it is near the mean, and leaves a constant column exactly zero.
    centre = np.median(windows.pick(slice(None, None, max(1, n // 32))).array(), axis=1)
    overlapping = min(windows.cut.height, windows.cut.width) > 1 and n > 5000
    if overlapping and np.count_nonzero(np.diff(windows.positions) != 1) < n // 32:
        centre[:] = np.median(centre)
        sums, products = _sums_by_shifting(windows, centre[0])
    else:
        sums, products = np.zeros(d), np.zeros((d, d))
        for batch in windows.batches(centre):
            sums += batch.sum(axis=1)
            products += batch @ batch.T
    return Moments(n, centre + sums / n, products - np.outer(sums, sums) / n, precision)


def _sums_by_shifting(windows: Windows, centre: float) -> tuple[np.ndarray, np.ndarray]:
    """Sums and sums of products of overlapping patches, with some 60 times fewer multiplications at 15×15.

    Moving both pixels of a product one step right or down moves the set of positions instead, which
    changes the sum only at that set's border. So only products that cannot move up or left are summed.
    """
    signal, positions = windows.signal - centre, windows.positions
    height, width, columns = windows.cut.height, windows.cut.width, signal.shape[1]
    offsets = windows.cut.offsets(columns)
    used = np.zeros(signal.size, bool)
    used[positions] = True

    def border(step: int) -> tuple[np.ndarray, np.ndarray]:
        moved = np.roll(used, step)
        return np.flatnonzero(moved & ~used), np.flatnonzero(used & ~moved)

    def change(step: int, cut: Cut) -> np.ndarray:
        total = np.zeros((cut.dimension,) * 2)
        for sign, where in zip((1, -1), border(step), strict=True):
            for batch in Windows(signal, cut, where).batches(np.zeros(cut.dimension)):
                total += sign * (batch @ batch.T)
        return total.reshape(cut.height, cut.width, cut.height, cut.width)

    stops, starts = border(1)
    row, column = np.divmod(np.arange(height * width), width)
    anchored = (np.minimum.outer(row, row) == 0) & (np.minimum.outer(column, column) == 0)
    first, second = np.nonzero(np.triu(anchored))
    sums, anchors = _run_sums(signal.ravel(), starts, stops, offsets, offsets[first], offsets[second])
    products = np.zeros(anchored.shape)
    products[first, second] = products[second, first] = anchors

    grid = products.reshape(height, width, height, width)
    right, down = change(1, Cut(height, width - 1)), change(columns, Cut(height - 1, width))
    for c in range(1, width):
        grid[:, c, :, 1:] = grid[:, c - 1, :, :-1] + right[:, c - 1]
    for r in range(1, height):
        grid[r, :, 1:] = grid[r - 1, :, :-1] + down[r - 1]
    return sums, (products + products.T) / 2


@kernel(fastmath={"reassoc", "contract"})
def _run_sums(
    signal: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    offsets: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    sums, products = np.zeros(len(offsets)), np.zeros(len(first))
    for run in range(len(starts)):
        start, length = starts[run], stops[run] - starts[run]
        for k in range(len(offsets)):
            values, total = signal[start + offsets[k] :], 0.0
            for i in range(length):
                total += values[i]
            sums[k] += total
        for k in range(len(first)):
            values, others, total = signal[start + first[k] :], signal[start + second[k] :], 0.0
            for i in range(length):
                total += values[i] * others[i]
            products[k] += total
    return sums, products
