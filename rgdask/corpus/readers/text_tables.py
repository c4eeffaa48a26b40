"""Delimited text as spreadsheets and scripts save it. Libraries find its encoding and its dialect."""

import csv
import re
from dataclasses import dataclass
from io import StringIO

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits
_DELIMITERS = [",", ";", "\t", "|"]
_SNIFFED_LINES = 50


@dataclass(frozen=True)
class TextTable:
    encoding: str
    delimiter: str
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
    dialect = None if stated else Detector().detect(sample, possible, method="consistency")
    delimiter = stated[1] if stated else (dialect and dialect.delimiter) or ","
    rows = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    return TextTable(encoding, delimiter, [[cell.strip() for cell in row] for row in rows])
