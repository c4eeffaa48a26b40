"""(sample, component) arrays of NumPy, Dask and xarray, handled alike. A row with NaN or inf is missing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from sklearn.utils import check_array

from rgdask.cluster.tasks import FAN_IN, add_all
from rgdask.corpus.axes import roles_of
from rgdask.corpus.lazy import unmasked
from rgdask.errors import InputError, listed
from rgdask.numerics import draw
from rgdask.signals.windows import Windows

Table = np.ndarray | da.Array

MOST_VALUES = 2**26
_FEWEST_ROWS = 20


def _oriented(x: Any) -> Any:
    """With samples first, where the names of an xarray's dimensions say that they are not."""
    if not (isinstance(x, xr.DataArray) and x.ndim == 2):
        return x
    try:
        return x.T if roles_of("vectors", x.shape, x.dims, {}) == ("column", "row") else x
    except ValueError:  # both names mean the same, as in (channel, band)
        return x


def values_of(x: Any) -> Any:
    return x.data if isinstance(x, xr.DataArray) else x


def unwrapped(x: Any) -> Any:
    """The data of an xarray, with NaN for what is masked; a Dask array with whole rows in each chunk."""
    data = unmasked(values_of(_oriented(x)))
    if not isinstance(data, da.Array):
        return data
    if data.ndim != 2:
        raise InputError(f"expected a (sample, component) array, not one of {data.ndim} dimension(s)")
    return data.rechunk({1: -1})


def column_names(x: Any) -> list[object] | None:
    if isinstance(x := _oriented(x), xr.DataArray):
        return x[x.dims[1]].values.tolist() if x.ndim == 2 and x.dims[1] in x.coords else None
    return list(x.columns) if hasattr(x, "columns") else None


def check_columns(x: Any, fitted: list[object] | None) -> None:
    """Refuse named columns that are not the fit's, in the fit's order."""
    ours, theirs = ([str(name) for name in names or ()] for names in (fitted, column_names(x)))
    numbered = [str(position) for position in range(len(ours))] in (ours, theirs)  # as pandas does without names
    if ours and theirs and ours != theirs and (not numbered or set(ours) == set(theirs)):
        raise InputError(
            f"X has the columns {listed(theirs)}, but the fit had {listed(ours)}. "
            "The feature names should match, in the same order"
        )


def rewrapped(values: Table, like: Any) -> Any:
    """As xarray if the input was, with the coordinates of its samples."""
    if not isinstance(like := _oriented(like), xr.DataArray):
        return values
    coordinates = {name: own for name, own in like.coords.items() if like.dims[1] not in own.dims}
    return xr.DataArray(values, coordinates, like.dims[: values.ndim])


def map_rows(function: Callable[[np.ndarray], np.ndarray], table: Table, width: int | None) -> Table:
    """Apply a function of (component, vector) arrays. `width` is None where it gives one number a row."""
    on_block = partial(_map_block, function, width)
    if not isinstance(table, da.Array):
        return on_block(table)
    if width is None:
        return table.map_blocks(on_block, drop_axis=1, meta=np.empty(0))
    return table.map_blocks(on_block, chunks=(table.chunks[0], (width,)), meta=np.empty((0, 0)))


def _map_block(function: Callable[[np.ndarray], np.ndarray], width: int | None, block: np.ndarray) -> np.ndarray:
    result = np.full((len(block),) if width is None else (len(block), width), np.nan)
    step = max(1024, 2**19 // block.shape[1])
    for start in range(0, len(block), step):
        rows = block[start : start + step]
        complete = np.isfinite(rows).all(axis=1)
        if complete.any():
            result[start : start + step][complete] = function(rows[complete].T.astype(np.float64, order="C")).T
    return result


def with_known_rows(table: Table) -> Table:
    return table.copy().compute_chunk_sizes() if np.isnan(table.shape[0]) else table  # type: ignore[union-attr]


def reduce_rows(function: Callable[[Windows, np.ndarray], Any], table: Table, drawn: np.ndarray) -> Any:
    """One pass: the sum over chunks of `function(complete rows, which of them are among the drawn rows)`."""
    if not isinstance(table, da.Array):
        return _reduce_block(function, table, drawn)
    starts = np.cumsum((0, *table.chunks[0]))
    shared, owns = (
        dask.delayed(function, traverse=False),
        np.split(drawn, np.searchsorted(drawn, starts[1:-1])),
    )
    parts = [
        dask.delayed(_reduce_block)(shared, block, own - start)
        for block, own, start in zip(table.to_delayed().ravel(), owns, starts, strict=False)
    ]
    while len(parts) > 1:
        parts = [dask.delayed(add_all)(parts[at : at + FAN_IN]) for at in range(0, len(parts), FAN_IN)]
    return parts[0].compute()


def _reduce_block(function: Callable[[Windows, np.ndarray], Any], block: np.ndarray, drawn: np.ndarray) -> Any:
    windows = Windows.of_rows(block)
    return function(windows, np.flatnonzero(np.isin(windows.positions, drawn * block.shape[1])))


def sample_of(table: Table, count: int, seed: int) -> np.ndarray:
    """The complete rows among `count` drawn by seed and position, as (component, vector)."""
    if isinstance(table, np.ndarray) and len(table) <= count and np.isfinite(table).all():
        return table.T.astype(np.float64, order="C")
    table = with_known_rows(table)
    parts = reduce_rows(_picked, table, draw(table.shape[0], count, seed, "rows"))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _picked(windows: Windows, drawn: np.ndarray) -> list[np.ndarray]:
    return [windows.pick(drawn).array()]


def sample_for_estimate(x: Any, most_rows: int, seed: int) -> np.ndarray:
    """Complete rows of what a user passed, in their order, as (component, vector)."""
    data = unwrapped(x)
    table = data if isinstance(data, da.Array) else check_array(data, ensure_all_finite=False)
    columns = sample_of(table, min(most_rows, MOST_VALUES // table.shape[1]), seed)
    if columns.shape[1] < _FEWEST_ROWS:
        raise InputError(f"{columns.shape[1]} complete rows are too few for an estimate; rows are samples")
    return columns
