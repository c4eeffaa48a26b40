"""Multi-information among the columns of an array."""

from typing import Any

import numpy as np

from rgdask.errors import InputError
from rgdask.estimators import tables
from rgdask.information.knn import local_information
from rgdask.transforms.gaussianize import gaussianized_information

_MOST_ROWS = {"knn": 4_000_000, "gaussianize": 100_000}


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
    columns = tables.sample_for_estimate(x, _MOST_ROWS[method], random_state)
    if method == "gaussianize":
        return gaussianized_information(columns, random_state, tables.column_names(x))
    if not (isinstance(k, int | np.integer) and 1 <= k < columns.shape[1]):
        raise InputError(f"k must be a whole number from 1 to {columns.shape[1] - 1}, not {k!r}")
    return float(local_information(columns, int(k), estimator, random_state).mean())
