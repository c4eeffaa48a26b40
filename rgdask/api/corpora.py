"""A corpus as a lazy xarray dataset."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr

from rgdask.api.flat import CHUNK_VALUES, CorpusLike, Flat, band_coordinates, items_of_dataset, remembering
from rgdask.api.graphs import Recipe, block_lengths, end_to_end, lazy_array, own_rows_only
from rgdask.config import load_config
from rgdask.corpus import rechunking
from rgdask.corpus.arrays import DenseSource
from rgdask.corpus.catalog import Catalog
from rgdask.corpus.columns import Columns
from rgdask.corpus.discover import discover
from rgdask.corpus.kinds import Kind
from rgdask.corpus.pieces import Box, Grid, Pieces, Place
from rgdask.corpus.resolve import check_readable, chosen, is_corpus, resolve
from rgdask.errors import InputError, listed, printable
from rgdask.filters import Unfiltered
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.pipeline.tiles import Tiling, read_stored
from rgdask.runtime.keys import key_of
from rgdask.storage import locations, stores
from rgdask.storage.workspace import restored


def open_corpus(
    path: str | os.PathLike[str],
    kind: str | None = None,
    *,
    variable: str | None = None,
    rate: int | None = None,
    channels: str | None = None,
    columns: Sequence[int | str] | None = None,
) -> xr.Dataset:
    """Open an ingested corpus, or your own Zarr store or .npy file in place. Nothing is read until it is asked for.

    Parameters
    ----------
    path
        A path or a URL.
    kind
        Of your own array: "images" (the default), "sounds" or "vectors".
    variable
        The array to open, in a store that holds several.
    rate
        Of sounds whose array does not state it, in Hz.
    channels, columns
        As in a config. Channels that were ingested apart are by default `together`, and others are mixed.

    Returns
    -------
    xarray.Dataset
        `samples` holds all items end to end, row by row. `get_item` gives one as a 2-D array.
        Channels that are `together` make a dimension `band`.
    """
    url = locations.absolute(path)
    ingested = is_corpus(restored(url), variable)
    kind = kind or (stores.root_of(url)["attributes"]["kind"] if ingested else "images")
    channels = channels or ("together" if ingested and stores.root_of(url)["attributes"].get("channels_kept") else None)
    settings = {"kind": kind, "source": url, "variable": variable, "rate": rate, "columns": columns}
    corpus = load_config({"corpus": settings | ({"channels": channels} if channels else {}), "output": url}).corpus
    found = discover(corpus.kind, [url], [], variable)
    if not found.in_place:
        raise InputError(f"{url} holds files, not a corpus. `rgdask ingest CONFIG` makes one of them")
    catalog = resolve(found, corpus)
    assert isinstance(catalog, Catalog)
    # What an ingest skipped was reported then.
    check_readable(catalog.items, catalog.unreadable, corpus.changed(unreadable="skip" if ingested else "stop"))
    catalog = chosen(catalog, corpus, 0)
    for remark, about in catalog.remarks.items():
        warnings.warn(printable(f"{len(about):,} {remark}: {listed(about)}."), stacklevel=2)
    names = None if corpus.kind.columns_are_variables else catalog.features
    tiling = own_rows_only(Tiling.of(catalog.items, Preprocessing(corpus.kind, Unfiltered())))
    name = f"samples-{key_of(corpus, catalog.signature, found.first.state)}"
    bands = [{"band": own, "step_size": 1, "channel": own} for own in names or ()]
    samples = _stored_samples(name, tiling, corpus.kind, len(bands) or 1)
    return Flat(samples, catalog.items, corpus.kind.name, bands).as_dataset()


def _stored_samples(name: str, tiling: Tiling, kind: Kind, bands: int) -> da.Array:
    """Where an array's chunks lie across the blocks, each region of chunks is a task, which the blocks share."""
    regions: dict[int, tuple[Grid, dict[Place, int]]] = {}  # by source: its regions, and the number of each
    boxes: list[tuple[DenseSource, Box]] = []
    for source, own in rechunking.by_source(tiling.tiles):
        if rechunking.is_wasteful(source, tiling.tiles.take(own)):
            grid = rechunking.regions_of(source)
            places = rechunking.regions_under(source, grid, tiling.tiles.take(own))
            regions[id(source)] = grid, {place: len(boxes) + at for at, place in enumerate(places)}
            boxes += [(source, grid.box(place)) for place in places]
    shared = []
    if boxes:
        shared.append(lazy_array(f"regions-{name}", [1] * len(boxes), lambda at: (partial(_region, *boxes[at]),), []))
    grids = [regions.get(id(source)) for source in tiling.tiles["source"][tiling.edges[:-1]]]

    def recipe(at: int) -> Recipe:
        tiles = tiling.tiles.take(tiling.tiles_of_block(at))
        if (own := grids[at]) is None:
            return (partial(_read, kind, tiles, None, []),)
        source, first = next(rechunking.by_source(tiles))
        places = rechunking.regions_under(source, own[0], tiles.take(first), by_rows=True)
        return partial(_read, kind, tiles, own[0], places), *((f"regions-{name}", own[1][place]) for place in places)

    return lazy_array(name, block_lengths(tiling), recipe, shared, bands=bands)


def _region(source: DenseSource, box: Box) -> np.ndarray:
    return source.opened()(box)


def _read(kind: Kind, tiles: Columns, grid: Grid | None, places: list[Place], *regions: np.ndarray) -> np.ndarray:
    if grid:
        first, held = tiles["source"][0], dict(zip(places, regions, strict=True))
        pieces = Pieces(grid, lambda place: held[place] if place in held else _region(first, grid.box(place)))
        from_pieces = replace(first, pieces=pieces)
        sources = (from_pieces if own is first else own for own in tiles["source"])
        tiles = tiles.assign(source=np.fromiter(sources, object))
    return end_to_end([kind.planes(tile.item, values) for tile, values in read_stored(tiles)])


def get_item(corpus: CorpusLike, item: int | str) -> xr.DataArray:
    """One item of a corpus, as a lazy (row, column) array, or (band, row, column). A sound has one column.

    Parameters
    ----------
    corpus
        From `open_corpus` or `bandpass`.
    item
        Its position or its name.
    """
    corpus = corpus if isinstance(corpus, xr.Dataset) else Flat.of(corpus).as_dataset()
    own = corpus.sel(item=item) if isinstance(item, str) else corpus.isel(item=item)
    offset, rows, columns = (int(own[field]) for field in ("offset", "rows", "columns"))
    values = corpus["samples"].transpose(..., "sample").isel(sample=slice(offset, offset + rows * columns))
    data = da.asarray(values.data).rechunk({values.ndim - 1: max(1, CHUNK_VALUES // columns) * columns})
    dims = (*values.dims[:-1], "row", "column")
    data = data.reshape(*data.shape[:-1], rows, columns)
    array = xr.DataArray(data, band_coordinates(corpus), dims, own["item"].item())
    return remembering(array, corpus.attrs, items_of_dataset(own))
