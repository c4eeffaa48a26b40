"""The information of a Gaussian or a Student copula, fitted to all rows and charged what it gains from noise."""

import numpy as np
from scipy import special

from rgdask.information.elliptical import correlation_overfit, fit_student
from rgdask.mutual.critic import Component, judged_terms
from rgdask.mutual.estimate import Estimate, Rows
from rgdask.mutual.groups import Group, whitening
from rgdask.mutual.memory import shared_autocorrelation

_LIGHTEST_TAILS = 60  # as ν, above which the Gaussian does as well


def gaussian(x: Group, y: Group, rows: Rows, may_saturate: bool = True) -> Estimate:
    most = max(1, int(rows.worth // 5))
    a, b = (whitening(own.features, most) @ own.features for own in (x, y))
    left, correlations, right = np.linalg.svd(a @ b.T / rows.count, full_matrices=False)
    between = np.diag(correlations.clip(max=1 - 1e-9))
    scatter = np.block([[np.eye(len(between)), between], [between, np.eye(len(between))]])
    may_saturate &= bool(correlations[0] < 1 - 1e-6)  # a shared count, whose information is finite
    terms = judged_terms([Component(np.zeros(len(scatter)), scatter)], left.T @ a, right @ b, rows, may_saturate)
    return _charged("gaussian", terms, a, b, rows)


def student(x: Group, y: Group, rows: Rows, always: bool = True) -> Estimate | None:
    if len(x) + len(y) > rows.worth / 5 or x.has_labels or y.has_labels:
        return None
    fit = fit_student((x + y).places)
    if fit.nu > _LIGHTEST_TAILS and not always:
        return None
    component = Component(np.zeros(len(fit.scatter)), fit.scatter, fit.nu)
    terms = judged_terms([component], fit.scores[: len(x)], fit.scores[len(x) :], rows)
    return _charged("student", terms - 0.5 / rows.worth, x.features, y.features, rows)


def _charged(method: str, terms: np.ndarray, a: np.ndarray, b: np.ndarray, rows: Rows) -> Estimate:
    p, q = len(a), len(b)
    inflation = max(1, 1 + 2 * shared_autocorrelation(a, b).sum()) if rows.spacing > 1 else 1
    worth = max(rows.count / inflation - rows.spent, p + q + 2)
    gain = sum(sign * correlation_overfit(d, worth) for sign, d in ((1, p + q), (-1, p), (-1, q)))
    # The slowest columns of a series make most of the chance, so it has fewer degrees of freedom.
    freedom = p * q if rows.spacing == 1 else max(1.0, min(p * q, 2 * gain * rows.worth) / 2)
    return Estimate(method, terms - gain, chance=gain * (special.chdtri(freedom, 0.01) / freedom - 1))
