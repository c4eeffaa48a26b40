"""Estimates from vectors that may be the successive samples of a series, in (component, vector) arrays.

Slow series that have nothing to do with each other look dependent, because they visit few states. Vectors
that are only sorted, or grouped by class, resemble their neighbours too, but do no such harm.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy import fft

from rgdask.errors import InputError
from rgdask.information.copula import rank_column
from rgdask.information.infinite import monotone
from rgdask.information.ordering import only_ordered
from rgdask.numerics import LN2, evenly, stream

Series = bool | Literal["auto"]
Estimate = Callable[[np.ndarray], float]

_FORGOTTEN = 0.25  # the autocorrelation under which vectors count as independent
_STRETCHES, _STRETCH = 8, 2048
_LAGS_OF_A_MEMORY, _ROWS_OF_A_MEMORY = 16, 2**16  # that are enough to measure a long one
_JUDGED_ROWS, _JUDGED_MEMORY = 4096, 64
_AMPLE_ROWS = 1600  # for each component; fewer miss fine structure
_RESOLVING_ROWS = 80  # which double with each bit
_MOST_OFFSETS, _MOST_OFFSETS_OF_A_PAIR = 8, 32
# The shares of an estimate that chance may explain: too little to thin for, and too much to give a number.
_NEGLIGIBLE, _TOLERABLE, _TOLERABLE_IF_TEXTURED = 0.05, 0.2, 0.5
_NEGLIGIBLE_BITS = 0.025  # at most, for each pair of components
_MANY_STEPS = 5000


def check_series(series: Series) -> None:
    if not (isinstance(series, bool | np.bool_) or series == "auto"):
        raise InputError(f'series must be "auto", True or False, not {series!r}')


def rows_per_independent(x: np.ndarray, series: Series = "auto") -> int:
    """How many successive vectors make one independent one. It is 1 for shuffled, sorted or grouped vectors.

    One slow component alone does no harm, so this is the memory of the second slowest. `series=True`
    takes any likeness of neighbours for a series, and `False` none.
    """
    check_series(series)
    if not series or len(x) < 2:
        return 1
    memories = np.array([column_memory(column) for column in x])
    if series != "auto":
        return int(np.sort(memories)[-2])
    keys = np.array([memory > 1 and monotone(column) for memory, column in zip(memories, x, strict=True)])
    slow = np.flatnonzero((memories > 1) & ~keys)
    if len(slow) < 2:
        return 1
    memory = int(np.sort(memories[slow])[-2])
    # Thinning leaves classes, trends and series what they are, and brings a long memory within a stretch.
    stride = min(-(-memory // _JUDGED_MEMORY), -(-x.shape[1] // _JUDGED_ROWS))
    rows = stride * _stretches(x.shape[1] // stride, _JUDGED_ROWS // _STRETCHES)
    scores = np.array([_scores(x[index, rows]) for index in slow])
    return 1 if only_ordered(scores, x[np.ix_(keys, rows)]) else memory


def series_estimate(estimate: Estimate, x: np.ndarray, fewest: int, series: Series = "auto") -> float:
    """`estimate(x)` in bits, with `x` thinned if it is a series. An estimate needs `fewest` vectors.

    Too little thinning errs high, since a vector's nearest neighbours are then its neighbours in time. Too much
    errs low. So thinning goes beyond ample rows only as far as chance asks.
    """
    spacing = rows_per_independent(x, series)
    if spacing == 1:
        return estimate(x)
    d, n = x.shape
    # Among ample rows, those that are half a memory apart are seldom each other's nearest neighbours.
    ample, apart = max(_AMPLE_ROWS * d, 4 * fewest), spacing // 2
    stride = int(np.clip(n // ample, 1, apart))
    bits = _thinned(estimate, x, stride)
    while (finer := _resolving_stride(x, bits)) <= stride / 2:
        stride, bits = finer, _thinned(estimate, x, finer)
    negligible = min(_NEGLIGIBLE * bits, _NEGLIGIBLE_BITS * d * (d - 1) / 2)
    if (stride == apart and n >= ample) or (chance := _chance(estimate, x, stride, spacing)) <= negligible:
        return bits
    if n // spacing < fewest and chance > _tolerable(x) * bits:
        raise InputError(
            f"neighbouring rows are dependent, as in a slow series: about {spacing:,} rows make one independent row, "
            f"which leaves {n // spacing:,} of the {fewest:,} that are needed. Use a longer series, or one whose slow "
            "drift is filtered out. If the rows are independent and only ordered, pass series=False"
        )
    # Chance falls about as the stride grows. This aims at half of what is negligible, since a shift is noisy.
    wanted = 2 * stride * chance / negligible if bits > 0 else spacing
    coarser = int(min(wanted, spacing, n // fewest, 2 * _resolving_stride(x, bits - chance)))
    return _thinned(estimate, x, coarser) if coarser > stride else bits


def _resolving_stride(x: np.ndarray, bits: float) -> int:
    """Strong dependence is a narrow ridge, which few rows blur. Up to twice this stride does little harm."""
    d, n = x.shape
    return max(1, int(n / _RESOLVING_ROWS * 2 ** (-bits / (d - 1))))


def _tolerable(x: np.ndarray) -> float:
    """An image has a few large regions but many small steps, and its dependence is among those steps."""
    textured = x.shape[1] >= _MANY_STEPS * rows_per_independent(np.diff(x), series=True)
    return _TOLERABLE_IF_TEXTURED if textured else _TOLERABLE


def _chance(estimate: Estimate, x: np.ndarray, stride: int, spacing: int) -> float:
    """Shifted against each other, the components keep their slowness and lose their dependence."""
    d, n = x.shape
    shifts = (n * (np.arange(d) + 0.5 * stream(0, "shifts").random(d)) / d).astype(int)
    unrelated = np.array([np.roll(column, shift) for column, shift in zip(x, shifts, strict=True)])
    # One shift can be lucky, so chance is credited with no less than a sample's own correlations would hold.
    return max(_thinned(estimate, unrelated, stride), d * (d - 1) / 4 * spacing / n / LN2)


def _thinned(estimate: Estimate, x: np.ndarray, stride: int) -> float:
    """The mean over starting points, which wins back the precision that thinning costs. Close ones add little."""
    if stride == 1:
        return estimate(x)
    # Pairs use every row, unless the sets are small. A wider estimate is slow however few its rows.
    most = max(_MOST_OFFSETS_OF_A_PAIR, x.shape[1] // _AMPLE_ROWS) if len(x) == 2 else _MOST_OFFSETS
    offsets = np.unique(np.arange(most) * stride // most)
    return float(np.mean([estimate(np.ascontiguousarray(x[:, offset::stride])) for offset in offsets]))


def _stretches(n: int, length: int) -> np.ndarray:
    """The indices of some stretches spread over `n` vectors, or of all where that would save little."""
    if n <= 2 * _STRETCHES * length:
        return np.arange(n)
    return (evenly(n - length, _STRETCHES)[:, None] + np.arange(length)).ravel()


def column_memory(column: np.ndarray, forgotten: float = _FORGOTTEN) -> int:
    """In rows. Stretches of a long column are enough to show a short one."""
    some = column[_stretches(len(column), _STRETCH)]
    if len(some) < len(column) and _forgets_at_once(some):
        return 1
    memory = _memory(_scores(some), forgotten)
    if len(some) == len(column) or memory <= _STRETCH // 16:
        return memory
    # A long memory needs the whole length, but not every lag.
    step = max(1, min(memory // _LAGS_OF_A_MEMORY, len(column) // _ROWS_OF_A_MEMORY))
    return step * _memory(_scores(column[::step]), forgotten)


def _forgets_at_once(column: np.ndarray) -> bool:
    """Whether even the side of the mean that a value lies on says nothing of the next few. It spares a ranking."""
    sides = (column > column.mean()).astype(np.float32)
    share = sides.mean()
    sides -= share
    return bool(
        0.2 < share < 0.8 and all(abs(sides[lag:] @ sides[:-lag]) < 0.04 * (sides @ sides) for lag in range(1, 9))
    )


def _scores(column: np.ndarray) -> np.ndarray:
    scores = rank_column(column).scores()
    return scores - scores.mean()


def _memory(scores: np.ndarray, forgotten: float) -> int:
    """The first lag from which the autocorrelation stays small. That of an oscillation only passes through 0."""
    n = len(scores)
    size = fft.next_fast_len(2 * n, real=True)
    covariance = fft.irfft(np.abs(fft.rfft(scores.astype(np.float32), size)) ** 2, size)[:n]
    remembered = np.flatnonzero(np.abs(covariance) >= max(forgotten, 3 / np.sqrt(n)) * covariance[0])
    if not scores.any() or not len(remembered):
        return 1
    last_before_a_gap = np.append(remembered[1:] > 2 * remembered[:-1] + 8, True)
    return int(remembered[np.argmax(last_before_a_gap)]) + 1
