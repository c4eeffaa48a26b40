"""An estimate of information as a mean over rows, and the choice among several that all err low."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from rgdask.information.rows import RowStructure

HELD_OUT_CHANCE = 3.0  # A prediction of held-out rows gains so many nats in all by luck, once in a hundred times.
_NEIGHBOURS_MARGIN = 3.2  # standard errors. The noise of k-NN does not shrink with the dependence, as a model's does.


@dataclass(frozen=True)
class Estimate:
    """The mean of `terms`, of which there is one for each row, in nats."""

    method: str
    terms: np.ndarray
    margin: float = 1.5  # the standard errors by which it must beat a simpler estimate
    chance: float = 0.0  # what independent columns reach once in a hundred times

    @classmethod
    def from_neighbours(cls, terms: np.ndarray, rows: RowStructure) -> "Estimate":
        chance = max(_NEIGHBOURS_MARGIN * rows.error(terms), HELD_OUT_CHANCE / rows.independent)
        return cls("knn", terms, _NEIGHBOURS_MARGIN, chance)

    @property
    def nats(self) -> float:
        return float(self.terms.mean())

    @property
    def credited(self) -> float:
        """Return the estimate, or 0 if chance explains it."""
        return self.nats if self.nats > self.chance else 0.0

    def p_value(self) -> float:
        """Return an upper limit on how often independent columns give so high an estimate.

        The sum of held-out terms is a log likelihood ratio, so that chance falls at least exponentially with it.
        """
        return 0.01 ** (self.nats / self.chance) if self.credited and self.chance > 0 else 1.0

    def interval(self, rows: RowStructure) -> tuple[float, float]:
        """Return the 95% interval. Near 0 the error shrinks with the estimate, whose square root is normal there."""
        quantile = special.stdtrit(rows.units[-1], 0.975)
        half, bend = quantile * rows.error(self.terms), quantile**2 / (2 * rows.independent)
        low = self.nats - half + min(bend, half / 4) if self.credited else 0
        return max(0.0, float(low)), float(max(self.nats, 0) + half + bend)


def best(candidates: Iterable[Estimate | None], rows: RowStructure) -> Estimate:
    """Return the highest estimate. They come simplest first, and a later one must win by more than its noise."""
    winner, *others = filter(None, candidates)
    for other in others:
        lead = other.credited - winner.credited
        if lead > 0 and lead > other.margin * rows.error(other.terms - winner.terms):
            winner = other
    return winner


def total(parts: Iterable[Estimate], rows: RowStructure) -> Estimate:
    """Return the sum of the estimates for several blocks of columns."""
    parts = list(parts)
    terms = sum((part.terms for part in parts), np.zeros(rows.count))
    margin, chance = max((part.margin for part in parts), default=0), sum(part.chance for part in parts)
    return Estimate("blocks", terms, margin, chance)
