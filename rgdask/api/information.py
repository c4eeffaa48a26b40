"""Multi-information among the columns of an array."""

from functools import partial

import numpy as np

from rgdask.api import tables
from rgdask.api.tables import TableLike
from rgdask.errors import InputError
from rgdask.information.blocks import blockwise_information
from rgdask.information.copula import ranked_columns
from rgdask.information.infinite import refuse_infinite
from rgdask.information.knn import local_information
from rgdask.information.pairs import neighbour_terms, pair_terms
from rgdask.information.repeats import without_repeats
from rgdask.information.series import Series, series_estimate
from rgdask.measures.chains.gaussianize import gaussianized_information

_MOST_FOR_KNN, _MOST_FOR_CHAINS = 4_000_000, 100_000  # rows
_FEWEST_ROWS, _ROWS_PER_COLUMN = 100, 10


def multi_information(
    x: TableLike,
    method: str = "auto",
    k: int = 3,
    estimator: int = 1,
    *,
    series: Series = "auto",
    random_state: int = 0,
) -> float:
    """The multi-information among the columns of `x`, in bits in all. Small negative values are noise.

    Parameters
    ----------
    x
        A (sample, component) array. Rows with a missing value are left out.
    method
        "auto" is k-NN on normal scores for two columns. For more it is the best of several estimates that
        all err low: chains of transforms, and sums over blocks and trees of columns. "gaussianize" is the
        chains alone. "knn" is Kraskov's estimator on the standardised values, whatever they are.
    k
        The number of neighbours.
    estimator
        Kraskov's 1 or 2, for "knn", and for "auto" on two columns.
    series
        True says that neighbouring rows are dependent, so that they may need thinning, and False that they
        are not. "auto" finds out, except that it leaves "knn" as it is.
    random_state
        The seed of the sample, and of the order of ties.

    Raises
    ------
    InputError
        Where too few rows are independent, or continuous columns determine one another.
    """
    if not isinstance(method, str):
        raise InputError("multi_information takes one table. For that between two, use mutual_information(x, y)")
    if method not in ("auto", "knn", "gaussianize"):
        raise InputError(f"method must be auto, knn or gaussianize, not {method!r}")
    if estimator not in (1, 2):
        raise InputError(f"estimator must be 1 or 2, not {estimator!r}")
    chained = method == "gaussianize" or (method == "auto" and np.ndim(x) == 2 and np.shape(x)[1] > 2)
    columns = tables.sample_for_estimate(x, _MOST_FOR_CHAINS if chained else _MOST_FOR_KNN, random_state)
    if method == "gaussianize":
        k = 1  # the chains use no neighbours, so any k will do
    if not (isinstance(k, int | np.integer) and 1 <= k < columns.shape[1]):
        raise InputError(f"k must be a whole number from 1 to {columns.shape[1] - 1}, not {k!r}")
    fewest = max(_FEWEST_ROWS, int(k) + 1)
    if chained:
        d, n = np.count_nonzero(np.ptp(columns, axis=1)), columns.shape[1]
        fewest = max(fewest, _ROWS_PER_COLUMN * int(d))
        if d > 1 and n < fewest:
            raise InputError(f"{n} rows are too few for {d} columns: {fewest} are needed")
    if method != "knn":
        refuse_infinite(columns, tables.column_names(x))
        if (distinct := without_repeats(columns)).shape[1] >= fewest:
            columns = distinct
    elif series == "auto":
        series = False
    estimate = partial(_estimate, method=method, k=int(k), estimator=estimator, seed=random_state)
    return series_estimate(estimate, columns, fewest, series)


def _estimate(x: np.ndarray, method: str, k: int, estimator: int, seed: int) -> float:
    if method == "knn":
        return float(local_information(x, k, estimator, seed).mean())
    columns = ranked_columns(x, seed)
    if len(columns) < 2:
        return 0.0
    if method == "auto" and len(x) == 2:
        terms = pair_terms(columns[0], columns[1], k) if estimator == 1 else neighbour_terms(columns, k, 2, seed)
        return float(terms.mean())
    chained = partial(gaussianized_information, x, seed=seed)
    return chained(columns) if method == "gaussianize" else blockwise_information(columns, chained, k, seed)
