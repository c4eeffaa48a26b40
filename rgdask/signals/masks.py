"""Finding the flat parts of (..., row, column) values, and the windows that touch them."""

import numpy as np
from scipy import ndimage

_SILENCE_SECONDS = 0.01


def any_in_window(mask: np.ndarray, height: int, width: int, step: int = 1) -> np.ndarray:
    """Whether the window that starts at each position holds a True. Only windows that fit are returned."""
    for axis, length in ((-2, height), (-1, width)):
        mask = mask.swapaxes(0, axis)
        covered = 1
        while covered < length:
            more = min(covered, length - covered)
            mask = mask[: -more * step] | mask[more * step :]
            covered += more
        mask = mask.swapaxes(0, axis)
    return mask


def widened(mask: np.ndarray, before: int, after: int, beside: int = 0, ends: bool = False) -> np.ndarray:
    """With so many rows before and after each True, and columns beside it. With `ends`, all outside counts as True."""
    if not (before or after or beside):
        return mask
    if not mask.any():
        mask = mask.copy()
        mask[..., :after, :] = mask[..., max(mask.shape[-2] - before, 0) :, :] = ends
        return mask
    padded = _padded(mask, (after, before), (beside, beside), ends)
    return any_in_window(padded, before + after + 1, 2 * beside + 1)


def _padded(mask: np.ndarray, rows: tuple[int, int], columns: tuple[int, int], value: bool = False) -> np.ndarray:
    return np.pad(mask, [*[(0, 0)] * (mask.ndim - 2), rows, columns], constant_values=value)


def flat_mask(signal: np.ndarray, height: int, width: int) -> np.ndarray:
    """The values that lie in any constant window of this shape."""
    rows, columns = signal.shape[-2:]
    if rows < height or columns < width:
        return np.zeros(signal.shape, bool)
    varies = any_in_window(signal[..., 1:, :] != signal[..., :-1, :], height - 1, width)
    if width > 1:
        varies |= any_in_window(signal[..., 1:] != signal[..., :-1], height, width - 1)
    if varies.all():
        return np.zeros(signal.shape, bool)
    return any_in_window(_padded(~varies, (height - 1, height - 1), (width - 1, width - 1)), height, width)


def fill_from_nearest(image: np.ndarray, dead: np.ndarray) -> np.ndarray:
    """Give dead pixels the nearest live value, so that the edge of a black bar does not ring."""
    if dead.all():
        return np.zeros_like(image)
    if not dead.any():
        return image
    rows, columns = ndimage.distance_transform_edt(dead, return_distances=False, return_indices=True)
    filled = image.copy()
    filled[dead] = image[rows[dead], columns[dead]]
    return filled


def shortest_silence(rate: int) -> int:
    """How many equal samples in a row are digital silence."""
    return max(2, round(_SILENCE_SECONDS * rate))
