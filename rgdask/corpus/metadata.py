"""What the user's table says of each item: its further coordinates, and its group."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from rgdask.corpus.catalog import Catalog
from rgdask.corpus.columns import Columns, texts
from rgdask.corpus.readers.text_tables import parsed
from rgdask.corpus.settings import Corpus
from rgdask.errors import InputError, listed
from rgdask.storage import locations

PREFIX = "metadata:"  # of its columns in a catalogue
UNLISTED = "(unlisted)"  # the group of an item that the table gives none
_MOST_BYTES = 2**28
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")  # 007 is a name
_NO_NUMBER = ("", "na", "n/a", "nan", "#n/a")


@dataclass(frozen=True)
class Metadata:
    files: list[str]
    columns: dict[str, list[str]]
    decimal_comma: bool


def content_of(url: str) -> bytes:
    if (found := locations.info(url)) is None or found["type"] != "file":
        raise InputError(f"corpus.metadata: there is no file {url}")
    if found["size"] > _MOST_BYTES:
        raise InputError(f"corpus.metadata: {url} is over {_MOST_BYTES >> 20} MB, the limit")
    return locations.read(url) or b""


def read_metadata(url: str) -> Metadata:
    try:
        table = parsed(content_of(url))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"corpus.metadata: {url} cannot be read: {error}") from None
    numbered = [(line, [_plain(cell) for cell in row]) for line, row in enumerate(table.rows, 1) if any(row)]
    start = next((at for at, (_, row) in enumerate(numbered) if "file" in map(str.lower, row)), None)
    if start is None:
        raise InputError(
            f"corpus.metadata: {url} has no column `file`. Its first row is "
            f"{listed(numbered[0][1] if numbered else [])}"
        )
    header, rows = numbered[start][1], numbered[start + 1 :]
    names = [name.lower() for name in header if name]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"corpus.metadata: {url} has two columns named {listed(sorted(twice))}")
    for line, row in rows:
        if any(row[len(header) :]):
            raise InputError(
                f"corpus.metadata: line {line} of {url} has more cells than the header. "
                f"Quote any that hold {table.delimiter!r}"
            )
    columns = {name: [row[at] if at < len(row) else "" for _, row in rows] for at, name in enumerate(header) if name}
    files = columns.pop(next(name for name in columns if name.lower() == "file"))
    return Metadata(files, columns, table.delimiter != ",")


def _plain(text: str) -> str:
    """Without what cannot be seen: odd spaces, and the two ways of writing an accent."""
    return unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", text)).replace("\xa0", " ").strip()


def _path(name: str) -> str:
    return posixpath.normpath(_plain(name).replace("\\", "/"))


def _stem(name: str) -> str:
    return re.sub(r"\.[a-z]\w{1,4}$", "", posixpath.basename(_path(name)).lower())


def _rows_for(items: Columns, table: Metadata) -> tuple[np.ndarray, set[int]]:
    """Each item's row or -1, and all the rows that were used.

    A row names an item or its file. It may give more or fewer folders, leave off the suffix, or differ in case,
    as long as that leaves one file that it can mean.
    """
    exact, by_stem = defaultdict(list), defaultdict(list)
    for row, file in enumerate(table.files):
        exact[_path(file)].append(row)
        by_stem[_stem(file)].append(row)
    found, used, meant = np.full(len(items), -1), set[int](), dict[int, str]()
    files = {_path(file) for (file,) in items.tuples("file")}
    for at, (name, file) in enumerate(items.tuples("name", "file")):
        whole = name if name == file else name.rpartition("#")[0] or name  # C#.wav is no part of C
        rows = next((exact[own] for own in map(_path, (name, whole, file)) if own in exact), [])
        for row in [] if rows else by_stem.get(_stem(file), []):
            if _path(table.files[row]) not in files and _may_mean(table.files[row], file):
                if meant.setdefault(row, file) != file:
                    raise InputError(
                        f"corpus.metadata: {table.files[row]} could be {meant[row]} or {file}. Give its whole name"
                    )
                rows.append(row)
        if len({tuple(column[row] for column in table.columns.values()) for row in rows}) > 1:
            raise InputError(f"corpus.metadata: several rows that differ name {name}. Keep one")
        found[at] = rows[0] if rows else -1
        used.update(rows)
    return found, used


def _may_mean(written: str, file: str) -> bool:
    (*folders, name), (*own_folders, own) = (_path(path).lower().split("/") for path in (written, file))
    return name in (own, _stem(own)) and all(a == b for a, b in zip(folders[::-1], own_folders[::-1], strict=False))


def _values(cells: list[str], decimal_comma: bool) -> np.ndarray:
    """Numbers if all are, and otherwise text. The last is for items that have no row."""
    numbers = [cell.lower().replace(",", ".") if decimal_comma else cell.lower() for cell in cells]
    known = [cell for cell in numbers if cell not in _NO_NUMBER]
    if known and all(_NUMBER.fullmatch(cell) and len(cell) < 16 + 9 * ("." in cell) for cell in known):
        return np.array([np.nan if cell in _NO_NUMBER else float(cell) for cell in [*numbers, ""]])
    return texts([*cells, ""])


def _groups(table: Metadata, group_by: list[str]) -> list[str]:
    columns = {name.lower(): cells for name, cells in table.columns.items()}
    for name in group_by:
        if name.lower() not in columns:
            raise InputError(f"corpus.group_by: the metadata has no column {name}. It has {listed(table.columns, 40)}")
    groups = [
        ", ".join(own) if all(own) else UNLISTED
        for own in zip(*(columns[name.lower()] for name in group_by), strict=True)
    ]
    spellings: dict[str, str] = {}
    for group in groups:
        if spellings.setdefault(group.lower(), group) != group:
            raise InputError(
                f"corpus.metadata: it has the groups {spellings[group.lower()]} and {group}. Spell them alike"
            )
    return groups


def with_metadata(catalog: Catalog, corpus: Corpus) -> Catalog:
    if not corpus.metadata:
        return catalog
    table, items = read_metadata(corpus.metadata), catalog.items
    rows, used = _rows_for(items, table)
    if not used:
        raise InputError(
            f"corpus.metadata: no row names an item. Its `file` has {listed(table.files, 3) or 'no rows'}, "
            f"and the items are {listed(items['name'][:1000], 3)}"
        )
    # Rows that name no item, such as one of units or totals, have no say in what a column holds.
    blanked = {name: [own * (row in used) for row, own in enumerate(cells)] for name, cells in table.columns.items()}
    table = replace(table, columns=blanked)
    group_by = corpus.group_by or [name for name in table.columns if name.lower() == "group"]
    columns = {
        PREFIX + name: _values(cells, table.decimal_comma)[rows]
        for name, cells in table.columns.items()
        if name.lower() != "group" or corpus.group_by
    }
    columns |= {"group": texts([*_groups(table, group_by), UNLISTED])[rows]} if group_by else {}
    unmatched = {
        "item(s) have no row in the metadata": items["name"][rows < 0].tolist(),
        "row(s) of the metadata name no item": [
            file for row, file in enumerate(table.files) if row not in used and not corpus.limit
        ],
    }
    return replace(
        catalog,
        items=items.assign(**columns),
        remarks=catalog.remarks | {what: own for what, own in unmatched.items() if own},
    )
