"""The information of many pairs of columns, each of which is ranked once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rgdask.information.copula import Ranked, rank_column, with_ties_broken
from rgdask.information.pairs import pair_terms
from rgdask.information.series import Series, column_memory
from rgdask.mutual.estimate import FEWEST_ROWS
from rgdask.mutual.groups import Column, Group
from rgdask.mutual.memory import TooSlowError, rows_of
from rgdask.mutual.neighbours import K, knn, label_terms
from rgdask.mutual.preparing import are_copies, once_each
from rgdask.mutual.table import table, table_terms
from rgdask.numerics import LN2


@dataclass(frozen=True)
class Ready:
    """A column, and what every pair with it needs of the rows that it has."""

    column: Column
    present: np.ndarray | None  # if some are missing
    ranked: Ranked | None
    is_slow: bool


def made_ready(columns: Sequence[Column], first: int, series: Series, seed: int) -> list[Ready]:
    """`first` is the place of the first among all columns."""
    found = []
    for place, column in enumerate(columns, first):
        present = np.isfinite(column.values)
        values = column.values if present.all() else column.values[present]
        ranked = with_ties_broken(rank_column(values), seed, place) if len(values) >= FEWEST_ROWS else None
        is_slow = bool(series and ranked and column_memory(values) > 1)
        found.append(Ready(column, None if present.all() else present, ranked, is_slow))
    return found


class Tile(NamedTuple):
    nats: np.ndarray
    too_slow: np.ndarray  # which are NaN because too few rows are independent


def tile(xs: Sequence[Ready], ys: Sequence[Ready] | None, series: Series, seed: int) -> Tile:
    """Without `ys`, of `xs` with each other, and NaN on the diagonal."""
    nats = np.full((len(xs), len(ys or xs)), np.nan)
    too_slow = np.zeros(nats.shape, bool)
    for row, column in np.ndindex(nats.shape):
        if ys or row < column:
            at = (row, column) if ys else ([row, column], [column, row])
            try:
                nats[at] = _pair(xs[row], (ys or xs)[column], series, seed)
            except TooSlowError:
                too_slow[at] = True
    return Tile(nats, too_slow)


def _pair(x: Ready, y: Ready, series: Series, seed: int) -> float:
    both = np.isfinite(x.column.values + y.column.values) if x.present is not None or y.present is not None else None
    if x.ranked is None or y.ranked is None or (both is not None and both.sum() < FEWEST_ROWS):
        return np.nan
    a, b = _alone(x.column, x.ranked, x.present, both), _alone(y.column, y.ranked, y.present, both)
    if min(a.ranked[0].levels, b.ranked[0].levels) < 2:
        return 0.0
    if are_copies(a, b):
        return np.inf
    if x.is_slow and y.is_slow:
        distinct = _once_each(a, b)
        if (rows := rows_of(*distinct, Group([], []), series, seed)).spacing > 1:
            return (table(*distinct, rows) if a.has_labels and b.has_labels else knn(*distinct, rows)).nats  # type: ignore[union-attr]
    labels = [own.columns[0].values.astype(int) for own in (a, b) if own.has_labels]
    if len(labels) == 2:
        return float(table_terms(*labels).mean())
    if labels:
        return float(label_terms((b if a.has_labels else a).ranked[0], labels[0]).mean())
    return float((pair_terms(a.ranked[0], b.ranked[0], K) * LN2).mean())


def _alone(column: Column, ranked: Ranked, present: np.ndarray | None, wanted: np.ndarray | None) -> Group:
    """The column at the rows that are wanted, as a group."""
    return Group([column if wanted is None else column.at(wanted)], [_among(ranked, present, wanted)])


def _once_each(x: Group, y: Group) -> tuple[Group, Group]:
    if isinstance(kept := once_each([*x.columns, *y.columns]), slice):
        return x, y
    return _alone(x.columns[0], x.ranked[0], None, kept), _alone(y.columns[0], y.ranked[0], None, kept)


def _among(ranked: Ranked, present: np.ndarray | None, wanted: np.ndarray | None) -> Ranked:
    """Of the rows that are wanted, without sorting again."""
    if wanted is None or (kept := wanted if present is None else wanted[present]).all():
        return ranked
    in_order = kept[ranked.order]
    ends = np.unique(np.cumsum(in_order)[ranked.ends - 1]).astype(np.int32)
    ends, order = ends[ends > 0], (np.cumsum(kept) - 1)[ranked.order[in_order]]
    return replace(ranked, ends=ends, order=order)
