"""A test of independence: correlations between features of x and of y, against those with y's rows rearranged.

Given a third group, the features first lose what it predicts of them (Shah and Peters 2020).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from rgdask.information.rows import RowStructure
from rgdask.mutual.column_sets import ColumnSet, standardized, whitening
from rgdask.mutual.pursuit import cosines
from rgdask.mutual.regression import Regression

_MOST_LINEAR, _MOST_BENT, _MOST_MULTIPLIED = 64, 24, 6
_WAVES = 16
_PIECES = 100
_FEWEST_UNITS = 10  # Fewer groups or stretches say too little about their own error.


@dataclass(frozen=True)
class _Features:
    values: np.ndarray
    ends: tuple[int, ...]  # of ever larger sets of them: the linear ones, with squares, with finer ones, all

    @classmethod
    def of(cls, group: ColumnSet, rows: RowStructure) -> "_Features":
        linear = whitening(group.features, min(_MOST_LINEAR, max(1, int(rows.independent // 4)))) @ group.features
        nothing = np.empty((0, rows.count))
        if len(group) == 1 and group.has_labels:
            return cls._joined(linear, nothing, nothing, nothing)
        # Cosines of ranks are bounded, so that no few rows decide.
        bent = np.concatenate(cosines(special.ndtr(group.features[:_MOST_BENT]), 12 if len(linear) == 1 else 4))
        if len(linear) == 1:
            return cls._joined(
                linear, bent[1:2], np.vstack([bent[2:4], linear**2]), bent[4 : int(rows.independent // 8)]
            )
        count, few = len(bent) // 4, linear[:_MOST_MULTIPLIED]
        first, second = np.triu_indices(len(few), 1)
        squares = np.vstack([bent[count : 2 * count], np.log(np.square(linear).mean(axis=0) + 0.1)])
        phases = rows.rng("waves").normal(size=(_WAVES, len(few))) @ few * np.sqrt(2 / len(few))
        waves = np.vstack([np.cos(phases[::2]), np.sin(phases[1::2]), bent[2 * count :][: 2 * _MOST_MULTIPLIED]])
        return cls._joined(linear, squares, np.tanh(few[first]) * np.tanh(few[second]), waves)

    @classmethod
    def _joined(cls, *sets: np.ndarray) -> "_Features":
        return cls(standardized(np.vstack(sets)), tuple(np.cumsum([len(own) for own in sets]).tolist()))


def permutation_p_value(
    x: ColumnSet, y: ColumnSet, rows: RowStructure, order: np.ndarray, permutations: int, regression: Regression | None
) -> float:
    """Return the smallest of several statistics' p-values, judged against the same of the rearrangements.

    The rows are taken in `order`. Rearranging long pieces of them keeps any memory that was missed.
    """
    x, y = regression.freed[:2] if regression else (x, y)
    if not (x and y):
        return 1.0
    of_x, of_y = _Features.of(x, rows), _Features.of(y, rows)
    a, b, spent = of_x.values, of_y.values, 0.0
    if regression:
        # Times features of `given`, they also show a dependence whose sign or strength follows it.
        modulators = np.tanh(regression.given.features[: 2 * _MOST_MULTIPLIED])
        left, spent = regression.residuals(np.vstack([a, b]))
        a, b = left[: len(a)], left[len(a) :]
        a = np.vstack([a, *(feature * modulators for feature in a[: min(of_x.ends[0], 2)])])
    # Residuals on the same functions lie in fewer dimensions than rearranged ones, and so meet more by chance.
    share_left = 1 - spent / rows.independent
    rows = rows.as_series or rows
    squared_correlations = _studentized(np.ascontiguousarray(a[:, order], np.float32), rows)
    b, rng = np.ascontiguousarray(b.T[order], np.float32), rows.rng("permutations")

    def statistics(squares: np.ndarray) -> list[float]:
        sets = [squares[:x_end, :y_end] for x_end, y_end in zip(of_x.ends, of_y.ends, strict=True)]
        return [*(part.sum() for part in sets), sets[-1].max(), squares[of_x.ends[-1] :, : of_y.ends[0]].sum()]

    def moved() -> np.ndarray:
        if not regression or rows.are_dependent:
            return b.take(rows.permutation(rng), axis=0)
        # Residuals can be large in the same few rows. Turning the signs of pieces keeps that, and moving them does not.
        signs = rng.choice(np.array([-1, 1], np.float32), (_PIECES, 1))
        return np.asarray(b * signs[np.arange(rows.count) * _PIECES // rows.count])

    rearranged = [statistics(squared_correlations(moved())) for _ in range(permutations)]
    if rows.groups is not None and _stretches(rows) is None:
        # A few large groups no longer line up once they are moved, and so meet less by chance than they did.
        spread = np.mean(np.array(rearranged)[:, 0]) / (of_x.ends[0] * of_y.ends[0])
        share_left *= min(spread / rows.inflation, 1)
    observed = statistics(share_left * squared_correlations(b))
    found = np.cbrt([observed, *rearranged])
    quartiles = np.quantile(found, [0.25, 0.5, 0.75], axis=0)
    surprise = ((found - quartiles[1]) / np.maximum(quartiles[2] - quartiles[0], 1e-3)).max(axis=1)
    return float(np.mean(surprise >= surprise[0] - 1e-3))


def _stretches(rows: RowStructure) -> np.ndarray | None:
    """Join small units of dependent rows into stretches of about one length. Return None if there are too few."""
    longest = max(np.bincount(rows.units).max(), rows.count // 100)
    stretches = np.unique(np.searchsorted(rows.units, rows.units) // longest, return_inverse=True)[1]
    return stretches if rows.are_dependent and stretches[-1] >= _FEWEST_UNITS else None


def _studentized(a: np.ndarray, rows: RowStructure) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function of (row, feature) values that gives their squared correlations with (feature, row) `a`.

    Each is scaled by its own error, which is found from whole units. That keeps the test valid where the two only
    share a variance, or the places at which their runs begin.
    """
    if (stretches := _stretches(rows)) is None:
        a_squared = a * a
        return lambda b: np.square(a @ b) / (a_squared @ (b * b) + 1e-20)
    sizes = np.bincount(stretches)
    is_real = np.arange(sizes.max()) < sizes[:, None]
    padded = np.where(is_real, (np.cumsum(sizes) - sizes)[:, None] + np.arange(sizes.max()), 0)
    a_by_stretch = np.ascontiguousarray((a[:, padded] * is_real).swapaxes(0, 1))

    def squared_correlations(b: np.ndarray) -> np.ndarray:
        sums = a_by_stretch @ b.take(padded, axis=0)
        return np.asarray(np.square(sums.sum(axis=0)) / (np.square(sums).sum(axis=0) + 1e-20))

    return squared_correlations
