"""The histogram of radii, and the map that gives them the Gaussian's law."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
from scipy import special

from rgdask.methods.model import Step
from rgdask.numerics import kernel

# As for the marginals, a bin is the leading bits of a float: here of the squared radius, 256 to an octave.
_SHIFT = 52 - 8
_LOWEST = (1023 - 64) << 8
BINS = 128 << 8
_SMALLEST_RADIUS = 1e-300
LOG_EDGES = np.log(((np.arange(BINS + 1, dtype=np.int64) + _LOWEST) << _SHIFT).view(np.float64)) / 2  # of the radius


def squared_radii(z: np.ndarray) -> np.ndarray:
    return _squares_of_rows(z.T) if z.flags.f_contiguous else _squares_of_columns(z)


@kernel(fastmath={"contract", "reassoc"})
def _squares_of_rows(rows: np.ndarray) -> np.ndarray:
    totals = np.empty(len(rows))
    for row in range(len(rows)):
        total = 0.0
        for at in range(rows.shape[1]):
            total += np.float64(rows[row, at]) ** 2
        totals[row] = total
    return totals


@kernel(fastmath={"contract"})
def _squares_of_columns(z: np.ndarray) -> np.ndarray:
    total = np.zeros(z.shape[1])
    for row in range(len(z)):
        values = z[row]
        for i in range(len(total)):
            total[i] += np.float64(values[i]) ** 2
    return total


def radii(z: np.ndarray, p: float = 2) -> np.ndarray:
    if p == 2:
        return np.sqrt(squared_radii(z))
    return (np.abs(z) ** z.dtype.type(p)).sum(axis=0, dtype=np.float64) ** (1 / p)


def radial_histogram(squares: np.ndarray) -> np.ndarray:
    counts = np.zeros(BINS, np.int64)
    add_to_radial_histogram(counts, squares)
    return counts


@kernel()
def add_to_radial_histogram(counts: np.ndarray, squares: np.ndarray) -> None:
    for bits in squares.view(np.int64):
        counts[min(max((bits >> _SHIFT) - _LOWEST, 0), BINS - 1)] += 1


@dataclass(frozen=True)
class Radial(Step):
    """y = g(r) z / r, where r is the Lp norm of z and log g is piecewise linear in log r."""

    stored_as, takes_float32 = "radial", True
    axes: ClassVar = {"log_radius": ["radial_knot"], "log_target": ["radial_knot"]}

    log_radius: np.ndarray
    log_target: np.ndarray
    p: float = 2.0

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_gain, log_slope = self._gain(radii(x, self.p), self.log_radius, self.log_target, self._slopes)
        # g'(r) = slope g / r, so the log determinant is log slope + d log(g / r).
        log_slope += len(x) * log_gain
        return x * np.exp(log_gain, out=log_gain).astype(x.dtype, copy=False), log_slope

    def inverse(self, y: np.ndarray) -> np.ndarray:
        return y * np.exp(self._gain(radii(y, self.p), self.log_target, self.log_radius, 1 / self._slopes)[0])

    def g(self, radius: np.ndarray) -> np.ndarray:
        return radius * np.exp(self._gain(radius, self.log_radius, self.log_target, self._slopes)[0])

    @cached_property
    def _slopes(self) -> np.ndarray:
        """Proportional below the first knot, so that the origin is smooth; never steeper past the last."""
        inner = (self.log_target[1:] - self.log_target[:-1]) / (self.log_radius[1:] - self.log_radius[:-1])
        back = max(0, len(inner) - 4)
        tail = (self.log_target[-1] - self.log_target[back]) / (self.log_radius[-1] - self.log_radius[back])
        return np.concatenate([[1], inner, [min(tail, 1)]])

    @staticmethod
    def _gain(
        radius: np.ndarray, knots: np.ndarray, values: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        log_radius = np.maximum(radius, _SMALLEST_RADIUS)
        return _interpolate_gain(np.log(log_radius, out=log_radius), knots, values, slopes)


@kernel()
def _interpolate_gain(
    at: np.ndarray, knots: np.ndarray, values: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`at` is overwritten."""
    log_slopes, log_slope = np.log(slopes), np.empty(len(at))
    ends = np.append(knots, np.nan)  # which no value reaches
    # A table of the piece at evenly spaced points leaves a step or none to search.
    cells = min(1024, 8 * len(knots))
    table, scale, piece = np.empty(cells + 1, np.uint64), cells / (knots[-1] - knots[0]), 0
    for cell in range(cells + 1):
        while ends[piece] < knots[0] + (cell - 0.001) / scale:
            piece += 1
        table[cell] = piece
    for i, value in enumerate(at):
        place = (value - knots[0]) * scale
        own = table[np.uint64(min(place, cells) if place > 0 else 0)]
        own += np.uint64(ends[own] <= value)  # without a branch, since one step is common
        while ends[own] <= value:
            own += np.uint64(1)
        anchor = own - np.uint64(own > 0)
        at[i] = values[anchor] - knots[anchor] + (slopes[own] - 1) * (value - knots[anchor])
        log_slope[i] = log_slopes[own] if value == value else np.nan
    return at, log_slope


@lru_cache(maxsize=16)
def _quantiles(n: int, d: int, p: float) -> tuple[np.ndarray, np.ndarray]:
    """Their ranks, and the logs of the radii that they should have."""
    extreme = -special.ndtri(min(3 / n, 0.25))
    scores = np.linspace(-extreme, extreme, int(np.clip(1.5 * n ** (1 / 3), 2, 128)))
    return special.ndtr(scores) * n, np.log(p * special.gammainccinv(d / p, special.ndtr(-scores))) / p


def fit_radial(counts: np.ndarray, d: int, p: float = 2) -> Radial:
    """Match quantiles of the radii, evenly spaced in normal score, with those of the p-generalised normal."""
    ranks, log_target = _quantiles(int(counts.sum()), d, p)
    log_radius, distinct = _log_radii_at(ranks, counts, np.flatnonzero(counts > 0), LOG_EDGES)
    return Radial(log_radius[distinct], log_target[distinct], float(p))


@kernel()
def _log_radii_at(
    ranks: np.ndarray, counts: np.ndarray, filled: np.ndarray, log_edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """And which of them lie above the one before."""
    log_radius, distinct = np.empty(len(ranks)), np.ones(len(ranks), np.bool_)
    passed, cumulative = 0, 0
    for at, rank in enumerate(ranks):
        while cumulative < rank:
            cumulative += counts[filled[passed]]
            passed += 1
        own = filled[passed - 1]
        low, high = log_edges[own], log_edges[own + 1]
        log_radius[at] = high - (high - low) * (cumulative - rank) / counts[own]
        distinct[at] = at == 0 or log_radius[at] - log_radius[at - 1] > 1e-12
    return log_radius, distinct
