"""Kraskov's terms for two columns without ties. Their normal scores are a known grid, so counting is arithmetic."""

from functools import cache

import numpy as np
from scipy import special

from rgdask.information.strips import Found
from rgdask.numerics import kernel

_EDGE, _CELLS = 7.0, 2048  # of the table of the normal CDF, which is then right to 1e-11
_BATCH = 256


@cache
def _cubics() -> np.ndarray:
    """Hermite's, in the share of each cell."""
    edges, step = np.linspace(-_EDGE, _EDGE, _CELLS + 1, retstep=True)
    values, slopes = special.ndtr(edges), step * np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
    rise, start, end = np.diff(values), slopes[:-1], slopes[1:]
    return np.column_stack([values[:-1], start, 3 * rise - 2 * start - end, start + end - 2 * rise])


def untied_terms(found: Found, x_order: np.ndarray, digammas: np.ndarray, k: int) -> np.ndarray:
    """Return the terms in nats, in the order of the rows. `digammas` are those of 1 to n at least."""
    terms = np.empty(len(x_order))
    _fill_terms(found.x, found.y, found.ranks, found.distances, x_order, _cubics(), digammas, k, terms)
    return terms


@kernel(fastmath={"contract", "nnan", "ninf", "nsz"})
def _fill_terms(
    x: np.ndarray,
    y: np.ndarray,
    ranks: np.ndarray,
    radii: np.ndarray,
    x_order: np.ndarray,
    cubics: np.ndarray,
    digammas: np.ndarray,
    k: int,
    terms: np.ndarray,
) -> None:
    n = len(terms)
    most = digammas[k - 1] + digammas[n - 1]
    hair = 1e-10 * n  # keeps out the neighbour that lies on the edge itself
    shares, cells, ends = np.empty(_BATCH), np.empty(_BATCH, np.uint32), np.empty((4, _BATCH), np.int32)
    for start in range(0, len(x), _BATCH):
        radius = radii[start : start + _BATCH]
        for side in range(4):
            own = x[start:] if side < 2 else y[start:]
            sign, end = 2.0 * (side % 2) - 1, ends[side]
            for i in range(len(radius)):
                place = min(max((own[i] + sign * radius[i] + _EDGE) * (_CELLS / 2 / _EDGE), 0), _CELLS - 1)
                cells[i], shares[i] = np.int32(place), place - np.int32(place)
            for i in range(len(radius)):
                at, share = cells[i], shares[i]
                shares[i] = cubics[at, 0] + share * (cubics[at, 1] + share * (cubics[at, 2] + share * cubics[at, 3]))
            for i in range(len(radius)):  # the scores below this end
                end[i] = np.int32(n * shares[i] + 0.5 - sign * hair)
        for i in range(len(radius)):
            with_x, with_y = max(ends[1, i] - ends[0, i] - 1, 0), max(ends[3, i] - ends[2, i] - 1, 0)
            shares[i] = most - digammas[np.uint64(with_x)] - digammas[np.uint64(with_y)]
        for i, rank in enumerate(ranks[start : start + _BATCH]):  # alone, so that many writes wait for memory at once
            if rank >= 0:
                terms[np.uint64(x_order[np.uint64(rank >> 32)])] = shares[i]
