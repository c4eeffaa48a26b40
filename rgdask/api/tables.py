"""(sample, component) arrays of NumPy, Dask and xarray, handled alike. A row with NaN or inf is missing."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import ArrayLike, DTypeLike

from rgdask.errors import InputError, listed
from rgdask.neighborhoods.sampling import Population
from rgdask.neighborhoods.vectors import Rows, complete_rows
from rgdask.runtime.tasks import Call, InMemory, SomeBlocks, Total, branches, on_block
from rgdask.sums import add_all

Table = np.ndarray | da.Array
TableLike: TypeAlias = ArrayLike | da.Array | xr.DataArray | pd.DataFrame
Rowwise = np.ndarray | da.Array | xr.DataArray  # as the input was

MOST_VALUES = 2**26
_VALUES_IN_CACHE = 2**16


def oriented(x: Any) -> Any:
    """With samples first, where the names of an xarray's dimensions say that they are not."""
    if not (isinstance(x, xr.DataArray) and x.ndim == 2):
        return x
    from rgdask.corpus.kinds import Tables  # slow to import, with all the readers of files

    try:
        return x.T if Tables.axes.roles_of(x.shape, x.dims, {}) == ("column", "row") else x
    except ValueError:  # both names mean the same, as in (channel, band)
        return x


def values_of(x: Any) -> Any:
    return x.data if isinstance(x, xr.DataArray) else x


def unmasked(values: Any) -> Any:
    """With NaN for what is masked. Any chunk of a Dask array may be masked, whatever its first one says."""
    if isinstance(values, da.Array):
        return values.map_blocks(_filled, meta=np.empty((0,) * values.ndim, np.result_type(values.dtype, np.float32)))
    return _filled(values) if np.ma.isMaskedArray(values) else values


def _filled(values: np.ndarray) -> np.ndarray:
    return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32), copy=False), np.nan)


def unwrapped(x: Any) -> Any:
    """The data of an xarray, with NaN for what is masked; a Dask array with whole rows in each chunk."""
    data = unmasked(values_of(oriented(x)))
    if not isinstance(data, da.Array):
        return data
    if data.ndim != 2:
        raise InputError(f"expected a (sample, component) array, not one of {data.ndim} dimension(s)")
    return data.rechunk({1: -1})


def column_names(x: Any) -> list[object] | None:
    if isinstance(x := oriented(x), xr.DataArray):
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


def rewrapped(values: Table, like: Any) -> Rowwise:
    """As xarray if the input was, with the coordinates of its samples."""
    if not isinstance(like := oriented(like), xr.DataArray):
        return values
    coordinates = {name: own for name, own in like.coords.items() if like.dims[1] not in own.dims}
    return xr.DataArray(values, coordinates, like.dims[: values.ndim])


def map_rows(
    function: Callable[[np.ndarray], np.ndarray], table: Table, width: int | None, single: bool = False
) -> Table:
    """Apply a function of (component, vector) arrays. `width` is None where it gives one number a row.

    With `single`, float32 gives float32.
    """
    dtype = np.float32 if single and table.dtype == np.float32 else np.float64
    on_block = partial(_map_block, function, width, dtype)
    if not isinstance(table, da.Array):
        return on_block(table)
    if width is None:
        return table.map_blocks(on_block, drop_axis=1, meta=np.empty(0, dtype))
    return table.map_blocks(on_block, chunks=(table.chunks[0], (width,)), meta=np.empty((0, 0), dtype))


def _map_block(
    function: Callable[[np.ndarray], np.ndarray], width: int | None, dtype: DTypeLike, block: np.ndarray
) -> np.ndarray:
    result = np.empty((len(block),) if width is None else (len(block), width), dtype)
    step = max(min(16 * block.shape[1], 4096), _VALUES_IN_CACHE // block.shape[1])
    for start in range(0, len(block), step):
        rows, target = block[start : start + step].astype(dtype, copy=False), result[start : start + step]
        if (complete := complete_rows(rows)) is None:
            target[:] = function(rows.T).T
            continue
        target[:] = np.nan
        if complete.any():
            target[complete] = function(rows[complete].T).T
    return result


def with_known_rows(table: Table) -> Table:
    return table.copy().compute_chunk_sizes() if np.isnan(table.shape[0]) else table  # type: ignore[union-attr]


@dataclass(frozen=True)
class _Chunk:
    """Some rows, as a block of the pipeline."""

    rows: np.ndarray
    population: Population

    def vectors(self, neighborhood: object = None, measured: bool = False) -> Iterator[Rows]:
        yield self._vectors

    @cached_property
    def _vectors(self) -> Rows:
        return Rows.of(self.rows, self.population)


def _on_chunk(population: Population, calls: Callable[[Any], Iterator[Any]], rows: np.ndarray) -> dict[int, Any]:
    return dict(enumerate(calls(_Chunk(rows, population))))


class Chunks:
    """A table as the blocks of a fit."""

    def __init__(self, table: Table) -> None:
        firsts = np.cumsum((0, *table.chunks[0][:-1])).tolist() if isinstance(table, da.Array) else [0]
        self._populations = [Population("", table.shape[0], first) for first in firsts]
        self._lazy = dask.optimize(table)[0] if isinstance(table, da.Array) else None
        self._whole = None if isinstance(table, da.Array) else _Chunk(np.asarray(table), self._populations[0])

    def __len__(self) -> int:
        return len(self._populations)

    def sums(self, calls: Sequence[Call], numbers: Sequence[int]) -> list[Any]:
        """One pass over these chunks, which for a Dask array is one `compute`."""
        if (table := self._lazy) is None:
            return list(on_block(self._whole, calls))
        # The graph is written out, since `delayed` would take longer over it than a small fit does.
        name = f"sums-{uuid.uuid4().hex}"
        # The calls hold the models so far, and are one task, so that they are sent once.
        tasks: dict[Any, Any] = {name: partial(on_block, calls=calls)}

        def total(own: range) -> tuple[str, int, int]:
            key, at = (name, own.start, own.stop), numbers[own.start]
            if len(own) == 1:
                tasks[key] = partial(_on_chunk, self._populations[at]), name, (table.name, at, 0)
            else:
                tasks[key] = add_all, [total(below) for below in branches(own)]
            return key

        last = total(range(len(numbers)))
        return list(Delayed(last, HighLevelGraph.from_collections(name, tasks, [table]), layer=name).compute().values())


def _sum_over(blocks: Chunks | SomeBlocks, calls: Sequence[Call]) -> list[Any]:
    if isinstance(blocks, SomeBlocks):
        return list(blocks.blocks.sums(calls, blocks.numbers))
    return blocks.sums(calls, range(len(blocks)))


def runner() -> InMemory:
    """For tasks whose blocks are a table's chunks."""
    return InMemory(_sum_over)


def sample_of(table: Table, count: int, seed: int, dtype: DTypeLike = np.float64) -> np.ndarray:
    """The complete rows among `count` drawn by seed and position, as (component, vector)."""
    (parts,) = runner().results([Total("", Chunks(with_known_rows(table)), _drawn, count, seed, dtype)])
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _drawn(chunk: _Chunk, count: int, seed: int, dtype: DTypeLike) -> list[np.ndarray]:
    is_all = count >= chunk.population.size
    return [(rows if is_all else rows.drawn(count, seed, "rows")).array(dtype=dtype) for rows in chunk.vectors()]


def as_table(x: Any) -> Table:
    from sklearn.utils import check_array  # the lazy API does without scikit-learn

    data = unwrapped(x)
    return data if isinstance(data, da.Array) else check_array(data, ensure_all_finite=False)  # type: ignore[no-any-return]
