"""What every command that computes has in common: a claimed output, a checked cluster, an ingested corpus."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from rich.console import Console
from threadpoolctl import threadpool_limits

from rgdask.cluster import connect
from rgdask.cluster.driver import Driver
from rgdask.cluster.progress import Progress
from rgdask.config import Config
from rgdask.corpus.discover import Found, discover
from rgdask.corpus.ingest import Ingest, without
from rgdask.corpus.items import Catalog
from rgdask.corpus.resolve import check_readable, current_corpus, resolve, signature_of, with_causes
from rgdask.corpus.survey import Survey, survey_task
from rgdask.errors import InputError, RunError
from rgdask.report.terminal import say
from rgdask.storage import locations, stores
from rgdask.storage.parts import Parts, code_version, digest
from rgdask.storage.workspace import Workspace
from rgdask.study.plan import Study
from rgdask.study.projection import Projection

_DECODED_BEFORE_REFUSING = 2**30


def console_for(quiet: bool, stderr: bool = True) -> Console:
    """Markup is off: file names are text."""
    return Console(stderr=stderr, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


def find_sources(config: Config) -> Found:
    output, store = config.output, str(config.corpus.store)
    for url in (*config.corpus.source, output, store):
        locations.check_reachable(url)
    ours = [output, store, locations.beside(output, ".figures")]
    found = discover(config.corpus.kind, config.corpus.source, ours, config.corpus.variable)
    written = {"output": output} if found.in_place else {"output": output, "corpus.store": store}
    read = [*config.corpus.source, *filter(None, [config.model])]
    stores_read = [file.url for file in found.files if file.is_store]
    for key, url in written.items():
        if any(locations.contains(url, source) for source in read) or any(
            locations.contains(s, url) for s in stores_read
        ):
            raise InputError(f"{key}: {url} overlaps what the study reads, which is never written. Choose another path")
    if not found.in_place and (locations.contains(output, store) or locations.contains(store, output)):
        raise InputError("corpus.store and output overlap. Give each a path of its own")
    return found


def open_sources(found: Found, config: Config) -> tuple[Catalog, Ingest | None]:
    """The corpus, and the ingest that it still needs, if any."""
    corpus = resolve(found, config.corpus)
    catalog, ingest = (corpus.catalog, corpus) if isinstance(corpus, Ingest) else (corpus, None)
    # Files with sound headers may yet fail to decode. Wait for those, and name all at once.
    if not (ingest and catalog.items and ingest.length <= _DECODED_BEFORE_REFUSING):
        check_readable(catalog, config.corpus)
    return catalog, ingest


def check_memory(config: Config, projection: Projection) -> None:
    """Before anything starts, where the workers will be our own."""
    if not (config.cluster.address or config.cluster.jobqueue or connect.current_client()):
        projection.check_fits(connect.local_size(config.cluster, projection.bytes_per_worker)[1])


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(
            f"the disk is full ({error.strerror}). Finished work is kept: make room, and run the same command to go on"
        ) from None


@contextmanager
def session(
    config: Config, workspace: Workspace | None, projection: Projection, needed: list[str], console: Console
) -> Iterator[Driver]:
    """`needed` are the URLs that the workers must see, beside the workspace."""
    with (
        disk_errors(),
        workspace.claimed() if workspace else nullcontext(),
        threadpool_limits(1),
        connect.connected(config.cluster, projection.bytes_per_worker) as client,
    ):
        connect.check_cluster(client, [workspace.note, *needed] if workspace else needed)
        projection.check_fits(connect.memory_per_thread(client))
        with Progress(console, projection.seconds) as progress:
            yield Driver(client, progress, connect.patience(config.cluster), [workspace.lock] if workspace else [])


def first_urls(catalog: Catalog, ingest: Ingest | None) -> list[str]:
    if not ingest:
        return [catalog.items[0].source.url]
    return [] if catalog.synthetic else [ingest.entries[0].url, ingest.entries[-1].url]


def _write_corpus(ingest: Ingest, config: Config, driver: Driver, workspace: Workspace) -> Catalog:
    draft = workspace.begin(digest(ingest.signature, code_version()))
    connect.check_cluster(driver.client, [workspace.note])
    if scan := ingest.scan_task():
        ingest = ingest.scanned(*driver.run(workspace.parts, [scan]))
    if not ingest.entries:
        check_readable(ingest.catalog, config.corpus)
    draft += f"-{digest([(entry.name, entry.header) for entry in ingest.entries])}"  # chunks hold for one layout alone
    stores.create_arrays(draft, ingest.arrays())
    (failures,) = driver.run(workspace.parts, [ingest.task(draft, workspace.parts)])
    catalog = without(ingest.catalog, {file: causes[0] for file, causes in failures.items()})
    check_readable(catalog, config.corpus)
    stores.finish(draft, "corpus", {"": ingest.table(failures)}, ingest.arrays())
    workspace.publish(draft)
    return catalog


def check_corpus_replaceable(ingest: Ingest, overwrite: bool) -> None:
    """Nothing is lost with a corpus of these very files in an earlier format, which knew less of them."""
    workspace = Workspace(ingest.url, "corpus")
    workspace.check_replaceable(overwrite or workspace.finished(ingest.signature))


def ingested(ingest: Ingest, config: Config, driver: Driver, overwrite: bool, console: Console) -> Catalog:
    """Studies that share a store may start together: one ingests, and the others wait and use its corpus."""
    workspace = Workspace(ingest.url, "corpus")
    with workspace.claimed(lambda: say(console, f"Waiting for another run, which is writing {ingest.url}")):
        if catalog := current_corpus(ingest.found, config.corpus):
            check_readable(catalog, config.corpus)
        else:
            check_corpus_replaceable(ingest, overwrite)
            catalog = _write_corpus(ingest, config, replace(driver, locks=[*driver.locks, workspace.lock]), workspace)
        workspace.clear()
    return catalog


def report_skipped(catalog: Catalog, console: Console) -> None:
    if catalog.unreadable:
        say(console, f"Skipped {len(catalog.unreadable):,} unreadable file(s):", *with_causes(catalog.unreadable))


def check_unchanged(found: Found, config: Config) -> None:
    """Arrays are read in place, pass after pass, and numbers from two states of one would belong to neither."""
    if found.in_place and signature_of(find_sources(config), config.corpus) != signature_of(found, config.corpus):
        raise RunError("corpus.source changed while it was being read. Run again once nothing writes to it")


def surveyed(study: Study, driver: Driver, parts: Parts) -> tuple[Survey, str]:
    task = survey_task(study.key, study.layout, study.preprocessing, study.cuts)
    return Survey.of(driver.run(parts, [task])[0], study.layout, study.preprocessing), task.key
