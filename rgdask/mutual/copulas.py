"""The information of a Gaussian or a Student copula, fitted to all rows and charged what it gains from noise."""

import numpy as np
from scipy import special

from rgdask.information.elliptical import correlation_overfit, fit_student
from rgdask.information.estimate import Estimate
from rgdask.information.memory import mean_inflation
from rgdask.information.rows import RowStructure
from rgdask.mutual.column_sets import ColumnSet, whitening
from rgdask.mutual.critic import CROSSED_ROWS, Component, judged_terms
from rgdask.numerics import evenly

_LIGHTEST_TAILS = 60  # as ν, above which the Gaussian does as well
_PREDICTED = 0.25  # The correlation with the nearest row's value. Among 1,000 rows, chance gives 0.04.


def gaussian(x: ColumnSet, y: ColumnSet, rows: RowStructure, may_saturate: bool = True) -> Estimate:
    """Estimate by the Gaussian copula, which is −½ Σ log(1 − ρ²) over the canonical correlations of normal scores."""
    a, b = _white(x, rows), _white(y, rows)
    u, v, correlations = _variates(a, b)
    may_saturate &= bool(correlations[0] < 1 - 1e-6)  # The information of a shared count is finite.

    def judged(kept: np.ndarray, may_saturate: bool) -> Estimate:
        between = np.diag(correlations[kept])
        scatter = np.block([[np.eye(len(between)), between], [between, np.eye(len(between))]])
        terms = judged_terms([Component(np.zeros(len(scatter)), scatter)], u[kept], v[kept], rows, may_saturate)
        return _charged("gaussian", terms, a, b, rows)

    every = np.ones(len(u), bool)
    if not may_saturate or (new := _unrepeated(u, v, correlations, rows)).all():
        return judged(every, may_saturate)
    return max(judged(new, True), judged(every, False), key=lambda estimate: estimate.nats)


def student(x: ColumnSet, y: ColumnSet, rows: RowStructure, always: bool = True) -> Estimate | None:
    """Estimate by the Student copula. Unless `always`, give none where the tails are as light as a Gaussian's."""
    if len(x) + len(y) > rows.independent / 5 or x.has_labels or y.has_labels:
        return None
    fit = fit_student((x + y).places)
    if fit.nu > _LIGHTEST_TAILS and not always:
        return None
    component = Component(np.zeros(len(fit.scatter)), fit.scatter, fit.nu)
    may_saturate = bool(_unrepeated(*_variates(_white(x, rows), _white(y, rows)), rows).all())
    terms = judged_terms([component], fit.scores[: len(x)], fit.scores[len(x) :], rows, may_saturate)
    return _charged("student", terms - 0.5 / rows.independent, x.features, y.features, rows)


def _white(side: ColumnSet, rows: RowStructure) -> np.ndarray:
    return np.asarray(whitening(side.features, max(1, int(rows.independent // 5))) @ side.features)


def _variates(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the canonical variates of two sets of white features, and their correlations."""
    left, correlations, right = np.linalg.svd(a @ b.T / a.shape[1], full_matrices=False)
    return left.T @ a, right @ b, correlations.clip(max=1 - 1e-9)


def _unrepeated(u: np.ndarray, v: np.ndarray, correlations: np.ndarray, rows: RowStructure) -> np.ndarray:
    """Return which variates tell something that the earlier ones do not.

    A copula counts each variate in full, even a curved function of the others. Unrelated pairs of rows show that
    up to log 1,000, and no further. So above that, a variate is left out if the row that is nearest in the earlier
    variates predicts it.
    """
    is_new = np.ones(len(u), bool)
    if len(u) == 1 or -np.log1p(-(correlations**2)).sum() / 2 < np.log(min(rows.count, CROSSED_ROWS)):
        return is_new
    some = evenly(rows.count, CROSSED_ROWS)
    distances = np.where(rows.related(some), np.inf, 0).astype(np.float32)
    for at, values in enumerate((u[:, some] + v[:, some]).astype(np.float32)):
        if at:
            is_new[at] = np.corrcoef(values, values[distances.argmin(axis=1)])[0, 1] < _PREDICTED
        if is_new[at]:
            distances += np.square(values[:, None] - values)
    return is_new


def _charged(method: str, terms: np.ndarray, a: np.ndarray, b: np.ndarray, rows: RowStructure) -> Estimate:
    """Take off what the correlations between features `a` and `b` gain from noise on average."""
    p, q = len(a), len(b)
    independent = max(rows.count / mean_inflation(a, b, rows) - rows.spent, rows.independent, p + q + 2)
    gain = sum(sign * correlation_overfit(d, independent) for sign, d in ((1, p + q), (-1, p), (-1, q)))
    # The slowest columns of a series make most of the chance, so it has fewer degrees of freedom.
    freedom = max(1.0, min(p * q, 2 * gain * rows.independent) / 2) if rows.are_dependent else p * q
    return Estimate(method, terms - gain, chance=gain * (special.chdtri(freedom, 0.01) / freedom - 1))
