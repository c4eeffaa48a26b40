"""Multi-information among the columns of an array."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rgdask.api.columns import Arguments
from rgdask.api.results import Bits
from rgdask.api.tables import TableLike
from rgdask.errors import InputError
from rgdask.information.assumptions import Assumptions
from rgdask.information.blocks import blockwise_information
from rgdask.information.chance import chance_nats, check_chance, shifted
from rgdask.information.copula import Ranked, ranked_columns
from rgdask.information.infinite import refuse_infinite
from rgdask.information.knn import local_information, mean_of
from rgdask.information.memory import Series, describe_rows
from rgdask.information.pairs import pair_information
from rgdask.information.rows import RowStructure
from rgdask.information.selection import select_rows
from rgdask.measures.chains.gaussianize import gaussianized_information
from rgdask.numerics import LN2, evenly

_MOST_FOR_KNN, _MOST_FOR_CHAINS = 4_000_000, 100_000  # rows
_FEWEST_ROWS, _ROWS_PER_COLUMN = 100, 10
_AMPLE_PER_COLUMN = 1600  # rows. The chains miss fine structure in fewer.
_MOST_THINNED_SETS = 4


def multi_information(
    x: TableLike,
    method: str = "auto",
    k: int = 3,
    estimator: int = 1,
    *,
    groups: Any = None,
    labels: Any = None,
    series: Series = "auto",
    random_state: int = 0,
) -> Bits:
    """Estimate the multi-information among the columns of `x`, in bits in all. Small negative values are noise.

    Parameters
    ----------
    x
        A (sample, component) table, as for `mutual_information`. Rows with a missing value are left out.
    method
        "auto" is k-NN on normal scores for two columns. For more it is the best of several estimates that
        all err low: chains of transforms, and sums over blocks and trees of columns. "gaussianize" is the
        chains alone. "knn" is Kraskov's estimator on the standardised values, whatever they are.
    k
        The number of neighbours.
    estimator
        Kraskov's 1 or 2, for "knn", and for "auto" on two columns.
    groups, labels, series
        As for `mutual_information`. With method "knn", rows are a series only if `series` is True.
    random_state
        The seed of the sample, and of the order of ties.

    Returns
    -------
    float
        The bits, with the attribute `assumptions`.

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
    arguments = Arguments({"x": x}, groups, labels)
    arguments.check_width()
    is_chained = method == "gaussianize" or (method == "auto" and len(arguments.column_names["x"]) > 2)
    drawn = arguments.drawn_rows(_MOST_FOR_CHAINS if is_chained else _MOST_FOR_KNN, random_state)
    (columns,) = arguments.read(drawn)
    is_as_published = method == "knn"
    selection = select_rows(columns, arguments.groups(drawn), arguments.count, keep_copies=is_as_published)
    columns = [column.at(selection.rows) for column in columns]
    values = np.array([column.values for column in columns])
    if method != "gaussianize" and not (isinstance(k, int | np.integer) and 1 <= k < values.shape[1]):
        raise InputError(f"k must be a whole number from 1 to {values.shape[1] - 1}, not {k!r}")
    if not is_as_published:
        refuse_infinite(values, [column.name for column in columns])
    series = False if is_as_published and series == "auto" else series
    rows = describe_rows([[column] for column in columns], series, random_state, groups=selection.groups)
    rows.check()

    if is_chained:
        nats = _of_many_columns(values, rows, None if method == "gaussianize" else int(k))
    elif len(values) == 1:
        if np.ndim(x) == 1:
            raise InputError("x should be a table of (sample, column), and is a single column")
        nats = 0.0
    else:
        terms_of = local_information if is_as_published else pair_information
        nats = mean_of(terms_of(values, rows, int(k), estimator), rows)
    return Bits.of(nats / LN2, Assumptions.of(columns, rows, selection.dropped))


def _of_many_columns(x: np.ndarray, rows: RowStructure, k: int | None) -> float:
    """Return the nats among (column, row) values by the best of all estimates, or without `k` by the chains alone."""
    columns = ranked_columns(x, rows.seed)
    if (d := len(columns)) < 2:
        return 0.0
    if rows.count < (fewest := max(_FEWEST_ROWS, _ROWS_PER_COLUMN * d)):
        raise InputError(f"{rows.count} rows are too few for {d} columns: {fewest} are needed")
    modelled = partial(_by_chains, x, rows)
    nats = modelled(columns) if k is None else blockwise_information(columns, modelled, rows, k)
    if rows.independent < fewest:
        check_chance(nats / d, chance_nats(np.array([column.scores() for column in columns]), rows))
    return nats


def _by_chains(x: np.ndarray, rows: RowStructure, columns: Sequence[Ranked]) -> float:
    """Return the nats that the chains find. They take independent rows, so what they find by chance is taken off."""
    if not rows.are_dependent:
        return gaussianized_information(x, columns, rows.seed)

    def of(values: np.ndarray) -> float:
        ranked = ranked_columns(values, rows.seed)
        return gaussianized_information(values, ranked, rows.seed) if len(ranked) > 1 else 0.0

    x = x[[column.index for column in columns]]
    # Rows close together add time and little else, so a long series is read at intervals, from a few starts.
    step = int(np.clip(rows.count // (_AMPLE_PER_COLUMN * len(x)), 1, rows.inflation))
    sets = [np.ascontiguousarray(x[:, start::step]) for start in evenly(step, _MOST_THINNED_SETS)]
    return float(np.mean([of(values) - max(of(shifted(values)), 0) for values in sets]))
