"""Keeping some items out of the fit."""

import numpy as np

from rgdask.corpus.catalog import groups_of
from rgdask.corpus.columns import Columns
from rgdask.errors import InputError, listed


def held_out(items: Columns, test: float | list[str], seed: int) -> np.ndarray:
    """A mask of the items."""
    labels, groups = np.unique(groups_of(items), return_inverse=True)
    if isinstance(test, list):
        if unknown := [name for name in test if name not in labels.tolist()]:
            raise InputError(
                f"corpus.test: there is no group {listed(unknown)}. The groups are {listed(map(repr, labels), 40)}"
            )
        held = np.array([label in test for label in labels.tolist()])[groups]
    else:
        held = _drawn(items, groups, test, seed)
    if held.all() or not held.any():
        raise InputError(
            "corpus.test: it leaves nothing to fit on or nothing to test on. A file is never split, so two are needed"
        )
    return held


def _drawn(items: Columns, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """That share of each group's files, with some on either side. A lone array's items stand for files."""
    unit = "file" if (items["file"] != items["file"][0]).any() else "origin"
    _, firsts, units = np.unique(items.hashes(unit, salt=(seed, "test")), return_index=True, return_inverse=True)
    strata = groups[firsts]
    strata = np.where(np.bincount(strata)[strata] > 1, strata, -1)  # groups of one file are drawn among together
    held = np.zeros(len(firsts), bool)
    for stratum in np.unique(strata):
        own = np.flatnonzero(strata == stratum)  # in the order of their hashes, which is the draw
        held[own[: min(max(round(share * len(own)), 1), len(own) - 1)]] = True
    return held[units]
