"""A set of columns, such as x, y or `given`, in the forms that the estimators take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rgdask.information.columns import MOST_COARSE_LEVELS, ROWS_PER_CLASS, Column, coded, columns_of
from rgdask.information.copula import Ranked, places_of, ranked_columns

_MOST_INDICATORS = 64  # of one column of labels, whose rarer labels share one; and of all that are tried as labels
MOST_CLASSES = 1024


@dataclass(frozen=True, eq=False)
class ColumnSet:
    """Columns that vary, in an order that follows from their ranks."""

    columns: Sequence[Column]
    ranked: Sequence[Ranked]

    def __len__(self) -> int:
        return len(self.columns)

    def __add__(self, other: "ColumnSet") -> "ColumnSet":
        return ColumnSet([*self.columns, *other.columns], [*self.ranked, *other.ranked])

    @property
    def rows(self) -> int:
        return len(self.columns[0].values)

    def only(self, positions: Sequence[int] | np.ndarray) -> "ColumnSet":
        return ColumnSet([self.columns[at] for at in positions], [self.ranked[at] for at in positions])

    @cached_property
    def numbers(self) -> "ColumnSet":
        return self.only([at for at, column in enumerate(self.columns) if not column.is_label])

    @cached_property
    def labels(self) -> "ColumnSet":
        return self.only([at for at, column in enumerate(self.columns) if column.is_label])

    @property
    def has_labels(self) -> bool:
        return any(column.is_label for column in self.columns)

    def is_coarse(self, at: int) -> bool:
        """Return whether a column has so few values that they may be classes, whether or not they have an order."""
        return self.columns[at].is_label or self.ranked[at].levels <= min(MOST_COARSE_LEVELS, self.rows // 2)

    @cached_property
    def as_labels(self) -> "ColumnSet":
        """Return the set with its coarsest columns of numbers as labels, or this very set if it has none."""
        columns, indicators = list(self.columns), 0
        for at in sorted(range(len(self)), key=lambda at: self.ranked[at].levels):
            if self.is_coarse(at) and not columns[at].is_label:
                indicators += self.ranked[at].levels
                if indicators <= _MOST_INDICATORS:
                    columns[at] = Column(columns[at].name, coded(columns[at].values).astype(float), is_label=True)
        return ColumnSet(columns, self.ranked) if indicators else self

    @cached_property
    def places(self) -> np.ndarray:
        """Return each value's place in its column as (column, row), with ties broken at random."""
        return places_of(self.ranked)

    @cached_property
    def features(self) -> np.ndarray:
        """Return (feature, row) values of unit variance: normal scores for numbers, and indicators for labels."""
        features = []
        for column, ranked in zip(self.columns, self.ranked, strict=True):
            if column.is_label:
                codes = column.values.astype(int)
                commonest = np.argsort(-np.bincount(codes), kind="stable")[: min(ranked.levels - 1, _MOST_INDICATORS)]
                features.extend(codes == commonest[:, None])
            else:
                features.append(ranked.scores())
        return standardized(np.array(features, float))

    @cached_property
    def values(self) -> np.ndarray:
        """Return the columns of numbers, standardised, and turned as their ranks are."""
        each = zip(self.numbers.columns, self.numbers.ranked, strict=True)
        scaled = [column.values / (ranked.sign * np.abs(column.values).max()) for column, ranked in each]
        return standardized(np.reshape(scaled, (len(scaled), self.rows)))

    @cached_property
    def classes(self) -> np.ndarray | None:
        """Number each row's combination of values, if those are all labels or there are few of them."""
        most = min(MOST_CLASSES, self.rows // ROWS_PER_CLASS) if self.numbers else self.rows
        codes = np.zeros(self.rows, np.int64)
        for at, ranked in enumerate(self.ranked):
            if len(self) == 1 and self.is_coarse(at):
                most = self.rows
            if ranked.levels > most:
                return None
            codes = pd.factorize(codes * (2 * self.rows) + ranked.ranks + self.rows)[0]
            if codes.max() >= most:
                return None
        return codes


def in_order(x: ColumnSet, y: ColumnSet) -> list[ColumnSet]:
    """Put the wider first, and otherwise go by the ranks, so that nothing depends on which was given first."""
    return sorted((x, y), key=lambda side: (-len(side), side.ranked[0].ranks[:256].tolist()))


def sets_of(parts: Sequence[Sequence[Column]], seed: int) -> list[ColumnSet]:
    """Rank the parts together, so that neither their order nor that of their columns changes how ties are broken."""
    columns = [column for part in parts for column in part]
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    ranked = ranked_columns(np.array([column.values for column in columns]), seed)
    indexes = [column.index for column in ranked]
    whole = ColumnSet([columns[index] for index in indexes], ranked)
    return [whole.only(np.flatnonzero(owners[indexes] == part)) for part in range(len(parts))]


def sets_of_arrays(parts: Sequence[np.ndarray], seed: int) -> list[ColumnSet]:
    """Make a set of each array of (column, row) numbers."""
    return sets_of([columns_of(part) for part in parts], seed)


def standardized(features: np.ndarray) -> np.ndarray:
    centred = features - features.mean(axis=1, keepdims=True)
    return centred / np.maximum(centred.std(axis=1, keepdims=True), np.finfo(centred.dtype).tiny ** 0.5)


def whitening(features: np.ndarray, most: int | None = None) -> np.ndarray:
    """Return, as rows, the strongest axes that centred (feature, row) values span, scaled to unit variance."""
    variances, axes = np.linalg.eigh(features @ features.T / features.shape[1])
    kept = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:most]
    return (axes[:, kept] / np.sqrt(variances[kept])).T
