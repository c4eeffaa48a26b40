"""Arrays and tables that a config holds in place of paths. They are saved, so that workers can read them."""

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
    paths = {}
    for key, value in held.items():
        paths[key] = folder = f"{locations.beside(locations.absolute(output), '.arrays')}/{tokenize(value)}"
        if key == "metadata":
            paths[key] += ".csv"
            locations.write(paths[key], [value.to_csv(index=value.index.name == "file").encode()])
        elif not locations.exists(f"{folder}.saved"):
            several = isinstance(value, list | tuple)
            for at, array in enumerate(value if several else [value]):
                _save(f"{folder}/{at:0{len(str(len(value) - 1))}}.zarr" if several else f"{folder}/array.zarr", array)
            locations.write(f"{folder}.saved", [b""])
    return paths


def _save(url: str, array: Any) -> None:
    if isinstance(array, pd.DataFrame):
        numbers = array.select_dtypes("number")
        array = xr.DataArray(
            numbers.to_numpy(float, na_value=np.nan), {"feature": numbers.columns}, ("sample", "feature")
        )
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
    xr.Dataset({"values": (array.dims, data, attributes)}, labels).to_zarr(
        stores.store_at(url, writable=True),
        mode="w",
        encoding={"values": {"chunks": chunks, "compressors": None}},
        zarr_format=3,
        consolidated=False,
        write_empty_chunks=True,
    )
