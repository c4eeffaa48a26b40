"""Cutting items into tiles, and tiles into blocks. This follows from shapes and the filter, never from chunks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice, pairwise

import numpy as np
from scipy.fft import next_fast_len

from rgdask.corpus.catalog import Item, Span, keys_of
from rgdask.corpus.columns import Columns
from rgdask.pipeline.preprocessing import Preprocessing, Raw
from rgdask.runtime.keys import key_of

TILE_VALUES = 2**22
BLOCK_VALUES = 2**19
BLOCK_ITEMS = 512
_TINY_VALUES = 2**12
_BANDS_AT_FULL_SIZE = 6  # a filter with more has smaller tiles and blocks
_FEWEST_TILE_ROWS = 128
_STACK_VALUES, _LARGEST_STACKED = 2**16, 2**14  # so that a stack stays in the cache
_ROWS = ("start", "stop", "low", "high")


@dataclass(frozen=True, slots=True)
class Tile:
    """The vectors of one item that start in rows `start` to `stop`, and the rows `low` to `high` to read for them."""

    item: Item
    start: int
    stop: int
    low: int
    high: int

    @property
    def whole(self) -> bool:
        return self.stop - self.start == self.item.rows

    @property
    def own(self) -> slice:
        return slice(self.start - self.low, self.stop - self.low)

    @property
    def span(self) -> Span:
        return self.item, self.item.top + self.low, self.item.top + self.high

    def live(self, values: np.ndarray, dead: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of (band, item, row, column) values: its own rows, flat and with 0 where dead; and how many are not dead."""
        values, dead = (own[..., self.own, :].reshape(*own.shape[:2], -1) for own in (values, dead))
        if not dead.any():
            return values, np.full(values.shape[:2], values.shape[2])
        return np.where(dead, 0, values), np.count_nonzero(~dead, axis=2)


def tiles_in(table: Columns) -> list[Tile]:
    return [Tile(item, *rows) for item, rows in zip(table.rows(Item), table.tuples(*_ROWS), strict=True)]


def read_stored(table: Columns) -> Iterator[tuple[Tile, np.ndarray]]:
    for _, together in groupby(tiles_in(table), lambda tile: id(tile.item.source)):
        tiles = list(together)
        yield from zip(tiles, tiles[0].item.source.read([tile.span for tile in tiles]), strict=True)


def read(
    table: Columns, preprocessing: Preprocessing, stored: list[np.ndarray] | None = None
) -> Iterator[tuple[list[Tile], Raw]]:
    """Yield stacks of small tiles that follow each other and are alike, since a call for each is mostly overhead.

    `stored` holds the tiles' values, if they have been read already.
    """

    def likeness(entry: tuple[Tile, np.ndarray]) -> tuple[int, ...]:
        tile, planes = entry
        values = planes[0].size * len(preprocessing.bands)
        return values, planes.shape[1], tile.start, tile.stop, tile.low, tile.item.rate, tile.item.own_rate

    kind = preprocessing.kind
    with_values = read_stored(table) if stored is None else zip(tiles_in(table), stored, strict=True)
    every = ((tile, kind.planes(tile.item, kind.unmarked(values))) for tile, values in with_values)
    for (values, *_), alike in groupby(every, likeness):
        while stack := list(islice(alike, _STACK_VALUES // values if values <= _LARGEST_STACKED else 1)):
            tiles = [tile for tile, _ in stack]
            yield tiles, preprocessing.inspect([tile.item for tile in tiles], [planes for _, planes in stack])


def is_whole(tiles: Columns) -> np.ndarray:
    return tiles["stop"] - tiles["start"] == tiles["rows"]


def keys_of_tiles(tiles: Columns) -> np.ndarray:
    """A whole item's is the item's own."""
    keys, parts = keys_of(tiles), ~is_whole(tiles)
    keys[parts] = tiles.assign(key=keys).take(parts).hashes("key", *_ROWS)
    return keys


def _row_weights(items: Columns, preprocessing: Preprocessing) -> np.ndarray:
    """The stored values that a row counts for."""
    if (bands := len(preprocessing.bands)) <= _BANDS_AT_FULL_SIZE:
        return items["stored_columns"]
    return np.maximum(items["stored_columns"], items["columns"] * bands // _BANDS_AT_FULL_SIZE)


def _rows_of_tiles(item: Item, row_weight: int, preprocessing: Preprocessing) -> list[tuple[int, int, int, int]]:
    margins = preprocessing.margins(item)
    before, after = margins or (0, 0)
    rows_at_once = TILE_VALUES // row_weight
    own_rows = max(rows_at_once - before - after, rows_at_once // 2, _FEWEST_TILE_ROWS)
    count = -(-item.rows // own_rows) if margins else 1
    # All read as many rows, and a number that the FFT is quick at, so that one filter serves them all.
    read = min(item.rows, next_fast_len(-(-item.rows // count) + before + after, real=True))
    owns = pairwise(item.rows * part // count for part in range(count + 1))
    return [(start, stop, low := max(0, min(start - before, item.rows - read)), low + read) for start, stop in owns]


def values_in(tiles: Columns) -> np.ndarray:
    """Return the number of values that the item of each tile counts for."""
    return tiles["rows"] * tiles["row_weight"]


def edges_by_size(sizes: np.ndarray) -> np.ndarray:
    """Return where blocks begin, and where the last ends.

    Small things go together, since a task for each would be mostly overhead. Anything else goes alone.
    """
    ends, edges, growth = np.cumsum(sizes), [0], 1
    if (sizes <= _TINY_VALUES).all():  # their models take little room, and so many leave blocks enough to share
        growth = min(max(len(sizes) // (32 * BLOCK_ITEMS), 1), 4)
    while (first := edges[-1]) < len(sizes):
        fitting = np.searchsorted(ends, (ends[first - 1] if first else 0) + growth * BLOCK_VALUES, "right")
        edges.append(min(max(int(fitting), first + 1), first + growth * BLOCK_ITEMS))
    return np.array(edges)


@dataclass(frozen=True)
class Tiling:
    items: Columns
    tiles: Columns  # each has its item's columns, its rows, its `row_weight` and its `block`
    first_tiles: np.ndarray  # by item, and then the number of tiles
    edges: np.ndarray  # the same by block

    @classmethod
    def of(cls, items: Columns, preprocessing: Preprocessing) -> "Tiling":
        weights = _row_weights(items, preprocessing)
        large = np.flatnonzero(items["rows"] > TILE_VALUES // weights)
        parts = [
            _rows_of_tiles(item, weight, preprocessing)
            for item, weight in zip(items.take(large).rows(Item), weights[large].tolist(), strict=True)
        ]
        counts = np.ones(len(items), int)
        counts[large] = [len(own) for own in parts]
        firsts = np.append(0, np.cumsum(counts))
        tiles = items.assign(row_weight=weights).take(np.repeat(np.arange(len(items)), counts))
        tiles = tiles.assign(start=0, stop=tiles["rows"], low=0, high=tiles["rows"])
        if len(tiles) > len(items):
            rows = np.array([tiles[name] for name in _ROWS])
            for item, own in zip(large, parts, strict=True):
                rows[:, firsts[item] : firsts[item + 1]] = np.transpose(own)
            tiles = tiles.assign(**dict(zip(_ROWS, rows, strict=True)))
        return cls._in_blocks(items, tiles, firsts)

    @classmethod
    def _in_blocks(cls, items: Columns, tiles: Columns, firsts: np.ndarray) -> "Tiling":
        edges = edges_by_size(values_in(tiles))
        return cls(items, tiles.assign(block=np.repeat(np.arange(len(edges) - 1), np.diff(edges))), firsts, edges)

    def of_items(self, items: slice) -> "Tiling":
        """Without its blocks."""
        firsts = self.first_tiles[items.start : items.stop + 1]
        return Tiling(
            self.items.take(items), self.tiles.take(slice(firsts[0], firsts[-1])), firsts - firsts[0], firsts[:0]
        )

    def tiles_of_items(self, items: np.ndarray) -> np.ndarray:
        """A mask, from their positions."""
        return np.repeat(np.isin(np.arange(len(self.items)), items), np.diff(self.first_tiles))

    def only(self, items: np.ndarray) -> "Tiling":
        """As if the corpus had no others."""
        tiles = self.tiles.take(self.tiles_of_items(items))
        return self._in_blocks(self.items.take(items), tiles, np.append(0, np.cumsum(np.diff(self.first_tiles)[items])))

    @cached_property
    def item_keys(self) -> np.ndarray:
        return keys_of(self.items)

    @cached_property
    def tile_keys(self) -> np.ndarray:
        return self.item_keys if len(self.tiles) == len(self.items) else keys_of_tiles(self.tiles)

    @cached_property
    def key(self) -> str:
        return key_of(self.tile_keys, self.edges)

    @property
    def tiled_items(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.first_tiles) > 1)

    def item_at(self, tile: int) -> int:
        return int(np.searchsorted(self.first_tiles, tile, "right")) - 1

    def tiles_of_item(self, item: int) -> slice:
        return slice(self.first_tiles[item], self.first_tiles[item + 1])

    def tiles_of_block(self, block: int) -> slice:
        return slice(self.edges[block], self.edges[block + 1])

    def blocks_of_item(self, item: int) -> range:
        first, last = self.tiles["block"][[self.first_tiles[item], self.first_tiles[item + 1] - 1]]
        return range(first, last + 1)

    def by_item(self, by_tile: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_tile, self.first_tiles[:-1])

    def regrouped(self, tiles: np.ndarray) -> list[np.ndarray]:
        """The positions of some of the tiles, in blocks of their own."""
        edges = edges_by_size(values_in(self.tiles)[tiles])
        return [tiles[start:stop] for start, stop in pairwise(edges)]
