"""How well a model predicts vectors, which says something only of vectors that it was not fitted to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rgdask import costs
from rgdask.errors import InputError
from rgdask.measures.base import Conditions, Estimate, Measure, Seen
from rgdask.methods.model import Model, forward_each
from rgdask.neighborhoods.vectors import Vectors
from rgdask.numerics import LN2
from rgdask.sums import add


class LogLikelihood(Measure):
    name, long_name, units = "log_likelihood", "log-likelihood", "bits per component"
    with_own_fits_too = False

    def streams(self, population: int, conditions: Conditions) -> bool:
        return True

    def sample_size(self, d: int, population: int, conditions: Conditions) -> int:
        return 0

    def accumulate(self, sums: np.ndarray | None, vectors: Vectors, models: Sequence[Model]) -> np.ndarray:
        """The number of vectors, and then each model's sum."""
        totals = np.append(len(vectors), np.zeros(len(models)))
        for batch in vectors.batches(models[0].mean):
            for at, (y, log_det) in enumerate(forward_each(models, batch)):
                totals[1 + at] += models[at].log_density_at(batch, y, log_det).sum()
        if vectors.as_stored and models[0].redundant:
            exact = vectors if vectors.undithered is None else replace(vectors, signal=vectors.undithered)
            if any(models[0].strays(batch).any() for batch in exact.batches(models[0].mean)):
                totals[1:] = -np.inf
        return np.asarray(add(sums, totals))

    def estimate(self, seen: Seen, models: Sequence[Model], conditions: Conditions) -> list[Estimate]:
        count, *totals = seen.sums.tolist()
        if models[0].redundant and np.isneginf(totals).all():
            raise InputError("a column that was constant or redundant in the fit is not so here, which it rules out")
        dimensions = (len(model.mean) - len(model.redundant) for model in models)
        return [{self.name: total / count / d / LN2} for total, d in zip(totals, dimensions, strict=True)]

    def seconds(self, d: int, vectors: np.ndarray, products: Sequence[float], conditions: Conditions) -> float:
        return float(
            vectors.sum() * (2 * sum(products) * costs.product(d) + 3 * d * len(products) * costs.COUNT_A_VALUE)
        )

    def bytes(self, d: int, vectors: int, models: int, conditions: Conditions) -> dict[str, float]:
        return {}
