"""RADICAL (Learned-Miller and Fisher 2003): a search over angles for the least marginal entropy."""

from itertools import combinations

import numpy as np

from rgdask.numerics import draw

ANGLES, _COARSE = 150, 5
MOST_POINTS = 20_000
_REPLICATED_BELOW, _REPLICATES, _NOISE = 10_000, 30, 0.175


def radical(z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    d = len(z)
    points = z[:, draw(z.shape[1], MOST_POINTS, int(rng.integers(2**32)))].astype(np.float32)
    m = int(np.sqrt(points.shape[1]))
    if points.shape[1] < _REPLICATED_BELOW:  # noisy copies smooth away the false minima of a small sample
        points = np.repeat(points, _REPLICATES, axis=1)
        points += _NOISE * rng.standard_normal(points.shape, np.float32)
        m *= _REPLICATES
    turns = [np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]) for a in _angles()]
    rotation = np.eye(d)
    for _ in range(3 * d):
        gain = 0.0
        for pair in map(list, combinations(range(d), 2)):
            plane = points[pair]
            entropies = _searched(turns, plane, m)
            turn = turns[int(np.argmin(entropies))]
            points[pair], rotation[pair] = turn @ plane, turn @ rotation[pair]
            gain += entropies[ANGLES // 2] - entropies.min()
        if d == 2 or gain < 1e-3 * d:
            return rotation, True
    return rotation, False


def _searched(turns: list[np.ndarray], plane: np.ndarray, m: int) -> np.ndarray:
    """At every fifth angle, and then about the two best of those. The others are left infinite."""
    entropies = np.full(ANGLES, np.inf)

    def measure(places: np.ndarray) -> None:
        for at in places[np.isinf(entropies[places])]:
            entropies[at] = _entropy_sum(turns[at].astype(np.float32) @ plane, m)

    measure(np.arange(0, ANGLES, _COARSE))
    measure(np.unique((np.argsort(entropies)[:2, None] + np.arange(1 - _COARSE, _COARSE)) % ANGLES))
    return entropies


def _angles() -> np.ndarray:
    return (np.arange(ANGLES) - ANGLES // 2) * (np.pi / 2 / ANGLES)


def _entropy_sum(pair: np.ndarray, m: int) -> float:
    pair.sort()
    return 2 * float(np.log(pair[:, m:] - pair[:, :-m] + np.float32(1e-12)).mean(dtype=np.float64))
