"""A mixture of Student t's, each with its own mean, whitening and ν, and perhaps in several flips and turns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import special

from rgdask.information.elliptical import log_normalizer
from rgdask.methods.model import Density
from rgdask.methods.student import StudentRadial
from rgdask.numerics import kernel

_MONOMIALS_AT_ONCE = 2**19


@dataclass(frozen=True)
class StudentMixture(Density):
    """Component `shape * copies + copy` has the law of that shape, for the vector as that copy's `turns` gives it.

    Affine maps and quadratic forms act on vectors with a last entry of 1.
    """

    stored_as, has_components = "mixture", True
    axes: ClassVar = {
        "log_weights": ["mixture_shape", "mixture_copy"],
        "whitenings": ["mixture_shape", "component", "affine_component"],
        "nus": ["mixture_shape"],
        "turns": ["mixture_copy", "affine_output", "affine_component"],
    }

    log_weights: np.ndarray
    whitenings: np.ndarray
    nus: np.ndarray
    turns: np.ndarray  # each keeps volumes
    minibatches: float = 1  # that it was trained on

    @cached_property
    def log_dets(self) -> np.ndarray:
        return np.linalg.slogdet(self.whitenings[..., :-1])[1]

    def _coefficients(self, dtype: DTypeLike) -> np.ndarray:
        """Of 1 + r² / ν, as (component, monomial)."""
        first, second = np.triu_indices(self.turns.shape[1])
        coefficients = np.empty((len(self.nus), len(self.turns), len(first)), dtype)
        for own, whitening, nu in zip(coefficients, self.whitenings, self.nus, strict=True):
            maps = whitening @ self.turns
            own[:] = (maps.swapaxes(1, 2) @ maps)[:, first, second] * (np.where(first == second, 1, 2) / nu)
        coefficients[..., -1] += 1
        return coefficients.reshape(-1, len(first))

    @cached_property
    def _single(self) -> np.ndarray:
        return self._coefficients(np.float32)

    @cached_property
    def _double(self) -> np.ndarray:
        return self._coefficients(np.float64)

    def terms(
        self, y: np.ndarray, dtype: DTypeLike = np.float64
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """A few vectors at a time, as rows with their last 1; and by component, 1 + r² / ν and the joint log density.

        Every radius is a sum of the same monomials, so one matrix product gives them all.
        """
        coefficients, d = self._single if dtype == np.float32 else self._double, len(y)
        offsets = (self.log_weights + (self.log_dets + log_normalizer(self.nus, d))[:, None]).ravel().astype(dtype)
        exponents = np.repeat(-(self.nus + d) / 2, len(self.turns)).astype(dtype)
        step = max(32, min(_MONOMIALS_AT_ONCE // coefficients.shape[1], 4096), min(len(coefficients) // 2, 1024))
        monomials = np.empty((min(step, y.shape[1]), coefficients.shape[1]), dtype)
        for start in range(0, y.shape[1], step):
            rows = np.ones((min(step, y.shape[1] - start), d + 1), dtype)
            rows[:, :-1] = y[:, start : start + step].T
            _fill_monomials(rows, monomials)
            bases = monomials[: len(rows)] @ coefficients.T
            joint = np.log(np.maximum(bases, 1, out=bases))
            joint *= exponents
            joint += offsets
            yield rows, bases, joint

    def _joint(self, y: np.ndarray, dtype: DTypeLike = np.float64) -> Iterator[np.ndarray]:
        return (joint for _, _, joint in self.terms(y, dtype))

    def log_density(self, y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        return np.concatenate([np.empty(0), *map(_log_sums, self._joint(y, dtype))])

    def posteriors(self, y: np.ndarray) -> np.ndarray:
        """As (component, vector)."""
        return np.concatenate([special.softmax(joint, axis=1) for joint in self._joint(y)]).T

    def likeliest(self, y: np.ndarray) -> np.ndarray:
        return np.concatenate([joint.argmax(axis=1) for joint in self._joint(y)])

    def affine_map(self, component: int) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and the offset that whiten one component's vectors."""
        shape, copy = divmod(component, len(self.turns))
        both = self.whitenings[shape] @ self.turns[copy]
        return both[:, :-1], both[:, -1:]

    def gaussianized(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        output, log_det, components = np.empty(y.shape), np.empty(y.shape[1]), self.likeliest(y)
        for component in np.unique(components).tolist():
            matrix, offset = self.affine_map(component)
            own, shape = components == component, component // len(self.turns)
            output[:, own], change = StudentRadial(self.nus[shape]).forward(matrix @ y[:, own] + offset)
            log_det[own] = change + self.log_dets[shape]
        return output, log_det, components

    def restored(self, output: np.ndarray, components: np.ndarray) -> np.ndarray:
        """The inverse of `gaussianized`."""
        y = np.empty(output.shape)
        for component in np.unique(components).tolist():
            matrix, offset = self.affine_map(component)
            own = components == component
            spherical = StudentRadial(self.nus[component // len(self.turns)]).inverse(output.compress(own, axis=1))
            y[:, own] = np.linalg.solve(matrix, spherical - offset)
        return y

    @property
    def weights(self) -> np.ndarray:
        """By component."""
        return special.softmax(self.log_weights.ravel())

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        return self.restored(rng.standard_normal(shape), rng.choice(len(self.weights), shape[1], p=self.weights))


@kernel()
def _fill_monomials(vectors: np.ndarray, monomials: np.ndarray) -> None:
    """In the order of `triu_indices`."""
    for row in range(len(vectors)):
        start = 0
        for first in range(vectors.shape[1]):
            rest, target, value = vectors[row, first:], monomials[row, start:], vectors[row, first]
            for at in range(len(rest)):
                target[at] = value * rest[at]
            start += len(rest)


def _log_sums(logs: np.ndarray) -> np.ndarray:
    """Of each row. Terms are kept from underflowing, which is slow."""
    peaks = logs.max(axis=1)
    return peaks + np.log(np.exp(np.maximum(logs - peaks[:, None], -60)).sum(axis=1))
