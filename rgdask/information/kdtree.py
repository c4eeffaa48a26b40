"""Each point's k nearest neighbours under the max norm, in any number of dimensions.

A whole leaf of points walks the tree together, so that distances are taken in vector registers.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from rgdask.numerics import kernel

trailing_zeros: Any = numbers.trailing_zeros

_LEAF = 32
_FAR = 1e300
_GROUP = 3  # axes compared in one sweep


def nearest_neighbors(columns: np.ndarray, k: int, spans: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and the indices of the neighbours, each as (point, k) and nearest first.

    With `spans`, a point's neighbours are sought outside the points from `spans[0]` up to `spans[1]`.
    """
    d, n = columns.shape
    depth = ((n - 1) // _LEAF).bit_length()
    # A repeated axis changes no distance, and fills the last group.
    points, order = columns[np.arange(-(-d // _GROUP) * _GROUP) % d], np.arange(n)
    lows, highs = _build(points, order, depth)
    spans = None if spans is None else spans.take(order, axis=1)
    distances, neighbors = _query(points, lows, highs, depth, k, order, spans)
    place = np.empty(n, np.int64)
    place[order] = np.arange(n)
    return distances.take(place, axis=0), order[neighbors.take(place, axis=0)]


@kernel()
def _first_point(place: int, level: int, n: int) -> int:
    """Nodes part at multiples of a leaf, so that each leaf is full or empty, bar the last."""
    return min(n, _LEAF * ((place * ((n + _LEAF - 1) // _LEAF)) >> level))


@kernel(fastmath={"nnan", "ninf", "nsz", "reassoc"})
def _build(points: np.ndarray, order: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Reorder the points by median splits. Node i has children 2i and 2i + 1; returns their boxes."""
    d, n = points.shape
    lows, highs = np.empty((2 << depth, d)), np.empty((2 << depth, d))
    for level in range(depth + 1):
        for place in range(1 << level):
            node = (1 << level) + place
            start, stop = _first_point(place, level, n), _first_point(place + 1, level, n)
            widest = 0
            for axis in range(d):
                low, high, values = _FAR, -_FAR, points[axis, start:stop]
                for i in range(stop - start):
                    low, high = min(low, values[i]), max(high, values[i])
                lows[node, axis], highs[node, axis] = low, high
                if high - low > highs[node, widest] - lows[node, widest]:
                    widest = axis
            middle = _first_point(2 * place + 1, level + 1, n)
            if level < depth and start < middle < stop:
                _select(points, order, widest, start, stop - 1, middle)
    return lows, highs


@kernel()
def _select(points: np.ndarray, order: np.ndarray, axis: int, low: int, high: int, middle: int) -> None:
    """Partition about the value whose rank is `middle`."""
    values, start = points[axis], low
    moved = np.arange(low, high + 1)
    while low < high:
        pivot, i, j = values[middle], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                moved[i - start], moved[j - start] = moved[j - start], moved[i - start]
                i += 1
                j -= 1
        if j < middle:
            low = i
        if middle < i:
            high = j
    spare, indices = np.empty(len(moved)), np.empty_like(moved)
    for row in range(len(points)):
        if row != axis:
            for i in range(len(moved)):
                spare[i] = points[row, moved[i]]
            for i in range(len(moved)):
                points[row, start + i] = spare[i]
    for i in range(len(moved)):
        indices[i] = order[moved[i]]
    for i in range(len(moved)):
        order[start + i] = indices[i]


@kernel(fastmath={"nnan", "ninf", "nsz"}, inline="always")
def _near_box(packed: np.ndarray, leaf: int, lows: np.ndarray, highs: np.ndarray, node: int, radii: np.ndarray) -> int:
    """A bit for each point of the leaf that has the node's box within its radius."""
    near = -1
    for axis in range(0, packed.shape[1], _GROUP):
        own = 0
        for i in range(_LEAF):
            gap = 0.0
            for step in range(_GROUP):
                at = np.uint64(axis + step)
                gap = max(gap, max(lows[node, at] - packed[leaf, at, i], packed[leaf, at, i] - highs[node, at]))
            own |= int(gap < radii[i]) << i
        near &= own
    return near


@kernel(fastmath={"nnan", "ninf", "nsz"}, inline="always")
def _near_point(packed: np.ndarray, other: int, leaf: int, point: int, radius: float) -> int:
    """A bit for each point of the other leaf that is within the radius of one point."""
    near = -1
    for axis in range(0, packed.shape[1], _GROUP):
        own = 0
        for j in range(_LEAF):
            gap = 0.0
            for step in range(_GROUP):
                at = np.uint64(axis + step)
                gap = max(gap, abs(packed[other, at, j] - packed[leaf, at, point]))
            own |= int(gap < radius) << j
        near &= own
    return near


@kernel(fastmath={"nnan", "ninf", "nsz"})
def _query(
    points: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    depth: int,
    k: int,
    order: np.ndarray,
    spans: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    d, n = points.shape
    leaves = 1 << depth
    packed = np.full((leaves, d, _LEAF), _FAR)
    for leaf in range(leaves):
        start = _first_point(leaf, depth, n)
        for axis in range(d):
            for i in range(_first_point(leaf + 1, depth, n) - start):
                packed[leaf, axis, i] = points[axis, start + i]
    distances, neighbors = np.full((n, k), _FAR), np.zeros((n, k), np.int64)
    radii, pending = np.empty(_LEAF), np.empty(2 * depth + 2, np.int64)
    for leaf in range(leaves):
        start = _first_point(leaf, depth, n)
        radii[:] = 0
        radii[: _first_point(leaf + 1, depth, n) - start] = _FAR / 2
        # The leaf itself first, then the other child of each ancestor, from the nearest ancestor up.
        for level in range(depth):
            pending[level] = ((leaves + leaf) >> (depth - 1 - level)) ^ 1
        pending[depth], waiting = leaves + leaf, depth + 1
        while waiting:
            waiting -= 1
            node = pending[waiting]
            askers = _near_box(packed, np.uint64(leaf), lows, highs, np.uint64(node), radii)
            if askers and node < leaves:
                preference = 0.0
                for axis in range(d):
                    centre = lows[leaves + leaf, axis] + highs[leaves + leaf, axis]
                    preference += abs(lows[2 * node, axis] + highs[2 * node, axis] - centre)
                    preference -= abs(lows[2 * node + 1, axis] + highs[2 * node + 1, axis] - centre)
                nearer = 2 * node + (preference > 0)
                pending[waiting], pending[waiting + 1] = nearer ^ 1, nearer
                waiting += 2
                continue
            other = np.uint64(node - leaves)
            while askers:
                asker = np.uint64(trailing_zeros(askers))
                askers &= askers - 1
                found = _near_point(packed, other, np.uint64(leaf), asker, radii[asker])
                found &= ~(np.int64(node == leaves + leaf) << np.int64(asker))
                point = np.uint64(start) + asker
                while found:
                    j = np.uint64(trailing_zeros(found))
                    found &= found - 1
                    distance, index = 0.0, _first_point(node - leaves, depth, n) + np.int64(j)
                    if spans is not None and spans[0, point] <= order[index] < spans[1, point]:
                        continue
                    for axis in range(d):
                        distance = max(distance, abs(packed[other, axis, j] - packed[np.uint64(leaf), axis, asker]))
                    for place in range(k):
                        held, held_index = distances[point, place], neighbors[point, place]
                        swap = (index ^ held_index) * np.int64(distance < held)
                        distances[point, place], distance = min(held, distance), max(held, distance)
                        neighbors[point, place], index = held_index ^ swap, index ^ swap
                radii[asker] = distances[point, k - 1]
    return distances, neighbors
