"""Gaussianizing each component by itself."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from rgdask.methods.model import Density, Normal, Step
from rgdask.numerics import kernel


@dataclass(frozen=True)
class Marginal(Step):
    """Piecewise linear from each row's `knots` to its `scores`, and straight on beyond the ends."""

    stored_as, takes_float32 = "marginal", True
    axes: ClassVar = {"knots": ["component", "marginal_knot"], "scores": ["component", "marginal_knot"]}

    knots: np.ndarray
    scores: np.ndarray

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _interpolate(np.ascontiguousarray(x), self.knots, self.scores)

    def inverse(self, y: np.ndarray) -> np.ndarray:
        return _interpolate(np.ascontiguousarray(y), self.scores, self.knots)[0]


@dataclass(frozen=True)
class Factorial(Density):
    """Independent components, each with the density that a Marginal step with these knots Gaussianizes."""

    stored_as, after_transform = "factorial", True
    axes: ClassVar = {"knots": ["component", "factorial_knot"], "scores": ["component", "factorial_knot"]}

    knots: np.ndarray
    scores: np.ndarray

    def log_density(self, y: np.ndarray) -> np.ndarray:
        normal, log_det = Marginal(self.knots, self.scores).forward(y)
        return Normal().log_density(normal) + log_det

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        return Marginal(self.knots, self.scores).inverse(rng.standard_normal(shape))


def fit_marginal(x: np.ndarray, pieces: int | None = None) -> Marginal:
    d, n = x.shape
    extreme = -special.ndtri(min(3 / n, 0.25))
    scores = np.linspace(-extreme, extreme, 1 + (pieces or int(np.clip(n ** (1 / 3), 1, 48))))
    ranks = special.ndtr(scores) * (n - 1)
    below, share = ranks.astype(int), ranks % 1
    knots = np.empty((d, len(scores)))
    for row, values in zip(knots, x, strict=True):
        ordered = np.sort(values)
        row[:] = ordered[below] * (1 - share) + ordered[below + 1] * share
        least = 1e-9 * (float(ordered[-1] - ordered[0]) or 1) * np.arange(len(row))  # ties must not make a step
        row[:] = np.maximum.accumulate(row - least) + least
    return Marginal(knots, np.tile(scores, (d, 1)))


@kernel()
def _interpolate(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    y, log_det = np.empty_like(x), np.zeros(x.shape[1])
    pieces = knots.shape[1] - 1
    piece_of = np.empty(x.shape[1], np.uint32)
    slopes, log_slopes = np.empty(pieces), np.empty(pieces)
    for row in range(len(x)):
        source, target, at, to = x[row], y[row], knots[row], values[row]
        piece_of[:] = 0
        for piece in range(pieces):
            slopes[piece] = (to[piece + 1] - to[piece]) / (at[piece + 1] - at[piece])
            log_slopes[piece] = np.log(slopes[piece])
            if piece:  # counting the knots below is vector code; bisecting is not
                knot = at[piece]
                for i in range(len(source)):
                    piece_of[i] += source[i] >= knot
        for i in range(len(source)):
            found = piece_of[i]
            target[i] = to[found] + slopes[found] * (source[i] - at[found])
            log_det[i] += log_slopes[found]
    return y, log_det
