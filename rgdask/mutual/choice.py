"""The estimators that suit two sets of columns. All err low, so the best of them is the answer."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csgraph

from rgdask.errors import InputError
from rgdask.information.estimate import Estimate, best, total
from rgdask.information.rows import RowStructure
from rgdask.information.screening import screen_pairs
from rgdask.mutual.canonical import Canonical
from rgdask.mutual.classifier import classifier, clusters
from rgdask.mutual.column_sets import ColumnSet, in_order, standardized
from rgdask.mutual.copulas import gaussian, student
from rgdask.mutual.neighbours import knn
from rgdask.mutual.table import table

METHODS = ("auto", "gaussian", "student", "knn", "canonical", "mixture", "clusters", "blocks", "classifier", "table")
MOST_FOR_NEIGHBOURS = 6  # columns in all
_MOST_FOR_STUDENT, _MOST_SCREENED = 256, 128  # columns in all, for speed
_LARGE_CLASS = 2000  # rows, from which its counts or neighbours find what its order would
_BEYOND_CHANCE = 6.6  # The rows times a squared correlation pass this once in a hundred times.
_MOST_PAIRS, _FINALISTS = 64, 3  # pairs of single columns that get a quick estimate, and a full one


def information(x: ColumnSet, y: ColumnSet, rows: RowStructure, method: str = "auto") -> Estimate:
    """Estimate I(X; Y) by the best estimator, or by the one that `method` names."""
    if not (x and y):  # A constant shares no information.
        return Estimate("constant", np.zeros(rows.count))
    x, y = in_order(x, y)
    if method != "auto":
        if (estimate := _estimators(x, y, rows)[method]()) is None:
            raise InputError(f"method={method!r} does not suit these columns, or so few rows. Leave it at auto")
        return estimate
    winner = best(_candidates(x, y, rows), rows)
    if len(x) == 1:
        return winner
    # Columns tell at least what the best of them tells alone.
    return max([winner, *_single_columns(x, y, rows, winner.credited)], key=lambda estimate: estimate.credited)


def quick_information(x: ColumnSet, y: ColumnSet, rows: RowStructure) -> Estimate:
    """Estimate what two single columns share, by the estimators that are quick enough for a matrix."""
    if not (x.is_coarse(0) or y.is_coarse(0)):
        return knn(x, y, rows)
    by_class = table(x, y, rows) if x.is_coarse(0) and y.is_coarse(0) else None
    by_class = by_class or knn(x, y, rows)
    levels = min(x.ranked[0].levels, y.ranked[0].levels)
    if x.has_labels or y.has_labels or rows.independent > _LARGE_CLASS * levels:
        return by_class
    # Where classes are small, their order tells more than their counts. The copula is judged only if it could win.
    correlation = min(abs(x.features[0] @ y.features[0]) / rows.count, 1 - 1e-9)
    if -np.log1p(-(correlation**2)) / 2 <= by_class.nats:
        return by_class
    return max(by_class, gaussian(x, y, rows), key=lambda estimate: estimate.nats)


def _estimators(x: ColumnSet, y: ColumnSet, rows: RowStructure) -> dict[str, Callable[..., Estimate | None]]:
    canonical = Canonical(x, y, rows)
    return {
        "gaussian": partial(gaussian, x, y, rows, not (x.has_labels and y.has_labels)),
        "student": partial(student, x, y, rows),
        "knn": partial(knn, x, y, rows),
        "canonical": lambda: canonical.gaussian() if canonical.can_learn else None,
        "mixture": lambda: canonical.mixture() if canonical.can_learn else None,
        "clusters": partial(clusters, x, y, rows),
        "blocks": partial(_blocks, x, y, rows),
        "classifier": partial(classifier, x, y, rows),
        "table": partial(table, x, y, rows),
    }


def _candidates(x: ColumnSet, y: ColumnSet, rows: RowStructure, in_blocks: bool = True) -> Iterator[Estimate | None]:
    """Yield the estimates that suit the columns, simplest first."""
    estimators, width = _estimators(x, y, rows), len(x) + len(y)
    only_labels = not (x.numbers or y.numbers)
    has_one_label = any(side.has_labels and len(side) == 1 for side in (x, y))
    if not has_one_label:
        yield estimators["gaussian"]()
    yield estimators["table"]()
    if width == 2 and only_labels:
        return
    yield (classified := estimators["classifier"]())
    if has_one_label and (classified is None or rows.are_dependent):  # A fold of a series may lack a class.
        yield estimators["gaussian"]()
    if (x.as_labels, y.as_labels) != (x, y) and width > 2:  # Coarse numbers may be codes. Held-out rows decide.
        yield _estimators(x.as_labels, y.as_labels, rows)["classifier" if classified else "gaussian"]()
    if width <= _MOST_FOR_STUDENT:
        yield estimators["student"](always=False)
    if width > 2 and not any(len(side) == 1 and side.is_coarse(0) for side in (x, y)):
        yield estimators["canonical"]()
        yield estimators["mixture"]()
    if len(y) > 1:
        yield estimators["clusters"]()
    if in_blocks and 2 < width <= _MOST_SCREENED:
        yield estimators["blocks"]()
    is_small_table = width == 2 and x.is_coarse(0) and y.is_coarse(0)  # Its counts say all that neighbours could.
    if width <= MOST_FOR_NEIGHBOURS and not (only_labels or is_small_table):
        yield estimators["knn"]()


def _blocks(x: ColumnSet, y: ColumnSet, rows: RowStructure) -> Estimate | None:
    """Sum over the blocks of columns between which no pair shows dependence."""
    count, blocks = csgraph.connected_components(screen_pairs((x + y).places, rows.inflation) > 0, directed=False)
    found = []
    for block in range(count):
        in_x, in_y = (np.flatnonzero(side == block) for side in np.split(blocks, [len(x)]))
        if count > 1 and len(in_x) and len(in_y):
            found.append(best(_candidates(x.only(in_x), y.only(in_y), rows, in_blocks=False), rows))
    credited = [estimate for estimate in found if estimate.credited]
    return total(credited, rows) if credited else None


def _single_columns(x: ColumnSet, y: ColumnSet, rows: RowStructure, to_beat: float) -> Iterator[Estimate]:
    """Yield the estimates of the most promising pairs of one column of x and one of y."""
    # The squared correlations of the normal scores and of their sizes say where to look first.
    a, b = (np.array([ranked.scores() for ranked in side.ranked], np.float32) for side in (x, y))
    promise = sum(np.square(standardized(f(a)) @ standardized(f(b)).T / rows.count) for f in (np.positive, np.abs))
    promise = np.asarray(promise)
    pairs = [divmod(at, len(y)) for at in np.argsort(-promise.ravel(), kind="stable")[:_MOST_PAIRS].tolist()]
    quick = {(i, j): quick_information(x.only([i]), y.only([j]), rows) for i, j in pairs}
    pairs = [pair for pair in pairs if quick[pair].credited or promise[pair] * rows.count > _BEYOND_CHANCE]
    # The best of many pairs is lucky more often than one pair is.
    luck = 1 + np.log(promise.size) / np.log(100)
    for i, j in sorted(pairs, key=lambda pair: -quick[pair].nats)[:_FINALISTS]:
        if quick[i, j].nats > to_beat / 2:
            estimate = information(x.only([i]), y.only([j]), rows)
            yield replace(estimate, chance=luck * estimate.chance)
