"""Estimates from k nearest neighbours: Kraskov's between groups, Frenzel and Pompe's given a third, and Ross's."""

import numpy as np
from scipy.special import digamma

from rgdask.information.copula import Ranked
from rgdask.information.kdtree import nearest_neighbors
from rgdask.information.knn import digamma_table
from rgdask.information.pairs import pair_terms, sorted_scores
from rgdask.information.ranks import count_within
from rgdask.mutual.estimate import Estimate, Rows
from rgdask.mutual.groups import Group, groups_of
from rgdask.numerics import LN2, kernel

K = 3
_MARGIN, _CHANCE = 3, 2.0  # its noise does not shrink with the dependence, as a model's does
_LABELS_APART, _HAIR = 16.0, 1e-7  # further than any two normal scores, and nearer


def knn(x: Group, y: Group, rows: Rows, given: Group | None = None) -> Estimate:
    """A series is taken as so many series of independent rows, which interleave."""
    terms, groups = np.empty(rows.count), [x, y, *[given] * bool(given)]
    for offset in range(rows.spacing):
        own = np.arange(offset, rows.count, rows.spacing)
        if rows.spacing > 1:
            thinned = groups_of([[column.at(own) for column in group.columns] for group in groups if group], rows.seed)
        terms[own] = _terms(rows, *(thinned if rows.spacing > 1 else groups))  # type: ignore[arg-type]
    return Estimate("knn", terms, _MARGIN, _CHANCE / np.sqrt(rows.worth))


def _terms(rows: Rows, x: Group, y: Group, given: Group | None = None) -> np.ndarray | float:
    if not (x and y):
        return 0.0
    if len(x) == len(y) == 1 and not given and not (x.has_labels and y.has_labels):
        number, other = (y, x) if x.has_labels else (x, y)
        if other.has_labels:
            return label_terms(number.ranked[0], other.columns[0].values.astype(int))
        return pair_terms(x.ranked[0], y.ranked[0], K) * LN2
    a, b, c = (_points(own, rows, at) if own else np.empty((0, x.rows)) for at, own in enumerate((x, y, given)))
    radii = nearest_neighbors(np.vstack([a, b, c]), K)[0][:, -1]
    with_x, with_y, alone = (digamma(_counts(np.vstack(own), radii) + 1) for own in ([a, c], [b, c], [c]))
    return np.asarray(digamma(K) + alone - with_x - with_y)


def _points(group: Group, rows: Rows, place: int) -> np.ndarray:
    points = [
        _LABELS_APART * column.values if column.is_label else ranked.scores()
        for column, ranked in zip(group.columns, group.ranked, strict=True)
    ]
    return np.array(points) + _HAIR * rows.rng("hair", place).random((len(group), group.rows))


def _counts(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Of the other points that lie strictly within each one's radius."""
    if not len(points):
        return np.full(len(radii), len(radii) - 1)
    order, counts = np.argsort(points[0]), np.empty(len(radii), np.int64)
    ordered = points.take(order, axis=1)
    counts[order] = (
        count_within(ordered[0], radii[order]) if len(points) == 1 else _count_in_boxes(ordered, radii[order])
    )
    return counts


@kernel(fastmath={"nnan", "ninf", "nsz"})
def _count_in_boxes(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The points are in the order of their first axis, along which each box is one run of them."""
    d, n = points.shape
    lows, highs = np.searchsorted(points[0], points[0] - radii), np.searchsorted(points[0], points[0] + radii, "right")
    counts, gaps = np.empty(n, np.int64), np.empty(n)
    for point in range(n):
        size, inside = highs[point] - lows[point], -1
        gaps[:size] = 0
        for axis in range(d):
            run, own = points[axis, lows[point] :], points[axis, point]
            for i in range(size):
                gaps[i] = max(gaps[i], abs(run[i] - own))
        radius = radii[point]
        for i in range(size):
            inside += gaps[i] < radius
        counts[point] = inside
    return counts


def label_terms(column: Ranked, labels: np.ndarray) -> np.ndarray:
    """Ross's (2014), for labels that are numbered from 0."""
    scores, in_order, sizes = sorted_scores(column, 0), labels[column.order], np.bincount(labels)
    counts = count_within(scores, _radii_in_class(scores, in_order, sizes))
    ks, digammas = np.minimum(K, sizes - 1), digamma_table(max(counts.max() + 1, K))
    of_class = digamma(len(labels)) - digamma(np.maximum(sizes, 1)) + digammas[ks]
    terms = np.empty(len(labels))
    terms[column.order] = np.where((ks > 0)[in_order], of_class[in_order] - digammas[counts + 1], 0)
    return terms


@kernel()
def _radii_in_class(scores: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The distance from each sorted score to its K-th neighbour of the same class, or its last."""
    starts = np.cumsum(sizes + 2 * K) - sizes - K
    by_class, places, free = np.full(len(scores) + 2 * K * len(sizes), np.inf), np.empty_like(labels), starts.copy()
    for i in range(len(scores)):
        places[i] = free[labels[i]]
        by_class[places[i]] = scores[i]
        free[labels[i]] += 1
    radii = np.empty(len(scores))
    for i in range(len(scores)):
        k, radius = min(K, sizes[labels[i]] - 1), np.inf
        for below in range(k + 1):  # the neighbours are a run about the point
            first, last = by_class[places[i] - below], by_class[places[i] - below + k]
            radius = min(radius, max(abs(first - scores[i]), abs(last - scores[i])))
        radii[i] = radius
    return radii
