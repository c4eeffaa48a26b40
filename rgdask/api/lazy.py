"""A study's filtering and cutting, as lazy steps on a corpus."""

from functools import partial
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from rgdask.api.corpora import CHUNK_VALUES, CorpusLike, as_corpus, block_lengths, dataset_of, items_of_dataset
from rgdask.api.graphs import Recipe, Samples, lazy_array
from rgdask.config import load_config
from rgdask.corpus.columns import Columns
from rgdask.corpus.kinds import KINDS
from rgdask.errors import InputError
from rgdask.filters import FILTERS, Filter
from rgdask.neighborhoods.grid import Strided
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.levels import Level, Sums, sums_of_tile
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.pipeline.tiles import Tiling, is_whole, read_stored
from rgdask.runtime.keys import key_of
from rgdask.sums import add_all

_NO_STEPS = np.full(1, np.inf)  # nothing is dithered here


def bandpass(corpus: CorpusLike, *, filter: str | Filter | None = None, **options: Any) -> xr.Dataset:
    """Preprocess and filter as a study does. Flat and missing values, and the filter's start-up, become NaN.

    Parameters
    ----------
    corpus
        From `open_corpus`; or an image, a stack of images, or what `get_item` gives.
    filter
        The config's `filter.kind`, or an instance of a `Filter`. By default that of the kind of corpus.
    **options
        The config's `crop`, `log`, `floor`, `flat` and `normalize`, and the filter's settings, such as `band`,
        `edge` and `frequency`.

    Returns
    -------
    xarray.Dataset
        A lazy corpus, like that of `open_corpus`.
    """
    corpus = as_corpus(corpus)
    items, array = items_of_dataset(corpus), da.asarray(corpus["samples"].data)
    preprocessing = _preprocessing(corpus.attrs["kind"], int(items["rate"][0]), filter, options)
    tiling = Tiling.of(preprocessing.kind.studied(items), preprocessing)
    name, samples = key_of(array.name, preprocessing, _values_of(items)), Samples(array)

    def stage(label: str, work: Any, before: str | None) -> Any:
        """A task for each block. Those of a tiled item are given what all its tiles gave in the stage `before`."""

        def recipe(at: int) -> Recipe:
            tiles = tiling.tiles.take(tiling.tiles_of_block(at))
            others = (
                tiling.blocks_of_item(tiling.item_at(tiling.edges[at])) if before and not is_whole(tiles)[0] else ()
            )
            return samples.recipe(partial(work, preprocessing), tiles, *((f"{before}-{name}", own) for own in others))

        return lazy_array(f"{label}-{name}", block_lengths(tiling), recipe, [array, *earlier])

    earlier: list[Any] = []
    labels = [None, "mean", *["level"] * Level.needs_bands(preprocessing)] if len(tiling.tiled_items) else [None]
    for before, label in pairwise(labels):
        earlier = [stage(str(label), _sums, before)]
    filtered = stage("bandpass", _filtered, labels[-1])
    return dataset_of(filtered, tiling.items.assign(full_scale=1.0, step=0.0), preprocessing.kind.name)


def _preprocessing(kind: str, rate: int, filter: str | Filter | None, options: dict[str, Any]) -> Preprocessing:
    of_kind = {key for own in KINDS.values() for key in own.model_fields} - {"rate", "segment"}
    chosen = [type(filter) if isinstance(filter, Filter) else FILTERS.find(filter)] if filter else []
    if (
        unknown := options.keys()
        - of_kind
        - {key for own in (*FILTERS.ours.values(), *chosen) for key in own.model_fields}
    ):
        raise TypeError(f"bandpass has no option {', '.join(sorted(unknown))}")
    corpus = {"kind": kind, "source": "-"} | {key: own for key, own in options.items() if key in of_kind}
    settings = {key: own for key, own in options.items() if key not in of_kind} | ({"kind": filter} if filter else {})
    config = load_config({"corpus": corpus, "filter": settings, "output": "-"})
    return Preprocessing(config.corpus.kind.at_rate(rate), config.filter)


def _values_of(items: Columns) -> list[np.ndarray]:
    """All that a chunk's values depend on, beside the samples."""
    return [items[name] for name in ("offset", "rows", "columns", "rate", "own_rate", "full_scale", "step")]


def _sums(preprocessing: Preprocessing, tiles: Columns, *of_item: Sums) -> Sums:
    return sums_of_tile(tiles, preprocessing, add_all(of_item)) if len(tiles) == 1 else {}


def _filtered(preprocessing: Preprocessing, tiles: Columns, *of_item: Sums) -> np.ndarray:
    level = Level.of(add_all(of_item), preprocessing) if of_item else None
    filtered = Block(tiles, preprocessing, level=level, steps=_NO_STEPS).filtered_once()
    return np.concatenate(
        [np.where(own.bands.dead, np.nan, own.bands.values)[0, own.tile.own].ravel() for own in filtered]
    )


def patchify(corpus: CorpusLike, size: int | None = None, *, lag: int | None = None, stride: int = 1) -> xr.DataArray:
    """Cut a corpus into patches or pairs, item by item and row by row.

    Parameters
    ----------
    corpus
        From `open_corpus` or `bandpass`; or an image, a stack of images, or what `get_item` gives.
    size
        The side of an image's patch, or the samples in a sound's. A table's rows need none.
    lag
        The distance within a pair, in place of `size`.
    stride
        The step from one vector to the next.

    Returns
    -------
    xarray.DataArray
        Lazy, of (sample, component). A vector that touches a NaN holds one; the estimators and measures leave it out.
    """
    corpus = as_corpus(corpus)
    items, kind, array = items_of_dataset(corpus), KINDS[corpus.attrs["kind"]](), da.asarray(corpus["samples"].data)
    (extent,) = kind.sizes([(lag if size is None else size) or 0], items)
    if (size and lag) or min(extent, stride) < 1:
        raise InputError("give patchify a size or a lag; these and the stride must be at least 1")
    grid = Strided(kind.patch(extent) if lag is None or kind.columns_are_variables else kind.pair(extent), stride)
    firsts = np.append(0, np.cumsum(grid.before(items["rows"], items["rows"], items["columns"])))
    if not (count := int(firsts[-1])):
        raise InputError(f"{extent} is larger than every item")
    spanned = int((items["rows"] * items["columns"]).sum()) // count  # the values from one vector to the next
    step, samples = max(1, CHUNK_VALUES // max(grid.neighborhood.dimension, spanned)), Samples(array)

    def recipe(at: int) -> Recipe:
        start, stop = at * step, min((at + 1) * step, count)
        own = np.arange(np.searchsorted(firsts, start, "right") - 1, np.searchsorted(firsts, stop))
        own = own[firsts[own + 1] > firsts[own]]
        first, end = np.maximum(start - firsts[own], 0), np.minimum(stop, firsts[own + 1]) - firsts[own]
        low, last = (grid.corners(numbers, items["columns"][own])[0] for numbers in (first, end - 1))
        high = last + grid.neighborhood.height
        tiles = items.take(own).assign(start=low, stop=high, low=low, high=high, first=first, end=end)
        return samples.recipe(partial(_cut, grid), tiles)

    name = f"patchify-{key_of(array.name, grid, _values_of(items))}"
    lengths = [step] * (count // step) + [count % step] * bool(count % step)
    vectors = lazy_array(name, lengths, recipe, [array], grid.neighborhood.dimension)
    return xr.DataArray(vectors, dims=("sample", "component"), name="vectors")


def _cut(grid: Strided, tiles: Columns) -> np.ndarray:
    parts = zip(read_stored(tiles), tiles.tuples("first", "end"), strict=True)
    return np.concatenate(
        [grid.vectors(values[None], tile.low, np.arange(*own)).array().T for (tile, values), own in parts]
    )
