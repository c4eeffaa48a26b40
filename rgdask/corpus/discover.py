"""From what the user gave as `corpus.source` to a list of files and stores."""

import os
import posixpath
from collections import Counter
from dataclasses import dataclass, replace
from importlib.util import find_spec
from urllib.parse import unquote

from rgdask.corpus.arrays import chunk_names
from rgdask.corpus.limits import MOST_ITEMS
from rgdask.corpus.readers import READERS, suffix, synthetic
from rgdask.corpus.walking import BROKEN_LINK, File, is_hidden, stamp, walk
from rgdask.errors import InputError, listed, printable
from rgdask.storage import locations
from rgdask.storage.parts import digest
from rgdask.storage.workspace import restored

SAMPLE = "sample"
_SAMPLE_PHOTOGRAPHS = ["astronaut", "camera", "chelsea", "coffee", "grass", "gravel"]


@dataclass(frozen=True)
class Found:
    files: list[File]  # either all to be decoded, or all arrays to be read in place
    passed_over: int = 0
    synthetic: bool = False

    @property
    def in_place(self) -> bool:
        return any(map(_is_array, self.files))


def _is_array(file: File) -> bool:
    return file.is_store or suffix(file.url) == ".npy"


def absolute_sources(sources: list[str]) -> list[str]:
    return sources if sources == [SAMPLE] else [locations.absolute(source) for source in sources]


def discover(kind: str, sources: list[str], ours: list[str], variable: str | None = None) -> Found:
    """`ours` are the places that the run writes, which may lie inside a source folder."""
    if sources == [SAMPLE]:
        return _sample(kind)
    by_url: dict[str, File] = {}
    roots = []
    for source in sources:
        root, files = walk(
            restored(source) if source.endswith(".zarr") else source, [locations.real(url) for url in ours]
        )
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
    files = [replace(by_url[url], name=_name(url, common)) for url in by_url]
    visible = [file for file in files if not is_hidden(file.name) or file.url in sources]
    decodable = [file for file in visible if suffix(file.url) in READERS[kind] and not file.is_store]
    arrays = [file for file in visible if _is_array(file)]
    if decodable and any(kind == "vectors" or file.url in sources for file in arrays):
        raise InputError("corpus.source: arrays are read in place and files are ingested. Give one sort, not both")
    if not (chosen := decodable or arrays):
        raise InputError(f"corpus.source: no {kind} found at {listed(sources)}, only hidden files")
    chosen += [file for file in visible if file.problem == BROKEN_LINK and not suffix(file.url)]  # perhaps to a disk
    once = sorted({file.identity: file for file in reversed(chosen)}.values(), key=lambda file: file.url)
    if len(once) > MOST_ITEMS:
        raise InputError(f"corpus.source: it holds {len(once):,} files, and the limit is {MOST_ITEMS:,}")
    if alike := [name for name, count in Counter(file.name for file in once).items() if count > 1]:
        raise InputError(f"corpus.source: several files would be named {listed(alike)}. Rename them")
    once = [_stamped(file, kind, variable) if file.is_store and not file.stamp else file for file in once]
    return Found(once, len(files) - len(once))


def _stamped(store: File, kind: str, variable: str | None) -> File:
    """A store that cannot be listed is asked for each chunk of the array."""
    try:
        urls = [f"{store.url}/{name}" for name in chunk_names(store.url, kind, variable)]
    except ValueError:  # reported when it is opened
        return store
    return replace(store, stamp=digest([stamp(info or {}) for info in locations.each(locations.info, urls)]))


def _name(url: str, common: str) -> str:
    name = url.removeprefix(common)
    return printable(unquote(name) if locations.is_http(url) else name)


def _sample(kind: str) -> Found:
    if kind != "images":
        return Found([File(name, name, "") for name in synthetic.NAMES[kind]], synthetic=True)
    package = find_spec("skimage")
    assert package and package.origin
    paths = [os.path.join(os.path.dirname(package.origin), "data", f"{name}.png") for name in _SAMPLE_PHOTOGRAPHS]
    return Found([File(path, os.path.basename(path), str(os.path.getsize(path))) for path in paths])
