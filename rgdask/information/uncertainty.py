"""Standard errors of means over series whose neighbours are correlated."""

import numpy as np

BATCHES = 12
STRETCHES = 4 * BATCHES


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


def stretch_means(terms: np.ndarray) -> np.ndarray:
    """Enough of the terms to give the error of a difference between two estimates from the same vectors."""
    starts = np.arange(STRETCHES) * len(terms) // STRETCHES
    return (np.add.reduceat(terms, starts) / np.maximum(np.diff(starts, append=len(terms)), 1)).astype(np.float32)


def error_from_stretches(means: np.ndarray) -> np.ndarray:
    """By the same overlapping batches, along the last axis. The noise of a draw stays in, so it errs high."""
    length = STRETCHES // BATCHES
    batches = np.lib.stride_tricks.sliding_window_view(means - means.mean(axis=-1, keepdims=True), length, -1).mean(-1)
    return np.sqrt(np.mean(batches**2, axis=-1, dtype=float) * length / (STRETCHES - length))
