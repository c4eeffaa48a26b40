"""Every `stride`-th vector of an item, whatever it holds: what `apply` and `patchify` give."""

from dataclasses import dataclass

import numpy as np

from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.vectors import Vectors


@dataclass(frozen=True)
class Strided:
    """An item's vectors are numbered row by row. Arguments may be numbers, or arrays by item."""

    neighborhood: Neighborhood
    stride: int
    first_row: int = 0

    def across(self, columns: np.ndarray | int) -> np.ndarray:
        return np.maximum((columns - self.neighborhood.width) // self.stride + 1, 0)

    def before(self, row: np.ndarray | int, rows: np.ndarray | int, columns: np.ndarray | int) -> np.ndarray:
        """How many start above `row`."""
        last = np.minimum(row - 1, rows - self.neighborhood.height)
        return np.maximum((last - self.first_row) // self.stride + 1, 0) * self.across(columns)

    def corners(self, numbers: np.ndarray, columns: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each."""
        down, along = np.divmod(numbers, self.across(columns))
        return self.first_row + down * self.stride, along * self.stride

    def vectors(self, signal: np.ndarray, top: int, numbers: np.ndarray) -> Vectors:
        """From the item's (band, row, column) values, which begin at its row `top`."""
        row, column = self.corners(numbers, signal.shape[2])
        return Vectors(signal, self.neighborhood, (row - top) * signal.shape[2] + column)
