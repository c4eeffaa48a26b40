"""ICA that learns each source's score function as it goes (after Pham and Garat 1997), and needs no density.

A step needs only sums over the vectors, so it can be taken on a sample or on a whole corpus.
"""

import numpy as np

from rgdask.methods.ica.fastica import Unmixing, symmetric
from rgdask.sums import add_all

# Each score is a sum of 1, y, and tanh(slope y + shift) for these.
_SLOPES, _SHIFTS = np.array([[0.7, 2, 6, 2, 2], [0, 0, 0, 2, -2]], np.float32)[..., None]
_MOMENTUM = 0.6
_MOST_STEPS = 20
_LEAST_CURVATURE, _LONGEST_STEP = 0.05, 0.2
_STILL = 2e-6  # the gain that a step promises, in nats per component
_BATCH_VALUES = 2**15


def sums_of(y: np.ndarray) -> dict[str, np.ndarray]:
    """Of (source, vector) values."""
    return add_all(map(_sums_of_batch, np.array_split(y, -(-y.size // max(_BATCH_VALUES, 512 * len(y))), axis=1)))  # type: ignore[no-any-return]


def _sums_of_batch(y: np.ndarray) -> dict[str, np.ndarray]:
    basis = np.empty((len(y), 2 + len(_SLOPES), y.shape[1]), np.float32)
    basis[:, 0], basis[:, 1] = 1, y
    np.tanh(basis[:, 1:2] * _SLOPES + _SHIFTS, out=basis[:, 2:])
    crossed = basis.reshape(-1, y.shape[1]) @ np.ascontiguousarray(basis[:, 1]).T
    return {"gram": (basis @ basis.swapaxes(1, 2)).astype(float), "crossed": crossed.astype(float)}


def stepped(
    matrix: np.ndarray, velocity: np.ndarray, sums: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The next matrix and velocity, and whether it has come to rest. `sums` are of this matrix's sources."""
    d, count = len(matrix), sums["gram"][0, 0, 0]
    gram, crossed = sums["gram"] / count, sums["crossed"].reshape(d, -1, d) / count
    # By parts, the score's product with any function has the mean of that function's slope: least squares need no more.
    slopes = np.column_stack([np.zeros(d), np.ones(d), _SLOPES.T * (1 - gram.diagonal(0, 1, 2)[:, 2:])])
    weights = np.linalg.solve(gram + 1e-5 * np.eye(gram.shape[1]), slopes[..., None])[..., 0]
    gradient = np.einsum("ia,iaj->ij", weights, crossed) * (1 - np.eye(d))
    variances = gram[:, 1, 1]
    curvature = np.outer((weights * slopes).sum(axis=1), variances)
    # Each pair has the Hessian [[own, 1], [1, other]], which is singular for two Gaussian sources.
    least = (curvature + curvature.T - np.hypot(curvature - curvature.T, 2)) / 2
    curvature += np.maximum(_LEAST_CURVATURE - least, 0)
    newton = (curvature.T * gradient - gradient.T) / (curvature * curvature.T - 1)
    velocity = _MOMENTUM * velocity - newton
    velocity *= min(1, _LONGEST_STEP / (np.abs(velocity).max() or 1))
    matrix = matrix + velocity @ matrix
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True), velocity, np.sum(gradient * newton) / 2 < _STILL * d


def adaptive(z: np.ndarray, rng: np.random.Generator) -> Unmixing:
    start = symmetric(z, 0, rng)
    matrix, velocity = start.matrix, np.zeros((len(z), len(z)))
    for _ in range(_MOST_STEPS):
        matrix, velocity, is_still = stepped(matrix, velocity, sums_of(matrix.astype(np.float32) @ z))
        if is_still:
            break
    return start._replace(matrix=matrix)
