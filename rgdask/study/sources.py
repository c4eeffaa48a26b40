"""From a config to the catalogue of its corpus, by way of an ingest where that is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from rich.console import Console

from rgdask.config import Config
from rgdask.corpus.catalog import Catalog
from rgdask.corpus.columns import Columns
from rgdask.corpus.discover import Found, discover, unpacked
from rgdask.corpus.ingest import Ingest
from rgdask.corpus.ragged import readable
from rgdask.corpus.resolve import check_readable, resolve, signature_of, with_causes
from rgdask.errors import InputError, RunError
from rgdask.report.terminal import say
from rgdask.runtime.checkpoints import Checkpoints
from rgdask.runtime.executors import Needs
from rgdask.runtime.keys import key_of
from rgdask.runtime.resumable import Resumable
from rgdask.storage import locations, stores
from rgdask.storage.workspace import Workspace

_DECODED_BEFORE_REFUSING = 2**30


def find(config: Config, further_stores: Sequence[str] = ()) -> Found:
    output, store = config.output, str(config.corpus.store)
    for url in (*config.corpus.source, output, store):
        locations.check_reachable(url)
    ours = [output, store, *(locations.beside(output, own) for own in (".figures", ".tables"))]
    ours += filter(None, [config.corpus.metadata, *further_stores])
    found = discover(config.corpus.kind, config.corpus.source, ours, config.corpus.variable)
    written = {"output": output} if found.in_place else {"output": output, "corpus.store": store}
    read = [*config.corpus.source, *filter(None, [config.model])]
    stores_read = [file.url for file in found.files(found.table["is_store"])]
    for key, url in written.items():
        if any(locations.contains(url, own) for own in read) or any(
            locations.contains(own, url) for own in stores_read
        ):
            raise InputError(f"{key}: {url} overlaps what the study reads, which is never written. Choose another path")
    if not found.in_place and (locations.contains(output, store) or locations.contains(store, output)):
        raise InputError("corpus.store and output overlap. Give each a path of its own")
    return found


def check_unchanged(found: Found, config: Config) -> None:
    """Arrays are read in place, pass after pass, and numbers from two states of one would belong to neither."""
    if found.in_place and signature_of(find(config), config.corpus) != signature_of(found, config.corpus):
        raise RunError("corpus.source changed while it was being read. Run again once nothing writes to it")


@dataclass
class Sources:
    """Until an `ingest` is written, the catalogue is what the files' headers tell."""

    config: Config
    found: Found
    names: Columns | None  # of an earlier study's items, in place of those that `corpus.limit` draws
    catalog: Catalog
    ingest: Ingest | None
    store_seen: object  # the store's root when this was planned

    @classmethod
    def open(cls, found: Found, config: Config, names: Columns | None = None) -> "Sources":
        seen = None if found.in_place else stores.root_of(str(config.corpus.store)).get("attributes")
        corpus = resolve(found, config.corpus, config.seed, names)
        catalog, ingest = (corpus.catalog, corpus) if isinstance(corpus, Ingest) else (corpus, None)
        sources = cls(config, found, names, catalog, ingest, seen)
        # Files with sound headers may yet fail to decode. Wait for those, and name all at once.
        if not (ingest and len(catalog.items) and ingest.length <= _DECODED_BEFORE_REFUSING):
            sources.check_readable()
        return sources

    def check_readable(self) -> None:
        check_readable(self.catalog.items, self.catalog.unreadable, self.config.corpus)

    def check_replaceable(self, overwrite: bool) -> None:
        """Nothing is lost with a corpus of these very files that holds fewer of them, or is of an earlier format."""
        if self.ingest:
            workspace = Workspace(self.ingest.url, "corpus")
            workspace.check_replaceable(overwrite or workspace.finished(self.ingest.signature))

    def first_urls(self) -> list[str]:
        """Some of what the workers must see."""
        if not self.ingest:
            return [self.catalog.url]
        decoded = np.flatnonzero(self.ingest.to_decode)
        urls = self.ingest.entries["url"][np.append(decoded[:1], decoded[-1:])]
        return [] if self.catalog.synthetic else [unpacked(url) for url in urls]

    def write(self, runner: Resumable, overwrite: bool, console: Console) -> None:
        """Studies that share a store may start together: one ingests, and the others wait and use its corpus."""
        assert self.ingest
        url = self.ingest.url
        workspace = Workspace(url, "corpus")
        with workspace.claimed(lambda: say(console, f"Waiting for another run, which is writing {url}")):
            runner.progress.checks.append(workspace.lock.check)
            if stores.root_of(url).get("attributes") != self.store_seen:
                self._look_again()
            while self.ingest:  # under `corpus.limit`, a file that fails to decode has another drawn
                self.check_replaceable(overwrite)
                self._write(replace(runner, checkpoints=Checkpoints(workspace.parts), used=set()), workspace, console)
                self._look_again()
            runner.progress.checks.remove(workspace.lock.check)
            workspace.clear()

    def _look_again(self) -> None:
        self.ingest, self.catalog = None, replace(self.catalog, items=Columns(0))  # let go of the old tables first
        vars(self).update(vars(self.open(self.found, self.config, self.names)))

    def _write(self, runner: Resumable, workspace: Workspace, console: Console) -> None:
        assert self.ingest
        draft = workspace.begin(key_of(self.ingest.signature))
        runner = replace(runner, needs=Needs([workspace.note, *self.first_urls()]))
        ingest = runner.repairing(lambda: self.ingest.scanned(runner))  # type: ignore[union-attr]
        if not len(ingest.entries):
            check_readable(ingest.entries, ingest.unreadable, self.config.corpus)
        draft += f"-{ingest.edition}"  # chunks hold for one layout alone
        unreadable = runner.repairing(lambda: ingest.write(draft, runner))
        if not (self.config.corpus.limit and self.config.corpus.unreadable == "skip"):
            check_readable(readable(ingest.laid_out, unreadable), unreadable, self.config.corpus)
        ingest.finish(draft, unreadable)
        workspace.publish(draft)
        if kept := int(np.count_nonzero(~ingest.to_decode)):
            say(console, f"Kept {kept:,} item(s) of the corpus, and ingested {len(ingest.entries) - kept:,}.")

    def report_skipped(self, console: Console) -> None:
        if unreadable := self.catalog.unreadable:
            say(console, f"Skipped {len(unreadable):,} unreadable file(s):", *with_causes(unreadable))
