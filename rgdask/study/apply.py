"""Writing a corpus's transformed vectors as a chunked dataset."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from rgdask.cluster.driver import Driver
from rgdask.cluster.tasks import known
from rgdask.config import Config, load_config
from rgdask.corpus.resolve import check_features, signature_of, signatures_at
from rgdask.errors import InputError
from rgdask.storage import locations, stores
from rgdask.storage.models import EXTENT, NotFittedError, choose_cut, stored_model
from rgdask.storage.parts import digest
from rgdask.storage.results import config_of, open_result
from rgdask.storage.workspace import Workspace, restored
from rgdask.study import session
from rgdask.study.applied import Grid, arrays_for, writing_task
from rgdask.study.plan import Study, check_fits_items, plan_study, with_absolute_paths
from rgdask.study.projection import project
from rgdask.transforms.model import Model

_OVERRIDABLE = ("cluster", "corpus.variable", "corpus.store", "corpus.unreadable")

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class _Request:
    study: str
    extent: int
    method: str
    stride: int | None
    new_data: bool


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
    fitted, method = open_result(result), method.lower()
    request = _Request(*choose_cut(fitted, size, lag), method, stride, source is not None)
    config = _config(fitted, locations.absolute(result), output, source, list(overrides), request)
    found = session.find_sources(config)
    if source is None and fitted.attrs["corpus_signature"] not in signatures_at(
        found, config.corpus, config.corpus.rate
    ):
        raise InputError(
            "the study's corpus has changed since the fit. To transform it as it is, give it as the source"
        )
    sources = fitted.attrs["corpus_signature"] if source is None else signature_of(found, config.corpus)
    signature = digest(fitted.attrs["signature"], sources, request)
    workspace = Workspace(config.output, "applied")
    finished = workspace.finished(signature)
    if overwrite or not finished or _is_damaged(workspace.output):
        workspace.check_replaceable(overwrite or finished)
        catalog, ingest = session.open_sources(found, config)
        check_features(json.loads(fitted.attrs["features"]), catalog.features, "the source")
        study = plan_study(config, catalog)
        if catalog.kind == "vectors" and (features := catalog.items[0].columns) != request.extent:
            raise InputError(f"source: the vectors have {features} features, and the model has {request.extent}")
        check_fits_items(study)
        models = {fit: _model(fitted, request, fit) for fit in dict.fromkeys(_fit_names(study, request))}
        urls, console = session.first_urls(catalog, ingest), session.console_for(quiet)
        with session.session(config, workspace, project(study, ingest), urls, console) as driver:
            workspace.check_replaceable(overwrite or workspace.finished(signature))  # by a run that ended meanwhile
            if ingest:
                study = plan_study(config, session.ingested(ingest, config, driver, overwrite, console))
            attributes = {"signature": signature, "config": fitted.attrs["config"]}
            draft = _write(study, request, models, driver, workspace, attributes)
            session.check_unchanged(found, config)
            workspace.publish(draft)
            workspace.clear()
        session.report_skipped(study.catalog, console)
    return xr.open_zarr(stores.store_at(config.output, complete=True))  # type: ignore[no-any-return]


def _is_damaged(url: str) -> bool:
    try:
        stores.check_whole(url)
    except stores.DamagedError:
        return True
    return False


def _write(
    study: Study,
    request: _Request,
    models: dict[str | None, Model | None],
    driver: Driver,
    workspace: Workspace,
    attributes: dict[str, Any],
) -> str:
    (cut,), catalog, parts = study.cuts, study.catalog, workspace.parts
    stride = request.stride or (1 if cut.pair or catalog.kind == "vectors" else request.extent)
    grid = Grid(cut, stride, study.preprocessing.startup)
    ends = np.cumsum([grid.count(tile) for tile in study.layout.tiles])
    components = max((model.components for model in models.values() if model), default=cut.dimension)
    arrays = arrays_for(int(ends[-1]), components, catalog.kind)
    draft = workspace.begin(digest(attributes["signature"], study.key))
    stores.create_arrays(draft, arrays)
    survey, _ = session.surveyed(study, driver, parts)
    fits = {fit: known(parts, digest("model", fit), model) for fit, model in models.items()}
    by_item = [fits[fit] for fit in _fit_names(study, request)]
    driver.run(parts, [writing_task(draft, study, survey.levels, by_item, grid, ends, components)])
    attributes |= {"method": request.method, EXTENT[request.study]: request.extent, "stride": stride}
    attributes |= {"skipped": json.dumps(catalog.unreadable), "rate": catalog.rate}
    stores.finish(draft, "applied", {"": xr.Dataset(attrs=attributes)}, arrays)
    return draft


def _fit_names(study: Study, request: _Request) -> list[str | None]:
    own = study.config.fit == "item" and not request.new_data
    return [item.name if own else None for item in study.catalog.items]


def _model(fitted: xr.DataTree, request: _Request, fit: str | None) -> Model | None:
    try:
        return stored_model(fitted, request.study, request.extent, request.method, fit)
    except NotFittedError:
        if fit is None:
            raise
        return None  # this item's vectors are NaN, and the rest go on


def _config(
    fitted: xr.DataTree, url: str, output: PathLike, source: object, overrides: list[str], request: _Request
) -> Config:
    """The study's config with only the cut that is asked for, and with nothing costly to fit or measure."""
    if request.stride is not None and not 1 <= request.stride <= 2**32:
        raise InputError("stride: should be between 1 and 2**32")
    for override in overrides:
        if not override.startswith(_OVERRIDABLE):
            raise InputError(f"--set {override.partition('=')[0]}: apply takes only {', '.join(_OVERRIDABLE)}")
    settings: dict[str, Any] = config_of(fitted).resolved() | {"output": output, "model": url, "cluster": {}}
    corpus, fit = settings["corpus"], settings.pop("fit")
    extents = {} if corpus["kind"] == "vectors" else {"lags" if request.study == "pairs" else "sizes": request.extent}
    settings |= {"methods": "pca", "patches": None, "pairs": None, request.study: {"samples": 1, **extents}}
    if source is not None:
        corpus |= {"source": source, "store": None, "limit": None}
    else:  # the files may be gone, and the folder of results moved
        for store in (locations.beside(url, ".corpus.zarr"), corpus.pop("store")):  # never replace a shared store
            attributes = stores.our_attributes(restored(store), "corpus") or {}
            if attributes.get("signature") == fitted.attrs["corpus_signature"] and stores.written_by_us(store):
                corpus["source"] = store
    return with_absolute_paths(load_config(settings, overrides)).model_copy(update={"fit": fit})
