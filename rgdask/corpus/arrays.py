"""The user's own Zarr stores and .npy files, read in place and never written."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr

from rgdask.corpus.discover import File
from rgdask.corpus.items import Item, Span, runs
from rgdask.corpus.readers.base import depth_of, luminance, opened
from rgdask.errors import InputError, listed
from rgdask.storage import locations
from rgdask.storage.stores import store_at

# What a dimension's name says about its role. Dimensions with other names take the remaining roles in order.
_CHANNEL = ["channel", "channels", "band", "bands", "rgb", "color", "colour", "c"]
_NAMED = {
    "images": {
        "item": [
            "item",
            "image",
            "images",
            "frame",
            "frames",
            "page",
            "n",
            "index",
            "time",
            "t",
            "z",
            "sample",
        ],
        "row": ["y", "row", "rows", "height", "h"],
        "column": ["x", "column", "columns", "col", "width", "w"],
        "channel": _CHANNEL,
    },
    "sounds": {"item": ["item", "clip", "clips", "trial"], "row": ["time", "t"], "channel": _CHANNEL},
    "vectors": {"column": ["feature", "features", "component", "components", *_CHANNEL]},
}
_ROLES = ("item", "row", "column", "channel")


@dataclass(frozen=True)
class DenseSource:
    url: str
    variable: str | None  # None for .npy
    kind: str
    roles: tuple[str, ...]  # of each axis
    chunk_bytes: int

    def read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        array = _open_npy(self.url) if self.variable is None else _open_zarr(self.url, self.variable)
        rows = {(low, high) for _, low, high in spans}
        if len(rows) > 1 or "item" not in self.roles:
            return [self._read(array, item.offset, item.offset + 1, low, high)[0] for item, low, high in spans]
        places = runs([(item.offset, item.offset + 1) for item, _, _ in spans], gap=0)
        return [part for run in places for part in self._read(array, run[0][0], run[-1][1], *min(rows))]

    def _read(self, array: Any, first: int, last: int, low: int, high: int) -> np.ndarray:
        index = {"item": slice(first, last), "row": slice(low, high)}
        try:
            values = np.array(array[tuple(index.get(role, slice(None)) for role in self.roles)])
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{self.url} cannot be read at item {first}, row {low}: {error}") from None
        values = _decoded(values, getattr(array, "attrs", {}), _fill_of(array))
        roles = [*self.roles, *(role for role in _ROLES if role not in self.roles)]
        values = np.expand_dims(values, tuple(range(values.ndim, 4))).transpose([roles.index(r) for r in _ROLES])
        return (
            luminance(values) if self.kind == "images" or "channel" not in self.roles else values.mean(-1, np.float64)
        )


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
    return [str(name) for name in names]  # type: ignore[union-attr]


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


def _roles(kind: str, shape: tuple[int, ...], dimensions: list[str]) -> tuple[str, ...]:
    names = [name.lower() for name in dimensions] or [""] * len(shape)
    roles = [next((role for role, words in _NAMED[kind].items() if name in words), None) for name in names]
    if "channel" not in roles and roles[-1] is None:
        colour = kind == "images" and len(shape) >= 3 and shape[-1] <= 4
        stereo = kind == "sounds" and len(shape) >= 2 and shape[-1] <= 8
        roles[-1] = "channel" if colour or stereo else None
    if kind == "images" and "channel" in roles and shape[roles.index("channel")] not in (1, 3, 4):
        roles[roles.index("channel")] = None  # no colour, but bands or stains: each is an item
    free = [role for role in ("item", "row", "column")[: 2 if kind == "sounds" else 3] if role not in roles]
    for axis in reversed(range(len(shape))):
        roles[axis] = roles[axis] or (free.pop() if free else None)
    if None in roles or set(free) - {"item"} or len(set(roles)) < len(roles):
        layouts = {
            "images": "(item, y, x), with or without item and a last axis of colour",
            "sounds": "(item, time), with or without item and a last axis of channels",
            "vectors": "(sample, feature) or (item, sample, feature)",
        }
        raise ValueError(f"its shape is {shape}, but {kind} are {layouts[kind]}")
    return tuple(str(role) for role in roles)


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
    roles = _roles(kind, array.shape, dimensions)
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
    positions = range(size.get("item", 1))
    names = [file.name] if "item" not in size else [str(i) if alone else f"{file.name}#{i}" for i in positions]
    items = [
        Item(
            name,
            source,
            position,
            columns,
            size["row"],
            columns,
            file=file.name,
            rate=rate or 0,
            full_scale=full_scale,
        )
        for position, name in enumerate(names)
    ]
    labels = dimensions[roles.index("column")] if kind == "vectors" and dimensions else None
    named = labels and isinstance(root, zarr.Group) and labels in root
    return items, [str(label) for label in root[labels][:]] if named else None
