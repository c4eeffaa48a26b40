"""The present and the past values that transfer entropy compares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rgdask.errors import InputError
from rgdask.information.columns import Column
from rgdask.information.rows import FEWEST_ROWS
from rgdask.numerics import draw


@dataclass(frozen=True)
class Lags:
    """Where each predicted value and its past stand. No lag crosses from one group to the next."""

    history: int
    delay: int
    rows: np.ndarray  # of the series, that must be read
    places: dict[int, np.ndarray]  # among those rows, by the lag
    groups: np.ndarray | None  # of the predicted values
    offered: int  # the values that could be predicted, of which these are a draw

    @classmethod
    def of(cls, count: int, groups: np.ndarray | None, history: int, delay: int, most: int, seed: int) -> Self:
        """Draw at most so many values to predict from `count` rows."""
        reach = delay + history - 1
        if groups is None:
            order, offered = None, max(count - reach, 0)
            now = reach + draw(offered, most, seed, "rows")
        else:
            order = np.argsort(groups, kind="stable")
            usable = reach + np.flatnonzero(groups[order[reach:]] == groups[order[:-reach]])
            now, offered = usable[draw(len(usable), most, seed, "rows")], len(usable)
        if offered < FEWEST_ROWS:
            raise InputError(
                f"this history and delay reach {reach} rows back, which leaves {offered} rows to predict within the "
                f"series or its groups. At least {FEWEST_ROWS} are needed"
            )
        lags = {*range(history + 1), *range(delay, delay + history)}
        by_lag = {lag: now - lag if order is None else order[now - lag] for lag in lags}
        rows, where = np.unique(list(by_lag.values()), return_inverse=True)
        places = dict(zip(by_lag, where, strict=True))
        return cls(history, delay, rows, places, None if groups is None else groups[by_lag[0]], offered)

    def parts(self, source: Sequence[Column], target: Sequence[Column], given: Sequence[Column]) -> list[list[Column]]:
        """Return the source's past, the target's present, and the past of the target and of `given`."""
        recent, delayed = range(1, self.history + 1), range(self.delay, self.delay + self.history)
        conditions = self._lagged(target, recent) + self._lagged(given, sorted({*recent, *delayed}))
        return [self._lagged(source, delayed), self._lagged(target, [0]), conditions]

    def _lagged(self, columns: Sequence[Column], lags: Sequence[int]) -> list[Column]:
        return [
            Column(f"{column.name} at lag {lag}", column.values[self.places[lag]], column.is_label)
            for column in columns
            for lag in lags
        ]
