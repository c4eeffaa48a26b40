"""Smooth functions of a group that predict some targets: a dictionary of many, and a greedy choice of a few.

Inputs and targets are (feature, row), and of unit variance.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rgdask.mutual.column_sets import standardized, whitening
from rgdask.mutual.pursuit import curves, ridge_directions

_MOST_INPUTS, _MOST_AXES, _MOST_MIXED = 64, 24, 5
_CURVES, _RADIAL_CURVES, _WAVES = 14, 4, 96
_KNOTS = np.linspace(-1.5, 1.5, 7)
_MOST_CHOSEN = 96


@dataclass(frozen=True)
class Dictionary:
    """Curves and kinks along single axes, products of two, gains that follow the radius, and some plane waves."""

    axes: np.ndarray  # as rows: the inputs that say most, and directions that were found
    linear: np.ndarray  # the axes that are always kept
    spherical: np.ndarray  # the whitening, for the radius
    radii: np.ndarray  # some squared ones, in order
    waves: np.ndarray

    @classmethod
    def towards(cls, z: np.ndarray, targets: np.ndarray, worth: float, rng: np.random.Generator) -> "Dictionary":
        d, spherical = len(z), whitening(z, max(1, int(worth // 10)))
        relevance = np.max([np.abs(standardized(own) @ targets.T).max(axis=1) for own in (z, np.abs(z))], axis=0)
        columns, linear = np.eye(d)[np.argsort(-relevance)], spherical
        if len(spherical) > _MOST_INPUTS:  # the least-squares directions stand for the rest
            fitted = np.linalg.svd(targets @ (spherical @ z).T, full_matrices=False)[2][: _MOST_INPUTS // 4] @ spherical
            linear = np.vstack([fitted, columns[:_MOST_AXES], spherical[: _MOST_INPUTS - _MOST_AXES - len(fitted)]])
            linear = whitening(linear @ z) @ linear
        found = ridge_directions(linear @ z, targets, worth, rng) @ linear
        axes = np.vstack([found, columns[:_MOST_AXES]])
        mixed = columns[:_MOST_MIXED]
        waves = rng.normal(size=(_WAVES * (d > 1), len(mixed))) @ mixed
        waves *= rng.uniform(0.3, 1.5, (len(waves), 1)) * min(1, np.sqrt(2.5 / len(mixed)))
        return cls(axes, linear, spherical, np.sort(np.square(spherical @ z[:, :2000]).sum(axis=0)), waves)

    def of(self, z: np.ndarray) -> np.ndarray:
        """The linear ones come first."""
        along = (self.axes @ z).astype(np.float32)
        parts = [self.linear @ z, *curves(along, _CURVES), *(np.abs(along - np.float32(own)) for own in _KNOTS)]
        if len(z) > 1:
            first, second = np.triu_indices(len(along), 1)
            squares = np.square(self.spherical @ z).sum(axis=0)
            places = np.interp(squares, self.radii, np.linspace(0.001, 0.999, len(self.radii)))
            radial = np.concatenate(curves(special.ndtri(places)[None].astype(np.float32), _RADIAL_CURVES))
            phases = (self.waves @ z).astype(np.float32)
            parts += [along[first] * along[second], radial, *(along * own for own in radial)]
            parts += [np.cos(phases[::2]), np.sin(phases[1::2])]
        return np.concatenate(parts, dtype=np.float32)


def chosen(entries: np.ndarray, kept: int, targets: np.ndarray, worth: float, least: float | None = None) -> list[int]:
    """The first `kept` of standardised `entries`, and then one by one the entry that explains most of any target.

    An entry must explain `least` times what one of noise would. By default, more than the best of them all would.
    """
    n, most = entries.shape[1], min(kept + _MOST_CHOSEN, len(entries), max(kept, int(worth // 10)))
    least = least or 2 * np.log(len(entries) * len(targets)) + 2
    # Cholesky's factorisation with pivots: `factors` are the entries' parts along each chosen one, made orthogonal.
    crossed, factors = (entries @ targets.T.astype(np.float32) / n).astype(float), np.empty((most, len(entries)))
    unexplained, left, taken = np.ones(len(targets)), np.ones(len(entries)), list[int]()
    of_kept = entries[:kept] @ entries.T / n
    for step in range(most):
        best = step
        if step >= kept:
            gains = (crossed**2 / np.maximum(unexplained, 1e-4)).max(axis=1) / np.where(left > 1e-3, left, np.inf)
            if gains[best := int(gains.argmax())] * (worth - step) < least:
                break
        row = of_kept[best] if step < kept else entries @ entries[best] / n
        root = np.sqrt(max(left[best], 1e-6))
        factors[step] = (row - factors[:step, best] @ factors[:step]) / root
        explained = crossed[best] / root
        crossed -= np.outer(factors[step], explained)
        unexplained, left = unexplained - explained**2, left - factors[step] ** 2
        taken.append(best)
    return taken


@dataclass(frozen=True)
class Functions:
    dictionary: Dictionary
    taken: list[int]
    mean: np.ndarray
    whitening: np.ndarray

    def of(self, z: np.ndarray) -> np.ndarray:
        """White, on the rows that they were chosen on."""
        parts = np.array_split(z, -(-z.shape[1] // 4096), axis=1)
        return self.whitening @ (np.hstack([self.dictionary.of(own)[self.taken] for own in parts]) - self.mean)


def learned(z: np.ndarray, targets: np.ndarray, worth: float, rng: np.random.Generator) -> tuple[Functions, np.ndarray]:
    """The functions, and their values at `z`."""
    dictionary = Dictionary.towards(z, targets, worth, rng)
    entries = dictionary.of(z)
    taken = chosen(standardized(entries), len(dictionary.linear), targets, worth)
    mean = (values := entries[taken].astype(float)).mean(axis=1, keepdims=True)
    matrix = whitening(values - mean)
    return Functions(dictionary, taken, mean, matrix), matrix @ (values - mean)
