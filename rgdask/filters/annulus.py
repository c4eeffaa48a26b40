"""The isotropic bandpass filter for images."""

from functools import lru_cache
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator
from scipy import fft

from rgdask.filters.base import Filter
from rgdask.settings import Number, Positive

_HARDEST_TILED_EDGE = 0.25  # a harder one rings too far

BandEdge = Annotated[Positive, Field(ge=1e-4, le=100)]


class Annulus(Filter):
    band: tuple[BandEdge, BandEdge] = (0.25, 1.0)
    edge: Annotated[float, Field(ge=0, le=8), Number] = 1.0

    suits = ("images",)
    takes_stacks = True
    untiled_remedy = f"set filter.edge to {_HARDEST_TILED_EDGE} or more, so that images can be tiled"

    @model_validator(mode="after")
    def _check_band(self) -> Self:
        if self.band[0] >= min(self.band[1], 1):
            raise ValueError(
                "filter.band: the low edge must be below the high edge and below 1 (units of π radians per pixel)"
            )
        return self

    def apply(self, values: np.ndarray, rate: int) -> np.ndarray:
        return annulus(values, self.band, self.edge)

    def margins(self, rate: int) -> tuple[int, int] | None:
        halo = int(np.ceil(8 / min(self.band[0], 0.25)))
        return (halo, halo) if self.edge >= _HARDEST_TILED_EDGE else None

    def describe(self) -> str:
        return f"an annulus filter from {self.band[0]:g}π to {self.band[1]:g}π with {self.edge:g}-octave edges"

    def power_gain(self, rate: int) -> np.ndarray:
        return gain.__wrapped__((512, 512), self.band, self.edge) ** 2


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
    spectrum = fft.dctn(image, axes=(-2, -1), norm="ortho")
    spectrum *= gain(image.shape[-2:], band, edge)
    return fft.idctn(spectrum, axes=(-2, -1), norm="ortho", overwrite_x=True)
