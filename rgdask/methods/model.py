"""A fitted method: a mean, a chain of invertible steps, and the density that their output should have."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from rgdask.methods.rotations import nearest_rotation
from rgdask.numerics import centred
from rgdask.signals.dither import dither_noise
from rgdask.signals.precision import MOST_ROUNDING
from rgdask.storable import Storable

History = Sequence[tuple[int, float]]  # of a search: each step that was checked, and the bits per component gained


class Part(Storable):
    """A step or a density. Subclasses are dataclasses whose fields are real numbers, or arrays of them."""

    stored_as: ClassVar[str] = ""  # ours have a name that is part of the format
    axes: ClassVar[dict[str, list[str]]] = {}  # the dimensions of its fields in a store


class Step(Part):
    """An invertible map of (component, vector) arrays: each column is one vector."""

    takes_float32: ClassVar[bool] = False
    saturates: ClassVar[bool] = False  # so that far inputs differ only in the last digits of their outputs

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The output, and the log determinant of the Jacobian in nats: one number, or one for each vector.

        `x` is shared with other models, and must not be changed.
        """
        raise NotImplementedError(f"{type(self).__name__} has no forward")

    def inverse(self, y: np.ndarray) -> np.ndarray:
        """The input that gives `y`."""
        raise NotImplementedError(f"{type(self).__name__} has no inverse")


class Density(Part):
    """The law of a model's output, if the model is true."""

    # Whether the steps before it are meant to leave independent components. If not, ΔI comes from the density.
    after_transform: ClassVar[bool] = False
    has_components: ClassVar[bool] = False

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """Of each column of (component, vector) `y`, in nats."""
        raise NotImplementedError(f"{type(self).__name__} has no log_density")

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """A (component, vector) array of this shape."""
        raise NotImplementedError(f"{type(self).__name__} has no draw")

    def gaussianized(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of a mixture: each vector as its likeliest component Gaussianizes it, the log determinant, and that one."""
        raise NotImplementedError


@dataclass(frozen=True)
class Linear(Step):
    stored_as, takes_float32 = "linear", True
    axes: ClassVar = {"matrix": ["component", "feature"], "mixing": ["feature", "component"]}

    matrix: np.ndarray
    mixing: np.ndarray  # the inverse, kept because scales far apart make inverting inexact
    log_det: float

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        matrix = self._single if x.dtype == np.float32 else self.matrix
        return (x.T @ matrix.T).T if x.flags.f_contiguous else matrix @ x, self.log_det  # in the layout of x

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

    stored_as, after_transform = "normal", True

    p: float = 2.0

    def log_density(self, y: np.ndarray) -> np.ndarray:
        p = self.p
        normalizer = np.log(2) + np.log(p) / p + special.gammaln(1 + 1 / p)
        powers = np.einsum("ij,ij->j", y, y) if p == 2 else (np.abs(y) ** p).sum(axis=0)
        return -powers / p - len(y) * normalizer

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        return rng.choice([-1, 1], shape) * (self.p * rng.gamma(1 / self.p, size=shape)) ** (1 / self.p)


@dataclass(frozen=True)
class Discarded(Part):
    """The principal axes that a reduction drops, as Gaussian noise of one deviation (probabilistic PCA).

    With them, models of any number of components are densities of the same columns, and can be compared.
    """

    stored_as = "discarded"
    axes: ClassVar = {"directions": ["feature", "discarded_axis"]}

    directions: np.ndarray
    deviation: float
    log_det: float  # from the columns that are not redundant to the principal axes

    def log_density(self, centred: np.ndarray) -> np.ndarray:
        noise = self.directions.T @ centred / self.deviation
        return Normal().log_density(noise) - len(noise) * np.log(self.deviation) + self.log_det

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.directions @ rng.normal(0, self.deviation, (self.directions.shape[1], count))


class Finished:
    """What ends a fit. Anything else that a method gives is a state, from which it goes on."""


@dataclass(frozen=True)
class Failed(Finished):
    """In place of a model or an estimate that the data does not allow."""

    reason: str


@dataclass(frozen=True)
class Model(Finished):
    """A method's fit. `Frame.model` makes one."""

    mean: np.ndarray
    spread: float  # the RMS of the centred components
    steps: Sequence[Step]
    density: Density = Normal()
    converged: bool = True
    single_precision: bool = False  # whether float32 is enough to measure with it
    redundant: Sequence[int] = ()  # columns that the others determine. ΔI and the density are those of the rest
    discarded: Discarded | None = None
    deviations: np.ndarray | None = None  # of each column, if some are redundant
    lattice: np.ndarray | None = None  # the quantisation step of each column of a table, if they are coarse
    history: History = ()  # on held-out vectors, since the search began

    @property
    def linear(self) -> Linear:
        """Every model begins with one."""
        assert isinstance(self.steps[0], Linear)
        return self.steps[0]

    @property
    def components(self) -> int:
        return len(self.linear.matrix)

    @cached_property
    def to_input_axes(self) -> np.ndarray:
        """The rotation of its output that lies nearest the input, so that a picture looks like the picture."""
        return nearest_rotation(self.linear.mixing)

    def without_redundant(self, x: np.ndarray) -> np.ndarray:
        return np.delete(x, self.redundant, axis=0) if self.redundant else x

    def then(self, *steps: Step, density: Density | None = None) -> "Model":
        return replace(self, steps=(*self.steps, *steps), density=density or Normal())

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In float32 for float32, where that is enough."""
        dtype = np.float32 if x.dtype == np.float32 and self.keeps_float32 else np.float64
        return next(forward_each([self], centred(x, self.mean, dtype)))

    @property
    def keeps_float32(self) -> bool:
        """Whether float32 output can still be inverted."""
        takes = all(step.takes_float32 and not step.saturates for step in self.steps)
        return self.single_precision and takes and not self.density.has_components

    def output(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What users are given: the same, and then through each vector's own component if the density has any."""
        y, log_det = self.forward(x)
        if not self.density.has_components:
            return y, log_det
        y, change, _ = self.density.gaussianized(y)
        return y, log_det + change

    def inverse(self, y: np.ndarray) -> np.ndarray:
        y = np.ascontiguousarray(y, np.float64)
        for step in reversed(self.steps):
            y = step.inverse(y)
        return y + self.mean[:, None]

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """Return the log density of each vector in nats. It is -inf for one that `strays`."""
        return self._log_density(centred(x, self.mean), dithered=False)

    def log_likelihood(self, x: np.ndarray) -> np.ndarray:
        """Return the log density of each vector once it is dithered as the quantised vectors of the fit were."""
        return self._log_density(centred(x, self.mean), dithered=True)

    def _log_density(self, centred: np.ndarray, dithered: bool) -> np.ndarray:
        impossible = self.strays(centred).any(axis=0)
        if dithered and self.lattice is not None:
            centred = centred + dither_noise(centred, self.lattice)
        return np.where(impossible, -np.inf, self.log_density_at(centred, *next(forward_each([self], centred))))

    def strays(self, centred: np.ndarray) -> np.ndarray:
        """Return, by redundant column and vector, where that column is not what the others determined in the fit.

        The model gives such a vector no probability at all. A column may be off by three times the most rounding that
        a redundant column can have, and a constant one by float32's.
        """
        if self.deviations is None:
            return np.zeros((0, centred.shape[1]), bool)
        relations, deviations = self._relations, self.deviations[:, None]
        rounding = 3 * MOST_ROUNDING * np.sqrt(relations**2 @ (deviations**2 + centred**2))
        arithmetic = 1e-6 * np.abs(relations) @ np.abs(self.mean) + 1e-12 * deviations.max()
        return np.abs(relations @ centred) > rounding + arithmetic[:, None]

    @cached_property
    def _relations(self) -> np.ndarray:
        """A row for each redundant column, whose product with any centred vector of the fit is zero."""
        redundant = list(self.redundant)
        restored = self.linear.mixing[redundant] @ self.linear.matrix
        if self.discarded:
            restored += self.discarded.directions[redundant] @ self.discarded.directions.T
        return np.eye(len(self.mean))[redundant] - restored

    def log_density_at(self, centred: np.ndarray, y: np.ndarray, log_det: np.ndarray) -> np.ndarray:
        """Return the log density of the columns that are not redundant, from what `forward` gave."""
        rest = self.discarded.log_density(centred) if self.discarded else 0
        return self.density.log_density(y.astype(np.float64, copy=False)) + log_det + rest

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        drawn = self.inverse(self.density.draw((self.components, count), rng))
        return drawn + self.discarded.draw(count, rng) if self.discarded else drawn


def forward_each(models: Iterable[Model], centred: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each model's output and log determinants. Neighbours that begin alike share their first product."""
    first, product = None, centred
    for model in models:
        if first is None or not np.array_equal(model.linear.matrix, first.matrix):
            first, product = model.linear, model.linear.forward(centred)[0]
        y, log_det = product, np.full(centred.shape[1], model.linear.log_det)
        for step in model.steps[1:]:
            y, change = step.forward(y if step.takes_float32 else y.astype(np.float64, copy=False))
            log_det = log_det + change
        yield y, log_det
