"""Other packages' fitted estimators, as models that can be measured."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from rgdask.api import tables
from rgdask.api.transform import Transform
from rgdask.errors import InputError
from rgdask.measures.delta_i import REDUCES
from rgdask.methods.frame import fit_frame
from rgdask.methods.model import Density, Linear, Model, Step
from rgdask.neighborhoods.moments import moments_of
from rgdask.neighborhoods.sampling import Population
from rgdask.neighborhoods.vectors import Rows
from rgdask.numerics import evenly

_PROBED_ROWS = 2000
_MOST_BEND = 1e-4  # of an output's deviation, for a map to count as linear. Some compute in float32


def _called(estimator: Any, name: str, x: np.ndarray) -> np.ndarray:
    """On (component, vector) values, with the columns' names if it was fitted with some."""
    names = getattr(estimator, "feature_names_in_", None)
    return np.asarray(getattr(estimator, name)(x.T if names is None else pd.DataFrame(x.T, columns=names)), float).T


@dataclass(frozen=True)
class _Transformer(Step):
    estimator: Any
    log_det: float | None  # of a linear one

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        log_det = _called(self.estimator, "log_det_jacobian", x) if self.log_det is None else self.log_det
        return np.ascontiguousarray(_called(self.estimator, "transform", x)), log_det


@dataclass(frozen=True)
class _Scorer(Density):
    estimator: Any

    def log_density(self, y: np.ndarray) -> np.ndarray:
        return _called(self.estimator, "score_samples", y)


def _stages(estimator: Any) -> list[Any]:
    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [stage for _, own in estimator.steps if own not in (None, "passthrough") for stage in _stages(own)]


def as_model(estimator: Any, x: np.ndarray, names: list[object] | None) -> Model:
    """`x` is (component, vector): what it will be measured on, and what tells whether a transform is linear."""
    stages, d = _stages(estimator), len(x)
    for stage in stages:
        if isinstance(stage, BaseEstimator):
            check_is_fitted(stage)
    fitted = getattr(stages[0], "feature_names_in_", None)
    tables.check_columns(pd.DataFrame(columns=names), None if fitted is None else list(fitted))
    if getattr(stages[0], "n_features_in_", d) != d:
        raise InputError(f"x has {d} columns, but the estimator was fitted on {stages[0].n_features_in_}")
    frame = fit_frame(moments_of(Rows.of(x.T, Population("", x.shape[1]))))
    if frame.redundant:
        raise InputError("some columns are flat or determine one another, so ΔI is infinite. Drop those first")
    model = Model(np.zeros(d), frame.spread, [Linear(np.eye(d), np.eye(d), 0.0)])
    few = x[:, evenly(x.shape[1], max(_PROBED_ROWS, 4 * d))]
    for stage in stages:
        if step := _as_step(stage, few):
            model, few = model.then(step), step.forward(few)[0]
        elif stage is stages[-1] and _has_density(stage):
            return replace(model, density=_Scorer(stage))
        else:
            raise InputError(
                f"{type(stage).__name__} gives no ΔI: it should be linear and invertible, have log_det_jacobian, "
                "or come last and have a density as its score_samples"
            )
    return model


def _has_density(stage: Any) -> bool:
    """An outlier detector's scores have the same name, and are no log density."""
    return hasattr(stage, "score_samples") and not hasattr(stage, "decision_function") and not hasattr(stage, "gibbs")


def _as_step(stage: Any, x: np.ndarray) -> Step | None:
    """None unless it is an invertible map whose Jacobian is known."""
    if not hasattr(stage, "transform"):
        return None
    y = _called(stage, "transform", x)
    if isinstance(stage, Transform) and not stage.model_.density.after_transform:
        return None
    if y.shape != x.shape:
        if isinstance(stage, Transform):
            raise InputError(REDUCES)
        return None
    if hasattr(stage, "log_det_jacobian"):
        return _Transformer(stage, None)
    x_scale, y_scale = x.std(axis=1, keepdims=True), y.std(axis=1, keepdims=True)
    if not (np.isfinite(y).all() and y_scale.all()):
        return None
    inputs = (x - x.mean(axis=1, keepdims=True)) / x_scale
    outputs = (y - y.mean(axis=1, keepdims=True)) / y_scale
    matrix = np.linalg.lstsq(inputs.T, outputs.T)[0].T
    # A factor analysis with as many factors as columns is linear too, and all but singular.
    if np.abs(matrix @ inputs - outputs).max() > _MOST_BEND or np.linalg.matrix_rank(outputs, rtol=1e-7) < len(y):
        return None
    return _Transformer(stage, float(np.linalg.slogdet(matrix)[1] + np.log(y_scale / x_scale).sum()))
