"""The best of several estimates that all err low. Each must beat the simpler ones by more than its noise."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csgraph

from rgdask.errors import InputError
from rgdask.information.screening import screen_pairs
from rgdask.mutual.canonical import FEWEST_TO_LEARN, Canonical
from rgdask.mutual.classifier import classifier, clusters
from rgdask.mutual.copulas import gaussian, student
from rgdask.mutual.estimate import FEWEST_ROWS, Estimate, Rows
from rgdask.mutual.groups import Group, in_order
from rgdask.mutual.neighbours import knn
from rgdask.mutual.table import table

METHODS = ("auto", "gaussian", "student", "knn", "canonical", "mixture", "clusters", "blocks", "classifier", "table")
MOST_FOR_NEIGHBOURS = 6  # columns in all
_MOST_FOR_STUDENT, _MOST_SCREENED = 256, 128


def information(x: Group, y: Group, rows: Rows, method: str = "auto") -> Estimate:
    if not (x and y):  # a constant shares no information
        return Estimate("constant", np.zeros(rows.count))
    x, y = in_order(x, y)
    if method == "auto":
        return best(_candidates(x, y, rows), rows)
    if (estimate := _estimators(x, y, rows)[method]()) is None:
        raise InputError(f"method={method!r} does not suit these columns, or so few rows. Leave it at auto")
    return replace(estimate, chance=-np.inf)


def best(candidates: Iterator[Estimate | None], rows: Rows) -> Estimate:
    winner, *others = filter(None, candidates)
    for other in others:
        winner = other if other.beats(winner, rows) else winner
    return winner


def _estimators(x: Group, y: Group, rows: Rows) -> dict[str, Callable[..., Estimate | None]]:
    canonical, enough = Canonical(x, y, rows), rows.worth >= FEWEST_TO_LEARN
    return {
        "gaussian": partial(gaussian, x, y, rows, not (x.has_labels and y.has_labels)),
        "student": partial(student, x, y, rows),
        "knn": partial(knn, x, y, rows),
        "canonical": lambda: canonical.gaussian() if enough else None,
        "mixture": lambda: canonical.mixture() if enough else None,
        "clusters": partial(clusters, x, y, rows),
        "blocks": partial(_blocks, x, y, rows),
        "classifier": partial(classifier, x, y, rows),
        "table": partial(table, x, y, rows),
    }


def _candidates(x: Group, y: Group, rows: Rows, in_blocks: bool = True) -> Iterator[Estimate | None]:
    estimators, width = _estimators(x, y, rows), len(x) + len(y)
    are_labels = [all(column.is_label for column in own.columns) for own in (x, y)]
    has_one_label = any(own.has_labels and len(own) == 1 for own in (x, y))
    yield estimators["table"]()
    if width == 2 and all(are_labels):
        return
    if not has_one_label:
        yield estimators["gaussian"]()
    yield (classified := estimators["classifier"]())
    if has_one_label and classified is None:
        yield estimators["gaussian"]()
    if width <= _MOST_FOR_STUDENT:
        yield estimators["student"](always=False)
    if width > 2 and not has_one_label:
        yield estimators["canonical"]()
        yield estimators["mixture"]()
    if len(y) > 1:
        yield estimators["clusters"]()
    if in_blocks and 2 < width <= _MOST_SCREENED:
        yield estimators["blocks"]()
    if width <= MOST_FOR_NEIGHBOURS and rows.worth >= FEWEST_ROWS and not all(are_labels):
        yield estimators["knn"]()


def _blocks(x: Group, y: Group, rows: Rows) -> Estimate | None:
    """The sum over the sets of columns between which no pair shows dependence."""
    places = (x + y).places[:, :: rows.spacing]
    places = places.argsort(axis=1).argsort(axis=1) if rows.spacing > 1 else places
    count, labels = csgraph.connected_components(screen_pairs(places) > 0, directed=False)
    sides = labels[: len(x)], labels[len(x) :]
    parts = [(x.only(np.flatnonzero(sides[0] == at)), y.only(np.flatnonzero(sides[1] == at))) for at in range(count)]
    found = [best(_candidates(a, b, rows, False), rows) for a, b in parts if a and b and count > 1]
    if not (found := [own for own in found if own.credited]):
        return None
    return Estimate("blocks", np.sum([own.terms for own in found], axis=0), max(own.margin for own in found))
