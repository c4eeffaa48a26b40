"""Tables in files of named arrays: one array, an array of records, or a set of series that make the columns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rgdask.corpus.axes import Axes, are_named, as_stack
from rgdask.corpus.limits import check_claim
from rgdask.corpus.readers.base import Header, depth_of
from rgdask.corpus.readers.tables.columns import (
    FIRST_ROWS,
    WIDEST_LOOKED_AT,
    TableColumns,
    clocks_among,
    rows_at_once,
    scanned,
)
from rgdask.corpus.readers.tables.containers import StoredArray, arrays_in

SERIES = "(series)"  # in place of an array's name: a file's longest series, as columns


@dataclass(frozen=True)
class _Table:
    items: int
    rows: int
    columns: int
    read: Callable[[slice, slice], np.ndarray]  # some rows of some items, end to end, as (row, column)
    described: Callable[[], TableColumns]
    wide: bool = True


def _of_records(array: StoredArray) -> _Table:
    names = list(array.dtype.names or ())
    spare = [at for at, name in enumerate(names) if array.dtype[name].kind not in "fiu"]

    def read(_: slice, rows: slice) -> np.ndarray:
        records = array.read((rows,))
        nothing = np.full(len(records), np.nan)
        columns = (
            np.ma.filled(records[name].astype(float), np.nan) if at not in spare else nothing
            for at, name in enumerate(names)
        )
        return np.column_stack(list(columns))

    return _Table(1, array.shape[0], len(names), read, lambda: TableColumns(names, spare))


def _of_series(series: dict[str, StoredArray]) -> _Table:
    def read(_: slice, rows: slice) -> np.ndarray:
        return np.column_stack([array.read((rows,)) for array in series.values()])

    units = [array.unit for array in series.values()]
    described = TableColumns(list(series), units=units if any(units) else [])
    return _Table(1, next(iter(series.values())).shape[0], len(series), read, lambda: described)


def _of_array(array: StoredArray, axes: Axes, stated_dims: list[str] | None) -> _Table:
    is_stated = stated_dims and len(stated_dims) == len(array.shape) and not are_named(array.dims)
    roles = axes.roles_of(array.shape, (stated_dims if is_stated else array.dims) or (), {})
    rows, columns = (array.shape[roles.index(role)] for role in ("row", "column"))

    def read(items: slice, rows: slice) -> np.ndarray:
        box = tuple({"row": rows, "column": slice(None)}.get(role, items) for role in roles)
        return np.asarray(as_stack(array.read(box), roles).reshape(-1, columns))

    def described() -> TableColumns:
        labels = array.labels.get(array.dims[roles.index("column")]) if array.dims else None
        return TableColumns(labels() if labels else [], units=[array.unit] * columns if array.unit else [])

    return _Table(math.prod(array.shape) // (rows * columns), rows, columns, read, described, depth_of(array.dtype)[0])


def _tables_among(arrays: dict[str, StoredArray], axes: Axes, dims: list[str] | None) -> dict[str, _Table]:
    """Return every array that could be vectors, and the file's longest series if they are more than its labels."""
    tables, series = {}, {}
    for name, array in arrays.items():
        if 0 in array.shape:
            continue
        if array.dtype.names and len(array.shape) == 1:
            tables[name] = _of_records(array)
        elif len(array.shape) in (2, 3) and array.dtype.kind in "fiub":
            tables[name] = _of_array(array, axes, dims)
        elif len(array.shape) == 1 and array.dtype.kind in "fiu":
            series[name] = array
    length = max((array.shape[0] for array in series.values()), default=0)
    longest = {name: array for name, array in series.items() if array.shape[0] == length}
    if longest and all(len(longest) * length >= table.rows * table.columns for table in tables.values()):
        tables[SERIES] = _of_series(longest)
    return tables


def probe(axes: Axes, dims: list[str] | None, url: str) -> list[Header]:
    """Return one header for each table. That of a three-dimensional array stands for all its `items`."""
    headers = []
    with arrays_in(url) as arrays:
        for name, table in _tables_among(arrays, axes, dims).items():
            header = Header(table.rows, table.columns, table.wide, variable=name, items=table.items)
            check_claim(table.rows, table.columns)
            if table.columns <= WIDEST_LOOKED_AT:
                clocks = clocks_among(table.read(slice(1), slice(FIRST_ROWS)))
                header = replace(header, names=replace(table.described(), clocks=clocks).as_text())
            headers.append(header)
    if not headers:
        raise ValueError("it holds no array of numbers in (sample, feature)")
    return headers


def read(axes: Axes, dims: list[str] | None, url: str, header: Header) -> Iterator[np.ndarray]:
    """Yield the rows of the header's item, and then of those that follow it in the array."""
    with arrays_in(url) as arrays:
        table, step = _tables_among(arrays, axes, dims)[header.variable], rows_at_once(header)
        items_at_once = max(1, step // table.rows)
        for item in range(header.plane, table.items, items_at_once):
            for row in range(0, table.rows, step):
                yield table.read(slice(item, item + items_at_once), slice(row, row + step))


def scan(axes: Axes, dims: list[str] | None, url: str, header: Header) -> Header:
    return scanned(header, read(axes, dims, url, header))
