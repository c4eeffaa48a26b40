"""Writing a corpus's transformed vectors as a chunked dataset."""

import json
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr

from rgdask.config import Config, load_config
from rgdask.config.experiments import Place
from rgdask.corpus.columns import named
from rgdask.corpus.kinds import KINDS
from rgdask.corpus.readers import suffix
from rgdask.corpus.resolve import check_features, extent_of, signature_of, signatures_at
from rgdask.errors import InputError, listed
from rgdask.filters import FILTERS
from rgdask.methods import Method
from rgdask.neighborhoods.grid import Strided
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.levels import Level
from rgdask.pipeline.tiles import Tiling
from rgdask.results.fits import StoredFits, choose_method, choose_place
from rgdask.results.models import GLOBAL
from rgdask.results.opening import config_in, open_result
from rgdask.results.points import chosen_point
from rgdask.runtime.keys import key_of, plugins_known_as
from rgdask.runtime.resumable import Resumable
from rgdask.storage import locations, stores
from rgdask.storage.digests import digest
from rgdask.storage.workspace import Workspace, restored
from rgdask.study import csv_file, session, sources, wav
from rgdask.study.applied import Applied
from rgdask.study.plan import Study, check_fits_items, plan_study, with_absolute_paths
from rgdask.study.plugins import SameCode, fingerprint_of_model
from rgdask.study.projection import project_apply
from rgdask.study.stages import readable_by_block
from rgdask.study.stored_fit import as_fitted_by, check_filter_code
from rgdask.study.survey import surveyed

_OVERRIDABLE = ("cluster", "corpus.variable", "corpus.dims", "corpus.missing", "corpus.store", "corpus.unreadable")

_FORMATS = {".wav": wav, ".csv": csv_file}
_OTHER_FORMATS = (".npy", ".txt", ".mat", ".xlsx", ".json", ".fif", ".pkl")  # beside those that are read

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class _Request:
    experiment: str
    place: Place
    method: str
    stride: int | None
    new_data: bool
    item: str | None
    group: str | None


def apply_model(
    result: PathLike,
    output: PathLike,
    *,
    method: str | type[Method] = "rg",
    size: int | None = None,
    lag: int | None = None,
    band: str | Sequence[str] | None = None,
    item: str | None = None,
    group: str | None = None,
    point: Mapping[str, Any] | None = None,
    stride: int | None = None,
    source: PathLike | Sequence[PathLike] | None = None,
    overrides: Iterable[str] = (),
    overwrite: bool = False,
    quiet: bool = False,
) -> xr.Dataset:
    """Transform a corpus with a study's stored fit and its own preprocessing. It resumes where it was stopped.

    Parameters
    ----------
    result
        A finished study's store.
    output
        The store to write; or a table, if it ends in .csv; or a WAV file, for one recording, if it ends in .wav.
    method
        One of the study's methods, by its name or its class.
    size, lag
        The patch size, if the result has several; or the lag, to transform pairs.
    band
        Where several were studied apart; or two, for the pair across them.
    item
        The name of the one item or file to transform. By default all are.
    group
        Under `fit: group`, the group whose fit is used. By default each item has its own group's.
    point
        Of a sweep: the value of each swept key.
    stride
        The step between vectors. By default it is the patch size, and 1 for pairs, tables and WAV files.
    source
        Other data than the study's corpus.
    overrides
        "key.path=value" for `cluster`, and for `variable`, `dims`, `missing`, `store` and `unreadable` in `corpus`.
    overwrite
        Whether to replace another applied dataset at `output`.
    quiet
        Whether to print no progress.

    Returns
    -------
    xarray.Dataset
        The store or the table, opened lazily; or the sound that was written, as `samples(time, channel)`.
    """
    fitted, path = chosen_point(open_result(result), point)
    url = locations.absolute(result) + path
    fits = StoredFits(fitted, *choose_place(fitted, size, lag, band), choose_method(fitted, method))
    request = _Request(fits.experiment.name, fits.place, fits.method, stride, source is not None, item, group)
    fits.check_has_groups(group)
    if (file_format := _format_of(str(output))) is None:
        return _apply(fits, url, output, source, overrides, request, overwrite, quiet)[0]
    output = locations.absolute(output)
    file_format.check_replaceable(output, overwrite)
    if file_format is wav:
        request = replace(request, stride=stride or 1)
    scratch = Workspace(f"{output}.rgdask", "file")
    with scratch.claimed():
        try:
            store = f"{scratch.url}/vectors.zarr"
            vectors, applied = _apply(
                fits, url, store, source, overrides, request, True, quiet, file_format.check_holds
            )
        except InputError:
            scratch.clear()
            raise
        assert applied
        written: xr.Dataset = file_format.write(output, vectors, applied)
        scratch.clear()
    return written


def _format_of(output: str) -> ModuleType | None:
    """Return the module that writes such a file, or None for a Zarr store."""
    ending = suffix(output.rstrip("/"))
    if ending in _FORMATS:
        return _FORMATS[ending]
    if ending in _OTHER_FORMATS or any(ending in kind.readers for kind in KINDS.values()):
        raise InputError(f"apply cannot write {ending} files. Give a name that ends in .zarr, .csv or .wav")
    return None


def _apply(
    fits: StoredFits,
    url: str,
    output: PathLike,
    source: object,
    overrides: Iterable[str],
    request: _Request,
    overwrite: bool,
    quiet: bool,
    check: Callable[[Applied], None] = lambda _: None,
) -> tuple[xr.Dataset, Applied | None]:
    """Also gives the plan, unless the output was there already."""
    fitted, applied = fits.result, None
    config = _config(fits, url, output, source, list(overrides), request)
    check_filter_code(config.filter, fitted)
    found = sources.find(config)
    corpus_signature = signature_of(found, config.corpus) + extent_of(found)
    if source is None:
        corpus_signature = fitted.attrs["corpus_signature"]
        if corpus_signature not in signatures_at(found, config.corpus, config.corpus.kind.asked_rate()):
            raise InputError(
                "the study's corpus has changed since the fit. To transform it as it is, give it as the source"
            )
    model = fits.model_with_a_users_parts()
    code = [fingerprint_of_model(model)] if model else []
    signature = digest(fitted.attrs["signature"], corpus_signature, request, *code)
    plugins = SameCode.of(config.outside)
    # With `overwrite`, nothing that the user's code wrote in an unfinished run is kept.
    edition = uuid4().hex if overwrite else digest(signature, plugins and plugins.key)
    workspace = Workspace(config.output, "applied")
    finished = workspace.finished(signature)
    if overwrite or not finished or _is_damaged(workspace.output):
        workspace.check_replaceable(overwrite or finished)
        limited = source is None and config_in(fitted)["corpus"]["limit"]
        corpus = sources.Sources.open(
            found, config, named(fitted["corpus"].dataset["item"].values) if limited else None
        )
        applied = _planned(plan_study(config, as_fitted_by(fitted, corpus.catalog), corpus.names), fits, url, request)
        check(applied)
        projection, console = project_apply(applied.study, corpus.ingest, applied.count), session.console_for(quiet)
        needed = [url, *corpus.first_urls()]
        with (
            plugins_known_as(edition),
            session.session(config, workspace, projection, needed, console, True, plugins) as runner,
        ):
            workspace.check_replaceable(overwrite or workspace.finished(signature))  # by a run that ended meanwhile
            if corpus.ingest:
                corpus.write(runner, overwrite, console)
                applied = _planned(
                    plan_study(config, as_fitted_by(fitted, corpus.catalog), corpus.names), fits, url, request
                )
            draft = workspace.begin(
                key_of(signature, applied.study.tiling.key, applied.study.preprocessing, applied.reader)
            )
            runner.repairing(partial(_write, draft, applied, runner))
            attributes = {"signature": signature, "config": fitted.attrs["config"], "method": request.method}
            attributes |= {fits.experiment.axis: request.place.extent, "band": request.place.band}
            attributes |= {"stride": applied.grid.stride, "rate": int(corpus.catalog.items["rate"][0])}
            attributes |= {"skipped": json.dumps(corpus.catalog.unreadable)}
            stores.finish(draft, "applied", {"": xr.Dataset(attrs=attributes)}, applied.arrays(), applied.arrays())
            sources.check_unchanged(found, config)
            workspace.publish(draft)
            workspace.clear()
        corpus.report_skipped(console)
    return xr.open_zarr(stores.store_at(config.output, complete=True)), applied


def _is_damaged(url: str) -> bool:
    try:
        stores.check_whole(url)
    except stores.DamagedError:
        return True
    return False


def _planned(study: Study, fits: StoredFits, url: str, request: _Request) -> Applied:
    check_features(json.loads(fits.result.attrs["features"]), study.catalog.features, "the source")
    (plan,) = (plan for plan in study.plans if plan.name == request.experiment)
    if (neighborhood := plan.neighborhoods.get(request.place)) is None:
        d = next(iter(plan.neighborhoods.values())).dimension
        raise InputError(
            f"source: the vectors have {d} features, and the model has {fits.variables.sizes.get('feature')}"
        )
    study = replace(_with_only(study, request.item), plans=[replace(plan, neighborhoods={request.place: neighborhood})])
    items, preprocessing = study.catalog.items, study.preprocessing
    check_fits_items(study)
    if request.new_data or request.group is not None or fits.names[0] == GLOBAL:
        fits.arrays(request.group)  # refuses a fit that failed, and one of several
        rows = np.full(len(items), fits.row_of(request.group))
    else:
        rows = fits.rows_of_items(items)
        if (rows < 0).any():
            raise fits.lacking(items["name"][rows.argmin()])
    by_one = fits.experiment.is_pair or preprocessing.kind.columns_are_variables
    startup = max(preprocessing.bands[at].filter.startup(preprocessing.rate) for at in neighborhood.bands)
    grid = Strided(neighborhood, request.stride or (1 if by_one else request.place.extent), startup)
    components = min(fits.variables.sizes.get("component", neighborhood.dimension), neighborhood.dimension)
    return Applied(study, grid, fits.reader(url), rows, components)


def _with_only(study: Study, item: str | None) -> Study:
    if item is None:
        return study
    items = study.catalog.items
    if not len(chosen := items.take((items["name"] == item) | (items["file"] == item))):
        raise InputError(f"item: there is no {item}. The items are {listed(items['name'][:1000])}")
    return replace(study, catalog=replace(study.catalog, items=chosen), tiling=Tiling.of(chosen, study.preprocessing))


def _write(draft: str, applied: Applied, runner: Resumable) -> None:
    study = readable_by_block(applied.study, runner)
    survey = surveyed(study, runner, only_tiled=True) if Level.matters(study.preprocessing) else None

    def block_of(tiles: np.ndarray) -> Block:
        block = survey.block(tiles) if survey else Block(study.tiling.tiles.take(tiles), study.preprocessing)
        return replace(block, steps=np.full(1, np.inf))  # nothing is dithered

    replace(applied, study=study).write(draft, block_of, runner)


def _config(
    fits: StoredFits, url: str, output: PathLike, source: object, overrides: list[str], request: _Request
) -> Config:
    """The study's config with only the size or lag that is asked for, and with no method of a user's to import."""
    if request.stride is not None and not 1 <= request.stride <= 2**32:
        raise InputError("stride: should be between 1 and 2**32")
    for override in overrides:
        if not override.startswith(_OVERRIDABLE):
            raise InputError(f"--set {override.partition('=')[0]}: apply takes only {', '.join(_OVERRIDABLE)}")
    stored = config_in(fits.result)
    if (filter := FILTERS.known(name := stored["filter"]["kind"])) is None:
        module = name.partition(":")[0]
        raise InputError(
            f"the study's filter is {name}, and a result never imports what it names. "
            f"Import {module} first, or give `rgdask apply` --using {module}"
        )
    experiment, (section, key) = fits.experiment, fits.experiment.key.split(".")
    cut = {name: own for name, own in stored[section].items() if name in experiment.shaping_keys}
    cut |= {key: experiment.is_across or request.place.extent} if key in stored[section] else {}
    settings: dict[str, Any] = stored | {
        "output": output,
        "model": url,
        "cluster": {},
        "methods": "pca",
        "ica": {},
        "fit": "global",
        "sweep": {},
    }
    settings |= {"filter": stored["filter"] | {"kind": filter}, "patches": None, "pairs": None, section: cut}
    new = {} if source is None else {"source": source, "limit": None, "surrogate": "none"}
    settings["corpus"] = stored["corpus"] | dict.fromkeys(["store", "metadata", "group_by", "unit", "test"]) | new
    config = load_config(settings, overrides)
    if source is None and (held := _store_with_the_corpus(fits.result, url, config.corpus.store)):
        config = config.changed(corpus=config.corpus.changed(source=[held], store=None, variable=None))
    return with_absolute_paths(config)


def _store_with_the_corpus(result: xr.DataTree, url: str, given: str | None) -> str | None:
    """The files may be gone, and the folder of results moved. A store that holds other files is never replaced."""
    stored = config_in(result)
    then = [own for own in (stored["corpus"]["store"], stored["output"]) if locations.is_local(own)]
    moved = (
        posixpath.relpath(then[0], posixpath.dirname(then[1])) if len(then) == 2 and locations.is_local(url) else None
    )
    places = [given, moved and f"{posixpath.dirname(url)}/{moved}", locations.beside(url, ".corpus.zarr")]
    for store in map(locations.absolute, filter(None, [*places, stored["corpus"]["store"]])):
        attributes: dict[str, Any] = stores.our_attributes(restored(store), "corpus") or {}
        same = attributes.get("signature") == result.attrs["corpus_signature"] and stores.written_by_us(store)
        if same and (not attributes.get("partial") or _holds_every_item(store, result)):
            return store
    return None


def _holds_every_item(store: str, result: xr.DataTree) -> bool:
    """Return whether the store has the file of each of the result's items, whose name may go on after a #."""
    files = set(stores.read_rows(store, "file").tolist())

    def is_held(name: str) -> bool:
        return name in files or ("#" in name and is_held(name.rpartition("#")[0]))

    return all(map(is_held, result["corpus"].dataset["item"].values))
