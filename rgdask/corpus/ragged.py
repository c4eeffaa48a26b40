"""A corpus store of ours: all items end to end on one axis, and their table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgdask.corpus.catalog import Catalog, Span, groups_of, items_of, runs
from rgdask.corpus.columns import TEXT, Columns
from rgdask.errors import InputError, RunError
from rgdask.storage import stores
from rgdask.storage.stores import Variable

# The columns that a corpus holds as coordinates, with their types and meanings.
COORDINATES: dict[str, tuple[Any, str]] = {
    "name": (TEXT, "path below the source folder"),
    "offset": (np.int64, "start of the item on the sample axis"),
    "rows": (np.int64, "image rows, sound samples or vectors"),
    "columns": (np.int64, "image columns or features"),
    "channels": (np.int64, "values for each pixel or sample, which lie side by side"),
    "file": (TEXT, "file that the item came from"),
    "rate": (np.int64, "samples per second, or 0"),
    "own_rate": (np.int64, "the file's samples per second, or 0"),
    "full_scale": (float, "value of white"),
    "step": (float, "quantisation step, or 0"),
    "clipped": (float, "share of the file's samples that are clipped, where it was counted"),
    "lossy": (bool, "whether the file's compression loses detail"),
}
# What lets a later ingest keep an item, in place of decoding its file again.
PROVENANCE: dict[str, tuple[Any, str]] = {
    "stamp": (TEXT, "digest of the file's size and times, then one of the code that decoded it"),
    "names": (TEXT, "what is known of a table's columns, as JSON"),
    "wide": (bool, "whether the item needs float64"),
}


def coordinates_of(items: Columns, declared: dict[str, tuple[Any, str]] = COORDINATES) -> dict[str, Variable]:
    variables = {
        name: Variable(["item"], items[name].astype(dtype), {"long_name": meaning})
        for name, (dtype, meaning) in declared.items()
    }
    group = Variable(["item"], groups_of(items), {"long_name": "first subfolder"})
    return {"item": variables.pop("name"), "group": group, **variables}


def items_in(read: Callable[[str], np.ndarray | None], source: object) -> Columns:
    """From the coordinates of a corpus. Those that an earlier format lacks keep their defaults."""
    columns = {}
    for name, (dtype, _) in (COORDINATES | PROVENANCE).items():
        if (values := read("item" if name == "name" else name)) is not None:
            values = np.atleast_1d(values).astype(dtype, copy=False)
            columns[name] = values[:1].copy() if (values == values[:1]).all() and name != "name" else values
    return items_of(len(columns["name"]), source=source, **columns)


def flat_range(span: Span) -> tuple[int, int]:
    item, low, high = span
    return item.offset + low * item.stored_columns, item.offset + high * item.stored_columns


def read_spans(spans: Sequence[Span], fetch: Callable[[int, int], np.ndarray], gap: int) -> list[np.ndarray]:
    flat: list[np.ndarray] = []
    for run in runs([flat_range(span) for span in spans], gap):
        start = run[0][0]
        values = fetch(start, run[-1][1])
        flat += [values[low - start : high - start] for low, high in run]
    return [part.reshape(-1, item.stored_columns) for part, (item, _, _) in zip(flat, spans, strict=True)]


def editions_of(url: str) -> list[str]:
    """Names for what the corpus holds, the latest last. It holds all of each earlier one, in the same place."""
    attributes = stores.root_of(url).get("attributes", {})
    return list(attributes.get("editions", [f"{attributes.get('signature')}-{attributes.get('format_version')}"]))


@dataclass(frozen=True)
class RaggedSource:
    url: str
    edition: str = ""
    complete: bool = True  # a copy that xarray saved lacks the chunks that hold nothing
    chunk_bytes: int = 0

    def read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        return read_spans(spans, self.values, gap=stores.CHUNK // 2)

    def values(self, start: int, stop: int) -> np.ndarray:
        try:
            return stores.read_rows(self.url, "samples", start, stop, self.complete)
        finally:  # the offsets mean nothing in another corpus, whether or not it could be read
            if self.edition not in editions_of(self.url):
                raise RunError(
                    f"the corpus {self.url} was replaced or removed while it was being read. "
                    "Give studies of different files each a corpus.store of their own, and run again"
                )


def stored_catalog(url: str) -> Catalog:
    """Its items are in the store's order, and include those whose files could not be decoded."""
    if (attributes := stores.our_attributes(url, "corpus")) is None:
        raise InputError(f"there is no finished rgdask corpus at {url}")
    source = RaggedSource(url, editions_of(url)[-1], stores.written_by_us(url))
    members = stores.members_of(url)

    def read(name: str) -> np.ndarray | None:
        there = name in members if members else stores.root_of(f"{url}/{name}")
        return stores.read_rows(url, name, complete=source.complete) if there else None

    files, causes = read("unreadable"), read("cause")
    return Catalog(
        attributes["signature"],
        items_in(read, source),
        {} if files is None or causes is None else dict(zip(files.tolist(), causes.tolist(), strict=True)),
        **{key: attributes[key] for key in ("passed_over", "synthetic", "format_version")},
    )


def readable(items: Columns, unreadable: dict[str, str]) -> Columns:
    if not (unreadable and len(items)):
        return items
    return items.take(np.array([file not in unreadable for (file,) in items.tuples("file")]))
