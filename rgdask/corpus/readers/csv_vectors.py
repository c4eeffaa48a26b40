"""Vectors from delimited text. The first rows tell the header and the columns of numbers, and the rest is streamed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
    end = content.rfind(b"\n") + 1
    return parsed(content[: end + end % 2 * (content[end : end + 1] == b"\0")])  # at a whole character of UTF-16


def _layout(file: IO[bytes]) -> _Layout:
    text = _head(file)
    rows = [(at, row) for at, row in enumerate(text.rows) if any(row)]
    body = [row for _, row in rows[len(rows) // 2 :]]
    width = max((at + 1 for row in body for at, cell in enumerate(row) if cell), default=0)
    columns = [[row[at] for row in body if at < len(row) and row[at] not in _MISSING] for at in range(width)]
    numeric = [at for at, cells in enumerate(columns) if 2 * sum(map(_is_number, cells)) > len(cells)]
    if not numeric:
        raise ValueError("it has no column of numbers")

    def holds_numbers(row: list[str]) -> bool:
        cells = [row[at] if at < len(row) else "" for at in numeric]
        return 2 * sum(map(_is_number, cells)) >= max(1, sum(cell not in _MISSING for cell in cells))

    start = next((at for at, (_, row) in enumerate(rows) if holds_numbers(row)), 0)

    def labels_columns(row: list[str]) -> bool:
        """A title has fewer cells. An index need have no label."""
        return sum(map(bool, row)) >= (width if width < 3 and row[0] else width - 1)

    top = start  # of the rows that label the columns, the first of which names them. Another may hold their units
    while top and labels_columns(rows[top - 1][1]):
        top -= 1
    start += top == start and _is_header_of_numbers(rows[start][1], body[-1])
    header = [rows[top][1][0].removeprefix("# "), *rows[top][1][1:]] if top < start else []
    header = [""] * (len(header) == width - 1) + header  # as R writes its row names
    if header and not header[0]:  # an index, as pandas writes it
        numeric = [at for at in numeric if at]
    cells = [cell for at in numeric for cell in columns[at]]
    comma = any("," in cell for cell in cells) and not any("." in cell for cell in cells)
    if comma and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in cells if "," in cell):
        example = next(cell for cell in cells if "," in cell)
        raise ValueError(f"{example} may have a decimal comma or a thousands separator. Save it with plain numbers")
    names = [header[at] if at < len(header) and header[at] else str(at) for at in range(width)]
    return _Layout(text, rows[min(start, len(rows) - 1)][0], names, numeric, "," if comma else ".")


def _is_number(cell: str) -> bool:
    """Or meant as one, which is then refused where it is not plain, and never passed over as text."""
    return bool(_NUMERIC.fullmatch(cell)) and not re.fullmatch(r"\d+\.\d+\.\d{4}", cell)


def _is_header_of_numbers(row: list[str], later: list[str]) -> bool:
    """Such as wavelengths, or the positions that pandas writes."""
    is_named = not _is_number(row[0]) and _is_number(later[0])  # as in time,1,2,3
    labels = row[not _is_number(row[0]) :]
    if len(labels) < 2 or not all(re.fullmatch(r"\d+(\.\d+)?" if is_named else r"\d+", own) for own in labels):
        return False
    numbers, whole = list(map(float, labels)), all(cell.lstrip("-").isdecimal() for cell in later[-len(labels) :])
    return numbers == list(range(len(numbers))) or (numbers == sorted(set(numbers)) and (is_named or not whole))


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
    if not (rows := sum(map(len, _read(url, header)))):
        raise ValueError("the file is empty")
    return replace(header, rows=rows)


READERS = dict.fromkeys([".csv", ".tsv"], Reader(_probe, _read, _scan))
