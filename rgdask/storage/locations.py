"""Local paths and fsspec URLs, as plain strings that mean the same on every worker.

A path is never a pattern. fsspec's `rm`, `copy` and `cat` expand brackets and stars, so none of them is used.
"""

import errno
import os
import re
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar
from urllib.request import url2pathname

import fsspec
from fsspec import AbstractFileSystem

from rgdask.errors import InputError, cause_of
from rgdask.storage.retries import is_local, retrying

Info = dict[str, Any]
Thing = TypeVar("Thing")
Outcome = TypeVar("Outcome")


def absolute(location: str | os.PathLike[str]) -> str:
    """With forward slashes on every platform."""
    url = os.fspath(location)
    if file_url := re.fullmatch(r"file://(?:localhost(?=/))?(.*)", url, re.DOTALL | re.IGNORECASE):
        url = url2pathname(file_url[1])
    return os.path.abspath(os.path.expanduser(url)).replace(os.path.sep, "/") if is_local(url) else url.rstrip("/")


def real(url: str) -> str:
    """Where any links lead."""
    return absolute(os.path.realpath(url)) if is_local(url) else url


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def filesystem(url: str) -> tuple[AbstractFileSystem, str]:
    """Credentials come from each process's own environment, and so never travel in a task."""
    if is_local(url):
        return fsspec.filesystem("file", auto_mkdir=True), url
    try:
        return fsspec.core.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        remedy = ". Install rgdask with its s3 extra" if url.startswith("s3") else ""
        raise InputError(f"cannot open {url}: {error}{remedy}") from None


def check_reachable(url: str) -> None:
    """So that a missing credential or a wrong endpoint is one message, before anything else is tried."""
    if is_local(url):
        return
    fs, path = filesystem(url)
    try:
        _remote_info(fs, path)
    except FileNotFoundError:
        pass
    except Exception as error:  # each remote filesystem has errors of its own
        hint = "" if is_http(url) else ". Credentials and endpoints come from the environment"
        raise InputError(f"cannot reach {url}: {cause_of(error)}{hint}") from None


def serves_ranges(url: str) -> bool:
    """Return whether a web server gives a part of a file when it is asked for one. Many give the whole."""
    fs, path = filesystem(url)

    def second_byte_on() -> bytes:
        with fs.open(path, block_size=0, headers={"Range": "bytes=1-1"}) as stream:
            return bytes(stream.read(2))

    return len(retrying(url, second_byte_on)()) == 1


def beside(store: str, ending: str) -> str:
    """results/images.zarr -> results/images<ending>"""
    return store.removesuffix(".zarr") + ending


def contains(outer: str, inner: str) -> bool:
    outer, inner = (
        os.path.normcase(real(url)).replace(os.path.sep, "/") if is_local(url) else url for url in (outer, inner)
    )
    return (inner + "/").startswith(outer.rstrip("/") + "/")


def each(function: Callable[[Thing], Outcome], things: Iterable[Thing]) -> list[Outcome]:
    """Concurrently, for work that waits on storage."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(function, things))


def info(url: str) -> Info | None:
    """fsspec's facts about what is there or is linked to, or None. `type` is file, directory or other."""
    try:
        return retrying(url, _local_info)(url) if is_local(url) else retrying(url, _remote_info)(*filesystem(url))
    except (FileNotFoundError, NotADirectoryError):
        return None


def _local_info(path: str) -> Info:
    try:
        facts = os.stat(path)
    except OSError as error:
        if error.errno == errno.ELOOP:
            return {"type": "other"}
        raise
    return {
        "type": "directory" if stat.S_ISDIR(facts.st_mode) else "file" if stat.S_ISREG(facts.st_mode) else "other",
        "size": facts.st_size,
        "mtime": facts.st_mtime,
        "created": facts.st_ctime,  # the last change to the inode, which a copy that keeps times cannot fake
        "identity": (facts.st_dev, facts.st_ino) if facts.st_ino else real(path),
        "readable": os.access(path, os.R_OK),
    }


def _remote_info(fs: AbstractFileSystem, path: str) -> Info:
    try:
        return dict(fs.info(path))
    except FileNotFoundError as error:
        # Over HTTP any failure comes as "not found", with the truth as its cause.
        if is_http(path) and error.__cause__ and getattr(error.__cause__, "status", 500) not in (403, 404, 410):
            raise error.__cause__ from None
        raise


def exists(url: str) -> bool:
    return info(url) is not None


class _LocalListing(Mapping[str, Info | None]):
    """Asks about each file when it is its turn, since a folder may hold millions."""

    def __init__(self, url: str) -> None:
        self._url, self._names = url, retrying(url, os.listdir)(url)

    def __getitem__(self, name: str) -> Info | None:
        return info(f"{self._url}/{name}")

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def listing(url: str) -> Mapping[str, Info | None]:
    """What a folder holds, by name, with None for a broken link."""
    if is_local(url):
        return _LocalListing(url)
    fs, path = filesystem(url)
    found = retrying(url, fs.ls)(path, detail=True)
    inside = {entry["name"].rstrip("/").removeprefix(path): entry for entry in found}
    named = {name[1:]: entry for name, entry in inside.items() if name.startswith("/") and "/" not in name[1:]}
    if is_http(url):  # a page of links gives neither sizes nor times
        files = [name for name, entry in named.items() if entry["type"] == "file"]
        named |= dict(zip(files, each(lambda name: info(f"{url}/{name}"), files), strict=True))
    return named


def entries(url: str) -> list[str]:
    """The names in a folder; for a file, its own."""
    if (found := info(url)) is None or found["type"] != "directory":
        return [] if found is None else [url.rpartition("/")[2]]
    try:
        return list(listing(url))
    except FileNotFoundError:
        return []


def files_below(url: str) -> dict[str, Info]:
    """By their paths from `url`. Links are not followed."""
    fs, path = filesystem(url)
    found = retrying(url, fs.find)(path, detail=True)
    return {name.removeprefix(f"{path}/"): own for name, own in found.items() if name.startswith(f"{path}/")}


def read(url: str) -> bytes | None:
    fs, path = filesystem(url)
    if is_local(url) and os.path.exists(path) and not os.path.isfile(path):  # a FIFO would block for ever
        raise InputError(f"{url} is not a regular file. Move it")
    try:
        return bytes(retrying(url, fs.cat_file)(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(url: str, pieces: Iterable[bytes | memoryview]) -> None:
    """The file appears whole or not at all."""
    write_from(url, list(pieces).copy)


def write_from(url: str, pieces: Callable[[], Iterable[bytes | memoryview]]) -> None:
    """The same, for pieces that are made as they are written, and made again if the storage fails."""
    if is_local(url):
        retrying(url, _write_local)(real(url), pieces)
    else:
        fs, path = filesystem(url)
        retrying(url, fs.pipe_file)(path, b"".join(pieces()))


def _write_local(path: str, pieces: Callable[[], Iterable[bytes | memoryview]]) -> None:
    partial = f"{path}.{uuid.uuid4().hex}.partial"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        with open(partial, "wb") as file:
            file.writelines(pieces())
        os.replace(partial, path)
    finally:
        _remove_local(partial)


def write_many(contents: Mapping[str, bytes]) -> None:
    each(lambda url: write(url, [contents[url]]), contents)


def copy(source: str, target: str) -> None:
    """One file, within one filesystem."""
    fs, path = filesystem(source)
    retrying(source, fs.cp_file)(path, filesystem(target)[1])


def remove(url: str) -> None:
    """A file, a link or a whole folder, if it is there."""
    if is_local(url):
        retrying(url, _remove_local)(url)
        return
    fs, path = filesystem(url)

    def remove_file(name: str) -> None:
        with suppress(FileNotFoundError):
            retrying(url, fs.rm_file)(name)

    each(remove_file, [name for name in retrying(url, fs.find)(path) if f"{name}/".startswith(f"{path}/")])


def _remove_local(path: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)


def flush(path: str) -> None:
    """Have a local file, or a folder's list of names, reach the disk."""
    if os.name == "posix" or not os.path.isdir(path):  # Windows opens no folder
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
