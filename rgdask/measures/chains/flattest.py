"""The rotation of whitened vectors whose components have the least kurtosis.

FastICA follows kurtosis of either sign. With many components and few vectors for each, it is drawn to the chance
peaks that single far vectors make, and never reaches sources with light tails. Descent in one direction does.
"""

import numpy as np

_RATE, _MOMENTUM = 0.3, 0.9  # twice this rate overshoots uniform sources
_MOST_STEPS = 300
_STILL = 1e-3  # radians that a component turns in a step


def flattest_rotation(z: np.ndarray) -> np.ndarray:
    d, n = z.shape
    single, identity = z.astype(np.float32), np.eye(d)
    rotation, velocity = identity, np.zeros((d, d))
    for _ in range(_MOST_STEPS):
        sources = rotation.astype(np.float32) @ single
        moments = (sources * sources * sources) @ sources.T / n
        turn = _RATE * (moments.T - moments)
        velocity = _MOMENTUM * velocity + turn
        half = (_MOMENTUM * velocity + turn) / 2
        rotation = np.linalg.solve(identity - half, rotation + half @ rotation)  # Cayley's map keeps a rotation
        if np.linalg.norm(velocity, axis=1).max() < _STILL:
            break
    return rotation
