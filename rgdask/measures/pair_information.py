"""The mutual information that is left between the two components of a pair, by k-NN."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rgdask import costs
from rgdask.errors import InputError
from rgdask.information.columns import columns_of
from rgdask.information.knn import mean_of
from rgdask.information.memory import describe_rows
from rgdask.information.pairs import pair_information
from rgdask.information.repeats import distinct_rows
from rgdask.information.uncertainty import standard_error, stretch_means
from rgdask.measures.base import Conditions, Estimate, Measure, Seen, Variable, check_sample
from rgdask.methods.model import Failed, Model, forward_each
from rgdask.numerics import LN2
from rgdask.settings import Count

MOST_PAIRS = 20_000_000
Samples = Annotated[Count, Field(le=MOST_PAIRS)]
Neighbors = Annotated[Count, Field(le=100)]


class PairInformation(Measure):
    samples: Samples = 1_000_000
    neighbors: Neighbors = 3

    name, long_name, units = "mi", "mutual information left", "bits"
    fewest_independent, misled_by_copies = 400, True

    def variables(self, conditions: Conditions) -> dict[str, Variable]:
        variables = super().variables(conditions)
        if conditions.with_errors:
            variables["mi_se"] = Variable(f"standard error of the {self.long_name}", self.units)
        return variables | {"mi_gaussian": Variable("raw MI of a Gaussian with this correlation", self.units, False)}

    def most_sampled(self, d: int) -> int:
        return self.samples

    def vectors_used(self, available: np.ndarray) -> np.ndarray:
        return np.minimum(available, self.samples)

    def estimate(self, seen: Seen, models: Sequence[Model], conditions: Conditions) -> list[Estimate]:
        check_sample(seen, models[0], conditions)
        sample = self._once_each(seen)
        gaussian = -np.log2(max(1 - np.asarray(np.corrcoef(sample))[0, 1] ** 2, 1e-16)) / 2

        def left(pair: np.ndarray, model: Model) -> Estimate:
            if len(pair) != 2 or not model.density.after_transform:
                return Failed("it gives no transformed pair")
            try:
                return {**self._information(pair, conditions), "mi_gaussian": gaussian}
            except InputError as error:
                return Failed(str(error))

        return [left(y, model) for model, (y, _) in zip(models, forward_each(models, sample), strict=True)]

    def _once_each(self, seen: Seen) -> np.ndarray:
        if not seen.undithered or (kept := distinct_rows(columns_of(np.hstack(seen.undithered)))).all():
            return seen.sample
        if (count := kept.sum()) < self.fewest_independent:
            raise InputError(f"rows are repeated: {count} are distinct, and {self.fewest_independent} are needed")
        return np.ascontiguousarray(seen.sample[:, kept])

    def _information(self, pair: np.ndarray, conditions: Conditions) -> dict[str, Any]:
        """Estimate one pair's bits. Pairs that no filter has thinned may be a series."""
        sides = [[column] for column in columns_of(pair)]
        rows = describe_rows(sides, "auto" if conditions.rows_may_be_slow else False, conditions.seed)
        if rows.too_few:
            raise InputError("too few independent samples: the pair is a slow series, as two random walks are")
        terms = pair_information(pair, rows, self.neighbors) / LN2
        estimate: dict[str, Any] = {"mi": mean_of(terms, rows)}
        if conditions.with_errors:
            estimate |= {"mi_se": standard_error(terms), "stretches": stretch_means(terms)}
        return estimate

    def seconds(self, d: int, vectors: np.ndarray, products: Sequence[float], conditions: Conditions) -> float:
        return float(self.vectors_used(vectors).sum() * len(products) * costs.FIND_NEIGHBOURS)

    def bytes(self, d: int, vectors: int, models: int, conditions: Conditions) -> dict[str, float]:
        return {"lower pairs.samples": min(vectors, self.samples) * 200}
