"""The max-norm distance to each point's k-th neighbour in the plane.

The points are cut by x into strips, each ordered by y. Most neighbours then lie a few places away in
the same strip, where they are compared without a branch; the rest are found by scanning outward.
"""

import numpy as np

from rgdask.numerics import kernel

_FAR = 1e300  # pads each strip, so that no scan needs a bounds check
_CHUNK = 256
_SMALLEST_STRIP = 48
_COST_OF_CROSSING = 30  # to another strip, in steps along one, per neighbour
_LOW = 0xFFFFFFFF


def kth_distances(
    x_order: np.ndarray, xs: np.ndarray, y_order: np.ndarray, ys: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distances in x order and in y order, from each column's order and sorted values."""
    ranks = _rank_pairs(x_order, y_order)
    starts = _cut_strips(ranks, xs, ys, k)
    return _search(ranks, starts, xs, ys, k)


@kernel()
def _rank_pairs(x_order: np.ndarray, y_order: np.ndarray) -> np.ndarray:
    """Each point's x rank (high half) and y rank (low half), in y order."""
    n = len(x_order)
    x_rank = np.empty(n, np.uint32)
    for i in range(n):
        x_rank[np.uint64(x_order[i])] = i
    ranks = np.empty(n, np.int64)
    for i in range(n):
        ranks[i] = (np.int64(x_rank[np.uint64(y_order[i])]) << 32) | i
    return ranks


@kernel()
def _cut_strips(ranks: np.ndarray, xs: np.ndarray, ys: np.ndarray, k: int) -> np.ndarray:
    """Halve strips, keeping their y order, while that saves more scanning than it adds crossing.

    Going by the data's own gaps keeps ties, clusters and lines as quick as a Gaussian cloud.
    """
    n = len(ranks)
    spare = np.empty(n + 1, np.int64)
    starts = [0]
    pending = [(0, n)]
    while pending:
        low, high = pending.pop()
        size = high - low
        scanned = crossed = 0.0
        if size > _SMALLEST_STRIP:
            width = xs[high - 1] - xs[low] + 1e-300
            for probe in range(32):
                at = low + (2 * probe + 1) * (size - 8) // 64
                gap = (ys[ranks[at + 8] & _LOW] - ys[ranks[at] & _LOW]) / 8 + 1e-300
                places = np.sqrt(k * width / gap)  # that a point's neighbourhood covers in its own strip
                scanned += min(places, size)
                crossed += min(k / places, 8)
        if scanned <= _COST_OF_CROSSING * k * crossed:
            starts.append(high)
            continue
        first, last = low + size // 16, high - 1 - size // 16
        middle = first + max(1, np.searchsorted(xs[first:last], (xs[first] + xs[last]) / 2))
        threshold = middle << 32
        left, right = np.uint64(low), np.uint64(0)
        for rank in ranks[low:high]:
            ranks[left] = spare[right] = rank
            is_left = np.uint64(rank < threshold)
            left += is_left
            right += np.uint64(1) - is_left
        moved = ranks[middle:high]
        for i in range(high - middle):
            moved[i] = spare[i]
        pending.append((middle, high))
        pending.append((low, middle))
    return np.array(starts)


@kernel(fastmath={"nnan", "ninf", "nsz"})
def _search_nearby(x: np.ndarray, y: np.ndarray, start: int, size: int, reach: int, best: np.ndarray) -> None:
    """The smallest distances, in order, from a chunk of points to those up to `reach` places away."""
    best[:] = _FAR
    above, below = np.empty(_CHUNK), np.empty(_CHUNK)
    own_x, own_y = x[start:], y[start:]
    for shift in range(1, reach + 1):
        up_x, up_y, down_x, down_y = (
            x[start + shift :],
            y[start + shift :],
            x[start - shift :],
            y[start - shift :],
        )
        for i in range(size):
            up = max(abs(up_x[i] - own_x[i]), abs(up_y[i] - own_y[i]))
            down = max(abs(down_x[i] - own_x[i]), abs(down_y[i] - own_y[i]))
            above[i], below[i] = up, down
        for level in range(len(best)):
            kept = best[level]
            for i in range(size):
                held, up, down = kept[i], above[i], below[i]
                smaller = min(held, up)
                kept[i], above[i], below[i] = min(smaller, down), max(held, up), max(smaller, down)


@kernel(fastmath={"nnan", "ninf", "nsz"}, inline="always")
def _scan(x: np.ndarray, y: np.ndarray, at: int, step: int, own: int, best: np.ndarray, column: int) -> float:
    """Walk along a strip from `at` while a nearer point than the k-th is possible."""
    last = len(best) - 1
    own_x, own_y = x[np.uint64(own)], y[np.uint64(own)]
    radius = best[last, column]
    while abs(y[np.uint64(at)] - own_y) < radius:
        distance = max(abs(x[np.uint64(at)] - own_x), abs(y[np.uint64(at)] - own_y))
        if distance < radius:
            for level in range(last + 1):
                held = best[level, column]
                best[level, column], distance = min(held, distance), max(held, distance)
            radius = best[last, column]
        at += step
    return radius


@kernel(fastmath={"nnan", "ninf", "nsz"})
def _search(
    ranks: np.ndarray, starts: np.ndarray, xs: np.ndarray, ys: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    n, strips = len(ranks), len(starts) - 1
    reach = min(4 * k, 32)
    pad = reach + 1
    x = np.full(n + (strips + 1) * pad, _FAR)
    y = np.full(len(x), _FAR)
    for strip in range(strips):
        for i in range(starts[strip], starts[strip + 1]):
            at = np.uint64(i + (strip + 1) * pad)
            x[at], y[at] = xs[np.uint64(ranks[i] >> 32)], ys[np.uint64(ranks[i] & _LOW)]
    left_edges, right_edges = np.full(strips + 2, _FAR), np.full(strips + 2, -_FAR)
    for strip in range(strips):
        left_edges[strip + 1], right_edges[strip + 1] = xs[starts[strip]], xs[starts[strip + 1] - 1]

    by_x, by_y = np.empty(n), np.empty(n)
    best = np.empty((k, _CHUNK))
    cursors = np.zeros(3, np.int64)
    for strip in range(strips):
        shift = (strip + 1) * pad
        cursors[0] = starts[max(strip - 1, 0)] + strip * pad
        cursors[2] = starts[strip + 1] + shift + pad
        for start in range(starts[strip], starts[strip + 1], _CHUNK):
            size = min(_CHUNK, starts[strip + 1] - start)
            _search_nearby(x, y, start + shift, size, reach, best)
            for column in range(size):
                own = start + shift + column
                own_x, own_y = x[np.uint64(own)], y[np.uint64(own)]
                radius = best[k - 1, column]
                for side in (-1, 1):
                    radius = (
                        _scan(x, y, own + side * pad, side, own, best, column)
                        if (starts[strip] <= start + column + side * pad < starts[strip + 1])
                        else radius
                    )
                for side in (-1, 1):
                    other = strip + side
                    while (own_x - right_edges[other + 1] if side < 0 else left_edges[other + 1] - own_x) < radius:
                        at = starts[other] + (other + 1) * pad
                        if other == strip + side:
                            at = cursors[side + 1]
                            while y[np.uint64(at)] < own_y:
                                at += 1
                            cursors[side + 1] = at
                        else:
                            left = starts[other + 1] - starts[other] + 1
                            while left > 1:
                                half = left // 2
                                at += half * (y[np.uint64(at + half - 1)] < own_y)
                                left -= half
                        _scan(x, y, at, 1, own, best, column)
                        radius = _scan(x, y, at - 1, -1, own, best, column)
                        other += side
                rank = ranks[start + column]
                by_x[np.uint64(rank >> 32)] = by_y[np.uint64(rank & _LOW)] = radius
    return by_x, by_y
