"""The user's own Zarr stores and .npy files, read in place and never written."""

import math
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from rgdask.corpus import zarr_values
from rgdask.corpus.axes import STACKED, as_stack, roles_of
from rgdask.corpus.items import Item, Span, runs
from rgdask.corpus.limits import RATES, check_claim
from rgdask.corpus.npy import Npy, check_ranges_are_served
from rgdask.corpus.readers.base import depth_of, luminance
from rgdask.corpus.walking import File
from rgdask.corpus.zarr_stores import Chosen, choose, open_node
from rgdask.errors import InputError, StorageError, cause_of
from rgdask.numerics import evenly
from rgdask.signals.channels import channel_products, mixed, polarities
from rgdask.signals.levels import channel_step

_EXCERPTS, _EXCERPT_SAMPLES = 8, 2**17
_EXCERPT_ROWS = 256


@dataclass(frozen=True)
class DenseSource:
    url: str
    variable: str | None  # None for .npy
    kind: str
    roles: tuple[str, ...]  # of each axis
    chunk_bytes: int

    def read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        array = self._opened()
        parts: list[np.ndarray] = []
        for (low, high), alike in groupby(spans, lambda span: span[1:]):
            for run in runs([(item.offset, item.offset + 1) for item, _, _ in alike], gap=0):
                parts += list(self._read(array, range(run[0][0], run[-1][1]), low, high))
        if self.kind != "sounds" or "channel" not in self.roles:
            return [luminance(part) for part in parts]
        signs = {offset: self._polarities(array, offset) for offset in {item.offset for item, _, _ in spans}}
        return [mixed(part, signs[item.offset]) for part, (item, _, _) in zip(parts, spans, strict=True)]

    def colour_step(self) -> float:
        """Of floats, which may be integers over 255: from the top of the first image."""
        return channel_step(self._read(self._opened(), range(1), 0, _EXCERPT_ROWS))

    def _opened(self) -> Any:
        with _blamed(InputError, f"{self.url} cannot be read: "):
            return Npy(self.url) if self.variable is None else open_node(self.url, self.variable)

    def _polarities(self, array: Any, offset: int) -> np.ndarray:
        """From the same excerpts whichever span is read, so that all agree."""
        starts = np.arange(0, array.shape[self.roles.index("row")], _EXCERPT_SAMPLES)
        excerpts = (
            self._read(array, range(offset, offset + 1), start, start + _EXCERPT_SAMPLES)[0, :, 0]
            for start in starts[evenly(len(starts), _EXCERPTS)]
        )
        return polarities(np.sum([channel_products(excerpt) for excerpt in excerpts], axis=0))

    def _read(self, array: Any, offsets: range, low: int, high: int) -> np.ndarray:
        """As (item, row, column, channel)."""
        stacked = [axis for axis, role in enumerate(self.roles) if role in STACKED]
        places = np.array(np.unravel_index(offsets, [1, *(array.shape[axis] for axis in stacked)]))[1:]
        corner, sides = places.min(axis=1), np.ptp(places, axis=1) + 1
        if sides.prod() > 2 * len(offsets):  # the box around them holds too much else
            halves = offsets[: len(offsets) // 2], offsets[len(offsets) // 2 :]
            return np.concatenate([self._read(array, half, low, high) for half in halves])
        index = [slice(low, high) if role == "row" else slice(None) for role in self.roles]
        for axis, start, side in zip(stacked, corner.tolist(), sides.tolist(), strict=True):
            index[axis] = slice(start, start + side)
        with _blamed(InputError, f"{self.url} cannot be read at item {offsets[0]}, row {low}: "):
            values = array[tuple(index)] if self.variable is None else zarr_values.read(array, tuple(index))
        values = as_stack(values, self.roles)
        return values if len(values) == len(offsets) else values[np.ravel_multi_index(places - corner[:, None], sides)]


@contextmanager
def _blamed(failure: type[ValueError], prefix: str = "") -> Iterator[None]:
    """Damaged metadata and each codec raise errors of their own. All become one kind."""
    try:
        yield
    except (InputError, StorageError, MemoryError):
        raise
    except Exception as error:
        raise failure(prefix + cause_of(error)) from None


def _checked_roles(kind: str, array: Any, dimensions: list[str], labels: dict[str, list[str]]) -> tuple[str, ...]:
    if array.dtype.kind not in "fiub":
        raise ValueError(f"it holds {array.dtype}, not real numbers")
    if min(array.shape, default=1) < 1:
        raise ValueError("the array is empty")
    roles = roles_of(kind, array.shape, dimensions, labels)
    size = dict(zip(roles, array.shape, strict=True))
    items = math.prod(length for role, length in zip(roles, array.shape, strict=True) if role in STACKED)
    columns = size.get("column", size.get("channel", 1))
    check_claim(kind, size["row"], columns, rate=RATES[0], items=items)  # a sound's own rate is checked later
    return roles


def _rate_of(name: str, chosen: Chosen | None, rate: int | None) -> int:
    nodes = [chosen.array, *chosen.groups] if chosen else []
    own: Any = next(filter(None, (node.attrs.get(key) for node in nodes for key in ("rate", "sample_rate"))), rate)
    if own:
        check_claim("sounds", 1, 1, rate=int(own))
    if not own or own != (rate or own):
        raise InputError(f"corpus.rate: give the rate of {name}. Arrays are read in place, and not resampled")
    return int(own)


def chunk_names(url: str, kind: str, variable: str | None) -> list[str]:
    """The paths below a store of the chosen array's metadata and chunks, whether or not each was written.

    A store that cannot be read raises a ValueError, as in `array_items`.
    """
    with _blamed(ValueError):
        chosen = choose(url, kind, variable)
        _checked_roles(kind, chosen.array, chosen.dimensions, {})
        return chosen.file_names()


def array_items(
    file: File, kind: str, variable: str | None, rate: int | None, alone: bool
) -> tuple[list[Item], list[str] | None]:
    """The items of one array, and the names of its columns if it has any."""
    with _blamed(ValueError):
        if not file.is_store:
            check_ranges_are_served(file.url)
        chosen = choose(file.url, kind, variable) if file.is_store else None
        array: Any = chosen.array if chosen else Npy(file.url)
        dimensions = chosen.dimensions if chosen else []
        _checked_roles(kind, array, dimensions, {})  # before any coordinates are read
        rate = _rate_of(file.name, chosen, rate) if kind == "sounds" else rate
        labels = chosen.labels() if chosen else {}
        roles = _checked_roles(kind, array, dimensions, labels)
        if chosen:
            if array.shards:
                check_ranges_are_served(posixpath.join(file.url, array.path, "zarr.json"))
            source = DenseSource(file.url, array.path, kind, roles, math.prod(array.chunks) * array.dtype.itemsize)
            dtype, step = zarr_values.units(array)
        else:
            array.check_whole()
            source = DenseSource(file.url, None, kind, roles, 0)
            dtype, step = array.dtype, float(array.dtype.kind in "iu")
    if kind == "images" and "channel" in roles and not step:
        step = source.colour_step()
    shared = {"rate": rate or 0, "full_scale": depth_of(dtype)[1] if kind == "images" else 1.0, "step": step}
    features = labels.get(dimensions[roles.index("column")]) if kind == "vectors" and dimensions else None
    return _items(file.name, source, array.shape, alone, shared), features


def _items(file: str, source: DenseSource, shape: Sequence[int], alone: bool, shared: dict[str, Any]) -> list[Item]:
    size = dict(zip(source.roles, shape, strict=True))
    rows, columns = size["row"], size.get("column", 1)
    stack = [(role, length) for role, length in zip(source.roles, shape, strict=True) if role in STACKED]
    # Planes of one item share its number.
    origins = np.arange(np.prod([length for role, length in stack if role == "item"], dtype=int))
    origins = origins.reshape([length if role == "item" else 1 for role, length in stack])
    origins = np.broadcast_to(origins, [length for _, length in stack]).ravel().tolist()

    def name(position: int) -> str:
        return file if not stack else str(position) if alone else f"{file}#{position}"

    return [
        Item(name(position), source, position, columns, rows, columns, file=file, origin=name(origin), **shared)
        for position, origin in enumerate(origins)
    ]
