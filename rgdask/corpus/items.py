"""The table of a corpus: where each image, clip or array is, and which part of it is studied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from rgdask.numerics import draw
from rgdask.storage.stores import read_samples

Span = tuple["Item", int, int]  # rows of the stored item, from and to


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

    @property
    def group(self) -> str:
        return self.file.partition("/")[0] if "/" in self.file else ""

    @property
    def size(self) -> int:
        return self.rows * self.columns


@dataclass(frozen=True)
class RaggedSource:
    """A corpus store of ours."""

    url: str
    chunk_bytes: int = 0

    def read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        ranges = [
            (item.offset + low * item.stored_columns, item.offset + high * item.stored_columns)
            for item, low, high in spans
        ]
        flat: list[np.ndarray] = []
        for run in runs(ranges, gap=2**14):
            start = run[0][0]
            values = read_samples(self.url, start, run[-1][1])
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
    features: list[str] | None = None  # the names of a table's columns

    @property
    def rate(self) -> int:
        return self.items[0].rate

    def studied(self, crop: int | None, segment: float | None, limit: int | None, seed: int) -> "Catalog":
        items = self.items
        if crop:
            items = [_cropped(item, crop) for item in items]
        if segment:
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
