"""A table held as one array to a column, so that a million rows are not a million Python objects."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from hashlib import blake2b
from itertools import islice
from typing import Any, TypeVar

import numpy as np

TEXT = np.dtypes.StringDType()
_BATCH = 2**14

Row = TypeVar("Row")


class Columns:
    def __init__(self, length: int, /, **columns: Any) -> None:
        """A lone value stands for a column of it, and takes no memory."""
        self._length = length
        self._columns = {name: _column(values, length) for name, values in columns.items()}

    @classmethod
    def of_rows(cls, rows: Iterable[dict[str, Any]]) -> "Columns":
        def table(batch: list[dict[str, Any]]) -> Columns:
            return cls(len(batch), **{name: _packed([row[name] for row in batch]) for name in batch[0]})

        return cls.joined([table(batch) for batch in _batches(rows)])

    @classmethod
    def joined(cls, tables: Sequence["Columns"]) -> "Columns":
        full = [table for table in tables if len(table)]
        if len(full) < 2:
            return next(iter([*full, *tables]), cls(0))
        columns = {name: _joined([table[name] for table in full]) for name in full[0]._columns}
        return cls(sum(map(len, full)), **columns)

    def __len__(self) -> int:
        return self._length

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name]

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def assign(self, **columns: Any) -> "Columns":
        return Columns(self._length, **(self._columns | columns))

    def only(self, names: Iterable[str]) -> "Columns":
        return Columns(self._length, **{name: self[name] for name in names})

    def take(self, rows: np.ndarray | slice) -> "Columns":
        """By positions, a mask or a slice. Where that is every row in order, nothing is copied."""
        positions = range(self._length)[rows] if isinstance(rows, slice) else np.arange(self._length)[rows]
        if len(positions) == self._length and (np.diff(positions) == 1).all():
            return self
        taken = {id(own): own[:1] if _is_constant(own) else own[rows] for own in self._columns.values()}
        return Columns(len(positions), **{name: taken[id(own)] for name, own in self._columns.items()})

    def rows(self, row: Callable[..., Row]) -> Iterator[Row]:
        """As instances of a dataclass, from the columns that it has fields for."""
        names = [field.name for field in fields(row) if field.name in self]  # type: ignore[arg-type]
        return (row(**dict(zip(names, values, strict=True))) for values in self.tuples(*names))

    def tuples(self, *names: str) -> Iterator[tuple[Any, ...]]:
        for start in range(0, self._length, _BATCH):
            yield from zip(*(self[name][start : start + _BATCH].tolist() for name in names), strict=True)

    def hashes(self, *names: str, salt: object = None) -> np.ndarray:
        """One for each row, from these of its values."""
        texts = (repr((salt, values)).encode() for values in self.tuples(*names))
        return np.fromiter((blake2b(text, digest_size=16).digest() for text in texts), "S16", self._length)


def named(names: np.ndarray) -> Columns:
    return Columns(len(names), name=names.astype(TEXT))


def texts(values: Iterable[str]) -> np.ndarray:
    return np.concatenate([np.empty(0, TEXT), *(np.array(batch, TEXT) for batch in _batches(values))])


def places_in(among: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position of each of the `wanted` hashes, or -1."""
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among, kind="stable")
    places = order[np.searchsorted(among, wanted, sorter=order).clip(max=len(among) - 1)]
    return np.where(among[places] == wanted, places, -1)


def _batches(values: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(values)
    return iter(lambda: list(islice(remaining, _BATCH)), [])


def _array(values: list[Any]) -> np.ndarray:
    if isinstance(values[0], str):
        return np.array(values, TEXT)
    if isinstance(values[0], int | float | bytes | np.generic):
        return np.array(values)
    return np.fromiter(values, object, len(values))


def _packed(values: list[Any]) -> np.ndarray:
    return _array(values[:1] if values.count(values[0]) == len(values) else values)


def _column(values: Any, length: int) -> np.ndarray:
    array = values if isinstance(values, np.ndarray) else _array([values])
    return array if len(array) == length else np.broadcast_to(array, length)


def _is_constant(column: np.ndarray) -> bool:
    return len(column) == 1 or (len(column) > 0 and column.strides[0] == 0)


def _joined(columns: list[np.ndarray]) -> np.ndarray:
    if all(map(_is_constant, columns)) and len({repr(own[0]) for own in columns}) == 1 and columns[0].dtype != object:
        return columns[0][:1]
    return np.concatenate(columns)
