"""Which rows of a table depend on each other: those of one group, or those within a window in a series.

Every estimator uses this one description, in the same three ways. Dependent rows are kept out of each other's
neighbour searches and training folds. Errors are found from whole groups or stretches. Permutations move those whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rgdask.errors import InputError
from rgdask.numerics import stream

FEWEST_ROWS = 20  # An estimate needs so many independent rows.
FOLDS = 3
_MOST_FITTED = 10_000  # rows of a fold, for speed
_WINDOWS_PER_STRETCH, _MOST_STRETCHES = 5, 99
_FEWEST_UNITS = 12  # Fewer give too rough an error, and too few permutations.
_MOST_PIECES = 100
_LOST_AT_CUTS = 0.06  # Pieces times window over rows. The cuts then take 1.5% of the variance of a correlation.


@dataclass(frozen=True, eq=False)
class RowStructure:
    """The description of `count` rows. Those of a group stand together, and those of a series are in order."""

    count: int
    seed: int = 0
    kind: Literal["independent", "sorted", "series", "groups"] = "independent"
    inflation: float = 1.0  # So many rows are worth one independent row.
    window: int = 0  # In a series, a row depends on so many rows on either side.
    groups: np.ndarray | None = None  # each row's, numbered from 0
    too_few: str = ""  # why the rows cannot support an estimate, if they cannot
    as_series: "RowStructure | None" = None  # for rows that seem sorted but may be a series, which a test allows for
    spent: float = 0.0  # the independent rows that regressions have used up

    @property
    def are_dependent(self) -> bool:
        return self.kind in ("series", "groups")

    @property
    def independent(self) -> float:
        """Return the number of independent rows that these are worth."""
        return self.count / self.inflation - self.spent

    def check(self) -> None:
        """Refuse rows that cannot support an estimate."""
        if self.too_few:
            raise InputError(self.too_few)

    def rng(self, *purpose: str | int) -> np.random.Generator:
        return stream(self.seed, *purpose)

    def at(self, rows: np.ndarray) -> "RowStructure":
        """Describe some of the rows, which are evenly spread or in whole stretches. Several such runs may follow."""
        groups = None if self.groups is None else np.cumsum(np.diff(self.groups[rows], prepend=-1) != 0) - 1
        step = float(np.median(np.diff(rows[:256])))
        window = int(self.window / step) if step < self._forgetting_step else 0
        kind = "independent" if self.kind == "series" and not window else self.kind
        return RowStructure(len(rows), self.seed, kind, max(self.inflation / step, 1), window, groups)

    @property
    def _forgetting_step(self) -> int:
        """Return a step at which rows of a series are independent, though a faint memory may reach further."""
        return min(self.window + 1, int(2 * self.inflation))

    @cached_property
    def spans(self) -> np.ndarray:
        """Return, as (2, row), the first row on which each row depends and the row after the last."""
        if self.groups is not None:
            return np.array([np.searchsorted(self.groups, self.groups, side) for side in ("left", "right")])
        return (np.arange(self.count) + np.array([[-self.window], [self.window + 1]])).clip(0, self.count)

    def related(self, some: np.ndarray) -> np.ndarray:
        """Return, for every two of these rows, whether they depend on each other or are the same."""
        first, stop = self.spans[:, some, None]
        return np.asarray((first <= some) & (some < stop))

    def matches(self, codes: np.ndarray) -> np.ndarray:
        """Count, for each row, the rows that have the same code and do not depend on it."""
        if not self.are_dependent:
            return np.asarray(np.bincount(codes)[codes] - 1)
        offsets = codes * self.count
        first, stop = np.searchsorted(np.sort(offsets + np.arange(self.count)), offsets + self.spans)
        return np.asarray(np.bincount(codes)[codes] - (stop - first))

    @cached_property
    def units(self) -> np.ndarray:
        """Number each row's unit from 0. A unit is a group, a stretch of a few windows, or an independent row."""
        if self.groups is not None:
            return self.groups
        return self._stretches(_FEWEST_UNITS) if self.are_dependent else np.arange(self.count)

    def _stretches(self, fewest: int) -> np.ndarray:
        stretches = np.clip(self.count // (_WINDOWS_PER_STRETCH * self.window), fewest, _MOST_STRETCHES)
        return np.asarray(np.arange(self.count) * stretches // self.count)

    def error(self, terms: np.ndarray) -> float:
        """Return the standard error of the mean of one term for each row, from the sums over whole units."""
        sums = terms - terms.mean()
        if self.are_dependent:
            sums = np.bincount(self.units, sums)
        return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)) / self.count)

    def folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield rows to fit to and rows to hold out. The units are dealt in turn, so each fold spans the table."""
        if self.kind == "series":
            turns = self._stretches(2 * FOLDS)
        else:
            turns = self.rng("folds").permutation(self.units[-1] + 1)[self.units]
        for fold in range(min(FOLDS, self.units[-1] + 1)):
            is_held = turns % FOLDS == fold
            held_before = np.append(0, np.cumsum(is_held))
            fitted = np.flatnonzero(held_before[self.spans[0]] == held_before[self.spans[1]])
            step = -(-len(fitted) // _MOST_FITTED)
            yield fitted[::step], np.flatnonzero(is_held)

    def independent_among(self, fitted: np.ndarray) -> float:
        """Return the number of independent rows that the fitted rows of a fold are worth."""
        return min(len(fitted), self.independent * (FOLDS - 1) / FOLDS)

    def permutation(self, rng: np.random.Generator) -> np.ndarray:
        """Shuffle whole groups, or else pieces of the table that are so long that they keep nearly all its memory."""
        n = self.count
        if self.groups is not None and self.groups[-1] >= _FEWEST_UNITS - 1:
            starts, shift = self._group_starts, 0
        else:
            memory = self.window if self.groups is None else 2 * (self.inflation - 1)
            pieces = int(np.clip(_LOST_AT_CUTS * n / (memory + 1e-9), 2, min(n, _MOST_PIECES)))
            starts, shift = np.sort(rng.choice(n, pieces, replace=False)), int(rng.integers(n))
        order = rng.permutation(len(starts))
        lengths = np.diff(starts, append=n + starts[0])[order]
        moved = np.repeat(starts[order] - (np.cumsum(lengths) - lengths), lengths) + np.arange(n)
        return np.roll(moved % n, shift)

    @cached_property
    def _group_starts(self) -> np.ndarray:
        return np.unique(self.spans[0])

    def interleaved(self, fewest: int) -> list[np.ndarray]:
        """Deal the rows in turn into parts of `fewest` or more, in which a row depends on fewer others, or on none."""
        widest = self._forgetting_step if self.groups is None else int(np.bincount(self.groups).max())
        stride = min(widest, self.count // fewest)
        if stride <= 1:
            return [np.arange(self.count)]
        # A turn is skipped now and then, so that no part keeps to one phase of an oscillation.
        rows = np.arange(self.count, dtype=np.int32)
        part_of_row = ((rows + rows // (16 * stride)) % stride).astype(np.min_scalar_type(stride))
        return np.split(np.argsort(part_of_row, kind="stable"), np.cumsum(np.bincount(part_of_row))[:-1])
