"""The mixture as an estimator."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from rgdask.api import tables
from rgdask.api.tables import Rowwise, TableLike
from rgdask.api.transform import RandomState, Transform
from rgdask.errors import InputError
from rgdask.methods.mixture import Mixture
from rgdask.methods.model import Model


class RadialMixture(Transform):
    """A mixture of RGs: each component has its own mean, whitening and Student radial law.

    `transform` Gaussianizes each row by its likeliest component, which `predict` gives. `weights_`, `means_` and `nus_`
    are by component, and `n_iter_` counts the minibatches.

    Parameters
    ----------
    n_components
        The most components. It has fewer if the rows do not bear so many, and `n_components_` says how many.
    tie
        Whether components come in eights, as the flips and turns of one. The rows must be square patches.
    patch_size
        For `tie`, their side, if they have several bands.
    max_iter
        The most minibatches. It stops sooner when held-out rows gain no more.
    max_samples
        The rows in a minibatch. By default 512 for each component, or each eight that are tied, and at least 32,768.
    random_state
        The seed of the minibatches and of the first components.
    """

    _method_class = Mixture
    weights_: np.ndarray
    means_: np.ndarray
    nus_: np.ndarray
    n_iter_: int

    def __init__(
        self,
        n_components: int = 64,
        *,
        tie: bool = False,
        patch_size: int | None = None,
        max_iter: int = 100,
        max_samples: int | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.n_components = n_components
        self.tie = tie
        self.patch_size = patch_size
        self.max_iter = max_iter
        self.max_samples = max_samples
        self.random_state = random_state

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        density: Any = model.density
        self.weights_, self.nus_ = density.weights, np.repeat(density.nus, len(density.turns))
        self.n_iter_ = int(density.minibatches)
        self.n_components_ = count = len(self.weights_)
        self.means_ = _restored(model, np.vstack([np.zeros((model.components, count)), np.arange(count)])).T
        return self

    def predict(self, X: TableLike) -> Rowwise:
        """The likeliest component of each row, or -1 where a value is missing."""
        check_is_fitted(self)
        return _as_integers(self._mapped(X, _likeliest))

    def predict_proba(self, X: TableLike) -> Rowwise:
        """The probability of each component, for each row."""
        check_is_fitted(self)
        return self._mapped(X, _posteriors, self.n_components_)

    def inverse_transform(self, X: TableLike, components: TableLike | None = None) -> Rowwise:
        """The input that gives each row of `X`, where `components` are what `predict` gave for it."""
        check_is_fitted(self)
        table, labels = tables.with_known_rows(tables.as_table(X)), tables.values_of(components)
        labels = tables.with_known_rows(labels if hasattr(labels, "dask") else np.atleast_1d(labels))
        if labels.shape != table.shape[:1] or labels.dtype.kind not in "iuf" or table.shape[1] != self._n_features_out:
            raise InputError("a mixture's inverse takes what `transform` gave, and what `predict` gave as `components`")
        both = tables.unwrapped(np.concatenate([table, labels[:, None]], axis=1))
        return tables.rewrapped(tables.map_rows(partial(_restored, self.model_), both, self.n_features_in_), X)


def _as_integers(components: Any) -> Any:
    return np.fmax(components, -1).astype(int)


def _likeliest(model: Model, x: np.ndarray) -> np.ndarray:
    return model.density.likeliest(model.forward(x)[0])  # type: ignore[attr-defined,no-any-return]


def _posteriors(model: Model, x: np.ndarray) -> np.ndarray:
    return model.density.posteriors(model.forward(x)[0])  # type: ignore[attr-defined,no-any-return]


def _restored(model: Model, both: np.ndarray) -> np.ndarray:
    """The last row of `both` holds the components."""
    density: Any = model.density
    if not np.isin(both[-1], np.arange(len(density.weights))).all():
        raise InputError(f"components should be whole numbers from 0 to {len(density.weights) - 1}")
    return model.inverse(density.restored(both[:-1], both[-1].astype(int)))
