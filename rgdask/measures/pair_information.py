"""The mutual information that is left between the two components of a pair, by k-NN."""

from collections.abc import Sequence
from dataclasses import replace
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

MOST_PAIRS, MOST_PAIRS_BY_DEFAULT = 20_000_000, 1_000_000
_ENOUGH_PAIRS = 120_000  # the estimate's noise is about 1.3 / √n bits
_MOST_CHANGE_BITS = 0.025  # from a quarter of those pairs: nearly four times the noise of that difference
_STRONGEST_THINNED_BITS = 1.5  # tones and exact textures were seen to drift by 0.02 bits from 2.2 bits up
Samples = Annotated[Count, Field(le=MOST_PAIRS)]
Neighbors = Annotated[Count, Field(le=100)]


class PairInformation(Measure):
    samples: Samples = MOST_PAIRS_BY_DEFAULT
    neighbors: Neighbors = 3

    name, long_name, units = "mi", "mutual information left", "bits"
    fewest_independent, misled_by_copies, chooses_its_sample = 400, True, True

    def variables(self, conditions: Conditions) -> dict[str, Variable]:
        variables = super().variables(conditions)
        if conditions.with_errors:
            variables["mi_se"] = Variable(f"standard error of the {self.long_name}", self.units)
        return variables | {"mi_gaussian": Variable("raw MI of a Gaussian with this correlation", self.units, False)}

    def most_sampled(self, d: int) -> int:
        return self.samples

    def enough(self, d: int) -> int:
        return _ENOUGH_PAIRS

    def vectors_used(self, d: int, available: np.ndarray, conditions: Conditions) -> np.ndarray:
        return np.minimum(super().vectors_used(d, available, conditions), self.samples)

    def estimate(self, seen: Seen, models: Sequence[Model], conditions: Conditions) -> list[Estimate]:
        few = seen.spread(_ENOUGH_PAIRS, conditions.seed) if conditions.thinned else seen.sample
        check_sample(few, seen, models[0], conditions)
        is_a_part = not seen.samples or few is not seen.sample
        few = few if is_a_part else self._once_each(seen)
        gaussian = -np.log2(max(1 - np.asarray(np.corrcoef(few))[0, 1] ** 2, 1e-16)) / 2

        def left(pair: np.ndarray, model: Model) -> Estimate:
            if len(pair) != 2 or not model.density.after_transform:
                return Failed("it gives no transformed pair")
            try:
                estimate = self._information(pair, conditions)
                if is_a_part and self._needs_every_pair(pair, estimate["mi"], conditions):
                    estimate = self._information(next(forward_each([model], seen.sample))[0], conditions)
            except InputError as error:
                return Failed(str(error))
            return {**estimate, "mi_gaussian": gaussian}

        return [left(y, model) for model, (y, _) in zip(models, forward_each(models, few), strict=True)]

    def _needs_every_pair(self, pair: np.ndarray, bits: float, conditions: Conditions) -> bool:
        """Return whether the pairs have structure too fine for this sample, as tones, clicks and exact textures do."""
        if bits > _STRONGEST_THINNED_BITS:
            return True
        quarter = np.ascontiguousarray(pair[:, ::4])
        from_quarter = self._information(quarter, replace(conditions, with_errors=False))["mi"]
        return bool(abs(bits - from_quarter) > _MOST_CHANGE_BITS)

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
        estimate: dict[str, Any] = {"mi": mean_of(terms, rows), "measured": pair.shape[1]}
        if conditions.with_errors:
            estimate |= {"mi_se": standard_error(terms), "stretches": stretch_means(terms)}
        return estimate

    def seconds(self, d: int, vectors: np.ndarray, products: Sequence[float], conditions: Conditions) -> float:
        return float(self.vectors_used(d, vectors, conditions).sum() * len(products) * costs.FIND_NEIGHBOURS)

    def bytes(self, d: int, vectors: int, models: int, conditions: Conditions) -> dict[str, float]:
        return {"lower pairs.samples": min(vectors, self.samples) * 200}
