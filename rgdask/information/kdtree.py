"""Each point's k nearest neighbours under the max norm, in any number of dimensions.

A whole leaf of points walks the tree together, so that distances are taken in vector registers.
"""

import numpy as np

from rgdask.numerics import kernel

_LEAF = 48
_FAR = 1e300


def nearest_neighbors(columns: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and the indices of the neighbours, each (point, k) and nearest first."""
    n = columns.shape[1]
    depth = ((n - 1) // _LEAF).bit_length()
    points, order = columns.copy(), np.arange(n)
    lows, highs = _build(points, order, depth)
    distances, neighbors = _query(points, lows, highs, depth, k)
    place = np.empty(n, np.int64)
    place[order] = np.arange(n)
    return distances[place], order[neighbors[place]]


@kernel()
def _build(points: np.ndarray, order: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Reorder the points by median splits. Node i has children 2i and 2i + 1; returns their boxes."""
    d, n = points.shape
    lows, highs = np.empty((2 << depth, d)), np.empty((2 << depth, d))
    for level in range(depth + 1):
        for place in range(1 << level):
            node, start, stop = (1 << level) + place, (place * n) >> level, ((place + 1) * n) >> level
            widest = 0
            for axis in range(d):
                low, high = _FAR, -_FAR
                for value in points[axis, start:stop]:
                    low, high = min(low, value), max(high, value)
                lows[node, axis], highs[node, axis] = low, high
                if high - low > highs[node, widest] - lows[node, widest]:
                    widest = axis
            if level < depth:
                _select(points, order, widest, start, stop - 1, ((2 * place + 1) * n) >> (level + 1))
    return lows, highs


@kernel()
def _select(points: np.ndarray, order: np.ndarray, axis: int, low: int, high: int, middle: int) -> None:
    values = points[axis]
    while low < high:
        pivot, i, j = values[middle], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                for row in range(len(points)):
                    points[row, i], points[row, j] = points[row, j], points[row, i]
                order[i], order[j] = order[j], order[i]
                i += 1
                j -= 1
        if j < middle:
            low = i
        if middle < i:
            high = j


@kernel(fastmath={"nnan", "ninf", "nsz"})
def _query(
    points: np.ndarray, lows: np.ndarray, highs: np.ndarray, depth: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    d, n = points.shape
    leaves = 1 << depth
    packed = np.full((leaves, d, _LEAF), _FAR)
    for leaf in range(leaves):
        start = (leaf * n) >> depth
        for axis in range(d):
            for i in range((((leaf + 1) * n) >> depth) - start):
                packed[leaf, axis, i] = points[axis, start + i]
    distances, neighbors = np.full((n, k), _FAR), np.zeros((n, k), np.int64)
    radii, to_box, to_points = np.empty(_LEAF), np.empty(_LEAF), np.empty(_LEAF)
    pending = np.empty(2 * depth + 2, np.int64)
    for leaf in range(leaves):
        start = (leaf * n) >> depth
        size = (((leaf + 1) * n) >> depth) - start
        radii[:] = 0
        radii[:size] = _FAR
        # The leaf itself first, then the other child of each ancestor, from the nearest ancestor up.
        for level in range(depth):
            pending[level] = ((leaves + leaf) >> (depth - 1 - level)) ^ 1
        pending[depth], waiting = leaves + leaf, depth + 1
        while waiting:
            waiting -= 1
            node = pending[waiting]
            to_box[:] = 0
            for axis in range(d):
                low, high = lows[node, axis], highs[node, axis]
                for i in range(_LEAF):
                    value = packed[leaf, axis, i]
                    to_box[i] = max(to_box[i], max(low - value, value - high))
            interested = 0
            for i in range(_LEAF):
                interested += to_box[i] < radii[i]
            if not interested:
                continue
            if node < leaves:
                preference = 0.0
                for axis in range(d):
                    centre = lows[leaves + leaf, axis] + highs[leaves + leaf, axis]
                    preference += abs(lows[2 * node, axis] + highs[2 * node, axis] - centre)
                    preference -= abs(lows[2 * node + 1, axis] + highs[2 * node + 1, axis] - centre)
                nearer = 2 * node + (preference > 0)
                pending[waiting], pending[waiting + 1] = nearer ^ 1, nearer
                waiting += 2
                continue
            other = node - leaves
            other_start = (other * n) >> depth
            for i in range(size):
                radius = radii[i]
                if to_box[i] >= radius:
                    continue
                to_points[:] = 0
                for axis in range(d):
                    value = packed[leaf, axis, i]
                    for j in range(_LEAF):
                        to_points[j] = max(to_points[j], abs(packed[other, axis, j] - value))
                if other == leaf:
                    to_points[i] = _FAR
                nearer_points = 0
                for j in range(_LEAF):
                    nearer_points += to_points[j] < radius
                if not nearer_points:
                    continue
                point = start + i
                for j in range(_LEAF):
                    if to_points[j] < radius:
                        place = k - 1
                        while place and distances[point, place - 1] > to_points[j]:
                            distances[point, place] = distances[point, place - 1]
                            neighbors[point, place] = neighbors[point, place - 1]
                            place -= 1
                        distances[point, place], neighbors[point, place] = to_points[j], other_start + j
                        radius = distances[point, k - 1]
                radii[i] = radius
    return distances, neighbors
