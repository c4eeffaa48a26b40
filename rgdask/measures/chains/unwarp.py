"""Finding the monotone map of each column under which the columns are a linear mixture of independent sources.

Normal scores will not do: they bend a mixture whose marginals are not normal, and the uneven gaps of a sample blur
its narrow directions. Here each map is a cubic spline, and Newton steps raise the likelihood of the mixture.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import interpolate, linalg

from rgdask.information.copula import normal_grid
from rgdask.numerics import evenly

Unmixing = Callable[[np.ndarray], np.ndarray]  # gives the matrix that takes centred vectors to sources

_FEWEST_TERMS, _MOST_TERMS = 6, 16  # of one column's spline
_MOST_TERMS_IN_ALL, _ROWS_PER_TERM = 800, 10
ROWS_PER_COLUMN = _FEWEST_TERMS * _ROWS_PER_TERM  # that are needed
_MOST_FITTED_ROWS = 20_000
_MOST_MISFIT = 1.5  # the sum of squares by which normal scores stray from a smooth curve does not grow with n
_MOST_STEPS = 8
_STILL = 3e-4  # nats per component


@dataclass(frozen=True)
class _Start:
    """A rising spline that takes `argument`, a monotone map of one column, to about its normal scores."""

    argument: np.ndarray
    spline: interpolate.BSpline
    misfit: float


class Warps:
    """A spline for each row of (component, vector) `values`, whose places in their rows are `places`."""

    def __init__(self, values: np.ndarray, places: np.ndarray):
        d, n = values.shape
        terms = int(np.clip(min(_MOST_TERMS_IN_ALL, n // _ROWS_PER_TERM) // d, _FEWEST_TERMS, _MOST_TERMS))
        scores = normal_grid(n)[places]
        starts = [_from_values(*column, terms) for column in zip(values, scores, strict=True)]
        self.ranked = sum(start is None for start in starts)  # columns whose ranks stand in for their values
        self._starts = [start or _start(row, row, terms) for start, row in zip(starts, scores, strict=True)]
        self.coefficients = np.array([start.spline.c for start in self._starts])

        rows = evenly(n, _MOST_FITTED_ROWS)
        bases = [(interpolate.BSpline(one.spline.t, np.eye(terms), 3), one.argument[rows]) for one in self._starts]
        self._basis = np.array([basis(at).T for basis, at in bases])  # (component, term, vector)
        self._slopes = np.array([basis(at, 1).T for basis, at in bases])
        self._basis -= self._basis.mean(axis=2, keepdims=True)
        flat = self._basis.reshape(d * terms, -1)
        self._gram = (flat @ flat.T / len(rows)).reshape(d, terms, d, terms)

    def output(self) -> np.ndarray:
        splines = zip(self._starts, self.coefficients, strict=True)
        return np.array([interpolate.BSpline(one.spline.t, weights, 3)(one.argument) for one, weights in splines])

    def fit(self, unmixing: Unmixing, normal: bool) -> None:
        """By turns the sources, and the warps that suit them. `normal` sources need no score function fitted."""
        matrix = np.eye(len(self.coefficients))
        for _ in range(_MOST_STEPS):
            x = _combined(self.coefficients, self._basis)
            matrix = unmixing(matrix @ x) @ matrix
            sources = matrix @ x
            scores = sources if normal else np.array([_score(source) for source in sources])
            if self._step(matrix, scores) < _STILL * len(x):
                return

    def _step(self, matrix: np.ndarray, scores: np.ndarray) -> float:
        """Up Σ E log f'(column) + Σ E log p(source), for warps f. Gives the nats that the step expects to gain."""
        d, terms, n = self._basis.shape
        relative = self._slopes / _combined(self.coefficients, self._slopes)[:, None]
        gradient = relative.mean(axis=2) - np.einsum("jkn,jn->jk", self._basis, matrix.T @ scores) / n
        stiffness = matrix.T * np.mean(scores**2, axis=1) @ matrix
        hessian = self._gram * stiffness[:, None, :, None]
        hessian[range(d), :, range(d)] += relative @ relative.mT / n
        hessian = hessian.reshape(d * terms, -1)
        hessian[np.diag_indices(d * terms)] += 1e-6 + 1e-12 * hessian.diagonal()  # a constant in a warp is free
        step = linalg.cho_solve(linalg.cho_factor(hessian), gradient.ravel()).reshape(d, terms)
        # No slope may fall by more than half, which keeps the warps monotone.
        self.coefficients += step / max(1, -2 * _combined(step, relative).min())
        return float(np.sum(step * gradient)) / 2


def _combined(coefficients: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return (coefficients[:, None] @ basis)[:, 0]


def _from_values(values: np.ndarray, scores: np.ndarray, terms: int) -> _Start | None:
    """The values are finer than the ranks, but of no use where they are tied or bent too sharply for a spline."""
    arguments = [values]
    if values.min() > 0 or values.max() < 0:  # these may span many powers of ten
        arguments.append(np.sign(values) * np.log(np.abs(values)))
    order = np.argsort(scores)
    starts = [_start(at, scores, terms) for at in arguments if np.diff(at[order]).min() > 1e-100]
    return min((start for start in starts if start.misfit < _MOST_MISFIT), key=lambda start: start.misfit, default=None)


def _start(argument: np.ndarray, scores: np.ndarray, terms: int) -> _Start:
    order = np.argsort(scores)
    at, scores = argument[order], scores[order]
    lowest = scores[len(at) // 1000 + 4]
    joints = at[np.searchsorted(scores, np.linspace(lowest, -lowest, terms - 2)[1:-1])]
    knots = np.concatenate([[at[0]] * 4, joints, [at[-1]] * 4])
    basis = interpolate.BSpline(knots, np.eye(terms), 3)(at)
    weights = np.linalg.lstsq(basis.T @ basis, scores @ basis)[0]
    least = 0.01 * np.arange(terms)
    weights = np.maximum.accumulate(weights - least) + least
    # The tails are left out, since their scores stray most from any smooth curve.
    misfit = np.sum((basis @ weights - scores)[np.abs(scores) < 2] ** 2)
    return _Start(argument, interpolate.BSpline(knots, weights, 3), float(misfit))


def _score(source: np.ndarray) -> np.ndarray:
    """Minus the slope of the log density, by least squares on a few smooth functions. That needs no density."""
    bends = np.tanh(2 * (source - np.linspace(-2, 2, 5)[:, None]))
    features = np.vstack([np.ones(len(source)), source, bends])
    slopes = np.append([0, len(source)], 2 * np.sum(1 - bends**2, axis=1))
    return np.linalg.lstsq(features @ features.T, slopes)[0] @ features
