"""Keeping some items out of the fit."""

from dataclasses import replace

import numpy as np

from rgdask.corpus.catalog import Catalog, groups_of
from rgdask.corpus.columns import Columns
from rgdask.corpus.settings import Corpus
from rgdask.errors import InputError, listed


def with_split(catalog: Catalog, corpus: Corpus, seed: int) -> Catalog:
    """Return the catalogue with the column `held_out`, if `corpus.test` asks for one."""
    if not corpus.test:
        return catalog
    items = catalog.items.assign(held_out=held_out(catalog.items, corpus.test, seed))
    remarks = dict(catalog.remarks)
    if isinstance(corpus.test, list):
        unnamed = np.array([group not in corpus.test for group in groups_of(items).tolist()])
        if drawn_along := items["name"][items["held_out"] & unnamed].tolist():
            remarks["item(s) are held out too, since they share their unit with a held-out group"] = drawn_along
    return replace(catalog, items=items, remarks=remarks)


def held_out(items: Columns, test: float | list[str], seed: int) -> np.ndarray:
    """Return a mask of the items that are kept out of the fit. All items of one unit go to the same side."""
    labels, groups = np.unique(groups_of(items), return_inverse=True)
    if isinstance(test, list):
        if unknown := [name for name in test if name not in labels.tolist()]:
            raise InputError(
                f"corpus.test: there is no group {listed(unknown)}. The groups are {listed(map(repr, labels), 40)}"
            )
        named = np.array([label in test for label in labels.tolist()])[groups]
        units = np.unique(items.hashes("origin"), return_inverse=True)[1]
        held = np.isin(units, units[named])
    else:
        held = _drawn(items, groups, test, seed)
    if held.all() or not held.any():
        raise InputError(
            "corpus.test: it leaves nothing to fit on or nothing to test on. A file, a set of copies or a value of "
            "corpus.unit is never split, so each side needs one of its own"
        )
    return held


def _drawn(items: Columns, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Draw that share of each group's units, with some on either side."""
    _, firsts, units = np.unique(items.hashes("origin", salt=(seed, "test")), return_index=True, return_inverse=True)
    strata = groups[firsts]
    strata = np.where(np.bincount(strata)[strata] > 1, strata, -1)  # groups of one unit are drawn among together
    held = np.zeros(len(firsts), bool)
    for stratum in np.unique(strata):
        own = np.flatnonzero(strata == stratum)  # in the order of their hashes, which is the draw
        held[own[: min(max(round(share * len(own)), 1), len(own) - 1)]] = True
    return held[units]
