"""Every `stride`-th vector of an item, whatever it holds, and the way back from those vectors to the item."""

from dataclasses import dataclass

import numpy as np

from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.vectors import Vectors


@dataclass(frozen=True)
class Strided:
    """An item's vectors are numbered row by row. Arguments may be numbers, or arrays by item."""

    neighborhood: Neighborhood
    stride: int  # in the steps of the finest band
    first_row: int = 0

    @property
    def _down(self) -> int:
        return self.stride * min(window.step for window in self.neighborhood.windows)

    @property
    def _along(self) -> int:
        return self.stride * self.neighborhood.column_step

    def across(self, columns: np.ndarray | int) -> np.ndarray:
        return np.maximum((columns - self.neighborhood.width) // self._along + 1, 0)

    def before(self, row: np.ndarray | int, rows: np.ndarray | int, columns: np.ndarray | int) -> np.ndarray:
        """How many start above `row`."""
        last = np.minimum(row - 1, rows - self.neighborhood.height)
        return np.maximum((last - self.first_row) // self._down + 1, 0) * self.across(columns)

    def corners(self, numbers: np.ndarray, columns: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each."""
        down, along = np.divmod(numbers, np.maximum(self.across(columns), 1))
        return self.first_row + down * self._down, along * self._along

    def vectors(self, signal: np.ndarray, top: int, numbers: np.ndarray) -> Vectors:
        """From the item's (band, row, column) values, which begin at its row `top`."""
        row, column = self.corners(numbers, signal.shape[2])
        return Vectors(signal, self.neighborhood, (row - top) * signal.shape[2] + column)

    def touching(self, span: range, rows: int, columns: int) -> range:
        """The numbers of the vectors that have a tap in this span of rows, in an item of this shape."""
        top = span.start - self.neighborhood.height - max(window.step for window in self.neighborhood.windows) + 2
        return range(int(self.before(top, rows, columns)), int(self.before(span.stop, rows, columns)))

    def averaged(self, values: np.ndarray, numbers: range, span: range, columns: int) -> np.ndarray:
        """The (band, row, column) values in a span of rows, from the (vector, component) values of those `touching` it.

        Each is the mean of the taps that fall on it, or NaN. A tap fills its band's step. One number for each vector
        gives one band.
        """
        neighborhood = self.neighborhood
        bands = neighborhood.bands if values.ndim == 2 else [neighborhood.windows[0].band]
        steps = [window.step for window in neighborhood.windows for _ in range(window.height * window.width)]
        sums, counts = np.zeros((2, len(bands), len(span), columns))
        if not len(numbers):
            return sums + np.nan
        top, across = int(self.corners(np.array(numbers.start), columns)[0]) - span.start, int(self.across(columns))
        for component, (band, row, column) in enumerate(neighborhood.taps.T.tolist()):
            if band in bands:
                plane = (values[:, component] if values.ndim == 2 else values).reshape(-1, across)
                known = np.isfinite(plane)
                for down, along in np.ndindex(steps[component], steps[component] if columns > 1 else 1):
                    skipped = max(0, -((top + row + down) // self._down))
                    place = np.s_[top + row + down + skipped * self._down :: self._down, column + along :: self._along]
                    for total, part in ((sums, np.where(known, plane, 0)), (counts, known)):
                        target = total[bands.index(band)][place][: len(plane[skipped:]), :across]
                        target += part[skipped:][: target.shape[0], : target.shape[1]]
        return sums / np.where(counts > 0, counts, np.nan)
