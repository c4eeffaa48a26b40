"""An estimate as a mean over rows, and what must be known of the rows to make and judge one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from rgdask.information.uncertainty import BATCHES, standard_error
from rgdask.numerics import stream

FEWEST_ROWS = 20  # independent ones
HELD_OUT_CHANCE = 3.0  # nats in all, which a prediction gains by luck once in a hundred times
_FOLDS = 3
_MOST_FITTED = 10_000


@dataclass(frozen=True)
class Rows:
    count: int
    seed: int = 0
    spacing: int = 1  # how many successive rows make one independent row
    spent: float = 0  # the independent rows that fits to each column have used up already
    reach: float = 0.0  # the mean lag of the rows' memory, which is lost about each cut

    @property
    def worth(self) -> float:
        return self.count / self.spacing - self.spent

    def rng(self, *purpose: str | int) -> np.random.Generator:
        return stream(self.seed, *purpose)

    def folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows to fit to, and rows to hold out. In a series the second are a stretch, with a gap on either side."""
        order = self.rng("folds").permutation(self.count) if self.spacing == 1 else np.arange(self.count)
        gap = 2 * (self.spacing - 1)
        for own in np.array_split(np.arange(self.count), _FOLDS):
            fitted = np.delete(order, slice(max(own[0] - gap, 0), own[-1] + 1 + gap))
            yield fitted[:: -(-len(fitted) // _MOST_FITTED)], order[own]

    def worth_of(self, count: int) -> float:
        """Of so many rows that are spread over those of a fit."""
        return min(count, self.worth * (_FOLDS - 1) / _FOLDS)

    def error(self, terms: np.ndarray) -> float:
        """Of their mean."""
        return standard_error(terms) if self.spacing > 1 else float(terms.std() / np.sqrt(len(terms)))


@dataclass(frozen=True)
class Estimate:
    method: str
    terms: np.ndarray  # one for each row
    margin: float = 1.5  # the standard errors by which it must beat a simpler estimate
    chance: float = 0.0  # what independent groups reach once in a hundred times

    @property
    def nats(self) -> float:
        return float(self.terms.mean())

    @property
    def credited(self) -> float:
        return self.nats if self.nats > self.chance else 0.0

    def beats(self, other: "Estimate", rows: Rows) -> bool:
        return self.credited - other.credited > self.margin * rows.error(self.terms - other.terms)

    def interval(self, rows: Rows) -> tuple[float, float]:
        """Of 95%. Near 0 the error shrinks with the estimate, so it is the estimate's square root that is normal."""
        quantile = special.stdtrit(1.5 * (BATCHES - 1) if rows.spacing > 1 else rows.count - 1, 0.975)
        half, bend = quantile * rows.error(self.terms), quantile**2 / (2 * rows.worth)
        low = self.nats - half + min(bend, half / 4) if self.credited else 0
        return max(0.0, float(low)), float(max(self.nats, 0) + half + bend)
