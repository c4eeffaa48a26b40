"""Vectors from Parquet files, EDF recordings, and files of named arrays: .npz, HDF5 and NetCDF."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO, Any

import numpy as np

from rgdask.corpus.axes import Axes, as_stack
from rgdask.corpus.readers.base import STRIP_VALUES, Header, Reader, depth_of, named_columns, needed
from rgdask.storage import locations
from rgdask.storage.reading import opened

SERIES = "(series)"  # in place of an array's name: a file's longest series, as columns
Arrays = Callable[[IO[bytes]], AbstractContextManager[Mapping[str, Any]]]


def _probe_parquet(url: str) -> list[Header]:
    types = needed("pyarrow.types", "parquet")
    with opened(url) as file, needed("pyarrow.parquet", "parquet").ParquetFile(file) as table:
        schema, names, spare = table.schema_arrow, list[str](), []
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        first = next(table.iter_batches(1), None)
        for at, field in enumerate(schema):
            is_list = hasattr(field.type, "value_field") and first is not None  # as embeddings are saved
            own = field.type.value_type if is_list else field.type
            if not (types.is_floating(own) or types.is_integer(own) or types.is_decimal(own)) or field.name in index:
                spare.append(len(names))
                names.append(field.name)
            else:
                names += [f"{field.name}[{k}]" for k in range(len(first[at][0]))] if is_list and first else [field.name]
        return [Header(table.metadata.num_rows, len(names), wide=True, names=named_columns(names, spare))]


def _read_parquet(url: str, header: Header) -> Iterator[np.ndarray]:
    described = json.loads(header.names)
    spare = {described["names"][at] for at in described["spare"]}

    def numbers(name: str, column: Any) -> np.ndarray:
        if name in spare:
            return np.full(len(column), np.nan)
        if not hasattr(column.type, "value_field"):
            return np.asarray(column.cast("float64", safe=False))
        if column.null_count or len(set(column.value_lengths().to_pylist())) > 1:
            raise ValueError(f"the lists in its column {name} differ in length")
        return np.asarray(column.flatten().cast("float64", safe=False)).reshape(len(column), -1)

    with opened(url) as file, needed("pyarrow.parquet", "parquet").ParquetFile(file) as table:
        for batch in table.iter_batches(max(1, STRIP_VALUES // header.columns), use_threads=False):
            yield np.column_stack(list(map(numbers, batch.schema.names, batch.columns)))


def _edf_signals(url: str) -> tuple[Any, float]:
    """And their commonest rate. A local file is read only as it is needed."""
    import edfio

    source = url if locations.is_local(url) else locations.read(url) or b""
    signals = edfio.read_edf(source, header_encoding="latin-1").signals
    if not signals:
        raise ValueError("it holds no signal")
    rates = Counter(signal.sampling_frequency for signal in signals)
    return signals, max(rates, key=lambda rate: (rates[rate], rate))


def _probe_edf(url: str) -> list[Header]:
    signals, rate = _edf_signals(url)
    spare = [at for at, signal in enumerate(signals) if signal.sampling_frequency != rate]
    rows = next(len(signal.digital) for signal in signals if signal.sampling_frequency == rate)
    names = named_columns([signal.label for signal in signals], spare)
    return [Header(rows, len(signals), wide=True, rate=round(rate), own_rate=round(rate), names=names)]


def _read_edf(url: str, header: Header) -> Iterator[np.ndarray]:
    signals, rate = _edf_signals(url)
    step = max(1, STRIP_VALUES // header.columns)
    for start in range(0, header.rows, step):
        stop = min(start + step, header.rows)
        nothing = np.full(stop - start, np.nan)
        yield np.column_stack(
            [
                own.get_data_slice(start / rate, stop / rate) if own.sampling_frequency == rate else nothing
                for own in signals
            ]
        )


@contextmanager
def _npz(file: IO[bytes]) -> Iterator[Mapping[str, Any]]:
    with np.load(file) as archive:
        yield archive


@contextmanager
def _hdf5(file: IO[bytes]) -> Iterator[Mapping[str, Any]]:
    h5py, found = needed("h5py", "hdf5"), {}
    with h5py.File(file) as root:
        # Only what the file itself holds is visited, and no link to another.
        root.visititems(lambda name, own: found.update({name: own} if isinstance(own, h5py.Dataset) else {}))
        yield {name: own for name, own in found.items() if not (own.external or own.is_virtual)}


@contextmanager
def _netcdf(file: IO[bytes]) -> Iterator[Mapping[str, Any]]:
    import xarray as xr

    needed("h5netcdf", "hdf5")
    with xr.open_dataset(file, decode_coords="all", decode_times=False, decode_timedelta=False, cache=False) as dataset:  # type: ignore[arg-type]
        yield {str(name): own for name, own in dataset.data_vars.items()}


def _roles(axes: Axes, array: Any) -> tuple[str, ...]:
    return axes.roles_of(array.shape, array.dims if hasattr(array, "coords") else (), {})


def _probe_arrays(arrays: Arrays, axes: Axes, url: str) -> list[Header]:
    """Every array that could be vectors, and the file's series of one length."""
    headers = []
    with opened(url) as file, arrays(file) as found:
        for name, array in found.items():
            if array.dtype.names and array.ndim == 1:
                spare = [at for at, own in enumerate(array.dtype.names) if array.dtype[own].kind not in "fiu"]
                names = named_columns(array.dtype.names, spare)
                headers.append(Header(len(array), len(array.dtype.names), wide=True, variable=name, names=names))
            elif array.ndim in (2, 3) and array.dtype.kind in "fiub":
                roles = _roles(axes, array)
                items, rows, columns, _ = as_stack(np.broadcast_to(0, array.shape), roles).shape
                dim = array.dims[roles.index("column")] if hasattr(array, "coords") else None
                names = named_columns(array[dim].values) if dim in getattr(array, "coords", ()) else ""
                wide = depth_of(array.dtype)[0]
                headers += [Header(rows, columns, wide, plane=at, variable=name, names=names) for at in range(items)]
        series = {name: len(own) for name, own in found.items() if own.ndim == 1 and own.dtype.kind in "fiu"}
    longest = [name for name, length in series.items() if length == max(series.values())]
    largest = max((header.rows * header.columns for header in headers), default=0)
    if longest and len(longest) * series[longest[0]] >= largest:  # and so are more than an array's labels
        headers.append(
            Header(series[longest[0]], len(longest), wide=True, variable=SERIES, names=named_columns(longest))
        )
    if not headers:
        raise ValueError("it holds no array of numbers in (sample, feature)")
    return headers


def _read_arrays(arrays: Arrays, axes: Axes, url: str, header: Header) -> Iterator[np.ndarray]:
    step = max(1, STRIP_VALUES // header.columns)
    with opened(url) as file, arrays(file) as found:
        names = json.loads(header.names)["names"] if header.variable == SERIES else [header.variable]
        held = [found[name] for name in names]
        for rows in (slice(start, start + step) for start in range(0, header.rows, step)):
            if held[0].dtype.names:
                records, nothing = held[0][rows], np.full(len(range(header.rows)[rows]), np.nan)
                yield np.column_stack(
                    [records[n] if records.dtype[n].kind in "fiu" else nothing for n in records.dtype.names]
                )
            elif held[0].ndim == 1:
                yield np.column_stack([own[rows] for own in held])
            else:
                roles, plane = _roles(axes, held[0]), slice(header.plane, header.plane + 1)
                box = tuple({"row": rows, "column": slice(None)}.get(role, plane) for role in roles)
                yield as_stack(np.asarray(held[0][box]), roles)[0, ..., 0]


def readers(axes: Axes) -> dict[str, Reader]:
    holders = {".npz": _npz, ".h5": _hdf5, ".hdf5": _hdf5, ".nc": _netcdf, ".nc4": _netcdf}
    return {
        ".parquet": Reader(_probe_parquet, _read_parquet),
        ".edf": Reader(_probe_edf, _read_edf),
        **{
            suffix: Reader(partial(_probe_arrays, arrays, axes), partial(_read_arrays, arrays, axes))
            for suffix, arrays in holders.items()
        },
    }
