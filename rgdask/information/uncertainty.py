"""Standard errors of means over series whose neighbours are correlated."""

import numpy as np

from rgdask.numerics import kernel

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
    independent, of_batches = _variances(np.ascontiguousarray(terms, np.float64), float(terms.mean()), length)
    variance = of_batches * length / (n - length)
    return float(np.sqrt(max(variance - independent * (1 / n - 1 / population), independent / population)))


@kernel(fastmath={"reassoc", "contract"})
def _variances(terms: np.ndarray, mean: float, length: int) -> tuple[float, float]:
    """Of the terms, and of the means of every `length` in a row."""
    squares = batch = 0.0
    for i in range(len(terms)):
        squares += (terms[i] - mean) ** 2
    for i in range(length):
        batch += terms[i] - mean
    batch_squares, entering = batch**2, terms[length:]
    for i in range(len(entering)):
        batch += entering[i] - terms[i]
        batch_squares += batch**2
    return squares / len(terms), batch_squares / length**2 / (len(entering) + 1)


def stretch_means(terms: np.ndarray) -> np.ndarray:
    """Enough of the terms to give the error of a difference between two estimates from the same vectors."""
    starts = np.arange(STRETCHES) * len(terms) // STRETCHES
    return (np.add.reduceat(terms, starts) / np.maximum(np.diff(starts, append=len(terms)), 1)).astype(np.float32)


def error_from_stretches(means: np.ndarray) -> np.ndarray:
    """By the same overlapping batches, along the last axis. The noise of a draw stays in, so it errs high."""
    length = STRETCHES // BATCHES
    batches = np.lib.stride_tricks.sliding_window_view(means - means.mean(axis=-1, keepdims=True), length, -1).mean(-1)
    return np.sqrt(np.mean(batches**2, axis=-1, dtype=float) * length / (STRETCHES - length))
