"""Our Zarr stores: checksummed, versioned, and refusing to read a missing chunk as zeros."""

import json
import warnings
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer import cpu
from zarr.storage import FsspecStore, LocalStore, MemoryStore, WrapperStore

from rgdask.errors import InputError
from rgdask.storage import locations

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
CHUNK = 2**20
_CODECS = (BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle"), Crc32cCodec())
_REMEDY = "Restore it, or delete the store and run again"


class _Complete(WrapperStore):  # type: ignore[type-arg]
    """We write every chunk, so one that is absent was lost."""

    def _checked(self, key: str, content: Any) -> Any:
        if content is None and "c" in key.split("/"):
            raise InputError(f"the chunk {key} of {str(self._store).removeprefix('file://')} is missing. {_REMEDY}")
        return content

    async def get(self, key: str, *args: Any, **kwargs: Any) -> Any:
        return self._checked(key, await self._store.get(key, *args, **kwargs))

    def get_sync(self, key: str, *args: Any, **kwargs: Any) -> Any:
        return self._checked(key, self._store.get_sync(key, *args, **kwargs))


def store_at(url: str, writable: bool = False) -> Any:
    if locations.is_local(url):
        return LocalStore(url, read_only=not writable)
    locations.filesystem(url)
    return FsspecStore.from_url(url, {"use_listings_cache": False}, read_only=not writable)


def root_of(url: str) -> dict[str, Any]:
    try:
        root = json.loads(locations.read(f"{url}/zarr.json") or "{}")
    except ValueError:
        return {}
    return root if isinstance(root, dict) else {}


def our_attributes(url: str, role: str) -> dict[str, Any] | None:
    """The root attributes, if a finished corpus, result or applied dataset of ours is there."""
    attributes: dict[str, Any] = root_of(url).get("attributes", {})
    if attributes.get("rgdask") != role:
        return None
    if attributes["format_version"] > FORMAT_VERSION:
        raise InputError(f"{url} has format version {attributes['format_version']}. Upgrade rgdask to open it")
    return attributes


def _create_array(url: str, shape: tuple[int, ...], rows_per_chunk: int, dtype: Any, **metadata: Any) -> None:
    """Preallocate, so that workers fill whole chunks and nothing is appended."""
    if root_of(url):  # by a run that is now resumed
        return
    zarr.create_array(
        store_at(url, writable=True),
        shape=shape,
        chunks=(rows_per_chunk, *shape[1:]),
        dtype=dtype,
        fill_value=np.nan if np.dtype(dtype).kind == "f" else None,
        compressors=_CODECS,
        **metadata,
    )


def create_arrays(url: str, layouts: Mapping[str, Mapping[str, Any]]) -> None:
    for name, layout in layouts.items():
        _create_array(f"{url}/{name}", **layout)


def write_rows(url: str, start: int, values: np.ndarray) -> None:
    with zarr.config.set({"array.write_empty_chunks": True}):
        array = zarr.open_array(store_at(url, writable=True), mode="r+", zarr_format=3)
    assert start % array.chunks[0] == 0, "a chunk has one writer"
    array[start : start + len(values)] = values


def read_samples(url: str, start: int, stop: int) -> np.ndarray:
    array = zarr.open_array(_Complete(store_at(url)), path="samples", mode="r", zarr_format=3)
    size = array.chunks[0]
    values = np.empty(stop - start, array.dtype)
    for chunk in range(start // size, -(-stop // size)):
        low, high = max(start, chunk * size), min(stop, (chunk + 1) * size)
        try:
            values[low - start : high - start] = array[low:high]
        except InputError:
            raise
        except (ValueError, RuntimeError):
            raise InputError(f"the chunk samples/c/{chunk} of {url} is damaged. {_REMEDY}") from None
    return values


def finish(url: str, role: str, groups: Mapping[str, "xr.Dataset"], preallocated: Collection[str] = ()) -> None:
    """Write small datasets beside any preallocated arrays, and consolidate each group, the root last."""
    import xarray as xr  # workers do without

    parents = {name.rsplit("/", depth)[0] for name in groups for depth in range(name.count("/") + 1)}
    paths = sorted({"", *parents})
    # Zarr asks a store thousands of small questions. Memory answers at once, and S3 does not.
    files: dict[str, Any] = {}
    for name in preallocated:
        metadata = locations.read(f"{url}/{name}/zarr.json")
        files[f"{name}/zarr.json"] = cpu.Buffer.from_bytes(metadata or b"")
    store = MemoryStore(files)
    already_there = set(files)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        for path in paths:
            dataset = groups.get(path, xr.Dataset())
            if not path:
                dataset = dataset.assign_attrs(rgdask=role, format_version=FORMAT_VERSION)
            encoding = {
                name: {"compressors": _CODECS, "chunks": _chunks(variable.shape)}
                for name, variable in dataset.variables.items()
            }
            dataset.to_zarr(
                store, group=path or None, mode="w" if path else "a", encoding=encoding,
                zarr_format=3, consolidated=False, write_empty_chunks=True,
            )  # fmt: skip
        for path in reversed(paths):
            zarr.consolidate_metadata(store, path or None, zarr_format=3)
    root = files.pop("zarr.json")
    locations.write_many(
        {f"{url}/{name}": content.to_bytes() for name, content in files.items() if name not in already_there}
    )
    locations.write(f"{url}/zarr.json", [root.to_bytes()])


def _chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    inner = tuple(max(1, length) for length in shape[1:])
    return (max(1, min(shape[0], 2**17 // int(np.prod(inner)))), *inner) if shape else ()


def open_tree(url: str) -> "xr.DataTree":
    import xarray as xr

    return xr.open_datatree(_Complete(store_at(url)), engine="zarr", zarr_format=3)  # type: ignore[arg-type]


def load(variables: Any, url: str) -> Any:
    """Read a dataset or a tree into memory."""
    try:
        return variables.load()
    except InputError:
        raise
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{url} is damaged: {error}. {_REMEDY}") from None
