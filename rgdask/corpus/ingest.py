"""Decoding files, in parallel, onto the ragged axis of a corpus store."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

import numpy as np

from rgdask.cluster.tasks import Task, total
from rgdask.corpus.discover import Found
from rgdask.corpus.items import Catalog, Item, RaggedSource, item_table, items_in
from rgdask.corpus.limits import check_claim
from rgdask.corpus.readers import reader_for
from rgdask.corpus.readers.base import Header
from rgdask.corpus.readers.sounds import at_rate
from rgdask.corpus.walking import File
from rgdask.errors import InputError, StorageError, cause_of
from rgdask.storage import locations, stores
from rgdask.storage.parts import LostPartError, Parts, digest
from rgdask.storage.stores import CHUNK

if TYPE_CHECKING:
    import xarray as xr

_CHUNKS_PER_TASK = 4
_VALUES_PER_SCAN = 2**24

Outcome = TypeVar("Outcome")


@dataclass(frozen=True, slots=True)
class Entry:
    url: str
    file: str
    name: str
    header: Header
    offset: int

    @property
    def end(self) -> int:
        return self.offset + self.header.rows * self.header.columns


def commonest(rates: list[int]) -> int | None:
    counts = Counter(rates)
    return max(counts, key=lambda rate: (counts[rate], rate), default=None)


def _or_cause(read: Callable[..., Outcome], *arguments: Any) -> Outcome | str:
    """What a reader gives, or why the file cannot be read. A failure of the machine is no fault of the file's."""
    try:
        return read(*arguments)
    except (StorageError, MemoryError, ImportError):
        raise
    except Exception as error:  # each decoder has errors of its own
        return cause_of(error)


def _checked(kind: str, headers: list[Header]) -> list[Header]:
    if not (headers and all(header.rows and header.columns for header in headers)):
        raise ValueError("the file is empty")
    for header in headers:
        check_claim(kind, header.rows, header.columns, header.rate)
    return headers


def _probe(kind: str, file: File) -> list[Header] | str:
    return file.problem or _checked(kind, reader_for(kind, file.url).probe(file.url))


def _scan(kind: str, file: File, header: Header) -> list[Header]:
    scan = reader_for(kind, file.url).scan
    return _checked(kind, [scan(file.url, header) if scan else header])


def _scan_all(kind: str, files: Sequence[tuple[File, Header]]) -> dict[str, list[Header] | str]:
    return {file.name: _or_cause(_scan, kind, file, header) for file, header in files}


@dataclass(frozen=True)
class Ingest:
    """A corpus that is laid out from its files' headers, and not yet written."""

    url: str
    kind: str
    signature: str
    found: Found
    probed: dict[str, list[Header] | str]  # by file name: its items, or why it cannot be read
    rate: int | None

    @classmethod
    def plan(cls, found: Found, kind: str, rate: int | None, url: str, signature: str) -> "Ingest":
        probe = partial(_or_cause, _probe, kind)
        # Only waiting for a remote store is worth threads.
        probed = list((map if locations.is_local(found.files[0].url) else locations.each)(probe, found.files))
        rate = rate or commonest([headers[0].rate for headers in probed if not isinstance(headers, str)])
        names = [file.name for file in found.files]
        return cls(url, kind, signature, found, dict(zip(names, probed, strict=True)), rate)

    def _readable(self) -> list[tuple[File, list[Header]]]:
        return [(file, own) for file in self.found.files if not isinstance(own := self.probed[file.name], str)]

    @cached_property
    def entries(self) -> list[Entry]:
        entries: list[Entry] = []
        for file, headers in self._readable():
            for index, header in enumerate(headers):
                name = f"{file.name}#{index}" if len(headers) > 1 else file.name
                stored = at_rate(header, self.rate) if self.kind == "sounds" and self.rate else header
                entries.append(Entry(file.url, file.name, name, stored, entries[-1].end if entries else 0))
        return entries

    @cached_property
    def catalog(self) -> Catalog:
        source, shared = (
            RaggedSource(self.url, stores.edition(self.signature)),
            ("rows", "columns", "rate", "own_rate", "full_scale", "lossy", "clipped", "step"),
        )
        items = [
            Item(
                entry.name,
                source,
                entry.offset,
                entry.header.columns,
                file=entry.file,
                **{field: getattr(entry.header, field) for field in shared},
            )
            for entry in self.entries
        ]
        unreadable = {name: cause for name, cause in self.probed.items() if isinstance(cause, str)}
        return Catalog(self.kind, self.signature, items, unreadable, self.found.passed_over, self.found.synthetic)

    def scan_task(self) -> Task | None:
        """For files whose headers do not say all that the layout needs. Give its result to `scanned`."""
        batches: list[list[tuple[File, Header]]] = []
        values = _VALUES_PER_SCAN
        for file, headers in self._readable():
            if reader_for(self.kind, file.url).scan:
                if values >= _VALUES_PER_SCAN:
                    batches.append([])
                    values = 0
                batches[-1].append((file, headers[0]))
                values += max(headers[0].rows, 2**16)

        key = digest("scan", [[(file.name, header) for file, header in batch] for batch in batches])

        def leaf(index: int) -> Task:
            return Task(digest(key, index), "ingest", _scan_all, [self.kind, batches[index]])

        return total(key, "ingest", range(len(batches)), leaf) if batches else None

    def scanned(self, headers: dict[str, list[Header] | str]) -> "Ingest":
        return replace(self, probed=self.probed | headers)

    @property
    def dtype(self) -> str:
        return "float64" if any(entry.header.wide for entry in self.entries) else "float32"

    @property
    def length(self) -> int:
        return self.entries[-1].end

    def arrays(self) -> dict[str, dict[str, object]]:
        layout = {"shape": (self.length,), "rows_per_chunk": CHUNK, "dtype": self.dtype}
        return {"samples": {**layout, "dimension_names": ["sample"], "attributes": {"long_name": "stored values"}}}

    def shares(self) -> list[int]:
        """Where each task's run of chunks starts. A large file stays with one task, which streams it once."""
        starts = [0]
        for entry in self.entries:
            boundary = -(-entry.end // CHUNK) * CHUNK
            if starts[-1] + _CHUNKS_PER_TASK * CHUNK <= boundary < self.length:
                starts.append(boundary)
        return [*starts, self.length]

    def task(self, draft: str, parts: Parts) -> Task:
        """Its result names the files that could not be decoded, each with its causes."""
        shares, dtype = self.shares(), self.dtype
        key = uuid4().hex  # a checkpoint cannot vouch for chunks: each run has every share look at its own

        def leaf(index: int) -> Task:
            start, stop = shares[index : index + 2]
            first = bisect_left(self.entries, start + 1, key=lambda entry: entry.end)
            last = bisect_left(self.entries, stop, key=lambda entry: entry.offset)
            share = _Share(f"{draft}/samples", self.catalog.kind, dtype, start, stop, self.entries[first:last])
            return Task(digest(key, index), "ingest", _Share.complete, [share, parts])

        return total(key, "ingest", range(len(shares) - 1), leaf)

    def table(self, failures: dict[str, list[str]]) -> "xr.Dataset":
        import xarray as xr

        catalog = self.catalog
        unreadable = catalog.unreadable | {file: causes[0] for file, causes in failures.items()}

        coordinates = {
            **item_table(catalog.items),
            "row_size": ("item", [item.size for item in catalog.items], {"long_name": "number of values"}),
            "unreadable": ("unreadable", np.array(list(unreadable), object)),
            "cause": ("unreadable", np.array(list(unreadable.values()), object)),
        }
        attributes = {key: getattr(catalog, key) for key in ("kind", "signature", "passed_over", "synthetic")}
        table = xr.Dataset(coords=coordinates, attrs=attributes)
        table["row_size"].attrs["sample_dimension"] = "sample"
        return table if unreadable else table.drop_dims("unreadable")


@dataclass(frozen=True)
class _Share:
    array: str
    kind: str
    dtype: str
    start: int
    stop: int
    entries: Sequence[Entry]

    def complete(self, parts: Parts) -> dict[str, list[str]]:
        """Write the chunks, unless an earlier run did and they are still whole."""
        key = digest("written", self.array, self.start, self.stop)
        with suppress(LostPartError):
            if parts.has(key) and stores.holds_rows(self.array, range(self.start, self.stop)):
                failures: dict[str, list[str]] = parts.load(key)
                return failures
        parts.remove(key)
        parts.save(key, failures := self._write())
        return failures

    def _write(self) -> dict[str, list[str]]:
        failures: dict[str, list[str]] = {}
        at, chunk = self.start, np.full(CHUNK, np.nan, self.dtype)

        def flush_before(position: int) -> None:
            nonlocal at
            while at < self.stop and min(at + CHUNK, self.stop) <= position:
                stores.write_rows(self.array, at, chunk[: self.stop - at])
                chunk[:] = np.nan
                at += CHUNK

        for entry in self.entries:
            position, bands = entry.offset, self._bands(entry)
            # Only the decoding is tried: a full disk is no fault of the file's.
            while isinstance(band := _or_cause(next, bands, None), np.ndarray):
                low, high = max(position, self.start), min(position + len(band), entry.end, self.stop)
                while low < high:
                    flush_before(low)
                    end = min(high, at + CHUNK)
                    chunk[low - at : end - at] = band[low - position : end - position]
                    low = end
                position += len(band)
            if band:
                failures[entry.file] = [band]
        flush_before(self.stop)
        return failures

    def _bands(self, entry: Entry) -> Iterator[np.ndarray]:
        """Flat, and only as far as this share needs: the next one reads the file to its end."""
        position = entry.offset
        with closing(reader_for(self.kind, entry.url).read(entry.url, entry.header)) as bands:  # type: ignore[type-var]
            for band in bands:
                if band.shape[1] != entry.header.columns:
                    raise ValueError("the file changed while it was being read")
                yield band.ravel()
                position += band.size
                if self.stop <= position and self.stop < entry.end:
                    return


def stored_catalog(url: str) -> Catalog:
    if (attributes := stores.our_attributes(url, "corpus")) is None:
        raise InputError(f"there is no finished rgdask corpus at {url}")
    complete = stores.written_by_us(url)
    table = stores.load(stores.open_tree(url, complete).to_dataset().drop_vars("samples"), url)
    unreadable = dict(zip(table.unreadable.values, table.cause.values, strict=True)) if "cause" in table else {}
    edition = stores.edition(attributes["signature"], attributes["format_version"])
    source = RaggedSource(url, edition, complete)
    catalog = Catalog(attributes["kind"], attributes["signature"], items_in(table, source))
    catalog = replace(catalog, **{key: attributes[key] for key in ("passed_over", "synthetic", "format_version")})
    return without(catalog, unreadable)


def without(catalog: Catalog, unreadable: dict[str, str]) -> Catalog:
    items = [item for item in catalog.items if item.file not in unreadable]
    return replace(catalog, items=items, unreadable=catalog.unreadable | unreadable)
