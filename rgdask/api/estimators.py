"""The estimators. Each of ours centres and whitens by itself, in the subspace that the data spans."""

from typing import Any, Self

import numpy as np

from rgdask.api.mixture import RadialMixture
from rgdask.api.transform import RandomState, Transform
from rgdask.errors import InputError
from rgdask.methods import Method, dn, ica, lp, pca, rbig, rg
from rgdask.methods.mixture import Mixture
from rgdask.methods.model import Model


class Whitening(Transform):
    """Decorrelate to unit variance.

    Parameters
    ----------
    kind
        "pca" for the principal axes, or "zca" to stay as near the input as can be.
    n_components
        Keeps at most so many principal axes. If that drops any, the inverse is a projection and ΔI is not defined.
    """

    _method_class = pca.PCA

    def __init__(self, kind: str = "pca", n_components: int | None = None) -> None:
        self.kind = kind
        self.n_components = n_components


class ICA(Transform):
    """Independent component analysis. Sources have unit variance, and come strongest first.

    Parameters
    ----------
    algorithm
        "fastica", "adaptive", "infomax", "jade", "radical", "herault-jutten" or "nonlinear-pca".
    n_components
        Keeps at most so many principal axes. If that drops any, the inverse is a projection and ΔI is not defined.
    contrast
        FastICA's: "exp", "logcosh", "kurtosis" or "skewness".
    deflation
        Whether FastICA finds one component at a time.
    passes
        For "adaptive": further steps after those on the sample, each a pass over every row.
    max_samples
        The most rows that the search is run on. By default 100,000, and fewer above 335 columns.
    random_state
        The seed of that sample and of the search.
    """

    _method_class = ica.ICA

    def __init__(
        self,
        algorithm: str = "fastica",
        *,
        n_components: int | None = None,
        contrast: str = "exp",
        deflation: bool = False,
        passes: int = 0,
        max_samples: int | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.algorithm = algorithm
        self.n_components = n_components
        self.contrast = contrast
        self.deflation = deflation
        self.passes = passes
        self.max_samples = max_samples
        self.random_state = random_state


class RadialGaussianization(Transform):
    """Whiten, and move each vector along its direction to a Gaussian's radius.

    Parameters
    ----------
    basis
        Of the whitening: "pca", "ica", or "zca", in which a transformed picture still looks like the picture.
    n_components
        Keeps at most so many principal axes. If that drops any, the inverse is a projection and ΔI is not defined.
    radial
        "histogram" for a map that follows the radii, or "student" for the closed form of a Student t. Its ν is
        fitted, and is `nu_` afterwards.
    random_state
        The seed of ICA.
    """

    _method_class = rg.RG
    nu_: float

    def __init__(
        self,
        basis: str = "pca",
        *,
        radial: str = "histogram",
        n_components: int | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.n_components = n_components
        self.basis = basis
        self.radial = radial
        self.random_state = random_state

    def _adopt(self, model: Model) -> Self:
        self.nu_ = getattr(model.steps[-1], "nu", float("nan"))
        return super()._adopt(model)


class LpRadialFactorization(Transform):
    """RG under an Lp norm in the ICA basis, towards the p-generalised normal.

    Parameters
    ----------
    p
        The norm, from 0.4 to 8. By default it is fitted. Either way it is `p_` afterwards.
    n_components
        Keeps at most so many principal axes. If that drops any, the inverse is a projection and ΔI is not defined.
    max_samples
        The most rows that the search is run on. By default 100,000, and fewer above 335 columns.
    random_state
        The seed of that sample and of the search.
    """

    _method_class = lp.Lp
    p_: float

    def __init__(
        self,
        p: float | None = None,
        *,
        n_components: int | None = None,
        max_samples: int | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.n_components = n_components
        self.p = p
        self.max_samples = max_samples
        self.random_state = random_state

    def _adopt(self, model: Model) -> Self:
        self.p_ = model.steps[-1].p  # type: ignore[attr-defined]
        return super()._adopt(model)


class DivisiveNormalization(Transform):
    """y = z / sqrt(b + c |z|²) for whitened z, with `b_` and `c_` fitted to remove the most information.

    Outputs lie in the ball of radius 1 / sqrt(c). `inverse_transform` gives NaN outside it, and the
    density is that of a standard normal cut to it.

    Parameters
    ----------
    n_components
        Keeps at most so many principal axes. If that drops any, the inverse is a projection and ΔI is not defined.
    max_samples
        The most rows that the search is run on. By default 100,000, and fewer above 335 columns.
    random_state
        The seed of that sample and of the search.
    """

    _method_class = dn.DN
    b_: float
    c_: float

    def __init__(
        self, *, n_components: int | None = None, max_samples: int | None = None, random_state: RandomState = 0
    ) -> None:
        self.n_components = n_components
        self.max_samples = max_samples
        self.random_state = random_state

    def _adopt(self, model: Model) -> Self:
        self.b_, self.c_ = model.steps[-1].b, model.steps[-1].c  # type: ignore[attr-defined]
        return super()._adopt(model)


class IterativeGaussianization(Transform):
    """ZCA, then layers of marginal Gaussianization and rotation (RBIG): `n_layers_`, as many as help held-out rows.

    Parameters
    ----------
    max_layers
        The most that are tried.
    n_components
        Keeps at most so many principal axes. If that drops any, the inverse is a projection and ΔI is not defined.
    max_samples
        The most rows that the search is run on. By default 100,000, and fewer above 335 columns.
    random_state
        The seed of that sample and of the search.
    """

    _method_class = rbig.RBIG
    n_layers_: int

    def __init__(
        self,
        max_layers: int = rbig.MOST_LAYERS,
        *,
        n_components: int | None = None,
        max_samples: int | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.n_components = n_components
        self.max_layers = max_layers
        self.max_samples = max_samples
        self.random_state = random_state

    def _adopt(self, model: Model) -> Self:
        self.n_layers_ = len(model.steps) // 2 - 1
        return super()._adopt(model)


class Estimator(Transform):
    """Any method, your own too, as a scikit-learn estimator.

    Parameters
    ----------
    method
        An instance of a subclass of `Method`, with its settings.
    """

    def __init__(self, method: Method | None = None) -> None:
        self.method = method

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the method, and with `deep` each of its settings as `method__NAME`."""
        settings = dict(self.method) if deep and isinstance(self.method, Method) else {}
        return {"method": self.method} | {f"method__{name}": value for name, value in settings.items()}

    def set_params(self, **params: Any) -> Self:
        """Set the method, or its settings as `method__NAME`. The method that was given is not changed."""
        settings = {
            name.removeprefix("method__"): params.pop(name) for name in [*params] if name.startswith("method__")
        }
        super().set_params(**params)
        if settings:
            method = self._method()
            settings = {
                name: value.item() if isinstance(value, np.generic) else value for name, value in settings.items()
            }
            self.method = type(method)(**{name: getattr(method, name) for name in method.model_fields_set} | settings)
        return self

    def _method(self) -> Method:
        if not isinstance(self.method, Method):
            raise InputError("method should be an instance of a subclass of rgdask.Method, as in Estimator(MyMethod())")
        return self.method


# The estimator of each method that has one of its own, and the parameter that chooses that method.
ESTIMATORS: dict[type[Method], tuple[type[Transform], dict[str, str]]] = {
    pca.PCA: (Whitening, {}),
    pca.ZCA: (Whitening, {"kind": "zca"}),
    ica.ICA: (ICA, {}),
    rg.RG: (RadialGaussianization, {}),
    lp.IcaRG: (RadialGaussianization, {"basis": "ica"}),
    lp.Lp: (LpRadialFactorization, {}),
    Mixture: (RadialMixture, {}),
    dn.DN: (DivisiveNormalization, {}),
    rbig.RBIG: (IterativeGaussianization, {}),
}
