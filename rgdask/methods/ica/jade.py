"""JADE (Cardoso and Souloumiac 1993): joint diagonalisation of the fourth-order cumulant matrices."""

import numpy as np

from rgdask.numerics import kernel

_MOST_SWEEPS = 200


def jade(z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    d, n = z.shape
    first, second = np.triu_indices(d)
    fourth, covariance = np.zeros((len(first),) * 2), np.zeros((d, d))
    for start in range(0, n, 2000):
        batch = z[:, start : start + 2000].astype(np.float64)
        products = batch[first] * batch[second]
        fourth += products @ products.T / n
        covariance += batch @ batch.T / n
    paired = covariance[first, second]
    fourth -= np.outer(paired, paired)
    fourth -= covariance[first][:, first] * covariance[second][:, second]
    fourth -= covariance[first][:, second] * covariance[second][:, first]
    matrices = np.empty((d, d, len(first)))
    matrices[first, second] = matrices[second, first] = fourth * np.where(first == second, 1, np.sqrt(2))

    rotation = np.eye(d)
    for _ in range(_MOST_SWEEPS):
        gain = _sweep(matrices, rotation)
        if gain < 1e-6 * np.square(matrices[np.arange(d), np.arange(d)]).sum():
            return rotation, True
    return rotation, False


@kernel(fastmath={"reassoc", "contract"})
def _sweep(matrices: np.ndarray, rotation: np.ndarray) -> float:
    """Turn each plane by the angle that makes all the matrices most diagonal; returns the gain."""
    d, _, count = matrices.shape
    gain = 0.0
    for p in range(d):
        for q in range(p + 1, d):
            on = off = 0.0
            for m in range(count):
                difference, twice = matrices[p, p, m] - matrices[q, q, m], 2 * matrices[p, q, m]
                on += difference * difference - twice * twice
                off += 2 * difference * twice
            angle = np.arctan2(off, on) / 4
            gain += (np.hypot(on, off) - on) / 4
            cos, sin = np.cos(angle), np.sin(angle)
            _turn(rotation[p], rotation[q], cos, sin)
            for k in range(d):
                _turn(matrices[p, k], matrices[q, k], cos, sin)
            for k in range(d):
                _turn(matrices[k, p], matrices[k, q], cos, sin)
    return gain


@kernel(fastmath={"contract"})
def _turn(a: np.ndarray, b: np.ndarray, cos: float, sin: float) -> None:
    for i in range(len(a)):
        a[i], b[i] = cos * a[i] + sin * b[i], cos * b[i] - sin * a[i]
