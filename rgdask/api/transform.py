"""What all the estimators share: fitting out of core, and mapping rows lazily."""

import os
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from rgdask.api import tables
from rgdask.api.tables import Rowwise, Table, TableLike
from rgdask.errors import InputError, listed
from rgdask.methods import Method
from rgdask.methods.model import Failed, Model
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.pipeline.fitting import Data, fit

if TYPE_CHECKING:
    from rgdask.api.signals import Preparation

RandomState = int | np.random.Generator | np.random.RandomState | None


class Transform(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An invertible map with a density. Rows with NaN or inf are left out of a fit, and map to NaN.

    Its methods take (sample, component) arrays of NumPy, pandas, Dask or xarray, and give lazy for lazy. One from
    `load_model` also takes an image or a recording, as an array or a file, for all the vectors that it makes of that.

    Attributes
    ----------
    mean_
        Of each column.
    components_, mixing_
        The matrix of its linear step, and the inverse of that.
    n_components_
        The dimension of the subspace that the data spans, or that `n_components` keeps.
    redundant_
        The columns that the others determine, which are left out.
    converged_
        Whether an iterative fit converged.
    history_
        A (check, 2) array of such a fit: the step, and the bits per component gained by then on held-out rows.
    model_
        The fitted `Model`, whose `steps` and `density` hold every parameter.
    """

    model_: Model
    mean_: np.ndarray
    components_: np.ndarray
    mixing_: np.ndarray
    n_components_: int
    redundant_: list[object]
    converged_: bool
    history_: np.ndarray
    _labels: list[object] | None = None
    _method_class: type[Method]
    _preparation: "Preparation | None" = None

    def _method(self) -> Method:
        """An estimator's parameters are its method's settings."""
        settings = self.get_params()
        settings["random_state"] = _seed(settings.get("random_state", 0))
        settings = {name: own.item() if isinstance(own, np.generic) else own for name, own in settings.items()}
        try:
            return self._method_class.variant(settings)(**settings)
        except ValidationError as error:
            from rgdask.config.load import explained  # slow to import, with all the readers of files

            raise explained(error) from None

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Fit to the rows of `X`: in one pass for whitening, many for a mixture, and otherwise two. `y` is ignored."""
        for stale in ("_preparation", "model_"):  # so that a fit that fails leaves none behind
            self.__dict__.pop(stale, None)
        method, table = self._method(), tables.with_known_rows(self._table(X, reset=True))
        method.check(table.shape[1])
        runner, wanted = tables.runner(), (Data(tables.Chunks(table), Neighborhood.patch(1, table.shape[1])), method)
        (model,) = runner.results([fit(runner, [wanted])[wanted]])
        if isinstance(model, Failed):
            raise InputError(model.reason)
        return self._adopt(model)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _adopt(self, model: Model) -> Self:
        linear = model.linear
        self.model_, self.mean_, self.converged_ = model, model.mean, model.converged
        self.components_, self.mixing_ = linear.matrix, linear.mixing
        self._n_features_out, self.n_features_in_ = linear.matrix.shape
        self.n_components_, self.history_ = model.components, np.reshape(model.history, (-1, 2))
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
        if isinstance(data, pd.DataFrame) and not (reset or hasattr(self, "feature_names_in_")):
            data = data.to_numpy()  # whose names were checked above
        return validate_data(self, data, reset=reset, ensure_all_finite=False)  # type: ignore[no-any-return]

    def _mapped(
        self, X: Any, function: Any, width: int | None = None, single: bool = False, dither: bool = False
    ) -> Rowwise:
        """Apply a function of the model to each row. An item is cut into vectors first, after any `dither`."""
        if self._preparation and (isinstance(X, str | os.PathLike) or not self._are_vectors(X)):
            X = self._preparation.vectors(self._preparation.filtered(X, dither))
            return self._mapped(X, function, width, single).values  # type: ignore[union-attr]
        table = self._table(X)
        if self._preparation:
            check = partial(_checked, self._preparation, self.model_ if hasattr(self, "_method_class") else None)
            table = table.map_blocks(check, meta=table._meta) if isinstance(table, da.Array) else check(table)
        return tables.rewrapped(tables.map_rows(partial(function, self.model_), table, width, single), X)

    def _are_vectors(self, X: Any) -> bool:
        dims, shape = set(getattr(X, "dims", ())), np.shape(X)
        return len(shape) == 2 and ("component" in dims or (shape[1] == self.n_features_in_ and "row" not in dims))

    def _of_item(self, item: Any, function: Any, width: int | None = None, dither: bool = False) -> xr.DataArray:
        if self._preparation is None:
            raise InputError("only a model that load_model gave, of images or sounds, knows how to preprocess an item")
        filtered = self._preparation.filtered(item, dither).persist()
        return self._preparation.put_back(self._mapped(self._preparation.vectors(filtered), function, width), filtered)

    def transform_item(self, item: "TableLike | str | os.PathLike[str]") -> xr.DataArray:
        """An image or a recording, transformed, in its own shape. This needs a model from `load_model`.

        `item` is an array or a file. Its vectors' outputs are turned to the ZCA basis, and averaged where they overlap.
        """
        return self._of_item(item, _in_input_axes, self.n_features_in_)

    def score_item(self, item: "TableLike | str | os.PathLike[str]") -> xr.DataArray:
        """The same for a map of the log density, in nats for each vector."""
        return self._of_item(item, Model.log_density, dither=True)

    def transform(self, X: TableLike) -> Rowwise:
        """The output for each row of `X`: float32 for float32, unless that could not be inverted."""
        check_is_fitted(self)
        return self._mapped(X, _output, self._n_features_out, self.model_.keeps_float32)

    def inverse_transform(self, X: TableLike) -> Rowwise:
        """The input that gives each row of `X`."""
        check_is_fitted(self)
        table = tables.as_table(X)
        if table.shape[1] != self._n_features_out:
            raise InputError(f"X has {table.shape[1]} components, but the transform gives {self._n_features_out}")
        is_resolved = (np.abs(self.mean_) <= 100 * np.linalg.norm(self.mixing_, axis=1)).all()  # beside its offsets
        single = self.model_.keeps_float32 and is_resolved
        return tables.rewrapped(tables.map_rows(self.model_.inverse, table, self.n_features_in_, single), X)

    def log_det_jacobian(self, X: TableLike) -> Rowwise:
        """log |det ∂y/∂x| at each row, in nats."""
        check_is_fitted(self)
        return self._mapped(X, _log_det)

    def score_samples(self, X: TableLike) -> Rowwise:
        """The log density at each row under the fitted model, in nats.

        It is -inf where a column that was constant or redundant in the fit is not so. A quantised image or recording
        is dithered, as its study's were.
        """
        check_is_fitted(self)
        return self._mapped(X, Model.log_density, dither=True)

    def score(self, X: TableLike, y: object = None) -> float:
        """The mean log-likelihood of the rows, in nats.

        It is the mean of `score_samples`, except that columns which were quantised in the fit are dithered by their
        step, so that no model gains by piling its density on their levels. Rows that the model rules out are refused.
        """
        check_is_fitted(self)
        mean = float(np.nanmean(tables.values_of(self._mapped(X, Model.log_likelihood, dither=True))))
        if mean == -np.inf and self.redundant_:
            raise InputError(
                f"the column(s) {listed(self.redundant_)} were constant in the fit, or followed from the others, and "
                "here they do not. The model rules such rows out, and score_samples gives -inf for them. "
                "Leave those columns out of the fit and the score"
            )
        return mean

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> np.ndarray:
        """Draw `n_samples` rows from the fitted density."""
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


def _output(model: Model, x: np.ndarray) -> np.ndarray:
    return model.output(x)[0]


def _in_input_axes(model: Model, x: np.ndarray) -> np.ndarray:
    return model.to_input_axes @ model.forward(x)[0]


def _checked(preparation: "Preparation", whitening: Model | None, rows: np.ndarray) -> np.ndarray:
    preparation.check_prepared(rows, whitening)
    return rows


def _log_det(model: Model, x: np.ndarray) -> np.ndarray:
    return model.output(x)[1]
