"""Whether vectors that resemble their neighbours are a series, or independent and only put in order.

Three accounts of them compete on code length, in nats and with their parameters paid for: an autoregression,
classes that change in all components at once, and a trend that sorting left. The last two are plain scatter about
a mean. The lengths add up over the components, so that more of them give more evidence and not more false alarms.
"""

import numpy as np
from numpy.polynomial import chebyshev

from rgdask.information.copula import normal_grid
from rgdask.numerics import kernel, stream

_BLUR = 0.05  # of a normal score: finer detail, such as two neighbours that swap ranks, is not evidence
_MOST_COMPONENTS = 16
_MOST_LAGS = 16
_TREND_TERMS, _TREND_TERMS_IF_KEYED = 6, 64
_HOPELESS = 30  # nats behind, at which the start of a class is given up


def only_ordered(scores: np.ndarray, keys: np.ndarray) -> bool:
    """For (component, vector) normal scores. `keys` are the values of any sorted columns, which others may follow."""
    blurred = scores + _BLUR * stream(0, "blur").standard_normal(scores.shape)
    blurred -= blurred.mean(axis=1, keepdims=True)
    # Every account codes the components one by one, which is fair only if they are uncorrelated.
    axes = np.linalg.svd(blurred, full_matrices=False)[2]
    z = axes[: min(_MOST_COMPONENTS, scores.shape[1] - 1)] * np.sqrt(scores.shape[1])
    # A trend may bend often only along a key that is there to see. Otherwise any slow series would be one.
    trends = [_as_trend(z, normal_grid(z.shape[1]), _TREND_TERMS)]
    trends += [_as_trend(z, key, _TREND_TERMS_IF_KEYED) for key in keys if np.ptp(key)]
    return min(*trends, _as_classes(z)) <= _as_autoregression(z)


def _regressed(values: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    """The code length of each row of `values`, given as many of the first rows of `predictors` as suit it best."""
    n = values.shape[1]
    explained = np.cumsum((values @ np.linalg.qr(predictors.T)[0]) ** 2, axis=1) / n
    lengths = n / 2 * np.log(np.maximum(1 - explained, 1e-12)) + np.arange(1, len(predictors) + 1) * np.log(n) / 2
    return np.minimum(lengths.min(axis=1), 0)


def _as_autoregression(z: np.ndarray) -> float:
    n = z.shape[1]
    lags = range(1, min(_MOST_LAGS, n // 4) + 1)
    # The first value stands in for its own past: a leap to it from 0 would cost a smooth series dearly.
    pasts = (np.array([np.append(np.full(lag, row[0]), row[:-lag]) for lag in lags]) for row in z)
    return float(sum(_regressed(row[None], past)[0] for row, past in zip(z, pasts, strict=True)))


def _as_trend(z: np.ndarray, key: np.ndarray, terms: int) -> float:
    polynomials = chebyshev.chebvander(2 * (key - key.min()) / np.ptp(key) - 1, min(terms, 1 + len(key) // 8)).T[1:]
    return float(_regressed(z, polynomials - polynomials.mean(axis=1, keepdims=True)).sum())


def _as_classes(z: np.ndarray) -> float:
    """By turns, the best classes for a scatter, and the scatter within those classes."""
    d, n = z.shape
    sums = np.vstack([np.zeros(d), np.cumsum(z.T, axis=0)])
    scatter, classes = np.median(np.diff(z) ** 2, axis=1) / 0.91, np.sqrt(n)  # 0.91 is that median for unit scatter
    for _ in range(3):
        if scatter.min() >= 1:  # classes would save nothing, which is slow to find out
            return 0.0
        scatter = np.clip(scatter, 1e-6, 1)
        saved, edges = _best_classes(sums, scatter, np.log(n / classes))
        sizes = np.diff(edges)
        classes = len(sizes)
        length = n / 2 * np.sum(np.log(scatter) + 1 / scatter - 1) - saved + classes
        between = np.sum(np.diff(sums[edges], axis=0) ** 2 / sizes[:, None], axis=0)
        scatter = (n - between) / max(n - classes, 1)
    return float(length)


@kernel(fastmath={"reassoc"})
def _best_classes(sums: np.ndarray, scatter: np.ndarray, price: float) -> tuple[float, np.ndarray]:
    """The nats that class means save at most, at `price` for each class, and the edges of those classes.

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
