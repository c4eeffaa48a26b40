"""Vectors from delimited text. The first rows tell the header and the columns of numbers, and the rest is streamed."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import IO, Any

import numpy as np

from rgdask.corpus.readers.base import Header
from rgdask.corpus.readers.excerpts import size_of
from rgdask.corpus.readers.tables.columns import FIRST_ROWS, TableColumns, clocks_among, rows_at_once, scanned
from rgdask.corpus.readers.text_tables import TextTable, parsed
from rgdask.storage.reading import opened

_HEAD_BYTES = 2**18
_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A", "null", "NULL", "None"]
# Digits may be grouped by threes, or as in India. A date or a time, such as 18.00.00, is no number.
_DIGITS = r"(\d+|\d{1,3}([.,'’\s]\d{3})+|\d{1,2}(,\d\d)+,\d{3})([.,]\d*)?|[.,]\d+"
_NUMERIC = re.compile(rf"[-+−(]?[$€£]?\s*({_DIGITS})([eE][-+]?\d+)?\s*[%$€£)]?|[-+]?[iI]nf")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class _Layout:
    text: TextTable
    first: int  # the first row of numbers
    names: list[str]
    numeric: list[int]  # the columns that hold variables
    decimal: str


def _head(file: IO[bytes]) -> TextTable:
    content = file.read(_HEAD_BYTES)
    if len(content) < _HEAD_BYTES:
        return parsed(content)
    if max(content.count(b"\n"), content.count(b"\r")) < 3:
        raise ValueError("its rows are far longer than a vector can be, so it looks transposed. Rows are samples")
    end = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
    return parsed(content[: end + end % 2 * (content[end : end + 1] == b"\0")])  # at a whole character of UTF-16


def _layout(file: IO[bytes]) -> _Layout:
    text = _head(file)
    rows = [row for row in text.rows if any(row)]
    width = max((at + 1 for row in rows[len(rows) // 8 :] for at, cell in enumerate(row) if cell), default=0)
    if not (numeric := [at for at in range(width) if _holds_numbers(_column(rows[len(rows) // 8 :], at))]):
        raise ValueError("it has no column of numbers")
    of_numbers = (at for at, row in enumerate(rows) if _holds_numbers([row[k] for k in numeric if k < len(row)], 0))
    start = next(of_numbers, 0)
    header = _header(rows[:start], width)
    if not header and len(rows) > start + 1 and _is_header_of_numbers(rows[start], rows[start + 1 :]):
        header, start = rows[start], start + 1
    header = [""] * (len(header) == width - 1 > 0) + header  # as R writes its row names
    width = max([width, *(at + 1 for at, name in enumerate(header) if name)])
    names = [header[at] if at < len(header) and header[at] else str(at) for at in range(width)]
    columns = [_column(rows[start:], at) for at in range(width)]
    index_columns = len(
        list(takewhile(lambda name: re.fullmatch(r"(Unnamed: \d+)?", name), header))
    )  # as pandas writes
    numeric = [at for at in range(index_columns, width) if not columns[at] or _holds_numbers(columns[at])]
    first = [at for at, row in enumerate(text.rows) if any(row)][start]
    return _Layout(text, first, names, numeric, _decimal_mark([columns[at] for at in numeric]))


def _decimal_mark(columns: list[list[str]]) -> str:
    """Return the mark that most columns have. A comma that could as well part thousands counts for nothing."""
    commas = sum(any("," in cell and not _MAY_BE_THOUSANDS.fullmatch(cell) for cell in cells) for cells in columns)
    return "," if commas > sum(any("." in cell for cell in cells) for cells in columns) else "."


def _column(rows: list[list[str]], at: int) -> list[str]:
    return [row[at] for row in rows if at < len(row) and row[at] not in _MISSING]


def _is_number(cell: str) -> bool:
    """Return whether it is meant as one. It is then refused if it is not plain, and never passed over as text."""
    return bool(_NUMERIC.fullmatch(cell))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _holds_numbers(cells: list[str], lead: int = 1) -> bool:
    """Whether its numbers outnumber its texts by `lead`."""
    known = [cell for cell in cells if cell not in _MISSING]
    return bool(known) and 2 * sum(map(_is_number, known)) >= len(known) + lead


def _header(above: list[list[str]], width: int) -> list[str]:
    """Return the row that names the columns, or an empty list if there is none.

    Several full rows may stand just above the numbers, such as names and then units. The first that is not a comment
    is taken, or the last if all are comments.
    """
    bare = [[row[0].removeprefix("# "), *row[1:]] if row[0] != "#" or len(row) == width else row[1:] for row in above]

    def is_full(at: int) -> bool:
        unnamed_indexes = len(list(takewhile(lambda name: not name, bare[at])))  # as pandas writes them
        may_lack = max(unnamed_indexes, 1 if width > 2 else 0)
        return any(bare[at]) and sum(map(bool, bare[at])) >= width - may_lack

    full = list(takewhile(is_full, reversed(range(len(bare)))))
    return bare[min((at for at in full if not above[at][0].startswith("# ")), default=full[0])] if full else []


def _is_header_of_numbers(row: list[str], later: list[list[str]]) -> bool:
    """Such as wavelengths, or the positions that pandas writes: numbers in order, and unlike those below them."""
    for at, word in enumerate(row):  # a word above dates or times, which all have digits
        column = _column(later[:200], at)
        if word not in _MISSING and not _has_digit(word) and column and all(map(_has_digit, column)):
            return not _holds_numbers(column)
    skipped = not _is_number(row[0])
    cells = [[cell.replace(",", ".") or "nan" for cell in line[skipped:]] for line in [row, *later[:200]]]
    try:
        labels, *body = np.array(cells, float)
    except ValueError:
        return False
    steps, below = np.diff(labels), np.array(body)
    if not len(steps) or not ((steps > 0).all() or (steps < 0).all()):
        return False
    if (labels == np.arange(len(labels))).all() or (skipped and _is_number(later[0][0])):  # as in time,1,2,3
        return True
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    far = np.abs(labels - (low + high) / 2) > 0.75 * (high - low)
    alone_whole = not (labels % 1).any() and np.nanmean(below % 1 > 0) > 0.9
    even = np.ptp(steps) < 1e-9 and abs(steps[0]) > 1
    return bool(alone_whole or (len(labels) > 2 and (even or (len(below) >= 20 and far.mean() > 0.5))))


def probe(url: str) -> list[Header]:
    with opened(url) as file:
        layout = _layout(file)
        rows = len(layout.text.rows) * max(1, size_of(file) // _HEAD_BYTES)
    first_rows = [row for row in layout.text.rows[layout.first :] if any(row)][:FIRST_ROWS]
    values = np.full((len(first_rows), len(layout.names)), np.nan)
    for at in layout.numeric:
        values[:, at] = _numbers(enumerate(row[at] if at < len(row) else "" for row in first_rows), layout, at, {})
    spare = [at for at in range(len(layout.names)) if at not in layout.numeric]
    columns = TableColumns(layout.names, spare, clocks_among(values))
    return [Header(rows, len(layout.names), wide=True, names=columns.as_text())]


def read(url: str, header: Header) -> Iterator[np.ndarray]:
    return _strips(url, header, {})


def scan(url: str, header: Header) -> Header:
    faults: dict[int, str] = {}
    header = scanned(header, _strips(url, header, faults), may_end_in_blanks=True)
    if not faults:
        return header
    columns = TableColumns.from_text(header.names)
    by_column = [faults.get(at, "") for at in range(header.columns)]
    spare = [at for at in columns.spare if at not in faults]
    return replace(header, names=replace(columns, spare=spare, faults=by_column).as_text())


def _strips(url: str, header: Header, faults: dict[int, str]) -> Iterator[np.ndarray]:
    """Yield the numbers. A cell that is none becomes NaN, and its column's first is entered in `faults`."""
    import pandas as pd

    with opened(url) as file:
        layout = _layout(file)
        file.seek(0)
        text, width = layout.text, len(layout.names)
        blank = [[], [""]] if width > 1 else [[]]  # the second is a line of spaces
        has_blank_lines = any(row in blank and any(after) for row, after in pairwise(text.rows[layout.first :]))
        frames = pd.read_csv(
            io.TextIOWrapper(file, text.encoding, "replace"),  # which takes any line end
            sep=r"\s+" if text.delimiter == " " else text.delimiter,
            quoting=csv.QUOTE_MINIMAL if text.is_quoted else csv.QUOTE_NONE,
            decimal=layout.decimal,
            names=range(max(width, *map(len, text.rows[layout.first :]))),
            skiprows=layout.first,
            skip_blank_lines=False,
            skipinitialspace=True,
            na_values=_MISSING,
            low_memory=False,
            chunksize=rows_at_once(header),
        )
        for frame in frames:
            if has_blank_lines:  # which pandas cannot tell from rows of empty cells
                frame = frame.dropna(how="all")
            for at in frame.select_dtypes(exclude=["number", "bool"]) if text.is_quoted else ():
                _check_no_row_is_quoted(frame[at].dropna().astype(str), layout)
            values = np.full((len(frame), width), np.nan)
            for at in layout.numeric:
                is_parsed = frame[at].dtype.kind in "fiu"
                values[:, at] = frame[at] if is_parsed else _numbers(frame[at].items(), layout, at, faults)
            yield values


def _check_no_row_is_quoted(cells: Any, layout: _Layout) -> None:
    """Refuse a stray quote, which makes one cell of all the rows up to the next quote."""
    for row, cell in cells[cells.str.contains("\n", regex=False)].items():
        for line in (line.split(layout.text.delimiter) for line in cell.splitlines()):
            if sum(_is_number(part.strip()) for part in line) >= max(len(layout.numeric), 2):
                raise ValueError(f"line {layout.first + row + 1} opens a quote that takes in further rows. Remove it")


def _numbers(cells: Iterable[tuple[int, object]], layout: _Layout, column: int, faults: dict[int, str]) -> list[float]:
    """Return the numbers of a column that may hold something odd. Each cell comes with its row."""
    numbers = []
    for row, cell in cells:
        plain = str(cell).strip().strip('"').replace("−", "-")
        if layout.decimal == ",":
            plain = plain.translate({ord(","): ".", ord("."): ","})
        try:
            numbers.append(np.nan if plain in _MISSING else float(plain))
        except ValueError:
            numbers.append(np.nan)
            why = "is not a plain number"
            if _MAY_BE_THOUSANDS.fullmatch(plain):
                why = "may have a decimal mark or a thousands separator. Save it with plain numbers"
            place = f"line {layout.first + row + 1} has {cell!r:.30} in the column {layout.names[column]}"
            faults.setdefault(column, f"{place}, which {why}")
    return numbers
