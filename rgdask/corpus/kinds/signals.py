"""What images and sounds have in common: channels, which are mixed, studied one by one, or taken as bands."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np

from rgdask.corpus.catalog import Catalog, Item
from rgdask.corpus.channels import as_text, from_text, picked_among
from rgdask.corpus.columns import TEXT, Columns, texts
from rgdask.corpus.kinds.base import Kind
from rgdask.corpus.readers import suffix
from rgdask.corpus.readers.base import Reader
from rgdask.errors import InputError, listed
from rgdask.settings import Word
from rgdask.storage.stores import Variable, variable


class Signals(Kind):
    channels: Annotated[Literal["mix", "each", "together"], Word] = "mix"

    channel_readers: ClassVar[dict[str, Reader]]
    channel_names: ClassVar[dict[int, list[str]]]  # by their number; any others are numbered

    @property
    def asks_for_channels(self) -> bool:
        return self.channels != "mix" or bool(self.columns)

    def reader_for(self, url: str) -> Reader:
        return (self.keeps_channels and self.channel_readers.get(suffix(url))) or super().reader_for(url)

    def with_channels(self, catalog: Catalog) -> Catalog:
        items, names, catalog = catalog.items, catalog.features, replace(catalog, features=None)
        if not self.keeps_channels:
            return catalog
        counts, firsts, which = np.unique(items["channels"], return_index=True, return_inverse=True)
        picked = [self._picked(count, names, file) for count, file in zip(counts, items["file"][firsts], strict=True)]
        if self.channels == "each":
            return replace(catalog, items=_one_by_one(items, picked, which))
        if self.channels == "together" and len({tuple(own) for own in picked}) > 1:
            differing = listed(
                f"{file} ({listed(own)})" for file, own in zip(items["file"][firsts], picked, strict=True)
            )
            raise InputError(
                f"corpus.channels: the items differ in their channels: {differing}. "
                "Study them apart, or choose the same of each with corpus.columns"
            )
        items = items.assign(picked=texts(as_text(list(own.values())) for own in picked)[which])
        return replace(catalog, items=items, features=list(picked[0]) if self.channels == "together" else None)

    def names_of_channels(self, count: int) -> list[str]:
        return self.channel_names.get(count) or [str(at) for at in range(count)]

    def _picked(self, count: int, names: list[str] | None, file: str) -> dict[str, int]:
        """Positions, by name."""
        if not names or len(names) != count:
            names = self.names_of_channels(count)
        if len(set(names)) < count:
            raise InputError(f"corpus.source: some channels of {file} have the same name: {listed(names)}")
        asked = self.columns or [name for name in names if name != "alpha"]
        return {names[at]: at for at in picked_among(names, asked, file)}

    def planes(self, item: Item, stored: np.ndarray) -> np.ndarray:
        values = stored.reshape(len(stored), -1, item.channels)[:, item.left : item.left + item.columns]
        values = values[..., from_text(item.picked)] if item.picked else values
        if self.channels == "mix" and values.shape[-1] > 1:
            return self.mixed_late(values, item.full_scale)[None]
        return values.transpose(2, 0, 1)

    def mixed_late(self, channels: np.ndarray, full_scale: float = 1.0) -> np.ndarray:
        """From the (row, column, channel) values of an item whose channels were stored apart."""
        raise NotImplementedError

    def item_coordinates(self, items: Columns) -> dict[str, Variable]:
        return {"channel": variable("item", items["channel"], "channel of the file")} if "channel" in items else {}

    def describe(self) -> list[str]:
        several = len(self.columns or ()) > 1
        chosen = f"the channel{'s' * several} {listed(self.columns)}" if self.columns else "the channels"
        how = {"mix": "mixed" * several, "each": "one by one", "together": "as bands"}[self.channels]
        if not self.asks_for_channels:
            return super().describe()
        return [f"{chosen} {how}".strip(), *super().describe()]


def _one_by_one(items: Columns, picked: list[dict[str, int]], which: np.ndarray) -> Columns:
    """Item `at` has the channels `picked[which[at]]`. Each becomes an item."""
    lengths = np.array([len(own) for own in picked])
    counts, starts = lengths[which], (np.cumsum(lengths) - lengths)[which]
    channel = np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)
    names = texts(name for own in picked for name in own)[channel]
    positions = texts(str(at) for own in picked for at in own.values())[channel]
    parts = items.take(np.repeat(np.arange(len(items)), counts))
    return parts.assign(name=parts["name"] + np.array("#", TEXT) + names, channel=names, picked=positions)
