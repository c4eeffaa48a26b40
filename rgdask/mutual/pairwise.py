"""The entries of a matrix of information. Each column is ranked once, for all the pairs that can use all its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rgdask.errors import InputError
from rgdask.information.columns import Column
from rgdask.information.copula import rank_column, with_ties_broken
from rgdask.information.knn import mean_of
from rgdask.information.memory import Series, describe_rows
from rgdask.information.rows import RowStructure
from rgdask.information.selection import Selection, select_rows
from rgdask.mutual.choice import quick_information
from rgdask.mutual.column_sets import ColumnSet
from rgdask.mutual.lags import Lags
from rgdask.mutual.question import Question, are_copies


class Entry(NamedTuple):
    nats: float = np.nan
    p_value: float = np.nan
    kind_of_rows: str = ""
    independent_rows: float = np.nan
    reason: str = ""  # why there is no estimate


@dataclass(frozen=True)
class Settings:
    """What every pair of a matrix has in common."""

    given: Sequence[Column]
    groups: np.ndarray | None
    series: Series
    permutations: int  # 0 if no p-values are wanted
    seed: int
    lags: Lags | None = None  # for transfer entropy


def ranked_once(columns: Sequence[Column], first: int, seed: int) -> list[ColumnSet]:
    """Make a set of each column, which is ranked if it is complete. `first` is the place of the first among all."""
    return [
        _alone(column, seed, place) if np.isfinite(column.values).all() else ColumnSet([column], [])
        for place, column in enumerate(columns, first)
    ]


def pair_entry(x: ColumnSet, y: ColumnSet, settings: Settings) -> Entry:
    """Measure the mutual information of two single columns."""
    columns, seed = [*x.columns, *y.columns], settings.seed
    if settings.given:
        return _conditional_entry([x.columns, y.columns, settings.given], settings)
    groups = settings.groups
    is_untied = any(side.ranked and side.ranked[0].levels == side.rows for side in (x, y))  # So no row is a copy.
    if not (x.ranked and y.ranked and is_untied and groups is None):
        selection = select_rows(columns, groups, x.rows)
        groups = selection.groups
        if not isinstance(selection.rows, slice):
            x, y = (_alone(column.at(selection.rows), seed, place) for place, column in enumerate(columns))
    rows = describe_rows([x.columns, y.columns], settings.series, seed, groups=groups)
    if min(x.ranked[0].levels, y.ranked[0].levels) < 2:
        return _entry(0.0, 1.0, rows)
    rows.check()
    if are_copies(x, y):
        return _entry(np.inf, 0.0, rows)
    estimate, p_value = quick_information(x, y, rows), np.nan
    if settings.permutations:
        question = Question.of([x.columns, y.columns, []], Selection(slice(None), groups, {}), settings.series, seed)
        p_value = question.p_value(estimate, settings.permutations)
    return _entry(mean_of(estimate.terms, rows), p_value, rows)


def transfer_entry(source: Column, target: Column, settings: Settings) -> Entry:
    """Measure the transfer entropy between two single columns."""
    assert settings.lags is not None
    return _conditional_entry(settings.lags.parts([source], [target], settings.given), settings)


def tile(
    entry_of: Callable[..., Entry], xs: Sequence[object], ys: Sequence[object], wanted: np.ndarray, settings: Settings
) -> np.ndarray:
    """Return the entries that `wanted` marks. A pair that cannot be measured gets the reason."""
    entries = empty_entries(wanted.shape)
    for row, column in np.argwhere(wanted):
        try:
            entries[row, column] = entry_of(xs[row], ys[column], settings)
        except InputError as error:
            entries[row, column] = Entry(reason=str(error))
    return entries


def empty_entries(shape: tuple[int, ...]) -> np.ndarray:
    """Return a record array with the fields of `Entry`."""
    fields = [(name, object if isinstance(default, str) else float) for name, default in Entry._field_defaults.items()]
    return np.full(shape, np.array(Entry(), fields))


def _conditional_entry(parts: Sequence[Sequence[Column]], settings: Settings) -> Entry:
    columns = [column for part in parts for column in part]
    selection = select_rows(columns, settings.groups, len(columns[0].values))
    question = Question.of(parts, selection, settings.series, settings.seed)
    estimate = question.estimate()
    p_value = question.p_value(estimate, settings.permutations) if settings.permutations else np.nan
    return _entry(estimate.credited, p_value, question.rows)


def _entry(nats: float, p_value: float, rows: RowStructure) -> Entry:
    return Entry(nats, p_value, rows.kind, rows.independent)


def _alone(column: Column, seed: int, place: int) -> ColumnSet:
    return ColumnSet([column], [with_ties_broken(rank_column(column.values), seed, place)])
