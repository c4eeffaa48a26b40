"""Parquet files. A column of lists, as embeddings are saved, gives a column for each place in them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from rgdask.corpus.readers.base import Header, needed
from rgdask.corpus.readers.tables.columns import FIRST_ROWS, TableColumns, clocks_among, rows_at_once, scanned
from rgdask.storage.reading import opened


@contextmanager
def _table(url: str) -> Iterator[Any]:
    parquet = needed("pyarrow.parquet", "parquet")
    # With its defaults pyarrow holds whole column chunks, which can be the whole file.
    with opened(url) as file, parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**20) as table:
        yield table


def _is_list(column_type: Any) -> bool:
    return hasattr(column_type, "value_field")


def _lengths(lists: Any) -> np.ndarray:
    """Return the length of each list, which is 0 for a null."""
    return np.asarray(lists.value_lengths().fill_null(0))


def _widths(table: Any) -> dict[str, int]:
    """Return how many numbers each of the file's columns holds in a row: 0 for text, an index, or ragged lists."""
    types, widths = needed("pyarrow.types", "parquet"), {}
    index = (table.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    for column in table.schema_arrow:
        held = column.type.value_type if _is_list(column.type) else column.type
        is_numeric = types.is_floating(held) or types.is_integer(held) or types.is_decimal(held)
        widths[column.name] = int(is_numeric and column.name not in index)
        if widths[column.name] and _is_list(column.type):
            batches = table.iter_batches(FIRST_ROWS, columns=[column.name], use_threads=False)
            lengths = next(filter(None, (set(_lengths(batch[0]).tolist()) - {0} for batch in batches)), set())
            widths[column.name] = lengths.pop() if len(lengths) == 1 else 0
    return widths


def _strips(table: Any, widths: dict[str, int], rows: int, faults: dict[str, str]) -> Iterator[np.ndarray]:
    """Yield the numbers, so many rows at a time. Columns whose lists change in length are entered in `faults`."""
    starts = dict(zip(widths, np.cumsum([0, *(max(width, 1) for width in widths.values())]).tolist(), strict=False))
    wanted, count = [name for name, width in widths.items() if width], sum(max(width, 1) for width in widths.values())
    for batch in table.iter_batches(rows, columns=wanted, use_threads=False):
        values = np.full((len(batch), count), np.nan, order="F" if count == len(widths) else "C")
        for name in wanted:
            column, start, width = batch[name], starts[name], widths[name]
            if not _is_list(column.type):
                values[:, start] = column.cast("float64", safe=False)
                continue
            is_whole = _lengths(column) == width
            if _lengths(column)[~is_whole].any():
                faults[name] = f"the lists in its column {name} differ in length"
            numbers = (column if is_whole.all() else column.filter(is_whole)).flatten().cast("float64", safe=False)
            values[is_whole, start : start + width] = np.asarray(numbers).reshape(-1, width)
        yield values


def probe(url: str) -> list[Header]:
    with _table(url) as table:
        if not table.metadata.num_rows:
            return []
        widths, names, spare = _widths(table), list[str](), []
        if not any(widths.values()):
            raise ValueError("it has no column of numbers, nor of lists of one length")
        for column in table.schema_arrow:
            if not widths[column.name]:
                spare.append(len(names))
            is_spread = widths[column.name] and _is_list(column.type)
            names += [f"{column.name}[{at}]" for at in range(widths[column.name])] if is_spread else [column.name]
        columns = TableColumns(names, spare, clocks_among(next(_strips(table, widths, FIRST_ROWS, {}))))
        return [Header(table.metadata.num_rows, len(names), wide=True, names=columns.as_text())]


def read(url: str, header: Header) -> Iterator[np.ndarray]:
    with _table(url) as table:
        yield from _strips(table, _widths(table), rows_at_once(header), {})


def scan(url: str, header: Header) -> Header:
    faults: dict[str, str] = {}
    with _table(url) as table:
        header = scanned(header, _strips(table, _widths(table), rows_at_once(header), faults))
    if not faults:
        return header
    columns = TableColumns.from_text(header.names)
    by_column = [faults.get(name.rpartition("[")[0], "") for name in columns.names]
    return replace(header, names=replace(columns, faults=by_column).as_text())
