"""FastICA's nonlinearities, fused into one pass over a batch."""

import numpy as np

from rgdask.numerics import kernel

CONTRASTS = ("exp", "logcosh", "kurtosis", "skewness")
_ONE = np.float32(1)


@kernel(fastmath=True, inline="always")
def _decay(t: np.float32) -> np.float32:
    """exp(-t) to five digits, by a series and six squarings, which unlike exp compile to vector code."""
    s = min(t, np.float32(30)) * np.float32(-1 / 64)
    e = _ONE + s * (_ONE + s * (np.float32(1 / 2) + s * (np.float32(1 / 6) + s * np.float32(1 / 24))))
    for _ in range(6):
        e *= e
    return e


@kernel(fastmath=True)
def apply_score(u: np.ndarray, contrast: int) -> None:
    """Replace float32 `u` by g(u) - u E g'(u), where g is the contrast's derivative.

    FastICA takes the second term's product with the data as known from the whitening. Taking it from the
    batch instead cancels the noise of the batch's own covariance.
    """
    scores = np.empty(u.shape[1], np.float32)
    for row in range(len(u)):
        values, total = u[row], np.float32(0)
        if contrast == 0:  # 1 - exp(-u²)
            for i in range(len(values)):
                square = values[i] * values[i]
                e = _decay(square)
                scores[i] = values[i] * e
                total += e * (_ONE - square - square)
        elif contrast == 1:
            for i in range(len(values)):
                e = _decay(np.float32(2) * abs(values[i]))
                tanh = (_ONE - e) / (_ONE + e)
                scores[i] = tanh if values[i] > 0 else -tanh
                total += _ONE - tanh * tanh
        elif contrast == 2:
            for i in range(len(values)):
                square = values[i] * values[i]
                scores[i] = values[i] * square
                total += np.float32(3) * square
        else:
            for i in range(len(values)):
                scores[i] = values[i] * values[i] - _ONE
                total += np.float32(2) * values[i]
        slope = total / np.float32(len(values))
        for i in range(len(values)):
            values[i] = scores[i] - slope * values[i]
