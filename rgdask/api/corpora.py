"""A corpus as a lazy xarray dataset."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from rgdask.api.graphs import Recipe, lazy_array
from rgdask.api.tables import unmasked
from rgdask.config import load_config
from rgdask.corpus import rechunking
from rgdask.corpus.arrays import DenseSource
from rgdask.corpus.axes import as_stack
from rgdask.corpus.catalog import Catalog, items_of
from rgdask.corpus.columns import TEXT, Columns
from rgdask.corpus.discover import discover
from rgdask.corpus.kinds import Images
from rgdask.corpus.pieces import Box, Grid, Pieces, Place
from rgdask.corpus.ragged import coordinates_of, items_in
from rgdask.corpus.readers.base import depth_of, luminance
from rgdask.corpus.resolve import check_readable, is_corpus, resolve
from rgdask.errors import InputError
from rgdask.filters import Unfiltered
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.pipeline.tiles import Tiling, read_stored
from rgdask.runtime.keys import key_of
from rgdask.signals.levels import channel_step
from rgdask.storage import locations, stores
from rgdask.storage.workspace import restored

CHUNK_VALUES = 2**22

CorpusLike = xr.Dataset | xr.DataArray | np.ndarray | da.Array


def open_corpus(
    path: str | os.PathLike[str],
    kind: str | None = None,
    *,
    variable: str | None = None,
    rate: int | None = None,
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

    Returns
    -------
    xarray.Dataset
        `samples` holds all items end to end, row by row. `get_item` gives one as a 2-D array.
    """
    url = locations.absolute(path)
    ingested = is_corpus(restored(url), variable)
    kind = kind or (stores.root_of(url)["attributes"]["kind"] if ingested else "images")
    corpus = load_config(
        {"corpus": {"kind": kind, "source": url, "variable": variable, "rate": rate}, "output": url}
    ).corpus
    found = discover(corpus.kind, [url], [], variable)
    if not found.in_place:
        raise InputError(f"{url} holds files, not a corpus. `rgdask ingest CONFIG` makes one of them")
    catalog = resolve(found, corpus)
    assert isinstance(catalog, Catalog)
    # What an ingest skipped was reported then.
    check_readable(catalog.items, catalog.unreadable, corpus.changed(unreadable="skip" if ingested else "stop"))
    tiling = Tiling.of(catalog.items, Preprocessing(corpus.kind, Unfiltered()))
    tiling = replace(tiling, tiles=tiling.tiles.assign(low=tiling.tiles["start"], high=tiling.tiles["stop"]))
    name = f"samples-{key_of(corpus, catalog.signature, found.first.state)}"
    return dataset_of(_stored_samples(name, tiling), catalog.items, corpus.kind.name)


def _stored_samples(name: str, tiling: Tiling) -> da.Array:
    """Where an array's chunks lie across the blocks, each region of chunks is a task, which the blocks share."""
    regions: dict[int, tuple[Grid, dict[Place, int]]] = {}  # by source: its regions, and the number of each
    boxes: list[tuple[DenseSource, Box]] = []
    for source, own in rechunking.by_source(tiling.tiles):
        if rechunking.is_wasteful(source, tiling.tiles.take(own)):
            grid = rechunking.regions_of(source)
            places = rechunking.regions_under(source, grid, tiling.tiles.take(own))
            regions[id(source)] = grid, {place: len(boxes) + at for at, place in enumerate(places)}
            boxes += [(source, grid.box(place)) for place in places]
    shared = (
        lazy_array(f"regions-{name}", [1] * len(boxes), lambda at: (partial(_region, *boxes[at]),), [])
        if boxes
        else None
    )
    grids = [regions.get(id(source)) for source in tiling.tiles["source"][tiling.edges[:-1]]]

    def recipe(at: int) -> Recipe:
        tiles = tiling.tiles.take(tiling.tiles_of_block(at))
        if (own := grids[at]) is None:
            return (partial(_read, tiles, None, []),)
        source, first = next(rechunking.by_source(tiles))
        places = rechunking.regions_under(source, own[0], tiles.take(first), by_rows=True)
        return partial(_read, tiles, own[0], places), *((f"regions-{name}", own[1][place]) for place in places)

    return lazy_array(name, block_lengths(tiling), recipe, [shared] if shared is not None else [])


def _region(source: DenseSource, box: Box) -> np.ndarray:
    return source.opened()(box)


def _read(tiles: Columns, grid: Grid | None, places: list[Place], *regions: np.ndarray) -> np.ndarray:
    if grid:
        first, held = tiles["source"][0], dict(zip(places, regions, strict=True))
        pieces = Pieces(grid, lambda place: held[place] if place in held else _region(first, grid.box(place)))
        from_pieces = replace(first, pieces=pieces)
        tiles = tiles.assign(
            source=np.fromiter((from_pieces if own is first else own for own in tiles["source"]), object)
        )
    return np.concatenate([values.ravel() for _, values in read_stored(tiles)], dtype=float)


def block_lengths(tiling: Tiling) -> list[int]:
    tiles = tiling.tiles
    return list(np.add.reduceat((tiles["stop"] - tiles["start"]) * tiles["columns"], tiling.edges[:-1]).tolist())


def dataset_of(samples: da.Array, items: Columns, kind: str) -> xr.Dataset:
    sizes = items["rows"] * items["columns"]
    coordinates = coordinates_of(items.assign(offset=np.cumsum(sizes) - sizes))
    as_objects = {
        name: own._replace(values=own.values.astype(object))
        for name, own in coordinates.items()
        if own.values.dtype == TEXT
    }
    return xr.Dataset({"samples": ("sample", samples)}, coordinates | as_objects, {"kind": kind})


def items_of_dataset(corpus: xr.Dataset) -> Columns:
    return items_in(lambda name: corpus[name].values if name in corpus.coords else None, source=None)


def get_item(corpus: xr.Dataset, item: int | str) -> xr.DataArray:
    """One item of a corpus, as a lazy (row, column) array. A sound has one column.

    Parameters
    ----------
    corpus
        From `open_corpus` or `bandpass`.
    item
        Its position or its name.
    """
    own = corpus.sel(item=item) if isinstance(item, str) else corpus.isel(item=item)
    offset, rows, columns = (int(own[field]) for field in ("offset", "rows", "columns"))
    values = corpus["samples"].data[offset : offset + rows * columns].rechunk(max(1, CHUNK_VALUES // columns) * columns)
    item_array = xr.DataArray(values.reshape(rows, columns), dims=("row", "column"), name=own["item"].item())
    # For `bandpass`. Unlike attributes, the encoding does not outlast arithmetic, which could change the units.
    item_array.encoding["rgdask"] = corpus.attrs["kind"], items_of_dataset(own)
    return item_array


def as_corpus(corpus: Any) -> xr.Dataset:
    if isinstance(corpus, xr.Dataset):
        return corpus
    named = isinstance(corpus, xr.DataArray)
    held = corpus.data if named else corpus
    values = da.asanyarray(held)
    labels = {name: corpus[name].values for name in corpus.dims if name in corpus.coords} if named else {}
    try:
        roles = Images.axes.roles_of(values.shape, corpus.dims if named else (), labels)
    except ValueError as error:
        raise InputError(f"expected a corpus from open_corpus, an image, or a stack of images: {error}") from None
    stack = as_stack(unmasked(values), roles).rechunk({3: -1})
    count, rows, columns, _ = stack.shape
    step = channel_step(as_stack(held, roles)[0]) if "channel" in roles and isinstance(held, np.ndarray) else 0.0
    plain = Images.name, items_of(1, columns=columns, full_scale=depth_of(values.dtype)[1], step=step)
    kind, like = corpus.encoding.get("rgdask", plain) if named else plain
    items = like.take(np.zeros(count, int)).assign(name=np.arange(count).astype(TEXT), rows=rows, columns=columns)
    grey = stack.map_blocks(luminance, drop_axis=3, meta=np.empty((0, 0, 0)))
    return dataset_of(grey.map_blocks(np.asarray, float, dtype=float).reshape(-1), items, kind)
