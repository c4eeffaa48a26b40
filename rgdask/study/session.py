"""What every command that computes has in common: a claimed output, a checked cluster, an ingested corpus."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from threadpoolctl import threadpool_limits

from rgdask.cluster import connect
from rgdask.cluster.driver import Driver
from rgdask.cluster.progress import Progress
from rgdask.config import Config
from rgdask.corpus.discover import Found, discover
from rgdask.corpus.ingest import Ingest, without
from rgdask.corpus.items import Catalog
from rgdask.corpus.resolve import check_readable, resolve
from rgdask.corpus.survey import Survey, survey_task
from rgdask.errors import InputError, RunError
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
    found = discover(config.corpus.kind, config.corpus.source, [output, store, locations.beside(output, ".figures")])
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
    config: Config, workspace: Workspace, projection: Projection, needed: list[str], console: Console
) -> Iterator[Driver]:
    """`needed` are the URLs that the workers must see, beside the workspace."""
    with (
        disk_errors(),
        workspace.claimed(),
        threadpool_limits(1),
        connect.connected(config.cluster, projection.bytes_per_worker) as client,
    ):
        connect.check_cluster(client, [workspace.note, *needed])
        projection.check_fits(connect.memory_per_thread(client))
        with Progress(console, projection.seconds) as progress:
            yield Driver(client, progress, connect.patience(config.cluster))


def first_urls(catalog: Catalog, ingest: Ingest | None) -> list[str]:
    if not ingest:
        return [catalog.items[0].source.url]
    return [] if catalog.synthetic else [ingest.entries[0].url, ingest.entries[-1].url]


def write_corpus(ingest: Ingest, config: Config, driver: Driver, workspace: Workspace) -> Catalog:
    """`workspace` is the corpus's own, and claimed."""
    draft = workspace.begin(digest(ingest.signature, code_version()))
    connect.check_cluster(driver.client, [workspace.note])
    if scan := ingest.scan_task():
        driver.run(workspace.parts, [scan])
        ingest = ingest.scanned(workspace.parts.load(scan.key))
    if not ingest.entries:
        check_readable(ingest.catalog, config.corpus)
    stores.create_arrays(draft, ingest.arrays())
    task = ingest.task(draft)
    if config.corpus.unreadable == "stop" and workspace.parts.has(task.key) and workspace.parts.load(task.key):
        workspace.parts.remove(task.key)  # the failure may have been the network's
    driver.run(workspace.parts, [task])
    failures = workspace.parts.load(task.key)
    catalog = without(ingest.catalog, {file: causes[0] for file, causes in failures.items()})
    check_readable(catalog, config.corpus)
    stores.finish(draft, "corpus", {"": ingest.table(failures)}, ingest.arrays())
    workspace.publish(draft)
    return catalog


def check_corpus_replaceable(ingest: Ingest, overwrite: bool) -> None:
    """Nothing is lost with a corpus of these very files in an earlier format, which knew less of them."""
    workspace = Workspace(ingest.url, "corpus")
    workspace.check_replaceable(overwrite or workspace.finished(ingest.signature))


def ingested(ingest: Ingest, config: Config, driver: Driver, overwrite: bool) -> Catalog:
    workspace = Workspace(ingest.url, "corpus")
    with workspace.claimed():
        check_corpus_replaceable(ingest, overwrite)
        catalog = write_corpus(ingest, config, driver, workspace)
    locations.remove(workspace.url)
    return catalog


def surveyed(study: Study, driver: Driver, parts: Parts) -> tuple[Survey, str]:
    task = survey_task(study.key, study.layout, study.preprocessing, study.cuts)
    driver.run(parts, [task])
    return Survey.of(parts.load(task.key), study.layout, study.preprocessing), task.key
