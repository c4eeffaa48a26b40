"""Means over items with their errors, where the independent unit is the item's origin."""

from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Means:
    """Each is (group, quantity)."""

    mean: np.ndarray
    error: np.ndarray  # NaN where there is only one origin
    freedom: np.ndarray

    def interval(self, tests: int = 1) -> np.ndarray:
        """The half-width at which all of so many intervals hold, 95% of the time."""
        return special.stdtrit(self.freedom, 1 - 0.025 / max(tests, 1)) * self.error

    def p_value(self) -> np.ndarray:
        """Two-sided, against a true mean of 0."""
        return 2 * special.stdtr(self.freedom, -np.abs(self.mean) / np.where(self.error > 0, self.error, np.nan))

    def differences(self) -> "Means":
        """Between every two groups, as (group, other group, quantity), by Welch's test."""
        variance = self.error**2
        both, spread = variance[:, None] + variance, variance**2 / self.freedom
        freedom = both**2 / np.where(both > 0, spread[:, None] + spread, np.nan)
        return Means(self.mean[:, None] - self.mean, np.sqrt(both), freedom)


def means_of(values: np.ndarray, origins: np.ndarray, groups: np.ndarray | None = None) -> Means:
    """Of each column of (item, quantity) `values`, by sorted group. NaN is passed over.

    The variance comes from leaving out one origin at a time, which is Student's where each item is its own origin.
    """
    origins = np.unique(origins, return_inverse=True)[1]
    groups = np.zeros_like(origins) if groups is None else np.unique(groups, return_inverse=True)[1]
    order = np.lexsort([origins, groups])
    units = np.flatnonzero(np.diff(groups[order] * len(origins) + origins[order], prepend=-1))
    group_of = groups[order][units]
    starts = np.flatnonzero(np.diff(group_of, prepend=-1))

    def of_columns(columns: np.ndarray) -> np.ndarray:
        known = ~np.isnan(columns := columns[order])
        sums, counts = np.add.reduceat(np.where(known, columns, 0), units), np.add.reduceat(known, units, dtype=float)
        count, present = np.add.reduceat(counts, starts), np.add.reduceat(counts > 0, starts, dtype=float)
        count[count == 0] = np.nan
        mean, others = np.add.reduceat(sums, starts) / count, count[group_of] - counts
        shifts = (sums - counts * mean[group_of]) / np.where(others > 0, others, np.nan)
        variance = np.add.reduceat(shifts**2, starts) * (present - 1) / np.maximum(present, 1)
        effective = count**2 / np.maximum(np.add.reduceat(counts**2, starts), 1)  # long files count for more
        return np.array([mean, np.sqrt(variance), np.fmax(effective - 1, 1)])

    parts = np.array_split(values, min(max(values.size // 2**20, 1), values.shape[1]), axis=1)
    return Means(*np.concatenate([of_columns(part) for part in parts], axis=2))


def mean_and_interval(
    values: np.ndarray, origins: np.ndarray, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    means = means_of(values, origins, groups)
    return means.mean, means.interval()
