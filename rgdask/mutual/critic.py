"""A fitted joint density as a judge of which x goes with which y.

Its own estimate is the mean of T = log q(x, y) - log q(x) - log q(y), which can be too high if q is wrong. Less
log E exp T over unrelated pairs, it is a lower bound whatever q is (Donsker and Varadhan; Poole et al. 2019).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import linalg

from rgdask.information.elliptical import log_normalizer
from rgdask.information.rows import RowStructure
from rgdask.numerics import evenly

GAUSSIAN = 1e7  # as ν
CROSSED_ROWS = 1000


@dataclass(frozen=True)
class Component:
    """A Student t of x above y."""

    mean: np.ndarray
    scatter: np.ndarray
    nu: float = GAUSSIAN
    log_weight: float = 0.0

    def whitening(self, columns: slice = slice(None)) -> np.ndarray:
        root = np.linalg.cholesky(self.scatter[columns, columns])
        return np.asarray(linalg.solve_triangular(root, np.eye(len(root)), lower=True))

    def _log_density(self, squares: np.ndarray, whitening: np.ndarray) -> np.ndarray:
        d = len(whitening)
        offset = self.log_weight + log_normalizer(self.nu, d) + np.log(whitening.diagonal()).sum()
        if self.nu == GAUSSIAN:
            return float(offset) - squares / 2
        return float(offset) - float(self.nu + d) / 2 * np.log1p(np.maximum(squares, 0) / float(self.nu))

    def log_density(self, values: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        whitening = self.whitening(columns)
        return self._log_density(_squares(whitening @ (values - self.mean[columns, None])), whitening)

    def crossed(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The log density of every x with every y."""
        whitening, p = self.whitening(), len(x)
        of_x, of_y = whitening[:, :p] @ (x - self.mean[:p, None]), whitening[p:, p:] @ (y - self.mean[p:, None])
        squares = (2 * of_x[p:].T) @ of_y
        squares += _squares(of_x)[:, None]
        squares += _squares(of_y)
        return self._log_density(squares.astype(np.float32), whitening)


def _squares(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->j", values, values))


def _log_add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Several times as fast as NumPy's `logaddexp`."""
    return np.asarray(np.maximum(first, second) + np.log1p(np.exp(np.maximum(-np.abs(first - second), -30))))


def judged_terms(
    components: Sequence[Component], x: np.ndarray, y: np.ndarray, rows: RowStructure, may_saturate: bool = True
) -> np.ndarray:
    """Return T for each row of (feature, row) `x` and `y`, made a bound if the unrelated pairs show it to be wrong.

    With K unrelated pairs for each row, the bound cannot pass log K. Unless `may_saturate` is False,
    T is trusted above that.
    """
    p, both = len(x), np.vstack([x, y])
    of_x = reduce(_log_add, (own.log_density(x, slice(p)) for own in components))
    of_y = reduce(_log_add, (own.log_density(y, slice(p, None)) for own in components))
    terms = reduce(_log_add, (own.log_density(both) for own in components)) - of_x - of_y

    some = evenly(x.shape[1], CROSSED_ROWS)
    crossed = reduce(_log_add, (own.crossed(x[:, some], y[:, some]) for own in components))
    crossed -= of_x[some, None].astype(np.float32)
    crossed -= of_y[some].astype(np.float32)
    # Rows that depend on each other stay in. That can only lower the bound, and without them a trend would raise it.
    np.fill_diagonal(crossed, -np.inf)
    peaks, others = crossed.max(axis=1), len(some) - 1
    log_sums = peaks + np.log(np.exp(np.maximum(crossed - peaks[:, None], -60)).sum(axis=1, dtype=float))
    without_own, with_own = log_sums - np.log(others), np.logaddexp(log_sums, terms[some]) - np.log(others + 1)
    too_high = np.maximum(without_own, -1) if may_saturate else with_own  # a few rows without a like must not hide it
    error = rows.at(some).error
    is_wrong = too_high.mean() > 2 * error(too_high) or with_own.mean() < -2 * error(with_own)
    return np.asarray(terms - with_own.mean() if is_wrong else terms)
