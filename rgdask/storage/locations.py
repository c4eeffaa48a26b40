"""Local paths and fsspec URLs, as plain strings that mean the same on every worker."""

import os
import uuid
from collections.abc import Iterable, Mapping

import fsspec
from fsspec import AbstractFileSystem

from rgdask.errors import InputError


def is_local(url: str) -> bool:
    return "://" not in url


def absolute(location: str | os.PathLike[str]) -> str:
    url = os.fspath(location).removeprefix("file://")
    return os.path.abspath(os.path.expanduser(url)) if is_local(url) else url.rstrip("/")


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
        fs.info(path)
    except FileNotFoundError:
        pass
    except Exception as error:  # each remote filesystem has errors of its own
        raise InputError(f"cannot reach {url}: {error}. Credentials and endpoints come from the environment") from None


def beside(store: str, ending: str) -> str:
    """results/images.zarr -> results/images<ending>"""
    return store.removesuffix(".zarr") + ending


def contains(outer: str, inner: str) -> bool:
    outer, inner = (os.path.realpath(url) if is_local(url) else url for url in (outer, inner))
    return (inner + "/").startswith(outer.rstrip("/") + "/")


def exists(url: str) -> bool:
    fs, path = filesystem(url)
    return bool(fs.exists(path))


def entries(url: str) -> list[str]:
    """The names in a folder; for a file, its own."""
    fs, path = filesystem(url)
    try:
        return [name.rstrip("/").rpartition("/")[2] for name in fs.ls(path, detail=False)]
    except FileNotFoundError:
        return []


def read(url: str) -> bytes | None:
    fs, path = filesystem(url)
    try:
        return bytes(fs.cat_file(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(url: str, pieces: Iterable[bytes | memoryview]) -> None:
    """The file appears whole or not at all."""
    fs, path = filesystem(url)
    if not is_local(url):
        fs.pipe_file(path, b"".join(pieces))
        return
    partial = f"{path}.{uuid.uuid4().hex}.partial"
    try:
        with fs.open(partial, "wb") as file:
            for piece in pieces:
                file.write(piece)
        os.replace(partial, path)
    finally:
        remove(partial)


def write_many(contents: Mapping[str, bytes]) -> None:
    """Concurrently where the filesystem is remote. For drafts: a kill may leave a file cut short."""
    if contents:
        filesystem(next(iter(contents)))[0].pipe(dict(contents))


def remove(url: str) -> None:
    fs, path = filesystem(url)
    if fs.exists(path):  # rm would take brackets in a remote path for a pattern
        fs.rm(path if is_local(url) else fs.find(path), recursive=is_local(url))
