"""Gaussian noise with the spectrum of a signal: the null against which its higher-order structure shows."""

import zlib

import numpy as np
from scipy import fft

from rgdask.numerics import stream


def with_random_phases(values: np.ndarray, axes: tuple[int, ...], seed: int) -> np.ndarray:
    """Return `values` with the phase of every frequency along `axes` drawn anew (Theiler et al. 1992).

    Along the other axes lie the channels. All of them are turned by the same phases, which keeps their correlations
    (Prichard and Theiler 1994). The draw follows from the seed and the values, so copies stay copies.
    """
    means = values.mean(axis=axes, keepdims=True)
    # In one dimension the seam is one sample, and taking it out would tilt the whole signal.
    spectrum = fft.rfftn(values - means, axes=axes) if len(axes) == 1 else _spectrum_without_seams(values - means, axes)
    rng = stream(seed, "surrogate", zlib.crc32(np.ascontiguousarray(values).data))
    # The phases of real white noise have the symmetry that a real signal needs.
    noise = rng.standard_normal([length if axis in axes else 1 for axis, length in enumerate(values.shape)])
    turns = fft.rfftn(noise, axes=axes)
    spectrum *= turns / np.abs(turns)
    return np.asarray(fft.irfftn(spectrum, [values.shape[axis] for axis in axes], axes=axes) + means)


def _spectrum_without_seams(values: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Return the spectrum of the periodic part of an image (Moisan 2011).

    A Fourier transform joins each border to the opposite one. The jump there would add power at all frequencies,
    so the smoothest signal that has the same jumps is taken out first.
    """
    jumps, laplacian = np.zeros_like(values), np.zeros([1] * values.ndim)
    for axis in axes:
        along, jumps_along = np.moveaxis(values, axis, 0), np.moveaxis(jumps, axis, 0)
        jumps_along[0] += along[-1] - along[0]
        jumps_along[-1] -= along[-1] - along[0]
        frequencies = (fft.rfftfreq if axis == axes[-1] else fft.fftfreq)(len(along))
        shape = [-1 if other == axis else 1 for other in range(values.ndim)]
        laplacian = laplacian + (2 * np.cos(2 * np.pi * frequencies) - 2).reshape(shape)
    laplacian.flat[0] = np.inf  # the smooth part has no mean
    return np.asarray(fft.rfftn(values, axes=axes) - fft.rfftn(jumps, axes=axes) / laplacian)
