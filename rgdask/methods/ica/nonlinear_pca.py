"""Nonlinear PCA (Oja 1997): the rotation whose outputs, through one function g, best reconstruct the whitened input.

One g suits one sort of source, so it cannot separate heavy-tailed sources together with light-tailed ones, nor
Gaussian ones.
"""

import numpy as np

from rgdask.methods.rotations import nearest_rotation

_RATE, _MOST_STEPS, _STILL = 2.0, 2000, 1e-5


def nonlinear_pca(z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    rotation, heavy_tailed = nearest_rotation(rng.normal(size=(len(z), len(z)))), np.mean(np.square(z * z)) > 3
    for _ in range(_MOST_STEPS):
        y = rotation.astype(np.float32) @ z
        g = y - np.tanh(y) if heavy_tailed else np.tanh(y)
        change = g @ (y - g).T / y.shape[1]  # Oja's rule, relative to the rotation
        if np.abs(change - change.T).max() < _STILL:
            return rotation, True
        rotation = nearest_rotation(rotation + _RATE * (change - change.T) @ rotation)
    return rotation, False
