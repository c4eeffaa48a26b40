"""Standard errors of means over series whose neighbours are correlated."""

import numpy as np

BATCHES = 12


def standard_error(terms: np.ndarray, population: int | None = None) -> float:
    """The standard error of the mean of `terms`, which are in the signal's order, by overlapping batches.

    Where the terms are a random draw from the `population` that the estimate itself used, the noise
    that the draw adds is taken off.
    """
    n = len(terms)
    population = population or n
    length = max(1, n // BATCHES)
    sums = np.concatenate([[0], np.cumsum(terms - terms.mean())])
    batch_means = (sums[length:] - sums[:-length]) / length
    variance = np.mean(batch_means**2) * length / (n - length)
    independent = terms.var()
    return float(np.sqrt(max(variance - independent * (1 / n - 1 / population), independent / population)))
