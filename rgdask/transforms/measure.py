"""How much multi-information models remove: ΔI = Σ H(x_k) - Σ H(y_k) + E log|det J|, over d, in bits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rgdask.errors import InputError, listed
from rgdask.information import entropy
from rgdask.information.pairs import pair_information
from rgdask.information.series import Series, rows_per_independent, series_estimate
from rgdask.information.uncertainty import standard_error
from rgdask.numerics import LN2
from rgdask.signals.dither import MOST_ATOM_BITS
from rgdask.signals.windows import Windows
from rgdask.transforms.model import Linear, Model, forward_each

FEWEST_INDEPENDENT_PAIRS = 400
_MOST_CHANCE_BITS, _MOST_CHANCE_SHARE = 0.01, 0.25
_FULLEST_RESOLVED_BIN = 0.1  # a Gaussian puts under 1% in any bin


@dataclass
class Tally:
    """Marginal histograms of the input (first) and of each model's output. Tallies add up exactly."""

    counts: np.ndarray
    log_det: np.ndarray  # summed over the vectors, from the input as it was scaled

    @classmethod
    def empty(cls, models: Sequence[Model]) -> "Tally":
        shape = (1 + len(models), len(models[0].mean), entropy.BINS)
        return cls(np.zeros(shape, np.int64), np.zeros(len(models)))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.counts + other.counts, self.log_det + other.log_det)

    def count(self, windows: Windows, models: Sequence[Model]) -> None:
        """Stream filtered vectors through models that share their mean and begin with a linear step."""
        first = models[0].steps[0]
        assert isinstance(first, Linear)
        d = len(first.mixing)
        scale = float(np.sqrt(d) / np.linalg.norm(first.mixing))
        for batch in windows.batches(models[0].mean, np.float32 if models[0].single_precision else np.float64):
            entropy.add_to_histograms(self.counts[0], batch, scale)
            for index, (y, log_det) in enumerate(forward_each(models, batch)):
                entropy.add_to_histograms(self.counts[1 + index], y, 1.0)
                self.log_det[index] += log_det.sum() - len(log_det) * d * np.log(scale)

    def delta_i(self) -> np.ndarray:
        sums = np.array([entropy.histogram_entropy(counts).sum() for counts in self.counts])
        return (sums[0] - sums[1:] + self.log_det / self.counts[0, 0].sum()) / self.counts.shape[1] / LN2

    def resolved(self) -> bool:
        """False where values pile up: far off centre, or at a level that the bins do not reach."""
        return bool(self.counts.max() < _FULLEST_RESOLVED_BIN * self.counts[0, 0].sum())


def check_density(centred: np.ndarray, model: Model, atoms: np.ndarray, names: Sequence[object] | None) -> None:
    """Refuse columns that have no entropy. `atoms` is `atom_bits` of each."""
    kept = model.without_redundant(np.arange(len(centred)))

    def named(columns: np.ndarray) -> str:
        return listed(names[column] if names else column for column in columns.tolist())

    if len(constant := kept[np.ptp(centred, axis=1)[kept] == 0]):
        raise InputError(f"constant columns have no entropy: {named(constant)}")
    if atoms[kept].mean() > MOST_ATOM_BITS:
        raise InputError(
            f"columns {named(kept[atoms[kept] > MOST_ATOM_BITS])} have no density, since they pile up on single "
            "values, as after a ReLU or clipping. Drop them, or the rows with those values"
        )


def check_series(centred: np.ndarray, model: Model, removed: np.ndarray, series: Series = "auto") -> None:
    """Refuse a ΔI that may be no more than the correlations which slow, unrelated series show by chance."""
    columns = model.without_redundant(centred)
    if rows_per_independent(columns, series) == 1:
        return
    d, n = columns.shape
    # Shifted against each other, the columns keep their slowness and lose their dependence.
    unrelated = [np.roll(column, index * n // d) for index, column in enumerate(columns)]
    chance = (-np.linalg.slogdet(np.corrcoef(unrelated))[1] / 2 / d - (d - 1) / 4 / n) / LN2
    if chance > max(_MOST_CHANCE_BITS, _MOST_CHANCE_SHARE * removed.max()):
        raise InputError(
            "too few independent samples: neighbouring rows are dependent, as in a slow series. "
            "Use a longer one, filter out its drift, or shuffle rows that are only ordered"
        )


def delta_i_of(centred: np.ndarray, models: Sequence[Model]) -> np.ndarray:
    """From m-spacings, which suit any scale and shape. Quantised input must have been dithered."""
    before = entropy.spacing_entropy(models[0].without_redundant(centred)).sum()
    after = [entropy.spacing_entropy(y).sum() - log_det.mean() for y, log_det in forward_each(models, centred)]
    return (before - np.array(after)) / models[0].components / LN2


def delta_i_error(centred: np.ndarray, models: Sequence[Model], population: int) -> np.ndarray:
    """The standard error of ΔI over `population` vectors, from some of them in the signal's order."""
    before = entropy.surprisal(models[0].without_redundant(centred))
    terms = (before - entropy.surprisal(y) + log_det for y, log_det in forward_each(models, centred))
    return np.array([standard_error(term, population) for term in terms]) / models[0].components / LN2


def information_left(signals: Iterable[np.ndarray], k: int, seed: int, thinned: bool) -> np.ndarray:
    """The k-NN estimate (row 0) and its standard error (row 1) for each of some pairs.

    Where they are not `thinned` for their filter already, they are thinned as far as their own memory asks.
    """

    def estimate(pair: np.ndarray) -> tuple[float, float]:
        terms = pair_information(pair, k, seed)

        def mean(some: np.ndarray) -> float:
            return float((terms if some is pair else pair_information(some, k, seed)).mean())

        return mean(pair) if thinned else series_estimate(mean, pair, FEWEST_INDEPENDENT_PAIRS), standard_error(terms)

    return np.array([estimate(pair) for pair in signals]).T
