"""What an estimate assumed of the rows and the columns, for the user to check."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from rgdask.errors import listed, printable
from rgdask.information.columns import Column
from rgdask.information.rows import RowStructure


@dataclass(frozen=True, repr=False)
class Assumptions:
    """What an estimate assumed. It prints as one line.

    Attributes
    ----------
    rows : int
        The number of rows that were used.
    dropped : dict
        The number of other rows, by the reason: "incomplete", "copies" or "not drawn".
    structure : str
        "independent"; "sorted", for independent rows that were put in some order; "series"; or "groups".
    series : bool
        Whether the rows were taken for a series.
    window : int
        In a series, the number of rows on either side that a row was taken to depend on.
    groups : int
        The number of groups, or 0.
    independent_rows : int
        The number of independent rows that those used are worth.
    columns : dict
        "number" or "label", by the name of each column.
    """

    rows: int
    dropped: dict[str, int]
    structure: str
    window: int
    groups: int
    independent_rows: int
    columns: dict[object, str]

    @classmethod
    def of(cls, columns: Sequence[Column], rows: RowStructure, dropped: dict[str, int]) -> Self:
        return cls(
            rows.count,
            {reason: count for reason, count in dropped.items() if count},
            rows.kind,
            rows.window,
            0 if rows.groups is None else int(rows.groups[-1]) + 1,
            round(rows.independent),
            {column.name: "label" if column.is_label else "number" for column in columns},
        )

    @property
    def series(self) -> bool:
        return self.structure == "series"

    def __repr__(self) -> str:
        worth = f"worth {self.independent_rows:,} independent ones"
        rows = {
            "independent": f"{self.rows:,} independent rows",
            "sorted": f"{self.rows:,} rows, taken as independent but sorted",
            "series": f"{self.rows:,} rows of a series with a window of {self.window:,}, {worth}",
            "groups": f"{self.rows:,} rows in {self.groups:,} groups, {worth}",
        }
        parts = [rows[self.structure]]
        if self.dropped:
            parts.append("left out: " + listed(f"{count:,} {reason}" for reason, count in self.dropped.items()))
        labels = [name for name, kind in self.columns.items() if kind == "label"]
        parts.append(f"labels: {listed(labels, 5)}" if labels else "all columns are numbers")
        return printable("; ".join(parts))
