"""The two ends of a signal's range: its quantisation step, and the values at which it was clipped."""

import numpy as np
from scipy import ndimage

from rgdask.numerics import kernel
from rgdask.signals.masks import widened

_COARSEST_DEPTH = 2**-7


@kernel()
def finest_change(values: np.ndarray) -> tuple[float, float]:
    """The smallest change from one row to the next (inf if there is none), and the range of the finite values."""
    finest, low, high = np.inf, np.inf, -np.inf
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = values[row, column]
            change = abs(value - values[max(row - 1, 0), column])
            finest = change if 0 < change < finest else finest
            if abs(value) < np.inf:
                low, high = min(low, value), max(high, value)
    return finest, high - low


def quantisation_step(finest: float, extent: float) -> float:
    """For a signal whose full scale is 1. Two levels far apart, as of binary noise, are no rounding of anything."""
    return finest if finest <= _COARSEST_DEPTH or 1.5 * finest < extent else 0.0


def channel_step(pixels: np.ndarray) -> float:
    """The step of the channels of (..., channel) values, which their mixture no longer shows."""
    return quantisation_step(*finest_change(np.array(pixels, np.float64).reshape(-1, pixels.shape[-1])[:, :3]))


@kernel(fastmath=True)
def _faintest_blocks(responses: np.ndarray, per_step: np.ndarray, height: int, width: int) -> np.ndarray:
    """The least sum of squares in blocks so small that every window holds one. It spares most items the search."""
    (items, rows, columns), least = responses.shape, np.full(len(responses), 1e300)
    down, along = min(max(height // 2, 1), rows), min(max(width // 2, 1), columns)
    for item in range(items):
        response, scale = responses[item], per_step[item]
        for top in range(0, rows, down):
            for left in range(0, columns, along):
                total = 0.0
                for column in range(min(left, columns - along), min(left + along, columns)):
                    for row in range(min(top, rows - down), min(top + down, rows)):
                        total += (response[row, column] * scale[row, column]) ** 2
                least[item] = min(least[item], total)
    return least


def at_rounding_level(
    responses: np.ndarray,
    per_step: np.ndarray,
    flat: np.ndarray,
    undefined: np.ndarray,
    window: tuple[int, int],
    limits: tuple[float, float],
) -> np.ndarray:
    """Where (item, row, column) responses, which `per_step` turns into quantisation steps, show only the rounding.

    That is every window whose RMS is under the first limit. Up to the second, the rounding still shows in an
    item's statistics if there is little else, so such windows count where they make up most of it.
    """
    faint, ceiling = np.zeros(responses.shape, bool), limits[1] ** 2 * window[0] * window[1]
    faintest = _faintest_blocks(responses, np.broadcast_to(per_step, responses.shape), *window)
    if not len(suspect := np.flatnonzero((faintest <= ceiling) | flat.any(axis=(1, 2)))):
        return faint
    flat, undefined, most = flat[suspect], undefined[suspect], 4 * ceiling  # one such value keeps its window loud
    with np.errstate(over="ignore"):
        squares = np.multiply(responses, per_step, out=np.empty(responses.shape, np.float32))[suspect]
        np.minimum(np.square(squares, out=squares), most, out=squares)
    squares[flat] = 0  # whatever they were filled with
    squares[undefined] = most
    power = ndimage.uniform_filter(squares, (1, *window), squares, mode="mirror")
    live = ~(flat | undefined)
    mostly_faint = 2 * ((power < limits[1] ** 2) & live).sum(axis=(1, 2)) > live.sum(axis=(1, 2))
    centres = power < np.where(mostly_faint, limits[1], limits[0])[:, None, None] ** 2
    down, along = window[0] // 2, window[1] // 2
    faint[suspect] = widened(centres, down, down, along)
    return faint


def extremes(values: np.ndarray) -> np.ndarray:
    """The highest value and how often it piles up, then the same of the negated values. NaN is passed over."""
    return _extremes(np.ascontiguousarray(values, np.float64).ravel())  # type: ignore[no-any-return]


@kernel()
def _extremes(values: np.ndarray) -> np.ndarray:
    found = np.empty((2, 2))
    for end in range(2):
        sign = 1.0 - 2 * end
        highest, second, count, runners_up = -np.inf, -np.inf, 0, 0
        for value in values:
            own = sign * value
            if own >= second and abs(own) < np.inf:
                if own > highest:
                    highest, count, second, runners_up = own, 1, highest, count
                elif own == highest:
                    count += 1
                else:
                    second, runners_up = own, 1 + runners_up * (own == second)
        found[end, 0] = highest
        found[end, 1] = count * (count > 2 * runners_up + 4 and highest != 0)  # zero is silence
    return found


def clipped_count(parts: np.ndarray) -> np.ndarray:
    """From the `extremes` of a signal's parts, how many of its values are clipped at the top, and at the bottom."""
    peaks = parts[..., 0].max(axis=0)
    return (parts[..., 1] * (parts[..., 0] == peaks)).sum(axis=0) * (peaks[0] > -peaks[1])
