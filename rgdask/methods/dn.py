"""Divisive normalisation, y = z / sqrt(b + c r²), whose range is the ball of radius 1 / sqrt(c)."""

from dataclasses import dataclass

import numpy as np
import scipy  # whose `optimize` is slow to load, and is loaded when it is used
from scipy import special

from rgdask.information.entropy import spacing_entropy
from rgdask.methods.base import Sampled, joined
from rgdask.methods.frame import Frame
from rgdask.methods.holdout import thinned
from rgdask.methods.model import Density, Model, Normal, Step
from rgdask.methods.radial import radii, squared_radii


@dataclass(frozen=True)
class Divisive(Step):
    stored_as, takes_float32, saturates = "divisive", True, True

    b: float
    c: float

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        divisor = self.b + self.c * squared_radii(x)
        return x * (divisor**-0.5).astype(x.dtype), np.log(self.b) - (len(x) / 2 + 1) * np.log(divisor)

    def inverse(self, y: np.ndarray) -> np.ndarray:
        """NaN outside the ball, where no input maps to."""
        room = 1 - self.c * squared_radii(y)
        return y * np.sqrt(self.b / np.where(room > 0, room, np.nan))


@dataclass(frozen=True)
class NormalInBall(Density):
    """The standard normal, cut to the range of a Divisive step and scaled to integrate to 1 there."""

    stored_as, after_transform = "ball", True

    radius: float

    def log_density(self, y: np.ndarray) -> np.ndarray:
        return Normal().log_density(y) - np.log(self._mass(len(y)))

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        d, n = shape
        directions = rng.standard_normal(shape)
        radius = np.sqrt(2 * special.gammaincinv(d / 2, rng.random(n) * self._mass(d)))
        return directions * (radius / radii(directions))

    def _mass(self, d: int) -> float:
        return float(special.gammainc(d / 2, self.radius**2 / 2))


class DN(Sampled):
    long_name = "divisive normalisation"
    style = "#8C564B", "<"
    products = 0.2

    def update(self, frame: Frame, state: None, *sums: list[np.ndarray]) -> Model:
        step = fit_divisive(frame.dithered(joined(sums[0])))
        return frame.whitened().then(step, density=NormalInBall(step.c**-0.5))


def fit_divisive(z: np.ndarray) -> Divisive:
    """The ratio c / b that removes the most information, scaled so that the output has unit variance."""
    d = len(z)
    few = thinned(z, 2**22)

    def left(log_ratio: float) -> float:
        y, log_det = Divisive(1.0, np.exp(log_ratio) / d).forward(few)
        return float(spacing_entropy(y, int(np.sqrt(y.shape[1]) / 2)).sum() - log_det.mean())

    ratio = float(np.exp(scipy.optimize.minimize_scalar(left, bounds=(-9, 16), options={"xatol": 0.02}).x)) / d
    squares = squared_radii(z)
    b = float(np.mean(squares / (1 + ratio * squares))) / d
    return Divisive(b, b * ratio)
