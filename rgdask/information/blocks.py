"""Multi-information as the best of several ways to part the columns into blocks.

However the columns are parted, their information is at least that within the blocks, plus that of any pairs
that join the blocks into a tree. So columns that no one model suits are measured a block at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csgraph

from rgdask.information.copula import Ranked, normal_grid, places_of
from rgdask.information.elliptical import gaussian_copula_nats
from rgdask.information.pairs import neighbour_terms, pair_terms
from rgdask.information.screening import screen_pairs, screen_triples
from rgdask.numerics import LN2

Block = tuple[int, ...]
Parting = Callable[[Block], np.ndarray]  # gives each column of the block the label of its part

_MOST_FOR_NEIGHBOURS = 5  # columns
_FAINT = 0.1  # bits
_MOST_LOST = 0.2  # of the information of the columns that are parted off, so much may be lost with their correlations
_ERRORS = 4  # by which a k-NN estimate must win, so that the best of several is not the luckiest


@dataclass(frozen=True)
class _Bound:
    bits: float = 0
    variance: float = 0  # of the k-NN estimates in it, whose noise does not shrink with the dependence

    @classmethod
    def of_terms(cls, terms: np.ndarray) -> "_Bound":
        return cls(float(terms.mean()), float(terms.var()) / len(terms))

    def __add__(self, other: "_Bound") -> "_Bound":
        return _Bound(self.bits + other.bits, self.variance + other.variance)

    def assured(self) -> float:
        return self.bits - _ERRORS * self.variance**0.5


def blockwise_information(
    columns: Sequence[Ranked], modelled: Callable[[Sequence[Ranked]], float], k: int, seed: int
) -> float:
    """In bits. `modelled` estimates the information of some columns taken as a whole."""
    search = _Search(columns, modelled, k, seed)
    # Curves are cut twice, since faint ones stand out only once the strong ones are gone.
    partings = [search.unrelated, search.at_curves, search.at_curves, search.by_shared_scale, search.singly]
    return search.best(tuple(range(len(columns))), partings).bits


class _Search:
    def __init__(self, columns: Sequence[Ranked], modelled: Callable[[Sequence[Ranked]], float], k: int, seed: int):
        self.columns, self.modelled, self.k, self.seed = columns, modelled, k, seed
        self.places = places_of(columns)
        self.scores = normal_grid(self.places.shape[1])[self.places]
        self.strength = screen_pairs(self.places)
        self.whole, self.pair = cache(self._whole), cache(self._pair)

    def best(self, block: Block, partings: Sequence[Parting]) -> _Bound:
        """The block as a whole, or parted in the first way, with each part parted in the later ways."""
        if len(block) < 3 or not partings:
            return self.whole(block)
        labels = partings[0](block)
        parts = [tuple(np.compress(labels == label, block).tolist()) for label in np.unique(labels)]
        whole, links = self.whole(block), sum((self.pair(*link) for link in self._links(block, labels)), _Bound())
        correlation_lost = self._gaussian(block) - sum(map(self._gaussian, parts)) - links.bits
        parted_off = 1 - max(map(len, parts)) / len(block)
        if correlation_lost > _MOST_LOST * parted_off * whole.bits + _FAINT:
            return self.best(block, partings[1:])  # the parts are not worth the time
        parted = sum((self.best(part, partings[1:]) for part in parts), links)
        return max(whole, parted, key=_Bound.assured)

    def unrelated(self, block: Block) -> np.ndarray:
        """Into parts between which no dependence shows."""
        related = self.strength[np.ix_(block, block)] > 0
        for first, *others in screen_triples(self.places[list(block)], _components(related)):
            related[first, others] = True
        return _components(related)

    def at_curves(self, block: Block) -> np.ndarray:
        """At those links of the strongest tree that hold far more than their correlation explains."""
        links = self._links(block, self.singly(block))
        unexplained = np.array([self.pair(*link).assured() - self._gaussian(link) for link in links])
        ordered = np.sort([_FAINT, *unexplained[unexplained > _FAINT]])
        if len(ordered) == 1:
            return np.zeros(len(block), int)
        below_widest_gap = ordered[np.argmax(np.diff(ordered))]
        kept = np.zeros(self.strength.shape, bool)
        for link, bits in zip(links, unexplained, strict=True):
            kept[link] = bits <= below_widest_gap
        return _components(kept[np.ix_(block, block)])

    def by_shared_scale(self, block: Block) -> np.ndarray:
        """Into columns that grow and shrink together once they are decorrelated, and one part for the rest."""
        scores = self.scores[list(block)]
        variances, axes = np.linalg.eigh(np.corrcoef(scores))
        likeness = np.corrcoef(np.abs(axes / np.sqrt(np.maximum(variances, 1e-12)) @ axes.T @ scores))
        np.fill_diagonal(likeness, 0)
        least = max(np.median(likeness.max(axis=1)) / 3, 4 / np.sqrt(scores.shape[1]))
        tree = hierarchy.linkage(1 - likeness[np.triu_indices(len(block), 1)], "average")
        labels = hierarchy.fcluster(tree, 1 - least, "distance")
        return np.where(np.bincount(labels)[labels] > 2, labels, 0)

    def singly(self, block: Block) -> np.ndarray:
        return np.arange(len(block))

    def _links(self, block: Block, labels: np.ndarray) -> list[tuple[int, int]]:
        """The strongest pairs that join the parts without a loop."""
        strength = self.strength[np.ix_(block, block)]
        # Columns of one part cost least to join, so that the tree never leaves a part to come back to it.
        cost = np.where(labels[:, None] == labels, 1, np.where(strength > 0, 2 + strength.max() - strength, 0))
        joined = zip(*csgraph.minimum_spanning_tree(np.triu(cost, 1)).nonzero(), strict=True)
        return [(block[i], block[j]) for i, j in joined if labels[i] != labels[j]]

    def _gaussian(self, block: Block) -> float:
        return gaussian_copula_nats(self.scores[list(block)]) / LN2 if len(block) > 1 else 0.0

    def _pair(self, first: int, second: int) -> _Bound:
        return _Bound.of_terms(pair_terms(self.columns[first], self.columns[second], self.k))

    def _whole(self, block: Block) -> _Bound:
        if len(block) < 2:
            return _Bound()
        columns = [self.columns[index] for index in block]
        bounds = [_Bound(self.modelled(columns))]
        if len(block) == 2:
            bounds.append(self.pair(*block))
        elif len(block) <= _MOST_FOR_NEIGHBOURS:
            bounds.append(_Bound.of_terms(neighbour_terms(columns, self.k, 1, self.seed)))
        return max(bounds, key=_Bound.assured)


def _components(related: np.ndarray) -> np.ndarray:
    return csgraph.connected_components(related, directed=False)[1]
