"""The units of work. They follow from item shapes and the filter alone, never from chunks or workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby, pairwise, starmap

import numpy as np
from scipy.fft import next_fast_len

from rgdask.corpus.items import Item, Span
from rgdask.corpus.preprocess import Level, Preprocessing, Raw
from rgdask.signals.dither import atom_bits, dither_rows
from rgdask.signals.windows import Cut, Windows

TILE_VALUES = 2**22
BATCH_VALUES = 2**19
BATCH_ITEMS = 512
_FEWEST_TILE_ROWS = 128


@dataclass(frozen=True, slots=True)
class Tile:
    """The vectors of one item that start in rows `start` to `stop`, and the rows to read for them."""

    index: int  # of the item in the study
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

    def live(self, values: np.ndarray, dead: np.ndarray) -> np.ndarray:
        """Of the rows that were read, the tile's own values that are not dead."""
        return values[self.own][~dead[self.own]] if dead.any() else values[self.own].ravel()


def tiles_of(index: int, item: Item, preprocessing: Preprocessing) -> list[Tile]:
    margins = preprocessing.margins(item)
    before, after = margins or (0, 0)
    rows_at_once = TILE_VALUES // item.stored_columns
    own_rows = max(rows_at_once - before - after, rows_at_once // 2, _FEWEST_TILE_ROWS)
    count = -(-item.rows // own_rows) if margins and item.rows > rows_at_once else 1
    # All read as many rows, and a number that the FFT is quick at, so that one filter serves them all.
    read = min(item.rows, next_fast_len(-(-item.rows // count) + before + after, real=True))
    bands = pairwise(item.rows * part // count for part in range(count + 1))
    return [
        Tile(index, item, start, stop, low := max(0, min(start - before, item.rows - read)), low + read)
        for start, stop in bands
    ]


def batches(tiles: Sequence[Tile]) -> list[list[Tile]]:
    """Small whole items together, since a task for each would be mostly overhead; anything else alone."""
    grouped: list[list[Tile]] = []
    values = BATCH_VALUES
    for tile in tiles:
        size = tile.item.rows * tile.item.stored_columns
        if not grouped or values + size > BATCH_VALUES or len(grouped[-1]) == BATCH_ITEMS:
            grouped.append([])
            values = 0
        grouped[-1].append(tile)
        values += size
    return grouped


@dataclass(frozen=True)
class Layout:
    """Tiles in order; blocks as runs of tiles; units as runs of blocks that hold whole items."""

    tiles: list[Tile]
    blocks: list[range]
    units: list[range]

    @classmethod
    def of(cls, items: Sequence[Item], preprocessing: Preprocessing) -> "Layout":
        tiles = [tile for index, item in enumerate(items) for tile in tiles_of(index, item, preprocessing)]
        blocks = list(starmap(range, pairwise(accumulate(map(len, batches(tiles)), initial=0))))
        firsts = [at for at, block in enumerate(blocks) if tiles[block.start].start == 0]
        return cls(tiles, blocks, list(starmap(range, pairwise([*firsts, len(blocks)]))))

    @property
    def item_of(self) -> np.ndarray:
        """By tile."""
        return np.array([tile.index for tile in self.tiles])

    @property
    def first_tiles(self) -> np.ndarray:
        """By item."""
        return np.flatnonzero([tile.start == 0 for tile in self.tiles])

    def tiles_in(self, blocks: range) -> slice:
        return slice(self.blocks[blocks[0]].start, self.blocks[blocks[-1]].stop)


def read_tiles(tiles: Sequence[Tile], preprocessing: Preprocessing) -> Iterator[Raw]:
    for source, together in groupby(tiles, lambda tile: tile.item.source):
        spans = [tile.span for tile in together]
        for (item, _, _), stored in zip(spans, source.read(spans), strict=True):
            yield preprocessing.inspect(item, stored[:, item.left : item.left + item.columns])


def live_positions(tile: Tile, dead: np.ndarray, cut: Cut, preprocessing: Preprocessing) -> np.ndarray:
    """A mask over the rows that were read, of where this tile's vectors start."""
    clear = cut.clear_of(dead)
    clear[: tile.own.start] = clear[tile.own.stop :] = False
    if cut.pair and (stride := preprocessing.pair_stride) > 1:
        clear[np.arange(tile.low, tile.high) % stride != 0] = False
    return clear


@dataclass(frozen=True)
class Signal:
    tile: Tile
    values: np.ndarray
    dead: np.ndarray
    undefined: np.ndarray
    atoms: np.ndarray | float = 0.0  # by variable, once dithered


@dataclass(frozen=True)
class Block:
    tiles: Sequence[Tile]
    levels: Sequence[Level]
    preprocessing: Preprocessing
    loaded: list[Signal] = field(default_factory=list)  # kept for further passes within one task

    def signals(self) -> list[Signal]:
        if not self.loaded:
            prepare = self.preprocessing
            for tile, level, raw in zip(self.tiles, self.levels, read_tiles(self.tiles, prepare), strict=True):
                response = prepare.respond(tile.item, raw, level)
                self.loaded.append(Signal(tile, response.values, response.dead, response.undefined))
        return self.loaded

    def only(self, index: int) -> "Block":
        keep = slice(index, index + 1)
        return replace(self, tiles=self.tiles[keep], levels=self.levels[keep], loaded=self.signals()[keep])

    def dithered(self, signal: Signal, level: Level, steps: np.ndarray, seed: int) -> Signal:
        """Unfiltered values may be quantised, and have no entropy until they are dithered."""
        prepare, full_scale = self.preprocessing, signal.tile.item.full_scale
        if prepare.filter != "none":
            return signal
        levels = variables = prepare.variables(np.where(signal.dead, np.nan, signal.values))
        if full_scale > 1:  # integer pixels, whose lattice is hidden by the mixing of colours and by the log
            pixels = variables / level.gain + level.centre
            pixels = np.exp(pixels) if prepare.log else pixels
            levels = np.round(pixels * full_scale)
            steps = np.maximum(np.nan_to_num(steps, posinf=0), 1 / full_scale)
            steps = steps / np.maximum(pixels, 1 / full_scale) if prepare.log else steps
        values = dither_rows(variables, seed, steps * level.gain).T.reshape(signal.values.shape)
        return replace(signal, values=np.ascontiguousarray(values), atoms=atom_bits(levels))

    def windows(self, signal: Signal, cut: Cut) -> Windows:
        clear = live_positions(signal.tile, signal.dead, cut, self.preprocessing)
        return Windows(signal.values, cut, np.flatnonzero(clear))
