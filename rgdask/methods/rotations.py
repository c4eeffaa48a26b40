"""Finding rotations, and moving among them."""

import numpy as np

_MOMENTUM = 0.9


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def turned(rotation: np.ndarray, velocity: np.ndarray, turn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rotation and the velocity after a step with Nesterov's momentum. `turn` is antisymmetric."""
    velocity = _MOMENTUM * velocity + turn
    half = (_MOMENTUM * velocity + turn) / 2
    return np.linalg.solve(np.eye(len(half)) - half, rotation + half @ rotation), velocity  # Cayley's map
