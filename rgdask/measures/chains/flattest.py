"""The rotation of whitened vectors whose components have the least kurtosis.

FastICA follows kurtosis of either sign. With many components and few vectors for each, it is drawn to the chance
peaks that single far vectors make, and never reaches sources with light tails. Descent in one direction does.
"""

import numpy as np

from rgdask.methods.rotations import turned

_RATE = 0.3  # twice this rate overshoots uniform sources
_MOST_STEPS = 300
_STILL = 1e-3  # radians that a component turns in a step


def flattest_rotation(z: np.ndarray) -> np.ndarray:
    d, n = z.shape
    single, rotation, velocity = z.astype(np.float32), np.eye(d), np.zeros((d, d))
    for _ in range(_MOST_STEPS):
        sources = rotation.astype(np.float32) @ single
        moments = (sources * sources * sources) @ sources.T / n
        rotation, velocity = turned(rotation, velocity, _RATE * (moments.T - moments))
        if np.linalg.norm(velocity, axis=1).max() < _STILL:
            break
    return rotation
