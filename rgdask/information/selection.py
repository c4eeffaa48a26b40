"""Which rows an estimate uses: the complete ones, each of them once, with those of a group together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgdask.errors import InputError, listed
from rgdask.information.columns import Column, coded
from rgdask.information.repeats import distinct_rows
from rgdask.information.rows import FEWEST_ROWS


@dataclass(frozen=True)
class Selection:
    rows: np.ndarray | slice
    groups: np.ndarray | None  # of those rows, numbered from 0
    dropped: dict[str, int]  # the number of other rows, by the reason


def select_rows(
    columns: Sequence[Column], groups: np.ndarray | None, offered: int, keep_copies: bool = False
) -> Selection:
    """Select among the rows of `columns`, which were drawn from `offered` rows. `groups` is NaN where unknown."""
    n = len(columns[0].values)
    is_complete = np.ones(n, bool) if groups is None else np.isfinite(groups)
    for column in columns:
        is_complete &= np.isfinite(column.values)
    rows = np.flatnonzero(is_complete)
    if len(rows) < FEWEST_ROWS:
        empty = [column.name for column in columns if not np.isfinite(column.values).any()]
        raise InputError(
            f"{len(rows)} complete rows are too few for an estimate, which needs {FEWEST_ROWS}. "
            + (f"These columns hold no value: {listed(empty)}" if empty else "Rows are samples")
        )
    dropped = {"not drawn": offered - n, "incomplete": n - len(rows)}
    if groups is not None and (groups := coded(groups[rows])).any():
        together = np.argsort(groups, kind="stable")
        return Selection(rows[together], groups[together], dropped)
    if not keep_copies:
        is_distinct = distinct_rows(columns if len(rows) == n else [column.at(rows) for column in columns])
        if FEWEST_ROWS <= (distinct := np.count_nonzero(is_distinct)) < len(rows):
            dropped["copies"], rows = len(rows) - int(distinct), rows[is_distinct]
    return Selection(slice(None) if len(rows) == n else rows, None, dropped)
