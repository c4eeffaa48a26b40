"""An array that is held in rectangular pieces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

Box = tuple[slice, ...]
Place = tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    edges: Sequence[np.ndarray]  # along each axis, from 0 to its length

    @classmethod
    def regular(cls, shape: Sequence[int], sides: Sequence[int]) -> "Grid":
        return cls([np.append(np.arange(0, length, side), length) for length, side in zip(shape, sides, strict=True)])

    def cut_by(self, other: "Grid") -> "Grid":
        return Grid([np.union1d(*both) for both in zip(self.edges, other.edges, strict=True)])

    def box(self, place: Place) -> Box:
        return tuple(slice(int(edges[at]), int(edges[at + 1])) for edges, at in zip(self.edges, place, strict=True))

    def bounded(self, box: Box) -> Box:
        return tuple(slice(*side.indices(edges[-1])[:2]) for edges, side in zip(self.edges, box, strict=True))

    def places(self, box: Box) -> Iterator[Place]:
        """Of the pieces that a box touches."""
        sides = zip(self.edges, self.bounded(box), strict=True)
        return product(*(range(np.searchsorted(e, s.start, "right") - 1, np.searchsorted(e, s.stop)) for e, s in sides))


def inside(outer: Box, box: Box) -> Box:
    """The part of `box` that lies in `outer`, counted from the corner of that."""
    return tuple(
        slice(max(side.start, own.start) - own.start, min(side.stop, own.stop) - own.start)
        for own, side in zip(outer, box, strict=True)
    )


@dataclass(frozen=True)
class Pieces:
    grid: Grid
    fetch: Callable[[Place], np.ndarray]

    def __getitem__(self, box: Box) -> np.ndarray:
        box = self.grid.bounded(box)
        parts = {place: self.fetch(place)[inside(self.grid.box(place), box)] for place in self.grid.places(box)}
        dtype = np.result_type(*{part.dtype for part in parts.values()})
        values = np.empty([side.stop - side.start for side in box], dtype)
        for place, part in parts.items():
            values[inside(box, self.grid.box(place))] = part
        return values
