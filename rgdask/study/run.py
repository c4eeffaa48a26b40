"""A study from its config to its result and report."""

import json
from collections.abc import Iterable

import xarray as xr
from rich.console import Console

from rgdask.config import Config, load_config
from rgdask.config.load import ConfigSource
from rgdask.corpus.discover import Found
from rgdask.corpus.resolve import check_features, extent_of, signature_of
from rgdask.report.page import check_report_replaceable, report_is_current, write_report
from rgdask.results.opening import open_result
from rgdask.runtime.checkpoints import Checkpoints
from rgdask.storage.digests import digest
from rgdask.storage.workspace import Workspace
from rgdask.study import session, sources, stages, stored_fit
from rgdask.study.plan import check_fits_items, plan_study, science_of, with_absolute_paths
from rgdask.study.projection import project
from rgdask.study.result import write_result


def run_study(
    config: ConfigSource, overrides: Iterable[str] = (), *, overwrite: bool = False, quiet: bool = False
) -> xr.DataTree:
    """Run or resume a study, on the current Dask client if there is one. A finished study is opened, not run again.

    Parameters
    ----------
    config
        A YAML file, or a dict with the same keys. A dict may hold your own classes in place of "module:Class".
    overrides
        Changes to the config, each as "key.path=value".
    overwrite
        Whether to replace a result of another config or other files. What still holds of its work is reused.
    quiet
        Whether to print no progress.

    Returns
    -------
    xarray.DataTree
        The result, as `open_result` gives it.
    """
    result = run(with_absolute_paths(load_config(config, overrides)), overwrite, False, session.console_for(quiet))
    assert result is not None
    return result


def run(config: Config, overwrite: bool, dry_run: bool, console: Console) -> xr.DataTree | None:
    found = sources.find(config)
    earlier = open_result(config.model) if config.model else None
    config = config if earlier is None else stored_fit.adopted(config, earlier)
    corpus = signature_of(found, config.corpus) + extent_of(found)
    signature = digest(science_of(config), corpus, None if earlier is None else earlier.attrs["signature"])
    workspace = Workspace(config.output, "result")
    if workspace.finished(signature) and not (overwrite or dry_run):
        console.print("This study is finished already.")
        return _reported(config.output, redraw=not report_is_current(config.output, signature))
    if not dry_run:
        workspace.check_replaceable(overwrite)
        check_report_replaceable(config.output)
    _compute(config, found, earlier, workspace, signature, overwrite, dry_run, console)
    del found  # a million names, which the report needs the room of
    return None if dry_run else _reported(config.output, redraw=True)


def _compute(
    config: Config,
    found: Found,
    earlier: xr.DataTree | None,
    workspace: Workspace,
    signature: str,
    overwrite: bool,
    dry_run: bool,
    console: Console,
) -> None:
    corpus = sources.Sources.open(found, config)
    if earlier is not None:
        check_features(json.loads(earlier.attrs["features"]), corpus.catalog.features, "corpus.source")
    study = plan_study(config, corpus.catalog)
    check_fits_items(study)
    stored = stored_fit.stored_models(earlier, study)
    projection = project(study, corpus.ingest, Checkpoints(workspace.parts))
    console.print(f"{'Synthetic sample corpus: ' * study.catalog.synthetic}{projection}")
    session.check_memory(config, projection)
    if dry_run:
        return corpus.check_readable()
    corpus.check_replaceable(overwrite)

    with session.session(config, workspace, projection, corpus.first_urls(), console) as runner:
        workspace.check_replaceable(overwrite)  # another run may have finished meanwhile
        if corpus.ingest:
            del study  # it was planned from the headers
            corpus.write(runner, overwrite, console)
            study = plan_study(config, corpus.catalog)
        draft = workspace.draft("result")

        def all_stages() -> dict[str, int]:
            computed, kept = stages.compute(study, stored, runner)
            write_result(draft, computed, runner, {"signature": signature}, kept)
            return kept

        kept = runner.repairing(all_stages)
        sources.check_unchanged(found, config)
        workspace.publish(draft)
        runner.checkpoints.remove(runner.checkpoints.keys() - runner.used)
    if kept["estimates_kept"]:
        console.print(
            f"Kept from earlier work: {kept['estimates_kept']:,} of {kept['estimates']:,} estimates, "
            f"and all those of {kept['items_kept']:,} of {len(study.catalog.items):,} items."
        )
    return None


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
