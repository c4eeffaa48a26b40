"""Results that are kept row by row, so that a later run computes only the rows and columns that it lacks.

A row has the key of its item, and a column that of what was computed. A task writes the rows that it has computed
as one part. Large values, as of models, lie in a second file beside it, which only those who need them read.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgdask.runtime.checkpoints import Checkpoints, LostCheckpointError
from rgdask.runtime.keys import key_of

Rows = dict[str, np.ndarray]  # the first axis of each is the rows
Entries = Mapping[str, Sequence[tuple[bytes, Mapping[str, Any]]]]  # by column: each row's key and values
Shapes = dict[str, tuple[tuple[int, ...], np.dtype]]


def filler(dtype: np.dtype) -> object:
    return np.nan if dtype.kind == "f" else "" if dtype.kind in "OTU" else 0


def put(table: np.ndarray, rows: Any, values: np.ndarray) -> None:
    """Enter rows that may be padded to another length than the table's."""
    common: list[Any] = [slice(min(lengths)) for lengths in zip(table.shape[1:], values.shape[1:], strict=True)]
    table[(rows, *common)] = values[(slice(None), *common)]


def padded(values: Sequence[Any]) -> np.ndarray:
    """Stack arrays of one depth. None, and what is shorter than the rest, are filled up."""
    if len(types := set(map(type, values))) == 1 and issubclass(types.pop(), str | int | float):
        return np.array(values)
    arrays = {at: np.asarray(value) for at, value in enumerate(values) if value is not None}
    shapes = {array.shape for array in arrays.values()}
    if len(arrays) == len(values) and len(shapes) == 1:
        return np.array(values)
    dtype = np.result_type(*{array.dtype for array in arrays.values()})
    stack = np.full((len(values), *map(max, zip(*shapes, strict=True))), filler(dtype), dtype)
    for at, array in arrays.items():
        put(stack, [at], array[None])
    return stack


def stacked(rows: Sequence[Mapping[str, Any]]) -> Rows:
    return {name: padded([row.get(name) for row in rows]) for name in dict.fromkeys(n for row in rows for n in row)}


@dataclass(frozen=True)
class Ledger:
    checkpoints: Checkpoints
    name: str

    def add(self, entries: Entries, large: Entries | None = None) -> None:
        part: dict[str, dict[str, Any]] = {}
        bulk = {column: stacked([row for _, row in own]) for column, own in (large or {}).items()}
        for column, own in {**entries, **(large or {})}.items():
            part[column] = {"keys": np.array([key for key, _ in own], "S16")}
            if column in bulk:
                # The last 1 tells a number from a value that the row lacks.
                shapes = [{name: (*np.shape(value), 1) for name, value in row.items()} for _, row in own]
                part[column] |= {"shapes": stacked(shapes), "types": {n: v[:0] for n, v in bulk[column].items()}}
            else:
                part[column]["rows"] = stacked([row for _, row in own])
        self._save(part, bulk)

    def add_rows(self, keys: np.ndarray, columns: Mapping[str, Rows]) -> None:
        """Where every column has the same rows, and they are stacked already."""
        self._save({column: {"keys": keys, "rows": rows} for column, rows in columns.items()}, {})

    def _save(self, part: Mapping[str, Mapping[str, Any]], bulk: Mapping[str, Rows]) -> None:
        name = f"{self.name}-{key_of({column: own['keys'] for column, own in part.items()})}"
        if bulk:
            self.checkpoints.save(f"{name}.large", bulk)
        self.checkpoints.save(name, part)


class Index:
    """What a ledger holds of some rows, which are known by their positions among `keys`."""

    def __init__(self, ledger: Ledger, keys: np.ndarray, parts: Iterable[str] | None = None) -> None:
        """It looks at the parts that are named, or else at all."""
        self.ledger, self._order = ledger, np.argsort(keys)
        self._sorted = keys[self._order]
        self._held: dict[str, np.ndarray] = {}
        self._parts: dict[str, dict[str, tuple[int, int]]] = {}  # the first and last row of each of its columns
        self.shapes: dict[str, Shapes] = {}  # the largest of each large value, by column
        self.refresh(parts)

    def refresh(self, parts: Iterable[str] | None = None) -> None:
        """Take in what tasks have added. A part that is damaged counts as absent."""
        present = self.ledger.checkpoints.keys() if parts is None else set[str]()
        ours = [name for name in present if name.startswith(f"{self.ledger.name}-") and "." not in name]
        for name in sorted(set(ours if parts is None else parts) - self._parts.keys()):
            with suppress(LostCheckpointError):
                part = self.ledger.checkpoints.load(name)
                if parts is not None or f"{name}.large" in present or all("rows" in own for own in part.values()):
                    self._take_in(name, part)

    def _take_in(self, name: str, part: dict[str, dict[str, Any]]) -> None:
        self._parts[name] = {}
        for column, own in part.items():
            found, positions = self._positions(own["keys"])
            if not len(positions):
                continue
            self._parts[name][column] = int(positions.min()), int(positions.max())
            self._held.setdefault(column, self.holds(column))[positions] = True
            for value, shapes in own.get("shapes", {}).items():
                *shape, present = shapes[found].max(axis=0).tolist()
                if present:
                    known = self.shapes.setdefault(column, {}).get(value, (shape,))[0]
                    self.shapes[column][value] = tuple(map(max, known, shape)), own["types"][value].dtype

    def _positions(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = np.searchsorted(self._sorted, keys).clip(max=len(self._sorted) - 1)
        found = self._sorted[places] == keys
        return found, self._order[places[found]]

    def holds(self, column: str) -> np.ndarray:
        """By row."""
        return self._held[column] if column in self._held else np.zeros(len(self._order), bool)

    def parts_with(self, columns: Collection[str], first: int = 0, last: int = 2**62) -> list[str]:
        return [
            name
            for name, own in self._parts.items()
            if any(low <= last and first <= high and column in columns for column, (low, high) in own.items())
        ]

    def read(self, columns: Collection[str]) -> Iterator[tuple[str, np.ndarray, Rows]]:
        """Part by part: a column, the positions of some rows, and their values."""
        for name in self.parts_with(columns):
            part = self.ledger.checkpoints.load(name)
            wanted = [column for column in self._parts[name] if column in columns]
            bulk = {} if all("rows" in part[c] for c in wanted) else self.ledger.checkpoints.load(f"{name}.large")
            for column in wanted:
                found, positions = self._positions(part[column]["keys"])
                rows = bulk[column] if column in bulk else part[column]["rows"]
                yield column, positions, {value: array[found] for value, array in rows.items()}

    def collect(self, columns: Collection[str], complete: bool = True, only: Collection[str] = ()) -> dict[str, Rows]:
        """Every row of these columns. Unless they must be `complete`, those that are absent are filled up."""
        if complete and not all(self.holds(column).all() for column in columns):
            raise LostCheckpointError(f"checkpoints in {self.ledger.checkpoints.url} keep getting lost. Check the disk")
        tables: dict[str, Rows] = {column: {} for column in columns}
        for column, positions, rows in self.read(columns):
            for value, array in rows.items():
                if column in self.shapes and value not in self.shapes[column]:
                    continue  # only rows that are not ours have it
                if only and value not in only:
                    continue
                if value not in tables[column]:
                    shape = self.shapes[column][value][0] if column in self.shapes else array.shape[1:]
                    dtype = np.dtype(object) if array.dtype.kind == "U" else array.dtype
                    tables[column][value] = np.full((len(self._order), *shape), filler(dtype), dtype)
                put(tables[column][value], positions, array)
        return tables
