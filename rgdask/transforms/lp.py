"""Radial factorisation under an Lp norm (Sinz and Bethge 2008)."""

import numpy as np
from scipy import optimize, special

from rgdask.information.entropy import spacing_entropy
from rgdask.transforms.holdout import thinned
from rgdask.transforms.radial import Radial, fit_radial, radial_histogram, radii

P_RANGE = (0.4, 8.0)


def fit_lp(sources: np.ndarray, p: float | None = None) -> Radial:
    """The map to the p-generalised normal; by default with the p under which the sources are most likely."""
    if p is None:
        few = thinned(sources, 2**22).astype(np.float64)
        best = optimize.minimize_scalar(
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
