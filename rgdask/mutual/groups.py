"""Columns of numbers or labels, and the groups that they make."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rgdask.information.copula import Ranked, normal_grid, places_of, ranked_columns

_MOST_INDICATORS = 64  # of one column of labels; the rarer labels share one
_MOST_CLASSES, _ROWS_PER_CLASS = 1024, 5


@dataclass(frozen=True)
class Column:
    """As it was given. Labels are numbered from 0 in the order in which they first come."""

    name: object
    values: np.ndarray
    is_label: bool = False

    def at(self, rows: np.ndarray | slice) -> "Column":
        values = self.values[rows]
        return Column(self.name, numbered(values) if self.is_label else values, self.is_label)


def numbered(labels: np.ndarray) -> np.ndarray:
    """With NaN for what is missing."""
    codes = pd.factorize(labels)[0]
    return np.where(codes < 0, np.nan, codes)


@dataclass(frozen=True, eq=False)
class Group:
    """Columns that vary, in an order that follows from their ranks."""

    columns: Sequence[Column]
    ranked: Sequence[Ranked]

    def __len__(self) -> int:
        return len(self.columns)

    def __add__(self, other: "Group") -> "Group":
        return Group([*self.columns, *other.columns], [*self.ranked, *other.ranked])

    @property
    def rows(self) -> int:
        return len(self.columns[0].values)

    def only(self, positions: Sequence[int] | np.ndarray) -> "Group":
        return Group([self.columns[at] for at in positions], [self.ranked[at] for at in positions])

    @cached_property
    def numbers(self) -> "Group":
        return self.only([at for at, column in enumerate(self.columns) if not column.is_label])

    @cached_property
    def labels(self) -> "Group":
        return self.only([at for at, column in enumerate(self.columns) if column.is_label])

    @property
    def has_labels(self) -> bool:
        return any(column.is_label for column in self.columns)

    @cached_property
    def places(self) -> np.ndarray:
        """As (column, row), with ties broken at random."""
        return places_of(self.ranked)

    @cached_property
    def features(self) -> np.ndarray:
        """As (feature, row), of unit variance: normal scores for numbers, and indicators for labels."""
        grid, features = normal_grid(self.rows), []
        for column, ranked, places in zip(self.columns, self.ranked, self.places, strict=True):
            if column.is_label:
                codes = column.values.astype(int)
                commonest = np.argsort(-np.bincount(codes), kind="stable")[: min(ranked.levels - 1, _MOST_INDICATORS)]
                features.extend(codes == commonest[:, None])
            else:
                features.append(grid[places] if ranked.levels == self.rows else ranked.scores())
        return standardized(np.array(features, float))

    @cached_property
    def values(self) -> np.ndarray:
        """Of its numbers, standardised, and turned as their ranks are."""
        each = zip(self.numbers.columns, self.numbers.ranked, strict=True)
        scaled = [column.values / (ranked.sign * np.abs(column.values).max()) for column, ranked in each]
        return standardized(np.reshape(scaled, (len(scaled), self.rows)))

    @cached_property
    def classes(self) -> np.ndarray | None:
        """The number of each row's combination of values, if those are all labels or there are few of them."""
        most = min(_MOST_CLASSES, self.rows // _ROWS_PER_CLASS)
        codes, are_labels = np.zeros(self.rows, np.int64), all(column.is_label for column in self.columns)
        for ranked in self.ranked:
            codes = pd.factorize(codes * (2 * self.rows) + ranked.ranks + self.rows)[0]
            if codes.max() >= most and not are_labels:
                return None
        return codes


def in_order(x: Group, y: Group) -> list[Group]:
    """The wider first, and otherwise by their ranks, so that nothing depends on which was given first."""
    return sorted((x, y), key=lambda own: (-len(own), own.ranked[0].ranks[:256].tolist()))


def groups_of(parts: Sequence[Sequence[Column]], seed: int) -> list[Group]:
    """Ranked together, so that neither the order of the columns nor that of the groups changes how ties are broken."""
    columns = [column for part in parts for column in part]
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    ranked = ranked_columns(np.array([column.values for column in columns]), seed)
    whole = Group([columns[own.index] for own in ranked], ranked)
    return [whole.only(np.flatnonzero(owners[[own.index for own in ranked]] == at)) for at in range(len(parts))]


def groups_of_arrays(parts: Sequence[np.ndarray], seed: int) -> list[Group]:
    """From (column, row) numbers."""
    return groups_of([[Column(at, own) for at, own in enumerate(part)] for part in parts], seed)


def standardized(features: np.ndarray) -> np.ndarray:
    centred = features - features.mean(axis=1, keepdims=True)
    return centred / np.maximum(centred.std(axis=1, keepdims=True), np.finfo(centred.dtype).tiny ** 0.5)


def whitening(features: np.ndarray, most: int | None = None) -> np.ndarray:
    """For centred (feature, row) values: the strongest axes that they span, as rows."""
    variances, axes = np.linalg.eigh(features @ features.T / features.shape[1])
    kept = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:most]
    return (axes[:, kept] / np.sqrt(variances[kept])).T
