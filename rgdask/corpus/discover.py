"""From what the user gave as `corpus.source` to a table of files and stores."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from rgdask.corpus.arrays import chunk_names
from rgdask.corpus.columns import Columns, texts
from rgdask.corpus.kinds import Kind
from rgdask.corpus.limits import MOST_ITEMS
from rgdask.corpus.readers import suffix
from rgdask.corpus.readers.base import CAMERA_RAW, RAW_IS_NOT_READ
from rgdask.corpus.walking import BROKEN_LINK, File, is_hidden, stamp, walk
from rgdask.errors import InputError, listed, printable
from rgdask.storage import locations
from rgdask.storage.digests import digest
from rgdask.storage.workspace import restored

SAMPLE = "sample"


@dataclass(frozen=True)
class Found:
    table: Columns  # the fields of `File`
    in_place: bool = False  # all are arrays to be read in place; otherwise all are to be decoded
    passed_over: int = 0
    synthetic: bool = False

    def files(self, rows: np.ndarray | slice = slice(None)) -> Iterator[File]:
        return (replace(file, url=unpacked(file.url)) for file in self.table.take(rows).rows(File))

    @property
    def first(self) -> File:
        return next(self.files(slice(1)))


def packed(url: str) -> str:
    """A path need not be valid Unicode, and a column of text must be."""
    return url.encode(errors="surrogateescape").decode("latin-1")


def unpacked(url: str) -> str:
    return url.encode("latin-1").decode(errors="surrogateescape")


def absolute_sources(sources: list[str]) -> list[str]:
    return sources if sources == [SAMPLE] else [locations.absolute(source) for source in sources]


def discover(kind: Kind, sources: list[str], ours: list[str], variable: str | None = None) -> Found:
    """`ours` are the places that the run writes, which may lie inside a source folder."""
    if sources == [SAMPLE]:
        files = [File(url, os.path.basename(url), own) for url, own in kind.sample_files()]
        table = Columns.of_rows(_row(file, kind) | {"name": file.name} for file in files)
        return Found(table, synthetic=not os.path.isabs(files[0].url))
    table = _named(kind, sources, ours)
    named_sources = {packed(source) for source in sources}
    given = np.array([url in named_sources for (url,) in table.tuples("url")])
    visible = given | np.array([not is_hidden(name) for (name,) in table.tuples("name")])
    decodable, arrays = visible & table["decodable"], visible & table["is_array"]
    if (arrays | (decodable & ~table["is_table"])).any():
        decodable &= given | ~table["is_table"]
    if decodable.any() and (arrays & (given | kind.columns_are_variables)).any():
        raise InputError("corpus.source: arrays are read in place and files are ingested. Give one sort, not both")
    if not (chosen := decodable if decodable.any() else arrays).any():
        raise InputError(f"corpus.source: no {kind.name} found at {listed(sources)}, only hidden files")
    once = _once_each(table.take(chosen | (visible & table["unmounted"])))
    if len(once) > MOST_ITEMS:
        raise InputError(f"corpus.source: it holds {len(once):,} files, and the limit is {MOST_ITEMS:,}")
    _, firsts, counts = np.unique(once.hashes("name"), return_index=True, return_counts=True)
    if len(alike := once["name"][firsts[counts > 1]]):
        raise InputError(f"corpus.source: several files would be named {listed(alike)}. Rename them")
    found = Found(once, not decodable.any(), len(np.unique(table.hashes("url"))) - len(once))
    if not found.in_place:
        return found
    return replace(found, table=once.assign(stamp=texts(_stamp_of(file, kind, variable) for file in found.files())))


def _named(kind: Kind, sources: list[str], ours: list[str]) -> Columns:
    """Every file at the sources, whatever it holds."""
    roots, tables, real = [], [], [locations.real(url) for url in ours]
    for at, source in enumerate(sources):
        root, files = walk(restored(source) if source.endswith(".zarr") else source, real)
        table = Columns.of_rows(_row(file, kind) for file in files).assign(source=at)
        if not (len(table) and (table["decodable"] | table["is_array"]).any()):
            suffixes = Counter(suffix(unpacked(url)) for (url,) in (table.tuples("url") if len(table) else ()))
            others = f" It holds {listed(name for name, _ in suffixes.most_common())}." if suffixes else ""
            if suffixes.keys() & CAMERA_RAW:
                raise InputError(f"corpus.source: {source} holds camera raw files, {RAW_IS_NOT_READ}")
            raise InputError(
                f"corpus.source: no {kind.name} found at {source}.{others} "
                f"The readable files are {', '.join(filter(lambda key: key[0] == '.', kind.readers))}, "
                ".npy and Zarr stores"
            )
        roots.append(root)
        tables.append(table)
    # With several sources, names start where their paths part, so that equal file names stay apart.
    common = posixpath.commonprefix([root.rstrip("/") + "/" for root in roots]).rpartition("/")[0] + "/"
    table = Columns.joined(tables)
    return table.assign(name=texts(_name(unpacked(url), common) for (url,) in table.tuples("url")))


def _row(file: File, kind: Kind) -> dict[str, Any]:
    ending = suffix(file.url)
    return {
        "url": packed(file.url),
        "identity": bytes.fromhex(digest(file.identity)),
        **{name: getattr(file, name) for name in ("stamp", "is_store", "problem", "state", "detours")},
        "decodable": ending in kind.readers and not file.is_store,
        "is_table": ending in kind.table_readers,
        "is_array": file.is_store or ending == ".npy",
        "unmounted": file.problem == BROKEN_LINK and not ending,  # it may have led to a disk of them
    }


def _once_each(table: Columns) -> Columns:
    """In the order of their paths, and each by the most direct."""
    by_path = np.argsort(table["url"], kind="stable")
    preferred = by_path[np.lexsort([table["detours"][by_path], table["source"][by_path]])]
    kept = np.zeros(len(table), bool)
    kept[preferred[np.unique(table["identity"][preferred], return_index=True)[1]]] = True
    return table.only(["url", "name", "stamp", "is_store", "problem", "state"]).take(by_path[kept[by_path]])


def _stamp_of(file: File, kind: Kind, variable: str | None) -> str:
    """A store that cannot be listed is asked for each chunk of the array."""
    if file.stamp:
        return file.stamp
    try:
        urls = [f"{file.url}/{name}" for name in chunk_names(file.url, kind, variable)]
    except ValueError:  # reported when it is opened
        return ""
    return digest([stamp(info or {}) for info in locations.each(locations.info, urls)])


def _name(url: str, common: str) -> str:
    name = url.removeprefix(common)
    return printable(unquote(name) if locations.is_http(url) else name)
