"""Radial factorisation under an Lp norm (Sinz and Bethge 2008)."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import scipy  # whose `optimize` is slow to load, and is loaded when it is used
from pydantic import AfterValidator
from scipy import special

from rgdask.information.entropy import spacing_entropy
from rgdask.methods.base import Method, Statistic, joined
from rgdask.methods.frame import Frame
from rgdask.methods.holdout import thinned
from rgdask.methods.ica import ICA, sources_of
from rgdask.methods.model import Model, Normal
from rgdask.methods.radial import Radial, fit_radial, radial_histogram, radii

P_RANGE = (0.4, 8.0)


def _in_range(p: float) -> float:
    if not P_RANGE[0] <= p <= P_RANGE[1]:
        raise ValueError(f"p must be between {P_RANGE[0]} and {P_RANGE[1]}")
    return p


class IcaRG(ICA):
    """RG in the basis that ICA finds with these settings."""

    long_name = "radial Gaussianization after ICA"
    role = ""
    history_step = ""
    style = "#CC79A7", "P"
    products, searches = 0.2, 0

    def needs(self) -> Sequence[Statistic | Method]:
        return [self.sample, ICA(**{name: getattr(self, name) for name in ICA.model_fields})]

    def update(self, frame: Frame, state: object, *sums: Any) -> Model:
        sample, ica = sums
        step = fit_lp(sources_of(ica, frame, frame.dithered(joined(sample))), self.norm())
        return ica.then(step, density=Normal(step.p))

    def norm(self) -> float | None:
        return 2

    def seconds_to_fit(self, d: int, vectors: np.ndarray) -> float:
        return 0  # beside ICA's


class Lp(IcaRG):
    p: Annotated[float, AfterValidator(_in_range)] | None = None

    long_name = "Lp-radial factorisation (Sinz and Bethge, 2008)"
    style = "#E69F00", "X"
    products = 2

    def norm(self) -> float | None:
        return self.p


def fit_lp(sources: np.ndarray, p: float | None = None) -> Radial:
    """The map to the p-generalised normal; by default with the p under which the sources are most likely."""
    if p is None:
        few = thinned(sources, 2**22).astype(np.float64)
        best = scipy.optimize.minimize_scalar(
            lambda log_p: _code_length(few, np.exp(log_p)), bounds=np.log(P_RANGE), options={"xatol": 2e-3}
        )
        p = float(np.exp(best.x))
    return fit_radial(radial_histogram(radii(sources, p) ** 2), len(sources), p)


def _code_length(sources: np.ndarray, p: float) -> float:
    """Minus the mean log likelihood of an Lp-spherical law whose radius may have any density."""
    d, n = sources.shape
    log_radius = np.log(np.maximum(radii(sources, p), 1e-30))
    log_surface = d * (np.log(2) + special.gammaln(1 / p)) - (d - 1) * np.log(p) - special.gammaln(d / p)
    return float(spacing_entropy(log_radius[None], int(np.sqrt(n)))[0] + d * log_radius.mean() + log_surface)
