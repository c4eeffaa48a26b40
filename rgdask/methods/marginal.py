"""Gaussianizing each component by itself."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from rgdask.methods.model import Density, Normal, Step
from rgdask.numerics import kernel

_CELLS, _TAIL_PIECES = 512, 10


@dataclass(frozen=True)
class Marginal(Step):
    """Piecewise linear from each row's `knots` to its `scores`, and straight on beyond the ends."""

    stored_as, takes_float32 = "marginal", True
    axes: ClassVar = {"knots": ["component", "marginal_knot"], "scores": ["component", "marginal_knot"]}

    knots: np.ndarray
    scores: np.ndarray

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._forward.at(x)

    def inverse(self, y: np.ndarray) -> np.ndarray:
        return _Pieces.through(self.scores, self.knots).at(y)[0]

    @cached_property
    def _forward(self) -> "_Pieces":
        return _Pieces.through(self.knots, self.scores)


@dataclass(frozen=True)
class Factorial(Density):
    """Independent components, each with the density that a Marginal step with these knots Gaussianizes."""

    stored_as, after_transform = "factorial", True
    axes: ClassVar = {"knots": ["component", "factorial_knot"], "scores": ["component", "factorial_knot"]}

    knots: np.ndarray
    scores: np.ndarray

    def log_density(self, y: np.ndarray) -> np.ndarray:
        normal, log_det = self._marginal.forward(y)
        return Normal().log_density(normal) + log_det

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        return self._marginal.inverse(rng.standard_normal(shape))

    @cached_property
    def _marginal(self) -> Marginal:
        return Marginal(self.knots, self.scores)


def fit_marginal(x: np.ndarray) -> Marginal:
    d, n = x.shape
    extreme = -special.ndtri(min(3 / n, 0.25))
    scores = np.linspace(-extreme, extreme, 1 + int(np.clip(n ** (1 / 3), 1, 48)))
    ranks = special.ndtr(scores) * (n - 1)
    below, share = ranks.astype(int), ranks % 1
    knots = np.empty((d, len(scores)))
    for row, values in zip(knots, x, strict=True):
        ordered = np.sort(values)
        row[:] = ordered[below] * (1 - share) + ordered[below + 1] * share
        least = 1e-9 * (float(ordered[-1] - ordered[0]) or 1) * np.arange(len(row))  # ties must not make a step
        row[:] = np.maximum.accumulate(row - least) + least
    # Past the data each further unit of score takes twice the distance. Straight ends would give a value that is far
    # out no density to speak of, and layer upon layer would throw it further.
    units, widths = np.arange(1, _TAIL_PIECES + 1), np.diff(knots)[:, [0, -1]] / (scores[1] - scores[0])
    below, above = knots[:, :1] - widths[:, :1] * (2**units - 1), knots[:, -1:] + widths[:, 1:] * (2**units - 1)
    scores = np.concatenate([-extreme - units[::-1], scores, extreme + units])
    return Marginal(np.hstack([below[:, ::-1], knots, above]), np.tile(scores, (d, 1)))


class _Pieces(NamedTuple):
    """Piecewise linear maps, one for each row, with a table of the piece at evenly spaced points."""

    lines: np.ndarray  # by row and piece: where it begins and ends, its first value, its slope, and the log of that
    first_in_cell: np.ndarray
    grids: np.ndarray  # by row: where the first cell begins, and the cells to a unit

    @classmethod
    def through(cls, knots: np.ndarray, values: np.ndarray) -> "_Pieces":
        slopes, ends = np.diff(values) / np.diff(knots), knots[:, 1:].copy()
        ends[:, -1] = np.nan  # which no value reaches
        outer = min(_TAIL_PIECES, (knots.shape[1] - 2) // 2)  # few values lie there, and those can be searched for
        lows, scales = knots[:, outer], _CELLS / (knots[:, -1 - outer] - knots[:, outer])
        edges = lows[:, None] + (np.arange(_CELLS + 1) - 0.001) / scales[:, None]
        edges[:, 0] = -np.inf
        table = np.array([np.searchsorted(*own) for own in zip(knots[:, 1:-1], edges, strict=True)], np.uint32)
        lines = np.stack([knots[:, :-1], ends, values[:, :-1], slopes, np.log(slopes)], axis=2)
        return cls(lines, table, np.column_stack([lows, scales]))

    def at(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _interpolate(np.ascontiguousarray(x), *self)  # type: ignore[no-any-return]


@kernel(fastmath={"contract"})
def _interpolate(
    x: np.ndarray, lines: np.ndarray, first_in_cell: np.ndarray, grids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    y, log_det, cells = np.empty_like(x), np.zeros(x.shape[1]), np.empty(x.shape[1], np.uint32)
    for row in range(len(x)):
        source, target, own, table, (low, scale) = x[row], y[row], lines[row].ravel(), first_in_cell[row], grids[row]
        for i in range(len(source)):
            cell = (source[i] - low) * scale
            cells[i] = np.int32(min(cell, _CELLS) if cell > 0 else 0)
        for i in range(len(source)):
            value, at = source[i], np.uint64(5) * table[cells[i]]
            at += np.uint64(5) * (value >= own[at + np.uint64(1)])  # without a branch, since one step is common
            while value >= own[at + np.uint64(1)]:
                at += np.uint64(5)
            target[i] = own[at + np.uint64(2)] + own[at + np.uint64(3)] * (value - own[at])
            log_det[i] += own[at + np.uint64(4)]
    return y, log_det
