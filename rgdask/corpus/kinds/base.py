"""What a kind of corpus answers for. Its fields are keys of the config's `corpus`."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, StrictInt

from rgdask.corpus.axes import Axes
from rgdask.corpus.catalog import Catalog, Item
from rgdask.corpus.columns import Columns
from rgdask.corpus.limits import check_claim
from rgdask.corpus.readers import suffix
from rgdask.corpus.readers.base import Reader
from rgdask.errors import InputError, listed
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.settings import MOST_COMPONENTS, MOST_LISTED, Number, Settings, Several, Text, Word
from rgdask.signals.markers import as_missing
from rgdask.signals.masks import flat_mask, shortest_silence
from rgdask.storage.stores import Variable, variable


class Kind(Settings):
    flat: Annotated[Literal["exclude", "keep"], Word] = "exclude"
    normalize: Annotated[Literal["none", "rms"], Word] = "none"
    columns: Annotated[list[StrictInt | Text], Field(min_length=1, max_length=MOST_COMPONENTS), Several] | None = None
    dims: Annotated[list[Text], Field(min_length=1, max_length=8), Several] | None = None
    missing: Annotated[list[Annotated[float, Number]], Field(max_length=MOST_LISTED), Several] | None = None
    surrogate: Annotated[Literal["none", "phases"], Word] = "none"

    name: ClassVar[str]
    defaults: ClassVar[dict[str, Any]]  # of the config's other keys
    fixed_keys: ClassVar[tuple[str, ...]] = ()  # of the config, that do not apply to it
    readers: ClassVar[dict[str, Reader]]  # by suffix
    table_readers: ClassVar[dict[str, Reader]] = {}  # among those. Beside other data, such files only describe it
    axes: ClassVar[Axes]
    unit: ClassVar[str]  # of a size or a lag
    largest_patch: ClassVar[int]
    longest_reach: ClassVar[int]  # the most rows that a vector can span
    # Limits, in quantisation steps, under which a response shows only the rounding. See `at_rounding_level`.
    faint_steps: ClassVar[tuple[float, float]] = (0.7, 0.85)
    rounding_in_mixture: ClassVar[float] = 1.0  # of that in each channel
    clipped_ends: ClassVar[int] = 0  # the top of the range, or both ends
    centred: ClassVar[bool] = False  # whether an unfiltered item loses its mean
    columns_are_variables: ClassVar[bool] = False  # each with its own units and rounding, and perhaps redundant
    may_be_slow: ClassVar[bool] = False  # whether unfiltered neighbours can be too alike to count as samples
    level_word: ClassVar[str] = "level"  # for the RMS of a filtered item
    constant_reason: ClassVar[str] = "constant"
    dead_reason: ClassVar[str] = "no vector is clear of flat regions"
    places: ClassVar[dict[str, str]] = {"position": "first sample or row in the file"}  # of a vector: row, column

    # Reading

    def sample_files(self) -> list[tuple[str, str]]:
        """The URL and the stamp of each file of `source: sample`."""
        raise NotImplementedError

    @property
    def asks_for_channels(self) -> bool:
        """Whether the config chooses among channels, so that an array is expected to have an axis of them."""
        return False

    @property
    def keeps_channels(self) -> bool:
        """Whether channels are read and stored apart, and not mixed into one at once."""
        return self.asks_for_channels

    @property
    def ingested_dims(self) -> list[str] | None:
        """The names of axes, where they decide what a corpus store holds."""
        return None

    def reader_for(self, url: str) -> Reader:
        return self.readers[url if url in self.readers else suffix(url)]

    def check_claim(self, rows: int, columns: int, rate: int = 0, items: int = 1) -> None:
        check_claim(rows, columns, rate, items)

    def asked_rate(self) -> int | None:
        return None

    def common_rate(self, items: Columns) -> int:
        """The rate that all items are brought to, or 0 where they are not."""
        return 0

    def rate_of_array(self, name: str, stated: Any) -> int:
        return 0

    def full_scale(self, dtype: np.dtype) -> float:
        return 1.0

    def mixed(self, channels: np.ndarray, signs: Callable[[], np.ndarray]) -> np.ndarray:
        """From the (row, column, channel) values of a user's array."""
        return channels[..., 0]

    # Choosing what is studied

    def faulty_files(self, catalog: Catalog) -> dict[str, str]:
        """Return the files that were stored, and of which a part that is studied could not be read, with the causes."""
        return {}

    def with_channels(self, catalog: Catalog) -> Catalog:
        """With each item's `picked` channels or columns, and the names of those as its `features`."""
        raise NotImplementedError

    def studied(self, items: Columns) -> Columns:
        return items

    def check_alike(self, items: Columns) -> None:
        """Refuse items that cannot be studied together."""

    def check_limits(self, items: Columns) -> None:
        """Refuse items that are too large to be studied."""

    def at_rate(self, rate: int) -> "Kind":
        return self

    def sizes(self, asked: list[int], items: Columns) -> list[int]:
        return asked

    def patch(self, size: int) -> Neighborhood:
        raise NotImplementedError

    def pair(self, lag: int, direction: str = "row") -> Neighborhood:
        return Neighborhood.pair(lag * (direction != "row"), lag * (direction != "column"))

    def default_lags(self, rate: int) -> list[int]:
        return []

    # Before the filter

    def unmarked(self, stored: np.ndarray) -> np.ndarray:
        """Return stored values with NaN for those of `corpus.missing`."""
        return as_missing(stored, self.missing) if self.missing else stored

    def planes(self, item: Item, stored: np.ndarray) -> np.ndarray:
        """From some stored rows, the (channel, row, column) values that are studied."""
        raise NotImplementedError

    def flat_window(self, rate: int) -> tuple[int, int]:
        return (shortest_silence(rate), 1) if rate else (0, 0)

    def flat_values(self, values: np.ndarray, rate: int) -> np.ndarray:
        window = self.flat_window(rate)
        if self.flat == "keep" or not window[0]:
            return np.zeros(values.shape, bool)
        return flat_mask(values, *window)

    @property
    def undoes_srgb(self) -> bool:
        """Whether the stored values are sRGB's codes, of which the linear intensities are studied."""
        return False

    def log_floor(self) -> float:
        """Where the log is taken, the darkest value as a share of the item's mean; otherwise 0."""
        return 0

    def filled(self, values: np.ndarray, missing: np.ndarray, dead: np.ndarray) -> np.ndarray:
        """(item, row, column) values, with something harmless where there is nothing to filter."""
        return np.where(missing, 0, values) if missing.any() else values

    def variables(self, values: np.ndarray) -> np.ndarray:
        """(channel, item, row, column) values as (item, variable, value): of a table's columns, or of the channels."""
        if self.columns_are_variables:
            return values[0].swapaxes(1, 2)
        return values.reshape(*values.shape[:2], -1).swapaxes(0, 1)

    # In results and in words

    @property
    def noun(self) -> str:
        raise NotImplementedError

    def shape_label(self, item: Item) -> str:
        return f"{item.rows:,} samples"

    def size_label(self, size: int) -> str:
        return f"{size} {self.unit}"

    def lag_label(self, lag: int) -> str:
        return f"{lag} {self.unit}"

    def describe(self) -> list[str]:
        """Its preprocessing, as in "Measured with ..."."""
        steps = []
        if self.surrogate == "phases":
            steps.append(f"each {self.noun} replaced by Gaussian noise of its spectrum")
        if self.normalize == "rms":
            steps.append(f"each {self.noun} scaled to unit RMS")
        return steps

    def milliseconds(self, samples: np.ndarray) -> np.ndarray | None:
        return None

    def item_coordinates(self, items: Columns) -> dict[str, Variable]:
        return {}

    def item_facts(self, items: Columns) -> dict[str, Variable]:
        return {
            "rows": variable("item", items["rows"], "image rows, sound samples or vectors"),
            "columns": variable("item", items["columns"], "image columns or features"),
            "lossy": variable("item", items["lossy"], "whether the file's compression loses detail"),
        }


def check_same(items: Columns, column: str, unit: str) -> None:
    values, firsts = np.unique(items[column], return_index=True)
    if len(values) > 1:
        differing = listed(f"{items['name'][at]} ({value} {unit})" for value, at in zip(values, firsts, strict=True))
        raise InputError(f"corpus.source: items do not match: {differing}. Study them apart")
