"""Delimited text as spreadsheets and scripts save it. Libraries find its encoding and its dialect."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from io import StringIO
from typing import Any

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits
_DELIMITERS = [",", ";", "\t", "|"]
_SNIFFED_LINES = 50
_LONG_WORD = re.compile(r"""([^,;\t|"' \n]{40})[^,;\t|"' \n]+""")  # on which sniffing takes quadratic time


@dataclass(frozen=True)
class TextTable:
    encoding: str
    delimiter: str
    is_quoted: bool  # whether quotes enclose cells, which may then hold the delimiter or a line break
    rows: list[list[str]]  # of stripped cells, one row for each line or quoted record


def parsed(content: bytes) -> TextTable:
    from charset_normalizer import from_bytes
    from clevercsv import Detector

    # Among all code pages, a few accented letters are often taken for another alphabet's.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=10)
    match = min(matches, key=lambda own: _ENCODINGS.index(own.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8")
    lines = [line for line in text.splitlines()[: 4 * _SNIFFED_LINES] if line.strip()]
    if not lines:
        raise ValueError("the file is empty")
    stated = re.fullmatch(r"sep=(.)", lines[0])
    sample = "\n".join(lines[-_SNIFFED_LINES:] if len(lines) > 2 * _SNIFFED_LINES else lines[:_SNIFFED_LINES])
    possible = [own for own in _DELIMITERS if own in sample] or [" "]
    dialect = None if stated else Detector().detect(_LONG_WORD.sub(r"\1", sample), possible, method="consistency")
    delimiter = stated[1] if stated else (dialect and dialect.delimiter) or ","
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    quoted = TextTable(encoding, delimiter, True, [])
    if delimiter != "\t":
        return replace(quoted, rows=_rows(text, delimiter, csv.QUOTE_MINIMAL))
    # Plain TSV has no quoting, and a cell may begin with a quote. Spreadsheets do quote, which shows in ragged lines.
    plain = [[_unquoted(cell) for cell in row] for row in _rows(text, delimiter, csv.QUOTE_NONE)]
    if _ragged(plain) and _ragged(rows := _rows(text, delimiter, csv.QUOTE_MINIMAL)) < _ragged(plain):
        return replace(quoted, rows=rows)
    return replace(quoted, is_quoted=False, rows=plain)


def _rows(text: str, delimiter: str, quoting: Any) -> list[list[str]]:
    try:
        rows = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, quoting=quoting)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error:
        limit = csv.field_size_limit()
        raise ValueError(f"a cell has over {limit:,} characters, the limit, or a quote is never closed") from None


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _ragged(rows: list[list[str]]) -> int:
    """Return how many rows have another length than most do."""
    lengths = Counter(len(row) for row in rows if row)
    return lengths.total() - max(lengths.values(), default=0)
