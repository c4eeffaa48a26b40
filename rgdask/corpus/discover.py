"""From what the user gave as `corpus.source` to a list of files and stores."""

import glob
import os
import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

from rgdask.corpus.readers import READERS, suffix, synthetic
from rgdask.errors import InputError, listed
from rgdask.storage import locations, stores
from rgdask.storage.parts import digest

SAMPLE = "sample"
_SAMPLE_PHOTOGRAPHS = ["astronaut", "camera", "chelsea", "coffee", "grass", "gravel"]
_ZARR_MARKS = {"zarr.json", ".zgroup", ".zarray"}


@dataclass(frozen=True, slots=True)
class File:
    url: str
    name: str  # the path below the source folder
    stamp: str  # changes when the content may have
    is_store: bool = False


@dataclass(frozen=True)
class Found:
    files: list[File]  # either all to be decoded, or all arrays to be read in place
    passed_over: int = 0
    synthetic: bool = False

    @property
    def in_place(self) -> bool:
        return _is_array(self.files[0])


def _is_array(file: File) -> bool:
    return file.is_store or suffix(file.url) == ".npy"


def absolute_sources(sources: list[str]) -> list[str]:
    return sources if sources == [SAMPLE] else [locations.absolute(source) for source in sources]


def discover(kind: str, sources: list[str], ours: list[str]) -> Found:
    """`ours` are the places that the run writes, which may lie inside a source folder."""
    if sources == [SAMPLE]:
        return _sample(kind)
    by_url: dict[str, File] = {}
    roots = []
    for source in sources:
        root, files = _expand(source, ours)
        if not any(suffix(file.url) in READERS[kind] or _is_array(file) for file in files):
            suffixes = Counter(suffix(file.url) or file.name for file in files)
            others = f" It holds {listed(name for name, _ in suffixes.most_common())}." if files else ""
            raise InputError(
                f"corpus.source: no {kind} found at {source}.{others} "
                f"The readable files are {', '.join(READERS[kind])}, .npy and Zarr stores"
            )
        roots.append(root)
        by_url |= {file.url: file for file in files}
    # With several sources, names start where their paths part, so that equal file names stay apart.
    common = posixpath.commonprefix([root.rstrip("/") + "/" for root in roots]).rpartition("/")[0] + "/"
    files = [replace(by_url[url], name=_printable(url.removeprefix(common))) for url in sorted(by_url)]
    visible = [file for file in files if not _hidden(file.name) or file.url in sources]
    decodable = [file for file in visible if suffix(file.url) in READERS[kind] and not file.is_store]
    arrays = [file for file in visible if _is_array(file)]
    if decodable and any(kind == "vectors" or file.url in sources for file in arrays):
        raise InputError("corpus.source: arrays are read in place and files are ingested. Give one sort, not both")
    if not (chosen := decodable or arrays):
        raise InputError(f"corpus.source: no {kind} found at {listed(sources)}, only hidden files")
    return Found(chosen, len(files) - len(chosen))


def _sample(kind: str) -> Found:
    if kind != "images":
        return Found([File(name, name, "") for name in synthetic.NAMES[kind]], synthetic=True)
    package = find_spec("skimage")
    assert package and package.origin
    paths = [os.path.join(os.path.dirname(package.origin), "data", f"{name}.png") for name in _SAMPLE_PHOTOGRAPHS]
    return Found([File(path, os.path.basename(path), str(os.path.getsize(path))) for path in paths])


def _hidden(name: str) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in name.split("/"))


def _printable(name: str) -> str:
    """Undecodable bytes and control characters are spelled out, so that a name is only ever text."""
    return name if name.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def _expand(source: str, ours: list[str]) -> tuple[str, list[File]]:
    """The folder that names start from, and the files. A path that exists is never taken for a pattern."""
    fs, path = locations.filesystem(source)
    scheme = source.removesuffix(path)
    if fs.exists(path):
        files = list(_walk(source, fs.info(path), ours, set()))
        return (posixpath.dirname(source) if [file.url for file in files] == [source] else source), files
    root = posixpath.dirname(source)
    while not locations.exists(root) and glob.has_magic(root):
        root = posixpath.dirname(root)
    pattern = glob.escape(root.removeprefix(scheme)) + source.removeprefix(root)
    matches = (glob.glob(pattern, recursive=True) if not scheme else fs.glob(pattern)) if glob.has_magic(source) else []
    if not matches:
        raise InputError(f"corpus.source: no files found at {source}. Check the path")
    return root, [file for match in matches for file in _walk(scheme + match, fs.info(match), ours, set())]


def _walk(url: str, info: dict[str, Any], ours: list[str], above: set[str]) -> Iterator[File]:
    fs, path = locations.filesystem(url)
    if info.get("islink") and os.path.exists(path):
        info = fs.info(os.path.realpath(path))
    if info["type"] != "directory":
        yield File(url, "", _stamp(info))
        return
    real = os.path.realpath(path) if locations.is_local(url) else url
    if real in above or (above and (url in ours or url.endswith(".zarr.work"))):
        return
    listing = {entry["name"].rstrip("/").rpartition("/")[2]: entry for entry in fs.ls(path, detail=True)}
    if _ZARR_MARKS & listing.keys():
        attributes = stores.root_of(url).get("attributes", {})
        if "rgdask" not in attributes:
            chunks = sorted(fs.find(path, detail=True).items())
            yield File(url, "", digest([_stamp(chunk) for _, chunk in chunks]), is_store=True)
        elif not above:
            yield File(url, "", attributes["signature"], is_store=True)
        return
    for name, entry in listing.items():
        if entry["name"].rstrip("/") != path:
            yield from _walk(f"{url}/{name}", entry, ours, above | {real})


def _stamp(info: dict[str, Any]) -> str:
    # "created" is the time of the last change to the inode, which a copy that keeps times cannot fake.
    return digest([info.get(key) for key in ("size", "mtime", "created", "ETag", "etag", "generation")])
