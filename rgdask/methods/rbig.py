"""Iterative Gaussianization (Chen and Gopinath 2000; Laparra, Camps-Valls and Malo 2011)."""

from dataclasses import replace

import numpy as np

from rgdask.information.entropy import spacing_entropy
from rgdask.methods.base import Sampled, joined
from rgdask.methods.frame import Frame
from rgdask.methods.holdout import held_out
from rgdask.methods.marginal import fit_marginal
from rgdask.methods.model import Linear, Model, Step
from rgdask.numerics import LN2
from rgdask.settings import Count

MOST_LAYERS = 50
_PATIENCE = 5
_TOLERANCE_BITS = 0.0005  # per component, over _PATIENCE layers


class RBIG(Sampled):
    max_layers: Count = MOST_LAYERS

    long_name = "iterative Gaussianization (Laparra, Camps-Valls and Malo, 2011)"
    history_step = "layer"
    style = "#777777", ">"
    products, searches = 30, 2

    def update(self, frame: Frame, state: None, *sums: list[np.ndarray]) -> Model:
        z = frame.to_zca.astype(np.float32) @ frame.dithered(joined(sums[0]))
        steps, converged, removed = fit_layers(z, self.max_layers)
        return replace(frame.whitened(frame.to_zca).then(*steps), converged=converged, history=list(enumerate(removed)))


def fit_layers(z: np.ndarray, most_layers: int) -> tuple[list[Step], bool, list[float]]:
    """Fit layers of marginal Gaussianization and rotation to principal axes, as many as help held-out vectors.

    Returns the steps, which end with a marginal one; whether the gain ran out before the layers did; and the bits
    per component that each number of layers removed.
    """
    d, n = z.shape
    mask = held_out(n, 5) if n >= 50 else np.ones(n, bool)
    fitted, held = z.compress(~mask if n >= 50 else mask, axis=1), z.compress(mask, axis=1)
    steps: list[Step] = []
    removed = [0.0]
    while True:
        marginal = fit_marginal(fitted)
        steps.append(marginal)
        stalled = len(removed) > _PATIENCE and max(removed) - max(removed[:-_PATIENCE]) < _TOLERANCE_BITS
        if stalled or len(removed) > most_layers:
            return steps[: 2 * int(np.argmax(removed)) + 1], stalled, removed
        fitted, held = marginal.forward(fitted)[0], marginal.forward(held)[0]
        axes = np.linalg.eigh((fitted @ fitted.T).astype(np.float64))[1]
        rotation = Linear(axes.T.copy(), axes, 0.0)
        steps.append(rotation)
        before = spacing_entropy(held).sum()
        fitted, held = rotation.forward(fitted)[0], rotation.forward(held)[0]
        removed.append(removed[-1] + float(before - spacing_entropy(held).sum()) / d / LN2)
