"""The user's own Zarr stores and .npy files, read in place and never written."""

import math
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from rgdask.corpus import zarr_values
from rgdask.corpus.axes import STACKED, are_named, as_stack
from rgdask.corpus.catalog import Span, items_of, runs
from rgdask.corpus.columns import TEXT, Columns, texts
from rgdask.corpus.kinds import Kind
from rgdask.corpus.limits import RATES
from rgdask.corpus.npy import Npy, check_ranges_are_served
from rgdask.corpus.pieces import Box, Pieces
from rgdask.corpus.readers.tables.columns import FIRST_ROWS, WIDEST_LOOKED_AT, TableColumns, clocks_among
from rgdask.corpus.walking import File
from rgdask.corpus.zarr_stores import Chosen, choose, open_node
from rgdask.errors import InputError, RunError, cause_of
from rgdask.numerics import evenly
from rgdask.signals.channels import channel_products, polarities
from rgdask.signals.levels import channel_step
from rgdask.storage import locations

_EXCERPTS, _EXCERPT_SAMPLES = 8, 2**17
_EXCERPT_ROWS = 256
_MOST_BYTES_FOR_A_LOOK = 2**28

Fetch = Callable[[Box], np.ndarray]


@dataclass(frozen=True)
class DenseSource:
    url: str
    variable: str | None  # None for .npy
    kind: Kind
    roles: tuple[str, ...]  # of each axis
    shape: tuple[int, ...]
    chunks: tuple[int, ...] | None  # the least that can be read; None where that is any value by itself
    chunk_bytes: int
    guessed: bool = False  # whether the axes had no names, so that their roles follow from their order
    pieces: Pieces | None = None  # a copy to read in its place

    @property
    def stacked(self) -> list[int]:
        return [axis for axis, role in enumerate(self.roles) if role in STACKED]

    @property
    def rows(self) -> int:
        return self.shape[self.roles.index("row")]

    @property
    def may_be_colour_first(self) -> bool:
        """Whether it was taken for three grey images, and could as well be one image in colour."""
        return self.guessed and self.kind.axes.colour and self.roles == ("item", "row", "column") and self.shape[0] == 3

    @property
    def excerpts(self) -> list[slice]:
        """The rows that tell the polarities of a recording's channels, whichever part of it is read."""
        is_mixed = "channel" in self.roles and not (self.kind.axes.colour or self.kind.keeps_channels)
        starts = np.arange(0, self.rows * is_mixed, _EXCERPT_SAMPLES)
        chosen = starts[evenly(len(starts), _EXCERPTS)].tolist() if len(starts) else []
        return [slice(start, start + _EXCERPT_SAMPLES) for start in chosen]

    def places_of(self, offsets: Any) -> np.ndarray:
        """Of items, as (stacked axis, item)."""
        return np.array(np.unravel_index(offsets, [1, *(self.shape[axis] for axis in self.stacked)]))[1:]

    def read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        fetch = self.pieces.__getitem__ if self.pieces else self.opened()
        parts: list[np.ndarray] = []
        for (low, high), alike in groupby(spans, lambda span: span[1:]):
            for run in runs([(item.offset, item.offset + 1) for item, _, _ in alike], gap=0):
                parts += list(self._read(fetch, range(run[0][0], run[-1][1]), low, high))
        if self.kind.keeps_channels:
            return [part.reshape(len(part), -1) for part in parts]
        signs: dict[int, np.ndarray] = {}

        def signs_of(offset: int, part: np.ndarray) -> np.ndarray:
            if offset not in signs:
                signs[offset] = self._polarities(fetch, offset, part)
            return signs[offset]

        pairs = zip(parts, spans, strict=True)
        return [self.kind.mixed(part, partial(signs_of, item.offset, part)) for part, (item, _, _) in pairs]

    def colour_step(self) -> float:
        """Of floats, which may be integers over 255: from the top of the first image."""
        return channel_step(self._read(self.opened(), range(1), 0, _EXCERPT_ROWS))

    def first_rows(self, count: int) -> np.ndarray:
        """Return the top of the first table; or nothing, if it is far too wide or its chunks are huge."""
        axis = self.roles.index("column")
        chunks_across = -(-self.shape[axis] // self.chunks[axis]) if self.chunks else 0
        if self.shape[axis] > WIDEST_LOOKED_AT or chunks_across * self.chunk_bytes > _MOST_BYTES_FOR_A_LOOK:
            return np.empty((0, 0))
        return self._read(self.opened(), range(1), 0, count)[0, ..., 0]

    def opened(self) -> Fetch:
        with _blamed(InputError, f"{self.url} cannot be read: "):
            array = Npy(self.url) if self.variable is None else open_node(self.url, self.variable)

        def fetch(box: Box) -> np.ndarray:
            corner = ", ".join(f"{role} {side.start}" for role, side in zip(self.roles, box, strict=True) if side.stop)
            with _blamed(InputError, f"{self.url} cannot be read at {corner}: "):
                return array[box] if self.variable is None else zarr_values.read(array, box)

        return fetch

    def _polarities(self, fetch: Fetch, offset: int, part: np.ndarray) -> np.ndarray:
        def excerpt(rows: slice) -> np.ndarray:
            if len(part) == self.rows:
                return part[rows, 0]
            return self._read(fetch, range(offset, offset + 1), rows.start, rows.stop)[0, :, 0]

        return polarities(np.sum([channel_products(excerpt(rows)) for rows in self.excerpts], axis=0))

    def _read(self, fetch: Fetch, offsets: range, low: int, high: int) -> np.ndarray:
        """As (item, row, column, channel)."""
        places = self.places_of(offsets)
        corner, sides = places.min(axis=1), np.ptp(places, axis=1) + 1
        if sides.prod() > (1 if self.pieces else 2) * len(offsets):  # the box around them holds too much else
            halves = offsets[: len(offsets) // 2], offsets[len(offsets) // 2 :]
            return np.concatenate([self._read(fetch, half, low, high) for half in halves])
        box = [slice(low, high) if role == "row" else slice(None) for role in self.roles]
        for axis, start, side in zip(self.stacked, corner.tolist(), sides.tolist(), strict=True):
            box[axis] = slice(start, start + side)
        values = as_stack(fetch(tuple(box)), self.roles)
        return values if len(values) == len(offsets) else values[np.ravel_multi_index(places - corner[:, None], sides)]


@contextmanager
def _blamed(failure: type[ValueError], prefix: str = "") -> Iterator[None]:
    """Damaged metadata and each codec raise errors of their own. All become one kind."""
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:
        raise failure(prefix + cause_of(error)) from None


def _checked_roles(kind: Kind, array: Any, dimensions: list[str], labels: dict[str, list[str]]) -> tuple[str, ...]:
    if array.dtype.kind not in "fiub":
        raise ValueError(f"it holds {array.dtype}, not real numbers")
    if min(array.shape, default=1) < 1:
        raise ValueError("the array is empty")
    if kind.dims and not are_named(dimensions):
        if len(kind.dims) != len(array.shape):
            raise ValueError(f"its shape is {tuple(array.shape)}, and corpus.dims names {len(kind.dims)} axes")
        dimensions = kind.dims
    roles = kind.axes.roles_of(array.shape, dimensions, labels, kind.asks_for_channels)
    size = dict(zip(roles, array.shape, strict=True))
    items = math.prod(length for role, length in zip(roles, array.shape, strict=True) if role in STACKED)
    columns = size.get("column", size.get("channel", 1))
    kind.check_claim(size["row"], columns, rate=RATES[0], items=items)  # a sound's own rate is checked later
    return roles


def _stated_rate(chosen: Chosen | None) -> Any:
    nodes = [chosen.array, *chosen.groups] if chosen else []
    return next(filter(None, (node.attrs.get(key) for node in nodes for key in ("rate", "sample_rate"))), None)


def chunk_names(url: str, kind: Kind, variable: str | None) -> list[str]:
    """The paths below a store of the chosen array's metadata and chunks, whether or not each was written.

    A store that cannot be read raises a ValueError, as in `array_items`.
    """
    with _blamed(ValueError):
        chosen = choose(url, kind.axes.fewest, variable)
        _checked_roles(kind, chosen.array, chosen.dimensions, {})
        return chosen.file_names()


def array_items(file: File, kind: Kind, variable: str | None, alone: bool) -> tuple[Columns, list[str] | None]:
    """The items of one array, and the names of its columns if it has any."""
    with _blamed(ValueError):
        if not file.is_store:
            check_ranges_are_served(file.url)
        chosen = choose(file.url, kind.axes.fewest, variable) if file.is_store else None
        array: Any = chosen.array if chosen else Npy(file.url)
        dimensions = chosen.dimensions if chosen else []
        _checked_roles(kind, array, dimensions, {})  # before any coordinates are read
        rate = kind.rate_of_array(file.name, _stated_rate(chosen))
        labels = chosen.labels() if chosen else {}
        roles = _checked_roles(kind, array, dimensions, labels)
        if chosen:
            if array.shards:
                check_ranges_are_served(posixpath.join(file.url, array.path, "zarr.json"))
            chunks, (dtype, step) = array.chunks, zarr_values.units(array)
        else:
            array.check_whole()
            chunks = None if locations.is_local(file.url) else (1, *array.shape[1:])
            dtype, step = array.dtype, float(array.dtype.kind in "iu")
    chunk_bytes = math.prod(chunks or [0]) * array.dtype.itemsize
    path, guessed = array.path if chosen else None, not (kind.dims or are_named(dimensions))
    source = DenseSource(file.url, path, kind, roles, array.shape, chunks, chunk_bytes, guessed)
    if kind.axes.colour and "channel" in roles and not step:
        step = source.colour_step()
    items = _items(file.name, source, alone).assign(
        stamp=f"{file.stamp} {path} {roles}", rate=rate, full_scale=kind.full_scale(dtype), step=step
    )
    if kind.columns_are_variables:
        items = items.assign(names=TableColumns(clocks=clocks_among(source.first_rows(FIRST_ROWS))).as_text())
    own = labels.get(dimensions[source.stacked[0]], []) if dimensions and len(source.stacked) == 1 else []
    if chosen and array.attrs.get("named_by_labels") and alone and len(set(own)) == len(items):
        items = items.assign(name=texts(own))
    named = "column" if kind.columns_are_variables else "channel" if kind.keeps_channels else None
    return items, labels.get(dimensions[roles.index(named)]) if named in roles and dimensions else None


def _items(file: str, source: DenseSource, alone: bool) -> Columns:
    stack = [(source.roles[axis], source.shape[axis]) for axis in source.stacked]
    # Planes of one item share its number.
    origins = np.arange(np.prod([length for role, length in stack if role == "item"], dtype=int))
    origins = origins.reshape([length if role == "item" else 1 for role, length in stack])
    origins = np.broadcast_to(origins, [length for _, length in stack]).ravel()

    def named(positions: np.ndarray) -> np.ndarray | str:
        return np.strings.add(np.array("" if alone else f"{file}#", TEXT), positions.astype(TEXT)) if stack else file

    offsets = np.arange(len(origins))
    lengths = dict(zip(source.roles, source.shape, strict=True))
    return items_of(
        len(origins),
        name=named(offsets),
        origin=named(origins),
        file=file,
        source=source,
        offset=offsets,
        rows=source.rows,
        columns=lengths.get("column", 1),
        channels=lengths.get("channel", 1) if source.kind.keeps_channels else 1,
    )
