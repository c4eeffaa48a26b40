"""What is known of a table's columns, and how those that hold no data are told in any format.

A corpus stores every column, with NaN where a cell is no number. Which are studied is decided later, so one store
serves any `corpus.columns`, and a column that is not studied can hold anything.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from rgdask.corpus.readers.base import STRIP_VALUES, Header

FIRST_ROWS = 256  # that are looked at for a time or an index
_FEWEST_ROWS_TO_JUDGE = 20  # with fewer, a measurement could pass for a time or a total by chance
WIDEST_LOOKED_AT = 2**15  # a wider table is transposed, and will be refused
# A clock's steps are uneven from rounding, jitter and weekends, but those over ten rows are not. A population that
# grows from quarter to quarter varies by 14%, and a sorted sample by 20%.
_STEP_ROWS, _EVEN_WITHIN = 10, 0.02
_TOTAL_WITHIN = 0.01  # of the sum, since cells may have been rounded after they were added


@dataclass(frozen=True)
class TableColumns:
    """The lists of integers are positions. The other lists have an entry for each column, or are empty."""

    names: list[str] = field(default_factory=list)
    spare: list[int] = field(default_factory=list)  # text, empty, or lists of several lengths
    clocks: list[int] = field(default_factory=list)  # a time or an index
    triggers: list[int] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # why a column cannot be studied, or ""
    units: list[str] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)  # in Hz. A slower signal ends early, and NaN follows it
    has_totals: bool = False  # in a last row, which is not stored

    def as_text(self) -> str:
        """Return it as a header and a corpus store keep it."""
        stated = {name: value for name, value in vars(self).items() if value}
        return json.dumps(stated) if stated else ""

    @classmethod
    def from_text(cls, text: str) -> "TableColumns":
        stated = json.loads(text or "{}")
        return cls(**{name: value for name, value in stated.items() if name in cls.__dataclass_fields__})


def rows_at_once(header: Header) -> int:
    return max(1, STRIP_VALUES // header.columns)


def clocks_among(first_rows: np.ndarray) -> list[int]:
    """Return the positions of the columns that rise, or fall, by even steps."""
    if len(first_rows) < _FEWEST_ROWS_TO_JUDGE:
        return []
    rows = first_rows[:-1].astype(float)  # the last may be one of totals
    with np.errstate(invalid="ignore"):
        steps = rows[_STEP_ROWS:] - rows[:-_STEP_ROWS]
        typical = np.sort(steps, axis=0)[len(steps) // 2]  # NaN sorts last, so a few empty cells do no harm
        is_monotone = ~(np.diff(rows, axis=0) * np.sign(typical) <= 0).any(axis=0)
        is_even = np.mean(np.abs(steps - typical) <= _EVEN_WITHIN * np.abs(typical), axis=0) >= 0.5
    return np.flatnonzero(is_monotone & is_even).tolist()  # type: ignore[no-any-return]


def scanned(header: Header, strips: Iterable[np.ndarray], may_end_in_blanks: bool = False) -> Header:
    """Return the header with what only all the rows can tell: their number, empty columns, and a row of totals."""
    rows, sums, is_filled = 0, np.zeros(header.columns), np.zeros(header.columns, bool)
    last, ends = np.full(header.columns, np.nan), [0, 0]  # the last row that has a number, and where the last two end
    for strip in strips:
        is_number = np.isfinite(strip)
        if len(with_numbers := np.flatnonzero(is_number.any(axis=1))):
            last, ends = strip[with_numbers[-1]].astype(float), [*ends, *(rows + with_numbers[-2:] + 1).tolist()][-2:]
        rows += len(strip)
        sums += np.sum(strip, axis=0, where=is_number, dtype=float)
        is_filled |= is_number.any(axis=0)
    columns = TableColumns.from_text(header.names)
    last[columns.clocks] = np.nan
    has_totals = rows >= _FEWEST_ROWS_TO_JUDGE and _are_totals(last, sums - np.nan_to_num(last, posinf=0, neginf=0))
    spare = [at for at in np.flatnonzero(~is_filled).tolist() if not (columns.faults and columns.faults[at])]
    columns = replace(columns, spare=sorted({*columns.spare, *spare}), has_totals=has_totals)
    if has_totals or (may_end_in_blanks and ends[1]):
        rows = ends[0] if has_totals else ends[1]
    return replace(header, rows=rows, names=columns.as_text())


def _are_totals(row: np.ndarray, sums_above: np.ndarray) -> bool:
    """Return whether most of a row's numbers are the sums of their columns."""
    telling = np.isfinite(row) & (sums_above != 0)
    matching = np.abs(row - sums_above)[telling] <= _TOTAL_WITHIN * np.abs(sums_above[telling])
    return bool(2 * matching.sum() > len(matching))
