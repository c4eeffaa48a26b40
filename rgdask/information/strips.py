"""The max-norm distance to each point's k-th neighbour in the plane.

The points are cut by x into strips, each ordered by y. Most neighbours then lie a few places away in
the same strip, or at about the same height in the next one. Those are compared without a branch, for
a chunk of points at a time; the few that may lie further are found by scanning outward.
"""

from typing import NamedTuple

import numpy as np

from rgdask.numerics import kernel

_FAR = 1e300  # pads each strip, so that no scan needs a bounds check
_CHUNK = 256
_SMALLEST_STRIP = 48
_COST_OF_CROSSING = 16  # to another strip, in steps along one, per neighbour
_LOW = 0xFFFFFFFF
# These allocate nothing, and so can do without reference counts.
_INNERMOST = {"fastmath": {"nnan", "ninf", "nsz"}, "_nrt": False}


class Found(NamedTuple):
    """For each point, strip by strip. Between the strips lie far points, whose ranks are -1."""

    x: np.ndarray
    y: np.ndarray
    ranks: np.ndarray  # in x (high half) and in y (low half)
    distances: np.ndarray


class _Work(NamedTuple):
    """Room for one chunk of points."""

    best: np.ndarray  # each one's k smallest distances so far, in order
    chosen_best: np.ndarray  # the same of those that are chosen for a further look
    rows: np.ndarray  # two candidates' distances from each, and the x and y of the chosen
    chosen: np.ndarray
    places: np.ndarray  # of the chosen in the next strip


def search(x_order: np.ndarray, xs: np.ndarray, y_order: np.ndarray, ys: np.ndarray, k: int) -> Found:
    """From each column's order and sorted values."""
    n, reach = len(xs), min(3 * k + 2, 32)
    # NumPy makes the large arrays, since it asks for large pages and numba does not.
    ranks, spare = np.empty(n, np.int64), np.empty(n + 1, np.int64)
    _rank_pairs(x_order, y_order, spare.view(np.uint32), ranks)
    starts = _cut_strips(ranks, xs, ys, k, spare)
    x, y, distances, padded = (np.empty(n + len(starts) * (reach + 1)) for _ in range(4))
    _lay_out(ranks, starts, xs, ys, reach + 1, found := Found(x, y, padded.view(np.int64), distances))
    edges = np.full((2, len(starts) + 1), [[_FAR], [-_FAR]])  # each strip's least and greatest x
    edges[:, 1:-1] = xs[starts[:-1]], xs[starts[1:] - 1]
    (best, chosen_best), (chosen, places) = np.empty((2, k, _CHUNK)), np.empty((2, _CHUNK), np.uint64)
    work = _Work(best, chosen_best, np.empty((4, _CHUNK)), chosen, places)
    _search(x, y, starts, edges, reach, work, distances)
    return found


def kth_distances(x_order: np.ndarray, xs: np.ndarray, y_order: np.ndarray, ys: np.ndarray, k: int) -> np.ndarray:
    """The same distances in x order and in y order."""
    return _by_rank(search(x_order, xs, y_order, ys, k), np.empty((2, len(xs))))  # type: ignore[no-any-return]


@kernel()
def _by_rank(found: Found, distances: np.ndarray) -> np.ndarray:
    for at, rank in enumerate(found.ranks):
        if rank >= 0:
            distances[0, np.uint64(rank >> 32)] = distances[1, np.uint64(rank & _LOW)] = found.distances[at]
    return distances


@kernel()
def _rank_pairs(x_order: np.ndarray, y_order: np.ndarray, x_rank: np.ndarray, ranks: np.ndarray) -> None:
    """Each point's x rank (high half) and y rank (low half), in y order."""
    n = len(x_order)
    for i in range(n):
        x_rank[np.uint64(x_order[i])] = i
    for i in range(n):
        ranks[i] = (np.int64(x_rank[np.uint64(y_order[i])]) << 32) | i


@kernel()
def _cut_strips(ranks: np.ndarray, xs: np.ndarray, ys: np.ndarray, k: int, spare: np.ndarray) -> np.ndarray:
    """Halve strips, keeping their y order, while that saves more scanning than it adds crossing.

    Going by the data's own gaps keeps ties, clusters and lines as quick as a Gaussian cloud.
    """
    n = len(ranks)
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


@kernel()
def _lay_out(ranks: np.ndarray, starts: np.ndarray, xs: np.ndarray, ys: np.ndarray, pad: int, found: Found) -> None:
    """Strip by strip, with `pad` far points around each."""
    x, y, padded, distances = found
    for strip in range(len(starts)):
        for at in range(starts[strip] + strip * pad, starts[strip] + (strip + 1) * pad):
            x[at], y[at], padded[at], distances[at] = _FAR, _FAR, -1, 0
    for strip in range(len(starts) - 1):
        for i in range(starts[strip], starts[strip + 1]):
            place, rank = np.uint64(i + (strip + 1) * pad), ranks[np.uint64(i)]
            x[place], y[place], padded[place] = xs[np.uint64(rank >> 32)], ys[np.uint64(rank & _LOW)], rank


@kernel(**_INNERMOST, inline="always")
def _keep_smallest(best: np.ndarray, above: np.ndarray, below: np.ndarray, size: int) -> None:
    for level in range(len(best)):
        kept = best[level]
        for i in range(size):
            held, up, down = kept[i], above[i], below[i]
            smaller = min(held, up)
            kept[i], above[i], below[i] = min(smaller, down), max(held, up), max(smaller, down)


@kernel(**_INNERMOST)
def _search_nearby(x: np.ndarray, y: np.ndarray, start: int, size: int, reach: int, work: _Work) -> None:
    """From a chunk of points to those up to `reach` places away."""
    work.best[:] = _FAR
    above, below, own_x, own_y = work.rows[0], work.rows[1], x[start:], y[start:]
    for shift in range(1, reach + 1):
        up_x, up_y, down_x, down_y = x[start + shift :], y[start + shift :], x[start - shift :], y[start - shift :]
        for i in range(size):
            up = max(abs(up_x[i] - own_x[i]), abs(up_y[i] - own_y[i]))
            down = max(abs(down_x[i] - own_x[i]), abs(down_y[i] - own_y[i]))
            above[i], below[i] = up, down
        _keep_smallest(work.best, above, below, size)


@kernel(**_INNERMOST, inline="always")
def _scan(x: np.ndarray, y: np.ndarray, at: int, step: int, own: int, best: np.ndarray, column: np.uint64) -> float:
    """Walk along a strip from `at` while a nearer point than the k-th is possible; returns its distance."""
    last = np.uint64(len(best) - 1)
    own_x, own_y = x[np.uint64(own)], y[np.uint64(own)]
    radius = best[last, column]
    while abs(y[np.uint64(at)] - own_y) < radius:
        distance = max(abs(x[np.uint64(at)] - own_x), abs(y[np.uint64(at)] - own_y))
        if distance < radius:
            for level in range(len(best)):
                held = best[level, column]
                best[level, column], distance = min(held, distance), max(held, distance)
            radius = best[last, column]
        at += step
    return radius


@kernel(**_INNERMOST, inline="always")
def _first_not_below(y: np.ndarray, at: int, length: int, value: float) -> int:
    left = length + 1
    while left > 1:
        half = left // 2
        at += half * (y[np.uint64(at + half - 1)] < value)
        left -= half
    return at


@kernel(**_INNERMOST)
def _search_across(
    x: np.ndarray, y: np.ndarray, start: int, size: int, first: int, length: int, edge: float, reach: int, work: _Work
) -> int:
    """From those of a chunk whose neighbourhoods cross an edge, to the `length` points from `first`. Counts those."""
    best, near, rows, chosen, places = work
    above, below, own_x, own_y = rows[0], rows[1], rows[2], rows[3]
    radii, chunk_x, count = best[len(best) - 1], x[start:], 0
    for i in range(size):
        chosen[np.uint64(count)] = i
        count += abs(edge - chunk_x[i]) < radii[i]
    if not count:
        return 0
    for i in range(count):
        own_x[i], own_y[i] = x[np.uint64(start) + chosen[i]], y[np.uint64(start) + chosen[i]]
    for level in range(len(best)):
        for i in range(count):
            near[level, i] = best[level, chosen[i]]
    low, high = _first_not_below(y, first, length, own_y[0]), _first_not_below(y, first, length, own_y[count - 1])
    places[:count], left = low, high - low + 1
    while left > 1:  # the same bisection, for all in step
        half = np.uint64(left // 2)
        for i in range(count):
            above[i] = y[places[i] + half - np.uint64(1)]
        for i in range(count):
            places[i] += half * np.uint64(above[i] < own_y[i])
        left -= left // 2
    for shift in range(reach):
        for i in range(count):
            up, down = places[i] + np.uint64(shift), places[i] - np.uint64(shift + 1)
            above[i] = max(abs(x[up] - own_x[i]), abs(y[up] - own_y[i]))
            below[i] = max(abs(x[down] - own_x[i]), abs(y[down] - own_y[i]))
        _keep_smallest(near, above, below, count)
    for i in range(count):
        own, place = start + int(np.int64(chosen[i])), int(np.int64(places[i]))
        _scan(x, y, min(place + reach, first + length), 1, own, near, np.uint64(i))
        _scan(x, y, max(place - reach, first) - 1, -1, own, near, np.uint64(i))
    for level in range(len(best)):
        for i in range(count):
            best[level, chosen[i]] = near[level, i]
    return count


@kernel(**_INNERMOST)
def _search(
    x: np.ndarray, y: np.ndarray, starts: np.ndarray, edges: np.ndarray, reach: int, work: _Work, distances: np.ndarray
) -> None:
    pad, best = reach + 1, work.best
    for strip in range(len(starts) - 1):
        low, high = starts[strip] + (strip + 1) * pad, starts[strip + 1] + (strip + 1) * pad
        for start in range(low, high, _CHUNK):
            size = min(_CHUNK, high - start)
            _search_nearby(x, y, start, size, reach, work)
            for i in range(size):
                _scan(x, y, min(start + i + pad, high), 1, start + i, best, np.uint64(i))
                _scan(x, y, max(start + i - pad, low - 1), -1, start + i, best, np.uint64(i))
            for side in (-1, 1):
                other = strip + side
                while 0 <= other < len(starts) - 1:
                    first, length = starts[other] + (other + 1) * pad, starts[other + 1] - starts[other]
                    edge = edges[np.uint64(side < 0), other + 1]
                    if not _search_across(x, y, start, size, first, length, edge, 3 * reach // 4, work):
                        break
                    other += side
            for i in range(size):
                distances[np.uint64(start + i)] = best[len(best) - 1, i]
