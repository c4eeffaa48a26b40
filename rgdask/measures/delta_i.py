"""How much multi-information models remove: ΔI = Σ H(x_k) - Σ H(y_k) + E log|det J|, over d, in bits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rgdask import costs
from rgdask.errors import InputError
from rgdask.information import entropy
from rgdask.information.chance import chance_nats, check_chance
from rgdask.information.columns import columns_of
from rgdask.information.memory import describe_rows
from rgdask.information.uncertainty import standard_error, stretch_means
from rgdask.measures.base import Conditions, Estimate, Measure, Seen, Variable, check_sample
from rgdask.methods.model import Failed, Model, forward_each
from rgdask.neighborhoods.vectors import Vectors
from rgdask.numerics import LN2

REDUCES = "ΔI needs an invertible transform, and this one reduces the dimension"
_VALUES_FOR_AN_ERROR = 2**22
_VALUES_AT_ONCE, _VALUES_IN_CACHE = 2**21, 2**16
_ENOUGH_OF_ONE_COMPONENT, _FEWEST_ENOUGH = 900_000, 50_000
_FULLEST_RESOLVED_BIN = 0.1  # a Gaussian puts under 1% in any bin


class DeltaI(Measure):
    name, long_name, units = "delta_i", "multi-information removed", "bits per component"

    def variables(self, conditions: Conditions) -> dict[str, Variable]:
        error = {"delta_i_se": Variable(f"standard error of the {self.long_name}", self.units)}
        return super().variables(conditions) | (error if conditions.with_errors else {})

    def streams(self, population: int, conditions: Conditions) -> bool:
        return conditions.filtered and population >= entropy.FEWEST_FOR_HISTOGRAM

    def enough(self, d: int) -> int:
        # These leave an error of under 0.001 bits. A large patch averages over more of the image by itself.
        return int(max(_ENOUGH_OF_ONE_COMPONENT / np.sqrt(d), _FEWEST_ENOUGH))

    def sample_size(self, d: int, population: int, conditions: Conditions) -> int:
        if self.streams(population, conditions):
            return _VALUES_FOR_AN_ERROR // d if conditions.with_errors else 0
        return self.most_sampled(d)

    def accumulate(self, sums: "Histograms | None", vectors: Vectors, models: Sequence[Model]) -> "Histograms":
        sums = sums or Histograms.empty(models)
        sums.count(vectors, models)
        return sums

    def estimate(self, seen: Seen, models: Sequence[Model], conditions: Conditions) -> list[Estimate]:
        if seen.sums is None:
            check_sample(seen.sample, seen, models[0], conditions)
        removed = seen.sums.delta_i() if seen.sums else delta_i_of(seen.sample, models)
        measured = {"measured": seen.sums.vectors if seen.sums else seen.sample.shape[1]}
        estimates: list[Estimate] = [{"delta_i": value, **measured} for value in removed.tolist()]
        if conditions.with_errors:
            errors = _errors(seen.sample, models, measured["measured"])
            estimates = [{"delta_i": value, **measured, **error} for value, error in zip(removed, errors, strict=True)]
        # The components of a window are one series, and meet by no chance. Those of a table may.
        chance = 0.0
        if conditions.columns_are_series:
            columns = models[0].without_redundant(seen.sample)
            chance = chance_nats(columns, describe_rows([[column] for column in columns_of(columns)]))
        for at, model in enumerate(models):
            if model.discarded:
                estimates[at] = Failed(REDUCES)
            elif seen.sums and not conditions.flat_kept and not seen.sums.resolved(at):  # flat regions do pile up
                estimates[at] = Failed("too few distinct values at the fit's level: try normalize: rms or fit: item")
            else:
                try:
                    check_chance(removed[at] * LN2, chance)
                except InputError as error:
                    estimates[at] = Failed(str(error))
        return estimates

    def seconds(self, d: int, vectors: np.ndarray, products: Sequence[float], conditions: Conditions) -> float:
        streamed = (vectors >= entropy.FEWEST_FOR_HISTOGRAM) & conditions.filtered
        for_errors = 2 * np.minimum(vectors, _VALUES_FOR_AN_ERROR // d) * conditions.with_errors
        sorting = super().seconds(d, np.append(vectors[~streamed], for_errors), products, conditions)
        each = sum(products) * costs.product(d) + d * (1 + len(products)) * costs.COUNT_A_VALUE
        return sorting + float(self.vectors_used(d, vectors[streamed], conditions).sum()) * each

    def bytes(self, d: int, vectors: int, models: int, conditions: Conditions) -> dict[str, float]:
        held = min(vectors, entropy.FEWEST_FOR_HISTOGRAM) if conditions.filtered else vectors
        ((remedy, sample),) = super().bytes(d, held, models, conditions).items()
        histograms = 4 * (1 + models) * d * entropy.BINS * 8 * conditions.filtered
        return {remedy: max(sample, histograms) + d * d * 8 * (8 + 4 * models)}


def _terms(models: Sequence[Model], centred: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each model's output, whose marginal entropies count against it, and each vector's term in its favour.

    A model that has only a density leaves no output, and its term is the log likelihood.
    """
    for model, (y, log_det) in zip(models, forward_each(models, centred), strict=True):
        yield (y, log_det) if model.density.after_transform else (y[:0], model.log_density_at(centred, y, log_det))


def _terms_of_sample(
    models: Sequence[Model], centred: np.ndarray, in_place: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The same, in the memory of one output, which is overwritten by the next."""
    if centred.size <= _VALUES_AT_ONCE:
        yield from _terms(models, centred)
        return
    output, terms = centred if in_place else np.empty_like(centred), np.empty(centred.shape[1])
    step = max(_VALUES_IN_CACHE // len(centred), 1024) + 16
    for model in models:
        for own in (slice(start, start + step) for start in range(0, len(terms), step)):
            y, terms[own] = next(_terms([model], centred[:, own].copy()))
            output[: len(y), own] = y
        yield output[: len(y)], terms


@dataclass
class Histograms:
    """A histogram for each component of the input, and then of each model's output. Those of blocks add up exactly.

    A vector is weighted by the number of vectors that it stands for, so items thinned unequally can be pooled.
    """

    counts: np.ndarray
    terms: np.ndarray  # summed over the vectors, from the input as it was scaled
    vectors: int = 0
    squared_weights: int = 0  # summed over the vectors

    @classmethod
    def empty(cls, models: Sequence[Model]) -> "Histograms":
        shape = (1 + len(models), len(models[0].mean), entropy.BINS)
        return cls(np.zeros(shape, np.int64), np.zeros(len(models)))

    def __add__(self, other: "Histograms") -> "Histograms":
        squared_weights = self.squared_weights + other.squared_weights
        return Histograms(
            self.counts + other.counts, self.terms + other.terms, self.vectors + other.vectors, squared_weights
        )

    def count(self, vectors: Vectors, models: Sequence[Model]) -> None:
        first = min(models, key=lambda model: bool(model.discarded))  # all that keep every axis agree
        weight = vectors.weight
        # Counting along the signal is quicker, but needs unthinned patches whose values are those of the signal.
        by_taps = len(vectors) > 0 and weight == 1 and not vectors.neighborhood.centred
        if by_taps:
            self._count_taps(vectors, first)
        for batch in vectors.batches(first.mean, np.float32 if first.single_precision else np.float64):
            if not by_taps:
                entropy.add_to_histograms(self.counts[0], batch, 1 / first.spread, weight)
            for at, (y, terms) in enumerate(_terms(models, batch)):
                entropy.add_to_histograms(self.counts[1 + at], y, 1.0, weight)
                self.terms[at] += weight * (terms.sum() + batch.size * np.log(first.spread))
        self.vectors += len(vectors)
        self.squared_weights += len(vectors) * weight**2

    def _count_taps(self, vectors: Vectors, model: Model) -> None:
        """An entropy does not depend on the centre, so a window's taps share theirs, and with it their bins."""
        start, offsets = 0, vectors.neighborhood.offsets(vectors.signal.shape) % vectors.signal[0].size
        for window in vectors.neighborhood.windows:
            taps = slice(start, start := start + window.height * window.width)
            band, centre = vectors.signal[window.band].ravel(), model.mean[taps].mean()
            entropy.add_taps_to_histograms(
                self.counts[0, taps], band, vectors.positions, offsets[taps], centre, 1 / model.spread
            )

    def delta_i(self) -> np.ndarray:
        total = int(self.counts[0, 0].sum())
        # A model may have fewer outputs than there are components, and leaves the last rows empty.
        sums = np.array(
            [np.nansum(entropy.histogram_entropy(counts, total / self.squared_weights)) for counts in self.counts]
        )
        return (sums[0] - sums[1:] + self.terms / total) / self.counts.shape[1] / LN2

    def resolved(self, model: int) -> bool:
        """False where values pile up: far off centre, or at a level that the bins do not reach."""
        fullest = max(self.counts[0].max(), self.counts[1 + model].max())
        return bool(fullest < _FULLEST_RESOLVED_BIN * self.counts[0, 0].sum())


def delta_i_of(
    centred: np.ndarray, models: Sequence[Model], entropies: np.ndarray | None = None, overwrite: bool = False
) -> np.ndarray:
    """From m-spacings, which suit any scale and shape. Quantised input must have been dithered.

    `entropies` are those of its components, if they are known. `overwrite` is for one model, and saves memory.
    """
    marginals = partial(entropy.spacing_entropy, sort=entropy.sorted_quickly)
    before = models[0].without_redundant(marginals(centred) if entropies is None else entropies)
    after = [marginals(y).sum() - terms.sum() / len(terms) for y, terms in _terms_of_sample(models, centred, overwrite)]
    return (before.sum() - np.array(after)) / len(before) / LN2


def _errors(centred: np.ndarray, models: Sequence[Model], population: int) -> list[dict[str, Any]]:
    """The standard error of ΔI over `population` vectors, from some of them in the signal's order."""
    kept = models[0].without_redundant(centred)
    before = entropy.surprisal(kept)
    shares = (
        (before - entropy.surprisal(y) + terms) / len(kept) / LN2 for y, terms in _terms_of_sample(models, centred)
    )
    return [{"delta_i_se": standard_error(share, population), "stretches": stretch_means(share)} for share in shares]
