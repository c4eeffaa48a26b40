"""One-dimensional differential entropies, in nats: by mergeable histograms and by m-spacings."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from scipy.special import digamma

from rgdask.information.ranks import sort_column
from rgdask.numerics import kernel
from rgdask.signals.dither import are_quantised

FEWEST_FOR_HISTOGRAM = 50_000
SPACING = 10
_VALUES_AT_ONCE = 2**17
_EPS, _TINY = float(np.finfo(float).eps), float(np.finfo(float).tiny)

# A value's bin is its float32 sign, exponent and first mantissa bits, so no pass has to find a range.
_MANTISSA_BITS = 5
_SHIFT = 23 - _MANTISSA_BITS
_LOWEST = (127 - 30) << _MANTISSA_BITS  # 2**-30
_PER_SIGN = 44 << _MANTISSA_BITS  # up to 2**14
BINS = 2 * _PER_SIGN


@kernel(inline="always")
def _find_bins(values: np.ndarray, centre: float, scale: float, scaled: np.ndarray, bins: np.ndarray) -> None:
    bits = scaled.view(np.int32)
    for i in range(len(values)):
        scaled[i] = (values[i] - centre) * scale
    for i in range(len(values)):
        magnitude = np.int32(((bits[i] & 0x7FFFFFFF) >> _SHIFT) - _LOWEST)
        magnitude = min(max(magnitude, np.int32(0)), np.int32(_PER_SIGN - 1))
        bins[i] = magnitude + (_PER_SIGN if bits[i] < 0 else 0)


@kernel()
def add_to_histograms(counts: np.ndarray, values: np.ndarray, scale: float, weight: int = 1) -> None:
    """Count each row of `values` times `scale`, which must be centred and of roughly unit variance."""
    scaled, bins = np.empty(values.shape[1], np.float32), np.empty(values.shape[1], np.uint16)
    for row in range(len(values)):
        _find_bins(values[row], np.float32(0), np.float32(scale), scaled, bins)
        histogram = counts[row]
        for i in range(len(bins)):
            histogram[bins[i]] += weight


def add_taps_to_histograms(
    counts: np.ndarray, band: np.ndarray, positions: np.ndarray, offsets: np.ndarray, centre: float, scale: float
) -> None:
    """Count the values of a flat band at each offset from the positions, less `centre` and times `scale`."""
    # The runs are found here, since numba takes seconds to compile these NumPy calls.
    breaks = np.flatnonzero(np.diff(positions) != 1)
    firsts, lasts = np.append(positions[0], positions[breaks + 1]), np.append(positions[breaks], positions[-1])
    _add_taps(counts, band, positions, firsts, lasts, offsets, centre, scale)


@kernel()
def _add_taps(
    counts: np.ndarray,
    band: np.ndarray,
    positions: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    offsets: np.ndarray,
    centre: float,
    scale: float,
) -> None:
    """One step further on, the same values are counted again, but for those at the ends of the runs of positions."""
    bins, own = np.empty(len(band), np.uint16), np.zeros(BINS, np.int64)
    _find_bins(band, centre, scale, np.empty(len(band), np.float32), bins)
    for tap, offset in enumerate(offsets):
        if tap and offset == offsets[tap - 1] + 1 and 2 * len(firsts) < len(positions):
            for run in range(len(firsts)):
                own[bins[firsts[run] + offset - 1]] -= 1
                own[bins[lasts[run] + offset]] += 1
        else:
            own[:] = 0
            for position in positions:
                own[bins[np.uint64(position + offset)]] += 1
        histogram = counts[tap]
        for at in range(BINS):
            histogram[at] += own[at]


@cache
def _log_widths() -> np.ndarray:
    edges = ((np.arange(_PER_SIGN + 1, dtype=np.int32) + _LOWEST) << _SHIFT).view(np.float32).astype(float)
    edges[0] = 0
    return np.tile(np.log(np.diff(edges)), 2)


def histogram_entropy(counts: np.ndarray, worth: float = 1.0) -> np.ndarray:
    """Return the entropy of each row of counts, with Grassberger's (2003) correction for sparse bins.

    Counts that are weighted have a `worth` under 1: the independent values behind each unit of count.
    """
    rows, bins = np.divmod(places := np.flatnonzero(counts != 0), counts.shape[1])
    filled = counts.ravel()[places].astype(np.int64)
    effective = np.maximum(np.rint(filled * worth), 1).astype(np.int64)
    log_count = np.log(2) + digamma(effective // 2 + 0.5) + np.log(filled / effective)
    n = np.bincount(rows, filled, len(counts)).astype(float)  # which gives integers if nothing is filled
    n[n == 0] = np.nan
    return np.log(n) + np.bincount(rows, filled * (_log_widths()[bins] - log_count), len(counts)) / n


@kernel(inline="always")
def _window(rank: int, n: int, half: int) -> tuple[int, int]:
    """The ranks whose gap gives the density at this one.

    Windows narrow towards the ends, where the density changes fast: wide ones overrate heavy tails.
    """
    reach = min(max(min(rank, n - 1 - rank) // 4, 1), half)
    return max(rank - reach, 0), min(rank + reach, n - 1)


@kernel(inline="always")
def _least_gap(ordered: np.ndarray) -> float:
    """Equal values have no finite density, and count as this far apart.

    It is float64's resolution whatever their type: that of float32 at a far tail is wider than the gaps in the middle.
    """
    return _EPS * max(abs(np.float64(ordered[0])), abs(np.float64(ordered[-1]))) + _TINY


@kernel()
def _gaps(ordered: np.ndarray, half: int) -> np.ndarray:
    """Across each rank's window."""
    gaps, least = np.empty(len(ordered)), _least_gap(ordered)
    for rank in range(len(ordered)):
        low, high = _window(rank, len(ordered), half)
        gaps[rank] = max(ordered[high] - ordered[low], least)
    return gaps


@lru_cache(maxsize=4)
def _corrections(n: int, half: int) -> np.ndarray:
    """What makes the log of each rank's gap unbiased for a uniform source."""
    places = _gaps(np.arange(n, dtype=float), half).astype(int)
    return np.asarray((digamma(n + 1) - digamma(np.arange(1, 2 * half + 1)))[places - 1])


def sorted_quickly(rows: np.ndarray) -> np.ndarray:
    """In float32, which takes half the time, if that still tells the values apart. An entropy moves by about 1e-6.

    They are taken about the mean of the first few, so that an offset changes neither that nor their rounding.
    """
    if rows.dtype == np.float32:
        return np.sort(rows)
    single = np.empty(rows.shape, np.float32)
    with np.errstate(over="ignore"):
        np.subtract(rows, (first := rows[:, :32]).sum(axis=1, keepdims=True) / first.shape[1], out=single)
    single.sort()
    return np.sort(rows) if are_quantised(single).any() else single


def spacing_entropy(values: np.ndarray, m: int = SPACING, sort: Callable[..., np.ndarray] = np.sort) -> np.ndarray:
    """The entropy of each row, from the gaps between values that are `m` places apart in order."""
    entropies, step = np.empty(len(values)), max(1, _VALUES_AT_ONCE // values.shape[1])
    for rows in (slice(start, start + step) for start in range(0, len(values), step)):
        entropies[rows] = entropy_of_sorted(sort(np.ascontiguousarray(values[rows])), m)
    return entropies


def entropy_of_sorted(ordered: np.ndarray, m: int = SPACING) -> np.ndarray:
    half = max(1, m // 2)
    return np.asarray(_mean_log_gaps(ordered, half) + _mean_correction(ordered.shape[1], half))


@lru_cache(maxsize=64)
def _mean_correction(n: int, half: int) -> float:
    ends = min(n, 8 * half + 2)  # between which every window is whole
    logs = digamma(n + 1) - digamma(ends + 1) + _corrections(ends, half)
    return float((logs.sum() + (n - ends) * (digamma(n + 1) - digamma(2 * half))) / n)


@kernel(fastmath={"reassoc", "nnan", "nsz"})
def _mean_log_gaps(ordered: np.ndarray, half: int) -> np.ndarray:
    """The mean log of each row's `_gaps`, without holding them. Sixteen share a logarithm."""
    n, means = ordered.shape[1], np.empty(len(ordered))
    first = min(4 * half, n)
    count = max(n - 2 * first, 0) // 16
    products = np.empty(count)
    for row in range(len(ordered)):
        values = ordered[row]
        least = _least_gap(values)
        scale, total = np.sqrt(_EPS) / least, 0.0
        products[:] = 1
        for part in range(16):
            high, low = values[first + part * count + half :], values[first + part * count - half :]
            for i in range(count):
                products[i] *= max((high[i] - low[i]) * scale, least * scale)
        for i in range(count):
            total += np.log(products[i])
        for place in range(n - 16 * count):
            below, above = _window(place if place < first else place + 16 * count, n, half)
            total += np.log(max(values[above] - values[below], least) * scale)
        means[row] = total / n - np.log(scale)
    return means


def surprisal(values: np.ndarray) -> np.ndarray:
    """Minus the log marginal densities of each column's entries, summed over the rows."""
    n = values.shape[1]
    total, half = np.zeros(n), max(1, int(np.sqrt(n) / 2))
    for row in values:
        order, ordered = sort_column(np.ascontiguousarray(row, np.float64))
        gaps = _gaps(ordered, half)
        total[order] += np.log(gaps, out=gaps) + _corrections(n, half)
    return total
