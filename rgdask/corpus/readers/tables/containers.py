"""Files of named arrays, opened so that any part of an array can be read: .npz, HDF5 and NetCDF."""

import math
import os
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from typing import IO, Any

import numpy as np

from rgdask.corpus import conventions
from rgdask.corpus.npy import npy_header
from rgdask.corpus.readers.base import needed
from rgdask.storage.reading import local_copy, opened

_HDF5_CACHE_BYTES = 2**27  # so that a tall chunk is not decompressed again for each strip
_NETCDF_LOCK = threading.Lock()  # its C library takes one thread at a time

Box = tuple[slice, ...]


@dataclass(frozen=True)
class StoredArray:
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Box], np.ndarray]  # in its true units, with NaN for what is missing
    dims: tuple[str, ...] = ()
    labels: Mapping[str, Callable[[], list[str]]] = field(default_factory=dict)  # of the dimensions that have any
    unit: str = ""


@contextmanager
def arrays_in(url: str) -> Iterator[dict[str, StoredArray]]:
    """Give a file's arrays by their paths. Its content decides how it is read, and not its suffix."""
    with ExitStack() as stack:
        file = stack.enter_context(opened(url))
        mark = file.read(3)
        file.seek(0)
        if mark.startswith(b"PK"):
            yield _npz_arrays(stack.enter_context(zipfile.ZipFile(file)), stack)
            return
        datasets = None
        if mark != b"CDF":
            root = stack.enter_context(needed("h5py", "hdf5").File(file, rdcc_nbytes=_HDF5_CACHE_BYTES))
            datasets = _datasets_in(root)
            if not ("_NCProperties" in root.attrs or any("_Netcdf4Dimid" in one.attrs for one in datasets.values())):
                yield {name: _hdf5_array(dataset) for name, dataset in datasets.items() if not dataset.is_scale}
                return
        arrays = stack.enter_context(_netcdf_arrays(stack.enter_context(local_copy(url))))
        yield {name: array for name, array in arrays.items() if datasets is None or name in datasets}


def _npz_arrays(archive: zipfile.ZipFile, stack: ExitStack) -> dict[str, StoredArray]:
    def array_in(member: IO[bytes]) -> StoredArray:
        shape, is_fortran, dtype = npy_header(member)
        start = member.tell()

        def values(first: int, count: int) -> np.ndarray:
            member.seek(start + first * dtype.itemsize)  # which costs little as long as it goes forward
            return np.frombuffer(member.read(count * dtype.itemsize), dtype, count)

        whole = cache(lambda: values(0, math.prod(shape)).reshape(shape, order="F" if is_fortran else "C"))

        def read(box: Box) -> np.ndarray:
            sides = [range(length)[part] for part, length in zip(box, shape, strict=True)]
            corners = np.ravel_multi_index([(side[0], side[-1]) for side in sides], shape).tolist()
            if is_fortran or corners[1] - corners[0] >= math.prod(map(len, sides)):  # it is not one run of the file
                return whole()[box]
            return values(corners[0], corners[1] - corners[0] + 1).reshape([len(side) for side in sides])

        return StoredArray(shape, dtype, read)

    names = [name for name in archive.namelist() if name.endswith(".npy")]
    arrays = {name.removesuffix(".npy"): array_in(stack.enter_context(archive.open(name))) for name in names}
    return {name: array for name, array in arrays.items() if not array.dtype.hasobject}  # a pickle is never loaded


def _datasets_in(root: Any) -> dict[str, Any]:
    """Return the datasets that an HDF5 file holds itself. No link to another file is followed."""
    h5py, nodes = needed("h5py", "hdf5"), dict[str, Any]()
    root.visititems(nodes.__setitem__)
    if any("pandas_type" in node.attrs for node in nodes.values()):
        raise ValueError("it is pandas' own HDF store, whose layout is private. Save the table with to_parquet")
    datasets = {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset) and node.shape}
    return {name: dataset for name, dataset in datasets.items() if not (dataset.external or dataset.is_virtual)}


def _hdf5_array(dataset: Any) -> StoredArray:
    attributes = {name: dataset.attrs[name] for name in conventions.ATTRIBUTES if name in dataset.attrs}

    def read(box: Box) -> np.ndarray:
        unwritten = _never_written(dataset, box)
        if dataset.dtype.names:
            records = dataset[box]
            return np.ma.masked_where(np.broadcast_to(unwritten, records.shape), records)
        values = conventions.decoded(dataset[box], attributes, dataset.fillvalue)
        return np.where(unwritten, np.nan, values) if unwritten.any() else values

    unit = dataset.attrs.get("units", "")
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit)
    return StoredArray(dataset.shape, dataset.dtype, read, tuple(dim.label for dim in dataset.dims), unit=unit)


def _never_written(dataset: Any, box: Box) -> np.ndarray:
    """Return a mask of the values in a box that lie in no stored chunk, and that HDF5 would give as zeros."""
    if dataset.id.get_space_status() == needed("h5py", "hdf5").h5d.SPACE_STATUS_ALLOCATED:
        return np.asarray(False)
    if not dataset.chunks:
        return np.asarray(True)
    sides = [np.arange(*part.indices(length)) for part, length in zip(box, dataset.shape, strict=True)]
    places = [side // chunk for side, chunk in zip(sides, dataset.chunks, strict=True)]
    starts = [np.unique(place) * chunk for place, chunk in zip(places, dataset.chunks, strict=True)]
    absent = [dataset.id.get_chunk_info_by_coord(start).byte_offset is None for start in product(*starts)]
    return np.reshape(absent, list(map(len, starts)))[np.ix_(*(place - place[0] for place in places))]


@contextmanager
def _netcdf_arrays(path: str) -> Iterator[dict[str, StoredArray]]:
    """netCDF4 applies the format's conventions: packing, fill values, the type's default fill and valid ranges."""
    netcdf = needed("netCDF4", "hdf5")
    with _NETCDF_LOCK:
        root = netcdf.Dataset(path)
    try:
        with _NETCDF_LOCK:
            stated_bytes = sum(one.size * np.dtype(one.dtype).itemsize for one in root.variables.values())
            if root.disk_format == "NETCDF3" and stated_bytes > os.path.getsize(path):
                raise ValueError("the file is truncated")  # the library would read zeros
            arrays = dict(_variables_below(root, {}))
        yield arrays
    finally:
        with _NETCDF_LOCK:
            root.close()


def _variables_below(group: Any, outer_variables: dict[str, Any]) -> Iterator[tuple[str, StoredArray]]:
    """Yield the variables of a group and its subgroups, but not those that only give the others' coordinates."""
    visible = outer_variables | group.variables
    describing = {*group.dimensions}
    for variable, key in product(group.variables.values(), ("bounds", "coordinates")):
        describing.update(str(getattr(variable, key, "")).split())
    for name, variable in group.variables.items():
        if name not in describing and variable.dimensions[:1] != (name,) and isinstance(variable.dtype, np.dtype):
            labels = {dim: partial(_netcdf_labels, visible[dim]) for dim in variable.dimensions if dim in visible}
            read, unit = partial(_netcdf_values, variable), str(getattr(variable, "units", ""))
            is_packed = {"scale_factor", "add_offset"} & {*variable.ncattrs()}
            dtype = np.dtype(float) if is_packed else variable.dtype
            path = f"{group.path}/{name}".lstrip("/")
            yield path, StoredArray(variable.shape, dtype, read, variable.dimensions, labels, unit)
    for inner in group.groups.values():
        yield from _variables_below(inner, visible)


def _netcdf_values(variable: Any, box: Box) -> np.ndarray:
    with _NETCDF_LOCK:
        # Bytes use their whole range, so the format gives them no default fill.
        if variable.dtype.itemsize == 1 and not {*conventions.ATTRIBUTES} & {*variable.ncattrs()}:
            variable.set_auto_mask(False)
        values = variable[box]
    return np.asarray(values.astype(float).filled(np.nan) if np.ma.is_masked(values) else values)


def _netcdf_labels(coordinate: Any) -> list[str]:
    with _NETCDF_LOCK:
        labels = np.asarray(coordinate[:])
    if labels.ndim == 2:  # the classic format spells text out letter by letter
        return [b"".join(letters).decode(errors="replace") for letters in labels]
    return [str(label) for label in labels]
