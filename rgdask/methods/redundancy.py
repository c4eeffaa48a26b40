"""Finding the columns that hold nothing of their own: flat ones, and linear combinations of earlier ones."""

import numpy as np

from rgdask.neighborhoods.moments import Moments
from rgdask.signals.precision import Precision

_RESOLVED = 1e-14  # of the largest eigenvalue of the correlations: float64 resolves no more


def independent_columns(moments: Moments) -> np.ndarray:
    """The columns that the earlier ones do not determine to within the rounding of the data."""
    precision = moments.precision or Precision.double(len(moments.mean))
    deviation = np.sqrt(np.maximum(np.diag(moments.covariance), 0))
    varying = np.flatnonzero(~precision.constant(moments.mean, deviation))
    scale = deviation[varying]
    correlation = moments.covariance[np.ix_(varying, varying)] / np.outer(scale, scale)
    summed, stored = ((own[varying] / scale) ** 2 for own in precision.noise(moments.mean, deviation))
    summed += _RESOLVED * np.abs(correlation).sum(axis=0).max(initial=0)
    try:
        # It exists if every direction holds more than its noise.
        np.linalg.cholesky(correlation - np.diag(summed + stored))
        return varying
    except np.linalg.LinAlgError:
        return varying[_one_by_one(correlation, summed, stored)]


def _one_by_one(correlation: np.ndarray, summed: np.ndarray, stored: np.ndarray) -> list[int]:
    """Gram and Schmidt's process, passing over each column whose residual is no larger than its noise."""
    kept: list[int] = []
    whitening = np.zeros_like(correlation)  # a row for each kept column
    for column in range(len(correlation)):
        earlier = whitening[: len(kept), :column]
        explained = earlier @ correlation[column, :column]
        weights = np.append(-explained @ earlier, 1)
        residual = 1 - explained @ explained
        # Two or three columns that differ by a step, as a start and an end do, may be exact. Many cannot by chance.
        rounding = np.sort(weights**2 * stored[: column + 1])[:-2].sum()
        if residual > weights**2 @ summed[: column + 1] + rounding:
            whitening[len(kept), : column + 1] = weights / np.sqrt(residual)
            kept.append(column)
    return kept
