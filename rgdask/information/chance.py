"""How much of an estimate over many columns comes from dependent rows alone."""

import numpy as np

from rgdask.errors import InputError
from rgdask.information.rows import RowStructure

_HARMLESS_NATS = 0.007  # for each column, which is 0.01 bits
_MOST_SHARE = 0.25  # of the estimate


def shifted(x: np.ndarray) -> np.ndarray:
    """Shift (column, row) values against each other, so that they keep their memory and lose their dependence."""
    d, n = x.shape
    return np.array([np.roll(column, index * n // d) for index, column in enumerate(x)])


def chance_nats(x: np.ndarray, rows: RowStructure) -> float:
    """Return, for each column, the information that chance correlations hold beyond those of independent rows."""
    if not rows.are_dependent:
        return 0.0
    d, n = x.shape
    return float(-np.linalg.slogdet(np.atleast_2d(np.corrcoef(shifted(x))))[1] / 2 / d - (d - 1) / 4 / n)


def check_chance(nats: float, chance: float) -> None:
    """Refuse an estimate, in nats for each column, of which `chance` is a large part."""
    if chance > max(_HARMLESS_NATS, _MOST_SHARE * nats):
        raise InputError(
            "too few independent samples: neighbouring rows are dependent, as in a slow series or within groups, and "
            "chance could explain much of the estimate. Use more rows or fewer columns, or filter out the drift. If "
            "the rows are independent and only ordered, shuffle them or pass series=False"
        )
