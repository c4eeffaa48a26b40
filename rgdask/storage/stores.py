"""Our Zarr stores: checksummed, versioned, and refusing to read a missing chunk as zeros."""

import json
import threading
import warnings
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer import cpu, default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore, MemoryStore, WrapperStore

from rgdask.errors import InputError, StorageError, cause_of
from rgdask.storage import locations
from rgdask.storage.retries import retrying

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 3
CHUNK = 2**20
_CODECS = (BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle"), Crc32cCodec())
# On values that use all their bits, as transformed ones do, this saves as much room in half the time.
_QUICK_CODECS = (BloscCodec(cname="lz4", clevel=1, shuffle="bitshuffle"), Crc32cCodec())
_CONFIGURING = threading.Lock()  # Zarr has one configuration for all threads
_REMEDY = "Restore it, or delete the store and run again"


class DamagedError(InputError):
    """A store of ours has lost a chunk, or holds one that fails its checksum."""


class Variable(NamedTuple):
    """In the form that xarray takes, which workers do without."""

    dims: list[str]
    values: np.ndarray
    attrs: dict[str, Any]


def variable(dims: str | list[str], values: Any, long_name: str, units: str = "1") -> Variable:
    array = np.asarray(values)
    text = array.astype(object) if array.dtype.kind in "UT" else array
    return Variable([dims] if isinstance(dims, str) else dims, text, {"long_name": long_name, "units": units})


class _Retried(WrapperStore):  # type: ignore[type-arg]
    """Tries again while the storage fails, so that a failure never passes for an absent or damaged chunk."""

    @property
    def url(self) -> str:
        inner = self._store
        return str(inner.root) if isinstance(inner, LocalStore) else str(inner.fs.unstrip_protocol(inner.path))

    async def get(self, *args: Any, **kwargs: Any) -> Any:
        return await retrying(self.url, self._store.get)(*args, **kwargs)

    def get_sync(self, *args: Any, **kwargs: Any) -> Any:
        return retrying(self.url, self._store.get_sync)(*args, **kwargs)

    async def get_ranges(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        """Zarr 3.5 reads parts of shards here, which a wrapper would otherwise leave to the inner store."""

        async def groups() -> list[Any]:
            try:
                return [group async for group in self._store.get_ranges(*args, **kwargs)]
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None

        for group in await retrying(self.url, groups)():
            yield group

    async def set(self, *args: Any) -> None:
        await retrying(self.url, self._store.set)(*args)

    async def set_if_not_exists(self, key: str, value: Any) -> None:
        if await self.get(key, default_buffer_prototype()) is None:
            await self.set(key, value)

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:  # type: ignore[override]
        async def names() -> list[str]:
            return [name async for name in self._store.list_dir(prefix)]

        for name in await retrying(self.url, names)():
            yield name


class _Complete(_Retried):
    """We write every chunk, so one that is absent was lost."""

    def _checked(self, key: str, content: Any) -> Any:
        if content is None and "c" in key.split("/"):
            raise DamagedError(f"the chunk {key} of {self.url} is missing. {_REMEDY}")
        return content

    async def get(self, key: str, *args: Any, **kwargs: Any) -> Any:
        return self._checked(key, await super().get(key, *args, **kwargs))

    def get_sync(self, key: str, *args: Any, **kwargs: Any) -> Any:
        return self._checked(key, super().get_sync(key, *args, **kwargs))


def store_at(url: str, writable: bool = False, complete: bool = False) -> Any:
    """`complete` is for our own stores, and refuses to read a chunk that is absent."""
    wrapper = _Complete if complete else _Retried
    if locations.is_local(url):
        return wrapper(LocalStore(url, read_only=not writable))
    locations.filesystem(url)
    return wrapper(FsspecStore.from_url(url, {"use_listings_cache": False}, read_only=not writable))


def root_of(url: str) -> dict[str, Any]:
    return _parsed(locations.read(f"{url}/zarr.json"))


def _parsed(content: bytes | None) -> dict[str, Any]:
    try:
        root = json.loads(content or "{}")
    except ValueError:
        return {}
    return root if isinstance(root, dict) else {}


def _compact(root: dict[str, Any]) -> bytes:
    return json.dumps(root, separators=(",", ":")).encode()


def written_by_us(url: str) -> bool:
    """Whatever xarray saves from a store of ours inherits our attributes, but not our compact layout of the root."""
    content = locations.read(f"{url}/zarr.json")
    attributes = (root := _parsed(content)).get("attributes", {})
    return "rgdask" in attributes and (attributes.get("format_version") == 1 or content == _compact(root))


def members_of(url: str) -> dict[str, dict[str, Any]]:
    """The metadata of a finished store's groups and arrays, by path."""
    return dict((root_of(url).get("consolidated_metadata") or {}).get("metadata", {}))


def check_whole(url: str) -> None:
    """From a listing alone: every chunk is there, and the large arrays are as long as they were written."""
    present = locations.files_below(url)
    for path, member in members_of(url).items():
        if member["node_type"] == "array":
            sides = zip(member["shape"], member["chunk_grid"]["configuration"]["chunk_shape"], strict=True)
            for place in product(*(map(str, range(-(-length // side))) for length, side in sides)):
                if (name := "/".join([path, "c", *place])) not in present:
                    raise DamagedError(f"the chunk {name} of {url} is missing. {_REMEDY}")
    for name, size in root_of(url).get("attributes", {}).get("stored_bytes", {}).items():
        if _stored_bytes(present, name) != size:
            raise DamagedError(f"a chunk of {name} in {url} is damaged. {_REMEDY}")


def _stored_bytes(files: Mapping[str, locations.Info], array: str) -> int:
    return sum(own["size"] for name, own in files.items() if name.startswith(f"{array}/c/") and name[-1].isdigit())


def our_attributes(url: str, role: str) -> dict[str, Any] | None:
    """The root attributes, if a finished corpus, result or applied dataset of ours is there."""
    attributes: dict[str, Any] = root_of(url).get("attributes", {})
    if attributes.get("rgdask") != role:
        return None
    if attributes["format_version"] > FORMAT_VERSION:
        raise InputError(f"{url} has format version {attributes['format_version']}. Upgrade rgdask to open it")
    return attributes


def _create_array(
    store: Any, shape: tuple[int, ...], rows_per_chunk: int, dtype: Any, quick: bool = False, **metadata: Any
) -> Any:
    kind = np.dtype(dtype).kind
    return zarr.create_array(
        store,
        shape=shape,
        chunks=(rows_per_chunk, *(max(1, length) for length in shape[1:])),
        dtype=str if kind in "OTU" else dtype,
        fill_value=np.nan if kind == "f" else None,
        compressors=_QUICK_CODECS if quick else _CODECS,
        config={"write_empty_chunks": True},
        **metadata,
    )


def create_arrays(url: str, layouts: Mapping[str, Mapping[str, Any]]) -> None:
    """Preallocate, so that workers fill whole chunks and nothing is appended."""
    for name, layout in layouts.items():
        if not root_of(f"{url}/{name}"):  # else by a run that is now resumed
            _create_array(store_at(f"{url}/{name}", writable=True), **layout)


def write_region(url: str, variables: Mapping[str, Variable], start: int, length: int, rows: int) -> list[str]:
    """Write one chunk of `rows` of each array, whose first axis is `length` long. Gives the arrays' paths.

    The first region brings the arrays' metadata, so nothing need be made beforehand.
    """
    assert start % rows == 0, "a chunk has one writer"
    contents: dict[str, bytes] = {}
    for path, (dims, values, attributes) in variables.items():
        files: dict[str, Any] = {}  # Zarr asks a store many small questions. Memory answers at once, and S3 does not.
        shape = (length, *values.shape[1:])
        array = _create_array(
            MemoryStore(files), shape, min(rows, length), values.dtype, dimension_names=dims, attributes=attributes
        )
        array[start : start + len(values)] = _in_row_order(values)
        if start:
            del files["zarr.json"]
        contents |= {f"{url}/{path}/{name}": content.to_bytes() for name, content in files.items()}
    locations.write_many(contents)
    return list(variables)


def _in_row_order(values: np.ndarray) -> np.ndarray:
    """Zarr writes text in the order that it has in memory, and reads it row by row."""
    return np.ascontiguousarray(values)


def write_rows(url: str, start: int, values: np.ndarray) -> None:
    with _CONFIGURING, zarr.config.set({"array.write_empty_chunks": True}):
        array = zarr.open_array(store_at(url, writable=True), mode="r+", zarr_format=3)
    assert start % array.chunks[0] == 0, "a chunk has one writer"
    array[start : start + len(values)] = values


def holds_rows(url: str, rows: range) -> bool:
    """Whether these rows of an array are there and undamaged, as a run that was killed may have left them."""
    try:
        read_rows(url, "", rows.start, rows.stop)
    except DamagedError:
        return False
    return True


def read_variable(url: str, name: str) -> Variable:
    metadata = root_of(f"{url}/{name}")
    return Variable(metadata["dimension_names"], read_rows(url, name), metadata["attributes"])


def read_rows(url: str, name: str, start: int = 0, stop: int = 2**62, complete: bool = True) -> np.ndarray:
    array = zarr.open_array(store_at(url, complete=complete), path=name, mode="r", zarr_format=3)
    size, stop = array.chunks[0], min(stop, array.shape[0])
    values = np.empty((stop - start, *array.shape[1:]), array.dtype)
    for chunk in range(start // size, -(-stop // size)):
        low, high = max(start, chunk * size), min(stop, (chunk + 1) * size)
        with _damage_named(f"the chunk {name}/c/{chunk} of {url}"):
            values[low - start : high - start] = array[low:high]
    return values


@contextmanager
def _damage_named(what: str) -> Iterator[None]:
    try:
        yield
    except (InputError, StorageError):
        raise
    except (ValueError, RuntimeError) as error:
        raise DamagedError(f"{what} is damaged: {cause_of(error)}. {_REMEDY}") from None


def written_below(url: str) -> list[str]:
    """The paths of the arrays and groups that an unfinished store holds."""
    return [name.removesuffix("/zarr.json") for name in locations.files_below(url) if name.endswith("/zarr.json")]


def finish(
    url: str, role: str, groups: Mapping[str, "xr.Dataset"], written: Collection[str] = (), sized: Collection[str] = ()
) -> None:
    """Write small datasets beside the arrays that are `written` already, and consolidate each group, the root last.

    The root notes the bytes of the `sized` arrays, by which `check_whole` finds a chunk that was cut short.
    """
    import xarray as xr  # workers do without

    parents = {name.rsplit("/", depth)[0] for name in groups for depth in range(name.count("/") + 1)}
    paths = sorted({"", *parents})
    files: dict[str, Any] = {}
    store = MemoryStore(files)  # as in `write_region`
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        for path in paths:
            dataset = groups.get(path, xr.Dataset()).copy()
            for own in dataset.variables.values():
                if own.ndim > 1:
                    own.data = _in_row_order(own.values)
            if not path:
                dataset = dataset.assign_attrs(rgdask=role, format_version=FORMAT_VERSION)
                if sized:
                    present = locations.files_below(url)
                    dataset.attrs["stored_bytes"] = {name: _stored_bytes(present, name) for name in sized}
            encoding = {
                name: {"compressors": _CODECS, "chunks": _chunks(variable.shape)}
                for name, variable in dataset.variables.items()
            }
            dataset.to_zarr(
                store, group=path or None, mode="w", encoding=encoding,
                zarr_format=3, consolidated=False, write_empty_chunks=True,
            )  # fmt: skip
        already_there = [f"{name}/zarr.json" for name in written]
        contents = locations.each(locations.read, [f"{url}/{name}" for name in already_there])
        files |= {name: cpu.Buffer.from_bytes(own or b"") for name, own in zip(already_there, contents, strict=True)}
        for path in reversed(paths):
            zarr.consolidate_metadata(store, path or None, zarr_format=3)
    root = files.pop("zarr.json")
    locations.write_many(
        {f"{url}/{name}": content.to_bytes() for name, content in files.items() if name not in already_there}
    )
    locations.write(f"{url}/zarr.json", [_compact(json.loads(root.to_bytes()))])


def _chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    inner = tuple(max(1, length) for length in shape[1:])
    return (max(1, min(shape[0], 2**17 // int(np.prod(inner)))), *inner) if shape else ()


def open_groups(url: str) -> dict[str, "xr.Dataset"]:
    """Unread, and so without indexes."""
    import xarray as xr

    with _damage_named(url):
        return xr.open_groups(store_at(url, complete=True), engine="zarr", zarr_format=3, create_default_indexes=False)


def load(variables: Any, url: str) -> Any:
    """Read a dataset or a tree into memory."""
    with _damage_named(url):
        return variables.load()
