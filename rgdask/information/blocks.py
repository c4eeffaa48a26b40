"""Multi-information as the best of several ways to part the columns into blocks.

However the columns are parted, their information is at least that within the blocks, plus that of any pairs
that join the blocks into a tree. So columns that no one model suits are measured a block at a time.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csgraph

from rgdask.information.copula import Ranked, normal_grid, places_of
from rgdask.information.elliptical import gaussian_copula_nats
from rgdask.information.estimate import Estimate, best, total
from rgdask.information.pairs import ranked_terms
from rgdask.information.rows import RowStructure
from rgdask.information.screening import screen_pairs, screen_triples

Block = tuple[int, ...]
Parting = Callable[[Block], np.ndarray]  # gives each column of the block the label of its part

_MOST_FOR_NEIGHBOURS = 5  # columns
_FAINT = 0.07  # nats
_MOST_LOST = 0.2  # of the information of the columns that are parted off, so much may be lost with their correlations
_MARGIN = 4  # standard errors, by which a k-NN estimate must win so that the best of many is not the luckiest


def blockwise_information(
    columns: Sequence[Ranked], modelled: Callable[[Sequence[Ranked]], float], rows: RowStructure, k: int
) -> float:
    """Return the multi-information in nats. `modelled` estimates that of some columns taken as a whole."""
    search = _Search(columns, modelled, rows, k)
    # Curves are cut twice, since faint ones stand out only once the strong ones are gone.
    partings = [search.unrelated, search.at_curves, search.at_curves, search.by_shared_scale, search.singly]
    return search.best(tuple(range(len(columns))), partings).nats


class _Search:
    def __init__(
        self, columns: Sequence[Ranked], modelled: Callable[[Sequence[Ranked]], float], rows: RowStructure, k: int
    ):
        self.columns, self.modelled, self.rows, self.k = columns, modelled, rows, k
        self.places = places_of(columns)
        self.scores = normal_grid(rows.count)[self.places]
        self.strength = screen_pairs(self.places, rows.inflation)
        self.whole, self.by_neighbours = cache(self._whole), cache(self._by_neighbours)

    def best(self, block: Block, partings: Sequence[Parting]) -> Estimate:
        """Measure the block as a whole, or parted in the first way, with each part parted in the later ways."""
        if len(block) < 3 or not partings:
            return self.whole(block)
        labels = partings[0](block)
        parts = [tuple(np.compress(labels == label, block).tolist()) for label in np.unique(labels)]
        whole, links = self.whole(block), total(map(self.by_neighbours, self._links(block, labels)), self.rows)
        correlation_lost = self._gaussian(block) - sum(map(self._gaussian, parts)) - links.nats
        parted_off = 1 - max(map(len, parts)) / len(block)
        if correlation_lost > _MOST_LOST * parted_off * whole.nats + _FAINT:
            return self.best(block, partings[1:])  # The parts are not worth the time.
        parted = total([links, *(self.best(part, partings[1:]) for part in parts)], self.rows)
        return best([whole, parted], self.rows)

    def unrelated(self, block: Block) -> np.ndarray:
        """Part the columns into sets between which no dependence shows."""
        related = self.strength[np.ix_(block, block)] > 0
        for first, *others in screen_triples(self.places[list(block)], _components(related), self.rows.inflation):
            related[first, others] = True
        return _components(related)

    def at_curves(self, block: Block) -> np.ndarray:
        """Part the columns at those links of the strongest tree that hold far more than their correlation explains."""
        links = self._links(block, self.singly(block))
        assured = [pair.nats - _MARGIN * self.rows.error(pair.terms) for pair in map(self.by_neighbours, links)]
        unexplained = np.subtract(assured, [self._gaussian(link) for link in links])
        ordered = np.sort([_FAINT, *unexplained[unexplained > _FAINT]])
        if len(ordered) == 1:
            return np.zeros(len(block), int)
        below_widest_gap = ordered[np.argmax(np.diff(ordered))]
        kept = np.zeros(self.strength.shape, bool)
        for link, nats in zip(links, unexplained, strict=True):
            kept[link] = nats <= below_widest_gap
        return _components(kept[np.ix_(block, block)])

    def by_shared_scale(self, block: Block) -> np.ndarray:
        """Part the columns into sets that grow and shrink together once decorrelated, and one set for the rest."""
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
        """Return the strongest pairs that join the parts without a loop."""
        strength = self.strength[np.ix_(block, block)]
        # Columns of one part cost least to join, so that the tree never leaves a part to come back to it.
        cost = np.where(labels[:, None] == labels, 1, np.where(strength > 0, 2 + strength.max() - strength, 0))
        joined = zip(*csgraph.minimum_spanning_tree(np.triu(cost, 1)).nonzero(), strict=True)
        return [(block[i], block[j]) for i, j in joined if labels[i] != labels[j]]

    def _gaussian(self, block: Block) -> float:
        return gaussian_copula_nats(self.scores[list(block)]) if len(block) > 1 else 0.0

    def _by_neighbours(self, block: Block) -> Estimate:
        return Estimate("knn", ranked_terms([self.columns[index] for index in block], self.rows, self.k), _MARGIN)

    def _whole(self, block: Block) -> Estimate:
        nats = self.modelled([self.columns[index] for index in block]) if len(block) > 1 else 0.0
        modelled = Estimate("gaussianize", np.broadcast_to(nats, self.rows.count), margin=0)
        return best(
            [modelled, self.by_neighbours(block) if 1 < len(block) <= _MOST_FOR_NEIGHBOURS else None], self.rows
        )


def _components(related: np.ndarray) -> np.ndarray:
    return csgraph.connected_components(related, directed=False)[1]
