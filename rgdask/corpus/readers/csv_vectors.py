"""Vectors from delimited text. The first rows tell the header and the columns of numbers, and the rest is streamed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import IO

import numpy as np

from rgdask.corpus.readers.base import STRIP_VALUES, Header, Reader, named_columns
from rgdask.corpus.readers.excerpts import size_of
from rgdask.corpus.readers.text_tables import TextTable, parsed
from rgdask.storage.reading import opened

_HEAD_BYTES = 2**18
_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A", "null", "NULL", "None"]
_NUMERIC = re.compile(r"[-+−(]?[$€£]?\s*(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£)]?|[-+]?[iI]nf")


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
    if content.count(b"\n") < 3:
        raise ValueError("its rows are far longer than a vector can be, so it looks transposed. Rows are samples")
    end = content.rfind(b"\n") + 1
    return parsed(content[: end + end % 2 * (content[end : end + 1] == b"\0")])  # at a whole character of UTF-16


def _layout(file: IO[bytes]) -> _Layout:
    text = _head(file)
    rows = [row for row in text.rows if any(row)]
    width = max((at + 1 for row in rows[len(rows) // 2 :] for at, cell in enumerate(row) if cell), default=0)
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
    is_index = bool(header) and header[0] in ("", "Unnamed: 0")  # as pandas writes one
    numeric = [at for at in range(is_index, width) if not columns[at] or _holds_numbers(columns[at])]
    cells = [cell for at in numeric for cell in columns[at]]
    comma = any("," in cell for cell in cells) and not any("." in cell for cell in cells)
    if comma and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in cells if "," in cell):
        example = next(cell for cell in cells if "," in cell)
        raise ValueError(f"{example} may have a decimal comma or a thousands separator. Save it with plain numbers")
    first = [at for at, row in enumerate(text.rows) if any(row)][start]
    return _Layout(text, first, names, numeric, "," if comma else ".")


def _column(rows: list[list[str]], at: int) -> list[str]:
    return [row[at] for row in rows if at < len(row) and row[at] not in _MISSING]


def _is_number(cell: str) -> bool:
    """Or meant as one, which is then refused where it is not plain, and never passed over as text."""
    return bool(_NUMERIC.fullmatch(cell)) and not re.fullmatch(r"\d+\.\d+\.\d{4}", cell)


def _holds_numbers(cells: list[str], lead: int = 1) -> bool:
    """Whether its numbers outnumber its texts by `lead`."""
    known = [cell for cell in cells if cell not in _MISSING]
    return bool(known) and 2 * sum(map(_is_number, known)) >= len(known) + lead


def _header(above: list[list[str]], width: int) -> list[str]:
    """Of the full rows just above the numbers, the first that is no comment. Another may hold units."""
    bare = [[row[0].removeprefix("# "), *row[1:]] if row[0] != "#" or len(row) == width else row[1:] for row in above]

    def is_full(at: int) -> bool:
        may_lack_one = width > 2 or not bare[at][0]
        return sum(map(bool, bare[at])) >= width - may_lack_one

    full = list(takewhile(is_full, reversed(range(len(bare)))))
    return bare[min((at for at in full if not above[at][0].startswith("# ")), default=full[0])] if full else []


def _is_header_of_numbers(row: list[str], later: list[list[str]]) -> bool:
    """Such as wavelengths, or the positions that pandas writes: numbers in order, and unlike those below them."""
    skipped = not _is_number(row[0])
    cells = [[own.replace(",", ".") or "nan" for own in line[skipped:]] for line in [row, *later[:200]]]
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


def _probe(url: str) -> list[Header]:
    with opened(url) as file:
        layout = _layout(file)
        rows = len(layout.text.rows) * max(1, size_of(file) // _HEAD_BYTES)
    spare = [at for at in range(len(layout.names)) if at not in layout.numeric]
    return [Header(rows, len(layout.names), wide=True, names=named_columns(layout.names, spare))]


def _read(url: str, header: Header) -> Iterator[np.ndarray]:
    import pandas as pd

    with opened(url) as file:
        layout = _layout(file)
        file.seek(0)
        text, width = layout.text, len(layout.names)
        options = {"sep": r"\s+" if text.delimiter == " " else text.delimiter, "encoding": text.encoding}
        options |= {"decimal": layout.decimal, "encoding_errors": "replace"}
        frames = pd.read_csv(
            file,
            **options,
            names=range(max(width, *map(len, text.rows[layout.first :]))),
            skiprows=layout.first,
            skip_blank_lines=False,
            skipinitialspace=True,
            na_values=_MISSING,
            low_memory=False,
            chunksize=max(1, STRIP_VALUES // width),
        )
        for frame in frames:
            frame = frame.dropna(how="all")
            values = np.full((len(frame), width), np.nan)
            for at in layout.numeric:
                values[:, at] = frame[at] if frame[at].dtype.kind in "fiu" else _numbers(frame[at].items(), layout, at)
            yield values


def _numbers(cells: Iterator[tuple[int, object]], layout: _Layout, column: int) -> list[float]:
    """Of a column that holds something odd, which is named if it is no number."""
    numbers = []
    for row, cell in cells:
        try:
            plain = str(cell).strip().replace("−", "-")
            numbers.append(np.nan if plain in _MISSING else float(plain.replace(layout.decimal, ".")))
        except ValueError:
            line = layout.first + row + 1
            raise ValueError(
                f"line {line} has {cell!r:.30} in the column {layout.names[column]}, which is not a plain number"
            ) from None
    return numbers


def _scan(url: str, header: Header) -> Header:
    """Its length, and the columns that turn out empty, or that only rise."""
    rows, filled, rising = 0, np.zeros(header.columns, bool), np.ones(header.columns, bool)
    for values in _read(url, header):
        rows, filled = rows + len(values), filled | np.isfinite(values).any(axis=0)
        rising &= (values[1:] > values[:-1]).all(axis=0)
    if not rows:
        raise ValueError("the file is empty")
    empty, only_rising = np.flatnonzero(~filled).tolist(), np.flatnonzero(rising & filled).tolist()
    return replace(header, rows=rows, names=named_columns(json.loads(header.names)["names"], empty, only_rising))


READERS = dict.fromkeys([".csv", ".tsv"], Reader(_probe, _read, _scan))
