"""Cutting a lazy corpus into vectors, and putting vectors back."""

from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from rgdask.api import tables
from rgdask.api.flat import CHUNK_VALUES, CorpusLike, Flat
from rgdask.api.graphs import Recipe, Samples, block_lengths, end_to_end, lazy_array, values_of
from rgdask.corpus.columns import Columns
from rgdask.corpus.kinds import KINDS
from rgdask.errors import InputError, listed
from rgdask.filters import Unfiltered
from rgdask.neighborhoods.grid import Strided
from rgdask.pipeline.bands import relatives_of
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.pipeline.tiles import Tiling, read_stored
from rgdask.runtime.keys import key_of
from rgdask.settings import MOST_COMPONENTS


def _grid(
    flat: Flat, size: int | None, lag: int | None, stride: int, direction: str, family: str | None
) -> tuple[Strided, np.ndarray]:
    """Also the number of each item's first vector, and then of all."""
    items, kind, names = flat.items, KINDS[flat.kind](), [band["band"] for band in flat.bands]
    (extent,) = kind.sizes([(lag if size is None else size) or 0], items)
    if (size and lag) or min(extent, stride) < 1:
        raise InputError("give a size or a lag; these and the stride must be at least 1")
    if direction not in ("row", "column", "diagonal"):
        raise InputError(f"direction must be row, column or diagonal, not {direction!r}")
    if family not in (None, *names):
        raise InputError(f"family: choose one of the bands {listed(names, 40) or 'of a filterbank'}")
    is_patch = lag is None or kind.columns_are_variables
    taps = replace(kind.patch(extent), centred=flat.centred) if is_patch else kind.pair(extent, direction)
    steps = {at: band["step_size"] for at, band in enumerate(flat.bands) if family in (None, band["band"])}
    places = [{key: own for key, own in band.items() if key not in ("band", "step_size")} for band in flat.bands]
    grid = Strided(taps.in_bands(steps or {0: 1}, relatives_of(names.index(family), places) if family else ()), stride)
    if len(steps) > 1 and (d := grid.neighborhood.dimension) > MOST_COMPONENTS:
        raise InputError(f"with their bands the vectors have {d:,} components, and the limit is {MOST_COMPONENTS:,}")
    firsts = np.append(0, np.cumsum(grid.before(items["rows"], items["rows"], items["columns"])))
    if not firsts[-1]:
        raise InputError(f"{extent} is larger than every item")
    return grid, firsts


def patchify(
    corpus: CorpusLike,
    size: int | None = None,
    *,
    lag: int | None = None,
    stride: int = 1,
    direction: str = "row",
    family: str | None = None,
) -> xr.DataArray:
    """Cut a corpus into patches or pairs, item by item and row by row.

    A vector holds its window in every band that the corpus has, band by band. Choose some with `.sel(band=...)`.

    Parameters
    ----------
    corpus
        From `open_corpus` or `bandpass`; or a sound, an image, a stack of images, or what `get_item` gives.
    size
        The side of an image's patch, or the samples in a sound's. A table's rows need none.
    lag
        The distance within a pair, in place of `size`.
    stride
        The step from one vector to the next.
    direction
        Of an image's pairs: "row", "column" or "diagonal".
    family
        A band. Its window alone is taken, and then its centre in the related bands, as `patches.bands: family` does.

    Returns
    -------
    xarray.DataArray
        Lazy, of (sample, component). A vector that touches a NaN holds one; the estimators and measures leave it out.
    """
    flat = Flat.of(corpus)
    grid, firsts = _grid(flat, size, lag, stride, direction, family)
    items, count = flat.items, int(firsts[-1])
    spanned = int((items["rows"] * items["stored_columns"]).sum()) // count  # the values from one vector to the next
    step, samples = max(1, CHUNK_VALUES // max(grid.neighborhood.dimension, spanned)), Samples(flat.samples)

    def recipe(at: int) -> Recipe:
        start, stop = at * step, min((at + 1) * step, count)
        own = np.arange(np.searchsorted(firsts, start, "right") - 1, np.searchsorted(firsts, stop))
        own = own[firsts[own + 1] > firsts[own]]
        first, end = np.maximum(start - firsts[own], 0), np.minimum(stop, firsts[own + 1]) - firsts[own]
        low, last = (grid.corners(numbers, items["columns"][own])[0] for numbers in (first, end - 1))
        high = last + grid.neighborhood.height
        tiles = items.take(own).assign(start=low, stop=high, low=low, high=high, first=first, end=end)
        return samples.recipe(partial(_cut, grid), tiles)

    name = f"patchify-{key_of(flat.samples.name, grid, values_of(items))}"
    lengths = [step] * (count // step) + [count % step] * bool(count % step)
    vectors = lazy_array(name, lengths, recipe, [flat.samples], grid.neighborhood.dimension)
    return xr.DataArray(vectors, dims=("sample", "component"), name="vectors")


def _cut(grid: Strided, tiles: Columns) -> np.ndarray:
    parts = []
    for (tile, values), numbers in zip(read_stored(tiles), tiles.tuples("first", "end"), strict=True):
        signal = np.moveaxis(values.reshape(len(values), -1, tile.item.channels), -1, 0)
        parts.append(grid.vectors(np.ascontiguousarray(signal), tile.low, np.arange(*numbers)).array().T)
    return np.concatenate(parts)


def unpatchify(
    values: tables.TableLike,
    corpus: CorpusLike,
    size: int | None = None,
    stride: int = 1,
    *,
    lag: int | None = None,
    direction: str = "row",
    family: str | None = None,
) -> xr.Dataset | xr.DataArray:
    """Put patches back where `patchify` cut them, and average where they overlap.

    Parameters
    ----------
    values
        (sample, component), such as transformed patches; or one number for each patch, such as its log density,
        which then covers all of that patch. NaN is passed over.
    corpus, size, stride, lag, direction, family
        What `patchify` was given.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        Lazy, in the form of `corpus`, with NaN where no patch falls.
    """
    flat, array = Flat.of(corpus), da.asarray(tables.unmasked(tables.values_of(values)))
    grid, firsts = _grid(flat, size, lag, stride, direction, family)
    count, d = int(firsts[-1]), grid.neighborhood.dimension
    if array.shape not in ((count,), (count, d)):
        raise InputError(
            f"the values have the shape {array.shape}, and the corpus gives {count:,} vectors of {d} components. "
            "Give the corpus, the size and the stride that they were cut with"
        )
    array = array.rechunk({1: -1}) if array.ndim == 2 else array
    bands = [flat.bands[at] for at in grid.neighborhood.bands] if flat.bands and array.ndim == 2 else []
    # Tiles that are small enough for all their vectors to be held at once.
    weights = flat.items["columns"] * max(len(bands), array.size // count // stride**2 // 4, 1)
    items = flat.items.assign(first=firsts[:-1], stored_columns=weights)
    tiling = Tiling.of(items, Preprocessing(KINDS[flat.kind](), Unfiltered()))
    edges = np.cumsum([0, *array.chunks[0]])

    def recipe(at: int) -> Recipe:
        tiles = tiling.tiles.take(tiling.tiles_of_block(at)).tuples("first", "start", "stop", "rows", "columns")
        spans = [
            (first, grid.touching(span := range(*own), rows, columns), span, columns)
            for first, *own, rows, columns in tiles
        ]
        low, high = spans[0][0] + spans[0][1].start, spans[-1][0] + spans[-1][1].stop
        chunks = range(min(np.searchsorted(edges, low, "right"), len(edges) - 1) - 1, len(edges) - 1)
        chunks = chunks[: max(1, int(np.searchsorted(edges, high)) - chunks.start)]
        keys = ((array.name, own, *[0] * (array.ndim - 1)) for own in chunks)
        return partial(_averaged, grid, spans, int(edges[chunks.start])), *keys

    name = f"unpatchify-{key_of(array.name, grid, values_of(flat.items))}"
    samples = lazy_array(name, block_lengths(tiling), recipe, [array], bands=len(bands))
    return replace(flat, samples=samples, items=flat.items.assign(full_scale=1.0, step=0.0), bands=bands).as_given()


def _averaged(grid: Strided, spans: list[Any], start: int, *chunks: np.ndarray) -> np.ndarray:
    """The `chunks` hold the vectors from number `start` on."""
    values = np.concatenate(chunks)
    parts = (
        grid.averaged(values[first + numbers.start - start :][: len(numbers)], numbers, span, columns)
        for first, numbers, span, columns in spans
    )
    return end_to_end(list(parts))
