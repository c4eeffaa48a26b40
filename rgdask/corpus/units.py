"""The unit of independence: which items intervals, tests and the held-out split must treat as one.

It is decided here alone, and kept as each item's `origin`.
"""

from dataclasses import replace

import numpy as np

from rgdask.corpus.catalog import Catalog, groups_of
from rgdask.corpus.columns import Columns, texts
from rgdask.corpus.metadata import PREFIX, UNLISTED
from rgdask.corpus.readers import suffix
from rgdask.corpus.settings import Corpus
from rgdask.errors import InputError, listed

_COPIES = "item(s) are copies of another, and count as one unit with it"


def with_units(catalog: Catalog, whole: Catalog, corpus: Corpus) -> Catalog:
    """Return the catalogue of what is studied with each item's unit. `whole` is the corpus that it was chosen from."""
    items = catalog.items
    units = _stated_units(items, corpus.unit) if corpus.unit else _default_units(items, whole.items, corpus)
    return replace(catalog, items=items.assign(origin=units))


def _default_units(items: Columns, all_items: Columns, corpus: Corpus) -> np.ndarray:
    """Each file or array is one unit. If the whole corpus is one array, the items along it stand for files."""
    files = all_items["file"]
    if (files != files[0]).any():
        return items["file"]
    is_array_in_a_file = suffix(files[0]) in corpus.kind.table_readers
    # Under a limit, the other files of a folder may not have been read.
    is_only_file = not corpus.limit or (len(corpus.source) == 1 and corpus.source[0].endswith(f"/{files[0]}"))
    if is_array_in_a_file and is_only_file:
        return items["name"]
    return items["origin"]  # an array's position along its axis of items, and otherwise the file


def _stated_units(items: Columns, unit: str) -> np.ndarray:
    columns = {name.removeprefix(PREFIX).lower(): name for name in items.names if name.startswith(PREFIX)}
    word = unit.strip().lower()
    if word in ("item", "file"):
        return items["name" if word == "item" else "file"]
    if word in columns:
        units = texts(_as_label(value) for value in items[columns[word]].tolist())
    elif word == "group":
        units = groups_of(items)
    else:
        choices = [*columns, "item", "file", "group"]
        raise InputError(f"corpus.unit: the metadata has no column {unit}. Choose one of {listed(choices, 40)}")
    if len(lacking := items["name"][(units == "") | (units == UNLISTED)]):
        raise InputError(
            f"corpus.unit: {len(lacking):,} item(s) have no {unit}, so it is not known what they depend on: "
            f"{listed(lacking[:1000])}. Give each one, or leave them out"
        )
    return units


def _as_label(value: str | float) -> str:
    """Return a cell of the metadata as the name of a unit. S1 and s1 are one subject."""
    if isinstance(value, str):
        return value.lower()
    return "" if np.isnan(value) else f"{value:.15g}"


def with_copies_merged(catalog: Catalog, corpus: Corpus, contents: np.ndarray) -> Catalog:
    """Return the catalogue with units that share a copy made one, or the same catalogue if none do.

    `contents` holds a digest of each item's values, or 0 for an item that is not to count as a copy.
    """
    items = catalog.items
    _, firsts, kinds = np.unique(contents, return_index=True, return_inverse=True)
    originals = np.where(contents == 0, np.arange(len(items)), firsts[kinds])
    copies = np.flatnonzero(originals != np.arange(len(items)))
    copies = copies[items["origin"][copies] != items["origin"][originals[copies]]]
    if not len(copies) or (corpus.unit or "").strip().lower() == "item":
        return catalog
    from scipy import sparse  # which few studies need

    _, first_of_unit, units = np.unique(items.hashes("origin"), return_index=True, return_inverse=True)
    links = np.ones(len(copies)), (units[copies], units[originals[copies]])
    merged = sparse.csgraph.connected_components(sparse.coo_array(links, (len(first_of_unit),) * 2))[1][units]
    first_of_merged = np.unique(merged, return_index=True)[1]
    pairs = zip(items["name"][copies].tolist(), items["name"][originals[copies]].tolist(), strict=True)
    return replace(
        catalog,
        items=items.assign(origin=items["origin"][first_of_merged[merged]]),
        remarks=catalog.remarks | {_COPIES: [f"{copy} (of {original})" for copy, original in pairs]},
    )
