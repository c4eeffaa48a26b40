"""From columns as they were given to groups that can be compared, or to the reason why they cannot."""

from collections.abc import Sequence

import numpy as np

from rgdask.errors import InputError, listed
from rgdask.information.infinite import is_continuous, linearly_dependent
from rgdask.information.repeats import distinct_rows
from rgdask.information.series import Series, check_series
from rgdask.mutual.estimate import FEWEST_ROWS, Rows
from rgdask.mutual.groups import Column, Group, groups_of
from rgdask.mutual.memory import rows_of
from rgdask.numerics import evenly


def prepared(parts: Sequence[Sequence[Column]], series: Series, seed: int) -> tuple[list[Group], Rows]:
    """x, y and the third group, which may be empty."""
    check_series(series)
    columns = [column for part in parts for column in part]
    complete = np.flatnonzero(np.all([np.isfinite(column.values) for column in columns], axis=0))
    if len(complete) < FEWEST_ROWS:
        empty = [column.name for column in columns if not np.isfinite(column.values).any()]
        raise InputError(
            f"{len(complete)} complete rows are too few for an estimate, which needs {FEWEST_ROWS}. "
            + (f"These columns hold no value: {listed(empty)}" if empty else "Rows are samples")
        )
    kept = complete[once_each(columns, complete)]
    x, y, given = _without_copies(groups_of([[column.at(kept) for column in part] for part in parts], seed))
    if not (x and y):
        return [x, y, given], Rows(len(kept), seed)
    _refuse_linear(x, y, given)
    return [x, y, given], rows_of(x, y, given, series, seed)


def once_each(columns: Sequence[Column], rows: np.ndarray | slice = slice(None)) -> np.ndarray | slice:
    """Those of these rows that are no copies."""
    distinct = distinct_rows(*([own.values[rows] for own in columns if own.is_label == are] for are in (False, True)))
    return distinct if FEWEST_ROWS <= distinct.sum() < len(distinct) else slice(None)


def are_copies(x: Group, y: Group) -> bool:
    """Whether two single columns are continuous and monotone maps of each other, so that they share infinitely much."""
    (a,), (b,) = x.ranked, y.ranked
    if x.has_labels or y.has_labels or a.levels != b.levels:
        return False
    same_order = np.array_equal(a.ranks, b.ranks) or np.array_equal(a.ranks, -b.ranks)
    return same_order and is_continuous(x.columns[0].values)


def _without_copies(groups: list[Group]) -> list[Group]:
    """A monotone map of an earlier column of the group, or of the third, adds nothing."""
    x, y, given = groups
    of_x, of_y, known = ({own.ranks.tobytes(): at for at, own in reversed(list(enumerate(g.ranked)))} for g in groups)
    for ranks in of_x.keys() & of_y.keys() - known.keys():
        first, second = x.only([of_x[ranks]]), y.only([of_y[ranks]])
        if are_copies(first, second):
            raise InputError(
                f"column {first.columns[0].name} of x and column {second.columns[0].name} of y are copies or "
                "monotone functions of one another, so their information is infinite. Drop one of them"
            )
    return [
        *(g.only(sorted(at for ranks, at in own.items() if ranks not in known)) for g, own in ((x, of_x), (y, of_y))),
        given.only(sorted(known.values())),
    ]


def _refuse_linear(x: Group, y: Group, given: Group) -> None:
    def spare(group: Group) -> tuple[list[int], int]:
        few = evenly(x.rows, max(2000, 4 * len(group)))
        return linearly_dependent(np.reshape([own.values[few] for own in group.numbers.columns], (-1, len(few))))

    involved, count = spare(whole := x + y + given)
    if count and count + spare(given)[1] > spare(x + given)[1] + spare(y + given)[1]:
        numbers = [whole.numbers.columns[at] for at in involved]
        names = [sorted(str(own.name) for own in numbers if any(own is other for other in g.columns)) for g in (x, y)]
        raise InputError(
            f"column(s) {listed(names[0])} of x and {listed(names[1])} of y are linear combinations of one another"
            f"{' and the third group' * bool(given)}, so their information is infinite. Drop one of them"
        )
