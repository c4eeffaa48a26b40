"""The steerable pyramid (Simoncelli and Freeman 1995), with mirrored borders and every band at full resolution."""

from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import fft, special

from rgdask.filters.base import Filter
from rgdask.settings import Count

_HALO = 24  # in a band's steps
_REACH = 4  # the steps that hold some 98% of a filter's energy


class Steerable(Filter):
    scales: Annotated[Count, Field(le=8)] = 3
    orientations: Annotated[Count, Field(le=16)] = 4

    suits = ("images",)

    def bands(self, rate: int) -> dict[str, Filter]:
        return {
            f"s{scale}o{orientation}": Subband(scale=scale, orientation=orientation, orientations=self.orientations)
            for scale, orientation in np.ndindex(self.scales, self.orientations)
        }

    def apply_bands(self, values: np.ndarray, rate: int) -> np.ndarray:
        spectrum = fft.dctn(values, norm="ortho")
        responses = np.empty((self.scales, self.orientations, *values.shape))
        for scale, own in enumerate(responses):
            _fill_scale(spectrum, scale, own)
        return responses.reshape(-1, *values.shape)

    def describe(self) -> str:
        oriented = f"{self.orientations} orientations" if self.orientations > 1 else "isotropic bands"
        return f"a steerable pyramid of {self.scales} scale{'s' * (self.scales > 1)} and {oriented}"


class Subband(Filter):
    scale: int
    orientation: int
    orientations: int

    def coordinates(self) -> dict[str, float]:
        return {"scale": self.scale, "orientation": self.orientation}

    def step(self) -> int:
        return int(2**self.scale)

    def margins(self, rate: int) -> tuple[int, int]:
        return _HALO * self.step(), _HALO * self.step()

    def spoiled(self, rate: int) -> tuple[int, int, int]:
        return (_REACH * self.step(),) * 3

    def mean_powers(self, rate: int) -> tuple[float, float]:
        """Each scale is the finest, shrunk; and every orientation has the same."""
        gain, cosine, _ = _gains((128, 128), 0)
        power = (gain * cosine ** (self.orientations - 1)) ** 2
        return float(power.mean()) / 4**self.scale, float(np.mean(power**2)) / 4**self.scale


@lru_cache(maxsize=8)
def _gains(shape: tuple[int, int], scale: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At the DCT frequencies that this scale passes: its radial gain, and the cosine and the sine of their angle."""
    down, along = (np.arange(max(2, -(-side // 2**scale)))[:side] / side for side in shape)
    radius = np.maximum(np.hypot(down[:, None], along), 1e-30)
    octaves = np.log2(radius) + scale + 1
    return np.cos(np.pi / 2 * octaves) * (np.abs(octaves) < 1), along / radius, down[:, None] / radius


def _fill_scale(spectrum: np.ndarray, scale: int, responses: np.ndarray) -> None:
    """cos(θ - φ)^n is a sum of terms cos^(n-j) θ sin^j θ. Each is one real transform, and the bands mix them."""
    (rows, columns), order = spectrum.shape, len(responses) - 1
    gain, cosine, sine = _gains((rows, columns), scale)
    term = spectrum[: len(gain), : gain.shape[1]] * gain
    for j, response in enumerate(responses):
        odd_down, odd_along = j % 2, (order - j) % 2
        own = term * (-1) ** ((order - odd_down - odd_along) // 2)
        for factor in [cosine] * (order - j) + [sine] * j:
            own *= factor
        response[:] = _inverse(_inverse(own, 0, odd_down, rows), 1, odd_along, columns)
    powers = np.arange(order + 1)
    angles = np.pi * powers[:, None] / (order + 1)
    steering = special.comb(order, powers) * np.cos(angles) ** (order - powers) * np.sin(angles) ** powers
    for part in np.array_split(responses.reshape(order + 1, -1), -(-responses.size // 2**16), axis=1):
        part[:] = steering @ part


def _inverse(terms: np.ndarray, axis: int, odd: int, length: int) -> np.ndarray:
    """A gain that is odd along an axis turns the DCT's cosines into sines, of which the lowest is at index 0."""
    if odd and length == 1:
        return np.zeros_like(terms)
    if odd:
        return fft.idst(terms[1:] if axis == 0 else terms[:, 1:], n=length, axis=axis, norm="ortho", overwrite_x=True)
    return fft.idct(terms, n=length, axis=axis, norm="ortho", overwrite_x=True)
