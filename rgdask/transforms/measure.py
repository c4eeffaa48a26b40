"""How much multi-information models remove: ΔI = Σ H(x_k) - Σ H(y_k) + E log|det J|, over d, in bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgdask.information import entropy
from rgdask.information.knn import local_information
from rgdask.information.uncertainty import standard_error
from rgdask.numerics import LN2
from rgdask.signals.windows import Windows
from rgdask.transforms.model import Linear, Model, forward_each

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


def delta_i_of(centred: np.ndarray, models: Sequence[Model]) -> np.ndarray:
    """From m-spacings, which suit any scale and shape. Quantised input must have been dithered."""
    before = entropy.spacing_entropy(centred).sum()
    after = [entropy.spacing_entropy(y).sum() - log_det.mean() for y, log_det in forward_each(models, centred)]
    return (before - np.array(after)) / len(centred) / LN2


def delta_i_error(centred: np.ndarray, models: Sequence[Model], population: int) -> np.ndarray:
    """The standard error of ΔI over `population` vectors, from some of them in the signal's order."""
    before = entropy.surprisal(centred)
    terms = (before - entropy.surprisal(y) + log_det for y, log_det in forward_each(models, centred))
    return np.array([standard_error(term, population) for term in terms]) / len(centred) / LN2


def information_left(centred: np.ndarray, models: Sequence[Model], k: int, seed: int) -> np.ndarray:
    """The k-NN estimate (row 0) and its standard error (row 1) for the input, then after each model."""

    def estimate(columns: np.ndarray) -> tuple[float, float]:
        terms = local_information(columns, k, seed=seed)
        return float(terms.mean()), standard_error(terms)

    return np.array([estimate(centred), *(estimate(y) for y, _ in forward_each(models, centred))]).T
