"""A study from its config to its result and report."""

import json
from collections.abc import Iterable

import xarray as xr
from rich.console import Console

from rgdask.cluster.driver import Driver
from rgdask.cluster.tasks import known
from rgdask.config import Config, load_config
from rgdask.config.load import ConfigSource
from rgdask.corpus.resolve import check_features, check_readable, signature_of
from rgdask.report.page import check_report_replaceable, report_is_current, write_report
from rgdask.storage import locations, stores
from rgdask.storage.parts import digest
from rgdask.storage.results import open_result
from rgdask.storage.workspace import Workspace
from rgdask.study import session, stored_fit
from rgdask.study.graph import branch_graph
from rgdask.study.plan import Study, check_fits_items, plan_study, science_of, with_absolute_paths
from rgdask.study.projection import project
from rgdask.study.result import result_groups
from rgdask.study.sampling import quotas


def run_study(
    config: ConfigSource, overrides: Iterable[str] = (), *, overwrite: bool = False, quiet: bool = False
) -> xr.DataTree:
    """Run or resume the study of a YAML file or a dict, on the current Dask client if there is one.

    `overrides` are "key.path=value", as for `--set`. A finished study is opened, not run again.
    """
    result = run(with_absolute_paths(load_config(config, overrides)), overwrite, False, session.console_for(quiet))
    assert result is not None
    return result


def run(config: Config, overwrite: bool, dry_run: bool, console: Console) -> xr.DataTree | None:
    found = session.find_sources(config)
    earlier = open_result(config.model) if config.model else None
    if earlier is not None:
        stored_fit.adopt(config, earlier)
    fit_signature = None if earlier is None else earlier.attrs["signature"]
    signature = digest(science_of(config), signature_of(found, config.corpus), fit_signature)
    workspace = Workspace(config.output, "result")
    if workspace.finished(signature) and not (overwrite or dry_run):
        console.print("This study is finished already.")
        return _reported(config.output, redraw=not report_is_current(config.output, signature))

    if not dry_run:
        workspace.check_replaceable(overwrite)
        check_report_replaceable(config.output)
    catalog, ingest = session.open_sources(found, config)
    if earlier is not None:
        check_features(json.loads(earlier.attrs["features"]), catalog.features, "corpus.source")
    study = plan_study(config, catalog)
    check_fits_items(study)
    for branch in study.branches:
        stored_fit.given_models(earlier, branch)  # refuses a size, lag or method that the fit lacks
    projection = project(study, ingest)
    console.print(f"{'Synthetic sample corpus: ' * catalog.synthetic}{projection}")
    session.check_memory(config, projection)
    if dry_run:
        check_readable(catalog, config.corpus)
        return None
    if ingest:
        session.check_corpus_replaceable(ingest, overwrite)

    with session.session(config, workspace, projection, session.first_urls(catalog, ingest), console) as driver:
        workspace.check_replaceable(overwrite)  # another run may have finished meanwhile
        if ingest:
            study = plan_study(config, session.ingested(ingest, config, driver, overwrite, console))
        draft, reusable = _compute(study, earlier, driver, workspace, signature)
        session.check_unchanged(found, config)
        workspace.publish(draft)
        for key in workspace.parts.keys() - reusable:
            workspace.parts.remove(key)
    return _reported(config.output, redraw=True)


def _compute(
    study: Study, earlier: xr.DataTree | None, driver: Driver, workspace: Workspace, signature: str
) -> tuple[str, set[str]]:
    """Gives the finished draft, and the checkpoints that a study of another config could reuse."""
    parts = workspace.parts
    survey, survey_key = session.surveyed(study, driver, parts)
    firsts = study.layout.first_tiles
    roots, shares, reusable = [], [], {survey_key}
    for branch in study.branches:
        given = {
            extent: {
                name: known(parts, digest(name, *(s.identity for s in m.steps), m.mean.tobytes()), m)
                for name, m in own.items()
            }
            for extent, own in stored_fit.given_models(earlier, branch).items()
        }
        shares.append(quotas(survey.usable_by_tile[:, study.columns_of(branch)], firsts, branch, study.preprocessing))
        root, fits = branch_graph(study, branch, survey, shares[-1], given)
        roots.append(root)
        reusable |= {task.key for task in (root, *fits)}
    outcomes = driver.run(parts, roots)

    draft = workspace.draft("result")
    locations.remove(draft)
    stores.finish(draft, "result", result_groups(study, survey, outcomes, shares, driver.progress.stages, signature))
    return draft, reusable


def _reported(output: str, redraw: bool) -> xr.DataTree:
    result = open_result(output)
    if redraw:
        with session.disk_errors():
            write_report(result, output)
    return result


def ingest_only(config: Config, overwrite: bool, dry_run: bool, console: Console) -> str:
    """Returns where the corpus is read from."""
    catalog, ingest = session.open_sources(session.find_sources(config), config)
    projection = project(plan_study(config, catalog), ingest)
    console.print(str(projection))
    if ingest and dry_run:
        check_readable(catalog, config.corpus)
    elif ingest:
        session.check_corpus_replaceable(ingest, overwrite)
        with session.session(
            config, None, projection.of_ingest(), session.first_urls(catalog, ingest), console
        ) as driver:
            catalog = session.ingested(ingest, config, driver, overwrite, console)
    session.report_skipped(catalog, console)
    return catalog.items[0].source.url
