"""The user's own Zarr stores and .npy files, read in place and never written."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import zarr

from rgdask.config.schema import MOST_COMPONENTS
from rgdask.corpus.axes import STACKED, as_stack, roles_of
from rgdask.corpus.discover import File
from rgdask.corpus.items import Item, Span, runs
from rgdask.corpus.readers.base import depth_of, luminance
from rgdask.errors import InputError, listed
from rgdask.numerics import evenly
from rgdask.signals.channels import channel_products, mixed, polarities
from rgdask.storage import locations
from rgdask.storage.reading import opened
from rgdask.storage.stores import store_at

_EXCERPTS, _EXCERPT_SAMPLES = 8, 2**17


@dataclass(frozen=True)
class DenseSource:
    url: str
    variable: str | None  # None for .npy
    kind: str
    roles: tuple[str, ...]  # of each axis
    chunk_bytes: int

    def read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        array = _open_npy(self.url) if self.variable is None else _open_zarr(self.url, self.variable)
        parts: list[np.ndarray] = []
        for (low, high), alike in groupby(spans, lambda span: span[1:]):
            for run in runs([(item.offset, item.offset + 1) for item, _, _ in alike], gap=0):
                parts += list(self._read(array, range(run[0][0], run[-1][1]), low, high))
        if self.kind != "sounds" or "channel" not in self.roles:
            return [luminance(part) for part in parts]
        signs = {offset: self._polarities(array, offset) for offset in {item.offset for item, _, _ in spans}}
        return [mixed(part, signs[item.offset]) for part, (item, _, _) in zip(parts, spans, strict=True)]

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
        try:
            values = np.array(array[tuple(index)])
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{self.url} cannot be read at item {offsets[0]}, row {low}: {error}") from None
        values = as_stack(_decoded(values, getattr(array, "attrs", {}), _fill_of(array)), self.roles)
        return values if len(values) == len(offsets) else values[np.ravel_multi_index(places - corner[:, None], sides)]


def _fill_of(array: Any) -> Any:
    """The value that marks missing data. In v2 a fill value of zero is only the default, and zeros are data."""
    if not isinstance(array, zarr.Array):
        return None
    if array.metadata.zarr_format == 2:
        return array.fill_value if "_ARRAY_DIMENSIONS" in array.attrs and array.fill_value else None
    if "_FillValue" not in array.attrs:
        return None
    from xarray.backends.zarr import FillValueCoder

    return FillValueCoder.decode(array.attrs["_FillValue"], array.dtype)  # type: ignore[arg-type]


def _decoded(values: np.ndarray, attributes: Any, fill: Any) -> np.ndarray:
    """Undo the CF packing that xarray may have applied on writing."""
    for marker in (fill, attributes.get("missing_value")):
        if marker is not None and (missing := np.isin(values, marker)).any():
            values = np.where(missing, np.nan, values)
    if "scale_factor" in attributes or "add_offset" in attributes:
        return values * np.float64(attributes.get("scale_factor", 1)) + attributes.get("add_offset", 0)
    return values


def _open_npy(url: str) -> Any:
    if locations.is_local(url):
        return np.lib.format.open_memmap(url, mode="r")
    return _RemoteNpy(url)


class _RemoteNpy:
    """Fetches only the rows that are asked for."""

    def __init__(self, url: str) -> None:
        self.url = url
        with opened(url) as file:
            major, _ = np.lib.format.read_magic(file)
            read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
            self.shape, fortran, self.dtype = read_header(file)
            self.start = file.tell()
        if fortran:
            raise ValueError("a remote .npy file must be in C order")

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        fs, path = locations.filesystem(self.url)
        low, high, _ = index[0].indices(self.shape[0])
        step = int(np.prod(self.shape[1:])) * self.dtype.itemsize
        content = fs.cat_file(path, start=self.start + low * step, end=self.start + high * step)
        return np.frombuffer(content, self.dtype).reshape(-1, *self.shape[1:])[(slice(None), *index[1:])]


def _open_zarr(url: str, path: str = "") -> Any:
    return zarr.open(store_at(url), path=path, mode="r")


def _dimensions(array: Any) -> list[str]:
    if not isinstance(array, zarr.Array):
        return []
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", [])
    return [str(name or "") for name in names]  # type: ignore[union-attr]


def _choose(url: str, kind: str, variable: str | None) -> tuple[str, Any, Any]:
    """The path of the array to study, the array, and the group that holds it."""
    root = _open_zarr(url)
    if isinstance(root, zarr.Array):
        return "", root, root
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        arrays = {path: node for path, node in root.members(max_depth=None) if isinstance(node, zarr.Array)}
    candidates = sorted(
        path
        for path, array in arrays.items()
        if array.dtype.kind in "fiub"
        and array.ndim >= (1 if kind == "sounds" else 2)
        and _dimensions(array) != [path.rpartition("/")[2]]
    )
    if variable is None and len(candidates) == 1:
        variable = candidates[0]
    if variable is None or variable not in arrays:
        raise InputError(f"corpus.variable: name the array of {url} to study. It holds {listed(candidates) or 'none'}")
    return variable, arrays[variable], root


def _labels(root: Any, dimensions: list[str], shape: tuple[int, ...]) -> dict[str, list[str]]:
    """The coordinates of those dimensions that could be colours or features."""
    if not isinstance(root, zarr.Group):
        return {}
    short = [name for name, length in zip(dimensions, shape, strict=False) if length <= MOST_COMPONENTS]
    return {name: [str(label) for label in root[name][:]] for name in short if name and name in root}  # type: ignore


def array_items(
    file: File, kind: str, variable: str | None, rate: int | None, alone: bool
) -> tuple[list[Item], list[str] | None]:
    """The items of one array, and the names of its columns if it has any."""
    root: Any
    path, array, root = _choose(file.url, kind, variable) if file.is_store else (None, _open_npy(file.url), None)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"it holds {array.dtype}, not real numbers")
    if 0 in array.shape:
        raise ValueError("the array is empty")
    dimensions = _dimensions(array)
    labels = _labels(root, dimensions, array.shape)
    roles = roles_of(kind, array.shape, dimensions, labels)
    size = dict(zip(roles, array.shape, strict=True))
    if kind == "sounds":
        stated = [node.attrs.get(key) for node in (array, root) if file.is_store for key in ("rate", "sample_rate")]
        own = next(filter(None, stated), rate)
        if not own or own != (rate or own):
            raise InputError(f"corpus.rate: give the rate of {file.name}. Arrays are read in place, and not resampled")
        rate = int(own)
    chunk_bytes = int(np.prod(array.chunks)) * array.dtype.itemsize if file.is_store else 0
    source = DenseSource(file.url, path, kind, roles, chunk_bytes)
    columns, full_scale = size.get("column", 1), depth_of(array.dtype)[1] if kind == "images" else 1.0
    stack = [(role, length) for role, length in zip(roles, array.shape, strict=True) if role in STACKED]
    # Planes of one item share its number.
    origins = np.arange(np.prod([length for role, length in stack if role == "item"], dtype=int))
    origins = origins.reshape([length if role == "item" else 1 for role, length in stack])
    origins = np.broadcast_to(origins, [length for _, length in stack]).ravel().tolist()

    def name(position: int) -> str:
        return file.name if not stack else str(position) if alone else f"{file.name}#{position}"

    shared = {"file": file.name, "rate": rate or 0, "full_scale": full_scale, "step": float(array.dtype.kind in "iu")}
    items = [
        Item(name(position), source, position, columns, size["row"], columns, origin=name(origin), **shared)  # type: ignore[arg-type]
        for position, origin in enumerate(origins)
    ]
    return items, labels.get(dimensions[roles.index("column")]) if kind == "vectors" and dimensions else None
