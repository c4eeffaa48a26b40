"""Conditional mutual information, from I(X; Y | Z) = I(X; Y, Z) - I(X; Z).

What Z predicts of X and Y is taken out first. That changes nothing on the left, and leaves little to subtract.
"""

from collections.abc import Iterator
from dataclasses import replace

from rgdask.errors import InputError
from rgdask.information.estimate import Estimate, best
from rgdask.mutual.choice import MOST_FOR_NEIGHBOURS, information
from rgdask.mutual.copulas import gaussian
from rgdask.mutual.neighbours import knn
from rgdask.mutual.regression import Regression

_MARGIN = 2.5  # standard errors. The neighbours have few rivals here, so less is asked of them than without Z.


def conditional_information(regression: Regression, method: str = "auto") -> Estimate:
    """Estimate I(X; Y | Z) by the best estimator, or by the one that `method` names."""
    rows, given = regression.rows, regression.given
    if method == "auto":
        return best(_candidates(regression), rows)
    if method == "knn":
        return knn(regression.x, regression.y, rows, given)
    if method == "blocks":
        raise InputError("method='blocks' takes no third group. Leave it at auto")
    x, y, _ = regression.freed
    whole, part = information(x, y + given, rows, method), information(x, given, rows, method)
    return replace(whole, terms=whole.terms - part.terms)


def _candidates(regression: Regression) -> Iterator[Estimate]:
    x, y, given, rows = regression.x, regression.y, regression.given, regression.rows
    is_narrow = len(x) + len(y) + len(given) <= MOST_FOR_NEIGHBOURS
    has_classes = any(side.is_coarse(at) for side in (x, y) for at in range(len(side)))
    freed_x, freed_y, spent = regression.freed
    if is_narrow and not has_classes and freed_x and freed_y:
        # Neighbours find here whatever a difference of two learned estimates would, and do not vary with the seed.
        yield gaussian(freed_x, freed_y, replace(rows, spent=spent))
    else:
        yield from _differences(regression)
    if (x.as_labels, y.as_labels) != (x, y):
        yield from _differences(Regression(x.as_labels, y.as_labels, given, rows))
    if is_narrow:
        yield _by_neighbours(regression)


def _by_neighbours(regression: Regression) -> Estimate:
    """Return Frenzel and Pompe's estimate, from the residuals if that from the columns as they are is clearly higher.

    It errs high where Z acts on both sides more roughly than neighbours can follow, as a site's number does.
    """
    rows, given, (freed_x, freed_y, _) = regression.rows, regression.given, regression.freed
    estimate = replace(knn(regression.x, regression.y, rows, given), margin=_MARGIN)
    if not (estimate.credited and freed_x and freed_y):
        return estimate
    of_residuals = knn(freed_x, freed_y, rows, given)
    is_too_high = estimate.nats - of_residuals.nats > _MARGIN * rows.error(estimate.terms - of_residuals.terms)
    return of_residuals if is_too_high else estimate


def _differences(regression: Regression) -> Iterator[Estimate]:
    given, rows = regression.given, regression.rows
    x, y, spent = regression.freed
    # A side that is left with nothing of Z needs no subtraction. Of labels, it is safest to predict them.
    x, y = sorted((x, y), key=lambda side: bool(side.numbers))
    left_in_x = information(x, given, rows)
    left_in_y = information(y, given, rows) if left_in_x.credited and y.numbers else left_in_x
    if x.numbers and left_in_y.credited < left_in_x.credited:
        x, y, left_in_x, left_in_y = y, x, left_in_y, left_in_x
    yield _less(information(x, y, replace(rows, spent=spent)), min(left_in_x, left_in_y, key=lambda e: e.credited))
    yield _less(information(x, y + given, rows), left_in_x)


def _less(whole: Estimate, part: Estimate) -> Estimate:
    if not part.credited:
        return whole
    # A difference is no bound, so it is no evidence either: its chance is unknown.
    return Estimate(whole.method, whole.terms - part.terms, max(whole.margin, part.margin), chance=0)
