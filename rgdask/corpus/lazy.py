"""A corpus as a lazy xarray dataset, and the study's filtering and cutting as lazy steps on it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from rgdask.config import load_config
from rgdask.corpus.axes import as_stack, roles_of
from rgdask.corpus.blocks import Layout, Tile
from rgdask.corpus.discover import discover
from rgdask.corpus.items import Catalog, Item, RaggedSource, item_table, items_in, runs
from rgdask.corpus.preprocess import Level, Preprocessing
from rgdask.corpus.readers.base import depth_of, luminance
from rgdask.corpus.resolve import check_readable, is_corpus, resolve
from rgdask.errors import InputError
from rgdask.signals.levels import channel_step
from rgdask.signals.windows import Cut
from rgdask.storage import locations, stores
from rgdask.storage.workspace import restored

_CHUNK_VALUES = 2**22
_OPTIONS = {"corpus": ["crop", "log", "floor", "flat", "normalize"], "filter": ["band", "edge", "frequency"]}


def open_corpus(
    path: str | os.PathLike[str],
    kind: str | None = None,
    *,
    variable: str | None = None,
    rate: int | None = None,
) -> xr.Dataset:
    """Open an ingested corpus, or your own Zarr store or .npy file of `kind` (by default images), in place.

    `samples` holds all items end to end, row by row. `get_item` gives one as a 2-D array.
    """
    url = locations.absolute(path)
    ingested = is_corpus(restored(url), variable)
    kind = kind or (stores.root_of(url)["attributes"]["kind"] if ingested else "images")
    settings = load_config(
        {"corpus": {"kind": kind, "source": url, "variable": variable, "rate": rate}, "output": url}
    ).corpus
    found = discover(settings.kind, [url], [], variable)
    if not found.in_place:
        raise InputError(f"{url} holds files, not a corpus. `rgdask ingest CONFIG` makes one of them")
    catalog = resolve(found, settings)
    assert isinstance(catalog, Catalog)
    # What an ingest skipped was reported then.
    check_readable(catalog, settings.model_copy(update={"unreadable": "skip" if ingested else "stop"}))
    chunks = [
        _lazily(_read, sum((tile.stop - tile.start) * tile.item.columns for tile in tiles), _Opaque(tiles))
        for tiles in _blocks(catalog.items, Preprocessing(settings.kind))
    ]
    return _dataset(chunks, catalog.items, settings.kind)


def get_item(corpus: xr.Dataset, item: int | str) -> xr.DataArray:
    """One item, by position or name: a lazy (row, column) array. A sound has one column."""
    own = corpus.sel(item=item) if isinstance(item, str) else corpus.isel(item=item)
    offset, rows, columns = (int(own[field]) for field in ("offset", "rows", "columns"))
    values = (
        corpus["samples"].data[offset : offset + rows * columns].rechunk(max(1, _CHUNK_VALUES // columns) * columns)
    )
    item_array = xr.DataArray(values.reshape(rows, columns), dims=("row", "column"), name=own["item"].item())
    # For `bandpass`. Unlike attributes, the encoding does not outlast arithmetic, which could change the units.
    item_array.encoding["rgdask"] = corpus.attrs["kind"], _items(own)[0]
    return item_array


def bandpass(corpus: Any, **options: Any) -> xr.Dataset:
    """Preprocess and filter as a study does. Flat and missing values, and the filter's start-up, become NaN.

    `corpus` comes from `open_corpus`, or is an image or a stack of images. The options are the config's
    `crop`, `log`, `floor`, `flat` and `normalize`, and its filter's `band`, `edge` and `frequency`.
    """
    corpus = _as_corpus(corpus)
    settings: dict[str, Any] = {"corpus": {"kind": corpus.attrs["kind"], "source": "-"}, "filter": {}, "output": "-"}
    for key, value in options.items():
        settings["filter" if key in _OPTIONS["filter"] else "corpus"][key] = value
    if unknown := options.keys() - {key for keys in _OPTIONS.values() for key in keys}:
        raise TypeError(f"bandpass has no option {', '.join(sorted(unknown))}")
    config = load_config(settings)
    catalog = Catalog(config.corpus.kind, "", _items(corpus)).studied(config.corpus.crop, None, None, 0)
    prepare = Preprocessing.of(config, catalog.rate)
    chunks = []
    for _, unit in groupby(_blocks(catalog.items, prepare), lambda tiles: tiles[0].index):
        blocks = [(tiles, _gathered(corpus, [_stored_range(tile) for tile in tiles])) for tiles in unit]
        tiled = len(blocks) > 1
        sums = [
            dask.delayed(_live_sum)(_Opaque(tiles), stored, prepare)
            for tiles, stored in blocks
            if tiled and prepare.log
        ]
        parts = [
            _lazily(
                _filtered,
                sum((t.stop - t.start) * t.item.columns for t in tiles),
                _Opaque(tiles),
                stored,
                prepare,
                sums,
            )
            for tiles, stored in blocks
        ]
        whole = da.concatenate(parts)
        chunks.append(whole / da.sqrt(da.nanmean(whole**2)) if tiled and prepare.normalize else whole)
    return _dataset(chunks, [replace(item, full_scale=1.0, step=0.0) for item in catalog.items], catalog.kind)


def patchify(corpus: Any, size: int | None = None, *, lag: int | None = None, stride: int = 1) -> xr.DataArray:
    """Every `stride`-th patch of a `size`, or pair at a `lag`, item by item: a lazy (sample, component) array.

    A vector that touches a NaN holds one. The estimators and measures leave such rows out.
    """
    corpus = _as_corpus(corpus)
    items, kind = _items(corpus), corpus.attrs["kind"]
    extent = items[0].columns if kind == "vectors" else lag if size is None else size
    if extent is None or (size and lag) or min(extent, stride) < 1:
        raise InputError("give patchify a size or a lag; these and the stride must be at least 1")
    cut, chunks = Preprocessing(kind).cut(extent, pair=lag is not None), []
    for bands in _chunked_bands(items, cut, stride):
        ranges = [(i.offset + low * i.columns, i.offset + high * i.columns) for i, low, high, _ in bands]
        shapes = [(high - low, item.columns) for item, low, high, _ in bands]
        vectors = dask.delayed(_cut)(_gathered(corpus, ranges), _Opaque(shapes), cut, stride)
        chunks.append(da.from_delayed(vectors, (sum(band[3] for band in bands), cut.dimension), float))
    if not chunks:
        raise InputError(f"{extent} is larger than every item")
    return xr.DataArray(da.concatenate(chunks), dims=("sample", "component"), name="vectors")


class _Opaque:
    """Keeps Dask from searching a long list for lazy values."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values


def _lazily(function: Any, length: int, *arguments: Any) -> da.Array:
    return da.from_delayed(dask.delayed(function)(*arguments), (length,), float)


def _blocks(items: list[Item], prepare: Preprocessing) -> list[list[Tile]]:
    layout = Layout.of(items, prepare)
    return [layout.tiles[block.start : block.stop] for block in layout.blocks]


def _dataset(chunks: list[da.Array], items: list[Item], kind: str) -> xr.Dataset:
    offsets = np.cumsum([0, *(item.size for item in items[:-1])])
    coordinates = item_table(items) | {"offset": ("item", offsets)}
    return xr.Dataset({"samples": ("sample", da.concatenate(chunks))}, coordinates, {"kind": kind})


def unmasked(values: Any) -> Any:
    """With NaN for what is masked. Any chunk of a Dask array may be masked, whatever its first one says."""
    if isinstance(values, da.Array):
        return values.map_blocks(_filled, meta=np.empty((0,) * values.ndim, np.result_type(values.dtype, np.float32)))
    return _filled(values) if np.ma.isMaskedArray(values) else values


def _filled(values: np.ndarray) -> np.ndarray:
    return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32), copy=False), np.nan)


def _as_corpus(corpus: Any) -> xr.Dataset:
    if isinstance(corpus, xr.Dataset):
        return corpus
    named = isinstance(corpus, xr.DataArray)
    held = corpus.data if named else corpus
    values = da.asanyarray(held)
    labels = {name: corpus[name].values for name in corpus.dims if name in corpus.coords} if named else {}
    try:
        roles = roles_of("images", values.shape, corpus.dims if named else (), labels)
    except ValueError as error:
        raise InputError(f"expected a corpus from open_corpus, an image, or a stack of images: {error}") from None
    stack = as_stack(unmasked(values), roles).rechunk({3: -1})
    count, rows, columns, _ = stack.shape
    plain = Item("", RaggedSource(""), 0, 0, 0, 0, full_scale=depth_of(values.dtype)[1])
    if "channel" in roles and isinstance(held, np.ndarray):
        plain = replace(plain, step=channel_step(as_stack(held, roles)[0]))
    kind, like = corpus.encoding.get("rgdask", ("images", plain)) if named else ("images", plain)
    items = [replace(like, name=str(at), rows=rows, columns=columns) for at in range(count)]
    grey = stack.map_blocks(luminance, drop_axis=3, meta=np.empty((0, 0, 0)))
    return _dataset([grey.map_blocks(np.asarray, float, dtype=float).reshape(-1)], items, kind)


def _items(corpus: xr.Dataset) -> list[Item]:
    return items_in(corpus, RaggedSource(""))


def _stored_range(tile: Tile) -> tuple[int, int]:
    item, low, high = tile.span
    return item.offset + low * item.stored_columns, item.offset + high * item.stored_columns


def _gathered(corpus: xr.Dataset, ranges: list[tuple[int, int]]) -> Any:
    samples = corpus["samples"].data
    whole = da.concatenate([samples[run[0][0] : run[-1][1]] for run in runs(ranges, gap=0)])
    return whole.rechunk(-1).to_delayed(optimize_graph=False)[0]


def _read(tiles: _Opaque) -> np.ndarray:
    parts = []
    for source, together in groupby(tiles.values, lambda tile: tile.item.source):
        parts += [values.ravel() for values in source.read([(t.item, t.start, t.stop) for t in together])]
    return np.concatenate(parts, dtype=float)


def _raws(tiles: _Opaque, stored: np.ndarray, prepare: Preprocessing) -> Iterator[tuple[Tile, Any]]:
    at = 0
    for tile in tiles.values:
        item, (start, stop) = tile.item, _stored_range(tile)
        values = stored[at : at + stop - start].reshape(-1, item.stored_columns)
        yield tile, prepare.inspect(item, values[:, item.left : item.left + item.columns])
        at += stop - start


def _live_sum(tiles: _Opaque, stored: np.ndarray, prepare: Preprocessing) -> np.ndarray:
    ((tile, raw),) = _raws(tiles, stored, prepare)
    live = tile.live(raw.values, raw.dead)
    return np.array([live.sum(), len(live)])


def _filtered(tiles: _Opaque, stored: np.ndarray, prepare: Preprocessing, item_sums: list[np.ndarray]) -> np.ndarray:
    parts = []
    for tile, raw in _raws(tiles, stored, prepare):
        live = tile.live(raw.values, raw.dead)
        if prepare.log and (live < 0).any():
            raise InputError(f"negative values have no logarithm: {tile.item.name}. Pass log=False")
        total, count = np.sum(item_sums, axis=0) if item_sums else (live.sum(), len(live))
        response = prepare.respond(tile.item, raw, Level(total / max(count, 1)))
        own = np.where(response.dead, np.nan, response.values)[tile.own].ravel()
        normalized = prepare.normalize and tile.whole and np.nansum(own**2) > 0
        parts.append(own / np.sqrt(np.nanmean(own**2)) if normalized else own)
    return np.concatenate(parts)


def _chunked_bands(items: list[Item], cut: Cut, stride: int) -> Iterator[list[tuple[Item, int, int, int]]]:
    """Bands of rows (item, from, to, vectors), grouped so that their vectors fill a chunk."""
    bands: list[tuple[Item, int, int, int]] = []
    values = 0
    for item in items:
        starts, across = (
            range(0, item.rows - cut.height + 1, stride),
            len(range(0, item.columns - cut.width + 1, stride)),
        )
        step = max(1, _CHUNK_VALUES // max(across * cut.dimension, stride * item.columns))
        for own in (starts[at : at + step] for at in range(0, len(starts) * bool(across), step)):
            size = len(own) * max(across * cut.dimension, stride * item.columns)
            if bands and values + size > _CHUNK_VALUES:
                yield bands
                bands, values = [], 0
            bands.append((item, own[0], own[-1] + cut.height, len(own) * across))
            values += size
    if bands:
        yield bands


def _cut(stored: np.ndarray, shapes: _Opaque, cut: Cut, stride: int) -> np.ndarray:
    parts, at = [], 0
    for rows, columns in shapes.values:
        signal = stored[at : at + rows * columns].reshape(rows, columns)
        windows = sliding_window_view(signal, (cut.height, cut.width))[::stride, ::stride]
        parts.append((windows[..., [0, -1], [0, -1]] if cut.pair else windows).reshape(-1, cut.dimension))
        at += rows * columns
    return np.concatenate(parts)
