"""Information from k nearest neighbours (Kraskov, Stögbauer and Grassberger 2004; Frenzel and Pompe 2007).

Each function gives one term for each row, in nats. The mean of the terms is the estimate.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import digamma

from rgdask.information.kdtree import nearest_neighbors
from rgdask.information.ranks import count_on_each_side, count_within, sort_column
from rgdask.information.rows import RowStructure
from rgdask.information.strips import kth_distances
from rgdask.numerics import kernel, stream

TermsOf = Callable[[np.ndarray, RowStructure], np.ndarray]

JITTER = 1e-10
# Rows for each column after the first. The ample resolve 7 bits, so a longer series is searched in parts, for speed.
# The few resolve 2 bits.
_AMPLE_ROWS, _FEW_ROWS = 8192, 200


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


def in_parts(terms_of: TermsOf, x: np.ndarray, rows: RowStructure) -> np.ndarray:
    """Apply an estimator to (column, row) values. A long series is dealt into parts, each of which is ample."""
    parts = rows.interleaved(_AMPLE_ROWS * (len(x) - 1))
    if len(parts) == 1:
        return terms_of(x, rows)
    terms = np.empty(rows.count)
    for part in parts:
        terms[part] = terms_of(x.take(part, axis=1), rows.at(part))
    return terms


def mean_of(terms: np.ndarray, rows: RowStructure) -> float:
    """Return the estimate with its noise about 0.

    Dependent rows that are passed over leave a hole about each point. That lowers the estimate by more than its
    noise, so a negative one would mislead.
    """
    return float(max(terms.mean(), 0) if rows.are_dependent else terms.mean())


def local_information(x: np.ndarray, rows: RowStructure, k: int = 3, estimator: int = 1) -> np.ndarray:
    """Return the terms of the multi-information among the standardised (column, row) values."""

    def terms_of(x: np.ndarray, rows: RowStructure) -> np.ndarray:
        varying = [index for index, column in enumerate(x) if column.min() < column.max()]
        if len(varying) < 2:  # A constant shares no information.
            return np.zeros(rows.count)
        standard = standardize(x if len(varying) == len(x) else x[varying], rows.seed)
        return shared_terms(list(standard[:, None]), rows, k, estimator)

    return in_parts(terms_of, x, rows)


def shared_terms(sides: Sequence[np.ndarray], rows: RowStructure, k: int, estimator: int = 1) -> np.ndarray:
    """Return the terms of what `sides` share. Dependent rows are searched in three ways, whose errors are known.

    A search among all rows errs low where they move smoothly, since the neighbours then come in clumps. One among rows
    that are far apart errs low where the structure is fine. So the higher counts. But rows that are passed over can
    leave a row among marginals that it does not follow, as the sky is in the rest of an image. So a search that passes
    over none, which errs high, is the limit.
    """
    width = sum(map(len, sides))
    if width == 2 and estimator == 1:
        limit = plane_terms(sort_column(sides[0][0]), sort_column(sides[1][0]), k)
    else:
        limit = neighbour_terms(sides, RowStructure(rows.count), k, estimator)
    if not rows.are_dependent:
        return limit
    terms = neighbour_terms(sides, rows, k, estimator)
    if len(parts := rows.interleaved(max(_FEW_ROWS * (width - 1), 10 * k))) > 1:
        # The number of the part is a further column, so wide that it keeps each search within one part.
        order, apart = np.concatenate(parts), 2 * max(np.ptp(side) for side in sides)
        numbers = np.repeat(apart * np.arange(len(parts)), list(map(len, parts)))
        in_turn, far_apart = [side.take(order, axis=1) for side in sides], np.empty(rows.count)
        far_apart[order] = neighbour_terms(in_turn, rows.at(order), k, estimator, numbers[None])
        terms = max(terms, far_apart, key=np.mean)
    return min(terms, limit, key=np.mean)


def neighbour_terms(
    sides: Sequence[np.ndarray], rows: RowStructure, k: int, estimator: int = 1, given: np.ndarray | None = None
) -> np.ndarray:
    """Return the terms of what `sides` share, given some further columns. All are (column, row), and without ties.

    Rows that depend on a row are neither among its neighbours nor in its counts (Theiler's window).
    """
    given = np.empty((0, rows.count)) if given is None else given
    distances, neighbors = nearest_neighbors(np.vstack([*sides, given]), k, rows.spans if rows.are_dependent else None)
    radii = distances[:, -1].copy()
    digammas = digamma_table(max(rows.count, k) + 1)
    in_given = [_interval(column, radii) for column in given]
    terms = digammas[k] + (len(sides) - 1) * digammas[_counts(in_given, rows) + 1]
    if estimator == 2:
        terms -= (len(sides) - 1) / k
    for side in sides:
        if estimator == 2:  # Each side has a radius of its own, which includes the furthest neighbour.
            radii = np.nextafter(np.abs(side[:, neighbors] - side[:, :, None]).max(axis=(0, 2)), np.inf)
        counts = _counts([*in_given, *(_interval(column, radii) for column in side)], rows)
        terms -= digammas[counts + 1 if estimator == 1 else counts]
    return np.asarray(terms)


def _interval(column: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return, as (3, row), each value's rank, the lowest rank strictly within its radius, and how many ranks are."""
    order, ordered = sort_column(column)
    return _by_row(order, *count_on_each_side(ordered, radii[order]))  # type: ignore[no-any-return]


@kernel()
def _by_row(order: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
    interval = np.empty((3, len(order)), np.uint32)
    for rank, row in enumerate(order):
        interval[0, row], interval[1, row], interval[2, row] = rank, rank - below[rank], below[rank] + above[rank] + 1
    return interval


def _counts(intervals: Sequence[np.ndarray], rows: RowStructure) -> np.ndarray:
    """Count the rows that lie in all the intervals of each row, and do not depend on it."""
    if not intervals:
        return np.asarray(rows.count - (rows.spans[1] - rows.spans[0]))
    counts = intervals[0][2].astype(np.int64)
    if len(intervals) > 1:  # In the order of the first column, each box lies within one run of the rows.
        ranks, lowest = intervals[0][:2].astype(np.int64)
        order = np.empty_like(ranks)
        order[ranks] = np.arange(rows.count)
        others = np.array(intervals[1:]).take(order, axis=2)
        counts = _count_in_runs(others, lowest[order], (lowest + counts)[order])[ranks]
    return np.asarray(counts - (_count_in_runs(np.array(intervals), *rows.spans) if rows.are_dependent else 1))


@kernel()
def _count_in_runs(intervals: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Count, for each row, those from its start up to its stop that lie in all its intervals."""
    n = len(starts)
    counts, is_inside = np.empty(n, np.int64), np.empty(n, np.uint8)
    for row in range(n):
        size, inside = stops[row] - starts[row], np.uint32(0)
        is_inside[:size] = 1
        for axis in range(len(intervals)):
            ranks, lowest, width = intervals[axis, 0, starts[row] :], intervals[axis, 1, row], intervals[axis, 2, row]
            for i in range(size):  # A rank below the lowest wraps round, and so is too high.
                is_inside[i] &= np.uint8(np.uint32(ranks[i] - lowest) < width)
        for i in range(size):
            inside = np.uint32(inside + is_inside[i])
        counts[row] = inside
    return counts


def plane_terms(x: tuple[np.ndarray, np.ndarray], y: tuple[np.ndarray, np.ndarray], k: int) -> np.ndarray:
    """Return the first estimator's terms for independent rows, from two columns' orders and sorted values."""
    terms = np.full(len(x[0]), digamma(k) + digamma(len(x[0])))
    for (order, ordered), radii in zip((x, y), kth_distances(*x, *y, k), strict=True):
        counts = count_within(ordered, radii)
        _subtract_at(terms, order, counts, digamma_table(counts.max() + 1)[1:])
    return terms


def digamma_table(most: int) -> np.ndarray:
    """Return the digamma of each count from 0 to `most`. That of 0 is taken as that of 1."""
    return np.cumsum(np.append([-np.euler_gamma, 0], 1 / np.arange(1, most)))


@kernel()
def _subtract_at(terms: np.ndarray, order: np.ndarray, counts: np.ndarray, digammas: np.ndarray) -> None:
    for i in range(len(order)):
        terms[np.uint64(order[i])] -= digammas[np.uint64(counts[i])]
