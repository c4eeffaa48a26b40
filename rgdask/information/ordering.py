"""Telling independent rows that were sorted from a slow series.

Three accounts of two columns compete on code length, in nats and with their parameters paid for: a level that
wanders, classes that change in both columns at once, and the trend that sorting leaves. In the last two the rows
scatter independently about their mean.
"""

import numpy as np
from numpy.polynomial import chebyshev

from rgdask.information.copula import normal_grid, rank_column
from rgdask.information.infinite import monotone
from rgdask.numerics import kernel, stream

_JUDGED_ROWS = 2048  # Thinning to so many leaves classes, trends and series what they are.
_BLUR = 0.05  # of a normal score: finer detail, such as two neighbours that swap ranks, is not evidence
_TREND_TERMS, _TREND_TERMS_IF_KEYED, _ROWS_PER_TERM = 6, 64, 32
# Real tables such as wine drift within their classes, so a wandering level must win by 15 nats. In a short table a few
# classes mimic any series, so there the margin falls, to 0 at 40 rows.
_MARGIN_AT_ROWS, _MARGINS = (0, 160), (-5, 15)
_HOPELESS = 30  # nats behind, at which the start of a class is given up


def classes_if_sorted(pair: np.ndarray) -> int:
    """Return 0 if the (2, row) values are best explained as a series, and otherwise the number of their classes.

    Rows that follow a trend are one class.
    """
    if _is_smooth(pair):
        return 0
    pair = pair[:, :: -(-pair.shape[1] // _JUDGED_ROWS)]
    is_key = monotone(pair)  # A sorted column is no evidence, but the other may follow it.
    if is_key.all():
        return 1
    scores = np.array([rank_column(values).scores() for values in pair])
    blurred = (scores + _BLUR * stream(0, "blur").standard_normal(scores.shape))[~is_key]
    # Every account codes the columns one by one, which is fair only if they are uncorrelated.
    z = np.linalg.svd(blurred - blurred.mean(axis=1, keepdims=True), full_matrices=False)[2] * np.sqrt(pair.shape[1])
    # A trend may bend often only along a key that is there to see. Otherwise any slow series would be one.
    trends = [_as_trend(z, normal_grid(z.shape[1]), _TREND_TERMS)]
    terms = int(np.clip(z.shape[1] // _ROWS_PER_TERM, _TREND_TERMS, _TREND_TERMS_IF_KEYED))
    trends += [_as_trend(z, key, terms) for key in scores[is_key] if np.ptp(key)]
    length, classes = min((min(trends), 1), _as_classes(z))
    margin = np.interp(pair.shape[1], _MARGIN_AT_ROWS, _MARGINS)
    return classes if length <= sum(map(_as_level, z)) + margin else 0


def _is_smooth(pair: np.ndarray) -> bool:
    """Return whether the columns' difference turns less often than the 2 in 3 rows of a scatter (Bienaymé's test).

    Two steady trends have the ranks of a sorted table, and only their values show that they are a series.
    """
    first, second = np.diff(pair) / pair.std(axis=1, keepdims=True)
    rises, both_move = first > second * np.sign(np.corrcoef(pair)[0, 1]), (first != 0) & (second != 0)
    turns = (rises[1:] != rises[:-1])[both_move[1:] & both_move[:-1]]
    # The shortfall must be clear of the noise, and large: a random walk turns in 1 of 2 rows.
    return len(turns) > 0 and bool(turns.mean() < 2 / 3 - max(3 * np.sqrt(8 / 45 / len(turns)), 0.1))


@kernel()
def _as_level(z: np.ndarray) -> float:
    """Return the code length of values of unit variance when each is predicted by a running mean of those before."""
    n, least = len(z), np.inf
    for weight in 0.7 ** np.arange(12):
        level, squares = z[0], 1e-12
        for value in z:
            squares += (value - level) ** 2
            level += weight * (value - level)
        least = min(least, squares)
    return min(n / 2 * np.log(least / n) + np.log(n) / 2, 0.0)


def _as_trend(z: np.ndarray, key: np.ndarray, terms: int) -> float:
    """Return the code length of the rows of `z`, each about the polynomial in `key` that suits it best."""
    n = len(key)
    polynomials = chebyshev.chebvander(2 * (key - key.min()) / np.ptp(key) - 1, min(terms, 1 + n // 8))
    explained = np.cumsum((z @ np.linalg.qr(polynomials)[0]) ** 2, axis=1) / n
    lengths = n / 2 * np.log(np.maximum(1 - explained, 1e-12)) + np.arange(explained.shape[1]) * np.log(n) / 2
    return float(lengths.min(axis=1).sum())


def _as_classes(z: np.ndarray) -> tuple[float, int]:
    """Return the code length about class means, and the number of classes. They and the scatter are found by turns."""
    d, n = z.shape
    sums = np.vstack([np.zeros(d), np.cumsum(z.T, axis=0)])
    scatter, classes = np.median(np.diff(z) ** 2, axis=1) / 0.91, np.sqrt(n)  # 0.91 is that median for unit scatter
    for _ in range(3):
        if scatter.min() >= 1:  # classes would save nothing, which is slow to find out
            return 0.0, 1
        scatter = np.clip(scatter, 1e-6, 1)
        saved, edges = _best_classes(sums, scatter, np.log(n / classes))
        sizes = np.diff(edges)
        classes = len(sizes)
        length = n / 2 * np.sum(np.log(scatter) + 1 / scatter - 1) - saved + classes
        between = np.sum(np.diff(sums[edges], axis=0) ** 2 / sizes[:, None], axis=0)
        scatter = (n - between) / max(n - classes, 1)
    return float(length), int(classes)


@kernel(fastmath={"reassoc"})
def _best_classes(sums: np.ndarray, scatter: np.ndarray, price: float) -> tuple[float, np.ndarray]:
    """Return the nats that class means save at most, at `price` for each class, and the edges of those classes.

    `sums` are the running sums of (vector, component) values of unit variance. The means are normal, with the
    variance that `scatter` leaves, and are integrated out.
    """
    n, d = len(sums) - 1, len(scatter)
    ratio = np.arange(n + 1.0).reshape(-1, 1) * ((1 - scatter) / scatter)
    weights = (1 - scatter) / scatter**2 / (1 + ratio) / 2
    costs = price + np.log1p(ratio).sum(axis=1) / 2
    saved, starts = np.zeros(n + 1), np.zeros(n + 1, np.int64)
    totals, first = np.empty(n), 0
    for stop in range(1, n + 1):
        for start in range(first, stop):
            total = saved[start] - costs[stop - start]
            for i in range(d):
                total += weights[stop - start, i] * (sums[stop, i] - sums[start, i]) ** 2
            totals[start] = total
        starts[stop] = first + np.argmax(totals[first:stop])
        saved[stop] = totals[starts[stop]]
        while totals[first] < saved[stop] - _HOPELESS:
            first += 1
    edges = [n]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    return saved[n], np.array(edges[::-1])
