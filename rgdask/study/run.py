"""A study from its config to its result and report."""

import json
import tempfile
import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from uuid import uuid4

import xarray as xr
from rich.console import Console

from rgdask.config import Config, load_config
from rgdask.config.load import ConfigSource, settings_of
from rgdask.corpus.discover import Found
from rgdask.corpus.resolve import check_features, extent_of, signature_of
from rgdask.errors import printable
from rgdask.methods.model import Model
from rgdask.report.checks import remarks_in, remarks_on
from rgdask.report.page import check_report_replaceable, report_is_current, write_report
from rgdask.report.terminal import say
from rgdask.results.opening import open_result
from rgdask.runtime.checkpoints import Checkpoints
from rgdask.runtime.keys import plugins_known_as
from rgdask.runtime.resumable import Resumable
from rgdask.storage import locations
from rgdask.storage.digests import digest
from rgdask.storage.workspace import Workspace
from rgdask.study import in_memory, session, sources, stages, stored_fit, sweep
from rgdask.study.plan import Cell, Study, check_fits_items, plan_study, science_of, with_absolute_paths
from rgdask.study.plugins import SameCode
from rgdask.study.projection import Projection, project
from rgdask.study.result import write_result
from rgdask.sums import add_all


def run_study(
    config: ConfigSource, overrides: Iterable[str] = (), *, overwrite: bool = False, quiet: bool = False
) -> xr.DataTree:
    """Run or resume a study, on the current Dask client if there is one. A finished study is opened, not run again.

    Parameters
    ----------
    config
        A YAML file, or a dict with the same keys. A dict may hold your own classes in place of "module:Class", an array
        or a list of arrays as `corpus.source`, and a DataFrame as that or as `corpus.metadata`. Without an `output`,
        nothing is kept but what is returned.
    overrides
        Changes to the config, each as "key.path=value".
    overwrite
        Whether to replace a result of another config or other files. What still holds of its work is reused, except
        what your own code made.
    quiet
        Whether to print no progress. Remarks on the data, such as columns that are left out, are warnings either way.

    Returns
    -------
    xarray.DataTree
        The result, as `open_result` gives it.
    """
    config, arrays = in_memory.taken_out(config)
    settings = settings_of(config, overrides)
    with ExitStack() as stack:
        if not (is_kept := settings.get("output") is not None):
            settings["output"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="rgdask-")) + "/study.zarr"
        if arrays:
            settings["corpus"] |= stack.enter_context(in_memory.saved(arrays, load_config(settings).output))
        result = run(with_absolute_paths(load_config(settings)), overwrite, False, session.console_for(quiet), is_kept)
        assert result is not None
        for remark in remarks_in(result):
            warnings.warn(printable(remark), stacklevel=2)
        return result if is_kept else result.load()


def run(
    config: Config, overwrite: bool, dry_run: bool, console: Console, with_report: bool = True
) -> xr.DataTree | None:
    earlier = open_result(config.model) if config.model else None
    inputs = _inputs_of(config, earlier)
    signature = (
        digest(science_of(config), [point.signature for point in inputs]) if config.sweep else inputs[0].signature
    )
    workspace = Workspace(config.output, "result")
    if workspace.finished(signature) and not (overwrite or dry_run):
        console.print("This study is finished already.")
        return _reported(config.output, redraw=not report_is_current(config.output, signature))
    if not dry_run:
        workspace.check_replaceable(overwrite)
        check_report_replaceable(config.output)
    plugins = inputs[0].plugins
    edition = ""
    if plugins:  # `overwrite` begins a new edition of the user's code, so that nothing which it made is used again
        edition = uuid4().hex if overwrite else workspace.edition()
    with plugins_known_as(digest(edition, plugins and plugins.key)):
        projection = _projected(inputs, workspace, console)
        session.check_memory(config, projection)
        if dry_run:
            inputs[0].corpus.check_readable()
            return None
        for point in inputs:
            point.corpus.check_replaceable(overwrite)
        needed = inputs[0].corpus.first_urls()
        with session.session(config, workspace, projection, needed, console, plugins=plugins) as runner:
            workspace.check_replaceable(overwrite)  # another run may have finished meanwhile
            workspace.keep_edition(edition)
            for point in inputs:
                point.ingest(runner, overwrite, console)
            draft = workspace.draft("result")
            kept = runner.repairing(partial(_all_stages, draft, config.output, inputs, runner))
            if config.sweep:
                sweep.write_sweep(draft, config, signature)
            sources.check_unchanged(inputs[0].found, config)
            workspace.publish(draft)
            runner.checkpoints.remove(runner.checkpoints.keys() - runner.used)
            in_memory.remove_unused(config.output, [*config.corpus.source, config.corpus.metadata or ""])
    if kept["estimates_kept"] and not config.sweep:
        console.print(
            f"Kept from earlier work: {kept['estimates_kept']:,} of {kept['estimates']:,} estimates, "
            f"and all those of {kept['items_kept']:,} of {len(inputs[0].study.catalog.items):,} items."
        )
    del inputs, point  # a million names, which the report needs the room of
    return _reported(config.output, redraw=with_report)


@dataclass
class _Inputs:
    """Of one study, of which a sweep has several. Nothing is opened until it is asked for."""

    config: Config
    found: Found
    earlier: xr.DataTree | None
    plugins: SameCode | None  # of the whole sweep

    @cached_property
    def signature(self) -> str:
        corpus = signature_of(self.found, self.config.corpus) + extent_of(self.found)
        science = science_of(self.config) | ({"code": self.plugins.key} if self.plugins else {})
        return digest(science, corpus, None if self.earlier is None else self.earlier.attrs["signature"])

    @cached_property
    def corpus(self) -> sources.Sources:
        return sources.Sources.open(self.found, self.config)

    @cached_property
    def study(self) -> Study:
        study = plan_study(self.config, stored_fit.as_fitted_by(self.earlier, self.corpus.catalog))
        if self.earlier is not None:
            check_features(json.loads(self.earlier.attrs["features"]), study.catalog.features, "corpus.source")
        check_fits_items(study)
        return study

    @cached_property
    def stored(self) -> dict[Cell, Model]:
        return stored_fit.stored_models(self.earlier, self.study)

    def ingest(self, runner: Resumable, overwrite: bool, console: Console) -> None:
        if self.corpus.ingest:
            del self.study, self.stored  # they were planned from the headers
            self.corpus.write(runner, overwrite, console)


def _inputs_of(config: Config, earlier: xr.DataTree | None) -> list[_Inputs]:
    configs = sweep.studies_of(config)
    found = sources.find(config, [str(own.corpus.store) for own in configs])
    if earlier is not None:
        configs = [stored_fit.adopted(point, earlier) for point in configs]
    plugins = SameCode.of([plugin for point in configs for plugin in point.outside])
    return [_Inputs(point, found, earlier, plugins) for point in configs]


def _projected(inputs: list[_Inputs], workspace: Workspace, console: Console) -> Projection:
    for own in inputs:
        _ = own.stored  # a model that does not suit the study is refused before any work
    projection = add_all(project(own.study, own.corpus.ingest, Checkpoints(workspace.parts)) for own in inputs)
    catalog = inputs[0].study.catalog
    console.print(f"{'Synthetic sample corpus: ' * catalog.synthetic}{projection}")
    if catalog.remarks:
        say(console, *remarks_on(catalog.remarks))
    return projection  # type: ignore[no-any-return]


def _all_stages(draft: str, output: str, inputs: list[_Inputs], runner: Resumable) -> dict[str, int]:
    """Gives what the last study kept of earlier work."""
    locations.remove(draft)
    for study in sweep.with_methods_together([own.study for own in inputs]):
        stages.compute(study, {}, runner)
    for own in inputs:
        computed, kept = stages.compute(own.study, own.stored, runner)
        write_result(
            draft + own.config.output.removeprefix(output), computed, runner, {"signature": own.signature}, kept
        )
    return kept


def _reported(output: str, redraw: bool) -> xr.DataTree:
    result = open_result(output)
    if redraw:
        with session.disk_errors():
            write_report(result, output)
    return result


def ingest_only(config: Config, overwrite: bool, dry_run: bool, console: Console) -> str:
    """Returns where the corpus is read from."""
    corpus = sources.Sources.open(sources.find(config), config)
    projection = project(plan_study(config, corpus.catalog), corpus.ingest)
    console.print(str(projection))
    if dry_run:
        corpus.check_readable()
    elif corpus.ingest:
        corpus.check_replaceable(overwrite)
        with session.session(config, None, projection.of_ingest(), corpus.first_urls(), console) as runner:
            corpus.write(runner, overwrite, console)
    corpus.report_skipped(console)
    return corpus.catalog.url
