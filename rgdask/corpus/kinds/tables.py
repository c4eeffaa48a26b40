"""Tables, whose rows are the vectors: `kind: vectors`."""

from typing import Any, ClassVar

import numpy as np

from rgdask.corpus.axes import COLOUR, Axes
from rgdask.corpus.columns import Columns
from rgdask.corpus.kinds.base import Kind, check_same
from rgdask.corpus.readers import sounds, synthetic
from rgdask.errors import InputError
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.settings import MOST_COMPONENTS

_FEATURES = ("feature", "features", "component", "components", "channel", "channels", "band", "bands", "c")


class Tables(Kind):
    name, unit = "vectors", "features"
    defaults: ClassVar[dict[str, Any]] = {"filter": "none", "pairs": None, "methods": ["pca", "rg"]}
    fixed_keys = ("patches.sizes", "pairs.lags", "pairs.samples", "pairs.neighbors")
    readers = sounds.CHANNELS | synthetic.TABLES
    axes = Axes(
        {"row": ("time", "t", "sample", "samples"), "column": (*_FEATURES, *COLOUR)},
        "vectors are (sample, feature) or (item, sample, feature)",
        fewest=2,
    )
    largest_patch, longest_reach = MOST_COMPONENTS, 1
    columns_are_variables = True

    def sample_files(self) -> list[tuple[str, str]]:
        return [(name, "") for name in synthetic.TABLES]

    def check_alike(self, items: Columns) -> None:
        check_same(items, "columns", "features")

    def check_limits(self, items: Columns) -> None:
        if (columns := items["columns"][0]) > MOST_COMPONENTS:
            raise InputError(
                f"corpus.source: the vectors have {columns:,} features, and the limit is {MOST_COMPONENTS:,}. "
                "Rows are samples: transpose the array, or reduce it first"
            )

    def sizes(self, asked: list[int], items: Columns) -> list[int]:
        return [int(items["columns"][0])]

    def patch(self, size: int) -> Neighborhood:
        return Neighborhood.patch(1, size)

    def flat_values(self, values: np.ndarray, rate: int) -> np.ndarray:
        """A recording is silent when all its channels are."""
        flat = super().flat_values(values, rate)
        return flat & flat.all(axis=1, keepdims=True)

    @property
    def noun(self) -> str:
        return "array"
