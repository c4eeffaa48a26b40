"""The table of a corpus: where each image, recording or table is, and which part of it is studied."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Protocol

import numpy as np

from rgdask.corpus.columns import Columns, texts
from rgdask.storage.stores import FORMAT_VERSION

Span = tuple["Item", int, int]  # rows of the stored item, from and to


class Source(Protocol):
    @property
    def url(self) -> str: ...

    @property
    def chunk_bytes(self) -> int: ...

    def read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        """Each span as (row, column). Neighbouring spans are fetched together."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """One row of a catalogue. Only the task that holds an item makes such an object of it."""

    name: str
    source: Source
    offset: int  # on the ragged axis, or along a stack
    stored_columns: int  # the values in a stored row, whose channels are interleaved
    rows: int
    columns: int
    channels: int = 1  # as stored
    picked: str = ""  # the positions of the channels, or of a table's columns, that are studied; by default all
    top: int = 0
    left: int = 0
    file: str = ""
    origin: str = ""  # its unit of independence, once `units.py` has decided that
    stamp: str = ""  # changes whenever its stored values may have
    rate: int = 0
    own_rate: int = 0  # the file's, before resampling; 0 where it is not known
    full_scale: float = 1.0
    lossy: bool = False
    step: float = 0.0  # of the quantisation, where the stored values may no longer show it
    clipped: float = float("nan")  # the share of samples, where it was counted before channels were mixed


_DEFAULTS = {own.name: own.default for own in fields(Item) if own.default is not MISSING}
_DECIDE_THE_VALUES = [own.name for own in fields(Item) if own.name not in ("source", "offset", "file", "origin")]


def items_of(length: int, **columns: Any) -> Columns:
    """A column for each field of `Item`."""
    channels = columns.get("channels", 1)
    stored = columns["columns"] if np.all(channels == 1) else columns["columns"] * channels
    derived = {"stored_columns": stored, "origin": columns.get("file", "")}
    return Columns(length, **(_DEFAULTS | derived | columns))


def keys_of(items: Columns) -> np.ndarray:
    """Each item's key stays the same wherever it lies, and whatever else is in the corpus."""
    return items.hashes(*_DECIDE_THE_VALUES)


def groups_of(items: Columns) -> np.ndarray:
    if "group" in items:
        return items["group"]
    return texts(file.partition("/")[0] if "/" in file else "" for (file,) in items.tuples("file"))


def first_drawn(items: Columns, count: int, *purpose: object) -> np.ndarray:
    """The positions of `count` items, drawn by their names: a further item displaces one of them at most."""
    return np.sort(np.argsort(items.hashes("name", salt=purpose))[:count])


def runs(ranges: Sequence[tuple[int, int]], gap: int) -> list[list[tuple[int, int]]]:
    grouped: list[list[tuple[int, int]]] = []
    for low, high in ranges:
        if not grouped or not 0 <= low - grouped[-1][-1][1] <= gap:
            grouped.append([])
        grouped[-1].append((low, high))
    return grouped


@dataclass(frozen=True)
class Catalog:
    signature: str  # changes whenever a source does
    items: Columns
    unreadable: dict[str, str] = field(default_factory=dict)
    passed_over: int = 0
    synthetic: bool = False
    format_version: int = FORMAT_VERSION  # of the store that it is read from
    features: list[str] | None = None  # the names of a table's columns, or of the channels
    fitted_features: list[str] | None = None  # under a stored model, its columns; empty if they had no names
    remarks: dict[str, list[str]] = field(default_factory=dict)  # on items, rows or columns: what is so, and of which

    @property
    def url(self) -> str:
        """Where its first item is read from."""
        source: Source = self.items["source"][0]
        return source.url
