"""The two steps of expectation-maximisation for a mixture of Student t's."""

from functools import cache

import numpy as np
from scipy.linalg import lapack

from rgdask.methods import student
from rgdask.methods.mixture.density import StudentMixture
from rgdask.numerics import kernel

Sums = dict[str, np.ndarray]  # each has a first axis of shapes

_FAINTEST = 7.0  # a responsibility under e to minus this times the largest is passed over
_BINS, _BIN_WIDTH = 256, 0.1  # of log r² / d, about 0
_LEAST_VARIANCE = 1e-10  # where the whole has 1
_PRIOR = 2.0  # vectors
_FIRST_NU = 10.0
_NUS = np.geomspace(1, student.NU_RANGE[1], 60)


def expected(mixture: StudentMixture, z: np.ndarray) -> Sums:
    """The sums over whitened (component, vector) `z` that the next mixture is made from."""
    shapes, copies = mixture.log_weights.shape
    moments = np.zeros((shapes, (len(z) + 1) * (len(z) + 2) // 2))
    counts, radii = np.zeros((shapes, copies)), np.zeros((shapes, _BINS))
    turns = mixture.turns.reshape(-1, len(z) + 1).T.astype(np.float32)
    for rows, bases, joint in mixture.terms(z, np.float32):
        turned = (rows @ turns if copies > 1 else rows).reshape(len(rows), copies, -1)
        _add_responsible(turned, bases, joint, joint.max(axis=1), mixture.nus, moments, counts, radii)
    return {"moments": moments.astype(np.float32), "counts": counts, "radii": radii.astype(np.float32)}


@kernel(fastmath=True)
def _add_responsible(
    turned: np.ndarray,
    bases: np.ndarray,
    joint: np.ndarray,
    peaks: np.ndarray,
    nus: np.ndarray,
    moments: np.ndarray,
    counts: np.ndarray,
    radii: np.ndarray,
) -> None:
    """Few components are responsible for any one vector, so this costs little beside the product that finds them."""
    copies, d = turned.shape[1], turned.shape[2] - 1
    found, shares = np.empty(joint.shape[1], np.int64), np.empty(joint.shape[1])
    for vector in range(len(joint)):
        count, least = 0, peaks[vector] - _FAINTEST
        for component in range(joint.shape[1]):
            if joint[vector, component] > least:
                found[count], shares[count] = component, np.exp(joint[vector, component] - peaks[vector])
                count += 1
        total = shares[:count].sum()
        for at in range(count):
            shape, copy = divmod(found[at], copies)
            base, share, start = bases[vector, found[at]], shares[at] / total, 0
            weight = share * (nus[shape] + d) / (nus[shape] * base)
            for first in range(d + 1):
                rest, target = turned[vector, copy, first:], moments[shape, start:]
                factor = weight * rest[0]
                for second in range(len(rest)):
                    target[second] += factor * rest[second]
                start += len(rest)
            counts[shape, copy] += share
            place = np.log((base - 1) * nus[shape] / d + 1e-30) / _BIN_WIDTH + _BINS / 2
            radii[shape, int(min(max(place, 0), _BINS - 1))] += share


def assigned(z: np.ndarray, components: np.ndarray, shapes: int, turns: np.ndarray) -> Sums:
    """The same from a first guess at each vector's component, which says nothing of ν."""
    first, second = np.triu_indices(len(z) + 1)
    moments, affine = np.zeros((shapes, len(first))), np.vstack([z, np.ones(z.shape[1])])
    for component in np.unique(components).tolist():
        own = turns[component % len(turns)] @ affine[:, components == component]
        moments[component // len(turns)] += (own @ own.T)[first, second]
    counts = np.bincount(components, minlength=shapes * len(turns)).reshape(shapes, -1).astype(float)
    return {"moments": moments, "counts": counts, "radii": np.zeros((shapes, _BINS))}


def maximised(sums: Sums, worth: float, turns: np.ndarray) -> StudentMixture:
    """`worth` is the number of vectors that the sums stand for.

    Each scatter is drawn towards its diagonal, or a sphere where it has few vectors, so that none is ever singular.
    """
    d, counts = turns.shape[1] - 1, sums["counts"] * (worth / sums["counts"].sum())
    first, second = np.triu_indices(d + 1)
    whitenings, square = np.empty((len(counts), d, d + 1)), np.empty((d + 1, d + 1))
    for whitening, moments, count in zip(whitenings, sums["moments"], counts.sum(axis=1), strict=True):
        square[first, second] = square[second, first] = moments
        square /= square[-1, -1] or 1  # by the sum of the weights and not the count, which converges sooner
        mean, trust = square[-1, :-1], count / (count + d)
        scatter = square[:-1, :-1] - np.outer(mean, mean) if count > 2 else np.eye(d)
        variances = np.maximum(scatter.diagonal(), _LEAST_VARIANCE)
        evidence = count * np.sum(mean**2 / variances)
        mean = mean * (evidence / (evidence + d))  # James and Stein's shrinking, which leaves a far cluster in place
        variances = variances**trust * np.exp(np.log(variances).mean()) ** (1 - trust)
        # What float32 sums cannot resolve is the least that is added.
        ridge = variances * _PRIOR / (count + _PRIOR) * max(1, d / (count + 1)) + 1e-6 * square.diagonal()[:-1]
        matrix = lapack.dtrtri(np.linalg.cholesky(scatter + np.diag(ridge)), lower=1)[0]
        whitening[:, :-1], whitening[:, -1] = matrix, -matrix @ mean
    likelihoods = (sums["radii"] @ _likelihoods(d)).reshape(len(counts), len(_NUS), -1).max(axis=2)
    nus = np.where(sums["radii"].any(axis=1), _NUS[likelihoods.argmax(axis=1)], _FIRST_NU)
    return StudentMixture(np.log((counts + 0.5) / (counts + 0.5).sum()), whitenings, nus, turns)


@cache
def _likelihoods(d: int) -> np.ndarray:
    """Of each bin of the radii, for each ν at each of several scales."""
    squares, scales = d * np.exp((np.arange(_BINS) + 0.5 - _BINS / 2) * _BIN_WIDTH), np.exp(np.linspace(-1, 1, 41))
    likelihoods = student.log_density(squares[:, None, None] / scales, _NUS[:, None], d) - d / 2 * np.log(scales)
    return np.asarray(likelihoods.reshape(_BINS, -1))
