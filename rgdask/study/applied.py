"""The layout of an applied dataset, and the tasks that fill its chunks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.errors import InputError
from rgdask.methods.model import Model, forward_each
from rgdask.neighborhoods.grid import Strided
from rgdask.pipeline.blocks import Block, FilteredTile
from rgdask.results.fits import FitReader
from rgdask.runtime.resumable import Resumable
from rgdask.storage import stores
from rgdask.study.plan import Study
from rgdask.study.survey import Survey

_CHUNK_VALUES = 2**20
_CHUNK_ROWS = 2**16
_CHUNKS_PER_TASK = 8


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

    def write(self, draft: str, survey: Survey, runner: Resumable) -> None:
        stores.create_arrays(draft, arrays := self.arrays())
        tiling, firsts, step = self.study.tiling, self._firsts, _CHUNKS_PER_TASK * self._chunk_rows

        def share(start: int) -> tuple[_Share]:
            rows = range(start, min(start + step, self.count))
            tiles = np.arange(np.searchsorted(firsts, start, "right") - 1, np.searchsorted(firsts, rows.stop))
            blocks = [
                (survey.block(own), self.fit_rows[np.searchsorted(tiling.first_tiles, own, "right") - 1], firsts[own])
                for own in tiling.regrouped(tiles[firsts[tiles + 1] > firsts[tiles]])
            ]
            return (_Share(draft, list(arrays), rows, blocks, self.grid, self.reader, self.components),)

        starts = range(0, self.count, step)
        runner.each("apply", _Share.write, len(starts), map(share, starts))


@dataclass(frozen=True)
class _Share:
    """Whole chunks of the output, and the tiles that they come from."""

    draft: str
    names: list[str]
    rows: range
    blocks: list[tuple[Block, np.ndarray, np.ndarray]]  # each with its tiles' fits, and their first rows in the output
    grid: Strided
    reader: FitReader
    components: int

    def write(self) -> None:
        """A checkpoint cannot vouch for chunks, so each run has every share look at its own."""
        if all(stores.holds_rows(f"{self.draft}/{name}", self.rows) for name in self.names):
            return
        pieces = []
        for block, fits, firsts in self.blocks:
            models = self.reader.models(fits)
            for own, fit, first in zip(block.filtered_once(), fits.tolist(), firsts.tolist(), strict=True):
                pieces.append(self._transformed(own, first, models[fit]))
        for name in self.names:
            stores.write_rows(
                f"{self.draft}/{name}", self.rows.start, np.concatenate([piece[name] for piece in pieces])
            )

    def _transformed(self, own: FilteredTile, first: int, model: Model | None) -> dict[str, np.ndarray]:
        tile, item, grid = own.tile, own.tile.item, self.grid
        start, stop = (int(grid.before(edge, item.rows, item.columns)) for edge in (tile.start, tile.stop))
        numbers = np.arange(max(self.rows.start - first, 0), min(self.rows.stop - first, stop - start)) + start
        vectors = grid.vectors(own.bands.values, tile.low, numbers)
        piece = {name: np.full(len(numbers), np.nan, "f4") for name in ("log_det_jacobian", "log_density")}
        piece["vectors"] = np.full((len(numbers), self.components), np.nan, "f4")
        piece["mixture_component"] = np.full(len(numbers), -1, "i4")
        defined = np.flatnonzero(grid.neighborhood.clear_of(own.bands.undefined).ravel()[vectors.positions])
        for batch in vectors.pick(defined).batches(model.mean) if model else ():
            assert model
            y, log_det = next(forward_each([model], batch))
            rows, defined = defined[: len(log_det)], defined[len(log_det) :]
            piece["log_density"][rows] = model.log_density_at(batch, y, log_det)
            if model.density.has_components:
                y, change, piece["mixture_component"][rows] = model.density.gaussianized(y)
                log_det = log_det + change
            piece["vectors"][rows, : len(y)], piece["log_det_jacobian"][rows] = y.T, log_det
        row, column = grid.corners(numbers, item.columns)
        places = zip(own.preprocessing.kind.places, (row + item.top, column + item.left), strict=False)
        return piece | dict(places) | {"item": np.full(len(numbers), item.name, object)}
