"""Radial Gaussianization (Lyu and Simoncelli 2008), from the radii of all the vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from rgdask import costs
from rgdask.errors import InputError
from rgdask.methods import radial
from rgdask.methods.base import Method, Statistic, Whitens, chosen
from rgdask.methods.frame import Frame
from rgdask.methods.lp import IcaRG
from rgdask.methods.model import Model
from rgdask.methods.student import fit_student
from rgdask.neighborhoods.vectors import Vectors
from rgdask.settings import Word
from rgdask.signals.dither import dither_noise


@dataclass(frozen=True)
class Radii(Statistic):
    """The histogram of the whitened vectors' radii."""

    def of(self, vectors: Vectors, frame: Frame) -> np.ndarray:
        counts = np.zeros(radial.BINS, np.int64)
        single = frame.single_precision and vectors.allows_float32
        for batch in vectors.batches(frame.mean, np.float32 if single else np.float64, "K"):
            if frame.lattice is not None:
                batch += dither_noise(batch, frame.lattice)
            radial.add_to_radial_histogram(counts, radial.squared_radii(frame.whiten_in_place(batch)))
        return counts


class RG(Whitens):
    basis: Annotated[Literal["pca", "zca"], Word] = "pca"
    radial: Annotated[Literal["histogram", "student"], Word] = "histogram"

    long_name = "radial Gaussianization (RG; Lyu and Simoncelli, 2009)"
    role = "rg"
    style = "#D55E00", "D"
    products = 0.2
    fitted_per_item_too = True

    @classmethod
    def variant(cls, settings: dict[str, Any]) -> type[Method]:
        if (found := chosen("basis", settings.get("basis", "pca"), {"pca": cls, "zca": cls, "ica": IcaRG})) is IcaRG:
            del settings["basis"]
            if settings.pop("radial", "histogram") != "histogram":
                raise InputError("radial must be histogram in the ICA basis")
        return found

    def needs(self) -> Sequence[Statistic]:
        return [Radii()]

    def update(self, frame: Frame, state: None, *sums: np.ndarray) -> Model:
        step = (fit_student if self.radial == "student" else radial.fit_radial)(sums[0], len(frame.pca.matrix))
        return frame.whitened(frame.to_zca if self.basis == "zca" else None).then(step)

    def seconds_to_fit(self, d: int, vectors: np.ndarray) -> float:
        return float(vectors.sum() * costs.product(d))
