"""Drawing vectors by their place in a whole, so that how the whole is cut into pieces changes no draw."""

from dataclasses import dataclass

import numpy as np

from rgdask.numerics import kernel, seed_of

_GROUP = 4096  # neighbouring places, which get their share of a draw and choose it among themselves


@dataclass(frozen=True)
class Population:
    """All the vectors that some are a part of: those of an item, of a corpus, or of an array."""

    name: str
    size: int
    first: int = 0  # the place of the first vector at hand
    available: int = 0  # how many these were themselves drawn from, if more

    def draw(self, count: int, held: int, *purpose: str | int) -> tuple[np.ndarray, int]:
        """Of a draw of `count`: those among the `held` vectors at hand, and how many come before these."""
        if count >= self.size:
            return np.arange(held), self.first
        if not count:
            return np.arange(0), 0
        seed = np.uint64(seed_of(self.name, *purpose) % 2**64)
        drawn, before = _draw(self.size, count, self.first, self.first + held, seed)
        return drawn - self.first, int(before)


def one_from_each_cell(shape: tuple[int, int], cell: tuple[int, int], *purpose: str | int) -> np.ndarray:
    """Return the (row, column) of one random place in each cell of a grid, as two arrays.

    Every place has the same chance, also in the cells that the border cuts. Such a draw is spread more evenly than
    a random one, and cannot lock onto a period of the signal as a fixed stride can.
    """
    return np.asarray(_one_from_each_cell(*shape, *cell, np.uint64(seed_of(*purpose) % 2**64)))


@kernel()
def _one_from_each_cell(rows: int, columns: int, height: int, width: int, seed: np.uint64) -> np.ndarray:
    places, count = np.empty((2, -(-rows // height) * -(-columns // width)), np.int64), 0
    for top in range(0, rows, height):
        for left in range(0, columns, width):
            within = int(_uniform(seed, top * columns + left) * height * width)
            places[0, count], places[1, count] = top + within // width, left + within % width
            count += places[0, count] < rows and places[1, count] < columns
    return places[:, :count]


@kernel()
def _uniform(seed: np.uint64, place: int) -> float:
    """SplitMix64, which can start anywhere."""
    z = seed + np.uint64(place + 2) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@kernel()
def _draw(size: int, count: int, start: int, stop: int, seed: np.uint64) -> tuple[np.ndarray, int]:
    share, phase = count / size, 0.01 + 0.98 * _uniform(seed, -1)
    drawn = np.empty(min(stop - start, int((stop - start + 2 * _GROUP) * share) + 2) + 1, np.int64)
    taken, before = 0, int(start // _GROUP * _GROUP * share + phase)
    chosen = np.zeros(_GROUP, np.bool_)
    for low in range(start // _GROUP * _GROUP, stop, _GROUP):
        length = min(_GROUP, size - low)
        wanted = min(length, int((low + length) * share + phase) - int(low * share + phase))
        for last in range(length - wanted, length):  # Floyd's algorithm
            place = int(_uniform(seed, low + last) * (last + 1))
            chosen[np.uint64(place + (last - place) * chosen[np.uint64(place)])] = True
        if wanted:
            before += chosen[: max(start - low, 0)].sum()
            for place in range(max(start - low, 0), min(stop - low, length)):
                drawn[np.uint64(taken)] = low + place  # and is overwritten unless it is chosen, which spares a branch
                taken += chosen[np.uint64(place)]
            chosen[:] = False
    return drawn[:taken], before
