"""A study's filtering, as a lazy step on a corpus."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, overload

import dask.array as da
import numpy as np
import xarray as xr

from rgdask.api.flat import CorpusLike, Flat
from rgdask.api.graphs import Recipe, Samples, block_lengths, end_to_end, lazy_array, values_of
from rgdask.config import load_config
from rgdask.corpus.catalog import Catalog
from rgdask.corpus.columns import Columns
from rgdask.corpus.kinds import KINDS, Kind
from rgdask.errors import InputError
from rgdask.filters import FILTERS, Filter
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.levels import Level, Sums, sums_of_tile
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.pipeline.tiles import Tiling, is_whole
from rgdask.runtime.keys import key_of
from rgdask.sums import add_all

_NO_STEPS = np.full(1, np.inf)  # which spares looking for the steps where nothing is dithered


@overload
def bandpass(corpus: xr.Dataset, **options: Any) -> xr.Dataset: ...
@overload
def bandpass(corpus: xr.DataArray | np.ndarray | da.Array, **options: Any) -> xr.DataArray: ...
def bandpass(
    corpus: CorpusLike,
    *,
    filter: str | Filter | None = None,
    rate: int | None = None,
    dither: bool = False,
    seed: int = 0,
    **options: Any,
) -> Any:
    """Preprocess and filter as a study does. Flat and missing values, and the filter's start-up, become NaN.

    Parameters
    ----------
    corpus
        From `open_corpus`; or a sound, an image, a stack of those, or what `get_item` gives.
    filter
        The config's `filter.kind`, or an instance of a `Filter`. By default that of the kind of corpus.
    rate
        Of a sound that is given as an array, in Hz.
    dither
        Whether unfiltered, quantised values are spread over their steps, as a study does to fit and to measure them.
    seed
        The seed of that dither, and of a surrogate.
    **options
        The config's `channels`, `columns`, `crop`, `linear`, `log`, `floor`, `flat`, `missing`, `normalize` and
        `surrogate`, and the filter's settings, such as `band`, `edge`, `scales` and `frequency`.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        A lazy corpus for a corpus, and a lazy array for an array. Several bands make a first dimension, `band`.
        All are at full resolution, and `step_size` is the step that `patchify` takes in each.
    """
    asks_for_channels = options.get("channels", "mix") != "mix" or bool(options.get("columns"))
    flat = Flat.of(corpus, rate, asks_for_channels, linear=bool(options.get("linear")))
    if len(flat.bands) > 1 and "columns" not in options:
        options = {"channels": "together"} | options
    kind, chosen = _settings(flat, filter, options)
    catalog = kind.with_channels(Catalog("", flat.items, features=[band["band"] for band in flat.bands] or None))
    items, names = catalog.items, catalog.features
    channels = tuple(names if names and not kind.columns_are_variables else [""])
    preprocessing = Preprocessing(kind, chosen, channels, surrogate_seed=seed)
    tiling, count = Tiling.of(kind.studied(items), preprocessing), len(preprocessing.bands)
    name, samples = key_of(flat.samples.name, preprocessing, values_of(items), dither), Samples(flat.samples)

    def stage(label: str, work: Any, before: str | None, bands: int = 1) -> Any:
        """A task for each block. Those of a tiled item are given what all its tiles gave in the stage `before`."""

        def recipe(at: int) -> Recipe:
            tiles = tiling.tiles.take(tiling.tiles_of_block(at))
            others = (
                tiling.blocks_of_item(tiling.item_at(tiling.edges[at])) if before and not is_whole(tiles)[0] else ()
            )
            return samples.recipe(partial(work, preprocessing), tiles, *((f"{before}-{name}", own) for own in others))

        return lazy_array(f"{label}-{name}", block_lengths(tiling), recipe, [flat.samples, *earlier], bands=bands)

    earlier: list[Any] = []
    labels = [None, "mean", *["level"] * Level.needs_bands(preprocessing)] if len(tiling.tiled_items) else [None]
    for before, label in pairwise(labels):
        earlier = [stage(str(label), _sums, before)]
    bands = [{"band": own.name, "step_size": own.filter.step(), **own.coordinates} for own in preprocessing.bands]
    return replace(
        flat,
        samples=stage("bandpass", partial(_filtered, seed, dither), labels[-1], count),
        items=tiling.items.assign(full_scale=1.0, step=0.0),
        bands=bands * bool(bands[0]["band"]),
        centred=chosen.centres_patches,
    ).as_given()


def _settings(flat: Flat, filter: str | Filter | None, options: dict[str, Any]) -> tuple[Kind, Filter]:
    of_kind = {key for kind in KINDS.values() for key in kind.model_fields} - {"rate", "segment", "dims"}
    chosen = [type(filter) if isinstance(filter, Filter) else FILTERS.find(filter)] if filter else []
    of_filters = {key for own in (*FILTERS.ours.values(), *chosen) for key in own.model_fields}
    if unknown := options.keys() - of_kind - of_filters:
        raise TypeError(f"bandpass has no option {', '.join(sorted(unknown))}")
    corpus = {"kind": flat.kind, "source": "-"} | {key: own for key, own in options.items() if key in of_kind}
    settings = {key: own for key, own in options.items() if key not in of_kind} | ({"kind": filter} if filter else {})
    config, rate = load_config({"corpus": corpus, "filter": settings, "output": "-"}), int(flat.items["rate"][0])
    if "rate" in type(config.corpus.kind).model_fields and not rate:
        raise InputError("bandpass needs the sound's rate, as in bandpass(sound, rate=44100)")
    return config.corpus.kind.at_rate(rate), config.filter


def _sums(preprocessing: Preprocessing, tiles: Columns, *of_item: Sums) -> Sums:
    return sums_of_tile(tiles, preprocessing, add_all(of_item)) if len(tiles) == 1 else {}


def _filtered(seed: int, dither: bool, preprocessing: Preprocessing, tiles: Columns, *of_item: Sums) -> np.ndarray:
    level, parts = Level.of(add_all(of_item), preprocessing) if of_item else None, []
    block = Block(tiles, preprocessing, seed, level, steps=None if dither else _NO_STEPS)
    for tile, bands in block.filtered_once(dither):
        np.copyto(bands.values, np.nan, where=bands.dead)
        parts.append(bands.values[:, tile.own])
    return end_to_end(parts)
