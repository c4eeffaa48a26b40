"""Sorting one column, and counting its values within a radius of each."""

import numpy as np

from rgdask.numerics import kernel

_BATCH = 128


def order_of(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """The order of `values`, and whether they are sure to be distinct.

    NumPy sorts integers several times as fast as it argsorts, so each index rides in the low bits
    of its value. Values that differ in those bits alone are put right afterwards.
    """
    mask = np.uint64((1 << (len(values) - 1).bit_length()) - 1)
    keys = _keys(values.view(np.uint64), mask, np.empty(len(values), np.uint64))
    keys.sort()
    is_sorted, are_distinct = _finish_sorting(keys, mask, values)
    keys &= mask
    return (keys.view(np.int64), are_distinct) if is_sorted else (np.argsort(values), False)


def sort_column(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of `values`, and the values in that order."""
    return (order := order_of(values)[0]), values[order]


@kernel()
def _keys(bits: np.ndarray, mask: np.uint64, keys: np.ndarray) -> np.ndarray:
    sign = np.uint64(1 << 63)
    for i in range(len(bits)):
        keys[i] = ((~bits[i] if bits[i] > sign else bits[i] | sign) & ~mask) | np.uint64(i)  # -0 counts as 0
    return keys


@kernel()
def _finish_sorting(keys: np.ndarray, mask: np.uint64, values: np.ndarray) -> tuple[bool, bool]:
    """Insertion sort among keys whose high bits agree, given up when there is much to do."""
    moves_left, are_distinct = len(keys) // 2, True
    for i in range(1, len(keys)):
        j = i
        while j > 0 and (keys[j - 1] ^ keys[j]) <= mask:
            earlier, later = values[keys[j - 1] & mask], values[keys[j] & mask]
            are_distinct &= earlier != later
            if earlier <= later:
                break
            keys[j - 1], keys[j] = keys[j], keys[j - 1]
            j -= 1
        moves_left -= i - j
        if moves_left < 0:
            return False, False
    return True, are_distinct


def count_within(ordered: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Count the other values that lie strictly within each sorted value's radius."""
    below, above = count_on_each_side(ordered, radii)
    return np.add(below, above, out=below)  # type: ignore[no-any-return]


@kernel()
def count_on_each_side(ordered: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the same values apart: those below each sorted value, and those above it."""
    n = len(ordered)
    below, above = np.zeros(n, np.int32), np.zeros(n, np.int32)
    values = np.empty(n + 1)
    values[n] = np.inf
    for i in range(n):
        values[i] = ordered[i]
    _add_counts_above(values, radii, above, False)
    for i in range(n):
        values[i] = -ordered[n - 1 - i]
    _add_counts_above(values, radii, below, True)
    return below, above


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
