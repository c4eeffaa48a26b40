"""Transformed vectors, such as the sources that ICA separated, as a CSV file with a row for each."""

import re
from collections.abc import Iterator

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask import delayed

from rgdask.errors import InputError
from rgdask.report.exports import csv_of
from rgdask.storage import locations
from rgdask.storage.reading import opened
from rgdask.study.applied import Applied

_OUR_HEADER = re.compile(rb"item,(position|row,column)(,time_s)?(,component_\d+)+\r\n")
_LONGEST_HEADER = 2**16
_MOST_VALUES = 2**28  # about 3 GB of text
_VALUES_AT_ONCE = 2**20


def check_replaceable(url: str, overwrite: bool) -> None:
    """Refuse to write over anything but a table of ours, and over that only with `overwrite`."""
    if (found := locations.info(url)) is None:
        return
    if found["type"] == "file":
        with opened(url) as file:
            is_ours = _OUR_HEADER.match(file.read(_LONGEST_HEADER))
        if is_ours and overwrite:
            return
        if is_ours:
            raise InputError(f"{url} is there already. Use --overwrite to replace it")
    raise InputError(f"{url} is not a CSV file of rgdask's, and is never replaced. Choose another path")


def check_holds(applied: Applied) -> None:
    """Refuse more values than a text file is good for."""
    if (values := applied.count * applied.components) > _MOST_VALUES:
        raise InputError(
            f"a CSV file takes at most {_MOST_VALUES:,} values, and these are {values:,}. "
            "Choose an --item, or write .zarr"
        )


def write(url: str, vectors: xr.Dataset, applied: Applied) -> xr.Dataset:
    """Write each vector's item, its place in that, and its components. Return the components, read lazily."""
    places, rates = list(applied.study.preprocessing.kind.places), applied.study.catalog.items["rate"]
    components = [f"component_{at}" for at in range(applied.components)]

    def frames() -> Iterator[pd.DataFrame]:
        step = max(_VALUES_AT_ONCE // applied.components, 1)
        for start in range(0, applied.count, step):
            part = vectors[["vectors"]].isel(sample=slice(start, start + step)).compute(scheduler="threads")
            labels = pd.DataFrame({name: part[name].values for name in ("item", *places)})
            if rates[0] and (rates == rates[0]).all():
                labels["time_s"] = labels["position"] / rates[0]
            yield labels.join(pd.DataFrame(part["vectors"].values, columns=components))

    locations.write_from(url, lambda: csv_of(frames()))
    values = da.from_delayed(delayed(_read)(url, components), (applied.count, len(components)), np.float32)
    return xr.Dataset({"vectors": (("sample", "component"), values)})


def _read(url: str, columns: list[str]) -> np.ndarray:
    with opened(url) as file:
        return np.asarray(pd.read_csv(file, usecols=columns, dtype=np.float32))
