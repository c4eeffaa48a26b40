"""Sorting one column, and counting its values within a radius of each."""

import numpy as np

from rgdask.numerics import kernel

_BATCH, _FAR = 128, 1e300


def sort_column(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of `values`, and the values in that order.

    NumPy sorts integers several times as fast as it argsorts, so each index rides in the low bits
    of its value. Values that differ in those bits alone are put right afterwards.
    """
    mask = np.uint64((1 << (len(values) - 1).bit_length()) - 1)
    few = values[:: len(values) // 2000 + 1].view(np.uint64)
    if len(np.unique(few | mask)) > 0.9 * len(np.unique(few)):  # jittered ties would leave too much to put right
        keys = _keys(values.view(np.uint64), mask, np.empty(len(values), np.uint64))
        keys.sort()
        keys &= mask
        order = keys.view(np.int64)
        if _finish_sorting(ordered := values[order], order):
            return order, ordered
    order = np.argsort(values)
    return order, values[order]


@kernel()
def _keys(bits: np.ndarray, mask: np.uint64, keys: np.ndarray) -> np.ndarray:
    sign = np.uint64(1 << 63)
    for i in range(len(bits)):
        keys[i] = ((~bits[i] if bits[i] & sign else bits[i] | sign) & ~mask) | np.uint64(i)
    return keys


@kernel()
def _finish_sorting(values: np.ndarray, order: np.ndarray) -> bool:
    """Insertion sort, given up when there is much to do."""
    moves_left = len(values) // 2
    for i in range(1, len(values)):
        j = i
        while j > 0 and values[j - 1] > values[j]:
            values[j - 1], values[j] = values[j], values[j - 1]
            order[j - 1], order[j] = order[j], order[j - 1]
            j -= 1
        moves_left -= i - j
        if moves_left < 0:
            return False
    return True


@kernel()
def count_within(ordered: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """How many other values lie strictly within each sorted value's radius."""
    n = len(ordered)
    counts = np.zeros(n, np.int32)
    values = np.empty(n + 1)
    values[n] = np.inf
    for i in range(n):
        values[i] = ordered[i]
    _add_counts_above(values, radii, counts, False)
    for i in range(n):
        values[i] = -ordered[n - 1 - i]
    _add_counts_above(values, radii, counts, True)
    return counts


def count_on_grid(ordered: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The same where the gaps between values change smoothly, as those of normal scores do.

    A table then gives the place of any value, nearly always to within a half.
    """
    n, edges = len(ordered), np.linspace(ordered[0], ordered[-1], int(4 * np.sqrt(len(ordered))) + 2)
    above = np.searchsorted(ordered, edges).clip(1, n - 1)
    places = above + (edges - ordered[above]) / (ordered[above] - ordered[above - 1])
    counts = np.empty(n, np.int32)
    _count_by_table(np.concatenate([[-_FAR], ordered, [_FAR]]), radii, np.append(places, n - 1) + 1.5, counts)
    return counts


@kernel(fastmath={"contract", "nnan", "ninf", "nsz"})
def _count_by_table(values: np.ndarray, radii: np.ndarray, table: np.ndarray, counts: np.ndarray) -> None:
    """`values` has a far one at either end."""
    n, ordered, low, cells = len(radii), values[1:-1], values[1], len(table) - 2.0
    scale, guesses = cells / (ordered[-1] - low), np.empty((2, _BATCH), np.uint32)
    one, probed = np.uint64(1), np.empty((2, _BATCH))
    for start in range(0, n, _BATCH):
        own, radius = ordered[start : start + _BATCH], radii[start : start + _BATCH]
        for side in range(2):
            for i in range(len(own)):
                place = min(max((own[i] + (2 * side - 1) * radius[i] - low) * scale, 0), cells)
                cell = np.uint64(np.int32(place))
                guesses[side, i] = np.int32(table[cell] + (table[cell + one] - table[cell]) * (place - np.int32(place)))
        for i in range(len(own)):
            probed[0, i], probed[1, i] = values[guesses[0, i]], values[guesses[1, i]]
        for i in range(len(own)):  # a guess is the nearest place, so one look settles it
            guesses[0, i] += own[i] - probed[0, i] >= radius[i]
            guesses[1, i] -= probed[1, i] - own[i] >= radius[i]
        for i in range(len(own)):  # but for the rare miss
            first, last, centre, reach = np.uint64(guesses[0, i]), np.uint64(guesses[1, i]), own[i], radius[i]
            while centre - values[first] >= reach:
                first += one
            while centre - values[first - one] < reach:
                first -= one
            while values[last] - centre >= reach:
                last -= one
            while values[last + one] - centre < reach:
                last += one
            counts[start + i] = last - first


@kernel()
def _add_counts_above(values: np.ndarray, radii: np.ndarray, counts: np.ndarray, mirrored: bool) -> None:
    """Branch-free bisection of a batch in step, over a span that follows the counts of the last batch."""
    n = len(radii)
    end = np.uint64(n)
    reached = np.empty(_BATCH, np.uint64)
    radius, probed = np.empty(_BATCH), np.empty(_BATCH)
    span = 64
    for start in range(0, n, _BATCH):
        size = min(_BATCH, n - start)
        own = values[start : start + size]
        for i in range(size):
            reached[i] = start + i
            radius[i] = radii[n - 1 - start - i if mirrored else start + i]
        step = np.uint64(span // 2)
        while step:
            for i in range(size):
                probed[i] = values[min(reached[i] + step, end)]
            for i in range(size):  # apart from the loads, or the compiler makes a branch of it
                reached[i] += step * np.uint64(probed[i] - own[i] < radius[i])
            step >>= np.uint64(1)
        beyond_span = beyond_half = 0
        for i in range(size):
            count = int(np.int64(reached[i])) - start - i
            beyond_half += 2 * count >= span
            if count == span - 1:
                beyond_span += 1
                count = _last_within(values, start + i + count, span, own[i], radius[i]) - start - i
            counts[n - 1 - start - i if mirrored else start + i] += count
        if beyond_span > _BATCH // 16:
            span *= 2
        elif beyond_half < _BATCH // 64 and span > 2:
            span //= 2


@kernel()
def _last_within(values: np.ndarray, inside: int, step: int, centre: float, radius: float) -> int:
    end = len(values) - 1
    while values[min(inside + step, end)] - centre < radius:
        inside += step
        step *= 2
    while step > 1:
        step //= 2
        inside += step * (values[min(inside + step, end)] - centre < radius)
    return inside
