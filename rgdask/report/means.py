"""Means over items with their errors, where the independent unit is the item's origin."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Means:
    """Means or differences of means, with their standard errors and degrees of freedom. All have one shape."""

    mean: np.ndarray
    error: np.ndarray  # NaN where there is only one origin
    freedom: np.ndarray

    def interval(self, tests: int | np.ndarray = 1) -> np.ndarray:
        """Return the half-width at which all of so many intervals hold, 95% of the time."""
        return special.stdtrit(self.freedom, 1 - 0.025 / np.maximum(tests, 1)) * self.error

    def p_value(self, tests: int | np.ndarray = 1) -> np.ndarray:
        """Return the two-sided p against a true mean of 0. It is under 0.05 just where `interval` excludes 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            alone = 2 * special.stdtr(self.freedom, -np.abs(self.mean) / self.error)
        return np.minimum(alone * np.maximum(tests, 1), 1)


class _Jackknife:
    """Leaves out one origin at a time. A cell is the items of one origin in one group."""

    def __init__(self, origins: np.ndarray, groups: np.ndarray | None) -> None:
        origins = np.unique(origins, return_inverse=True)[1]
        groups = np.zeros_like(origins) if groups is None else np.unique(groups, return_inverse=True)[1]
        self.order = np.lexsort([origins, groups])
        self.cell_starts = np.flatnonzero(np.diff(groups[self.order] * len(origins) + origins[self.order], prepend=-1))
        self.group_of_cell, self.origin_of_cell = (labels[self.order][self.cell_starts] for labels in (groups, origins))
        self.group_starts = np.flatnonzero(np.diff(self.group_of_cell, prepend=-1))

    def of(self, columns: np.ndarray) -> tuple[Means, np.ndarray]:
        """Return each group's means, and each cell's share of their errors: the squares add up to the variance."""
        columns = columns[self.order]
        known = ~np.isnan(columns)
        sums = np.add.reduceat(np.where(known, columns, 0), self.cell_starts)
        counts = np.add.reduceat(known, self.cell_starts, dtype=float)
        count, cells = self._by_group(counts), self._by_group(counts > 0)
        count[count == 0] = np.nan
        mean, others = self._by_group(sums) / count, count[self.group_of_cell] - counts
        shifts = (sums - counts * mean[self.group_of_cell]) / np.where(others > 0, others, np.nan)
        shares = shifts * np.sqrt(np.maximum(cells - 1, 0) / np.maximum(cells, 1))[self.group_of_cell]
        effective_cells = count**2 / np.maximum(self._by_group(counts**2), 1)  # long files count for more
        return Means(mean, np.sqrt(self._by_group(shares**2)), np.fmax(effective_cells - 1, 1)), shares

    def differences(self, columns: np.ndarray) -> Means:
        """Return the differences between every two groups, as (group, other group, column)."""
        means, shares = self.of(columns)
        variance, covariance = means.error**2, self._covariances(shares)
        both, spread = variance[:, None] + variance, variance**2 / means.freedom
        welch = both**2 / np.where(both > 0, spread[:, None] + spread, np.nan)
        freedom = np.where(covariance == 0, welch, np.minimum(means.freedom[:, None], means.freedom))
        return Means(means.mean[:, None] - means.mean, np.sqrt(np.maximum(both - 2 * covariance, 0)), freedom)

    def _covariances(self, shares: np.ndarray) -> np.ndarray:
        """Return the covariances of the groups' means, which come from origins that have items in several."""
        is_shared = np.bincount(self.origin_of_cell)[self.origin_of_cell] > 1
        origins, rows = np.unique(self.origin_of_cell[is_shared], return_inverse=True)
        table = np.zeros((shares.shape[1], len(self.group_starts), len(origins)))
        table[:, self.group_of_cell[is_shared], rows] = np.nan_to_num(shares[is_shared]).T
        return np.moveaxis(table @ table.swapaxes(1, 2), 0, 2)

    def _by_group(self, by_cell: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_cell, self.group_starts, dtype=float)


def _in_parts(values: np.ndarray) -> Iterator[np.ndarray]:
    flat = values.reshape(len(values), -1)
    yield from np.array_split(flat, np.clip(flat.size // _VALUES_AT_ONCE, 1, flat.shape[1]), axis=1)


def _joined(parts: list[Means], shape: tuple[int, ...]) -> Means:
    joined = np.concatenate([[part.mean, part.error, part.freedom] for part in parts], axis=-1)
    return Means(*joined.reshape(*joined.shape[:-1], *shape))


def means_of(values: np.ndarray, origins: np.ndarray, groups: np.ndarray | None = None) -> Means:
    """Return the means of (item, ...) `values` as (sorted group, ...). NaN is passed over.

    The variance comes from leaving out one origin at a time, which is Student's where each item is its own origin.
    """
    jackknife = _Jackknife(origins, groups)
    return _joined([jackknife.of(part)[0] for part in _in_parts(values)], values.shape[1:])


def differences_of(values: np.ndarray, origins: np.ndarray, groups: np.ndarray) -> Means:
    """Return the differences between the groups' means, as (group, other group, ...), with NaN on the diagonal.

    It is Welch's test for groups that share no origin, and the paired t test for groups that share them all.
    """
    jackknife = _Jackknife(origins, groups)
    differences = _joined([jackknife.differences(part) for part in _in_parts(values)], values.shape[1:])
    diagonal = np.arange(len(differences.mean))
    differences.mean[diagonal, diagonal] = differences.error[diagonal, diagonal] = np.nan
    return differences


def mean_and_interval(
    values: np.ndarray, origins: np.ndarray, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    means = means_of(values, origins, groups)
    return means.mean, means.interval()
