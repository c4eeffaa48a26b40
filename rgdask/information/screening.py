"""Quick tests of which columns depend on which, from counts in bins of their ranks."""

from itertools import combinations
from math import comb

import numpy as np
from scipy import special

from rgdask.information.copula import normal_grid
from rgdask.numerics import evenly, kernel

_FALSE_ALARMS = 0.001  # that each kind of test raises, over all the pairs or triples
_MOST_COUNTS = 10**8
_FEWEST_FOR_TRIPLES = 320  # five for each cell


def screen_pairs(places: np.ndarray, inflation: float) -> np.ndarray:
    """Return a rough size in nats of each pair's dependence, or 0 where it may be chance.

    `places` holds each value's place in its column, and `inflation` rows are worth one independent row. Correlations
    find faint dependence, and bins find curves.
    """
    d, n = places.shape
    level = _FALSE_ALARMS / comb(d, 2)
    scores = normal_grid(n)[places]
    strength = np.zeros((d, d))
    for feature in (scores, np.abs(scores)):
        squares = np.minimum(np.corrcoef(feature) ** 2, 1 - 1e-12)
        strength += np.where(n / inflation * squares > special.chdtri(1, level), -np.log1p(-squares) / 2, 0)
    pairs = np.array(list(combinations(range(d), 2)))
    for bins in {min(most, max(2, int(np.sqrt(n / 4)))) for most in (4, 16, 64)}:
        pearson, nats = _contingency(_binned(places, n, bins), pairs, bins)
        freedom = (bins - 1) ** 2
        found = pearson / inflation > special.chdtri(freedom, level)
        np.maximum.at(strength, tuple(pairs[found].T), np.maximum(nats[found] - freedom / (2 * n), 1 / n))
    strength = np.triu(strength, 1)
    return strength + strength.T


def screen_triples(places: np.ndarray, groups: np.ndarray, inflation: float) -> np.ndarray:
    """Return the dependent triples, such as two bits and their XOR, among those with members in three `groups`."""
    d, n = places.shape
    rows = min(n, _MOST_COUNTS // max(1, comb(d, 3)))
    if rows < _FEWEST_FOR_TRIPLES or len(set(groups)) < 3:
        return np.empty((0, 3), int)
    apart = np.triu(groups[:, None] != groups)
    triples = np.argwhere(apart[:, :, None] & apart[:, None, :] & apart[None, :, :])
    pearson, _ = _contingency(_binned(places[:, evenly(n, rows)], n, 4), triples, 4)
    return triples[pearson / inflation > special.chdtri(4**3 - 1, _FALSE_ALARMS / len(triples))]


def _binned(places: np.ndarray, n: int, bins: int) -> np.ndarray:
    return np.ascontiguousarray(places * bins // n, np.uint8)


@kernel()
def _contingency(binned: np.ndarray, subsets: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Pearson's statistic and the information of each subset's table, against equally full cells."""
    n = binned.shape[1]
    counts, cells = np.empty(bins ** subsets.shape[1], np.int32), np.empty(n, np.uint16)
    expected = n / len(counts)
    logs = np.log(np.maximum(np.arange(n + 1), 1) / expected)
    pearson, nats = np.zeros(len(subsets)), np.zeros(len(subsets))
    for at in range(len(subsets)):
        cells[:] = 0
        for row in subsets[at]:
            codes = binned[row]
            for i in range(n):
                cells[i] = cells[i] * np.uint16(bins) + codes[i]
        counts[:] = 0
        for i in range(n):
            counts[cells[i]] += 1
        for count in counts:
            pearson[at] += (count - expected) ** 2 / expected
            nats[at] += count * logs[count] / n
    return pearson, nats
