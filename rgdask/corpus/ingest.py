"""Decoding files, in parallel, onto the ragged axis of a corpus store."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rgdask.cluster.tasks import Task, total
from rgdask.corpus.discover import File, Found
from rgdask.corpus.items import Catalog, Item, RaggedSource
from rgdask.corpus.readers import reader_for
from rgdask.corpus.readers.base import Header
from rgdask.corpus.readers.sounds import at_rate
from rgdask.errors import InputError
from rgdask.storage import locations, stores
from rgdask.storage.parts import digest
from rgdask.storage.stores import CHUNK

if TYPE_CHECKING:
    import xarray as xr

_CHUNKS_PER_TASK = 4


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


def cause_of(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return (getattr(error, "strerror", None) or "; ".join(lines[:2]) or type(error).__name__)[:200]


@dataclass(frozen=True)
class Ingest:
    """A corpus that is laid out from its files' headers, and not yet written."""

    url: str
    catalog: Catalog
    entries: list[Entry]

    @classmethod
    def plan(cls, found: Found, kind: str, rate: int | None, url: str, signature: str) -> "Ingest":
        def probe(file: File) -> list[Header] | str:
            try:
                headers = reader_for(kind, file.url).probe(file.url)
            except Exception as error:  # each decoder has errors of its own
                return cause_of(error)
            return headers if headers and all(h.rows and h.columns for h in headers) else "the file is empty"

        with ThreadPoolExecutor(16) as pool:  # only waiting for a remote store is worth threads
            probed = list((map if locations.is_local(found.files[0].url) else pool.map)(probe, found.files))
        unreadable = {f.name: cause for f, cause in zip(found.files, probed, strict=True) if isinstance(cause, str)}
        readable = [(f, h) for f, h in zip(found.files, probed, strict=True) if not isinstance(h, str)]
        if kind == "sounds" and readable:
            rates = Counter(headers[0].rate for _, headers in readable)
            rate = rate or max(rates, key=lambda rate: (rates[rate], rate))
            readable = [(file, [at_rate(headers[0], rate)]) for file, headers in readable]
        entries: list[Entry] = []
        for file, headers in readable:
            for index, header in enumerate(headers):
                name = f"{file.name}#{index}" if len(headers) > 1 else file.name
                entries.append(Entry(file.url, file.name, name, header, entries[-1].end if entries else 0))
        source = RaggedSource(url)
        items = [
            Item(
                e.name,
                source,
                e.offset,
                h.columns,
                h.rows,
                h.columns,
                0,
                0,
                e.file,
                h.rate,
                h.full_scale,
                h.lossy,
            )
            for e, h in ((entry, entry.header) for entry in entries)
        ]
        return cls(url, Catalog(kind, signature, items, unreadable, found.passed_over, found.synthetic), entries)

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

    def task(self, draft: str) -> Task:
        """Its result names the files that could not be decoded, each with its causes."""
        shares, dtype = self.shares(), self.dtype

        def leaf(index: int) -> Task:
            start, stop = shares[index : index + 2]
            first = bisect_left(self.entries, start + 1, key=lambda entry: entry.end)
            last = bisect_left(self.entries, stop, key=lambda entry: entry.offset)
            share = _Share(f"{draft}/samples", self.catalog.kind, dtype, start, stop, self.entries[first:last])
            return Task(digest("ingest", draft, index), "ingest", _Share.write, [share])

        return total(digest("ingest", draft), "ingest", range(len(shares) - 1), leaf)

    def table(self, failures: dict[str, list[str]]) -> "xr.Dataset":
        import xarray as xr

        catalog = self.catalog
        unreadable = catalog.unreadable | {file: causes[0] for file, causes in failures.items()}

        def column(field: str, dtype: type, long_name: str) -> tuple[str, np.ndarray, dict[str, str]]:
            return (
                "item",
                np.array([getattr(i, field) for i in catalog.items], dtype),
                {"long_name": long_name},
            )

        coordinates = {
            "item": column("name", object, "path below the source folder"),
            "file": column("file", object, "file that the item came from"),
            "group": column("group", object, "first subfolder"),
            "offset": column("offset", np.int64, "start of the item on the sample axis"),
            "rows": column("rows", np.int64, "image rows, sound samples or vectors"),
            "columns": column("columns", np.int64, "image columns or features"),
            "row_size": column("size", np.int64, "number of values"),
            "rate": column("rate", np.int64, "samples per second, or 0"),
            "full_scale": column("full_scale", float, "value of white"),
            "lossy": column("lossy", bool, "whether the file's compression loses detail"),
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

    def write(self) -> dict[str, list[str]]:
        failures: dict[str, list[str]] = {}
        at, chunk = self.start, np.full(CHUNK, np.nan, self.dtype)

        def flush_before(position: int) -> None:
            nonlocal at
            while at < self.stop and min(at + CHUNK, self.stop) <= position:
                stores.write_rows(self.array, at, chunk[: self.stop - at])
                chunk[:] = np.nan
                at += CHUNK

        for entry in self.entries:
            for position, values in self._decode(entry, failures):
                low, high = max(position, self.start), min(position + len(values), entry.end, self.stop)
                while low < high:
                    flush_before(low)
                    end = min(high, at + CHUNK)
                    chunk[low - at : end - at] = values[low - position : end - position]
                    low = end
        flush_before(self.stop)
        return failures

    def _decode(self, entry: Entry, failures: dict[str, list[str]]) -> Iterator[tuple[int, np.ndarray]]:
        position = entry.offset
        try:
            for band in reader_for(self.kind, entry.url).read(entry.url, entry.header):
                if band.shape[1] != entry.header.columns:
                    raise ValueError("the file changed while it was being read")
                yield position, band.ravel()
                position += band.size
                if self.stop <= position and self.stop < entry.end:
                    return  # the next task reads this file to its end
        except MemoryError:
            raise
        except Exception as error:  # each decoder has errors of its own
            failures[entry.file] = [cause_of(error)]


def stored_catalog(url: str) -> Catalog:
    if (attributes := stores.our_attributes(url, "corpus")) is None:
        raise InputError(f"there is no finished rgdask corpus at {url}")
    table = stores.load(stores.open_tree(url).to_dataset().drop_vars("samples"), url)
    fields = ["item", "offset", "rows", "columns", "file", "rate", "full_scale", "lossy"]
    unreadable = dict(zip(table.unreadable.values, table.cause.values, strict=True)) if "cause" in table else {}
    source = RaggedSource(url)
    items = [
        Item(name, source, offset, columns, rows, columns, 0, 0, file, rate, full_scale, lossy)
        for name, offset, rows, columns, file, rate, full_scale, lossy in zip(
            *(table[field].values.tolist() for field in fields), strict=True
        )
    ]
    catalog = Catalog(attributes["kind"], attributes["signature"], items)
    catalog = replace(catalog, passed_over=attributes["passed_over"], synthetic=attributes["synthetic"])
    return without(catalog, unreadable)


def without(catalog: Catalog, unreadable: dict[str, str]) -> Catalog:
    items = [item for item in catalog.items if item.file not in unreadable]
    return replace(catalog, items=items, unreadable=catalog.unreadable | unreadable)
