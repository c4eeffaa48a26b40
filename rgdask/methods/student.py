"""The spherical Student t: its likelihood, and the closed-form map that Gaussianizes it."""

from dataclasses import dataclass

import numpy as np
import scipy  # whose `optimize` is slow to load, and is loaded when it is used
from scipy import special

from rgdask.information.elliptical import log_density as log_density
from rgdask.methods import radial
from rgdask.methods.model import Step

NU_RANGE = (0.5, 1000.0)
_LEAST_TAIL = 1e-100  # beyond which the map goes on in proportion, since no float holds the tail's probability


def _range_of_squares(d: int) -> tuple[float, float]:
    """Of the Gaussian."""
    return 2 * special.gammaincinv(d / 2, _LEAST_TAIL), 2 * special.gammainccinv(d / 2, _LEAST_TAIL)


def _beta_quantile(a: float, b: float, tail: np.ndarray) -> np.ndarray:
    """SciPy's search can fail far out, where the first term of the series is exact."""
    first_term = np.exp((np.log(tail * a) + special.betaln(a, b)) / a)
    return np.where(first_term < 1e-14, first_term, special.betaincinv(a, b, tail))


def _student_squares(normal: np.ndarray, nu: float, d: int) -> np.ndarray:
    """Each from its nearer tail, where the probability is exact."""
    low, squares = normal < d, np.empty(len(normal))
    share = _beta_quantile(d / 2, nu / 2, special.gammainc(d / 2, normal[low] / 2))
    rest = _beta_quantile(nu / 2, d / 2, special.gammaincc(d / 2, normal[~low] / 2)).clip(min=1e-150)
    squares[low], squares[~low] = nu * share / (1 - share), nu * (1 - rest) / rest
    return squares


def _normal_squares(squares: np.ndarray, nu: float, d: int) -> np.ndarray:
    low, normal = squares < d, np.empty(len(squares))
    normal[low] = special.gammaincinv(d / 2, special.betainc(d / 2, nu / 2, squares[low] / (nu + squares[low])))
    normal[~low] = special.gammainccinv(d / 2, special.betainc(nu / 2, d / 2, nu / (nu + squares[~low])))
    return 2 * normal


@dataclass(frozen=True)
class StudentRadial(Step):
    """Takes `scale` times a Student t to the standard normal."""

    stored_as = "student"

    nu: float
    scale: float = 1.0

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        d, squares = len(x), radial.squared_radii(x) / self.scale**2
        inside = squares.clip(*_student_squares(np.array(_range_of_squares(d)), self.nu, d))
        normal = _normal_squares(inside, self.nu, d)
        exact = log_density(inside, self.nu, d) + normal / 2 + d / 2 * np.log(2 * np.pi)
        log_det = np.where(inside == squares, exact, d / 2 * np.log(normal / inside))
        return x * (np.sqrt(normal / inside) / self.scale), log_det - d * np.log(self.scale)

    def inverse(self, y: np.ndarray) -> np.ndarray:
        inside = radial.squared_radii(y).clip(*_range_of_squares(len(y)))
        return y * (np.sqrt(_student_squares(inside, self.nu, len(y)) / inside) * self.scale)


def fit_student(counts: np.ndarray, d: int) -> StudentRadial:
    """The likeliest, from a radial histogram."""
    filled = np.flatnonzero(counts)
    squares, shares = np.exp(radial.LOG_EDGES[filled] + radial.LOG_EDGES[filled + 1]), counts[filled] / counts.sum()

    def cost(logs: np.ndarray) -> float:
        return float(logs[1] - shares @ log_density(squares * np.exp(-2 * logs[1]), np.exp(logs[0]), d) / d)

    start = np.log(5), shares @ np.log(squares / d) / 2
    best = scipy.optimize.minimize(
        cost, start, method="Nelder-Mead", bounds=[np.log(NU_RANGE), (None, None)], options={"fatol": 1e-10}
    )
    return StudentRadial(*np.exp(best.x).tolist())
