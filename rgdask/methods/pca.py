"""The methods that need the moments alone."""

from typing import Any

import numpy as np

from rgdask.methods.base import Method, Whitens, chosen
from rgdask.methods.frame import Frame
from rgdask.methods.model import Linear, Model


class Raw(Method):
    """Only scales each component, so that the vectors are measured like any method's output."""

    role = "raw"
    style = "#000000", "o"
    products = 0

    def start(self, frame: Frame) -> Model:
        deviations = np.sqrt(frame.covariance.diagonal())
        return frame.model(Linear(np.diag(1 / deviations), np.diag(deviations), -float(np.log(deviations).sum())))

    def takes_from_study(self) -> set[str]:
        return set()

    def seconds_to_fit(self, d: int, vectors: np.ndarray) -> float:
        return 0


class PCA(Whitens):
    long_name = "principal component analysis (PCA)"
    role = "pca"
    style = "#0072B2", "s"
    fitted_per_item_too = True

    @classmethod
    def variant(cls, settings: dict[str, Any]) -> type[Method]:
        return chosen("kind", settings.pop("kind"), {"pca": PCA, "zca": ZCA}) if "kind" in settings else cls

    def start(self, frame: Frame) -> Model:
        return frame.whitened()

    def seconds_to_fit(self, d: int, vectors: np.ndarray) -> float:
        return 0


class ZCA(PCA):
    long_name = "symmetric whitening (ZCA)"
    role = ""
    style = "#56B4E9", "v"
    fitted_per_item_too = False

    def start(self, frame: Frame) -> Model:
        return frame.whitened(frame.to_zca)
