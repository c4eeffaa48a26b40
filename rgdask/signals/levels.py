"""The two ends of a signal's range: its quantisation step, and the values at which it was clipped."""

import numpy as np
from scipy import ndimage

from rgdask.numerics import kernel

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
def _faintest_block(response: np.ndarray, per_step: np.ndarray, height: int, width: int) -> float:
    """The least sum of squares in blocks so small that every window holds one. It spares most signals the search."""
    (rows, columns), least = response.shape, 1e300
    down, along = min(max(height // 2, 1), rows), min(max(width // 2, 1), columns)
    for top in range(0, rows, down):
        for left in range(0, columns, along):
            total = 0.0
            for column in range(min(left, columns - along), min(left + along, columns)):
                for row in range(min(top, rows - down), min(top + down, rows)):
                    total += (response[row, column] * per_step[row, column]) ** 2
            least = min(least, total)
    return least


def at_rounding_level(
    response: np.ndarray,
    per_step: np.ndarray | float,
    flat: np.ndarray,
    undefined: np.ndarray,
    window: tuple[int, int],
    limits: tuple[float, float],
) -> np.ndarray | bool:
    """Where a response, which `per_step` turns into quantisation steps, shows the rounding and not the signal.

    That is every window whose RMS is under the first limit. Up to the second, the rounding still shows in a
    signal's statistics if there is little else, so such windows count where they make up most of it.
    """
    steps = np.broadcast_to(per_step, response.shape)
    if not flat.any() and _faintest_block(response, steps, *window) > limits[1] ** 2 * window[0] * window[1]:
        return False
    most = 4 * limits[1] ** 2 * np.prod(window)  # one such value keeps its window from being faint
    squares = np.minimum(np.square(response * per_step), most).astype(np.float32)
    squares[flat] = 0  # whatever they were filled with
    squares[undefined] = most
    power = ndimage.uniform_filter(squares, window, mode="mirror")
    live = ~(flat | undefined)
    mostly_faint = 2 * np.count_nonzero((power < limits[1] ** 2) & live) > np.count_nonzero(live)
    centres = power < limits[int(mostly_faint)] ** 2
    return ndimage.maximum_filter(centres, window) if centres.any() else centres


def extremes(values: np.ndarray) -> np.ndarray:
    """The highest value and how often it piles up, then the same of the negated values. NaN is passed over."""
    found = np.array([[-np.inf, 0], [-np.inf, 0]])
    finite = values[np.isfinite(values)]
    for end, own in zip(found, (finite, -finite) if len(finite) else (), strict=False):
        end[0] = own.max()
        count = np.count_nonzero(own == end[0])
        if count > 4 and end[0]:  # zero is silence
            runner_up = np.count_nonzero(own == own.max(where=own < end[0], initial=-np.inf))
            end[1] = count * (count > 2 * runner_up + 4)
    return found


def clipped_count(parts: np.ndarray) -> np.ndarray:
    """From the `extremes` of a signal's parts, how many of its values are clipped at the top, and at the bottom."""
    peaks = parts[..., 0].max(axis=0)
    return (parts[..., 1] * (parts[..., 0] == peaks)).sum(axis=0) * (peaks[0] > -peaks[1])
