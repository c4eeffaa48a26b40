"""The estimators. Each centres and whitens by itself; `components_` and `mixing_` are that linear step.

Each fits in the subspace that the data spans, and names the columns that add nothing to it in `redundant_`.
`n_components` keeps at most so many principal axes.
"""

from typing import Any, Self

from rgdask.errors import InputError
from rgdask.estimators.base import Transform
from rgdask.transforms.ica import Search
from rgdask.transforms.iterative import MOST_LAYERS
from rgdask.transforms.lp import P_RANGE
from rgdask.transforms.methods import Options
from rgdask.transforms.model import Model


def _one_of(name: str, value: str, methods: dict[str, str]) -> str:
    if value not in methods:
        raise InputError(f"{name} must be one of {', '.join(methods)}, not {value!r}")
    return methods[value]


class Whitening(Transform):
    """Decorrelate to unit variance, along the principal axes ("pca") or as near the input as can be ("zca").

    `n_components` keeps only the strongest principal axes, and then both kinds are the same.
    """

    def __init__(self, kind: str = "pca", n_components: int | None = None) -> None:
        self.kind = kind
        self.n_components = n_components

    def _method(self) -> str:
        return _one_of("kind", self.kind, {"pca": "pca", "zca": "zca"})


class ICA(Transform):
    """Independent component analysis by "fastica", "infomax", "jade" or "radical".

    FastICA takes a `contrast` ("exp", "logcosh", "kurtosis" or "skewness"), and with `deflation` finds one
    component at a time. The search runs on at most `max_samples` rows (by default 100,000), after PCA has reduced
    them to `n_components`. Sources have unit variance, and come strongest first.
    """

    def __init__(
        self,
        algorithm: str = "fastica",
        *,
        n_components: int | None = None,
        contrast: str = "exp",
        deflation: bool = False,
        max_samples: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.algorithm = algorithm
        self.n_components = n_components
        self.contrast = contrast
        self.deflation = deflation
        self.max_samples = max_samples
        self.random_state = random_state

    def _method(self) -> str:
        return "ica"

    def _options(self, seed: int) -> Options:
        return Options(seed, Search(self.algorithm, self.contrast, self.deflation))


class RadialGaussianization(Transform):
    """Whiten, in the `basis` "pca" or "ica", and move each vector along its direction to a Gaussian's radius."""

    def __init__(self, basis: str = "pca", *, n_components: int | None = None, random_state: Any = 0) -> None:
        self.n_components = n_components
        self.basis = basis
        self.random_state = random_state

    def _method(self) -> str:
        return _one_of("basis", self.basis, {"pca": "rg", "ica": "ica+rg"})


class LpRadialFactorization(Transform):
    """RG under an Lp norm in the ICA basis, towards the p-generalised normal. `p_` is `p`, or its fitted value."""

    def __init__(
        self,
        p: float | None = None,
        *,
        n_components: int | None = None,
        max_samples: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.p = p
        self.max_samples = max_samples
        self.random_state = random_state

    def _method(self) -> str:
        return "lp"

    def _options(self, seed: int) -> Options:
        if self.p is not None and not P_RANGE[0] <= self.p <= P_RANGE[1]:
            raise InputError(f"p must be between {P_RANGE[0]} and {P_RANGE[1]}, not {self.p}")
        return Options(seed, p=self.p)

    def _adopt(self, model: Model) -> Self:
        self.p_ = model.steps[-1].p  # type: ignore[attr-defined]
        return super()._adopt(model)


class DivisiveNormalization(Transform):
    """y = z / sqrt(b + c |z|²) for whitened z, with `b_` and `c_` fitted to remove the most information.

    Outputs lie in the ball of radius 1 / sqrt(c). `inverse_transform` gives NaN outside it, and the
    density is that of a standard normal cut to it.
    """

    def __init__(
        self, *, n_components: int | None = None, max_samples: int | None = None, random_state: Any = 0
    ) -> None:
        self.n_components = n_components
        self.max_samples = max_samples
        self.random_state = random_state

    def _method(self) -> str:
        return "dn"

    def _adopt(self, model: Model) -> Self:
        self.b_, self.c_ = model.steps[-1].b, model.steps[-1].c  # type: ignore[attr-defined]
        return super()._adopt(model)


class IterativeGaussianization(Transform):
    """ZCA, then layers of marginal Gaussianization and rotation (RBIG): `n_layers_`, as many as help held-out rows."""

    def __init__(
        self,
        max_layers: int = MOST_LAYERS,
        *,
        n_components: int | None = None,
        max_samples: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.max_layers = max_layers
        self.max_samples = max_samples
        self.random_state = random_state

    def _method(self) -> str:
        return "rbig"

    def _options(self, seed: int) -> Options:
        return Options(seed, most_layers=self.max_layers)

    def _adopt(self, model: Model) -> Self:
        self.n_layers_ = len(model.steps) // 2 - 1
        return super()._adopt(model)
