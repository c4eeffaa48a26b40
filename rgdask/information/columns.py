"""One column of a table, as every estimate of information sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.information.autocorrelation import autocorrelation
from rgdask.information.infinite import monotone
from rgdask.numerics import stream

MOST_COARSE_LEVELS = 32  # Numbers with no more distinct values are also tried as labels.
ROWS_PER_CLASS = 5  # Classes that are smaller on average say too little about their own mean.


@dataclass(frozen=True, eq=False)
class Column:
    """A column of numbers or of labels. Labels are coded from 0, and a missing value is NaN."""

    name: object
    values: np.ndarray
    is_label: bool = False

    def at(self, rows: np.ndarray | slice) -> "Column":
        """Return the column at these rows, none of which may be missing. Labels are coded anew."""
        if isinstance(rows, slice) and rows == slice(None):
            return self
        values = self.values[rows]
        return Column(self.name, coded(values).astype(float) if self.is_label else values, self.is_label)

    @cached_property
    def as_numbers(self) -> np.ndarray:
        """Return the values, with labels in a random order, since their codes rise with the row."""
        if not self.is_label:
            return self.values
        codes = self.values.astype(int)
        return np.asarray(stream(0, "labels").random(codes.max() + 1)[codes])

    @cached_property
    def autocorrelation(self) -> np.ndarray:
        """Return the autocorrelation from lag 1 for as long as it stands out from noise. It is often empty."""
        return autocorrelation(self.as_numbers)

    @cached_property
    def classes(self) -> np.ndarray | None:
        """Return each row's class if the rows may have been arranged by this column, and otherwise None.

        That holds for labels, for a sorted column, and for a few values that take turns, as in a design.
        """
        glance = self.values[:: len(self.values) // 256 + 1]
        if not (self.is_label or monotone(glance) or len(np.unique(glance)) <= MOST_COARSE_LEVELS):
            return None  # This spares most columns a sort.
        codes = coded(self.values)
        count, runs = codes.max() + 1, 1 + np.count_nonzero(np.diff(codes))
        may_arrange = self.is_label or monotone(self.values) or count <= min(MOST_COARSE_LEVELS, runs / 2)
        return codes if may_arrange and count <= len(codes) // ROWS_PER_CLASS else None


def coded(values: np.ndarray) -> np.ndarray:
    """Number the distinct values from 0, in the order in which they first occur."""
    _, first_rows, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.asarray(first_rows.argsort().argsort()[codes])


def columns_of(x: np.ndarray, names: Sequence[object] | None = None) -> list[Column]:
    """Return the components of a (component, vector) array as columns of numbers."""
    return [Column(name, values) for name, values in zip(names or range(len(x)), x, strict=True)]
