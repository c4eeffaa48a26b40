"""Reading what users pass as a group of columns: NumPy, pandas, xarray or Dask, with numbers and labels."""

from collections.abc import Mapping
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from rgdask.api import tables
from rgdask.errors import InputError, listed
from rgdask.mutual.groups import Column, numbered
from rgdask.numerics import draw
from rgdask.settings import MOST_COMPONENTS

_MOST_LEVELS, _MOST_INDICATORS = 32, 64
_CONVERTERS: dict[str, Any] = {"decimal": pd.to_numeric, "date": pd.to_datetime}


def read(arguments: Mapping[str, Any], most_rows: int, seed: int, as_groups: bool = True) -> list[list[Column]]:
    """The columns of each argument, at the same seeded draw of the rows. One that is None has none."""
    given = {name: _as_table(name, own) for name, own in arguments.items() if own is not None or name == "x"}
    lengths = {name: len(own) for name, own in given.items()}
    if len(set(lengths.values())) > 1:
        counts = listed(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"the arguments need the same number of rows, and {counts}. Rows are samples")
    _check_aligned(arguments)
    width = sum(own.shape[1] for own in given.values())
    if as_groups and (widest := max(own.shape[1] for own in given.values())) > MOST_COMPONENTS:
        raise InputError(f"a group has {widest:,} columns, and the limit is {MOST_COMPONENTS:,}. Rows are samples")
    most = max(min(most_rows, tables.MOST_VALUES // width), 10_000)
    rows = draw(lengths["x"], most, seed, "rows") if lengths["x"] > most else slice(None)
    drawn = dask.compute(*(getattr(own, "iloc", own)[rows] for own in given.values()))
    found = {
        name: _columns(name, own, _names(arguments[name]), as_groups) for name, own in zip(given, drawn, strict=True)
    }
    return [found.get(name, []) for name in arguments]


def _as_table(name: str, given: Any) -> Any:
    """Something of (row, column), which is lazy if it was."""
    if isinstance(given, xr.Dataset):
        given = given.to_dataframe()[list(given.data_vars)] if len(given.dims) == 1 else np.empty((0, 0, 0))
    if hasattr(given, "to_dask_array"):
        given = given.to_dask_array(lengths=True)
    if isinstance(given, Mapping) or getattr(getattr(given, "dtype", None), "names", None):
        given = pd.DataFrame(given)
    if isinstance(given, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        given = pd.DataFrame(given)
    if isinstance(given, list | tuple):  # NumPy would make text of numbers that stand beside text
        given = np.array(given, object)
    if not isinstance(given, pd.DataFrame):
        given = tables.values_of(tables.oriented(given))
        given = given.toarray() if hasattr(given, "toarray") else given
        given = tables.with_known_rows(given if dask.is_dask_collection(given) else np.asanyarray(given))
        given = given[:, None] if given.ndim == 1 else given
    if given.ndim != 2 or not given.shape[1]:
        raise InputError(
            f"{name} should be one column, or a table of (sample, column), and has the shape {given.shape}"
        )
    return given


def _names(given: Any) -> list[object] | None:
    if isinstance(given, pd.Series) or getattr(given, "ndim", 2) == 1:
        return None if getattr(given, "name", None) is None or hasattr(given, "chunksize") else [given.name]
    return tables.column_names(given)


def _index_of(given: Any) -> pd.Index | None:
    if isinstance(given, xr.DataArray):
        return given.indexes.get(tables.oriented(given).dims[0])
    return given.index if isinstance(given, pd.Series | pd.DataFrame) else None


def _check_aligned(arguments: Mapping[str, Any]) -> None:
    indexes = [index for index in map(_index_of, arguments.values()) if index is not None]
    if any(not index.equals(indexes[0]) and index.isin(indexes[0]).any() for index in indexes):
        raise InputError(
            "the arguments have different indexes, or the same in different orders. Align them, or pass `.to_numpy()` "
            "to pair the rows by position"
        )


def _columns(argument: str, table: Any, names: list[object] | None, as_group: bool) -> list[Column]:
    """Whole numbers with few values are labels, unless a group has so many that they are better taken as counts."""
    if isinstance(table, pd.DataFrame):
        each, names = [own for _, own in table.items()], list(table.columns)
    else:
        each = list(table.T if np.ma.isMaskedArray(table) else np.ascontiguousarray(table.T))
    columns = [_column(argument, name, own) for name, own in zip(names or range(len(each)), each, strict=True)]
    levels = [0 if column.is_label else _few_levels(column.values) for column in columns]
    if as_group and sum(levels) > _MOST_INDICATORS:
        return columns
    return [
        Column(column.name, numbered(np.where(np.isfinite(column.values), column.values, np.nan)), True)
        if count
        else column
        for column, count in zip(columns, levels, strict=True)
    ]


def _column(argument: str, name: object, values: Any) -> Column:
    own = pd.Series(values, copy=False)
    if own.dtype == object:
        kind = pd.api.types.infer_dtype(own)
        if kind == "mixed" and not own.map(pd.api.types.is_hashable).all():
            raise InputError(f"column {name} of {argument} holds lists or arrays. Give each number a column of its own")
        own = _CONVERTERS.get(kind, pd.Series.convert_dtypes)(own.infer_objects())
    if own.dtype.kind == "c":
        raise InputError(f"column {name} of {argument} is complex. Pass its real and imaginary parts as two columns")
    if own.dtype.kind in "mM":
        own = (own - own.min()).dt.total_seconds()
    if own.dtype.kind in "iuf":
        return Column(name, own.to_numpy(float, na_value=np.nan))
    codes, labels = numbered(own.to_numpy()), own.dropna().drop_duplicates()
    if len(labels) > _MOST_LEVELS and own.dtype != "category":
        if (pd.to_numeric(labels, errors="coerce") % 1 > 0).mean() > 0.5:
            raise InputError(
                f"column {name} of {argument} holds numbers as text, or beside text. Convert it with pandas.to_numeric"
            )
        if len(labels) > 0.9 * own.count():
            raise InputError(
                f"column {name} of {argument} is text, and nearly every row has its own. "
                "If it is an identifier, drop it"
            )
    return Column(name, codes, True)


def _few_levels(values: np.ndarray) -> int:
    """Their number, or 0 if they are many or not whole."""
    if len(np.unique(values[:256])) > _MOST_LEVELS:
        return 0
    levels = np.unique(present := values[np.isfinite(values)])
    return len(levels) * bool(len(levels) <= min(_MOST_LEVELS, len(present) / 4) and (levels == levels.round()).all())
