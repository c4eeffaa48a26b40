"""The isotropic bandpass filter for images."""

from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

SOFTEST_UNTILED_EDGE = 0.25


@lru_cache(maxsize=1)
def gain(shape: tuple[int, int], band: tuple[float, float], edge: float) -> np.ndarray:
    """The gain at each DCT frequency. `band` holds the half-power points; `edge` is in octaves."""
    radius = np.hypot(*np.ogrid[0 : 1 : 1 / shape[0], 0 : 1 : 1 / shape[1]])[: shape[0], : shape[1]]
    octaves = np.log2(np.maximum(radius, 1e-30))

    def rise(above: np.ndarray) -> np.ndarray:
        return np.sin(np.pi / 2 * np.clip(above / edge + 0.5, 0, 1)) if edge else above >= 0

    return 1.0 * rise(octaves - np.log2(band[0])) * rise(np.log2(band[1]) - octaves)


def annulus(image: np.ndarray, band: tuple[float, float], edge: float) -> np.ndarray:
    """Filter with mirrored borders, which is what a product of DCTs is."""
    spectrum = fft.dctn(image, norm="ortho")
    spectrum *= gain(image.shape, band, edge)
    return fft.idctn(spectrum, norm="ortho", overwrite_x=True)


def halo(band: tuple[float, float], edge: float) -> int | None:
    """The rows that a tile needs on either side, or None where the filter rings too far to be tiled."""
    return int(np.ceil(8 / min(band[0], 0.25))) if edge >= SOFTEST_UNTILED_EDGE else None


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
