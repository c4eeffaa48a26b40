"""A fitted transform: a mean, a chain of invertible steps, and the density that their output should have."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special


class Step:
    """An invertible map of (component, vector) arrays. Subclasses are dataclasses of numbers alone."""

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The output, in the input's precision, and the log determinant of the Jacobian."""
        raise NotImplementedError

    def inverse(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def identity(self) -> bytes:
        fields = (np.asarray(field).tobytes() for field in astuple(self))  # type: ignore[call-overload]
        return hashlib.sha1(b"".join(fields), usedforsecurity=False).digest()


class Density:
    """The law of a model's output, if the model is true."""

    def log_density(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True)
class Linear(Step):
    matrix: np.ndarray
    mixing: np.ndarray  # the inverse, kept because scales far apart make inverting inexact
    log_det: float

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        return (self._single if x.dtype == np.float32 else self.matrix) @ x, self.log_det

    def inverse(self, y: np.ndarray) -> np.ndarray:
        return self.mixing @ y

    def then(self, matrix: np.ndarray) -> "Linear":
        """This map followed by a well-conditioned square matrix."""
        log_det = self.log_det + np.linalg.slogdet(matrix)[1]
        return Linear(matrix @ self.matrix, self.mixing @ np.linalg.inv(matrix), float(log_det))

    @cached_property
    def _single(self) -> np.ndarray:
        return self.matrix.astype(np.float32)


@dataclass(frozen=True)
class Normal(Density):
    """Independent components of density proportional to exp(-|y|^p / p); p = 2 is the standard normal."""

    p: float = 2.0

    def log_density(self, y: np.ndarray) -> np.ndarray:
        p = self.p
        normalizer = np.log(2) + np.log(p) / p + special.gammaln(1 + 1 / p)
        return -(np.abs(y) ** p).sum(axis=0) / p - len(y) * normalizer

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        return rng.choice([-1, 1], shape) * (self.p * rng.gamma(1 / self.p, size=shape)) ** (1 / self.p)


@dataclass(frozen=True)
class Discarded:
    """The principal axes that a reduction drops, as Gaussian noise of one deviation (probabilistic PCA).

    With them, models of any number of components are densities of the same columns, and can be compared.
    """

    axes: np.ndarray
    deviation: float
    log_det: float  # from the columns that are not redundant to the principal axes

    def log_density(self, centred: np.ndarray) -> np.ndarray:
        noise = self.axes.T @ centred / self.deviation
        return Normal().log_density(noise) - len(noise) * np.log(self.deviation) + self.log_det

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.axes @ rng.normal(0, self.deviation, (self.axes.shape[1], count))


@dataclass(frozen=True)
class Model:
    mean: np.ndarray
    steps: tuple[Step, ...]
    density: Density = Normal()
    converged: bool = True
    single_precision: bool = False  # whether float32 is enough to measure with it
    redundant: Sequence[int] = ()  # columns that the others determine. ΔI and the density are those of the rest
    discarded: Discarded | None = None

    @property
    def components(self) -> int:
        first = self.steps[0]
        assert isinstance(first, Linear)
        return len(first.matrix)

    def without_redundant(self, x: np.ndarray) -> np.ndarray:
        return np.delete(x, self.redundant, axis=0) if self.redundant else x

    def then(self, *steps: Step, density: Density | None = None) -> "Model":
        return replace(self, steps=(*self.steps, *steps), density=density or Normal())

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return next(forward_each([self], np.subtract(x, self.mean[:, None], order="C")))

    def inverse(self, y: np.ndarray) -> np.ndarray:
        y = np.ascontiguousarray(y, np.float64)
        for step in reversed(self.steps):
            y = step.inverse(y)
        return y + self.mean[:, None]

    def log_density(self, x: np.ndarray) -> np.ndarray:
        y, log_det = self.forward(x)
        rest = self.discarded.log_density(x - self.mean[:, None]) if self.discarded else 0
        return self.density.log_density(y) + log_det + rest

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        drawn = self.inverse(self.density.draw((self.components, count), rng))
        return drawn + self.discarded.draw(count, rng) if self.discarded else drawn


def forward_each(models: Iterable[Model], centred: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each model's output and log determinants. Neighbours that begin alike share their first product."""
    first, shared = b"", (centred, np.zeros(centred.shape[1]))
    for model in models:
        y, log_det = centred, np.zeros(centred.shape[1])
        for index, step in enumerate(model.steps):
            if index == 0 and step.identity == first:
                y, log_det = shared
                continue
            y, change = step.forward(y)
            log_det = log_det + change
            if index == 0:
                first, shared = step.identity, (y, log_det)
        yield y, log_det
