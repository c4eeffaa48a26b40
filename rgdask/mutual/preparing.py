"""From columns as they were given to groups that can be compared, or to the reason why they cannot."""

from collections.abc import Sequence

import numpy as np

from rgdask.errors import InputError, listed
from rgdask.information.infinite import is_continuous, linearly_dependent
from rgdask.information.repeats import distinct_rows
from rgdask.information.series import Series, check_series, column_memory, rows_per_independent
from rgdask.mutual.estimate import Rows
from rgdask.mutual.groups import Column, Group, groups_of
from rgdask.numerics import evenly

FEWEST_ROWS = 20
_MOST_JUDGED = 32  # columns of a group, for its memory


def prepared(parts: Sequence[Sequence[Column]], series: Series, seed: int) -> tuple[list[Group], Rows]:
    """x, y and the third group, which may be empty."""
    check_series(series)
    values = np.array([column.values for part in parts for column in part])
    complete = np.flatnonzero(np.isfinite(values).all(axis=0))
    if len(complete) < FEWEST_ROWS:
        empty = [column.name for part in parts for column in part if not np.isfinite(column.values).any()]
        raise InputError(
            f"{len(complete)} complete rows are too few for an estimate, which needs {FEWEST_ROWS}. "
            + (f"These columns hold no value: {listed(empty)}" if empty else "Rows are samples")
        )
    numbers = [not column.is_label for part in parts for column in part]
    distinct = complete[distinct_rows(values[:, complete], numbers)]
    kept = distinct if len(distinct) >= FEWEST_ROWS else complete
    x, y, given = _without_copies(groups_of([[column.at(kept) for column in part] for part in parts], seed))
    if not (x and y):
        return [x, y, given], Rows(len(kept), seed)
    _refuse_linear(x, y, given)
    return [x, y, given], Rows(len(kept), seed, _spacing(x, y, series))


def _without_copies(groups: list[Group]) -> list[Group]:
    """A monotone map of an earlier column of the group, or of the third, adds nothing."""
    x, y, given = groups
    of_x, of_y, known = ({own.ranks.tobytes(): at for at, own in reversed(list(enumerate(g.ranked)))} for g in groups)
    for ranks in of_x.keys() & of_y.keys() - known.keys():
        first, second = x.columns[of_x[ranks]], y.columns[of_y[ranks]]
        if not (first.is_label or second.is_label) and is_continuous(first.values):
            raise InputError(
                f"column {first.name} of x and column {second.name} of y are copies or monotone functions of one "
                "another, so their information is infinite. Drop one of them"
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


def _spacing(x: Group, y: Group, series: Series) -> int:
    """The rows that make one independent row. Chance links two groups only if both have a memory."""
    if not series:
        return 1
    sides = [own.features[evenly(len(own.features), _MOST_JUDGED)] for own in (x, y)]
    for at, other in enumerate((y, x)):
        # What follows a design, such as labels in blocks or by turns, is no memory of its own.
        if not other.numbers and other.classes is not None and other.classes.max() < other.rows // 5:
            means = np.array([np.bincount(other.classes, own) for own in sides[at]]) / np.bincount(other.classes)
            sides[at] = sides[at] - means[:, other.classes]
            break
    memory = min(max(map(column_memory, side)) for side in sides)
    if memory == 1 or (series == "auto" and x.numbers and y.numbers and rows_per_independent(np.vstack(sides)) == 1):
        return 1
    # In a short series the tail of the autocorrelation is mostly noise, so a refusal goes by its head.
    if min(max(column_memory(own, 0.5) for own in side) for side in sides) > (most := x.rows // FEWEST_ROWS):
        raise InputError(
            f"neighbouring rows are dependent, as in a slow series: about {memory:,} rows make one independent row, "
            f"which leaves {x.rows // memory} of the {FEWEST_ROWS} that are needed. Use a longer series, or one whose "
            "slow drift is filtered out. If the rows are independent and only ordered, pass series=False"
        )
    return min(memory, most)
