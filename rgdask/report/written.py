"""The list of the files that a report wrote, with their digests. Only those, unchanged, are replaced or removed."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

from rgdask.errors import InputError, listed
from rgdask.storage import locations, stores
from rgdask.storage.digests import digest_of_file
from rgdask.storage.reading import opened
from rgdask.storage.workspace import check_outside_stores

GENERATOR = b'<meta name="generator" content="rgdask'  # in every page of ours
_KEY = "written by rgdask"
_FOLDERS = (".figures", ".tables")
_PIECE_BYTES = 2**22


def _pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, _PIECE_BYTES), b"")


class ReportFiles:
    """A file is known by what follows NAME in its path, such as ".html" or ".tables/problems.csv"."""

    def __init__(self, result_url: str) -> None:
        self._stem = locations.beside(result_url, "")
        self._list_url = f"{self._stem}.written.json"
        check_outside_stores(self._list_url)
        content = locations.read(self._list_url)
        if content is not None and not content.startswith(b'{"%s"' % _KEY.encode()):
            raise InputError(f"{self._list_url} was not written by rgdask, and is never replaced. Move it")
        # A file has two digests while it is being replaced, so that a kill leaves it known.
        self._digests: dict[str, list[str]] = json.loads(content)[_KEY] if content else {}
        self._written: set[str] = set()
        # A report may have lost its list, or be from before there were lists. Edits to it cannot be seen.
        self._is_unlisted = ".html" not in self._digests and GENERATOR in (locations.read(f"{self._stem}.html") or b"")

    def _present_digest(self, name: str) -> str | None:
        if (found := locations.info(self._stem + name)) is None:
            return None
        if found["type"] != "file":
            return ""
        with opened(self._stem + name) as file:
            return digest_of_file(file)

    def _is_replaceable(self, name: str) -> bool:
        return self._present_digest(name) in (None, *self._digests.get(name, ()))

    def _refusal(self, names: list[str]) -> InputError:
        how = "has been changed since rgdask wrote it" if names[0] in self._digests else "was not written by rgdask"
        return InputError(f"{listed(self._stem + name for name in names)} {how}, and is never replaced. Move it")

    def check_replaceable(self) -> None:
        """Refuse, before any work, what a new report would certainly or probably have to replace."""
        names = {*self._digests} if self._is_unlisted else {".html", *self._digests}
        if not (self._digests or self._is_unlisted):  # folders that no report of ours made
            names |= {f"{folder}/{name}" for folder in _FOLDERS for name in locations.entries(self._stem + folder)}
        if in_the_way := sorted(name for name in names if not self._is_replaceable(name)):
            raise self._refusal(in_the_way)

    def write(self, name: str, pieces: Iterable[bytes]) -> None:
        with tempfile.SpooledTemporaryFile(_PIECE_BYTES) as content:
            for piece in pieces:
                content.write(piece)
            content.seek(0)
            new, present = digest_of_file(content), self._present_digest(name)
            if present not in (None, new, *self._digests.get(name, ())):
                if not (self._is_unlisted and present):
                    raise self._refusal([name])
                self._keep_a_copy(name)
            self._digests[name] = [new, *filter(None, [present])]
            self._save()
            if present != new:
                locations.write_from(self._stem + name, partial(_pieces_of, content))
        self._digests[name] = [new]
        self._written.add(name)

    def _keep_a_copy(self, name: str) -> None:
        with opened(self._stem + name) as file:
            folder = f"{self._stem}.earlier"
            copy = f"{folder}/{(self._stem + name).rpartition('/')[2]}"
            if locations.exists(copy):
                copy = f"{folder}/{digest_of_file(file)[:8]}-{copy.rpartition('/')[2]}"
            locations.write_from(copy, partial(_pieces_of, file))

    def finish(self) -> None:
        """Remove what an earlier report wrote and this one has not, unless it has been changed since."""
        for name in self._digests.keys() - self._written:
            if name.rpartition("/")[0] in _FOLDERS and self._is_replaceable(name):
                locations.remove(self._stem + name)
            del self._digests[name]
        self._save()

    def _save(self) -> None:
        locations.write(self._list_url, [json.dumps({_KEY: self._digests}).encode()])


def check_report_is_its_own(result_url: str) -> None:
    """Refuse a result whose report and corpus would have the names of another's, as with NAME and NAME.zarr."""
    stem = locations.beside(result_url, "")
    other = stem if stem != result_url else f"{stem}.zarr"
    if stores.our_attributes(other, "result"):
        raise InputError(f"{result_url} and the result {other} would share the report {stem}.html. Rename one of them")
