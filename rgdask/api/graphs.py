"""Dask arrays whose tasks are made when they are needed, so that a graph of a million costs nothing to build."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from rgdask.corpus.catalog import Span
from rgdask.corpus.columns import Columns
from rgdask.corpus.pieces import Grid, Pieces, Place
from rgdask.corpus.ragged import read_spans

Recipe = tuple[Any, ...]  # a function, and the keys of its arguments


@dataclass(frozen=True, eq=False)
class _Tasks(Mapping[Any, Recipe]):
    name: str
    count: int
    recipe: Callable[[int], Recipe]
    more: tuple[int, ...]  # the rest of a key, for further axes

    def __contains__(self, key: Any) -> bool:
        return isinstance(key, tuple) and key[0] == self.name and key[2:] == self.more and 0 <= key[1] < self.count

    def __getitem__(self, key: Any) -> Recipe:
        if key not in self:
            raise KeyError(key)
        return self.recipe(key[1])

    def __iter__(self) -> Iterator[Any]:
        return ((self.name, at, *self.more) for at in range(self.count))

    def __len__(self) -> int:
        return self.count


def lazy_array(
    name: str,
    lengths: Sequence[int],
    recipe: Callable[[int], Recipe],
    inputs: Sequence[Any],
    width: int | None = None,
) -> da.Array:
    """Chunk `at` is `lengths[at]` long, and comes from `recipe(at)`."""
    tasks = _Tasks(name, len(lengths), recipe, (0,) if width else ())
    chunks = (tuple(lengths), (width,)) if width else (tuple(lengths),)
    return da.Array(
        HighLevelGraph.from_collections(name, tasks, inputs), name, chunks, meta=np.empty((0,) * len(chunks))
    )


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
        low, high = (
            tiles["offset"] + (tiles["top"] + tiles[edge]) * tiles["stored_columns"] for edge in ("low", "high")
        )
        spans = zip(np.searchsorted(self._edges, low, "right") - 1, np.searchsorted(self._edges, high), strict=True)
        chunks = np.array(
            sorted({at for span in spans for at in range(*span) if self._edges[at] < self._edges[at + 1]})
        )
        bounds = np.column_stack([self._edges[chunks], self._edges[chunks + 1]])
        return partial(_with_samples, work, tiles, bounds), *((self.name, at) for at in chunks.tolist()), *more
