"""Measuring models on each item of a block, and on all items together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rgdask.errors import InputError, listed
from rgdask.information.uncertainty import STRETCHES
from rgdask.measures.base import Conditions, Estimate, Measure, Seen, Unread
from rgdask.methods.model import Failed, Model
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.vectors import Vectors
from rgdask.pipeline.blocks import Alone, Block, Cut
from rgdask.settings import MOST_COMPONENTS
from rgdask.sums import add, add_all

Fits = Sequence[Model | Failed]


@dataclass(frozen=True, eq=False)
class Measuring:
    """One measure of one neighbourhood's vectors. A model's estimate does not depend on the others beside it."""

    neighborhood: Neighborhood
    measure: Measure
    conditions: Conditions

    def see(self, block: Block, fits: Fits, pool: Seen | None = None) -> Iterator[Seen]:
        """What each tile adds to its item. What it adds to the corpus goes into `pool`, which may share its sums."""
        if not (models := _models(fits)):
            yield from (Seen(0) for _ in range(len(block.tiles)))
            return
        for cut in block.cuts(self.neighborhood):
            tiles = [self.of_tile(cut, at, models) for at in range(len(cut.taken))]
            if pool is not None:
                sums = [own.sums for own in tiles]
                known = None if any(own is None for own in sums) else add_all(sums)
                self.add(pool, cut.together(measured=True), models, known)
            yield from tiles

    def of_tile(self, cut: Cut, at: int, models: list[Model]) -> Seen:
        """Return what one tile adds to its item."""
        return self.add(
            Seen(0), cut.of_tile(at, measured=True), models, of_item=True, is_whole=cut.stack.tiles[at].whole
        )

    def add(
        self,
        seen: Seen,
        vectors: Vectors,
        models: list[Model],
        sums: Any = None,
        of_item: bool = False,
        is_whole: bool = False,
    ) -> Seen:
        """`sums` are those of these vectors, if they are known. Only the vectors `of_item` are thinned, and no pool."""
        measure, conditions, d = self.measure, self.conditions, self.neighborhood.dimension
        size = vectors.population.size
        worth = max(vectors.population.available, size) * conditions.independent_share
        if not models or min(size, measure.most_sampled(d), worth) < measure.fewest_independent:
            return seen
        seen.population = size
        if measure.streams(size, conditions):
            enough = measure.enough(d) if conditions.thinned and of_item else None
            streamed = vectors.spread(enough, conditions.seed) if enough else vectors
            seen.sums = measure.accumulate(seen.sums, streamed, models) if sums is None else add(seen.sums, sums)
        count = measure.sample_size(d, size, conditions)
        if is_whole and conditions.thinned and measure.chooses_its_sample:
            seen.unread = Unread(vectors, models[0].mean, count, conditions.seed)
        elif len(sample := vectors if count >= size else vectors.drawn(count, conditions.seed, "measure")):
            seen.samples.append(sample.array(models[0].mean))
            if measure.misled_by_copies and sample.undithered is not None:
                seen.undithered.append(replace(sample, signal=sample.undithered).array())
            seen.atoms += vectors.atoms * len(sample)
        return seen

    def rows(self, seen: Seen, fits: Fits) -> list[dict[str, Any]]:
        """For each fit: the measure's variables, NaN where there is a `reason`, and what else to know of the fit."""
        estimates = iter(self._estimates(seen, _models(fits)))
        return [self._row(fit, next(estimates) if isinstance(fit, Model) else fit) for fit in fits]

    def _estimates(self, seen: Seen, models: list[Model]) -> Sequence[Estimate]:
        if not (seen.population and models):
            return [Failed("too few independent samples")] * len(models)
        try:
            return self.measure.estimate(seen, models, self.conditions)
        except InputError as error:
            return [Failed(str(error))] * len(models)

    def _row(self, fit: Model | Failed, estimate: Estimate) -> dict[str, Any]:
        if isinstance(estimate, dict) and not np.isfinite(estimate[self.measure.name]):
            estimate = Failed("the estimate is not finite")
        row: dict[str, Any] = dict.fromkeys(self.measure.variables(self.conditions), np.nan)
        row["measured"] = 0
        row |= {"stretches": np.full(STRETCHES, np.nan, np.float32)} if self.conditions.with_errors else {}
        row |= {"reason": estimate.reason} if isinstance(estimate, Failed) else {**estimate, "reason": ""}
        names, redundant = self.conditions.features, fit.redundant if isinstance(fit, Model) else ()
        row["redundant"] = listed((names[column] if names else column for column in redundant), MOST_COMPONENTS)
        return row | {"converged": isinstance(fit, Failed) or fit.converged}


def _models(fits: Fits) -> list[Model]:
    return [fit for fit in fits if isinstance(fit, Model)]


def see_tile(block: Block, measuring: Measuring, fits: Fits, pooled: bool) -> dict[str, Seen | None]:
    """For a block that holds a part of one item, under a shared fit."""
    pool = Seen(0) if pooled else None
    (item,) = measuring.see(block, fits, pool)
    return {"item": item, "pool": pool}


def see_alone(block: Block | Alone, measuring: Measuring, fits: Fits) -> Seen:
    """For one item, or a part of one, under its own fits."""
    cut, at = (block.cut, block.at) if isinstance(block, Alone) else (next(block.cuts(measuring.neighborhood)), 0)
    return measuring.of_tile(cut, at, _models(fits))
