"""What all the estimators share: fitting out of core, and mapping rows lazily."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from rgdask.errors import InputError
from rgdask.estimators import tables
from rgdask.estimators.tables import Table
from rgdask.numerics import draw
from rgdask.signals.moments import Moments, moments_of
from rgdask.signals.precision import Precision
from rgdask.signals.windows import Windows
from rgdask.transforms.methods import (
    METHODS,
    NO_EVIDENCE,
    Evidence,
    Options,
    fit_method,
    gather_evidence,
    sample_size,
)
from rgdask.transforms.model import Model
from rgdask.transforms.whitening import Sphering, fit_sphering


class Transform(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An invertible map with a density. Rows with NaN or inf are left out of a fit, and map to NaN."""

    model_: Model
    n_components: int | None
    _labels: list[object] | None = None

    def _method(self) -> str:
        raise NotImplementedError

    def _options(self, seed: int) -> Options:
        return Options(seed)

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit in one pass over `X` for whitening, and in two otherwise. `y` is ignored."""
        method, options = self._method(), self._options(_seed(getattr(self, "random_state", 0)))
        table = tables.with_known_rows(self._table(X, reset=True))
        rows, d = table.shape
        keep = self.n_components
        if keep is not None and not (isinstance(keep, Integral) and 1 <= keep <= d):
            raise InputError(f"n_components={keep} must be a whole number between 1 and n_features={d}")
        moments = tables.reduce_rows(_moments, table, np.arange(0))
        sphering, evidence = fit_sphering(moments, keep), NO_EVIDENCE
        if not METHODS[method].linear_only:
            count = sample_size(d, getattr(self, "max_samples", None)) * rows // moments.count
            evidence = tables.reduce_rows(partial(_evidence, sphering), table, draw(rows, count, options.seed, "fit"))
        return self._adopt(fit_method(method, sphering, evidence, options))

    def _adopt(self, model: Model) -> Self:
        linear: Any = model.steps[0]
        self.model_, self.mean_, self.converged_ = model, model.mean, model.converged
        self.components_, self.mixing_ = linear.matrix, linear.mixing
        self._n_features_out, self.n_features_in_ = linear.matrix.shape
        self.n_components_ = model.components
        self.redundant_ = [self._labels[column] if self._labels else column for column in model.redundant]
        return self

    def _table(self, X: Any, reset: bool = False) -> Table:
        data = tables.unwrapped(X)
        if reset:
            self._labels = tables.column_names(X)
        tables.check_columns(X, self._labels)
        if isinstance(data, da.Array):
            validate_data(self, np.empty((0, data.shape[1])), reset=reset, skip_check_array=True)
            return data
        return validate_data(self, data, reset=reset, ensure_all_finite=False)  # type: ignore[no-any-return]

    def _mapped(self, X: Any, function: Any, width: int | None = None) -> Any:
        return tables.rewrapped(tables.map_rows(partial(function, self.model_), self._table(X), width), X)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._mapped(X, _output, self._n_features_out)

    def inverse_transform(self, X: Any) -> Any:
        check_is_fitted(self)
        data = tables.unwrapped(X)
        table = data if isinstance(data, da.Array) else check_array(data, ensure_all_finite=False)
        if table.shape[1] != self._n_features_out:
            raise InputError(f"X has {table.shape[1]} components, but the transform gives {self._n_features_out}")
        return tables.rewrapped(tables.map_rows(self.model_.inverse, table, self.n_features_in_), X)

    def log_det_jacobian(self, X: Any) -> Any:
        """log |det ∂y/∂x| at each row, in nats."""
        check_is_fitted(self)
        return self._mapped(X, _log_det)

    def score_samples(self, X: Any) -> Any:
        """The log density of each row under the fitted model, in nats."""
        check_is_fitted(self)
        return self._mapped(X, Model.log_density)

    def score(self, X: Any, y: object = None) -> float:
        """The mean of `score_samples`."""
        return float(np.nanmean(tables.values_of(self.score_samples(X))))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw rows from the fitted density."""
        check_is_fitted(self)
        return self.model_.sample(n_samples, np.random.default_rng(_seed(random_state))).T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


def _moments(windows: Windows, _: np.ndarray) -> Moments:
    return moments_of(windows, Precision.of(windows.signal))


def _evidence(sphering: Sphering, windows: Windows, drawn: np.ndarray) -> Evidence:
    # In float64: in float32, how the rows are chunked could move a radius into the next bin.
    return gather_evidence(windows, replace(sphering, single_precision=False), drawn)


def _output(model: Model, x: np.ndarray) -> np.ndarray:
    return model.forward(x)[0]


def _log_det(model: Model, x: np.ndarray) -> np.ndarray:
    return model.forward(x)[1]
