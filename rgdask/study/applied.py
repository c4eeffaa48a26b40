"""The layout of an applied dataset, and the tasks that fill its chunks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rgdask.corpus.columns import TEXT
from rgdask.errors import InputError
from rgdask.methods.model import Model, forward_each
from rgdask.neighborhoods.grid import Strided
from rgdask.numerics import put_columns
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.preprocessing import Bands
from rgdask.pipeline.tiles import Tile
from rgdask.results.fits import FitReader
from rgdask.runtime.resumable import Resumable
from rgdask.storage import stores
from rgdask.study.plan import Study

_CHUNK_VALUES = 2**20
_CHUNK_ROWS = 2**16
_FEWEST_CHUNKS, _MOST_CHUNKS = 8, 32  # in a task


@dataclass(frozen=True)
class Applied:
    study: Study
    grid: Strided
    reader: FitReader
    fit_rows: np.ndarray  # by item
    components: int  # of the widest model; others leave NaN

    @cached_property
    def _firsts(self) -> np.ndarray:
        """The row of each tile's first vector, and then the number of all."""
        tiles = self.study.tiling.tiles
        start, stop = (self.grid.before(tiles[edge], tiles["rows"], tiles["columns"]) for edge in ("start", "stop"))
        return np.append(0, np.cumsum(stop - start))

    @property
    def count(self) -> int:
        if not self._firsts[-1]:
            raise InputError("source: every item is too small to hold a vector")
        return int(self._firsts[-1])

    @property
    def _chunk_rows(self) -> int:
        return min(_CHUNK_ROWS, _CHUNK_VALUES // self.components)

    def arrays(self) -> dict[str, dict[str, object]]:
        def array(dtype: object, long_name: str, units: str = "1", *more: int, **attributes: str) -> dict[str, object]:
            return {
                "shape": (self.count, *more),
                "rows_per_chunk": self._chunk_rows,
                "dtype": dtype,
                "quick": dtype == "f4",
                "dimension_names": ["sample", "component"][: 1 + len(more)],
                "attributes": {"long_name": long_name, "units": units, **attributes},
            }

        places = self.study.preprocessing.kind.places
        coordinates = " ".join(["item", *places])
        return {
            "vectors": array("f4", "transformed vectors", "1", self.components, coordinates=coordinates),
            "log_det_jacobian": array("f4", "log determinant of the Jacobian", "nats", coordinates=coordinates),
            "log_density": array("f4", "log density of the vector under the model", "nats", coordinates=coordinates),
            **(
                {"mixture_component": array("i4", "likeliest component, or -1", coordinates=coordinates)}
                if self.reader.has_components
                else {}
            ),
            "item": array(str, "item that the vector came from"),
            **{name: array("i8", meaning) for name, meaning in places.items()},
        }

    def write(self, draft: str, block_of: Callable[[np.ndarray], Block], runner: Resumable) -> None:
        stores.create_arrays(draft, arrays := self.arrays())
        tiling, firsts = self.study.tiling, self._firsts
        # A tile that two tasks share is filtered twice, so a task takes several.
        step = self._chunk_rows * int(
            np.clip(4 * np.diff(firsts).max() // self._chunk_rows, _FEWEST_CHUNKS, _MOST_CHUNKS)
        )

        def share(start: int) -> tuple[_Share]:
            rows = range(start, min(start + step, self.count))
            tiles = np.arange(np.searchsorted(firsts, start, "right") - 1, np.searchsorted(firsts, rows.stop))
            blocks = [
                (block_of(own), self.fit_rows[np.searchsorted(tiling.first_tiles, own, "right") - 1], firsts[own])
                for own in tiling.regrouped(tiles[firsts[tiles + 1] > firsts[tiles]])
            ]
            return (
                _Share(draft, arrays, rows, blocks, self.grid, self.reader, list(self.study.preprocessing.kind.places)),
            )

        starts = range(0, self.count, step)
        runner.each("apply", _Share.write, len(starts), map(share, starts))


@dataclass(frozen=True)
class _Share:
    """Whole chunks of the output, and the tiles that they come from."""

    draft: str
    arrays: dict[str, dict[str, Any]]
    rows: range
    blocks: list[tuple[Block, np.ndarray, np.ndarray]]  # each with its tiles' fits, and their first rows in the output
    grid: Strided
    reader: FitReader
    places: list[str]

    def write(self) -> None:
        """A checkpoint cannot vouch for chunks, so each run has every share look at its own."""
        if all(stores.holds_rows(f"{self.draft}/{name}", self.rows) for name in self.arrays):
            return
        values = {
            name: np.empty((len(self.rows), *own["shape"][1:]), TEXT if own["dtype"] is str else own["dtype"])
            for name, own in self.arrays.items()
        }
        fits, models = np.empty(0), {}
        for block, own_fits, firsts in self.blocks:
            if not np.isin(own_fits, fits).all():
                fits, models = own_fits, self.reader.models(own_fits)
            for (tile, bands), fit, first in zip(block.filtered_once(), own_fits.tolist(), firsts, strict=True):
                self._fill(values, tile, bands, int(first), models[fit])
        for name, array in values.items():
            stores.write_rows(f"{self.draft}/{name}", self.rows.start, array)

    def _fill(self, values: dict[str, np.ndarray], tile: Tile, bands: Bands, first: int, model: Model | None) -> None:
        item, grid = tile.item, self.grid
        start, stop = (int(grid.before(edge, item.rows, item.columns)) for edge in (tile.start, tile.stop))
        numbers = np.arange(max(self.rows.start - first, 0), min(self.rows.stop - first, stop - start)) + start
        piece = {name: whole[max(first - self.rows.start, 0) :][: len(numbers)] for name, whole in values.items()}
        row, column = grid.corners(numbers, item.columns)
        places = dict(zip(self.places, (row + item.top, column + item.left), strict=False))
        vectors = grid.vectors(bands.values, tile.low, numbers)
        is_defined = grid.neighborhood.clear_of(bands.undefined).ravel()[vectors.positions] & (model is not None)
        for name in piece.keys() - {"vectors"}:
            piece[name][:] = (places | {"item": item.name, "mixture_component": -1}).get(name, np.nan)
        piece["vectors"][~is_defined] = np.nan
        if model is None:
            return
        piece["vectors"][:, model.components :] = np.nan
        defined = np.flatnonzero(is_defined)
        for batch in vectors.pick(defined).batches(model.mean):
            y, log_det = next(forward_each([model], batch))
            rows, defined = defined[: len(log_det)], defined[len(log_det) :]
            log_density = model.log_density_at(batch, y, log_det)
            piece["log_density"][rows] = np.where(model.strays(batch).any(axis=0), -np.inf, log_density)
            if model.density.has_components:
                y, change, piece["mixture_component"][rows] = model.density.gaussianized(y)
                log_det = log_det + change
            piece["log_det_jacobian"][rows] = log_det
            put_columns(y, piece["vectors"], rows)
