"""Arrays and tables that a config holds in place of paths. They are saved, so that workers can read them."""

import io
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize

from rgdask.errors import InputError
from rgdask.storage import locations, stores
from rgdask.storage.lock import LockedError
from rgdask.storage.workspace import check_outside_stores

_MARK = re.compile(r"[0-9a-f]{32}(\.csv)?\.saved")


def _is_array(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or getattr(getattr(value, "dtype", None), "kind", "O") in "fiubc"


def taken_out(config: Any) -> tuple[Any, dict[str, Any]]:
    """The config without them, and them by their keys in `corpus`."""
    corpus = config.get("corpus") if isinstance(config, Mapping) else None
    if not isinstance(corpus, Mapping):
        return config, {}
    source, held = corpus.get("source"), {}
    if _is_array(source) or (isinstance(source, list | tuple) and source and all(map(_is_array, source))):
        held["source"] = source
    if isinstance(corpus.get("metadata"), pd.DataFrame):
        held["metadata"] = corpus["metadata"]
    return {**config, "corpus": {**corpus, **dict.fromkeys(held, "-")}}, held


@contextmanager
def saved(held: dict[str, Any], output: str | os.PathLike[str]) -> Iterator[dict[str, str]]:
    """Save them beside the output, and give their paths. What a study then refuses is not left there."""
    folder = locations.beside(locations.absolute(output), ".arrays")
    check_outside_stores(folder)
    before = [f"{folder}/{name}" for name in locations.entries(folder)]
    try:
        yield _saved_in(folder, held)
    except InputError as error:
        if not isinstance(error, LockedError):  # the run that holds the lock may be reading them
            remove_unused(locations.absolute(output), before)
        raise


def remove_unused(output: str, used: Collection[str]) -> None:
    """Remove the copies that were saved beside an output, except those at these paths or around them."""
    folder = locations.beside(output, ".arrays")
    for mark in filter(_MARK.fullmatch, locations.entries(folder)):
        copy = f"{folder}/{mark.removesuffix('.saved')}"
        if not any(locations.contains(copy, path) for path in used if path):
            locations.write(f"{folder}/{mark}", [b"removing"])
            locations.remove(copy)
            locations.remove(f"{folder}/{mark}")


def _token_of(source: Any) -> str:
    """Return a name that follows from the values. Dask's own token of a lazy array covers only its graph."""

    def standing_for(array: Any) -> Any:
        if isinstance(array, pd.DataFrame) or type(array) in (np.ndarray, np.ma.MaskedArray):
            return array
        named = xr.DataArray(np.asarray(array) if isinstance(array, np.memmap) else array)
        if not named.chunks:
            return named.compute()
        blocks = dask.compute(*map(dask.delayed(tokenize), named.data.to_delayed().ravel()))
        return blocks, named.dims, named.chunks, named.coords.to_dataset().compute(), named.attrs

    return str(tokenize(list(map(standing_for, source)) if isinstance(source, list | tuple) else standing_for(source)))


def _saved_in(folder: str, held: dict[str, Any]) -> dict[str, str]:
    """Return their paths, which follow from the values, so that a finished study stays finished."""
    paths = {}
    source = held.get("source")
    arrays = dict(enumerate(source)) if isinstance(source, list | tuple) else {}
    names = {at: f"{at:0{len(str(len(arrays) - 1))}}" for at in arrays}  # padded, so that they keep their order
    if source is not None:
        paths["source"] = own = f"{folder}/{_token_of(source)}"
        # The mark shows that the copy is ours, and is empty once it is whole.
        if locations.read(f"{own}.saved") != b"":
            locations.write(f"{own}.saved", [b"saving"])
            for at, array in (arrays or {-1: source}).items():
                (_save_table if isinstance(array, pd.DataFrame) else _save)(f"{own}/{names.get(at, 'array')}", array)
            locations.write(f"{own}.saved", [b""])
    if (table := held.get("metadata")) is not None:
        table = (table.reset_index() if table.index.name == "file" else table).convert_dtypes()
        table = table.assign(file=[names.get(own, own) for own in table["file"]]) if "file" in table else table
        paths["metadata"] = f"{folder}/{tokenize(table)}.csv"
        locations.write(f"{paths['metadata']}.saved", [b""])
        locations.write(paths["metadata"], [table.to_csv(index=False, lineterminator="\r\n").encode()])
    return paths


def _save_table(stem: str, table: pd.DataFrame) -> None:
    """As records, with a blank for what is no number."""
    if len(names := list(dict.fromkeys(map(str, table.columns)))) < len(table.columns):
        raise InputError("corpus.source: some columns of a DataFrame have the same name")
    columns = [
        own.to_numpy(float, na_value=np.nan) if own.dtype.kind in "fiu" else np.zeros(len(own), "S1")
        for _, own in table.items()
    ]
    np.savez(
        content := io.BytesIO(),
        table=np.rec.fromarrays(columns, dtype=[(name, own.dtype) for name, own in zip(names, columns, strict=True)]),
    )
    locations.write(f"{stem}.npz", [content.getbuffer()])


def _save(stem: str, array: Any) -> None:
    if np.ma.isMA(array):
        array = np.ma.filled(array.astype(float), np.nan)
    array = xr.DataArray(array)
    if not array.size:
        raise InputError("corpus.source: an array holds no numbers")
    labels = {
        dim: array[dim].values.astype(str).astype(object)
        for dim in array.dims
        if dim in array.coords and array.sizes[dim] <= 2**12
    }
    attributes = {key: int(array.attrs[key]) for key in ("rate", "sample_rate") if key in array.attrs}
    chunks = (max(1, 2**20 * len(array) // array.size), *array.shape[1:])
    data = array.data.rechunk(chunks) if array.chunks else array.data
    xr.Dataset({"values": (array.dims, data, attributes | {"named_by_labels": 1})}, labels).to_zarr(
        stores.store_at(f"{stem}.zarr", writable=True),
        mode="w",
        encoding={"values": {"chunks": chunks, "compressors": None}},
        zarr_format=3,
        consolidated=False,
        write_empty_chunks=True,
    )
