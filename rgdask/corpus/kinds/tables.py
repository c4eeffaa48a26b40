"""Tables, whose rows are the vectors: `kind: vectors`."""

from typing import Any, ClassVar

import numpy as np

from rgdask.corpus import table_choice
from rgdask.corpus.axes import COLOUR, Axes
from rgdask.corpus.catalog import Catalog, Item
from rgdask.corpus.channels import from_text
from rgdask.corpus.columns import Columns
from rgdask.corpus.kinds.base import Kind, check_same
from rgdask.corpus.readers import sounds, suffix, synthetic, tables
from rgdask.corpus.readers.base import Reader
from rgdask.errors import InputError
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.settings import MOST_COMPONENTS

_FEATURES = ("feature", "features", "component", "components", "channel", "channels", "band", "bands", "c")


class Tables(Kind):
    name, unit = "vectors", "features"
    defaults: ClassVar[dict[str, Any]] = {"filter": "none", "pairs": None, "methods": ["pca", "rg"]}
    fixed_keys = ("patches.sizes", "patches.bands", "pairs.lags", "pairs.direction")
    axes = Axes(
        {"row": ("time", "t", "sample", "samples"), "column": (*_FEATURES, *COLOUR)},
        "vectors are (sample, feature) or (item, sample, feature)",
        fewest=2,
    )
    table_readers = tables.readers(axes)
    readers = sounds.COLUMNS | synthetic.TABLES | table_readers
    largest_patch, longest_reach = MOST_COMPONENTS, 1
    columns_are_variables = True

    def sample_files(self) -> list[tuple[str, str]]:
        return [(name, "") for name in synthetic.TABLES]

    @property
    def ingested_dims(self) -> list[str] | None:
        return self.dims

    def reader_for(self, url: str) -> Reader:
        if self.dims and suffix(url) in self.table_readers:
            return tables.readers(self.axes, self.dims)[suffix(url)]
        return super().reader_for(url)

    def faulty_files(self, catalog: Catalog) -> dict[str, str]:
        return table_choice.faulty_files(catalog, self.columns)

    def with_channels(self, catalog: Catalog) -> Catalog:
        chosen = table_choice.with_columns_chosen(catalog, self.columns)
        check_same(chosen.items, "columns", "features")
        return chosen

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
                "Rows are samples, and columns are features, unless corpus.dims names the axes"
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
