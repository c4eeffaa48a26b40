"""Finding the files and Zarr stores in a folder or under a pattern, through links and without going round in them."""

import glob
import heapq
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from itertools import chain, islice

from rgdask.errors import InputError
from rgdask.storage import locations, stores
from rgdask.storage.digests import digest, digest_of_file
from rgdask.storage.locations import Info
from rgdask.storage.reading import opened
from rgdask.storage.workspace import WORK_NOTE

MOST_DEPTH = 100
BROKEN_LINK = "it is a link that leads nowhere"
_ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")
_LEFT_BY_US = (".zarr.work", ".rgdask-previous", ".rgdask-incoming")


@dataclass(frozen=True, slots=True)
class File:
    url: str
    name: str  # the path below the source folder
    stamp: str  # changes when the content may have
    is_store: bool = False
    identity: object = None  # equal for all the links to one file
    problem: str = ""  # why it cannot be read, where its listing says so
    state: str = ""  # of a corpus store's own files, which its stamp leaves out
    detours: int = 0  # of several paths to one file, that with the fewest names it


def is_hidden(name: str) -> bool:
    """Return whether a path is hidden, or is what a writer of tables leaves beside its parts, such as _temporary."""
    parts = name.split("/")
    if name.lower().endswith(".parquet") and any(folder.startswith("_") for folder in parts[:-1]):
        return True
    return any(part.startswith(".") or part in ("__MACOSX", "_temporary") for part in parts)


def walk(source: str, ours: Collection[str]) -> tuple[str, Iterator[File]]:
    """The folder that names start from, and the files, one at a time.

    A path that exists is never taken for a pattern. `ours` are passed over.
    """
    if locations.is_http(source) and any(locations.exists(f"{source}/{mark}") for mark in _ZARR_MARKS):
        return source.rpartition("/")[0], iter([_store(source, None)])
    root, pattern = source, list[str]()
    while (info := locations.info(root)) is None and glob.has_magic(root):
        root, _, part = root.rpartition("/")
        pattern.insert(0, part)
    if info is None:
        raise InputError(f"corpus.source: no files found at {source}. Check the path")
    is_folder = info["type"] == "directory" or (locations.is_http(root) and bool(pattern))
    files = _below(root, {**info, "type": "directory"} if is_folder else info, tuple(pattern), ours)
    if not (first := list(islice(files, 1))) and pattern:
        raise InputError(f"corpus.source: no files found at {source}. Check the path")
    return (source.rpartition("/")[0] if first and first[0].url == source else root), chain(first, files)


@dataclass(frozen=True, order=True, slots=True)
class _Visit:
    """Visible paths come before hidden ones, and direct ones before links, so that they name what both reach."""

    hidden: bool
    links: int
    url: str
    pattern: tuple[str, ...]  # what is still to be matched below
    named: bool  # by the source or its pattern, and not only found in a folder
    info: Info = field(compare=False)

    @property
    def detours(self) -> int:
        return self.links + self.hidden * (MOST_DEPTH + 2)

    @property
    def identity(self) -> object:
        return self.info.get("identity", self.url)

    def file(self) -> File:
        info = self.info
        if locations.is_http(self.url) and not any(map(info.get, ("size", "ETag", "Last-Modified"))):
            with opened(self.url) as file:  # the server says nothing that would show a change
                info = {"ETag": digest_of_file(file)}
        return File(self.url, "", stamp(info), False, self.identity, _problem(self.info), detours=self.detours)


def _below(root: str, info: Info, pattern: tuple[str, ...], ours: Collection[str]) -> Iterator[File]:
    folders, seen = [_Visit(False, 0, root, pattern, True, info)], set()
    if info["type"] != "directory":
        yield from [] if pattern else [folders[0].file()]
        return
    names_of_ours = {url.rpartition("/")[2] for url in ours}  # which spares following every file's links
    while folders:
        visit = heapq.heappop(folders)
        url, pattern = visit.url, visit.pattern
        if (visit.identity, pattern) in seen or (url != root and _is_ours(url, ours)):
            continue
        seen.add((visit.identity, pattern))
        _check_depth(root, url)
        listing = locations.listing(url)
        if not pattern and any(mark in listing for mark in _ZARR_MARKS):
            if visit.named or not stores.written_by_us(url):
                yield replace(_store(url, visit.identity), detours=visit.detours)
            continue
        if url != root and _is_left_by_a_study(url, listing):
            continue
        for name, own in listing.items():
            inner = f"{url}/{name}"
            hidden = visit.hidden or is_hidden(name)
            links = visit.links + (locations.is_local(url) and os.path.islink(inner))
            for rest in _remaining(pattern, name):
                found = _Visit(hidden, links, inner, rest, bool(pattern), own or {"type": BROKEN_LINK})
                if found.info["type"] == "directory":
                    heapq.heappush(folders, found)
                elif not rest and not (name in names_of_ours and locations.real(inner) in ours):
                    yield found.file()


def _is_ours(url: str, ours: Collection[str]) -> bool:
    return url.endswith(_LEFT_BY_US) or locations.real(url) in ours


def _is_left_by_a_study(url: str, listing: Collection[str]) -> bool:
    """Return whether a folder holds any study's tables, checkpoints or saved arrays."""
    if url.endswith(".tables") and "README.txt" in listing:
        return b"written by rgdask" in (locations.read(f"{url}/README.txt") or b"")
    return WORK_NOTE in listing or (url.endswith(".arrays") and any(name.endswith(".saved") for name in listing))


def _problem(info: Info) -> str:
    if info["type"] == BROKEN_LINK:
        return BROKEN_LINK
    return "" if info.get("readable", True) else "permission to read it is denied"


def _remaining(pattern: tuple[str, ...], name: str) -> list[tuple[str, ...]]:
    """What is left of the pattern after this name, in each way that it can match."""
    if not pattern:
        return [()]
    if name.startswith(".") and not pattern[0].startswith("."):
        return []
    if pattern[0] == "**":
        return [pattern, *_remaining(pattern[1:], name)] if pattern[1:] else [()]
    return [pattern[1:]] if name == pattern[0] or fnmatch(name, pattern[0]) else []


def _check_depth(root: str, url: str) -> None:
    if url.count("/") - root.count("/") > MOST_DEPTH:
        raise InputError(f"corpus.source: the folders in {root} are over {MOST_DEPTH} deep, the limit")


def _store(url: str, identity: object) -> File:
    state = ""  # a store that cannot be listed is stamped once its array is chosen
    if not locations.is_http(url):
        inside = _local_files(url, url, set()) if locations.is_local(url) else locations.files_below(url).items()
        state = digest([stamp(own) for _, own in sorted(inside, key=lambda file: file[0])])
    attributes = stores.root_of(url).get("attributes", {})
    if attributes.get("rgdask") == "corpus" and stores.written_by_us(url):  # by its files, so that it can be moved
        return File(url, "", attributes["signature"], True, identity or url, state=state)
    return File(url, "", state, True, identity or url)


def _local_files(store: str, url: str, seen: set[object]) -> Iterator[tuple[str, Info]]:
    _check_depth(store, url)
    for name, own in sorted(locations.listing(url).items()):
        if own is None or own["type"] == "other":
            raise InputError(f"corpus.source: {url}/{name} is a broken link, or not a regular file")
        if own["type"] == "file":
            yield f"{url}/{name}", own
            continue
        if os.path.islink(f"{url}/{name}"):
            yield f"{url}/{name}", {"ETag": os.readlink(f"{url}/{name}")}
        if own["identity"] not in seen:
            seen.add(own["identity"])
            yield from _local_files(store, f"{url}/{name}", seen)


def stamp(info: Info) -> str:
    # These count only where they apply, so that the stamps in earlier stores still match.
    more = [info["Last-Modified"]] if "Last-Modified" in info and "ETag" not in info else []
    more += [] if info.get("readable", True) else ["denied"]
    return digest([info.get(key) for key in ("size", "mtime", "created", "ETag", "etag", "generation")] + more)
