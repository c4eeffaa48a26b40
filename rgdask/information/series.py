"""Estimates from vectors that may be the successive samples of a series, in (component, vector) arrays.

Slow series that have nothing to do with each other look dependent, because they visit few states. Vectors
that are only sorted, or grouped by class, resemble their neighbours too, but do no such harm. What tells
them apart is a short window: in it, ordered vectors scatter freely about one level or two, and a series moves.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy import fft

from rgdask.errors import InputError
from rgdask.information.copula import rank_column
from rgdask.information.infinite import monotone
from rgdask.numerics import LN2, evenly, stream

Series = bool | Literal["auto"]
Estimate = Callable[[np.ndarray], float]

_FORGOTTEN = 0.25  # the autocorrelation under which vectors count as independent
_STRETCHES, _STRETCH = 8, 2048
_SHORTEST_WINDOW = 16
_MOST_OFFSETS = 8
# The shares of an estimate that chance may explain: too little to thin for, and too much to give a number.
_NEGLIGIBLE, _TOLERABLE, _TOLERABLE_IF_TEXTURED = 0.05, 0.2, 0.5
_MANY_STEPS = 5000


def rows_per_independent(x: np.ndarray, series: Series = "auto") -> int:
    """How many successive vectors make one independent one. It is 1 for shuffled, sorted or grouped vectors.

    One slow component alone does no harm, so this is the memory of the second slowest. `series=True`
    takes any likeness of neighbours for a series, and `False` none.
    """
    if not (isinstance(series, bool | np.bool_) or series == "auto"):
        raise InputError(f'series must be "auto", True or False, not {series!r}')
    if not series or len(x) < 2:
        return 1
    measured = [_scores_and_memory(column) for column in x]
    if series != "auto":
        return sorted(memory for _, memory in measured)[-2]
    slow = [(scores, memory) for scores, memory in measured if memory > 1]
    keyed = any(monotone(scores) for scores, _ in slow)
    memories = [memory for scores, memory in slow if _moves(scores, _window(scores, memory, keyed))]
    return sorted(memories)[-2] if len(memories) > 1 else 1


def series_estimate(estimate: Estimate, x: np.ndarray, fewest: int, series: Series = "auto") -> float:
    """`estimate(x)` in bits, with `x` thinned as far as it must be. An estimate needs `fewest` vectors."""
    spacing = rows_per_independent(x, series)
    if spacing == 1:
        return estimate(x)
    d, n = x.shape
    # Shifted against each other, the components keep their slowness and lose their dependence.
    shifts = (n * (np.arange(d) + 0.5 * stream(0, "shifts").random(d)) / d).astype(int)
    unrelated = np.array([np.roll(column, shift) for column, shift in zip(x, shifts, strict=True)])
    # One shift can be lucky, so chance is credited with no less than a sample's own correlations would hold.
    bits, chance = estimate(x), max(estimate(unrelated), d * (d - 1) / 4 * spacing / n / LN2)
    if chance <= _NEGLIGIBLE * bits:
        return bits
    if n // spacing >= fewest:
        return _thinned(estimate, x, spacing)
    # An image has a few large regions but many small steps, and its dependence is among those steps.
    textured = n >= _MANY_STEPS * rows_per_independent(np.diff(x), series=True)
    if chance <= (_TOLERABLE_IF_TEXTURED if textured else _TOLERABLE) * bits:
        return bits
    raise InputError(
        f"neighbouring rows are dependent, as in a slow series: about {spacing:,} rows make one independent row, "
        f"which leaves {n // spacing:,} of the {fewest:,} that are needed. Use a longer series, or one whose slow "
        "drift is filtered out. If the rows are independent and only ordered, pass series=False"
    )


def _thinned(estimate: Estimate, x: np.ndarray, stride: int) -> float:
    """The mean over several starting points, which wins back some of the precision that thinning costs."""
    offsets = np.unique(np.arange(_MOST_OFFSETS) * stride // _MOST_OFFSETS)
    return float(np.mean([estimate(np.ascontiguousarray(x[:, offset::stride])) for offset in offsets]))


def _scores_and_memory(column: np.ndarray) -> tuple[np.ndarray, int]:
    """Stretches of a long column are enough to show a short memory."""
    n = len(column)
    stretches = evenly(n - _STRETCH, _STRETCHES)[:, None] + np.arange(_STRETCH)
    scores = _scores(column[stretches.ravel()] if n > 2 * _STRETCHES * _STRETCH else column)
    memory = _memory(scores)
    if len(scores) < n and memory > _STRETCH // 16:
        scores = _scores(column)
        memory = _memory(scores)
    return scores, memory


def _scores(column: np.ndarray) -> np.ndarray:
    scores = rank_column(column).scores()
    return scores - scores.mean()


def _memory(scores: np.ndarray) -> int:
    """The first lag from which the autocorrelation stays small. That of an oscillation only passes through 0."""
    n = len(scores)
    size = fft.next_fast_len(2 * n, real=True)
    covariance = fft.irfft(np.abs(fft.rfft(scores.astype(np.float32), size)) ** 2, size)[:n]
    remembered = np.flatnonzero(np.abs(covariance) >= max(_FORGOTTEN, 3 / np.sqrt(n)) * covariance[0])
    if not scores.any() or not len(remembered):
        return 1
    last_before_a_gap = np.append(remembered[1:] > 2 * remembered[:-1] + 8, True)
    return int(remembered[np.argmax(last_before_a_gap)]) + 1


def _window(scores: np.ndarray, memory: int, keyed: bool) -> int:
    """Long enough for a series to move beyond its measurement noise, and too short for two changes of class.

    Sorting leaves a trend, which only the shortest windows hide. It shows in the key, or where the key is
    not among the components, in means that only rise or only fall.
    """
    if keyed or monotone(np.array([part.mean() for part in np.array_split(scores, 8)])):
        return _SHORTEST_WINDOW
    return max(_SHORTEST_WINDOW, min(memory, len(scores) // 20))


def _moves(scores: np.ndarray, length: int) -> bool:
    """Whether neighbours are related within windows of this length."""
    n = len(scores)
    if n < length or monotone(scores):
        return False
    windows = scores[: n - n % length].reshape(-1, length)
    shuffled = stream(0, "windows").permuted(windows, axis=1)
    excess = _local_correlations(windows) - _local_correlations(shuffled)
    return bool(np.abs(excess).max() > max(0.1, 4 / np.sqrt(n)))


def _local_correlations(windows: np.ndarray) -> np.ndarray:
    """The median autocorrelations at lags 1 and 2, about the two levels that fit each window best."""
    length = windows.shape[1]
    centred = windows - windows.mean(axis=1, keepdims=True)
    sums, sizes = np.cumsum(centred, axis=1)[:, :-1], np.arange(1, length)
    size = 1 + np.argmax(sums**2 / (sizes * (length - sizes)), axis=1, keepdims=True)
    total = np.take_along_axis(sums, size - 1, axis=1)
    rest = centred - np.where(np.arange(length) < size, total / size, -total / (length - size))
    power = np.sum(rest**2, axis=1) + 1e-12  # a window of labels leaves only rounding
    return np.array([np.median(np.sum(rest[:, lag:] * rest[:, :-lag], axis=1) / power) for lag in (1, 2)])
