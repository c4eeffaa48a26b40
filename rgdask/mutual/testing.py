"""A test of independence: correlations between features of x and of y, against those with y's rows rearranged.

Given a third group, the features first lose what it predicts of them (Shah and Peters 2020).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rgdask.mutual.estimate import Rows
from rgdask.mutual.groups import Group, standardized, whitening
from rgdask.mutual.pursuit import cosines
from rgdask.mutual.regression import Regression

_MOST_LINEAR, _MOST_BENT, _MOST_MULTIPLIED = 64, 24, 6
_WAVES = 16
_MOST_PIECES, _MOST_LOST = 100, 0.015  # of the variance of a correlation, at the cuts


@dataclass(frozen=True)
class _Features:
    values: np.ndarray
    ends: tuple[int, ...]  # of ever larger sets of them: the linear ones, with squares, with finer ones, all

    @classmethod
    def of(cls, group: Group, rows: Rows) -> "_Features":
        linear = whitening(group.features, min(_MOST_LINEAR, max(1, int(rows.worth // 4)))) @ group.features
        nothing = np.empty((0, rows.count))
        if len(group) == 1 and group.has_labels:
            return cls._joined(linear, nothing, nothing, nothing)
        # Cosines of ranks are bounded, so that no few rows decide.
        bent = np.concatenate(cosines(special.ndtr(group.features[:_MOST_BENT]), 12 if len(linear) == 1 else 4))
        if len(linear) == 1:
            return cls._joined(linear, bent[1:2], np.vstack([bent[2:4], linear**2]), bent[4 : int(rows.worth // 8)])
        count, few = len(bent) // 4, linear[:_MOST_MULTIPLIED]
        first, second = np.triu_indices(len(few), 1)
        squares = np.vstack([bent[count : 2 * count], np.log(np.square(linear).mean(axis=0) + 0.1)])
        phases = rows.rng("waves").normal(size=(_WAVES, len(few))) @ few * np.sqrt(2 / len(few))
        waves = np.vstack([np.cos(phases[::2]), np.sin(phases[1::2]), bent[2 * count :][: 2 * _MOST_MULTIPLIED]])
        return cls._joined(linear, squares, np.tanh(few[first]) * np.tanh(few[second]), waves)

    @classmethod
    def _joined(cls, *sets: np.ndarray) -> "_Features":
        return cls(standardized(np.vstack(sets)), tuple(np.cumsum([len(own) for own in sets]).tolist()))


def p_value(x: Group, y: Group, rows: Rows, permutations: int, regression: Regression | None = None) -> float:
    """The smallest of several statistics' p-values, judged against the same of the rearrangements."""
    x, y = regression.freed[:2] if regression else (x, y)
    if not (x and y):
        return 1.0
    of_x, of_y = _Features.of(x, rows), _Features.of(y, rows)
    a, b, spent = of_x.values, of_y.values, 0.0
    if regression:
        # Times features of the third group, they also show a dependence whose sign or strength follows it.
        modulators = np.tanh(regression.given.features[: 2 * _MOST_MULTIPLIED])
        left, spent = regression.residuals(np.vstack([a, b]))
        a, b = left[: len(a)], left[len(a) :]
        a = np.vstack([a, *(own * modulators for own in a[: min(of_x.ends[0], 2)])])
    a, b = a.astype(np.float32), np.ascontiguousarray(b.T, np.float32)
    a_squared, rng = a * a, rows.rng("permutations")
    stretches = int(np.clip(rows.count / (12 * rows.reach), 20, 100)) if rows.reach > 0.3 else 0
    length = rows.count // (stretches or 1)
    a_stretched = np.ascontiguousarray(a[:, : stretches * length].reshape(len(a), stretches, length).swapaxes(0, 1))

    def statistics(moved: np.ndarray, share: float = 1.0) -> list[float]:
        # Each is scaled by its own error. That keeps the test valid where the two only share a variance, or the
        # places at which their runs begin.
        if stretches:
            sums = a_stretched @ moved[: stretches * length].reshape(stretches, length, -1)
            squares = share * np.square(sums.sum(axis=0)) / (np.square(sums).sum(axis=0) + 1e-20)
        else:
            squares = share * np.square(a @ moved) / (a_squared @ (moved * moved) + 1e-20)
        sets = [squares[:rows_end, :columns_end] for rows_end, columns_end in zip(of_x.ends, of_y.ends, strict=True)]
        return [*(own.sum() for own in sets), sets[-1].max(), squares[of_x.ends[-1] :, : of_y.ends[0]].sum()]

    # Residuals on the same functions lie in fewer dimensions than rearranged ones, and so meet more by chance.
    observed = statistics(b, 1 - spent / rows.worth)
    found = np.cbrt([observed, *(statistics(b[_rearranged(rows, rng)]) for _ in range(permutations))])
    quartiles = np.quantile(found, [0.25, 0.5, 0.75], axis=0)
    surprise = ((found - quartiles[1]) / np.maximum(quartiles[2] - quartiles[0], 1e-3)).max(axis=1)
    return float(np.mean(surprise >= surprise[0] - 1e-3))


def _rearranged(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """Cut into pieces that are shuffled. They are so few that a series keeps nearly all its memory."""
    n = rows.count
    pieces = int(np.clip(_MOST_LOST * n / (rows.reach + 1e-9), 2, min(n, _MOST_PIECES)))
    starts = np.sort(rng.choice(n, pieces, replace=False))
    order = rng.permutation(len(starts))
    lengths = np.diff(starts, append=n + starts[0])[order]
    moved = np.repeat(starts[order] - (np.cumsum(lengths) - lengths), lengths) + np.arange(n)
    return np.roll(moved % n, rng.integers(n))
