"""Projection pursuit regression (Friedman and Stuetzle 1981): the directions along which targets follow a curve."""

import numpy as np
from scipy import special

from rgdask.mutual.column_sets import standardized

_MOST_DIRECTIONS, _RANDOM_STARTS, _STEPS = 4, 48, 6
_MOST_ROWS, _MOST_TARGETS = 3000, 8
_CURVES = 10


def cosines(shares: np.ndarray, count: int) -> list[np.ndarray]:
    """Of 1 to `count` half turns, for shares from 0 to 1."""
    first = np.cos(np.float32(np.pi) * shares)
    found = [np.ones_like(first), first]
    while len(found) <= count:
        found.append(2 * first * found[-1] - found[-2])
    return found[1:]


def curves(values: np.ndarray, count: int) -> list[np.ndarray]:
    """Of values with unit variance: two powers for the far tails, and cosines that reach well into the near ones."""
    return [values, values * values, *cosines(0.5 + values / np.sqrt(4 * values * values + 24), count)]


def ridge_directions(z: np.ndarray, targets: np.ndarray, worth: float, rng: np.random.Generator) -> np.ndarray:
    """Unit rows, for white (feature, row) `z`. Each explains more than a linear fit and the earlier ones can."""
    stride = -(-z.shape[1] // _MOST_ROWS)
    z, targets = (np.ascontiguousarray(own[:, ::stride], np.float32) for own in (z, targets[:_MOST_TARGETS]))
    (d, n), found = z.shape, list[np.ndarray]()
    worth, aims = min(worth, n), list[int]()
    while 1 < d < worth / 10 and len(found) < _MOST_DIRECTIONS:
        others = _basis(z, found)
        left = standardized(_residuals(targets, others))
        starts = np.vstack([_residuals(targets, others[d + 1 :]) @ z.T, *(_bends(z, own) for own in left)])
        starts = _unit(np.vstack([starts, rng.normal(size=(_RANDOM_STARTS, d))]).astype(np.float32))
        promise = sum((standardized(own) @ left.T) ** 2 for own in curves(starts @ z, 7)[3:])
        start, aim = np.unravel_index(np.argmax(promise), np.shape(promise))
        direction, kept = _refined(z, left[aim], starts[start], others)
        if -worth * np.log(kept + 1e-12) < special.chdtri(_CURVES + 2 * d, 0.001):
            break
        found, aims = [*found, direction], [*aims, int(aim)]
    for at in range(len(found) * (len(found) > 1)):  # each again, now that the others are known
        others = _basis(z, found[:at] + found[at + 1 :])
        found[at] = _refined(z, standardized(_residuals(targets[[aims[at]]], others))[0], found[at], others)[0]
    return np.reshape(found, (-1, d))


def _unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-30))


def _basis(z: np.ndarray, directions: list[np.ndarray]) -> np.ndarray:
    return np.vstack([np.ones_like(z[0]), z, *(own for along in directions for own in curves(along @ z, _CURVES)[1:])])


def _weights(targets: np.ndarray, basis: np.ndarray) -> np.ndarray:
    gram = (basis @ basis.T).astype(float)
    ridge = np.diag(1e-5 * gram.diagonal() + 1e-12)
    return np.asarray(np.linalg.solve(gram + ridge, basis @ targets.T).T, np.float32)


def _residuals(targets: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return np.asarray(targets - _weights(targets, basis) @ basis)


def _bends(z: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The directions in which it curves most, up and down (Li 1992)."""
    return np.linalg.eigh((z * target) @ z.T)[1][:, [0, -1]].T


def _refined(z: np.ndarray, target: np.ndarray, direction: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, float]:
    """By Gauss and Newton's steps. Also gives the share of the target's variance that it leaves."""
    best = direction, 1.0
    for _ in range(_STEPS):
        along = direction @ z
        own, moved = (np.array(curves(along + step, _CURVES)[1:]) for step in (0, np.float32(0.01)))
        weights = _weights(target, basis := np.vstack([own, others]))
        if (kept := float(np.mean((target - weights @ basis) ** 2))) > 0.999 * best[1]:
            break
        best, slope = (direction, kept), weights[: len(own)] @ (moved - own) / np.float32(0.01)
        across = (z - np.outer(direction, along)) * slope
        direction = _unit(direction + _weights(target, np.vstack([across, basis]))[: len(z)])
    return best
