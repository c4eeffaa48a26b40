"""Dask arrays whose tasks are made when they are needed, so that a graph of a million costs nothing to build."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from rgdask.corpus.catalog import Span
from rgdask.corpus.columns import Columns
from rgdask.corpus.pieces import Grid, Pieces, Place
from rgdask.corpus.ragged import read_spans
from rgdask.pipeline.tiles import Tiling

Recipe = tuple[Any, ...]  # a function, and the keys of its arguments


@dataclass(frozen=True, eq=False)
class _Tasks(Mapping[Any, Recipe]):
    name: str
    count: int
    recipe: Callable[[int], Recipe]
    axis: int  # along which it has several chunks
    ndim: int

    def _key(self, at: int) -> tuple[Any, ...]:
        return self.name, *(at if axis == self.axis else 0 for axis in range(self.ndim))

    def __contains__(self, key: Any) -> bool:
        is_ours = isinstance(key, tuple) and len(key) == 1 + self.ndim and key == self._key(key[1 + self.axis])
        return is_ours and 0 <= key[1 + self.axis] < self.count

    def __getitem__(self, key: Any) -> Recipe:
        if key not in self:
            raise KeyError(key)
        return self.recipe(key[1 + self.axis])

    def __iter__(self) -> Iterator[Any]:
        return map(self._key, range(self.count))

    def __len__(self) -> int:
        return self.count


def lazy_array(
    name: str,
    lengths: Sequence[int],
    recipe: Callable[[int], Recipe],
    inputs: Sequence[Any],
    width: int | None = None,
    bands: int = 1,
) -> da.Array:
    """Chunk `at` is `lengths[at]` long, and comes from `recipe(at)`. A `width` is a last axis, and `bands` a first."""
    chunks = (*[(bands,)] * (bands > 1), tuple(lengths), *[(width,)] * bool(width))
    tasks = _Tasks(name, len(lengths), recipe, int(bands > 1), len(chunks))
    graph = HighLevelGraph.from_collections(name, tasks, inputs)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks)))


def end_to_end(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The chunk for some (band, row, column) values."""
    flat = [part.reshape(len(part), -1) for part in parts]
    joined = flat[0].astype(float, copy=False) if len(flat) == 1 else np.concatenate(flat, axis=1, dtype=float)
    return joined if len(joined) > 1 else joined[0]


def values_of(items: Columns) -> list[np.ndarray]:
    """All that a chunk's values depend on, beside the samples."""
    return [items[name] for name in ("offset", "rows", "columns", "channels", "rate", "own_rate", "full_scale", "step")]


def own_rows_only(tiling: Tiling) -> Tiling:
    return replace(tiling, tiles=tiling.tiles.assign(low=tiling.tiles["start"], high=tiling.tiles["stop"]))


def block_lengths(tiling: Tiling) -> list[int]:
    tiles = tiling.tiles
    return list(np.add.reduceat((tiles["stop"] - tiles["start"]) * tiles["columns"], tiling.edges[:-1]).tolist())


@dataclass(frozen=True)
class _Held:
    """The source of items whose values are at hand, as some chunks of a corpus's `samples`."""

    pieces: Pieces
    url: str = ""
    chunk_bytes: int = 0

    def read(self, spans: Sequence[Span]) -> list[np.ndarray]:
        return read_spans(spans, lambda start, stop: self.pieces[(slice(start, stop),)], gap=0)


def _with_samples(work: Callable[..., Any], tiles: Columns, bounds: np.ndarray, *inputs: Any) -> Any:
    chunks, rest, edges = inputs[: len(bounds)], inputs[len(bounds) :], np.unique(bounds)
    held: dict[Place, np.ndarray] = {
        (int(place),): chunk for place, chunk in zip(np.searchsorted(edges, bounds[:, 0]), chunks, strict=True)
    }
    return work(tiles.assign(source=_Held(Pieces(Grid([edges]), held.__getitem__))), *rest)


class Samples:
    """The `samples` of a lazy corpus, as tasks read them."""

    def __init__(self, array: da.Array) -> None:
        self.name, self._edges = array.name, np.cumsum([0, *array.chunks[0]])

    def recipe(self, work: Callable[..., Any], tiles: Columns, *more: Any) -> Recipe:
        """For `work(tiles, *more)`, where the tiles can be read. They take only the chunks that they lie in."""
        low = tiles["offset"] + (tiles["top"] + tiles["low"]) * tiles["stored_columns"]
        high = tiles["offset"] + (tiles["top"] + tiles["high"]) * tiles["stored_columns"]
        spans = zip(np.searchsorted(self._edges, low, "right") - 1, np.searchsorted(self._edges, high), strict=True)
        touched = {at for span in spans for at in range(*span) if self._edges[at] < self._edges[at + 1]}
        chunks = np.array(sorted(touched))
        bounds = np.column_stack([self._edges[chunks], self._edges[chunks + 1]])
        return partial(_with_samples, work, tiles, bounds), *((self.name, at) for at in chunks.tolist()), *more
