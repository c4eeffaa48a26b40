"""Finding the flat parts of a signal, and the windows that touch them."""

import numpy as np


def any_in_window(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """Whether the window that starts at each position holds a True. Only windows that fit are returned."""
    for axis, length in enumerate((height, width)):
        mask = mask.swapaxes(0, axis)
        covered = 1
        while covered < length:
            step = min(covered, length - covered)
            mask = mask[:-step] | mask[step:]
            covered += step
        mask = mask.swapaxes(0, axis)
    return mask


def flat_mask(signal: np.ndarray, height: int, width: int) -> np.ndarray:
    """The values that lie in any constant window of this shape."""
    rows, columns = signal.shape
    if rows < height or columns < width:
        return np.zeros(signal.shape, bool)
    varies = any_in_window(signal[1:] != signal[:-1], height - 1, width)
    if width > 1:
        varies |= any_in_window(signal[:, 1:] != signal[:, :-1], height, width - 1)
    if varies.all():
        return np.zeros(signal.shape, bool)
    return any_in_window(np.pad(~varies, [(height - 1,) * 2, (width - 1,) * 2]), height, width)
