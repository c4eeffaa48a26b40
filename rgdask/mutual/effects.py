"""The effects of a third group that are always taken out: the mean of each label, and a slope for each number."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from rgdask.errors import InputError
from rgdask.information.rows import RowStructure
from rgdask.mutual.column_sets import ColumnSet, whitening

_SWEEPS = 12  # over several sets of labels
_MOST_BINNED, _ROWS_PER_BIN, _MOST_BINS = 2, 12, 200


def less_means(values: np.ndarray, factors: Sequence[np.ndarray]) -> np.ndarray:
    """(feature, row) values less the mean of each level. `factors` give each row's level, numbered from 0."""
    left = np.array(values.T, order="C")
    members = [sparse.csr_array((np.ones(len(own), left.dtype), (own, np.arange(len(own))))) for own in factors]
    for _ in range(_SWEEPS if len(members) > 1 else 1):
        for factor, own in zip(factors, members, strict=True):
            left -= (own @ left / own.sum(axis=1)[:, None])[factor]
    return np.ascontiguousarray(left.T)


@dataclass(frozen=True)
class Effects:
    factors: list[np.ndarray]  # each row's level in each
    slopes: np.ndarray  # (number, row), standardised

    @classmethod
    def of(cls, given: ColumnSet, rows: RowStructure, with_bins: bool = False) -> "Effects":
        """Take numbers that repeat as labels too, since they may name sites. Bins follow steps that no curve can."""
        factors, room = [], rows.count // 2
        for at in np.argsort([own.levels for own in given.ranked], kind="stable"):
            column, levels = given.columns[at], given.ranked[at].levels
            if column.is_label or levels <= room:
                factors.append(np.unique(column.values, return_inverse=True)[1])
                room -= levels
            elif with_bins and len(given.numbers) <= _MOST_BINNED:
                factors.append(given.places[at] * min(int(rows.independent // _ROWS_PER_BIN), _MOST_BINS) // rows.count)
        effects = cls(factors, given.values)
        if effects.spent(rows) > 0.7 * rows.independent:
            raise InputError(
                f"given has {effects.count:,} columns and labels to allow for, which is too many for "
                f"{int(rows.independent):,} independent rows. Reduce it, as to its leading principal components. If it "
                "names subjects, pass it as `groups` too"
            )
        return effects

    @property
    def count(self) -> int:
        return sum(int(own.max()) for own in self.factors) + len(self._basis)

    def spent(self, rows: RowStructure) -> float:
        """In independent rows. A label that lasts for a stretch of a series uses up one, and any other less."""
        stretches = sum(
            int(own.max()) * (1 if np.mean(own[1:] == own[:-1]) > 0.5 else 1 / rows.inflation) for own in self.factors
        )
        return stretches + len(self._basis)

    @cached_property
    def _basis(self) -> np.ndarray:
        left = less_means(self.slopes, self.factors)
        left = left[left.var(axis=1) > 1e-10]
        return whitening(left) @ left if len(left) else left

    def removed_from(self, values: np.ndarray) -> np.ndarray:
        """Of centred (feature, row) values."""
        left, basis = less_means(values, self.factors) if self.factors else values, self._basis.astype(values.dtype)
        return np.asarray(left - (left @ basis.T / left.shape[1]) @ basis)
