"""A method, a filter and a measure from outside the package, on its public names alone."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

import rgdask


@dataclass(frozen=True)
class Student(rgdask.Density):
    scatter: np.ndarray
    nu: int

    def squares(self, y):
        return np.sum(y * np.linalg.solve(self.scatter, y), axis=0)

    def log_density(self, y):
        return stats.multivariate_t(shape=self.scatter, df=self.nu).logpdf(y.T)

    def draw(self, shape, rng):
        return stats.multivariate_t(shape=self.scatter, df=self.nu).rvs(shape[1], rng).T


class StudentByEM(rgdask.Method):
    """Many passes, and only a density."""

    nu: int = 5
    passes: int = 8

    def start(self, frame):
        return {"law": Student(frame.covariance, self.nu), "done": 0}

    def accumulate(self, state, x):
        weights = (self.nu + len(x)) / (self.nu + state["law"].squares(x))
        return {"scatter": weights * x @ x.T, "weight": weights.sum()}

    def update(self, frame, state, sums):
        law = Student(sums["scatter"] / sums["weight"], self.nu)
        return frame.model(density=law) if state["done"] + 1 == self.passes else {"law": law, "done": state["done"] + 1}


@dataclass(frozen=True)
class Shuffle(rgdask.Step):
    order: np.ndarray

    def forward(self, x):
        return x[self.order], 0

    def inverse(self, y):
        return y[np.argsort(self.order)]


class Picky(rgdask.Method):
    """Refuses items of a high variance."""

    def start(self, frame):
        if frame.covariance[0, 0] > 100:
            raise rgdask.InputError("too loud")
        return frame.model(Shuffle(np.roll(np.arange(len(frame.covariance)), 1)))


class Difference(rgdask.Filter):
    """Each value less that some rows above it."""

    apart: int = 1

    def apply(self, values, rate):
        return values - np.pad(values, [(self.apart, 0), (0, 0)], "edge")[: len(values)]

    def margins(self, rate):
        return self.apart, 0

    def startup(self, rate):
        return self.apart


class Kurtosis(rgdask.Measure):
    name, long_name = "kurtosis", "excess kurtosis of the outputs"

    def of(self, x, model):
        return stats.kurtosis(model.forward(x)[0], axis=1).mean()
