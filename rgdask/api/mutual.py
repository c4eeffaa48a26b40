"""Mutual information between groups of columns, its test, and matrices of it."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import dask
import numpy as np
import pandas as pd

from rgdask.api import columns
from rgdask.errors import InputError, listed
from rgdask.information.series import Series, check_series
from rgdask.mutual import pairwise, testing
from rgdask.mutual.choice import METHODS, information
from rgdask.mutual.conditional import conditional_information
from rgdask.mutual.estimate import Estimate, Rows
from rgdask.mutual.groups import Column, Group, in_order
from rgdask.mutual.preparing import once_each, prepared
from rgdask.mutual.regression import Regression
from rgdask.numerics import LN2

_MOST_ROWS, _MOST_ROWS_IF_GIVEN, _MOST_ROWS_OF_A_PAIR = 100_000, 30_000, 4_000_000
_MOST_PAIRS = 2**24
_ROWS_PER_TASK = 2**22  # summed over its pairs


class Information(float):
    """A number of bits, which also knows the `method` that gave it and the number of `rows` that it is from."""

    method: str
    rows: int

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        bits = cls(estimate.credited / LN2)
        bits.method, bits.rows = estimate.method, len(estimate.terms)
        return bits


@dataclass(frozen=True)
class IndependenceTest:
    """What `independence_test` finds.

    Attributes
    ----------
    bits
        What `mutual_information` gives.
    interval
        Its 95% interval. That covers the sampling error, and not what a lower bound misses.
    p_value
        The chance of so much evidence against independence if that holds. It is at least 1 / (permutations + 1).
    """

    bits: Information
    interval: tuple[float, float]
    p_value: float


@dataclass(frozen=True)
class _Question:
    x: Group
    y: Group
    rows: Rows
    regression: Regression | None

    @classmethod
    def of(cls, x: Any, y: Any, given: Any, series: Series, seed: int) -> Self:
        if y is None:
            raise InputError("y is needed. For the columns of one table, use multi_information or pairwise_information")
        parts = columns.read(
            {"x": x, "y": y, "given": given}, _MOST_ROWS if given is None else _MOST_ROWS_IF_GIVEN, seed
        )
        (x, y, given), rows = prepared(parts, series, seed)
        x, y = in_order(x, y) if x and y else (x, y)
        return cls(x, y, rows, Regression(x, y, given, rows) if x and y and given else None)

    def estimate(self, method: str) -> Estimate:
        if method not in METHODS:
            raise InputError(f"method must be one of {listed(METHODS)}, not {method!r}")
        if self.regression:
            return conditional_information(self.regression, method)
        return information(self.x, self.y, self.rows, method)


def mutual_information(
    x: Any, y: Any, given: Any = None, *, method: str = "auto", series: Series = "auto", random_state: int = 0
) -> Information:
    """I(X; Y), or I(X; Y | given), in bits.

    Parameters
    ----------
    x, y, given
        Each is one column or a table of (sample, column), of NumPy, pandas, xarray or Dask. Strings, categories,
        booleans and whole numbers with few values are labels. Rows with a missing value in any are left out, and
        more than 100,000 rows, or 30,000 with `given`, are sampled.
    method
        "auto" takes the best of several estimates that all err low. The others name one: "gaussian", "student",
        "knn", "canonical", "mixture", "clusters", "blocks", "classifier" or "table".
    series
        True says that neighbouring rows are dependent, and False that they are not. "auto" finds out.
    random_state
        The seed of the sample, the folds and the order of ties.

    Returns
    -------
    float
        With the attributes `method`, the one that was used, and `rows`.

    Raises
    ------
    InputError
        Where too few rows are independent, or continuous columns of x and y determine one another.
    """
    return Information.of(_Question.of(x, y, given, series, random_state).estimate(method))


def independence_test(
    x: Any,
    y: Any,
    given: Any = None,
    *,
    permutations: int = 999,
    method: str = "auto",
    series: Series = "auto",
    random_state: int = 0,
) -> IndependenceTest:
    """Whether x and y are independent, or are so given a third group: `.bits`, `.interval` and `.p_value`.

    Parameters
    ----------
    x, y, given, method, series, random_state
        As for `mutual_information`. The p-value does not depend on `method`.
    permutations
        How many rearrangements of the rows the evidence is compared with.
    """
    if not (isinstance(permutations, Integral) and 19 <= permutations <= 10**6):
        raise InputError(f"permutations must be a whole number from 19 to 1,000,000, not {permutations!r}")
    question = _Question.of(x, y, given, series, random_state)
    estimate, rows = question.estimate(method), question.rows
    if not (question.x and question.y):
        return IndependenceTest(Information.of(estimate), (0.0, 0.0), 1.0)
    low, high = estimate.interval(rows)
    p_value = testing.p_value(question.x, question.y, rows, permutations, question.regression)
    return IndependenceTest(Information.of(estimate), (low / LN2, high / LN2), p_value)


def pairwise_information(x: Any, y: Any = None, *, series: Series = "auto", random_state: int = 0) -> pd.DataFrame:
    """The mutual information of every column of `x` with every column of `y`, or with every other of `x`, in bits.

    The pairs run on all cores, or on the current Dask client. Small negative values are noise.

    Parameters
    ----------
    x, y, series, random_state
        As for `mutual_information`. Each pair uses the rows that both its columns have, up to 4 million.

    Returns
    -------
    pandas.DataFrame
        With a row for each column of `x`. It is NaN on the diagonal and where too few rows are complete and
        independent, and infinite for continuous copies.
    """
    check_series(series)
    xs, ys = columns.read({"x": x, "y": y}, _MOST_ROWS_OF_A_PAIR, random_state, as_groups=False)
    if (pairs := len(xs) * len(ys or xs)) > _MOST_PAIRS:
        raise InputError(f"the matrix has {pairs:,} entries, and the limit is {_MOST_PAIRS:,}. Rows are samples")
    if not isinstance(kept := once_each(xs + ys), slice):
        xs, ys = ([column.at(kept) for column in own] for own in (xs, ys))
    per_task = max(1, min(_ROWS_PER_TASK // max(len(xs[0].values), 1000), pairs // 32))
    across = min(len(ys or xs), int(np.sqrt(per_task)))
    down = min(per_task // across, 64) if ys else across

    def ready(own: list[Column], step: int, first: int) -> list[Any]:
        parts = {at: dask.delayed(own[at : at + step], traverse=False) for at in range(0, len(own), step)}
        return [dask.delayed(pairwise.made_ready)(part, first + at, series, random_state) for at, part in parts.items()]

    lefts, tile = ready(xs, down, 0), dask.delayed(pairwise.tile)
    rights = ready(ys, across, len(xs)) if ys else lefts
    wanted = [(row, column) for row, column in np.ndindex(len(lefts), len(rights)) if ys or row <= column]
    tasks = [tile(lefts[i], rights[j] if ys or i != j else None, series, random_state) for i, j in wanted]
    tiles = dict(zip(wanted, dask.compute(*tasks), strict=True))

    def joined(parts: dict[tuple[int, ...], np.ndarray]) -> np.ndarray:
        return np.block(
            [[parts[i, j] if (i, j) in parts else parts[j, i].T for j in range(len(rights))] for i in range(len(lefts))]
        )

    nats = joined({at: own.nats for at, own in tiles.items()})
    if too_slow := int(joined({at: own.too_slow for at, own in tiles.items()}).sum()):
        warnings.warn(
            f"{too_slow:,} entries are NaN, since their columns are series too slow for their length. If the rows are "
            "independent and only ordered, pass series=False",
            stacklevel=2,
        )
    return pd.DataFrame(nats / LN2, [own.name for own in xs], [own.name for own in ys or xs])
