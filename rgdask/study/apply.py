"""Writing a corpus's transformed vectors as a chunked dataset."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from rgdask.cluster.tasks import Task, total
from rgdask.config import Config, load_config
from rgdask.corpus.blocks import Block, Signal, Tile, batches
from rgdask.corpus.preprocess import Level
from rgdask.corpus.resolve import signature_of
from rgdask.errors import InputError
from rgdask.signals.windows import Cut, Windows
from rgdask.storage import locations, stores
from rgdask.storage.models import choose_cut, stored_model
from rgdask.storage.parts import digest
from rgdask.storage.results import config_of, open_result
from rgdask.storage.workspace import Workspace
from rgdask.study import session
from rgdask.study.plan import Study, plan_study, with_absolute_paths
from rgdask.study.projection import project
from rgdask.transforms.model import Model, forward_each

_CHUNK_VALUES = 2**20
_CHUNK_ROWS = 2**16
_CHUNKS_PER_TASK = 8
_OVERRIDABLE = ("cluster", "corpus.variable", "corpus.store", "corpus.unreadable")

PathLike = str | os.PathLike[str]


def apply_model(
    result: PathLike,
    output: PathLike,
    *,
    method: str = "rg",
    size: int | None = None,
    lag: int | None = None,
    stride: int | None = None,
    source: PathLike | Sequence[PathLike] | None = None,
    overrides: Iterable[str] = (),
    overwrite: bool = False,
    quiet: bool = False,
) -> xr.Dataset:
    """Transform the study's corpus, or `source`, with its stored fit and its own preprocessing. Resumable."""
    console, fitted, method = session.console_for(quiet), open_result(result), method.lower()
    name, extent = choose_cut(fitted, size, lag)
    config = _config(fitted, locations.absolute(result), output, source, list(overrides))
    if stride is not None and stride < 1:
        raise InputError("stride: should be at least 1")
    if source is not None and config.fit == "item" and fitted["corpus"].sizes["item"] > 1:
        raise InputError("the result has a fit for each item, and so none for new data. Run it with `fit: global`")
    found = session.find_sources(config)
    if source is None and signature_of(found, config.corpus) != fitted.attrs["corpus_signature"]:
        raise InputError(
            "the study's corpus has changed since the fit. To transform it as it is now, give it as the source"
        )
    signature = digest(
        fitted.attrs["signature"],
        signature_of(found, config.corpus),
        source is None,
        method,
        name,
        extent,
        stride,
    )
    workspace = Workspace(config.output, "applied")
    if workspace.finished(signature) and not overwrite:
        return _opened(config.output)
    workspace.check_replaceable(overwrite)

    catalog, ingest = session.open_sources(found, config)
    config.methods = ["pca"]  # nothing is fitted or measured, so the plan needs only this cut
    config.patches = (
        config.patches.model_copy(update={"sizes": [extent], "samples": 1}) if config.patches and lag is None else None
    )
    config.pairs = config.pairs.model_copy(update={"lags": [extent], "samples": 1}) if config.pairs and lag else None
    study = plan_study(config, catalog)
    if name == "patches" and study.cuts[0].dimension != len(
        stored_model(fitted, name, extent, method, _fit_names(study, source)[0]).mean
    ):
        raise InputError(f"source: the vectors have {study.cuts[0].dimension} features, and the model has {extent}")
    models = {fit: stored_model(fitted, name, extent, method, fit) for fit in dict.fromkeys(_fit_names(study, source))}

    with session.session(
        config, workspace, project(study, ingest), session.first_urls(catalog, ingest), console
    ) as driver:
        if ingest:
            study = plan_study(config, session.ingested(ingest, config, driver, overwrite))
        study = replace(study, preprocessing=replace(study.preprocessing, dither_seed=None))
        cut = study.cuts[0]
        grid = _Grid(
            cut,
            stride or (1 if cut.pair or catalog.kind == "vectors" else extent),
            study.preprocessing.startup,
        )
        ends = np.cumsum([grid.count(tile) for tile in study.layout.tiles])
        arrays = _arrays(int(ends[-1]), cut.dimension, catalog.kind)
        draft = workspace.begin(digest(signature, study.key), arrays)
        levels = session.surveyed(study, driver, workspace.parts)[0].levels
        fits = {fit: Task(digest("model", fit), "apply", Model) for fit in models}
        for fit, model in models.items():
            workspace.parts.save(fits[fit].key, model)
        by_item = [fits[fit] for fit in _fit_names(study, source)]
        driver.run(workspace.parts, [_task(draft, study, levels, by_item, grid, ends)])
        attributes = {
            "signature": signature,
            "method": method,
            "stride": grid.stride,
            "size" if lag is None else "lag": extent,
        }
        attributes |= {
            "config": fitted.attrs["config"],
            "skipped": json.dumps(study.catalog.unreadable),
            "rate": catalog.rate,
        }
        stores.finish(draft, "applied", {"": xr.Dataset(attrs=attributes)}, arrays)
        workspace.publish(draft)
    locations.remove(workspace.url)
    return _opened(config.output)


def _opened(url: str) -> xr.Dataset:
    return xr.open_zarr(stores.store_at(url))  # type: ignore[no-any-return]


def _fit_names(study: Study, source: object) -> list[str | None]:
    own = study.config.fit == "item" and source is None
    return [item.name if own else None for item in study.catalog.items]


def _config(fitted: xr.DataTree, url: str, output: PathLike, source: object, overrides: list[str]) -> Config:
    for override in overrides:
        if not override.startswith(_OVERRIDABLE):
            raise InputError(f"--set {override.partition('=')[0]}: apply takes only {', '.join(_OVERRIDABLE)}")
    settings: dict[str, Any] = config_of(fitted).resolved() | {"output": output, "model": url, "cluster": {}}
    corpus, fit = settings["corpus"], settings.pop("fit")
    if source is not None:
        corpus |= {"source": source, "store": None, "limit": None}
    else:  # the files may be gone, and the folder of results moved
        for store in (locations.beside(url, ".corpus.zarr"), corpus["store"]):
            if (stores.our_attributes(store, "corpus") or {}).get("signature") == fitted.attrs["corpus_signature"]:
                corpus["source"] = store
    return with_absolute_paths(load_config(settings, overrides)).model_copy(update={"fit": fit})


@dataclass(frozen=True)
class _Grid:
    """Where the vectors that are written start: every `stride`-th position, after the filter's start-up."""

    cut: Cut
    stride: int
    first_row: int

    def lines(self, tile: Tile) -> tuple[range, range]:
        first = max(tile.start, self.first_row)
        first += (self.first_row - first) % self.stride
        rows = range(first, min(tile.stop, tile.item.rows - self.cut.height + 1), self.stride)
        return rows, range(0, tile.item.columns - self.cut.width + 1, self.stride)

    def count(self, tile: Tile) -> int:
        rows, columns = self.lines(tile)
        return len(rows) * len(columns)


def _chunk_rows(d: int) -> int:
    return min(_CHUNK_ROWS, _CHUNK_VALUES // d)


def _arrays(n: int, d: int, kind: str) -> dict[str, dict[str, object]]:
    if not n:
        raise InputError("source: every item is too small to hold a vector")
    places = (
        {"row": "top row in the image", "column": "left column in the image"}
        if kind == "images"
        else {"position": "first sample or row in the file"}
    )

    def array(dtype: object, long_name: str, units: str = "1", *more: int, **attributes: str) -> dict[str, object]:
        return {
            "shape": (n, *more),
            "rows_per_chunk": _chunk_rows(d),
            "dtype": dtype,
            "dimension_names": ["sample", "component"][: 1 + len(more)],
            "attributes": {"long_name": long_name, "units": units, **attributes},
        }

    coordinates = " ".join(["item", *places])
    return {
        "vectors": array("f4", "transformed vectors", "1", d, coordinates=coordinates),
        "log_det_jacobian": array("f4", "log determinant of the Jacobian", "nats", coordinates=coordinates),
        "item": array(str, "item that the vector came from"),
        **{name: array("i8", meaning) for name, meaning in places.items()},
    }


def _task(draft: str, study: Study, levels: list[Level], models: list[Task], grid: _Grid, ends: np.ndarray) -> Task:
    step = _CHUNKS_PER_TASK * _chunk_rows(grid.cut.dimension)

    def leaf(index: int) -> Task:
        rows = range(index * step, min((index + 1) * step, int(ends[-1])))
        first, last = np.searchsorted(ends, [rows.start, rows.stop - 1], "right")
        tiles = study.layout.tiles[first : last + 1]
        blocks = [Block(batch, [levels[t.index] for t in batch], study.preprocessing) for batch in batches(tiles)]
        own = {models[tile.index].key: models[tile.index] for tile in tiles}
        share = _Share(
            draft,
            blocks,
            [models[tile.index].key for tile in tiles],
            grid,
            rows,
            int(ends[first]) - grid.count(tiles[0]),
        )
        return Task(digest("apply", index), "apply", _Share.write, [share, own])

    return total("apply", "apply", range(-(-int(ends[-1]) // step)), leaf)


@dataclass(frozen=True)
class _Share:
    """Whole chunks of the output, and the tiles that they come from."""

    draft: str
    blocks: list[Block]
    model_keys: list[str]  # by tile
    grid: _Grid
    rows: range
    first: int  # the row of the first tile's first vector

    def write(self, models: dict[str, Model]) -> None:
        at, keys, pieces = self.first, iter(self.model_keys), []
        for block in self.blocks:
            for signal in block.signals():
                count = self.grid.count(signal.tile)
                wanted, model = (
                    np.arange(max(self.rows.start - at, 0), min(self.rows.stop - at, count)),
                    models[next(keys)],
                )
                if len(wanted):
                    pieces.append(self._transformed(signal, wanted, model, block.preprocessing.kind))
                at += count
            block.loaded.clear()
        for name in pieces[0]:
            stores.write_rows(
                f"{self.draft}/{name}", self.rows.start, np.concatenate([piece[name] for piece in pieces])
            )

    def _transformed(self, signal: Signal, wanted: np.ndarray, model: Model, kind: str) -> dict[str, np.ndarray]:
        tile, cut = signal.tile, self.grid.cut
        rows, columns = self.grid.lines(tile)
        row, column = rows.start + wanted // len(columns) * rows.step, wanted % len(columns) * columns.step
        windows = Windows(signal.values, cut, (row - tile.low) * tile.item.columns + column)
        vectors, log_dets = [], []
        for batch in windows.batches(model.mean):
            y, log_det = next(forward_each([model], batch))
            vectors.append(y.T.astype(np.float32))
            log_dets.append(log_det.astype(np.float32))
        piece = {"vectors": np.concatenate(vectors), "log_det_jacobian": np.concatenate(log_dets)}
        for values in piece.values():
            values[~cut.clear_of(signal.undefined).ravel()[windows.positions]] = np.nan
        piece["item"] = np.full(len(wanted), tile.item.name, object)
        if kind == "images":
            return piece | {"row": row + tile.item.top, "column": column + tile.item.left}
        return piece | {"position": row + tile.item.top}
