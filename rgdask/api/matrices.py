"""Matrices of mutual information and of transfer entropy, computed in tiles on all cores or on a Dask client."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import dask
import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from rgdask.api.columns import Arguments
from rgdask.api.mutual import check_permutations, lags_of, most_rows_if_given
from rgdask.errors import InputError, listed, printable
from rgdask.information.columns import Column
from rgdask.information.memory import Series, check_series
from rgdask.information.repeats import distinct_rows
from rgdask.information.rows import FEWEST_ROWS
from rgdask.mutual import pairwise
from rgdask.numerics import LN2

_MOST_ROWS = 4_000_000
_MOST_PAIRS = 2**24
_ROWS_PER_TASK = 2**22  # summed over its pairs


@dataclass(frozen=True, repr=False)
class MatrixAssumptions:
    """What a matrix assumed. It prints as one line.

    Attributes
    ----------
    rows, dropped, columns
        As for a single estimate. A pair also leaves out the rows that either of its columns lacks.
    structure, independent_rows : pandas.DataFrame
        As for a single estimate, for each pair.
    unusable : dict
        The reason why a column could not be used, by its name.
    withheld : dict
        The reason why any other entry is NaN, by its row and column.
    """

    rows: int
    dropped: dict[str, int]
    columns: dict[object, str]
    structure: pd.DataFrame
    independent_rows: pd.DataFrame
    unusable: dict[object, str]
    withheld: dict[tuple[object, object], str]

    def __repr__(self) -> str:
        kinds = pd.Series(self.structure.to_numpy().ravel()).value_counts().drop("", errors="ignore")
        labels = [name for name, kind in self.columns.items() if kind == "label"]
        parts: dict[str, Sequence[object]] = {
            "left out": [f"{count:,} {reason}" for reason, count in self.dropped.items()],
            "entries by their rows": [f"{count:,} {kind}" for kind, count in kinds.items()],
            "labels": labels,
            "unusable": list(self.unusable),
            "withheld": [f"{len(self.withheld):,} entries"] if self.withheld else [],
        }
        told = [f"{title}: {listed(words, 5)}" for title, words in parts.items() if words]
        return printable("; ".join([f"up to {self.rows:,} rows", *told]))


class InformationMatrix(pd.DataFrame):
    """A DataFrame of bits that also has `assumptions` and `p_values`. Frames made from it are plain ones."""

    _metadata: ClassVar[list[str]] = ["assumptions", "p_values"]

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n({self.assumptions})"


def pairwise_information(
    x: Any,
    y: Any = None,
    *,
    given: Any = None,
    groups: Any = None,
    labels: Any = None,
    p_values: bool = False,
    permutations: int = 999,
    series: Series = "auto",
    random_state: int = 0,
) -> InformationMatrix:
    """Estimate the mutual information of every column of `x` with every column of `y`, or with every other of `x`.

    The pairs run on all cores, or on the current Dask client. Small negative values are noise.

    Parameters
    ----------
    x, y, given, groups, labels, series, random_state
        As for `mutual_information`. Each pair uses the rows that both its columns have, up to 4 million if there
        is no `given`.
    p_values : bool
        Whether to test each pair too. The p-values are corrected for false discovery (Benjamini and Hochberg 1995).
    permutations : int
        As for `independence_test`.

    Returns
    -------
    pandas.DataFrame
        The bits, with a row for each column of `x`, and the attributes `assumptions` and `p_values`. It is NaN on the
        diagonal, and with a warning for columns and pairs that cannot be measured. Continuous copies give infinity.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> matrix = pairwise_information(*load_wine(return_X_y=True, as_frame=True), p_values=True)
    >>> matrix["target"].idxmax(), bool(matrix.p_values["target"].max() < 0.05)
    ('flavanoids', True)
    """
    check_series(series)
    check_permutations(permutations)
    arguments, unusable = Arguments({"x": x, "y": y, "given": given}, groups, labels), dict[object, str]()
    names = arguments.column_names["x"], arguments.column_names["x" if y is None else "y"]
    _check_size(*names)
    rows = arguments.drawn_rows(
        _MOST_ROWS if given is None else most_rows_if_given(2 + arguments.width("given")), random_state
    )
    parts = arguments.read(rows, unusable)
    columns = [column for part in parts for column in part]
    drawn = len(columns[0].values)
    # All the columns together show copies better than any two do.
    is_distinct = distinct_rows(columns) if groups is None else np.ones(drawn, bool)
    if FEWEST_ROWS <= is_distinct.sum() < drawn:
        parts = [[Column(c.name, c.values[is_distinct], c.is_label) for c in part] for part in parts]
    xs, ys, conditions = parts
    used = len(xs[0].values)

    settings = pairwise.Settings(
        conditions, arguments.groups(rows), series, permutations if p_values else 0, random_state
    )
    wanted = np.ones((len(xs), len(ys)), bool) if ys else ~np.tri(len(xs), dtype=bool)
    entries = _computed(pairwise.pair_entry, partial(pairwise.ranked_once, seed=random_state), xs, ys, wanted, settings)
    dropped = {"not drawn": arguments.count - drawn, "copies": drawn - used}
    return _matrix(entries, names, columns, unusable, used, dropped, p_values, is_symmetric=not ys)


def pairwise_transfer_entropy(
    x: Any,
    *,
    history: int = 1,
    delay: int = 1,
    given: Any = None,
    groups: Any = None,
    labels: Any = None,
    p_values: bool = False,
    permutations: int = 999,
    random_state: int = 0,
) -> InformationMatrix:
    """Estimate the transfer entropy from every column of `x` to every other, in bits.

    Parameters
    ----------
    x : array_like
        A table of (time, channel).
    history, delay, given, groups, labels, random_state
        As for `transfer_entropy`.
    p_values, permutations
        As for `pairwise_information`.

    Returns
    -------
    pandas.DataFrame
        The bits, with a row for each source and a column for each target, as `pairwise_information` gives them.

    Examples
    --------
    >>> import numpy as np
    >>> a, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    >>> matrix = pairwise_transfer_entropy({"a": a, "b": np.roll(a, 1) + noise})
    >>> float(matrix.loc["a", "b"].round(1)), float(matrix.loc["b", "a"].round(1))
    (0.5, 0.0)
    """
    check_permutations(permutations)
    arguments, unusable = Arguments({"x": x, "given": given}, groups, labels), dict[object, str]()
    names = arguments.column_names["x"]
    _check_size(names, names)
    lags = lags_of(arguments, 1, 1, history, delay, random_state)
    channels, conditions = arguments.read(lags.rows, unusable)
    settings = pairwise.Settings(conditions, lags.groups, "auto", permutations if p_values else 0, random_state, lags)
    wanted, used = ~np.eye(len(names), dtype=bool), len(lags.places[0])
    entries = _computed(pairwise.transfer_entry, _as_they_are, channels, [], wanted, settings)
    dropped = {"not drawn": lags.offered - used}
    return _matrix(entries, (names, names), channels + conditions, unusable, used, dropped, p_values, False)


def _check_size(index: Sequence[object], columns: Sequence[object]) -> None:
    if (pairs := len(index) * len(columns)) > _MOST_PAIRS:
        raise InputError(f"the matrix has {pairs:,} entries, and the limit is {_MOST_PAIRS:,}. Rows are samples")


def _as_they_are(columns: list[Column], first: int) -> list[Column]:
    return columns


def _computed(
    entry_of: Callable[..., pairwise.Entry],
    prepare: Callable[[list[Column], int], list[Any]],
    xs: list[Column],
    ys: list[Column],
    wanted: np.ndarray,
    settings: pairwise.Settings,
) -> np.ndarray:
    """Compute the wanted entries in tiles, and prepare each column once. Without `ys`, `xs` stand for them."""
    per_task = max(1, min(_ROWS_PER_TASK // max(len(xs[0].values), 1000), wanted.size // 32))
    across = min(wanted.shape[1], int(np.sqrt(per_task)))
    down = min(per_task // across, 64) if ys else across

    def prepared(columns: list[Column], step: int, first: int) -> dict[int, Any]:
        runs = {at: dask.delayed(columns[at : at + step], traverse=False) for at in range(0, len(columns), step)}
        return {at: dask.delayed(prepare)(run, first + at) for at, run in runs.items()}

    lefts, shared = prepared(xs, down, 0), dask.delayed([settings], traverse=False)[0]
    rights = prepared(ys, across, len(xs)) if ys else lefts
    tiles = [(slice(i, i + down), slice(j, j + across)) for i in lefts for j in rights]
    tiles = [tile for tile in tiles if wanted[tile].any()]
    tasks = [
        dask.delayed(pairwise.tile)(entry_of, lefts[i.start], rights[j.start], wanted[i, j], shared) for i, j in tiles
    ]
    with threadpool_limits(1):  # Dask's threads use the cores already.
        computed = dask.compute(*tasks)
    entries = pairwise.empty_entries(wanted.shape)
    for tile, found in zip(tiles, computed, strict=True):
        entries[tile] = found
    return entries


def _matrix(
    entries: np.ndarray,
    names: tuple[list[object], list[object]],
    columns: list[Column],
    unusable: dict[object, str],
    rows: int,
    dropped: dict[str, int],
    with_p_values: bool,
    is_symmetric: bool,
) -> InformationMatrix:
    """Label the entries, correct their p-values, and warn of those that are missing."""
    p_values = entries["p_value"]
    if with_p_values and (tested := np.isfinite(p_values)).any():
        p_values[tested] = stats.false_discovery_control(p_values[tested])
    if is_symmetric:
        entries = np.where(np.tri(len(entries), dtype=bool), entries.T, entries)
    refused = [(names[0][i], names[1][j], entries["reason"][i, j]) for i, j in np.argwhere(entries["reason"] != "")]
    withheld = {(row, column): why for row, column, why in refused if row not in unusable and column not in unusable}
    for name, why in unusable.items():
        warnings.warn(printable(f"the entries of column {name} are NaN, since it {why}"), stacklevel=3)
    if withheld:
        (row, column), why = next(iter(withheld.items()))
        missing = f"{len(withheld):,} of the entries are NaN, and `.assumptions.withheld` says why"
        warnings.warn(printable(f"{missing}. For {row} and {column}: {why}"), stacklevel=3)

    matrix = InformationMatrix(entries["nats"] / LN2, *names)
    matrix.p_values = pd.DataFrame(entries["p_value"], *names) if with_p_values else None
    matrix.assumptions = MatrixAssumptions(
        rows,
        {reason: count for reason, count in dropped.items() if count},
        {column.name: "label" if column.is_label else "number" for column in columns if column.name not in unusable},
        pd.DataFrame(entries["kind_of_rows"], *names),
        pd.DataFrame(entries["independent_rows"].round(), *names),
        unusable,
        withheld,
    )
    return matrix
