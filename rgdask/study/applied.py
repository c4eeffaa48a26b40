"""The layout of an applied dataset, and the tasks that fill its chunks."""

from dataclasses import dataclass
from uuid import uuid4

import numpy as np

from rgdask.cluster.tasks import Task, total
from rgdask.corpus.blocks import Block, Signal, Tile, batches
from rgdask.corpus.preprocess import Level
from rgdask.errors import InputError
from rgdask.signals.windows import Cut, Windows
from rgdask.storage import stores
from rgdask.storage.parts import digest
from rgdask.study.plan import Study
from rgdask.transforms.model import Model, forward_each

_CHUNK_VALUES = 2**20
_CHUNK_ROWS = 2**16
_CHUNKS_PER_TASK = 8


@dataclass(frozen=True)
class Grid:
    """Where the vectors that are written start: every `stride`-th position, after the filter's start-up."""

    cut: Cut
    stride: int
    first_row: int

    def lines(self, tile: Tile) -> tuple[range, range]:
        first = max(tile.start, self.first_row)
        first += (self.first_row - first) % self.stride
        rows = range(first, min(tile.stop, tile.item.rows - self.cut.height + 1), self.stride)
        return rows, range(0, tile.item.columns - self.cut.width + 1, self.stride)

    def count(self, tile: Tile) -> int:
        rows, columns = self.lines(tile)
        return len(rows) * len(columns)


def _chunk_rows(d: int) -> int:
    return min(_CHUNK_ROWS, _CHUNK_VALUES // d)


def arrays_for(n: int, d: int, kind: str) -> dict[str, dict[str, object]]:
    if not n:
        raise InputError("source: every item is too small to hold a vector")
    places = (
        {"row": "top row in the image", "column": "left column in the image"}
        if kind == "images"
        else {"position": "first sample or row in the file"}
    )

    def array(dtype: object, long_name: str, units: str = "1", *more: int, **attributes: str) -> dict[str, object]:
        return {
            "shape": (n, *more),
            "rows_per_chunk": _chunk_rows(d),
            "dtype": dtype,
            "dimension_names": ["sample", "component"][: 1 + len(more)],
            "attributes": {"long_name": long_name, "units": units, **attributes},
        }

    coordinates = " ".join(["item", *places])
    return {
        "vectors": array("f4", "transformed vectors", "1", d, coordinates=coordinates),
        "log_det_jacobian": array("f4", "log determinant of the Jacobian", "nats", coordinates=coordinates),
        "item": array(str, "item that the vector came from"),
        **{name: array("i8", meaning) for name, meaning in places.items()},
    }


def writing_task(
    draft: str, study: Study, levels: list[Level], models: list[Task], grid: Grid, ends: np.ndarray, components: int
) -> Task:
    step = _CHUNKS_PER_TASK * _chunk_rows(components)

    key = uuid4().hex  # a checkpoint cannot vouch for chunks: each run has every share look at its own

    def leaf(index: int) -> Task:
        rows = range(index * step, min((index + 1) * step, int(ends[-1])))
        first, last = np.searchsorted(ends, [rows.start, rows.stop - 1], "right")
        tiles = study.layout.tiles[first : last + 1]
        blocks = [Block(batch, [levels[t.index] for t in batch], study.preprocessing) for batch in batches(tiles)]
        own = {models[tile.index].key: models[tile.index] for tile in tiles}
        share = _Share(
            draft,
            blocks,
            [models[tile.index].key for tile in tiles],
            grid,
            rows,
            int(ends[first]) - grid.count(tiles[0]),
            components,
        )
        return Task(digest(key, index), "apply", _Share.write, [share, own])

    return total(key, "apply", range(-(-int(ends[-1]) // step)), leaf)


@dataclass(frozen=True)
class _Share:
    """Whole chunks of the output, and the tiles that they come from."""

    draft: str
    blocks: list[Block]
    model_keys: list[str]  # by tile
    grid: Grid
    rows: range
    first: int  # the row of the first tile's first vector
    components: int  # of the widest model; others leave NaN

    def write(self, models: dict[str, Model | None]) -> None:
        names = arrays_for(1, self.components, self.blocks[0].preprocessing.kind)
        if all(stores.holds_rows(f"{self.draft}/{name}", self.rows) for name in names):
            return
        at, keys, pieces = self.first, iter(self.model_keys), []
        for block in self.blocks:
            for signal in block.signals():
                count = self.grid.count(signal.tile)
                wanted, model = (
                    np.arange(max(self.rows.start - at, 0), min(self.rows.stop - at, count)),
                    models[next(keys)],
                )
                if len(wanted):
                    pieces.append(self._transformed(signal, wanted, model, block.preprocessing.kind))
                at += count
            block.loaded.clear()
        for name in pieces[0]:
            stores.write_rows(
                f"{self.draft}/{name}", self.rows.start, np.concatenate([piece[name] for piece in pieces])
            )

    def _transformed(self, signal: Signal, wanted: np.ndarray, model: Model | None, kind: str) -> dict[str, np.ndarray]:
        tile, cut = signal.tile, self.grid.cut
        rows, columns = self.grid.lines(tile)
        row, column = rows.start + wanted // len(columns) * rows.step, wanted % len(columns) * columns.step
        windows = Windows(signal.values, cut, (row - tile.low) * tile.item.columns + column)
        vectors, log_dets = np.full((len(wanted), self.components), np.nan, "f4"), np.full(len(wanted), np.nan, "f4")
        defined, done = np.flatnonzero(cut.clear_of(signal.undefined).ravel()[windows.positions]), 0
        if model is not None:
            for batch in windows.pick(defined).batches(model.mean):
                y, log_det = next(forward_each([model], batch))
                own = defined[done : done + len(log_det)]
                vectors[own, : len(y)], log_dets[own] = y.T, log_det
                done += len(own)
        piece: dict[str, np.ndarray] = {"vectors": vectors, "log_det_jacobian": log_dets}
        piece["item"] = np.full(len(wanted), tile.item.name, object)
        if kind == "images":
            return piece | {"row": row + tile.item.top, "column": column + tile.item.left}
        return piece | {"position": row + tile.item.top}
