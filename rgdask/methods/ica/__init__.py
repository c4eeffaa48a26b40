"""Independent component analysis: the method, and beside it a file for each algorithm."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from rgdask.errors import InputError
from rgdask.methods.base import OWN_SUM, Method, Sampled, Statistic, joined
from rgdask.methods.frame import Frame
from rgdask.methods.ica import adaptive
from rgdask.methods.ica.contrasts import CONTRASTS
from rgdask.methods.ica.fastica import deflation, symmetric
from rgdask.methods.ica.herault_jutten import herault_jutten
from rgdask.methods.ica.infomax import infomax
from rgdask.methods.ica.jade import jade
from rgdask.methods.ica.nonlinear_pca import nonlinear_pca
from rgdask.methods.ica.radical import radical
from rgdask.methods.marginal import Factorial, fit_marginal
from rgdask.methods.model import Model
from rgdask.neighborhoods.vectors import Vectors
from rgdask.numerics import stream
from rgdask.settings import Number, Settings, Word
from rgdask.sums import add_all

_OTHERS = {
    "adaptive": adaptive.adaptive,
    "infomax": infomax,
    "jade": jade,
    "radical": radical,
    "herault-jutten": herault_jutten,
    "nonlinear-pca": nonlinear_pca,
}
ALGORITHMS = ("fastica", *_OTHERS)
_MOST_SOURCES = {"jade": 64, "radical": 16, "herault-jutten": 16, "nonlinear-pca": 64}
_RADICAL_SECONDS = 0.06  # for a pair


class Search(Settings):
    algorithm: Annotated[Literal[ALGORITHMS], Word] = "fastica"  # type: ignore[valid-type]
    contrast: Annotated[Literal[CONTRASTS], Word] = "exp"  # type: ignore[valid-type]
    deflation: bool = False
    passes: Annotated[int, Field(ge=0, le=1000), Number] = 0

    def unmix(self, z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        """The matrix that takes whitened `z` to sources of unit variance, and whether the search converged."""
        if len(z) == 1:
            return np.eye(1), True
        if self.algorithm == "fastica":
            return (deflation if self.deflation else symmetric)(z, CONTRASTS.index(self.contrast), rng)
        return _OTHERS[self.algorithm](z, rng)


class ICA(Search, Sampled):
    style = "#009E73", "^"
    searches = 1

    def check(self, d: int) -> None:
        super().check(d)
        if (d := self.n_components or d) > _MOST_SOURCES.get(self.algorithm, d):
            raise InputError(
                f"the ICA algorithm {self.algorithm} takes at most {_MOST_SOURCES[self.algorithm]} "
                f"components, not {d}. Use fastica, or fewer components"
            )

    @property
    def _passes(self) -> int:
        return self.passes if self.algorithm == "adaptive" else 0

    def needs(self) -> Sequence[Statistic | Method]:
        return [self.sample, *[OWN_SUM] * bool(self._passes)]

    def minibatch(self, state: dict[str, Any] | None) -> int | None:
        return None if state else 0

    def gather(self, state: dict[str, Any], vectors: Vectors, frame: Frame) -> Any:
        unmixing = state["matrix"] @ frame.pca.matrix
        return add_all(adaptive.sums_of(unmixing @ batch) for batch in vectors.batches(frame.mean))

    def update(self, frame: Frame, state: dict[str, Any] | None, *sums: Any) -> Any:
        if state is None:
            matrix, converged = self.unmix(
                frame.to_zca.astype(np.float32) @ joined(sums[0]), stream(self.random_state, "ica")
            )
            state = {
                "matrix": matrix @ frame.to_zca,
                "velocity": 0 * matrix,
                "converged": converged,
                "left": self._passes,
            }
        else:
            matrix, velocity, is_still = adaptive.stepped(state["matrix"], state["velocity"], sums[1])
            state = state | {"matrix": matrix, "velocity": velocity, "left": 0 if is_still else state["left"] - 1}
        return state if state["left"] else self._model(frame, state["matrix"], joined(sums[0]), state["converged"])

    def _model(self, frame: Frame, matrix: np.ndarray, z: np.ndarray, converged: bool) -> Model:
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
