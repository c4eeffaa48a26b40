"""Groups that fit in one block each. A task fits or measures many of them, since a task for each is mostly overhead."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from rgdask.corpus.catalog import keys_of
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.sampling import Population
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.tiles import edges_by_size, read_stored, values_in
from rgdask.runtime.keys import Keyed, key_of
from rgdask.study.plan import Study
from rgdask.study.survey import Survey


@dataclass(frozen=True, eq=False)
class SmallGroups(Keyed):
    """The groups that one task holds. Its arrays have an entry for each tile of `block`, and a tile is an item."""

    block: Block
    items: np.ndarray  # their positions in the study
    members: dict[str, np.ndarray]  # by group, the positions of its items in the block
    held_out: np.ndarray
    usable: dict[Neighborhood, np.ndarray]

    @cached_property
    def key(self) -> str:
        block = self.block
        return key_of(block.preprocessing, block.seed, block.steps, keys_of(block.tiles), self.members, self.held_out)

    def blocks(self, with_held_out: bool) -> Iterator[tuple[str, Block]]:
        """Yield each group's name with a block of its fitted items, and perhaps again with one of the others.

        Such a block is what the group would be in a study of its own. The store is read once for them all.
        """
        stored = [values for _, values in read_stored(self.block.tiles)]
        for name, members in self.members.items():
            is_held_out = self.held_out[members]
            yield name, self._block_of(members[~is_held_out], stored)
            if with_held_out and is_held_out.any():
                yield name, self._block_of(members[is_held_out], stored)

    def _block_of(self, positions: np.ndarray, stored: list[np.ndarray]) -> Block:
        in_group = {}
        for neighborhood, counts in self.usable.items():
            usable = counts[positions]
            used = np.minimum(usable, neighborhood.most or usable)
            in_group[neighborhood] = Population("", int(used.sum()), 0, int(usable.sum()))
        tiles = self.block.tiles.take(positions)
        return replace(self.block, tiles=tiles, in_corpus=in_group, stored=[stored[at] for at in positions])


def small_groups_by_task(study: Study) -> list[list[str]]:
    """Return the names of the small groups of a study under `fit: group`, about a block's worth at a time."""
    if study.config.fit != "group":
        return []
    tiling, held_out = study.tiling, study.held_out
    sizes, is_tiled = values_in(tiling.tiles)[tiling.first_tiles[:-1]], np.diff(tiling.first_tiles) > 1

    def is_small(items: np.ndarray) -> bool:
        is_one_block = len(edges_by_size(sizes[items])) == 2 and not is_tiled[items].any()
        return is_one_block and not held_out[items].all()

    small = [name for name, items in study.shared_fits.items() if is_small(items)]
    edges = edges_by_size(np.array([sizes[study.shared_fits[name]].sum() for name in small], int))
    return [small[start:stop] for start, stop in pairwise(edges)]


def small_groups_of(survey: Survey) -> list[SmallGroups]:
    """Return what each task needs to know of its groups."""
    study, held_out, batches = survey.study, survey.study.held_out, []
    for names in small_groups_by_task(study):
        items = np.sort(np.concatenate([study.shared_fits[name] for name in names]))
        tiles = study.tiling.first_tiles[items]
        members = {name: np.searchsorted(items, study.shared_fits[name]) for name in names}
        usable = {neighborhood: counts[tiles] for neighborhood, counts in survey.usable.items()}
        block = replace(survey.block(tiles), steps=survey.steps)
        batches.append(SmallGroups(block, items, members, held_out[items], usable))
    return batches
