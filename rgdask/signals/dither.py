"""Giving quantised values a density."""

import zlib

import numpy as np
from scipy import ndimage

from rgdask.numerics import kernel, stream

MOST_ATOM_BITS = 0.01  # per component, before ΔI is withheld
_FEWEST_IN_AN_ATOM = 10
_TALLEST_ORDINARY_LEVEL = 4
_FEWEST_TO_RULE_OUT_A_LATTICE = 256  # so many values of 8 bits are sure to repeat
_CHANCE_TIES, _LONGEST_RUN = 0.05, 7


def lattice_step(values: np.ndarray) -> float:
    """The step of the lattice that the values lie on, or inf where they show none."""
    gaps = np.diff(np.sort(values))
    distinct = gaps[gaps > 0]
    if not len(distinct) or (len(distinct) < 8 and gaps.all()):
        return np.inf
    multiples = distinct / distinct.min()
    return float(distinct.min()) if np.abs(multiples - multiples.round()).max() < 0.01 else np.inf


def lattices_of(probe: np.ndarray) -> np.ndarray:
    """Return the step of each row of a (column, value) probe: 0 where it has none, and inf where it cannot tell.

    The steps of several probes of the same columns merge by their minimum.
    """
    ordered = np.sort(probe, axis=1)
    steps = np.full(len(probe), 0.0 if probe.shape[1] >= _FEWEST_TO_RULE_OUT_A_LATTICE else np.inf)
    for column in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)):
        step, is_constant = lattice_step(ordered[column]), ordered[column, 0] == ordered[column, -1]
        steps[column] = step if step < np.inf or is_constant else 0
    return steps


def dither_noise(like: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return uniform noise of one step for each of the (component, vector) values. It is seeded by `like`."""
    rng = stream(0, "dither", zlib.crc32(np.ascontiguousarray(like[0]).data))
    return (rng.random((len(steps), like.shape[1]), np.float32) - 0.5) * steps[:, None]


@kernel()
def are_quantised(ordered: np.ndarray) -> np.ndarray:
    """Whether each sorted row repeats more than many float32 values do by chance, which moves no entropy.

    A row that has overflowed has lost values too.
    """
    found = np.empty(len(ordered), np.bool_)
    for row in range(len(ordered)):
        values = ordered[row]
        next_values, later_values, ties, runs = values[1:], values[_LONGEST_RUN:], 0, 0
        for i in range(len(next_values)):
            ties += values[i] == next_values[i]
        for i in range(len(later_values) if ties else 0):
            runs += values[i] == later_values[i]
        found[row] = ties > _CHANCE_TIES * len(values) or runs > 0 or not np.isfinite(values[-1] - values[0])
    return found


def dither_rows(values: np.ndarray, seed: int, steps: np.ndarray | None = None) -> np.ndarray:
    """Spread each value that repeats in its row evenly over the gap to the nearer level. NaN stays NaN.

    Where the rows are part of a larger whole, in which other values may repeat too, `steps` gives each
    row's lattice step in that whole, or each value's, and every value is spread over at least that.
    """
    dithered = values.astype(np.float64, order="C")
    for index, row in enumerate(dithered):
        live = np.flatnonzero(np.isfinite(row))
        step = 0 if steps is None else np.broadcast_to(np.nan_to_num(steps[index], posinf=0), row.shape)[live]
        if np.any(step) or not np.diff(np.sort(row[live])).all():
            noise = stream(seed, "dither", index, zlib.crc32(row)).random(len(live)) - 0.5
            row[live] += noise * np.maximum(_own_steps(row[live]), step)
    return dithered


def _own_steps(values: np.ndarray) -> np.ndarray:
    levels, level_of, repeats = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) < 2:
        return np.zeros(len(values))
    return (_widths(levels) * (repeats > 1))[level_of]


def _widths(levels: np.ndarray) -> np.ndarray:
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    return np.minimum(gaps[:-1], gaps[1:])


def atom_bits(values: np.ndarray) -> np.ndarray:
    """For each row, about how far its atoms lower its entropy. NaN is passed over.

    An atom is a level that is far more frequent than its neighbours, in a row that is much wider than the level, such
    as the zero after a ReLU. Its entropy is that of the arbitrary width it is dithered over, and any mixing smears it.
    """
    bits = np.zeros(len(values))
    for index, row in enumerate(values):
        levels, repeats = np.unique(row[np.isfinite(row)], return_counts=True)
        if len(levels) < 2 or repeats.max() < _FEWEST_IN_AN_ATOM:
            continue
        shares = repeats / repeats.sum()
        deviation = np.sqrt(shares @ (levels - shares @ levels) ** 2)
        # Two levels either way, since the levels of a rescaled lattice take turns at being frequent.
        neighbours = ndimage.maximum_filter(repeats, footprint=[1, 1, 0, 1, 1], mode="constant")
        height = np.minimum(repeats / neighbours, deviation / _widths(levels)) / _TALLEST_ORDINARY_LEVEL
        bits[index] = (shares * (repeats >= _FEWEST_IN_AN_ATOM)) @ np.log2(np.maximum(height, 1))
    return bits
