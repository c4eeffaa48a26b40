"""Hérault and Jutten's network (1986): each output is its input, less a weighted sum of the other outputs.

The weights change until f(y_i) g(y_j) has mean 0 for every two outputs. That point is stable for only one sort of
source, so it cannot separate heavy-tailed sources together with light-tailed ones, nor Gaussian ones. With more than
a few sources it is slow, and may not arrive.
"""

import numpy as np

_RATE, _MOST_STEPS, _STILL = 0.5, 2000, 1e-5


def herault_jutten(z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    identity, heavy_tailed = np.eye(len(z)), np.mean(np.square(z * z)) > 3
    weights = rng.normal(0, 0.01, identity.shape) * (1 - identity)
    for _ in range(_MOST_STEPS):
        matrix = np.linalg.inv(identity + weights)
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        y = matrix.astype(np.float32) @ z
        f, g = (np.tanh(2 * y), y) if heavy_tailed else (y, np.tanh(2 * y))
        change = f @ g.T / y.shape[1] * (1 - identity)
        if np.abs(change).max() < _STILL:
            return matrix, True
        weights += _RATE / np.sqrt(len(z)) * change
    return matrix, False
