"""Conditional mutual information, from I(X; Y | Z) = I(X; Y, Z) - I(X; Z).

What Z predicts of X and Y is taken out first. That changes nothing on the left, and leaves little to subtract.
"""

from collections.abc import Iterator
from dataclasses import replace

from rgdask.errors import InputError
from rgdask.mutual.choice import MOST_FOR_NEIGHBOURS, best, information
from rgdask.mutual.estimate import FEWEST_ROWS, Estimate, Rows
from rgdask.mutual.groups import Group
from rgdask.mutual.neighbours import knn
from rgdask.mutual.regression import Regression


def conditional_information(regression: Regression, method: str = "auto") -> Estimate:
    rows, given = regression.rows, regression.given
    if method == "knn":
        return replace(knn(regression.x, regression.y, rows, given), chance=-float("inf"))
    x, y, spent = regression.freed
    if method != "auto":
        if method == "blocks":
            raise InputError("method='blocks' takes no third group. Leave it at auto")
        return _less(information(x, y + given, rows, method), information(x, given, rows, method), -float("inf"))
    return best(_candidates(x, y, given, rows, spent), rows)


def _less(whole: Estimate, part: Estimate, chance: float = 0.0) -> Estimate:
    if not part.credited:
        return whole
    return Estimate(whole.method, whole.terms - part.terms, max(whole.margin, part.margin), chance)


def _candidates(x: Group, y: Group, given: Group, rows: Rows, spent: float) -> Iterator[Estimate]:
    # A side that is left with nothing of Z needs no subtraction. Of labels, it is safest to predict them.
    x, y = sorted((x, y), key=lambda own: bool(own.numbers))
    left_in_x = information(x, given, rows)
    left_in_y = information(y, given, rows) if left_in_x.credited and y.numbers else left_in_x
    if x.numbers and left_in_y.credited < left_in_x.credited:
        x, y, left_in_x, left_in_y = y, x, left_in_y, left_in_x
    alone = information(x, y, replace(rows, spent=spent))
    yield _less(alone, min(left_in_x, left_in_y, key=lambda own: own.credited))
    yield _less(information(x, y + given, rows), left_in_x)
    if len(x) + len(y) + len(given) <= MOST_FOR_NEIGHBOURS and rows.worth >= FEWEST_ROWS:
        yield knn(x, y, rows, given)
