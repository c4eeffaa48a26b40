"""Information between two sets of classes, from the table of their counts."""

import numpy as np
import pandas as pd

from rgdask.mutual.estimate import HELD_OUT_CHANCE, Estimate, Rows
from rgdask.mutual.groups import Group

_PRIORS = np.geomspace(1e-2, 1e7, 46)  # in rows


def table(x: Group, y: Group, rows: Rows) -> Estimate | None:
    if x.classes is None or y.classes is None:
        return None
    terms = np.empty(rows.count)
    for own in (slice(offset, None, rows.spacing) for offset in range(rows.spacing)):
        terms[own] = table_terms(x.classes[own], y.classes[own])
    return Estimate("table", terms, chance=HELD_OUT_CHANCE / rows.worth)


def table_terms(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """How much better the other rows predict a row's class on one side when they are told that on the other.

    Leaving the row out makes this a lower bound however sparse the table is, where the plain estimate errs high.
    """
    cell_of, cells = pd.factorize(x * (y.max() + 1) + y)
    counts = np.bincount(cell_of)
    sizes = [np.bincount(x)[cells // (y.max() + 1)], np.bincount(y)[cells % (y.max() + 1)]]

    def by_cell(prior: float, told: np.ndarray, guessed: np.ndarray) -> np.ndarray:
        share = (guessed - 0.5) / (len(x) - 0.5)  # an entropy errs low with the row, and as much high without
        return np.where(guessed > 1, np.log((counts - 1 + prior * share) / (told - 1 + prior) / share), 0)

    tried = (by_cell(prior, *own) for prior in _PRIORS for own in (sizes, sizes[::-1]))
    return np.asarray(max(tried, key=lambda terms: terms @ counts)[cell_of])
