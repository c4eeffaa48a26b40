"""Finding the array to study in a user's Zarr store, and the names of its axes."""

import math
import posixpath
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any
from urllib.parse import unquote

import zarr
from zarr.storage import WrapperStore

from rgdask.corpus.axes import MICROSCOPY
from rgdask.corpus.limits import MOST_ITEMS
from rgdask.errors import InputError, StorageError, listed
from rgdask.settings import MOST_COMPONENTS
from rgdask.storage import locations
from rgdask.storage.stores import store_at

_OME_TYPES = {"time": "t", "channel": "band"}  # a microscope's channels are stains, and never colour


class _NoEmptyFiles(WrapperStore):  # type: ignore[type-arg]
    """Zarr would take a shard that a crash left empty for one that was never written."""

    def _checked(self, key: str, content: Any) -> Any:
        if content is not None and not len(content):
            raise ValueError(f"{key} is empty")
        return content

    async def get(self, key: str, *args: Any, **kwargs: Any) -> Any:
        return self._checked(key, await self._store.get(key, *args, **kwargs))

    def get_sync(self, key: str, *args: Any, **kwargs: Any) -> Any:
        return self._checked(key, self._store.get_sync(key, *args, **kwargs))


def open_node(url: str, path: str = "") -> Any:
    return zarr.open(_NoEmptyFiles(store_at(url)), path=path, mode="r")


@dataclass(frozen=True)
class Chosen:
    array: Any
    groups: list[Any]  # those that hold it, from the nearest to the root

    @property
    def dimensions(self) -> list[str]:
        for group in self.groups:
            if self.array.path in _levels(group):
                return _ome_axes(group, self.array.ndim) or _own_dimensions(self.array)
        return _own_dimensions(self.array)

    def labels(self) -> dict[str, list[str]]:
        """The coordinates of those dimensions that could be colours or features."""
        labels = {}
        for name, length in zip(self.dimensions, self.array.shape, strict=False):
            for group in reversed(self.groups) if name and length <= MOST_COMPONENTS else ():
                if isinstance(coordinate := group.get(name), zarr.Array) and coordinate.shape == (length,):
                    labels[name] = [str(label) for label in coordinate[:]]  # type: ignore[union-attr]
        return labels

    def file_names(self) -> list[str]:
        """Its metadata, that of the groups that hold it, and every chunk that it could have."""
        array, in_v2 = self.array, self.array.metadata.zarr_format == 2
        grid = [-(-length // side) for length, side in zip(array.shape, array.shards or array.chunks, strict=True)]
        if math.prod(grid) > MOST_ITEMS:
            raise ValueError(f"it claims {math.prod(grid):,} chunks, and the limit is {MOST_ITEMS:,}")
        of_group = [".zgroup", ".zattrs", ".zmetadata"] if in_v2 else ["zarr.json"]
        own = [".zarray", ".zattrs"] if in_v2 else ["zarr.json"]
        own += [array.metadata.encode_chunk_key(place) for place in product(*map(range, grid))]
        above = [posixpath.join(group.path, name) for group in self.groups for name in of_group]
        return above + [posixpath.join(array.path, name) for name in own]


def choose(url: str, fewest_axes: int, variable: str | None) -> Chosen:
    root = open_node(url)
    if isinstance(root, zarr.Array):
        return Chosen(root, [])
    node = root.get(variable) if variable else root
    if isinstance(node, zarr.Group):
        node = _only_array(url, node, fewest_axes)
    if node is None:
        names = sorted(array.path for array in _candidates(url, root, fewest_axes))
        raise InputError(f"corpus.variable: name the array of {url} to study. It holds {listed(names) or 'none'}")
    steps = node.path.split("/")
    between = [root.get("/".join(steps[:depth])) for depth in range(len(steps) - 1, 0, -1)]
    return Chosen(node, [*(group for group in between if group is not None), root])


def _only_array(url: str, group: Any, fewest_axes: int) -> Any:
    arrays = list(_candidates(url, group, fewest_axes))
    return arrays[0] if len(arrays) == 1 else None


def _candidates(url: str, group: Any, fewest_axes: int) -> Iterator[Any]:
    """The arrays in or below a group that could be studied. Of a pyramid, that is only the finest level."""
    if levels := _levels(group):
        found = [group.get(posixpath.relpath(path, group.path or ".")) for path in levels]
        if not all(isinstance(level, zarr.Array) for level in found[:1]):
            raise ValueError(f"it lacks {levels[0]}, which its multiscales metadata names")
        yield max((level for level in found if level is not None), key=lambda level: math.prod(level.shape))
        return
    members = _members(url, group)
    arrays = [node for node in members if isinstance(node, zarr.Array) and _could_be(fewest_axes, node)]
    yield from arrays[:1] if _is_bare_pyramid(arrays) else arrays
    for node in members:
        if isinstance(node, zarr.Group):
            yield from _candidates(url, node, fewest_axes)


def _members(url: str, group: Any) -> list[Any]:
    if locations.is_http(url) and group.metadata.consolidated_metadata is None:
        members = [group.get(name) for name in _linked_folders(url, group.path)]
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Object at .* is not recognized")
            members = [node for _, node in group.members()]
    return sorted((node for node in members if node is not None), key=lambda node: node.path)


def _linked_folders(url: str, path: str) -> set[str]:
    """A web server lists a folder, if at all, as a page of links."""
    fs, folder = locations.filesystem(posixpath.join(url, path, ""))
    try:
        links = fs.ls(folder, detail=False)
    except (InputError, StorageError):
        raise
    except Exception:  # servers decline in many ways
        links = []
    if not links:
        raise InputError(f"corpus.variable: name the array of {url} to study, since its server does not list folders")
    return {unquote(link.removeprefix(folder).strip("/")) for link in links if link.endswith("/")} - {"", ".", ".."}


def _could_be(fewest_axes: int, array: Any) -> bool:
    is_coordinate = _own_dimensions(array) == [array.basename]
    return array.dtype.kind in "fiub" and array.ndim >= fewest_axes and not is_coordinate


def _is_bare_pyramid(arrays: list[Any]) -> bool:
    """OME-Zarr's levels without its metadata: five axes, the names 0, 1, 2 and so on, and ever smaller."""
    numbered = all(array.basename == str(level) and array.ndim == 5 for level, array in enumerate(arrays))
    return numbered and all(a.shape[:2] == b.shape[:2] and a.shape[-1] > b.shape[-1] for a, b in pairwise(arrays))


def _own_dimensions(array: Any) -> list[str]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", [])
    return [str(name or "") for name in names]


def _multiscale(group: Any) -> dict[str, Any]:
    """OME-Zarr's description of a pyramid. The first is the default."""
    described = group.attrs.get("ome", group.attrs)
    pyramids = described.get("multiscales") if isinstance(described, Mapping) else None
    return pyramids[0] if isinstance(pyramids, list) and pyramids and isinstance(pyramids[0], dict) else {}


def _levels(group: Any) -> list[str]:
    paths = [level["path"] for level in _multiscale(group).get("datasets", [])]
    return [posixpath.normpath(posixpath.join(group.path, path)) for path in paths]


def _ome_axes(group: Any, count: int) -> list[str]:
    """Early versions give only names, and the earliest nothing, as all had five axes."""
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in _multiscale(group).get("axes", MICROSCOPY)]
    names = [_OME_TYPES.get(axis.get("type", ""), "band" if axis["name"] == "c" else axis["name"]) for axis in axes]
    return names if len(names) == count else []
