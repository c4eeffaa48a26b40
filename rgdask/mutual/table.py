"""Information between two sets of classes, from the table of their counts."""

import numpy as np
import pandas as pd

from rgdask.information.estimate import HELD_OUT_CHANCE, Estimate
from rgdask.information.rows import RowStructure
from rgdask.mutual.column_sets import ColumnSet

_PRIORS = np.geomspace(1e-2, 1e7, 46)  # in rows


def table(x: ColumnSet, y: ColumnSet, rows: RowStructure) -> Estimate | None:
    """Measure how much better the other rows predict a row's class on one side when told its class on the other.

    Leaving out the row, and those that depend on it, makes this a lower bound however sparse the table is.
    """
    if x.classes is None or y.classes is None:
        return None
    cells = pd.factorize(x.classes * (y.classes.max() + 1) + y.classes)[0]
    counts = np.array([rows.matches(codes) for codes in (cells, x.classes, y.classes)])
    # Rows with the same counts have the same term, which is therefore found once.
    kinds = cells
    for count in counts if rows.are_dependent else ():
        kinds = pd.factorize(kinds * rows.count + count)[0]
    sizes, examples = np.bincount(kinds), np.empty(kinds.max() + 1, int)
    examples[kinds] = np.arange(rows.count)
    in_cell, like_x, like_y = counts[:, examples]
    # An entropy errs low if a row counts towards its own share, and as much high if it does not.
    x_share, y_share = (
        (np.bincount(codes)[codes[examples]] - 0.5) / (rows.count - 0.5) for codes in (x.classes, y.classes)
    )

    def terms(prior: float, told: np.ndarray, guessed: np.ndarray, share: np.ndarray) -> np.ndarray:
        return np.where(guessed > 0, np.log((in_cell + prior * share) / (told + prior) / share), 0)

    directions = (like_x, like_y, y_share), (like_y, like_x, x_share)
    highest = max((terms(prior, *way) for prior in _PRIORS for way in directions), key=lambda found: found @ sizes)
    return Estimate("table", highest[kinds], chance=HELD_OUT_CHANCE / rows.independent)
