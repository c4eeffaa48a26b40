"""Reading what users pass as columns of numbers and labels: NumPy, pandas, xarray or Dask."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from rgdask.api import tables
from rgdask.errors import InputError, listed
from rgdask.information.columns import MOST_COARSE_LEVELS, Column
from rgdask.information.rows import FEWEST_ROWS
from rgdask.numerics import draw
from rgdask.settings import MOST_COMPONENTS

_MOST_DISTINCT = 0.9  # Labels of which more rows have their own are identifiers.


class Arguments:
    """The tables that a user passed, by the name of the argument. Lazy ones are read only at the rows that are used."""

    def __init__(self, passed: Mapping[str, Any], groups: Any = None, labels: Any = None) -> None:
        self._names = list(passed)
        required = next(iter(passed))
        arguments = {**passed, "groups": groups}
        present = {name: given for name, given in arguments.items() if given is not None or name == required}
        self._tables = {name: _as_table(name, given) for name, given in present.items()}
        lengths = {name: len(table) for name, table in self._tables.items()}
        if len(set(lengths.values())) > 1:
            counts = listed(f"{name} has {length:,}" for name, length in lengths.items())
            raise InputError(
                f"the arguments need the same number of rows, and {counts}. Rows are samples, so pass several "
                "columns as a DataFrame and not as a list"
            )
        self.count = lengths[required]
        if self.count < FEWEST_ROWS:
            raise InputError(
                f"{self.count} rows are too few for an estimate, which needs {FEWEST_ROWS}. Rows are samples"
            )
        self._indexes = [index for given in present.values() for index in _indexes_of(given)]
        _check_aligned(self._indexes)
        self._groups = self._tables.pop("groups", None)
        self.column_names = {
            name: _column_names(present[name]) or list(getattr(table, "columns", range(table.shape[1])))
            for name, table in self._tables.items()
        }
        is_one = np.isscalar(labels) or (isinstance(labels, tuple) and labels in self._addresses())
        stated = [labels] if is_one else [] if labels is None else list(labels)
        if len(stated) >= self.count:
            raise InputError("labels lists the columns whose numbers are names. Pass the rows' own labels as y")
        self._labels = {column for label in stated for column in self._columns_named(label)}

    def _addresses(self) -> dict[tuple[str, object], tuple[str, int]]:
        """Return each column's (argument, position) by its (argument, name), and by itself."""
        each = [(argument, *column) for argument, names in self.column_names.items() for column in enumerate(names)]
        addresses: dict[tuple[str, object], tuple[str, int]] = {}
        for argument, position, name in each:
            addresses[argument, name] = argument, position
            addresses.setdefault((argument, position), (argument, position))
        return addresses

    def _columns_named(self, label: Any) -> list[tuple[str, int]]:
        """Return the (argument, position) of the columns that one entry of `labels` means."""
        addresses = self._addresses()
        found = [column for (_, name), column in addresses.items() if name == label]
        if not isinstance(label, str):
            found = found[:1]  # Every argument has a column 0, so a number means that of the first.
        found = found or [column for address, column in addresses.items() if label in (address, address[0])]
        if not found:
            names = listed(name for names in self.column_names.values() for name in names)
            raise InputError(f"labels names {label!r}, but the columns are {names}")
        return found

    def width(self, *arguments: str) -> int:
        """Return the number of columns that these arguments have in all."""
        return sum(len(self.column_names.get(argument, ())) for argument in arguments)

    def check_time_order(self) -> None:
        """Refuse rows whose index of times runs backwards."""
        for index in self._indexes:
            if (
                isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
                and index.is_monotonic_decreasing
                and index[0] > index[-1]
            ):
                raise InputError("the index runs backwards in time, which would swap cause and effect. Sort it first")

    def check_width(self, times: int = 1) -> None:
        """Refuse an argument that has too many columns, if each of them is taken so many times."""
        if (widest := times * max(map(len, self.column_names.values()))) > MOST_COMPONENTS:
            raise InputError(
                f"an argument has {widest:,} columns, and the limit is {MOST_COMPONENTS:,}. Rows are samples"
            )

    def drawn_rows(self, most: int, seed: int) -> np.ndarray | slice:
        """Return a seeded draw of at most so many rows, and of fewer if the tables are very wide."""
        most = max(min(most, tables.MOST_VALUES // self.width(*self._names)), 10_000)
        return draw(self.count, most, seed, "rows") if self.count > most else slice(None)

    def groups(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray | None:
        """Return the number of each row's group, with NaN where it is missing. Several columns name one together."""
        if self._groups is None:
            return None
        frame = pd.DataFrame(_at(self._groups, rows)).reset_index(drop=True)
        numbers = np.asarray(frame.groupby([column for _, column in frame.items()], sort=False).ngroup(), float)
        if np.isnan(numbers).all():
            raise InputError("groups is missing in every row")
        return numbers

    def read(self, rows: np.ndarray | slice, unusable: dict[object, str] | None = None) -> list[list[Column]]:
        """Return the columns of each argument at these rows.

        A column that cannot be used is refused. With `unusable`, it is left empty, and the reason is entered there.
        """
        times_named = Counter(name for names in self.column_names.values() for name in names)
        found: dict[str, list[Column]] = {name: [] for name in self._names}
        for argument, lazy in self._tables.items():
            table = _at(lazy, rows)
            if isinstance(table, pd.DataFrame):
                each = [values for _, values in table.items()]
            else:
                each = list(table.T if np.ma.isMaskedArray(table) else np.ascontiguousarray(table.T))
            for position, (name, values) in enumerate(zip(self.column_names[argument], each, strict=True)):
                try:
                    values, is_label = _converted(pd.Series(values, copy=False), (argument, position) in self._labels)
                except InputError as error:
                    if unusable is None or argument == "given":
                        raise InputError(f"column {name} of {argument} {error}") from None
                    unusable[name], values, is_label = str(error), np.full(len(table), np.nan), False
                is_clear = len(self._tables) == 1 or (isinstance(name, str) and times_named[name] == 1)
                shown = name if is_clear else f"{name} of {argument}"
                found[argument].append(Column(shown, values, is_label))
        if "given" in self._tables and self._groups is not None:
            found["given"] = self._with_groups_as_label(found["given"], rows)
        return list(found.values())

    def _with_groups_as_label(self, given: list[Column], rows: np.ndarray | slice) -> list[Column]:
        """Where `given` holds the columns of `groups`, replace those by one label that names the groups."""

        def contents(table: Any) -> list[list[object]]:
            frame = pd.DataFrame(_at(table, rows))
            return [column.to_numpy(object, na_value=None).tolist() for _, column in frame.items()]

        of_given, of_groups = contents(self._tables["given"]), contents(self._groups)
        if not all(names in of_given for names in of_groups):
            return given
        others = [column for column, values in zip(given, of_given, strict=True) if values not in of_groups]
        return [*others, Column("groups", np.asarray(self.groups(rows)), is_label=True)]


def _at(table: Any, rows: np.ndarray | slice) -> Any:
    return dask.compute(getattr(table, "iloc", table)[rows], traverse=False)[0]


def _as_table(name: str, given: Any) -> Any:
    """Return a table of (row, column), which is lazy if the argument was."""
    if given is None or np.isscalar(given):
        raise InputError(f"{name} should hold a value for each row, such as table['subject'], and is {given!r}")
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


def _column_names(given: Any) -> list[object] | None:
    if isinstance(given, pd.Series) or getattr(given, "ndim", 2) == 1:
        return None if getattr(given, "name", None) is None or hasattr(given, "chunksize") else [given.name]
    return tables.column_names(given)


def _indexes_of(given: Any) -> list[pd.Index]:
    if isinstance(given, Mapping):  # as a Dataset is too
        return [index for column in given.values() for index in _indexes_of(column)]
    if isinstance(given, xr.DataArray):
        return [given.indexes[dim] for dim in tables.oriented(given).dims[:1] if dim in given.indexes]
    return [given.index] if isinstance(given, pd.Series | pd.DataFrame) else []


def _check_aligned(indexes: list[pd.Index]) -> None:
    if any(not index.equals(indexes[0]) and index.isin(indexes[0]).any() for index in indexes):
        raise InputError(
            "the arguments have different indexes, or the same in different orders. Align them, or pass `.to_numpy()` "
            "to pair the rows by position"
        )


def _converted(column: pd.Series, is_stated_label: bool) -> tuple[np.ndarray, bool]:
    """Return a column as floats with NaN for what is missing, and whether those are the codes of labels."""
    if column.dtype == object:
        if pd.api.types.infer_dtype(column) == "mixed" and not column.map(pd.api.types.is_hashable).all():
            raise InputError("holds lists or arrays. Give each number a column of its own")
        column = column.infer_objects()
    if not is_stated_label and (numbers := _as_numbers(column)) is not None:
        return numbers.to_numpy(float, na_value=np.nan), False
    codes, labels = pd.factorize(column)
    if len(labels) > MOST_COARSE_LEVELS:
        may_be_numbers = not is_stated_label and column.dtype != "category"
        if may_be_numbers and np.mean(pd.to_numeric(labels, errors="coerce") % 1 > 0) > 0.5:
            raise InputError("holds numbers as text, or beside text. Convert it with pandas.to_numeric")
        if len(labels) > _MOST_DISTINCT * column.count():
            raise InputError("holds labels, and nearly every row has its own. If it is an identifier, drop it")
    return np.where(codes < 0, np.nan, codes), True


def _as_numbers(column: pd.Series) -> pd.Series | None:
    """Return a column as numbers if its values have an order: numbers, times, ISO dates or ordered categories."""
    if column.dtype == "category" and column.cat.ordered:
        return column.cat.codes.where(column.notna())
    if column.dtype == "category":
        is_numeric = column.cat.categories.dtype.kind in "iuf"  # Such categories are names, but dates stay dates.
        return None if is_numeric else _as_numbers(pd.Series(column.to_numpy()).infer_objects())
    kind = pd.api.types.infer_dtype(column)
    if kind == "complex":
        raise InputError("is complex. Pass its real and imaginary parts as two columns")
    if kind in ("integer", "floating", "mixed-integer-float", "integer-na", "decimal", "empty"):
        return pd.to_numeric(column)
    if kind == "period":
        column = column.dt.start_time
    elif kind in ("date", "datetime") or (
        kind == "string" and column.dropna().head(20).str.match(r"\s*\d{4}-\d\d").all()
    ):
        times = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
        # A few cells such as "unknown" are missing dates, and more make the column one of labels.
        column = times if times.count() >= _MOST_DISTINCT * column.count() else column
    return (column - column.min()).dt.total_seconds() if column.dtype.kind in "mM" else None
