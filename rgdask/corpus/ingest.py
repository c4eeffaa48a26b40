"""Decoding files, in parallel, onto the ragged axis of a corpus store. What the store holds already is copied."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from rgdask.corpus import probing
from rgdask.corpus.catalog import Catalog, items_of
from rgdask.corpus.columns import TEXT, Columns
from rgdask.corpus.discover import Found, unpacked
from rgdask.corpus.kinds import Kind
from rgdask.corpus.ragged import COORDINATES, PROVENANCE, RaggedSource, coordinates_of, readable
from rgdask.corpus.readers.base import Header
from rgdask.runtime.checkpoints import Checkpoints, LostCheckpointError
from rgdask.runtime.keys import key_of
from rgdask.runtime.resumable import Resumable
from rgdask.runtime.tasks import Task
from rgdask.storage import stores
from rgdask.storage.stores import CHUNK, Variable

_CHUNKS_PER_TASK = 4
_VALUES_PER_SCAN = 2**24
_TABLE_ROWS_PER_CHUNK = 2**16
DECODE = -1  # in the column `kept`, which otherwise holds the item's offset in the earlier store


@dataclass(frozen=True)
class Ingest:
    """A corpus that is laid out from its files' headers, and not yet written."""

    url: str
    kind: Kind
    signature: str
    found: Found
    entries: Columns  # a row for each item: its file, its `Header`, and `kept`
    unreadable: dict[str, str]
    rate: int  # that all items are brought to, or 0
    partial: bool  # whether some readable files are left out
    earlier: RaggedSource | None = None
    variable: str | None = None
    editions: list[str] = field(default_factory=list)  # of the earlier store, if this only adds to its end

    @cached_property
    def laid_out(self) -> Columns:
        entries = at_rate(self.entries, self.rate)
        sizes = entries["rows"] * entries["columns"] * entries["channels"]
        return entries.assign(offset=np.cumsum(sizes) - sizes, size=sizes)

    @property
    def length(self) -> int:
        return int(self.laid_out["size"].sum())

    @property
    def to_decode(self) -> np.ndarray:
        return self.entries["kept"] == DECODE

    @property
    def dtype(self) -> str:
        return "float64" if self.entries["wide"].any() else "float32"

    @property
    def catalog(self) -> Catalog:
        """As far as the headers tell."""
        items = readable(as_items(self.laid_out, RaggedSource(self.url)), self.unreadable)
        return Catalog(self.signature, items, self.unreadable, self.found.passed_over, self.found.synthetic)

    def scanned(self, runner: Resumable) -> "Ingest":
        """With what only decoding can tell of the files, where their headers do not say all that the layout needs."""
        entries = self.entries
        urls = (unpacked(url) for (url,) in entries.tuples("url"))
        has_scan = np.array([url != "" and self.kind.reader_for(url).scan is not None for url in urls], bool)
        wanted = np.flatnonzero(has_scan & (entries["items"] == 1))
        if not len(wanted):
            return self
        effort = np.cumsum(np.maximum(entries["rows"][wanted], 2**16)) // _VALUES_PER_SCAN
        batches = np.split(wanted, np.flatnonzero(np.diff(effort)) + 1)
        tasks = [Task("ingest", probing.scan, self.kind, _headers(entries.take(batch))) for batch in batches]
        unreadable = dict(self.unreadable)

        def rows() -> Iterator[dict[str, object]]:
            outcomes = (outcome for batch in runner.results(tasks) for outcome in batch)
            for at, outcome in zip(wanted, outcomes, strict=True):
                if isinstance(outcome, str):
                    unreadable[entries["file"][at]] = outcome
                else:
                    yield {"at": int(at), **probing.as_row(outcome)}

        found = Columns.of_rows(rows())
        good = found["at"] if len(found) else wanted[:0]
        others = np.setdiff1d(np.arange(len(entries)), wanted)
        changed = entries.take(good).assign(**{name: found[name] for name in probing.HEADER if len(found)})
        joined = Columns.joined([entries.take(others), changed]).take(np.argsort(np.append(others, good)))
        return replace(self, entries=joined, unreadable=unreadable)

    @cached_property
    def edition(self) -> str:
        return key_of(self.signature, self.laid_out.hashes("name", "stamp", "size"), self.dtype)

    def shares(self) -> list[int]:
        """Where each task's run of chunks starts. A large file stays with one task, which streams it once."""
        entries = self.laid_out
        is_last_of_its_array = (entries["items"] == 1) | (entries["plane"] == entries["items"] - 1)
        boundaries, starts = -(-np.cumsum(entries["size"])[is_last_of_its_array] // CHUNK) * CHUNK, [0]
        while (at := np.searchsorted(boundaries, starts[-1] + _CHUNKS_PER_TASK * CHUNK)) < len(boundaries):
            starts.append(int(boundaries[at]))
        return [*(start for start in starts if start < self.length), self.length]

    def write(self, draft: str, runner: Resumable) -> dict[str, str]:
        """Fill the draft's samples. Gives all the files that could not be read, with their causes."""
        entries, edges = self.laid_out, list(pairwise(self.shares()))
        layout = {"shape": (self.length,), "rows_per_chunk": CHUNK, "dtype": self.dtype, "dimension_names": ["sample"]}
        stores.create_arrays(draft, {"samples": layout | {"attributes": {"long_name": "stored values"}}})
        ends, dtype = entries["offset"] + entries["size"], self.dtype

        def share(start: int, stop: int) -> tuple[_Share, Checkpoints]:
            own = entries.take(slice(np.searchsorted(ends, start, "right"), np.searchsorted(entries["offset"], stop)))
            return _Share(f"{draft}/samples", self.kind, dtype, start, stop, own, self.earlier), runner.checkpoints

        runner.each("ingest", _Share.complete, len(edges), (share(*own) for own in edges))
        unreadable = dict(self.unreadable)
        for start, stop in edges:
            unreadable = runner.checkpoints.load(_mark(f"{draft}/samples", start, stop)) | unreadable
        return unreadable

    def finish(self, draft: str, unreadable: dict[str, str]) -> None:
        import xarray as xr

        entries, written = self.laid_out, ["samples"]
        for start in range(0, len(entries), _TABLE_ROWS_PER_CHUNK):
            own = entries.take(slice(start, start + _TABLE_ROWS_PER_CHUNK))
            table = coordinates_of(own, COORDINATES | PROVENANCE)
            table["row_size"] = Variable(
                ["item"], own["size"], {"long_name": "number of values", "sample_dimension": "sample"}
            )
            names = stores.write_region(draft, table, start, len(entries), _TABLE_ROWS_PER_CHUNK)
        if unreadable:
            causes = {"unreadable": sorted(unreadable), "cause": [unreadable[file] for file in sorted(unreadable)]}
            table = {name: Variable(["unreadable"], np.array(values, TEXT), {}) for name, values in causes.items()}
            names += stores.write_region(draft, table, 0, len(unreadable), len(unreadable))
        attributes = {
            "kind": self.kind.name,
            "variable": self.variable,
            "dims": self.kind.ingested_dims,
            "channels_kept": self.kind.keeps_channels,
            "signature": self.signature,
            "editions": [*self.editions, self.edition],
            "partial": self.partial,
            "passed_over": self.found.passed_over,
            "synthetic": self.found.synthetic,
            "coordinates": " ".join(name for name in names if name not in ("item", "unreadable")),
        }
        stores.finish(draft, "corpus", {"": xr.Dataset(attrs=attributes)}, written + names, sized=written)


def at_rate(entries: Columns, rate: int) -> Columns:
    if not rate or (entries["rate"] == rate).all():
        return entries
    return entries.assign(rows=np.round(entries["rows"] * rate / entries["rate"]).astype(int), rate=rate)


def as_items(entries: Columns, source: RaggedSource) -> Columns:
    known = [name for name in COORDINATES | PROVENANCE if name in entries]
    return items_of(len(entries), source=source, **({"offset": 0} | {name: entries[name] for name in known}))


def as_entries(items: Columns) -> Columns:
    """Of items that an earlier store holds."""
    held = {name: items[name] for name in ("file", "stamp", "name", *probing.HEADER) if name in items}
    return Columns(len(items), **(probing.as_row(Header(0, 0)) | held), url="", kept=items["offset"])


def _headers(entries: Columns) -> list[tuple[str, Header]]:
    return [(unpacked(url), header) for (url,), header in zip(entries.tuples("url"), entries.rows(Header), strict=True)]


def _mark(array: str, start: int, stop: int) -> str:
    return key_of(_Share.complete, array, start, stop)


@dataclass(frozen=True)
class _Entry:
    url: str
    file: str
    offset: int
    size: int
    kept: int


@dataclass(frozen=True)
class _Share:
    """A run of whole chunks, and the items that lie in it."""

    array: str
    kind: Kind
    dtype: str
    start: int
    stop: int
    entries: Columns
    earlier: RaggedSource | None

    def complete(self, checkpoints: Checkpoints) -> None:
        """Write the chunks, unless an earlier run did and they are still whole. Its mark names the failed files."""
        mark = _mark(self.array, self.start, self.stop)
        with suppress(LostCheckpointError):
            checkpoints.load(mark)
            if stores.holds_rows(self.array, range(self.start, self.stop)):
                return
        checkpoints.remove([mark])
        checkpoints.save(mark, self._write())

    def _write(self) -> dict[str, str]:
        failures: dict[str, str] = {}
        at, chunk = self.start, np.full(CHUNK, np.nan, self.dtype)

        def flush_before(position: int) -> None:
            nonlocal at
            while at < self.stop and min(at + CHUNK, self.stop) <= position:
                stores.write_rows(self.array, at, chunk[: self.stop - at])
                chunk[:] = np.nan
                at += CHUNK

        for position, values in self._values(failures):
            low, high = max(position, self.start), min(position + len(values), self.stop)
            while low < high:
                flush_before(low)
                end = min(high, at + CHUNK)
                chunk[low - at : end - at] = values[low - position : end - position]
                low = end
        flush_before(self.stop)
        return failures

    def _values(self, failures: dict[str, str]) -> Iterator[tuple[int, np.ndarray]]:
        """Runs of values in order, each with its place on the axis."""
        fetched: tuple[int, np.ndarray] = -1, np.empty(0)  # a chunk of the earlier store serves many small items
        for entry, header in self._readings():
            position, end = entry.offset, entry.offset + entry.size
            if entry.kept == DECODE:
                pieces = self._decoded(entry, header)
                # Only the decoding is tried: a full disk is no fault of the file's.
                while isinstance(piece := probing.or_cause(next, pieces, None), np.ndarray):
                    yield position, piece[: max(end - position, 0)]
                    position += len(piece)
                failures |= {entry.file: piece} if piece else {}
                continue
            assert self.earlier
            position = max(position, self.start)
            while position < min(end, self.stop):
                index, inside = divmod(entry.kept + position - entry.offset, CHUNK)
                if fetched[0] != index:
                    fetched = index, self.earlier.values(index * CHUNK, (index + 1) * CHUNK)
                yield position, (piece := fetched[1][inside : inside + end - position])
                position += len(piece)

    def _readings(self) -> Iterator[tuple[_Entry, Header]]:
        """Yield the entries, with the items of one array as a single one, so that it is opened and decoded once."""
        read_up_to = 0
        for entry, header in zip(self.entries.rows(_Entry), self.entries.rows(Header), strict=True):
            if entry.offset >= read_up_to:
                size = entry.size * (header.items - header.plane if header.items > 1 else 1)
                read_up_to = entry.offset + size
                yield replace(entry, size=size), header

    def _decoded(self, entry: _Entry, header: Header) -> Iterator[np.ndarray]:
        """Flat, and only as far as this share needs: the next one reads the file to its end."""
        url, position = unpacked(entry.url), entry.offset
        with closing(self.kind.reader_for(url).read(url, header)) as strips:  # type: ignore[type-var]
            for strip in strips:
                if strip.size != len(strip) * header.columns * header.channels:
                    raise ValueError("the file changed while it was being read")
                # Rounded alike in any corpus, so that an item's values do not depend on the others' depth.
                yield strip.ravel().astype(np.float64 if header.wide else np.float32, copy=False)
                position += strip.size
                if self.stop <= position and self.stop < entry.offset + entry.size:
                    return
