"""Finding out how the rows of a table depend on each other.

Unrelated columns look dependent only if both have a memory, since they then visit few states. Allowing for a short
memory costs little, so that is always done. A memory that spans much of the table is either a series too slow for
its length, or comes from sorting independent rows. In the second case the values scatter from one row to the next.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from rgdask.errors import InputError
from rgdask.information.autocorrelation import mean_autocorrelation
from rgdask.information.columns import Column, coded
from rgdask.information.copula import rank_column
from rgdask.information.infinite import monotone
from rgdask.information.ordering import classes_if_sorted
from rgdask.information.rows import FEWEST_ROWS, RowStructure

Series = bool | Literal["auto"]
Sides = Sequence[Sequence[Column]]

_MOST_COMPARED = 8  # of the columns of one side, and of the sides: the slowest ones
_HARMLESS_INFLATION = 1.13  # A test at 5% then rejects 6.5% of the time.
_WINDOW_IN_MEAN_LAGS = 3.5  # This spans a run of like rows, and 97% of the sum for two autoregressions.
_MOST_CLASSES = 14  # More runs of like rows are taken for subjects. It lies between ten digits and twenty subjects.
_LONG_RUN = 50  # rows, in which a class mean is known to a seventh of the scatter
_AMPLE_ROWS = 50  # With so many independent rows, a test finds 0.1 bits.
_SLOW = 0.5  # A mean autocorrelation. A random walk has 0.85, and a series that is worth 50 rows has 0.35.


def check_series(series: Series) -> None:
    if not (isinstance(series, bool | np.bool_) or series == "auto"):
        raise InputError(f'series must be "auto", True or False, not {series!r}')


def describe_rows(
    sides: Sides,
    series: Series = "auto",
    seed: int = 0,
    given: Sequence[Column] = (),
    groups: np.ndarray | None = None,
) -> RowStructure:
    """Describe the rows for an estimate of what `sides` share, each of which is one or more columns."""
    check_series(series)
    n = len(sides[0][0].values)
    if len(sides) < 2:
        return RowStructure(n, seed)
    if groups is not None:
        return _describe_groups(_less_causes(sides, given), groups, seed)
    if not series or _slowest_pair(sides) is None:
        return RowStructure(n, seed)
    sides = _less_causes(sides, given)
    if (pair := _slowest_pair(sides)) is None:
        return RowStructure(n, seed)
    return _sorted_or_series(sides, pair, seed) if series == "auto" else _describe_series(pair, seed)


def _sorted_or_series(sides: Sides, pair: tuple[Column, Column], seed: int) -> RowStructure:
    """Describe rows whose slowest `pair` of columns has a memory, which may come from sorting alone."""
    n = len(pair[0].values)
    in_classes = _slowest_pair(_within_classes(sides))
    if in_classes is None:
        return RowStructure(n, seed, "sorted")
    by_class = _classes_explain(pair, in_classes)
    as_series = _describe_series(in_classes if by_class else pair, seed)
    # Short runs of like rows blur into each other, so the length of the memory tells how many there are. Long runs
    # can be counted.
    lasting = _lasting_rows(*pair)
    are_few = by_class or lasting > n / _MOST_CLASSES
    are_countable = lasting > max(n / _MOST_CLASSES / 2, _LONG_RUN)
    if not (are_few or are_countable or as_series.too_few):
        return as_series
    classes = classes_if_sorted(np.array([column.as_numbers for column in in_classes]))
    if not classes:
        return as_series
    if not (are_few or (are_countable and classes <= _MOST_CLASSES)):
        return replace(as_series, too_few="")  # They are subjects or trials, and no slow series.
    # A faint series is hard to tell from sorted rows, and allowing for it costs a test little.
    is_faint = not by_class and as_series.independent >= _AMPLE_ROWS
    return RowStructure(n, seed, "sorted", as_series=as_series if is_faint else None)


def _describe_series(pair: tuple[Column, Column], seed: int) -> RowStructure:
    """Describe a series by its slowest two columns. An oscillation may remember for ever, so there are limits."""
    n, too_few = len(pair[0].values), ""
    if _is_too_slow(*pair):
        too_few = (
            f"neighbouring rows are dependent, as in a slow series: columns {pair[0].name} and {pair[1].name} change "
            f"so slowly that {n:,} rows are worth fewer than the {FEWEST_ROWS} independent ones that are needed. Use a "
            "longer series, take its differences, or filter out its drift. If the rows are independent and only "
            "ordered, pass series=False"
        )
    inflation = min(_inflation(*pair), n / FEWEST_ROWS)
    return RowStructure(n, seed, "series", inflation, min(_window(*pair), max(n // FEWEST_ROWS, 1)), too_few=too_few)


def _describe_groups(sides: Sides, groups: np.ndarray, seed: int) -> RowStructure:
    """Describe rows in groups. They are worth fewer the more alike those of one group are, on two sides."""
    n, sizes = len(groups), np.bincount(groups)
    likeness = sorted(max(_likeness(_scores(column)[None], groups) for column in side) for side in sides)
    typical_size = sizes @ sizes / n  # that of the average row's group
    inflation = 1 + likeness[-1] * likeness[-2] * (typical_size - 1)
    if typical_size >= FEWEST_ROWS and (pair := _slowest_pair(sides)):  # Each group may be a series too.
        inflation = np.clip(_inflation(*pair), inflation, typical_size)
    too_few = ""
    if n - sizes.max() < FEWEST_ROWS // 2:
        too_few = f"all but {n - sizes.max()} rows are of one group. If the groups can be ignored, leave `groups` out"
    elif round(n / inflation) < FEWEST_ROWS:
        too_few = (
            f"the rows of each group are so alike that the {len(sizes)} groups are worth {n / inflation:.0f} of the "
            f"{FEWEST_ROWS} independent rows that are needed. Use more groups, or more equal ones. For the dependence "
            "within groups, pass them as `given` too"
        )
    return RowStructure(n, seed, "groups", min(inflation, n / FEWEST_ROWS), groups=groups, too_few=too_few)


def mean_inflation(a: np.ndarray, b: np.ndarray, rows: RowStructure) -> float:
    """Return the factor by which dependent rows raise the variance of the correlations between two sets of features.

    `rows.inflation` is that of the slowest two columns. This is the mean over all pairs of (feature, row) values.
    """
    if not rows.are_dependent:
        return 1.0
    first, stop = rows.spans
    lags = int((stop - first).max())
    inflation = max(1, 1 + 2 * mean_autocorrelation(a)[:lags] @ mean_autocorrelation(b)[:lags])
    if rows.groups is not None:
        inflation = max(
            inflation, 1 + _likeness(a, rows.groups) * _likeness(b, rows.groups) * np.mean(stop - first - 1)
        )
    return float(inflation)


def _likeness(features: np.ndarray, groups: np.ndarray) -> float:
    """Return the share of the variance of (feature, row) values that lies between groups.

    Each group's mean counts alike, since a large group would otherwise hide how much the others differ from it.
    """
    sizes = np.bincount(groups)
    if len(sizes) in (1, len(groups)):
        return 0.0
    means = np.array([np.bincount(groups, feature) for feature in features]) / sizes
    within = np.sum((features - means[:, groups]) ** 2) / (len(groups) - len(sizes))
    between = max(means.var(axis=1, ddof=1).sum() - within * np.mean(1 / sizes), 0)
    return float(between / (between + within + 1e-300))


def _products(first: Column, second: Column) -> np.ndarray:
    lags = min(len(first.autocorrelation), len(second.autocorrelation))
    return np.asarray(first.autocorrelation[:lags] * second.autocorrelation[:lags])


def _inflation(first: Column, second: Column) -> float:
    """Return the factor by which memory raises the variance of two columns' correlation, by Bartlett's formula.

    The sum is taken where it is highest. Removing a mean makes the later lags negative, and they would cancel it.
    """
    return 1 + 2 * float(np.cumsum(_products(first, second)).max(initial=0))


def _window(first: Column, second: Column) -> int:
    """Return the number of rows over which two columns share a memory."""
    weights = np.abs(_products(first, second))
    return int(_WINDOW_IN_MEAN_LAGS * np.average(np.arange(1, len(weights) + 1), weights=weights))


def _classes_explain(pair: Sequence[Column], in_classes: Sequence[Column]) -> bool:
    """Return whether most of a memory goes with the means of the classes, about which the rows mostly scatter."""
    return _inflation(*in_classes) - 1 < (_inflation(*pair) - 1) / 4 and bool(_products(*in_classes)[0] < 0.6)


def _lasting_rows(first: Column, second: Column) -> int:
    """Return the number of rows for which two columns keep their level, which is 0 if either oscillates."""
    heads = [column.autocorrelation[: len(column.values) // _MOST_CLASSES // 2] for column in (first, second)]
    oscillates = any(head.sum() < np.abs(head).sum() / 2 for head in heads)
    return 0 if oscillates else _window(first, second)


def _slowest_pair(sides: Sides) -> tuple[Column, Column] | None:
    """Return the two columns of different sides whose shared memory does most harm, or None if none does any."""

    def memory(column: Column) -> float:
        return float(column.autocorrelation @ column.autocorrelation)

    # If the narrower side has no memory, the other need not be read. In a screening, y is the same for every pair.
    if len(sides) == 2 and not any(map(memory, sides[0] if len(sides[0]) < len(sides[1]) else sides[1])):
        return None
    slow_sides = [sorted(filter(memory, side), key=memory)[-_MOST_COMPARED:] for side in sides]
    slow_sides = sorted(filter(None, slow_sides), key=lambda side: memory(side[-1]))[-_MOST_COMPARED:]
    pairs = [(a, b) for at, side in enumerate(slow_sides) for other in slow_sides[:at] for a in side for b in other]
    pairs = [pair for pair in pairs if _inflation(*pair) > _HARMLESS_INFLATION]
    return max(pairs, key=lambda pair: _inflation(*pair), default=None)


def _scores(column: Column) -> np.ndarray:
    scores = rank_column(column.as_numbers).scores()
    return np.asarray(scores - scores.mean())


def _less_class_means(column: Column, classes: Sequence[np.ndarray]) -> Column:
    if not classes:
        return column
    values = _scores(column)
    for codes in classes:
        values = values - (np.bincount(codes, values) / np.bincount(codes))[codes]
    return Column(column.name, values.round(9))


def _within_classes(sides: Sides) -> Sides:
    """Take the classes of each side out of the other sides, but for sorted columns. Sorting leaves no other memory."""
    keys = [[column for column in side if len(column.autocorrelation)] for side in sides]
    result = []
    for at, side in enumerate(keys):
        others = [key for other in keys[:at] + keys[at + 1 :] for key in other]
        classes = [key.classes for key in others if key.classes is not None]
        result.append([column if monotone(column.values) else _less_class_means(column, classes) for column in side])
    return result


def _less_causes(sides: Sides, given: Sequence[Column]) -> Sides:
    """Take out what `given` explains linearly, or by its labels. A slow cause leaves no memory in what remains."""
    if not given:
        return sides
    # Numbers that hold still for runs of rows may name subjects or sites.
    named = [column for column in given if column.is_label or np.mean(np.diff(column.values) == 0) > 0.5]
    labels = [coded(column.values) for column in named]

    def scores(column: Column) -> np.ndarray:
        in_classes = _less_class_means(column, labels)
        return _scores(column) if in_classes is column else in_classes.values

    causes = np.reshape([scores(column) for column in given if column not in named], (-1, len(given[0].values)))
    inverse = np.linalg.pinv(causes @ causes.T, 1e-12, hermitian=True)

    def residual(column: Column) -> Column:
        values = scores(column)
        return Column(column.name, (values - inverse @ (causes @ values) @ causes).round(9))

    return [[residual(column) for column in side] for side in sides]


def _is_too_slow(first: Column, second: Column) -> bool:
    """Return whether two columns hardly change within a twentieth of the table, and so visit too few states.

    Two pixels of an image follow its few large regions too. But the one less the other changes quickly, which shows
    that they are related. The difference of two random walks or two trends does not.
    """
    lags = max(len(first.values) // FEWEST_ROWS, 1)

    def slowness(column: Column) -> float:
        return float(column.autocorrelation[:lags].sum()) / lags

    if min(slowness(first), slowness(second)) < _SLOW:
        return False
    a, b = (column.as_numbers - column.as_numbers.mean() for column in (first, second))
    residuals = [a - a @ b / (b @ b) * b, b - a @ b / (a @ a) * a]
    return all(slowness(Column("", residual)) > _SLOW / 2 for residual in residuals)
