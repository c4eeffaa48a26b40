"""One question about two sets of columns: from the columns as they were given to an estimate and a p-value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rgdask.errors import InputError, listed
from rgdask.information.columns import MOST_COARSE_LEVELS, Column
from rgdask.information.copula import rank_column
from rgdask.information.estimate import Estimate
from rgdask.information.infinite import is_continuous, linearly_dependent
from rgdask.information.memory import Series, describe_rows
from rgdask.information.rows import RowStructure
from rgdask.information.selection import Selection
from rgdask.mutual.choice import information
from rgdask.mutual.column_sets import ColumnSet, in_order, sets_of
from rgdask.mutual.conditional import conditional_information
from rgdask.mutual.regression import Regression
from rgdask.mutual.testing import permutation_p_value
from rgdask.numerics import evenly, stream

# The estimate is the best of about ten, and the permutations are heard beside it. Both must be paid for.
_PRICE_OF_EVIDENCE = 100


@dataclass(frozen=True)
class Question:
    """What x and y share, given a third set of columns, which may be empty."""

    x: ColumnSet
    y: ColumnSet
    given: ColumnSet
    rows: RowStructure
    order: np.ndarray  # in which the test takes the rows: as they were given, unless that order is known to be sorted

    @classmethod
    def of(cls, parts: Sequence[Sequence[Column]], selection: Selection, series: Series, seed: int) -> Self:
        """Prepare the selected rows of x, y and `given`, or refuse them."""
        parts = [[column.at(selection.rows) for column in part] for part in parts]
        rows = describe_rows(parts[:2], series, seed, parts[2], selection.groups)
        order = np.arange(rows.count)
        if not rows.are_dependent:
            shuffled = _shuffled_alike([column for part in parts for column in part], seed)
            parts = [[column.at(shuffled) for column in part] for part in parts]
            if rows.kind == "independent" or rows.as_series:
                order = np.argsort(shuffled)
        x, y, given = _without_copies(sets_of(parts, seed))
        if x and y:  # A constant shares no information, however few the rows are.
            rows.check()
            _refuse_linear(x, y, given)
            x, y = in_order(x, y)
        return cls(x, y, given, rows, order)

    @cached_property
    def _regression(self) -> Regression | None:
        return Regression(self.x, self.y, self.given, self.rows) if self.given else None

    @property
    def _has_nothing_to_share(self) -> bool:
        return not (self.x and self.y) or bool(self._regression and self._regression.leaves_no_noise)

    def estimate(self, method: str = "auto") -> Estimate:
        if self._has_nothing_to_share:
            return Estimate("constant", np.zeros(self.rows.count))
        if self._regression:
            return conditional_information(self._regression, method)
        return information(self.x, self.y, self.rows, method)

    def p_value(self, estimate: Estimate, permutations: int) -> float:
        """Return the smaller of the permutations' p-value and that of the estimate, which is evidence by itself."""
        if self._has_nothing_to_share:
            return 1.0
        evidence = estimate.p_value()
        if as_series := self.rows.as_series:  # Rows that seem sorted may be a series, and the test holds either way.
            evidence = max(evidence, float(np.exp(-estimate.credited * as_series.independent)))
        evidence *= _PRICE_OF_EVIDENCE
        if evidence <= 1 / (permutations + 1):  # No permutations could give less.
            return evidence
        return min(evidence, permutation_p_value(self.x, self.y, self.rows, self.order, permutations, self._regression))


def _shuffled_alike(columns: Sequence[Column], seed: int) -> np.ndarray:
    """Return a random order of the rows that follows from their contents, so that the given order changes nothing."""
    n = len(columns[0].values)
    random_numbers, keys = stream(seed, "rows").integers(2**40, size=(2, n + 1)), np.zeros(n, np.int64)
    for column in columns:
        # Neither the names of classes nor a monotone map changes how often a value occurs, or its distance in ranks.
        ranked = rank_column(column.values)
        sizes = np.diff(ranked.ends, prepend=0)
        keys[ranked.order] += random_numbers[0, np.repeat(sizes, sizes)]
        if not column.is_label and ranked.levels > MOST_COARSE_LEVELS:
            keys += random_numbers[1, np.abs(ranked.ranks)]
    tie_breakers = [column.values for column in sorted(columns, key=lambda column: not column.is_label)[-8:]]
    return np.asarray(np.lexsort([*tie_breakers, keys])[stream(seed, "order").permutation(n)])


def are_copies(x: ColumnSet, y: ColumnSet) -> bool:
    """Return whether two single columns are continuous and monotone maps of each other."""
    (a,), (b,) = x.ranked, y.ranked
    if x.has_labels or y.has_labels or a.levels != b.levels:
        return False
    same_order = np.array_equal(a.ranks, b.ranks) or np.array_equal(a.ranks, -b.ranks)
    return same_order and is_continuous(x.columns[0].values)


def _without_copies(sets: list[ColumnSet]) -> list[ColumnSet]:
    """Drop each column that is a monotone map of an earlier one of its set, or of one that is given."""

    def first_with_ranks(columns: ColumnSet) -> dict[bytes, int]:
        return {ranked.ranks.tobytes(): at for at, ranked in reversed(list(enumerate(columns.ranked)))}

    x, y, given = sets
    in_x, in_y, in_given = map(first_with_ranks, sets)
    for ranks in in_x.keys() & in_y.keys() - in_given.keys():
        first, second = x.only([in_x[ranks]]), y.only([in_y[ranks]])
        if are_copies(first, second):
            raise InputError(
                f"column {first.columns[0].name} and column {second.columns[0].name} are copies or "
                "monotone functions of one another, so their information is infinite. Leave one of them out"
            )
    x = x.only(sorted(at for ranks, at in in_x.items() if ranks not in in_given))
    y = y.only(sorted(at for ranks, at in in_y.items() if ranks not in in_given))
    return [x, y, given.only(sorted(in_given.values()))]


def _refuse_linear(x: ColumnSet, y: ColumnSet, given: ColumnSet) -> None:
    """Refuse a linear relation that joins x to y, and so holds in neither of them alone."""

    def relations(columns: ColumnSet) -> tuple[list[int], int]:
        few = evenly(x.rows, max(2000, 4 * len(columns)))
        values = [column.values[few] for column in columns.numbers.columns]
        return linearly_dependent(np.reshape(values, (-1, len(few))))

    whole = x + y + given
    involved, count = relations(whole)
    if count and count + relations(given)[1] > relations(x + given)[1] + relations(y + given)[1]:
        names = sorted(str(whole.numbers.columns[at].name) for at in involved)
        raise InputError(
            f"columns {listed(names)} are linear combinations of one another, so the information between x and y is "
            "infinite. Drop one of them"
        )
