"""How long a column remembers its past."""

import numpy as np
from scipy import fft, special

from rgdask.information.copula import rank_column
from rgdask.numerics import evenly

# A long column is first read in a few stretches, which is enough to measure a short memory.
_STRETCHES, _STRETCH_ROWS = 8, 2048
_FIRST_LAGS = 4
_FALSE_ALARMS = 0.01  # This share of independent columns is given a memory, which is then too faint to matter.


def autocorrelation(values: np.ndarray) -> np.ndarray:
    """Return the autocorrelation of the ranks from lag 1, for as long as it stands out from noise."""
    n, glance = len(values), _STRETCHES * _STRETCH_ROWS
    if n <= 2 * glance:
        return _significant_autocorrelation(values)
    starts = evenly(n - _STRETCH_ROWS, _STRETCHES)
    near = _significant_autocorrelation(np.concatenate([values[start : start + _STRETCH_ROWS] for start in starts]))
    if len(near) <= _STRETCH_ROWS // 8:
        return near
    # A long memory needs the whole length of the column, but not every lag.
    step = n // (2 * glance) | 1  # An odd step is the less likely to keep to one phase of an oscillation.
    far = np.repeat(_significant_autocorrelation(values[::step]), step)[step // 2 :]
    first_lags = min(2 * step, _STRETCH_ROWS // 8)
    return np.concatenate([near[:first_lags], far[first_lags:]])


def _significant_autocorrelation(values: np.ndarray) -> np.ndarray:
    """Add bands of lags, each twice as long as the last, while they pass Box and Pierce's test."""
    n, ranks = len(values), rank_column(values).ranks.astype(np.float32)
    if n <= 2 * _FIRST_LAGS or not ranks.any():
        return np.empty(0)
    first = np.array([ranks[lag:] @ ranks[:-lag] for lag in range(1, _FIRST_LAGS + 1)]) / (ranks @ ranks)
    if n * (first @ first) < special.chdtri(_FIRST_LAGS, _FALSE_ALARMS):
        return np.empty(0)
    correlations, end = mean_autocorrelation(ranks[None]), _FIRST_LAGS
    while 4 * end <= n:
        known, band = correlations[:end], correlations[end : 2 * end]
        noise = (1 + 2 * known @ known) / n  # Bartlett's variance of a correlation beyond the memory
        if band @ band < noise * special.chdtri(end, _FALSE_ALARMS):
            break
        end *= 2
    # The band that failed is kept, since it holds the tail.
    return correlations[: min(2 * end, n // 2)]


def mean_autocorrelation(features: np.ndarray) -> np.ndarray:
    """Return the mean autocorrelation of centred (feature, row) values, from lag 1."""
    n = features.shape[1]
    size = fft.next_fast_len(2 * n, real=True)
    power = np.square(np.abs(fft.rfft(features.astype(np.float32), size))).mean(axis=0)
    covariance = fft.irfft(power, size)[:n].astype(float)
    return np.asarray(covariance[1:] / (covariance[0] or 1))
