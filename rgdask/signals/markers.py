"""Values such as -200 or 9999, which may stand for missing data."""

import re
from collections.abc import Sequence

import numpy as np

from rgdask.errors import InputError, listed

_FEWEST_REPEATS = 3
# The gap to the nearest other value, over the range of all the others. Measurements in public tables reach 4.5.
_FAR, _FAR_FOR_A_ROUND_NUMBER = 5, 1
_ROUND_NUMBER = re.compile(r"-?9+(\.9+)?|-\d0+")  # such as people choose for markers
_FEWEST_OTHER_LEVELS = 3  # a flag, or a column of two classes, has no range to be far from
_MOST_MARKERS_ON_A_SIDE = 3


def as_missing(values: np.ndarray, markers: Sequence[float]) -> np.ndarray:
    """Return the values with NaN for these markers, also where a file has rounded one to float32."""
    with np.errstate(over="ignore"):
        is_marked = np.isin(values, [*markers, *np.array(markers, np.float32).tolist()])
    return np.where(is_marked, np.nan, values) if is_marked.any() else values


def check_for_markers(rows: np.ndarray, names: Sequence[str] | None, files: Sequence[str]) -> None:
    """Stop at a value that repeats far outside the rest of its column. Only the user knows whether it is data."""
    if not (suspects := suspected_markers(rows)):
        return
    values = listed(map(_as_typed, sorted({value for found in suspects.values() for value in found})))
    raise InputError(
        f"corpus.source: {values} repeats far outside the other values in the column(s) "
        f"{listed(names[at] if names else at for at in suspects)} of {listed(dict.fromkeys(files), 3)}. "
        f"If it marks missing data, set corpus.missing: [{values}]. If it is data, set corpus.missing: []"
    )


def _as_typed(value: float) -> str:
    """Return the shortest text that `as_missing` takes for this value."""
    is_float32 = abs(value) <= np.finfo(np.float32).max.item() and float(np.float32(value)) == value
    return str(np.float32(value) if is_float32 else value).removesuffix(".0")


def suspected_markers(rows: np.ndarray) -> dict[int, list[float]]:
    """Return by column the values that repeat far outside the rest. `rows` has NaN for what is known to be missing."""
    ends = np.fmin.reduce(rows), np.fmax.reduce(rows)
    repeats = np.maximum(*(np.count_nonzero(rows == end, axis=0) for end in ends))
    suspects = {}
    for column in np.flatnonzero(repeats >= _FEWEST_REPEATS).tolist():
        levels, counts = np.unique(rows[np.isfinite(rows[:, column]), column], return_counts=True)
        if found := _far_at_the_end(levels[::-1], counts[::-1]) + _far_at_the_end(levels, counts):
            suspects[column] = found
    return suspects


def _far_at_the_end(levels: np.ndarray, counts: np.ndarray) -> list[float]:
    """Return those of the last of these ordered levels that repeat, and lie beyond a wide gap."""
    start = min(_MOST_MARKERS_ON_A_SIDE - 1, len(levels) // 5)  # which passes over any markers at the other end
    for first in range(max(len(levels) - _MOST_MARKERS_ON_A_SIDE, start + _FEWEST_OTHER_LEVELS), len(levels)):
        far = _FAR_FOR_A_ROUND_NUMBER if _ROUND_NUMBER.fullmatch(_as_typed(float(levels[first]))) else _FAR
        if abs(levels[first] - levels[first - 1]) > far * abs(levels[first - 1] - levels[start]):
            return levels[first:][counts[first:] >= _FEWEST_REPEATS].tolist()  # type: ignore[no-any-return]
    return []
