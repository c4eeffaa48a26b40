"""Independent component analysis: the method, and beside it a file for each algorithm."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from rgdask.errors import InputError, listed
from rgdask.methods.base import OWN_SUM, Method, Sampled, Statistic, joined
from rgdask.methods.frame import Frame
from rgdask.methods.ica import adaptive
from rgdask.methods.ica.contrasts import CONTRASTS
from rgdask.methods.ica.fastica import Unmixing, deflation, symmetric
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

_OTHERS: dict[str, Any] = {
    "adaptive": adaptive.adaptive,
    "infomax": infomax,
    "jade": jade,
    "radical": radical,
    "herault-jutten": herault_jutten,
    "nonlinear-pca": nonlinear_pca,
}
ALGORITHMS = ("fastica", *_OTHERS)
_MOST_SOURCES = {"jade": 64, "radical": 16, "herault-jutten": 16, "nonlinear-pca": 64}
_ALGORITHM_OF_SETTING = {"contrast": "fastica", "deflation": "fastica", "passes": "adaptive"}
_RADICAL_SECONDS = 0.06  # for a pair


class Search(Settings):
    algorithm: Annotated[Literal[ALGORITHMS], Word] = "fastica"  # type: ignore[valid-type]
    contrast: Annotated[Literal[CONTRASTS], Word] = "exp"  # type: ignore[valid-type]
    deflation: bool = False
    passes: Annotated[int, Field(ge=0, le=1000), Number] = 0

    def check_settings_apply(self, algorithms: Collection[str]) -> None:
        """Refuse a setting that differs from its default, and that none of these algorithms would heed."""
        for setting, algorithm in _ALGORITHM_OF_SETTING.items():
            if algorithm not in algorithms and getattr(self, setting) != Search.model_fields[setting].default:
                raise InputError(
                    f"ICA's `{setting}` applies to the algorithm {algorithm}, not to {listed(sorted(algorithms))}. "
                    f"Remove it, or set `algorithm: {algorithm}` beside it"
                )

    def unmix(self, z: np.ndarray, rng: np.random.Generator) -> Unmixing:
        """Search for the independent components of whitened `z`."""
        if len(z) == 1:
            return Unmixing(np.eye(1), True)
        if self.algorithm == "fastica":
            search = deflation if self.deflation else symmetric
            return Unmixing(*search(z, CONTRASTS.index(self.contrast), rng))
        return Unmixing(*_OTHERS[self.algorithm](z, rng))


class ICA(Search, Sampled):
    long_name = "independent component analysis (ICA)"
    role = "ica"
    history_step = "step"
    style = "#009E73", "^"
    searches = 1

    def check(self, d: int) -> None:
        super().check(d)
        self.check_settings_apply([self.algorithm])
        if (d := self.n_components or d) > _MOST_SOURCES.get(self.algorithm, d):
            raise InputError(
                f"the ICA algorithm {self.algorithm} takes at most {_MOST_SOURCES[self.algorithm]} "
                f"components, not {d}. Use fastica, or fewer components"
            )

    def with_defaults(self, **defaults: Any) -> Self:
        """Take the study's settings, except those that are for another algorithm than this one will use."""
        algorithm = (
            self.algorithm if "algorithm" in self.model_fields_set else defaults.get("algorithm", self.algorithm)
        )
        heeded = {
            name: value for name, value in defaults.items() if _ALGORITHM_OF_SETTING.get(name) in (None, algorithm)
        }
        return super().with_defaults(**heeded)

    def needs(self) -> Sequence[Statistic | Method]:
        return [self.sample, OWN_SUM] if self.passes else [self.sample]

    def minibatch(self, state: dict[str, Any] | None) -> int | None:
        return None if state else 0

    def gather(self, state: dict[str, Any], vectors: Vectors, frame: Frame) -> Any:
        unmixing = state["matrix"] @ frame.pca.matrix
        return add_all(adaptive.sums_of(unmixing @ batch) for batch in vectors.batches(frame.mean))

    def update(self, frame: Frame, state: dict[str, Any] | None, *sums: Any) -> Any:
        if state is None:
            found = self.unmix(frame.to_zca.astype(np.float32) @ joined(sums[0]), stream(self.random_state, "ica"))
            state = {
                "matrix": found.matrix @ frame.to_zca,
                "velocity": np.zeros_like(found.matrix),
                "converged": found.converged,
                "history": found.history,
                "left": self.passes,
            }
        else:
            matrix, velocity, is_still = adaptive.stepped(state["matrix"], state["velocity"], sums[1])
            state = state | {"matrix": matrix, "velocity": velocity, "left": 0 if is_still else state["left"] - 1}
        if state["left"]:
            return state
        model = self._model(frame, state["matrix"], joined(sums[0]))
        return replace(model, converged=state["converged"], history=state["history"])

    def _model(self, frame: Frame, matrix: np.ndarray, z: np.ndarray) -> Model:
        # Sources come in no order and with no sign: put the strongest first, with its largest weight positive.
        mixing = frame.pca.then(matrix).mixing
        matrix *= np.sign(mixing[np.abs(mixing).argmax(axis=0), np.arange(len(z))])[:, None]
        matrix = matrix[np.argsort(-np.linalg.norm(mixing, axis=0))]
        marginal = fit_marginal(matrix.astype(np.float32) @ frame.dithered(z))
        density = Factorial(marginal.knots, marginal.scores)
        return replace(frame.whitened(matrix), density=density)

    def takes_from_study(self) -> set[str]:
        return {*super().takes_from_study(), *Search.model_fields}

    def seconds_to_fit(self, d: int, vectors: np.ndarray) -> float:
        if self.algorithm == "radical":
            return len(vectors) * _RADICAL_SECONDS * d * (d - 1) / 2
        return super().seconds_to_fit(d, vectors)


def sources_of(ica: Model, frame: Frame, z: np.ndarray) -> np.ndarray:
    """From vectors that the frame has whitened."""
    return ica.linear.forward(frame.pca.mixing)[0].astype(np.float32) @ z
