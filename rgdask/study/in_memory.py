"""Arrays and tables that a config holds in place of paths. They are saved, so that workers can read them."""

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize

from rgdask.errors import InputError
from rgdask.storage import locations, stores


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


def saved(held: dict[str, Any], output: str | os.PathLike[str]) -> dict[str, str]:
    """Their paths beside the output. These follow from the values, so that a finished study stays finished."""
    folder, paths = locations.beside(locations.absolute(output), ".arrays"), {}
    source = held.get("source")
    arrays = dict(enumerate(source)) if isinstance(source, list | tuple) else {}
    names = {at: f"{at:0{len(str(len(arrays) - 1))}}" for at in arrays}  # padded, so that they keep their order
    if source is not None:
        paths["source"] = own = f"{folder}/{tokenize(source)}"
        if not locations.exists(f"{own}.saved"):
            for at, array in (arrays or {-1: source}).items():
                (_save_table if isinstance(array, pd.DataFrame) else _save)(f"{own}/{names.get(at, 'array')}", array)
            locations.write(f"{own}.saved", [b""])
    if (table := held.get("metadata")) is not None:
        table = (table.reset_index() if table.index.name == "file" else table).convert_dtypes()
        table = table.assign(file=[names.get(own, own) for own in table["file"]]) if "file" in table else table
        paths["metadata"] = f"{folder}/{tokenize(table)}.csv"
        locations.write(paths["metadata"], [table.to_csv(index=False).encode()])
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
