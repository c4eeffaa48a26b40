"""The taps that make one vector. A patch is one window of them, and a pair two windows of one tap each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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
    step: int = 1  # from one tap to the next

    @property
    def taps(self) -> np.ndarray:
        """Their bands, rows and columns."""
        row, column = np.indices((self.height, self.width)).reshape(2, -1) * self.step
        return np.array([np.full_like(row, self.band), self.top + row, self.left + column])


@dataclass(frozen=True)
class Neighborhood:
    windows: tuple[Window, ...]
    row_step: int = 1  # a study takes vectors from the rows that are multiples of this
    column_step: int = 1
    most: int | None = None  # vectors of one item that a study takes, drawn by the seed
    centred: bool = False  # whether each window of several taps loses its own mean

    @classmethod
    def patch(cls, height: int, width: int) -> "Neighborhood":
        return cls((Window(height, width),))

    @classmethod
    def pair(cls, down: int, across: int) -> "Neighborhood":
        return cls((Window(), Window(top=down, left=across)))

    def in_bands(self, steps: Mapping[int, int], relatives: Sequence[int] = ()) -> "Neighborhood":
        """These taps in each band, at its own step and about one centre; then that centre alone in the `relatives`."""
        finest, coarsest, down, across = min(steps.values()), max(steps.values()), self.height // 2, self.width // 2
        windows = [
            replace(
                window,
                top=(window.top - down) * step + down * coarsest,
                left=(window.left - across) * step + across * coarsest,
                band=band,
                step=step,
            )
            for band, step in steps.items()
            for window in self.windows
        ]
        windows += [Window(top=down * coarsest, left=across * coarsest, band=band, step=finest) for band in relatives]
        return replace(self, windows=tuple(windows), row_step=finest, column_step=finest)

    @cached_property
    def dimension(self) -> int:
        return sum(window.height * window.width for window in self.windows)

    @cached_property
    def height(self) -> int:
        return max(window.top + (window.height - 1) * window.step + 1 for window in self.windows)

    @cached_property
    def width(self) -> int:
        return max(window.left + (window.width - 1) * window.step + 1 for window in self.windows)

    @property
    def bands(self) -> list[int]:
        return list(dict.fromkeys(window.band for window in self.windows))

    @cached_property
    def taps(self) -> np.ndarray:
        """The band, the row and the column of each component."""
        return np.concatenate([window.taps for window in self.windows], axis=1)

    def offsets(self, shape: tuple[int, ...]) -> np.ndarray:
        """Of the taps from the corner, in a flattened signal of this shape."""
        return np.dot((shape[1] * shape[2], shape[2], 1), self.taps)  # type: ignore[no-any-return]

    def remove_means(self, vectors: np.ndarray) -> None:
        """From (component, vector) values, window by window."""
        for own in np.split(
            vectors, np.cumsum([window.height * window.width for window in self.windows[:-1]], dtype=int)
        ):
            if len(own) > 1:
                own -= own.mean(axis=0)

    def clear_of(self, dead: np.ndarray) -> np.ndarray:
        """From (band, ..., row, column) flags, the corners at which no tap is dead or outside the signal."""
        clear = np.zeros(dead.shape[1:], bool)
        rows, columns = dead.shape[-2] - self.height + 1, dead.shape[-1] - self.width + 1
        if rows > 0 and columns > 0:
            clear[..., :rows, :columns] = True
            for window in self.windows:
                if (own := dead[window.band, ..., window.top :, window.left :]).any():
                    touched = any_in_window(own, window.height, window.width, window.step)
                    clear[..., :rows, :columns] &= ~touched[..., :rows, :columns]
        return clear

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "taps"}  # tasks need not carry those
