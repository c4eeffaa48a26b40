"""Multi-information of arrays, and how much of it a fitted estimator removes."""

from typing import Any

import dask.array as da
import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from rgdask.errors import InputError, listed
from rgdask.estimators import tables
from rgdask.estimators.base import Transform
from rgdask.information.knn import local_information
from rgdask.signals.dither import dither_rows
from rgdask.transforms.gaussianize import gaussianized_information
from rgdask.transforms.measure import delta_i_of

_MOST_VALUES = 2**26
_MOST_ROWS = {"knn": 4_000_000, "gaussianize": 100_000}
_FEWEST_ROWS = 20


def _sample(x: Any, most_rows: int, seed: int) -> np.ndarray:
    data = tables.unwrapped(x)
    table = data if isinstance(data, da.Array) else check_array(data, ensure_all_finite=False)
    columns = tables.sample_of(table, min(most_rows, _MOST_VALUES // table.shape[1]), seed)
    if columns.shape[1] < _FEWEST_ROWS:
        raise InputError(f"{columns.shape[1]} complete rows are too few for an estimate; rows are samples")
    return columns


def delta_i(estimator: Transform, x: Any, *, random_state: int = 0) -> float:
    """The multi-information that a fitted estimator removes from the rows of `x`, in bits per component.

    Large input is measured on a seeded sample of 2**26 values. Quantised columns are dithered by one step.
    """
    check_is_fitted(estimator)
    components, features = estimator.components_.shape
    if components < features:
        raise InputError("ΔI needs an invertible transform, and this one reduces the dimension")
    columns = _sample(x, _MOST_VALUES, random_state)
    if len(columns) != features:
        raise InputError(f"x has {len(columns)} columns, but the estimator was fitted on {features}")
    if not np.ptp(columns, axis=1).all():
        raise InputError(f"constant columns have no entropy: {listed(np.flatnonzero(np.ptp(columns, axis=1) == 0))}")
    columns = dither_rows(columns, random_state)
    columns -= estimator.mean_[:, None]
    return float(delta_i_of(columns, [estimator.model_])[0])


def multi_information(x: Any, method: str = "auto", k: int = 3, estimator: int = 1, *, random_state: int = 0) -> float:
    """The multi-information among the columns of `x`, in bits in all. Small negative values are noise.

    "knn" is Kraskov's `estimator` 1 or 2 with `k` neighbours. "gaussianize" is what the best chain of
    transforms removes. "auto" is the first for two columns, and the second for more, where k-NN is biased.
    """
    if method not in ("auto", *_MOST_ROWS):
        raise InputError(f"method must be auto, knn or gaussianize, not {method!r}")
    if estimator not in (1, 2):
        raise InputError(f"estimator must be 1 or 2, not {estimator!r}")
    if method == "auto":
        method = "gaussianize" if np.ndim(x) == 2 and np.shape(x)[1] > 2 else "knn"
    columns = _sample(x, _MOST_ROWS[method], random_state)
    if method == "gaussianize":
        return gaussianized_information(columns, random_state, tables.column_names(x))
    if not (isinstance(k, int | np.integer) and 1 <= k < columns.shape[1]):
        raise InputError(f"k must be a whole number from 1 to {columns.shape[1] - 1}, not {k!r}")
    return float(local_information(columns, int(k), estimator, random_state).mean())
