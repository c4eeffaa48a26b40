"""Independent component analysis: the method, and beside it a file for each algorithm."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from rgdask.errors import InputError
from rgdask.methods.base import Sampled, joined
from rgdask.methods.frame import Frame
from rgdask.methods.ica.contrasts import CONTRASTS
from rgdask.methods.ica.fastica import deflation, symmetric
from rgdask.methods.ica.infomax import infomax
from rgdask.methods.ica.jade import jade
from rgdask.methods.ica.radical import radical
from rgdask.methods.marginal import Factorial, fit_marginal
from rgdask.methods.model import Model
from rgdask.numerics import stream
from rgdask.settings import Settings, Word

ALGORITHMS = ("fastica", "radical", "infomax", "jade")
MOST_COMPONENTS = {"jade": 64, "radical": 16}
_RADICAL_SECONDS = 0.06  # for a pair


class Search(Settings):
    algorithm: Annotated[Literal[ALGORITHMS], Word] = "fastica"  # type: ignore[valid-type]
    contrast: Annotated[Literal[CONTRASTS], Word] = "exp"  # type: ignore[valid-type]
    deflation: bool = False

    def unmix(self, z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        """The matrix that takes whitened `z` to sources of unit variance, and whether the search converged."""
        if len(z) == 1:
            return np.eye(1), True
        if self.algorithm == "fastica":
            return (deflation if self.deflation else symmetric)(z, CONTRASTS.index(self.contrast), rng)
        return {"radical": radical, "infomax": infomax, "jade": jade}[self.algorithm](z, rng)


class ICA(Search, Sampled):
    style = "#009E73", "^"
    searches = 1

    def check(self, d: int) -> None:
        super().check(d)
        if (d := self.n_components or d) > MOST_COMPONENTS.get(self.algorithm, d):
            raise InputError(
                f"the ICA algorithm {self.algorithm} takes at most {MOST_COMPONENTS[self.algorithm]} "
                f"components, not {d}. Use fastica, or fewer components"
            )

    def update(self, frame: Frame, state: None, *sums: list[np.ndarray]) -> Model:
        start, z = frame.to_zca, joined(sums[0])
        matrix, converged = self.unmix(start.astype(np.float32) @ z, stream(self.random_state, "ica"))
        matrix = matrix @ start
        # Sources come in no order and with no sign: put the strongest first, with its largest weight positive.
        mixing = frame.pca.then(matrix).mixing
        matrix *= np.sign(mixing[np.abs(mixing).argmax(axis=0), np.arange(len(z))])[:, None]
        matrix = matrix[np.argsort(-np.linalg.norm(mixing, axis=0))]
        marginal = fit_marginal(matrix.astype(np.float32) @ z)
        density = Factorial(marginal.knots, marginal.scores)
        return replace(frame.whitened(matrix), density=density, converged=converged)

    def takes_from_study(self) -> set[str]:
        return {*super().takes_from_study(), *Search.model_fields}

    def seconds_to_fit(self, d: int, vectors: np.ndarray) -> float:
        if self.algorithm == "radical":
            return len(vectors) * _RADICAL_SECONDS * d * (d - 1) / 2
        return super().seconds_to_fit(d, vectors)


def sources_of(ica: Model, frame: Frame, z: np.ndarray) -> np.ndarray:
    """From vectors that the frame has whitened."""
    return ica.linear.forward(frame.pca.mixing)[0].astype(np.float32) @ z
