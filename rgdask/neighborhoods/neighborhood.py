"""The taps that make one vector. A patch is one window of them, and a pair two windows of one tap each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.signals.masks import any_in_window


@dataclass(frozen=True)
class Window:
    """A rectangle of taps in one band, placed from the corner of the neighbourhood."""

    height: int = 1
    width: int = 1
    top: int = 0
    left: int = 0
    band: int = 0


@dataclass(frozen=True)
class Neighborhood:
    windows: tuple[Window, ...]
    row_step: int = 1  # a study takes vectors from the rows that are multiples of this
    most: int | None = None  # vectors of one item that a study takes, drawn by the seed

    @classmethod
    def patch(cls, height: int, width: int) -> "Neighborhood":
        return cls((Window(height, width),))

    @classmethod
    def pair(cls, down: int, across: int) -> "Neighborhood":
        return cls((Window(), Window(top=down, left=across)))

    @cached_property
    def dimension(self) -> int:
        return sum(window.height * window.width for window in self.windows)

    @cached_property
    def height(self) -> int:
        return max(window.top + window.height for window in self.windows)

    @cached_property
    def width(self) -> int:
        return max(window.left + window.width for window in self.windows)

    def offsets(self, shape: tuple[int, ...]) -> np.ndarray:
        """Of the taps from the corner, in a flattened signal of this shape."""
        band, row, column = self._taps
        return (band * shape[1] + row) * shape[2] + column

    @cached_property
    def _taps(self) -> np.ndarray:
        grids = (
            np.mgrid[w.band : w.band + 1, w.top : w.top + w.height, w.left : w.left + w.width] for w in self.windows
        )
        return np.concatenate([grid.reshape(3, -1) for grid in grids], axis=1)

    def clear_of(self, dead: np.ndarray) -> np.ndarray:
        """The (row, column) corners at which no tap is dead or outside the signal."""
        clear = np.zeros(dead.shape[1:], bool)
        rows, columns = dead.shape[1] - self.height + 1, dead.shape[2] - self.width + 1
        if rows > 0 and columns > 0:
            clear[:rows, :columns] = True
            for window in self.windows:
                touched = any_in_window(dead[window.band, window.top :, window.left :], window.height, window.width)
                clear[:rows, :columns] &= ~touched[:rows, :columns]
        return clear

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_taps"}  # tasks need not carry those
