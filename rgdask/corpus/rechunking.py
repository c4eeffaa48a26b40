"""Reading a user's array once, where its chunks lie across the blocks and each would be read many times."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rgdask.corpus.arrays import DenseSource
from rgdask.corpus.columns import Columns
from rgdask.corpus.pieces import Grid, Pieces, Place, inside
from rgdask.runtime.checkpoints import Checkpoints
from rgdask.runtime.keys import key_of
from rgdask.runtime.resumable import Resumable

_MOST_READINGS = 1.4
_REGION_VALUES = 2**22


def by_source(tiles: Columns) -> Iterator[tuple[DenseSource, slice]]:
    """The chunked arrays among the sources, each with its run of tiles."""
    sources = tiles["source"]
    identities = np.fromiter(map(id, sources), np.intp, len(sources))
    starts = np.flatnonzero(np.diff(identities, prepend=0)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(tiles)], strict=True):
        if isinstance(sources[start], DenseSource) and sources[start].chunks:
            yield sources[start], slice(start, stop)


def is_wasteful(source: DenseSource, tiles: Columns) -> bool:
    """Whether a pass over these tiles, block by block, would read its chunks too often."""
    assert source.chunks
    side = source.chunks[source.roles.index("row")]
    low, high = tiles["top"] + tiles["low"], tiles["top"] + tiles["high"]
    first, last = low // side, (high - 1) // side
    stack_chunks = source.places_of(tiles["offset"]) // np.array(source.chunks)[source.stacked, None]
    chunk = np.ravel_multi_index((0 * low, *stack_chunks), [1, *(source.shape[axis] for axis in source.stacked)])
    # Neighbours in the stack are read together, if they are in one block and have the same rows.
    apart = [np.diff(tiles["block"]), np.diff(low), np.diff(high), np.diff(tiles["offset"]) - 1]
    reading = np.cumsum(np.append(True, np.any(apart, axis=0)))
    _, once = np.unique(reading * (chunk.max() + 1) + chunk, return_index=True)
    read = (last - first + 1)[once].sum()
    read += len(source.excerpts) * np.count_nonzero(high - low < source.rows)
    # The distinct chunks are the union of these intervals, on an axis that has each stack's chunks in turn.
    starts = chunk * -(-source.rows // side) + first
    order = np.argsort(starts, kind="stable")
    starts, stops = starts[order], np.maximum.accumulate((starts + last - first + 1)[order])
    return bool(read > _MOST_READINGS * (stops - np.maximum(starts, np.append(0, stops[:-1]))).sum())


def regions_of(source: DenseSource) -> Grid:
    """Whole chunks, in runs that are worth a task."""
    assert source.chunks
    sides = np.minimum(source.chunks, source.shape).tolist()
    for axis in reversed(range(len(sides))):
        sides[axis] = min(source.shape[axis], sides[axis] * max(1, _REGION_VALUES // math.prod(sides)))
    return Grid.regular(source.shape, sides)


def regions_under(source: DenseSource, regions: Grid, tiles: Columns, by_rows: bool = False) -> list[Place]:
    """Those that hold any of these tiles' items; with `by_rows`, only as far down as the tiles go."""
    box, items = [slice(None)] * len(source.shape), source.places_of(tiles["offset"])
    for axis, at in zip(source.stacked, items, strict=True):
        box[axis] = slice(at.min(), at.max() + 1)
    under: set[Place] = set()
    for rows in [slice(tiles["low"].min(), tiles["high"].max()), *source.excerpts] if by_rows else [slice(None)]:
        box[source.roles.index("row")] = rows
        under.update(regions.places(tuple(box)))
    places = [
        np.searchsorted(regions.edges[axis], at, "right") - 1 for axis, at in zip(source.stacked, items, strict=True)
    ]
    wanted = {tuple(place) for place in np.unique(np.transpose(places), axis=0).tolist()} if places else {()}
    return [place for place in sorted(under) if tuple(place[axis] for axis in source.stacked) in wanted]


def _slabs_of(source: DenseSource) -> Grid:
    """Runs of whole rows or whole items, a fraction of a block each."""
    sides, row = list(source.shape), source.roles.index("row")
    item_values = math.prod(sides) // math.prod(sides[axis] for axis in source.stacked)
    room = (2**20 if item_values > _REGION_VALUES else 2**17) * source.rows // item_values
    for axis in [row, *reversed(source.stacked)]:
        sides[axis], room = min(max(room, 1), sides[axis]), room // sides[axis]
    return Grid.regular(source.shape, sides)


def _piece_key(prefix: str, place: Place) -> str:
    return f"{prefix}-{'-'.join(map(str, place))}"


def _load(checkpoints: Checkpoints, prefix: str, place: Place) -> np.ndarray:
    return np.asarray(checkpoints.load(_piece_key(prefix, place)))


def _copy(source: DenseSource, region: tuple[slice, ...], grid: Grid, checkpoints: Checkpoints, prefix: str) -> None:
    values = source.opened()(region)
    for place in grid.places(region):
        checkpoints.save(_piece_key(prefix, place), values[inside(region, grid.box(place))])


def rechunked(tiles: Columns, runner: Resumable) -> Columns:
    """These tiles, reading from a copy among the checkpoints wherever their arrays' chunks would be wasteful."""
    sources, copies, done = np.array(tiles["source"]), [], runner.checkpoints.keys()
    for source, own in by_source(tiles):
        if is_wasteful(source, tiles.take(own)):
            regions = regions_of(source)
            grid = regions.cut_by(_slabs_of(source))
            prefix = key_of(_copy, source.url, tiles["stamp"][own.start], grid)
            sources[own] = replace(source, pieces=Pieces(grid, partial(_load, runner.checkpoints, prefix)))
            for region in map(regions.box, regions_under(source, regions, tiles.take(own))):
                if not all(_piece_key(prefix, place) in done for place in grid.places(region)):
                    copies.append((source, region, grid, runner.checkpoints, prefix))
    runner.each("copy", _copy, len(copies), copies)
    return tiles.assign(source=sources)
