"""The table of a corpus: where each image, clip or array is, and which part of it is studied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from rgdask.corpus.limits import MOST_ITEMS
from rgdask.errors import InputError, RunError
from rgdask.numerics import draw
from rgdask.storage.stores import FORMAT_VERSION, edition_of, read_rows

Span = tuple["Item", int, int]  # rows of the stored item, from and to
# The fields of an Item that a corpus holds as coordinates, with their types and meanings.
FIELDS: dict[str, tuple[type, str]] = {
    "offset": (np.int64, "start of the item on the sample axis"),
    "rows": (np.int64, "image rows, sound samples or vectors"),
    "columns": (np.int64, "image columns or features"),
    "file": (object, "file that the item came from"),
    "rate": (np.int64, "samples per second, or 0"),
    "own_rate": (np.int64, "the file's samples per second, or 0"),
    "full_scale": (float, "value of white"),
    "step": (float, "quantisation step, or 0"),
    "clipped": (float, "share of the file's samples that are clipped, where it was counted"),
    "lossy": (bool, "whether the file's compression loses detail"),
}


class Source(Protocol):
    @property
    def url(self) -> str: ...

    @property
    def chunk_bytes(self) -> int: ...

    def read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        """Each span as (rows, columns). Neighbouring spans are fetched together."""


@dataclass(frozen=True, slots=True)
class Item:
    name: str
    source: Source
    offset: int  # on the ragged axis, or along a stack
    stored_columns: int
    rows: int
    columns: int
    top: int = 0
    left: int = 0
    file: str = ""
    rate: int = 0
    full_scale: float = 1.0
    lossy: bool = False
    own_rate: int = 0  # the file's, before resampling; 0 where it is not known
    step: float = 0.0  # of the quantisation, where the stored values may no longer show it
    clipped: float = float("nan")  # the share of samples, where it was counted before channels were mixed
    origin: str = ""  # what the item is a part of, where that is not its file

    @property
    def group(self) -> str:
        return self.file.partition("/")[0] if "/" in self.file else ""

    @property
    def size(self) -> int:
        return self.rows * self.columns


def item_table(items: Sequence[Item]) -> dict[str, Any]:
    """The coordinates of a corpus."""
    derived = {"name": (object, "path below the source folder"), "group": (object, "first subfolder")}
    table: dict[str, Any] = {
        name: ("item", np.array([getattr(item, name) for item in items], dtype), {"long_name": meaning})
        for name, (dtype, meaning) in (derived | FIELDS).items()
    }
    return {"item": table.pop("name"), **table}


def items_in(table: Any, source: Source) -> list[Item]:
    """From the coordinates of a corpus. Those that format 1 lacks keep their defaults."""
    names = [name for name in FIELDS if name in table.coords]
    rows = zip(*(np.atleast_1d(table[name].values).tolist() for name in ["item", *names]), strict=True)
    fields = ((item, dict(zip(names, values, strict=True))) for item, *values in rows)
    return [Item(item, source, stored_columns=own["columns"], **own) for item, own in fields]


@dataclass(frozen=True)
class RaggedSource:
    """A corpus store of ours."""

    url: str
    edition: str = ""
    complete: bool = True  # a copy that xarray saved lacks the chunks that hold nothing
    chunk_bytes: int = 0

    def read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        try:
            return self._read(spans)
        finally:  # the offsets mean nothing in another corpus, whether or not it could be read
            if edition_of(self.url) != self.edition:
                raise RunError(
                    f"the corpus {self.url} was replaced or removed while it was being read. "
                    "Give studies of different files each a corpus.store of their own, and run again"
                )

    def _read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        ranges = [
            (item.offset + low * item.stored_columns, item.offset + high * item.stored_columns)
            for item, low, high in spans
        ]
        flat: list[np.ndarray] = []
        for run in runs(ranges, gap=2**14):
            start = run[0][0]
            values = read_rows(self.url, "samples", start, run[-1][1], self.complete)
            flat += [values[low - start : high - start] for low, high in run]
        return [part.reshape(-1, item.stored_columns) for part, (item, _, _) in zip(flat, spans, strict=True)]


def runs(ranges: Sequence[tuple[int, int]], gap: int) -> list[list[tuple[int, int]]]:
    grouped: list[list[tuple[int, int]]] = []
    for low, high in ranges:
        if not grouped or not 0 <= low - grouped[-1][-1][1] <= gap:
            grouped.append([])
        grouped[-1].append((low, high))
    return grouped


@dataclass(frozen=True)
class Catalog:
    kind: str
    signature: str  # changes whenever a source does
    items: list[Item]
    unreadable: dict[str, str] = field(default_factory=dict)
    passed_over: int = 0
    synthetic: bool = False
    format_version: int = FORMAT_VERSION  # of the store that it is read from
    state: str = ""  # of the files of a corpus store that is the source, in case they were edited
    features: list[str] | None = None  # the names of a table's columns

    @property
    def rate(self) -> int:
        return self.items[0].rate

    def studied(self, crop: int | None, segment: float | None, limit: int | None, seed: int) -> "Catalog":
        items = self.items
        if crop:
            items = [_cropped(item, crop) for item in items]
        if segment:
            if (count := sum(-(-item.rows // round(segment * item.rate)) for item in items)) > MOST_ITEMS:
                raise InputError(f"corpus.segment: that makes {count:,} items, and the limit is {MOST_ITEMS:,}")
            items = [part for item in items for part in _segments(item, round(segment * item.rate))]
        if limit:
            items = [items[index] for index in draw(len(items), limit, seed, "limit")]
        return replace(self, items=items)


def _cropped(item: Item, side: int) -> Item:
    rows, columns = min(side, item.rows), min(side, item.columns)
    return replace(item, rows=rows, columns=columns, top=(item.rows - rows) // 2, left=(item.columns - columns) // 2)


def _segments(item: Item, length: int) -> list[Item]:
    return [
        replace(item, name=f"{item.name}#{index}", top=top, rows=min(length, item.rows - top))
        for index, top in enumerate(range(0, max(item.rows, 1), length))
    ]
