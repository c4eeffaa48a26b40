"""Means and covariances of vectors, in a form that merges across chunks without loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack

from rgdask.neighborhoods.neighborhood import Neighborhood, Window
from rgdask.neighborhoods.vectors import Vectors
from rgdask.numerics import kernel
from rgdask.signals.dither import lattices_of
from rgdask.signals.precision import Precision

_PROBED_FOR_A_LATTICE = 512
_FEWEST_FOR_FLOAT32 = 10_000
_NARROWEST_IN_FLOAT32 = 1e-3  # eigenvalue of the correlations, at which the whitening is right to about 1e-4


@dataclass(frozen=True)
class Moments:
    count: int
    mean: np.ndarray
    scatter: np.ndarray  # the sum of outer products about the mean
    precision: Precision | None = None  # of stored columns; computed values are taken as float64
    bulk: np.ndarray | float = np.inf  # about the width of the middle half of each stored column, where it has one
    lattice: np.ndarray | float = 0.0  # the step of each stored column, as `lattices_of` gives it

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        between = np.outer(gap, gap) * (self.count * other.count / count)
        precision = self.precision + other.precision if self.precision and other.precision else None
        mean, scatter = self.mean + gap * (other.count / count), self.scatter + other.scatter + between
        bulk = (self.bulk * self.count + other.bulk * other.count) / count
        return Moments(count, mean, scatter, precision, bulk, np.minimum(self.lattice, other.lattice))

    @property
    def covariance(self) -> np.ndarray:
        return self.scatter / self.count


def moments_of(vectors: Vectors) -> Moments:
    d, n = vectors.neighborhood.dimension, len(vectors)
    if not n:
        return Moments(0, np.zeros(d), np.zeros((d, d)))
    # Sums are taken about a median: it is near the mean, and leaves a constant column exactly zero.
    few = np.sort(vectors.pick(slice(None, None, max(1, n // 32))).array(), axis=1)
    centre, bulk = few[:, few.shape[1] // 2].copy(), _bulk(few) if vectors.as_stored else np.inf
    lattice: np.ndarray | float = 0.0
    if vectors.as_stored:
        lattice = lattices_of(vectors.pick(slice(None, None, max(1, n // _PROBED_FOR_A_LATTICE))).array())
    window, *others = vectors.neighborhood.windows
    plain = not (others or vectors.neighborhood.centred) and window.step == 1
    overlapping = plain and min(window.height, window.width) > 1 and n > 5000
    if wide := _sums_in_float32(vectors, centre):  # no column is redundant then, however it was rounded
        return _about(centre, n, *wide, Precision.single(d), bulk, lattice)
    if overlapping and np.count_nonzero(np.diff(vectors.positions) != 1) < n // 32:
        centre[:] = np.median(centre)
        sums, products = _sums_by_shifting(vectors.signal[window.band] - centre[0], vectors.positions, window)
    else:
        sums, products = _sums(vectors, centre)
    columns = vectors.neighborhood.taps[2] if others else slice(None)
    stored = vectors.signal if vectors.original is None else vectors.original
    precision = Precision.of(stored[0][:, columns]) if vectors.as_stored else None
    return _about(centre, n, sums, products, precision, bulk, lattice)


def _bulk(ordered: np.ndarray) -> np.ndarray:
    widths = ordered[:, 3 * ordered.shape[1] // 4] - ordered[:, ordered.shape[1] // 4]
    return np.where(widths > 0, widths, np.inf)


def _about(centre: np.ndarray, n: int, sums: np.ndarray, products: np.ndarray, *of_columns: Any) -> Moments:
    return Moments(n, centre + sums / n, products - np.outer(sums, sums) / n, *of_columns)


def _sums(vectors: Vectors, centre: np.ndarray, dtype: DTypeLike = np.float64) -> tuple[np.ndarray, np.ndarray]:
    sums, products = np.zeros(len(centre)), np.zeros((len(centre),) * 2)
    for batch in vectors.batches(centre, dtype, "K"):
        sums += np.dot(batch, np.ones(batch.shape[1], dtype))  # `@` holds the GIL where its result is small
        products += np.dot(batch, batch.T)
    return sums, products


def _sums_in_float32(vectors: Vectors, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Of many float32 rows, if no direction is so narrow that rounding shows. Batches still add up in float64."""
    if vectors.signal.dtype != np.float32 or len(vectors) < max(_FEWEST_FOR_FLOAT32, 8 * len(centre)):
        return None
    with np.errstate(all="ignore"):
        sums, products = _sums(vectors, centre, np.float32)
    if not (np.isfinite(products).all() and products.diagonal().min() > 1e-25 * len(vectors)):
        return None
    scatter = products - np.outer(sums, sums / len(vectors))
    is_wide = lapack.dpotrf(scatter - np.diag(_NARROWEST_IN_FLOAT32 * products.diagonal()))[1] == 0
    return (sums, products) if is_wide else None


def _sums_by_shifting(signal: np.ndarray, positions: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Sums and sums of products of overlapping patches, with some 60 times fewer multiplications at 15×15.

    Moving both pixels of a product one step right or down moves the set of positions instead, which
    changes the sum only at that set's border. So only products that cannot move up or left are summed.
    """
    height, width, columns = window.height, window.width, signal.shape[1]
    offsets = Neighborhood.patch(height, width).offsets(signal[None].shape)
    used = np.zeros(signal.size, bool)
    used[positions] = True

    def border(step: int) -> tuple[np.ndarray, np.ndarray]:
        moved = np.roll(used, step)
        return np.flatnonzero(moved & ~used), np.flatnonzero(used & ~moved)

    def change(step: int, patch: Neighborhood) -> np.ndarray:
        total = np.zeros((patch.dimension,) * 2)
        for sign, where in zip((1, -1), border(step), strict=True):
            for batch in Vectors(signal[None], patch, where).batches(np.zeros(patch.dimension)):
                total += sign * (batch @ batch.T)
        return total.reshape(patch.height, patch.width, patch.height, patch.width)

    stops, starts = border(1)
    row, column = np.divmod(np.arange(height * width), width)
    anchored = (np.minimum.outer(row, row) == 0) & (np.minimum.outer(column, column) == 0)
    first, second = np.nonzero(np.triu(anchored))
    sums, anchors = _run_sums(signal.ravel(), starts, stops, offsets, offsets[first], offsets[second])
    products = np.zeros(anchored.shape)
    products[first, second] = products[second, first] = anchors

    grid = products.reshape(height, width, height, width)
    right = change(1, Neighborhood.patch(height, width - 1))
    down = change(columns, Neighborhood.patch(height - 1, width))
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
