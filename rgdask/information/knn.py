"""Multi-information by the k-nearest-neighbour estimators of Kraskov, Stögbauer and Grassberger (2004)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import digamma

from rgdask.information.kdtree import nearest_neighbors
from rgdask.information.ranks import count_within, sort_column
from rgdask.information.strips import kth_distances
from rgdask.numerics import LN2, kernel, stream

JITTER = 1e-10


def standardize(columns: np.ndarray, seed: int) -> np.ndarray:
    """Centre, scale, then jitter: before centring, a large mean would swallow the jitter."""
    standard = stream(seed, "jitter").random(columns.shape)
    for column, noise in zip(columns, standard, strict=True):
        _standardize_onto(noise, np.ascontiguousarray(column, dtype=np.float64))
    return standard


@kernel(fastmath={"reassoc"})
def _standardize_onto(noise: np.ndarray, values: np.ndarray) -> None:
    n = len(values)
    total = squares = 0.0
    for i in range(n):
        total += values[i]
    mean = total / n
    for i in range(n):
        squares += (values[i] - mean) ** 2
    scale = np.sqrt(n / squares)
    for i in range(n):
        noise[i] = (values[i] - mean) * scale + JITTER * (noise[i] - 0.5)


def local_information(columns: np.ndarray, k: int = 3, estimator: int = 1, seed: int = 0) -> np.ndarray:
    """Each point's term of the estimate, in bits; their mean is the multi-information of the rows."""
    n = columns.shape[1]
    varying = [index for index, column in enumerate(columns) if column.min() < column.max()]
    d = len(varying)  # a constant shares no information
    if d < 2:
        return np.zeros(n)
    standard = standardize(columns if d == len(columns) else columns[varying], seed)
    sorted_columns = [sort_column(column) for column in standard]

    if d == 2 and estimator == 1:
        radii = list(kth_distances(*sorted_columns[0], *sorted_columns[1], k))
    else:
        distances, neighbors = nearest_neighbors(standard, k)
        if estimator == 1:
            radii = [distances[order, -1] for order, _ in sorted_columns]
        else:  # one inclusive radius per column
            extents = [np.abs(column[neighbors] - column[:, None]).max(axis=1) for column in standard]
            radii = [np.nextafter(e, np.inf)[order] for e, (order, _) in zip(extents, sorted_columns, strict=True)]
    return terms_from_radii(sorted_columns, radii, k, estimator)


def terms_from_radii(
    sorted_columns: Sequence[tuple[np.ndarray, np.ndarray]], radii: Sequence[np.ndarray], k: int, estimator: int = 1
) -> np.ndarray:
    """Kraskov's terms in bits, from each column's order, its sorted values and their neighbourhoods' radii."""
    d, n = len(radii), len(radii[0])
    constant = digamma(k) + (d - 1) * digamma(n) - (estimator == 2) * (d - 1) / k
    terms = np.full(n, constant / LN2)
    for (order, ordered), radius in zip(sorted_columns, radii, strict=True):
        counts = count_within(ordered, radius)
        _subtract_at(terms, order, counts, digamma_table(counts.max() + 1)[int(estimator == 1) :] / LN2)
    return terms


def digamma_table(most: int) -> np.ndarray:
    """The digamma of each count from 0 to `most`. That of 0 is taken as that of 1."""
    return np.cumsum(np.append([-np.euler_gamma, 0], 1 / np.arange(1, most)))


@kernel()
def _subtract_at(terms: np.ndarray, order: np.ndarray, counts: np.ndarray, bits: np.ndarray) -> None:
    for i in range(len(order)):
        terms[np.uint64(order[i])] -= bits[np.uint64(counts[i])]
