"""Which vectors stand behind each fit and estimate. They are drawn by seed and position, over whole items."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rgdask.corpus.blocks import Block, Signal
from rgdask.corpus.preprocess import Preprocessing
from rgdask.information.entropy import FEWEST_FOR_HISTOGRAM
from rgdask.numerics import draw
from rgdask.signals.windows import Windows
from rgdask.study.plan import Branch
from rgdask.transforms.measure import FEWEST_INDEPENDENT_PAIRS

FEWEST_INDEPENDENT = {"patches": 100, "pairs": FEWEST_INDEPENDENT_PAIRS}
MOST_HELD_VALUES = 2**24
_VALUES_FOR_AN_ERROR = 2**22

# For one tile and one cut: how many vectors are used at all, and how many of those go into each sample.
QUOTA = np.dtype(
    [
        ("used", "i8"),
        ("fit", "i8"),
        ("item", "i8"),
        ("pool", "i8"),
        ("population", "i8"),  # the item's used vectors; 0 where they cannot support an estimate
        ("item_streamed", "?"),  # estimated from histograms of every vector, not from the sample
        ("pool_streamed", "?"),
    ]
)


def held_sample_size(d: int) -> int:
    return min(1_000_000, MOST_HELD_VALUES // d)


def spread(counts: np.ndarray, firsts: np.ndarray, most: np.ndarray | int) -> np.ndarray:
    """Share out at most `most` draws over each run of tiles that starts at `firsts`, in proportion to `counts`."""
    lengths = np.diff(firsts, append=len(counts))
    totals = np.add.reduceat(counts, firsts)
    ends = np.cumsum(counts) - np.repeat(np.cumsum(totals) - totals, lengths)
    share = np.repeat(np.minimum(totals, most) / np.maximum(totals, 1), lengths)
    return (np.round(ends * share) - np.round((ends - counts) * share)).astype(np.int64)


def independent(usable: np.ndarray, taken: np.ndarray, branch: Branch, preprocessing: Preprocessing) -> np.ndarray:
    stride = preprocessing.pair_stride if branch.pairs else 1
    return np.minimum(taken, usable * stride * preprocessing.independent_share)


def quotas(usable: np.ndarray, items: np.ndarray, branch: Branch, preprocessing: Preprocessing) -> np.ndarray:
    """From the usable vectors by tile and cut, to a QUOTA for each. `items` holds each item's first tile."""
    table = np.zeros(usable.shape, QUOTA)
    corpus = np.zeros(1, int)
    tiles_of_item = np.diff(items, append=len(usable))
    streams = preprocessing.filter != "none" and not branch.pairs
    for quota, available, cut in zip(table.T, usable.T, branch.cuts.values(), strict=True):
        used = available if branch.pairs or not branch.samples else spread(available, items, branch.samples)
        population = np.add.reduceat(used, items)
        held = branch.samples if branch.pairs and branch.samples else held_sample_size(cut.dimension)
        streamed = streams & (population >= FEWEST_FOR_HISTOGRAM)
        support = independent(np.add.reduceat(available, items), np.minimum(population, held), branch, preprocessing)
        supported = support >= FEWEST_INDEPENDENT[branch.study]
        for_error = _VALUES_FOR_AN_ERROR // cut.dimension * branch.has_errors
        quota["used"] = used
        quota["fit"] = spread(used, items if branch.per_item else corpus, branch.fit_sample_size(cut))
        quota["item"] = spread(used, items, np.where(streamed, for_error, held) * supported)
        quota["population"] = np.repeat(population * supported, tiles_of_item)
        quota["item_streamed"] = np.repeat(streamed, tiles_of_item)
        pooled_support = independent(available.sum(), np.minimum(used.sum(), held), branch, preprocessing)
        if not branch.per_item and pooled_support >= FEWEST_INDEPENDENT[branch.study]:
            quota["pool_streamed"] = pool_streamed = streams and used.sum() >= FEWEST_FOR_HISTOGRAM
            quota["pool"] = spread(used, corpus, 0 if pool_streamed else held)
    return table


@dataclass(frozen=True)
class Portion:
    """One tile's vectors of one cut."""

    extent: int
    windows: Windows
    quota: np.void
    signal: Signal
    position: tuple[int, str, int, int, int]

    def sample(self, purpose: str) -> np.ndarray:
        return draw(len(self.windows), int(self.quota[purpose]), *self.position, purpose)


@dataclass(frozen=True)
class Piece:
    """What a task gets: a block, and the quotas of its tiles."""

    block: Block
    branch: Branch
    quotas: np.ndarray
    steps: np.ndarray

    def portions(self, dithered: bool = False) -> Iterator[Portion]:
        """Models are fitted to the values as they are, which is how they will be applied."""
        branch = self.branch
        for signal, level, row in zip(self.block.signals(), self.block.levels, self.quotas, strict=True):
            if dithered:
                signal = self.block.dithered(signal, level, self.steps, branch.options.seed)
            # An item that is fitted alone gives the same numbers whatever else is in the corpus.
            place = 0 if branch.per_item else signal.tile.index
            for (extent, cut), quota in zip(branch.cuts.items(), row, strict=True):
                position = branch.options.seed, branch.study, extent, place, signal.tile.start
                windows = self.block.windows(signal, cut)
                if quota["used"] < len(windows):
                    windows = windows.pick(draw(len(windows), int(quota["used"]), *position))
                yield Portion(extent, windows, quota, signal, position)

    def only(self, index: int) -> "Piece":
        return Piece(self.block.only(index), self.branch, self.quotas[index : index + 1], self.steps)
