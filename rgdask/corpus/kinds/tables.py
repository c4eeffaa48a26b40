"""Tables, whose rows are the vectors: `kind: vectors`."""

import json
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from rgdask.corpus.axes import COLOUR, Axes
from rgdask.corpus.catalog import Catalog, Item
from rgdask.corpus.channels import as_text, from_text, picked_among
from rgdask.corpus.columns import Columns, texts
from rgdask.corpus.kinds.base import Kind, check_same
from rgdask.corpus.readers import csv_vectors, sounds, synthetic, tables
from rgdask.errors import InputError, listed
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.settings import MOST_COMPONENTS

_FEATURES = ("feature", "features", "component", "components", "channel", "channels", "band", "bands", "c")
_SPARE = "column(s) are text, empty, an index, or at another rate, and are left out"
_RISING = "column(s) only rise, as a time or an identifier does, and are studied unless corpus.columns leaves them out"


class Tables(Kind):
    name, unit = "vectors", "features"
    defaults: ClassVar[dict[str, Any]] = {"filter": "none", "pairs": None, "methods": ["pca", "rg"]}
    fixed_keys = ("patches.sizes", "patches.bands", "pairs.lags", "pairs.direction")
    axes = Axes(
        {"row": ("time", "t", "sample", "samples"), "column": (*_FEATURES, *COLOUR)},
        "vectors are (sample, feature) or (item, sample, feature)",
        fewest=2,
    )
    table_readers = csv_vectors.READERS | tables.readers(axes)
    readers = sounds.COLUMNS | synthetic.TABLES | table_readers
    largest_patch, longest_reach = MOST_COMPONENTS, 1
    columns_are_variables = True

    def sample_files(self) -> list[tuple[str, str]]:
        return [(name, "") for name in synthetic.TABLES]

    def with_channels(self, catalog: Catalog) -> Catalog:
        """Files whose columns have names may hold them in any order."""
        items = catalog.items if "names" in catalog.items else catalog.items.assign(names="")
        _, firsts, which = np.unique(items.hashes("names", "columns"), return_index=True, return_inverse=True)
        chosen: dict[int, list[int]] = {}
        wanted, features, remarks = self.columns, None, dict(catalog.remarks)
        for at in np.argsort(firsts):
            file, count = items["file"][firsts[at]], items["columns"][firsts[at]]
            described = json.loads(items["names"][firsts[at]] or "{}")
            names, spare = described.get("names") or catalog.features, described.get("spare", [])
            usable = [own for own in range(count) if own not in spare]
            labels = names or [str(own) for own in range(count)]
            chosen[at] = picked_among(labels, wanted, file) if wanted else usable
            if unusable := [labels[own] for own in chosen[at] if own in spare]:
                raise InputError(f"corpus.columns: {listed(unusable)} of {file} holds no numbers to go with the others")
            own = [labels[own] for own in chosen[at]] if names or wanted else None
            if features and own and own != features:
                if set(own) != set(features):
                    raise InputError(
                        f"corpus.source: {file} has the columns {listed(own)}, where {listed(features)} are expected. "
                        "Name those to study in corpus.columns"
                    )
                chosen[at] = picked_among(labels, features, file)
            features = features or own
            if wanted:
                continue
            for remark, positions in ((_SPARE, spare), (_RISING, described.get("rising", []))):
                remarks[remark] = list(dict.fromkeys([*remarks.get(remark, []), *(labels[own] for own in positions)]))
        counts = np.array([len(chosen[at]) for at in range(len(chosen))])
        if wanted or items["names"][firsts].any():
            picked = texts(as_text(chosen[at]) for at in range(len(chosen)))
            items = items.assign(picked=picked[which], columns=counts[which])
        check_same(items, "columns", "features")
        remarks = {what: own for what, own in remarks.items() if own}
        return replace(catalog, items=items, features=features, remarks=remarks)

    def planes(self, item: Item, stored: np.ndarray) -> np.ndarray:
        return (stored[:, from_text(item.picked)] if item.picked else stored)[None]

    def check_limits(self, items: Columns) -> None:
        if (columns := items["columns"][0]) > MOST_COMPONENTS:
            raise InputError(
                f"corpus.source: the vectors have {columns:,} features, and the limit is {MOST_COMPONENTS:,}. "
                "Rows are samples: transpose the array, or reduce it first"
            )
        if (rows := items["rows"].max()) < columns and items["rows"].sum() < 100 * columns:
            raise InputError(
                f"corpus.source: {items['file'][0]} has {rows:,} rows of {columns:,} columns, and looks transposed. "
                "Rows are samples, and columns are features"
            )

    def sizes(self, asked: list[int], items: Columns) -> list[int]:
        return [int(items["columns"][0])]

    def patch(self, size: int) -> Neighborhood:
        return Neighborhood.patch(1, size)

    def flat_values(self, values: np.ndarray, rate: int) -> np.ndarray:
        """A recording is silent when all its channels are."""
        flat = super().flat_values(values, rate)
        return flat & flat.all(axis=-1, keepdims=True) if flat.any() else flat

    def filled(self, values: np.ndarray, missing: np.ndarray, dead: np.ndarray) -> np.ndarray:
        """Give missing values their column's mean, which adds nothing to a surrogate's spectrum."""
        if not missing.any():
            return values
        present = np.maximum(np.count_nonzero(~missing, axis=1, keepdims=True), 1)
        return np.where(missing, np.sum(values, axis=1, where=~missing, keepdims=True) / present, values)

    @property
    def noun(self) -> str:
        return "array"
