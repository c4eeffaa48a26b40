"""A mixture's first components, from a sample."""

import math
from collections.abc import Callable

import numpy as np

from rgdask.errors import InputError
from rgdask.methods.frame import Frame
from rgdask.methods.mixture import em
from rgdask.methods.mixture.density import StudentMixture

_TRIED_COMPONENTS, _TRIED_STEPS, _TRIED_VALUES = 32, 6, 2**20
_MOST_BY_GAPS = 8  # More components cover a gap from any start.


def flips_and_turns(frame: Frame, side: int | None) -> np.ndarray:
    """The eight of square patches, as affine maps of whitened vectors.

    One value short of a square is a patch that has lost its mean and then its last pixel.
    """
    mixing, mean, d = frame.pca.mixing, frame.mean, len(frame.mean)
    side = side or math.isqrt(d + 1)
    if d + 1 == side**2 > 4:
        mixing, mean = np.vstack([mixing, -mixing.sum(axis=0)]), np.append(mean, -mean.sum())
    if len(mean) % side**2 or side < 2:
        raise InputError(
            f"tie needs square patches, which {d} components are not. Give patch_size if they have several bands"
        )
    places, turns = np.arange(len(mean)).reshape(-1, side, side), np.tile(np.eye(mixing.shape[1] + 1), (8, 1, 1))
    orders = [np.rot90(own, quarters, (1, 2)).ravel()[:d] for own in (places, places[:, ::-1]) for quarters in range(4)]
    for turn, order in zip(turns, orders, strict=True):
        turn[:-1] = frame.pca.matrix @ np.column_stack([mixing[order], mean[order] - frame.mean])
    if not np.allclose(np.linalg.slogdet(turns)[1], 0, atol=1e-3):
        raise InputError("tie needs patches whose redundant columns are the same when they are turned")
    return turns


def _by_direction(z: np.ndarray, frame: Frame, shapes: int, turns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each vector goes with the seed that is most like it in its axis and its length. That suits patches."""
    seeds = np.vstack([z[:, rng.choice(z.shape[1], shapes, replace=False)], np.ones(shapes)])
    seeds = (np.linalg.inv(turns) @ seeds)[:, :-1].transpose(1, 2, 0).reshape(len(z), -1)
    # Halfway between the whitened and the raw, so that neither the noise nor the strongest axis decides.
    weights = np.sqrt(np.linalg.norm(frame.pca.mixing, axis=0))[:, None]

    def polar(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths = np.linalg.norm(values * weights, axis=0) + 1e-30
        return (values * weights / lengths).astype(np.float32), np.log(lengths).astype(np.float32)

    axes, logs = polar(seeds)
    parts = map(polar, np.array_split(z, -(-z.shape[1] * len(logs) // 2**22), axis=1))
    return np.concatenate(
        [(np.abs(own.T @ axes) - 0.3 * np.abs(length[:, None] - logs)).argmax(axis=1) for own, length in parts]
    )


def _by_place(z: np.ndarray, frame: Frame, shapes: int, turns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By k-means, in the raw units. That suits clusters."""
    return k_means(z.T * np.linalg.norm(frame.pca.mixing, axis=0) / frame.spread, shapes, rng) * len(turns)


def _by_gaps(z: np.ndarray, frame: Frame, shapes: int, turns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Halve again and again the cluster that has the clearest gap. No scaling or rotation of the data changes that."""
    clusters = np.zeros(z.shape[1], int)
    splits = [_clearest_split(z)]
    for new in range(1, shapes):
        old = int(np.argmax([gain for gain, _ in splits]))
        clusters[np.flatnonzero(clusters == old)[splits[old][1]]] = new
        splits[old] = _clearest_split(z[:, clusters == old])
        splits.append(_clearest_split(z[:, clusters == new]))
    return clusters * len(turns)


def _clearest_split(z: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the nats that halving these vectors gains beyond what it would in a Gaussian, and one of the halves.

    A direction with a gap has an extreme kurtosis, so Lloyd's steps start from the axes of the fourth moments.
    """
    d, n = z.shape
    best = -np.inf, np.zeros(n, bool)
    if n < 4 * d:
        return best
    white = np.linalg.svd(z - z.mean(axis=1, keepdims=True), full_matrices=False)[2] * np.sqrt(n)
    axes = np.linalg.eigh((white * np.sum(white**2, axis=0)) @ white.T)[1].T
    for axis in [*axes[:2], axes[-1]]:
        half = axis @ white > 0
        for _ in range(_TRIED_STEPS):
            if 0 < half.sum() < n:
                first, second = white[:, half].mean(axis=1), white[:, ~half].mean(axis=1)
                half = (first - second) @ white > (first @ first - second @ second) / 2
        if 0 < (share := half.mean()) < 1:
            explained = share * (1 - share) * np.sum((first - second) ** 2)
            gain = n / 2 * np.log((1 - 2 / np.pi) / max(1 - explained, 1e-12))
            best = max(best, (gain, half), key=lambda split: split[0])
    return best


def k_means(x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The cluster of each row, after a few of Lloyd's steps."""
    from sklearn.cluster import kmeans_plusplus

    centres = kmeans_plusplus(x, count, random_state=int(rng.integers(2**31)))[0]
    for _ in range(3):
        nearest = (x @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        centres = np.array(
            [x[nearest == at].mean(axis=0) if (nearest == at).any() else own for at, own in enumerate(centres)]
        )
    return np.asarray(nearest)


def few_of(z: np.ndarray) -> np.ndarray:
    """Enough vectors for a trial."""
    return z[:, :: -(-z.size // _TRIED_VALUES)]


def refined(mixture: StudentMixture, z: np.ndarray, steps: int) -> StudentMixture:
    for _ in range(steps):
        mixture = em.maximised(em.expected(mixture, z), z.shape[1], mixture.turns)
    return mixture


def first_mixture(
    z: np.ndarray,
    held: np.ndarray,
    frame: Frame,
    shapes: int,
    turns: np.ndarray,
    rng: np.random.Generator,
    try_gaps: bool = True,
) -> StudentMixture:
    """Begin from the way of parting the vectors that does best on those held out, when each is tried in small."""
    seed = rng.integers(2**31)  # the same for the trial, so that what won by luck keeps its luck

    def parted(way: Callable[..., np.ndarray], some: np.ndarray, count: int) -> StudentMixture:
        components = way(some, frame, count, turns, np.random.default_rng(seed))
        return em.maximised(em.assigned(some, components, count, turns), some.shape[1], turns)

    ways, few = [_by_direction, _by_place], few_of(z)
    if try_gaps and len(turns) == 1 and 1 < shapes <= _MOST_BY_GAPS:
        ways.append(_by_gaps)
    if len(turns) == 1 and shapes > 1:
        count = min(shapes, _TRIED_COMPONENTS, max(2, few.shape[1] // (8 * len(z))))
        ways.sort(
            key=lambda way: -refined(parted(way, few, count), few, _TRIED_STEPS).log_density(held, np.float32).mean()
        )
    return parted(ways[0], z, shapes)
