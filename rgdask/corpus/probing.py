"""What each file holds, from its header, and where that is not enough from decoding it once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from rgdask.corpus.columns import Columns
from rgdask.corpus.discover import packed
from rgdask.corpus.kinds import Kind
from rgdask.corpus.readers import suffix
from rgdask.corpus.readers.base import Header
from rgdask.corpus.walking import File
from rgdask.errors import StorageError, cause_of, listed
from rgdask.runtime.keys import code_version
from rgdask.storage import locations

HEADER = [field.name for field in fields(Header)]
_FILES_AT_ONCE = 1024

Outcome = TypeVar("Outcome")


def or_cause(read: Callable[..., Outcome], *arguments: Any) -> Outcome | str:
    """What a reader gives, or why the file cannot be read. A failure of the machine is no fault of the file's."""
    try:
        return read(*arguments)
    except (StorageError, MemoryError, ImportError):
        raise
    except Exception as error:  # each decoder has errors of its own
        return cause_of(error)


def _checked(kind: Kind, headers: list[Header]) -> list[Header]:
    if not (headers and all(header.rows and header.columns for header in headers)):
        raise ValueError("the file is empty")
    for header in headers:
        kind.check_claim(header.rows, header.columns, header.rate, header.items)
    return headers


def _probe(kind: Kind, variable: str | None, file: File) -> list[Header] | str:
    if file.problem:
        return file.problem
    headers = _of_one_array(kind.reader_for(file.url).probe(file.url), variable)
    if not headers and suffix(file.url) in kind.table_readers:  # an empty part, or annotations alone
        return []
    first, *_ = _checked(kind, headers)
    return [replace(first, plane=at) for at in range(first.items)] if first.items > 1 else headers


def _of_one_array(headers: list[Header], variable: str | None) -> list[Header]:
    names = list(dict.fromkeys(header.variable for header in headers if header.variable))
    if names and (variable or "").strip("/") not in names and (variable or len(names) > 1):
        raise ValueError(f"it holds the array(s) {listed(names)}. Name one as corpus.variable")
    return [header for header in headers if len(names) < 2 or header.variable == (variable or "").strip("/")]


def probed(kind: Kind, files: Iterable[File], unreadable: dict[str, str], variable: str | None = None) -> Columns:
    """A row for each item of these files. Those that cannot be read are entered in `unreadable`."""
    remaining, probe = iter(files), partial(or_cause, _probe, kind, variable)

    def rows() -> Iterator[dict[str, Any]]:
        while batch := list(islice(remaining, _FILES_AT_ONCE)):
            # Only waiting for a remote store is worth threads.
            outcomes = (map if locations.is_local(batch[0].url) else locations.each)(probe, batch)
            for file, headers in zip(batch, outcomes, strict=True):
                if isinstance(headers, str):
                    unreadable[file.name] = headers
                    continue
                shared = {"url": packed(file.url), "file": file.name, "stamp": f"{file.stamp} {code_version()[:8]}"}
                for index, header in enumerate(headers):
                    name = f"{file.name}#{index}" if len(headers) > 1 else file.name
                    yield shared | {"name": name} | as_row(header)

    return Columns.of_rows(rows())


def as_row(header: Header) -> dict[str, Any]:
    return {name: getattr(header, name) for name in HEADER}


def scan(kind: Kind, files: Sequence[tuple[str, Header]]) -> list[Header | str]:
    """The true headers, of files whose readers have a `scan`."""

    def one(url: str, header: Header) -> Header:
        reader = kind.reader_for(url)
        return _checked(kind, [reader.scan(url, header) if reader.scan else header])[0]

    return [or_cause(one, url, header) for url, header in files]
