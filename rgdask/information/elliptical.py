"""The Gaussian and Student copulas, fitted to ranks. The mean log density of any copula errs low."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # whose `optimize` is slow to load, and is loaded when it is used
from scipy import linalg, special

from rgdask.information.copula import normal_grid

_DEGREES = (0.7, 300.0)
_SEARCHED_VALUES = 2**17


@dataclass(frozen=True)
class Student:
    nu: float
    nats: float
    scores: np.ndarray  # the values that have Student marginals
    scatter: np.ndarray


def correlation_overfit(d: int, n: float) -> float:
    """What the log determinant of sample correlations gains on average where there are none, in nats."""
    return float(np.sum(special.digamma((n - 1) / 2) - special.digamma((n - 1 - np.arange(d)) / 2)) / 2)


def gaussian_copula_nats(scores: np.ndarray) -> float:
    return -float(np.linalg.slogdet(np.corrcoef(scores))[1]) / 2 - correlation_overfit(*scores.shape)


def fit_student(places: np.ndarray) -> Student:
    """By likelihood, from each value's place in its row, counted from 0."""
    d, n = places.shape
    few = places[:, :: max(1, min(places.size // _SEARCHED_VALUES, n // (20 * d)))]
    best = scipy.optimize.minimize_scalar(
        lambda log_nu: -_student(few, n, np.exp(log_nu), 3).nats, bounds=np.log(_DEGREES), options={"xatol": 0.05}
    )
    return _student(places, n, float(np.exp(best.x)), 5)


def _student(places: np.ndarray, levels: int, nu: float, iterations: int) -> Student:
    d, n = places.shape
    normal = normal_grid(levels)
    knots = np.linspace(normal[0], normal[-1], 400)  # Student's quantiles are slow to compute one by one
    grid = np.sinh(np.interp(normal, knots, np.arcsinh(special.stdtrit(nu, special.ndtr(knots)))))
    scores = grid[places]
    squares = np.sum(scores**2, axis=0)
    for _ in range(iterations):
        weights = 1 / (nu + squares)
        weighted = scores * np.sqrt(weights / weights.sum())
        # Ranks resolve nothing finer than one level, and the fit would collapse onto rows whose ranks agree.
        scatter = weighted @ weighted.T + np.eye(d) / levels**2
        root = np.linalg.cholesky(scatter)
        squares = np.sum((linalg.inv(root) @ scores) ** 2, axis=0)
    joint = log_density(squares, nu, d).mean() - np.log(root.diagonal()).sum()
    marginal = log_density(grid**2, nu, 1)[places].sum() / n
    return Student(nu, float(joint - marginal) - correlation_overfit(d, n) - 1 / n, scores, scatter)


def log_normalizer(nu: Any, d: int) -> Any:
    """Of the spherical Student t."""
    return special.gammaln((nu + d) / 2) - special.gammaln(nu / 2) - d / 2 * np.log(nu * np.pi)


def log_density(squares: Any, nu: Any, d: int) -> Any:
    """At these squared radii."""
    return log_normalizer(nu, d) - (nu + d) / 2 * np.log1p(squares / nu)
