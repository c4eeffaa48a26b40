"""Iterative Gaussianization (Chen and Gopinath 2000; Laparra, Camps-Valls and Malo 2011)."""

import numpy as np

from rgdask.information.entropy import spacing_entropy
from rgdask.numerics import LN2
from rgdask.transforms.holdout import held_out
from rgdask.transforms.marginal import fit_marginal
from rgdask.transforms.model import Linear, Step

MOST_LAYERS = 50
_PATIENCE = 5
_TOLERANCE_BITS = 0.0005  # per component, over _PATIENCE layers


def fit_layers(z: np.ndarray, most_layers: int = MOST_LAYERS) -> tuple[list[Step], bool]:
    """Layers of marginal Gaussianization and rotation to principal axes, as many as help held-out vectors.

    Returns the steps, which end with a marginal one, and whether the gain ran out before the layers did.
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
            return steps[: 2 * int(np.argmax(removed)) + 1], stalled
        fitted, held = marginal.forward(fitted)[0], marginal.forward(held)[0]
        axes = np.linalg.eigh((fitted @ fitted.T).astype(np.float64))[1]
        rotation = Linear(axes.T.copy(), axes, 0.0)
        steps.append(rotation)
        before = spacing_entropy(held).sum()
        fitted, held = rotation.forward(fitted)[0], rotation.forward(held)[0]
        removed.append(removed[-1] + (before - spacing_entropy(held).sum()) / d / LN2)
