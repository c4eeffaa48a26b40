"""Mutual information between sets of columns, its test, and transfer entropy."""

from numbers import Integral
from typing import Any

from rgdask.api.columns import Arguments
from rgdask.api.results import IndependenceTest, Information
from rgdask.errors import InputError, listed
from rgdask.information.assumptions import Assumptions
from rgdask.information.columns import Column
from rgdask.information.memory import Series
from rgdask.information.selection import select_rows
from rgdask.mutual.choice import METHODS, MOST_FOR_NEIGHBOURS
from rgdask.mutual.lags import Lags
from rgdask.mutual.question import Question
from rgdask.numerics import LN2

_MOST_ROWS, _MOST_ROWS_IF_WIDE = 100_000, 30_000
_LONGEST_HISTORY = 64


def mutual_information(
    x: Any,
    y: Any,
    given: Any = None,
    *,
    groups: Any = None,
    labels: Any = None,
    method: str = "auto",
    series: Series = "auto",
    random_state: int = 0,
) -> Information:
    """Estimate the mutual information I(X; Y), or I(X; Y | given), in bits.

    Parameters
    ----------
    x, y, given : array_like
        Each is one column or a table of (sample, column), of NumPy, pandas, xarray or Dask. Text, booleans and
        categories are labels. Numbers, dates and ordered categories keep their order. Rows with a missing value are
        left out, and more than 100,000 rows are sampled, or 30,000 with `given` and over six columns in all.
    groups : array_like, optional
        Each row's subject or trial. Rows of one group may depend on each other, and those of two groups may not.
    labels : list, optional
        The columns of numbers that are only names. Each entry is a column's name, "x", "y" or "given" for a whole
        argument, or a pair such as ("y", 2). A bare position counts in the first argument that has it.
    method : str
        "auto" takes the best of several estimates that all err low. The others name one: "gaussian", "student",
        "knn", "canonical", "mixture", "clusters", "blocks", "classifier" or "table".
    series : bool or "auto"
        True says that neighbouring rows depend on each other, and False that they do not. "auto" finds out.
    random_state : int
        The seed of the sample, the folds and the order of ties.

    Returns
    -------
    float
        The bits, with the attributes `assumptions`, `method` and `rows`.

    Raises
    ------
    InputError
        Where too few rows are independent, or continuous columns of x and y determine one another.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> bits = mutual_information(*load_wine(return_X_y=True))
    >>> round(bits, 1), bits.assumptions.structure
    (1.5, 'sorted')
    """
    question, assumptions = _question(x, y, given, groups, labels, method, series, random_state)
    return Information.from_estimate(question.estimate(method), assumptions, with_noise=method != "auto")


def independence_test(
    x: Any,
    y: Any,
    given: Any = None,
    *,
    groups: Any = None,
    labels: Any = None,
    permutations: int = 999,
    method: str = "auto",
    series: Series = "auto",
    random_state: int = 0,
) -> IndependenceTest:
    """Test whether x and y are independent, or are so given a third set of columns.

    Parameters
    ----------
    x, y, given, groups, labels, method, series, random_state
        As for `mutual_information`.
    permutations : int
        How many rearrangements of the rows the evidence is compared with.

    Returns
    -------
    IndependenceTest
        It has `bits`, their 95% `interval`, the `p_value` and `assumptions`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> independence_test(*load_wine(return_X_y=True)).p_value
    0.001
    """
    check_permutations(permutations)
    question, assumptions = _question(x, y, given, groups, labels, method, series, random_state)
    estimate = question.estimate(method)
    p_value = max(question.p_value(estimate, permutations), 1 / (permutations + 1))
    low, high = estimate.interval(question.rows) if estimate.terms.any() else (0.0, 0.0)
    if p_value > 0.05 or (p_value == 0.05 and permutations > 19):
        low = 0.0  # An interval holds every value that the test cannot reject.
    bits = Information.from_estimate(estimate, assumptions, with_noise=method != "auto")
    return IndependenceTest(bits, (low / LN2, high / LN2), p_value)


def transfer_entropy(
    source: Any,
    target: Any,
    *,
    history: int = 1,
    delay: int = 1,
    given: Any = None,
    groups: Any = None,
    labels: Any = None,
    method: str = "auto",
    random_state: int = 0,
) -> Information:
    """Estimate what the past of `source` tells of the next value of `target` beyond the target's own past, in bits.

    With the defaults this is I(target[t]; source[t − 1] | target[t − 1]).

    Parameters
    ----------
    source, target : array_like
        Series with a row for each time, each of one column or several, as for `mutual_information`.
    history : int
        The number of past values of both series, up to 64.
    delay : int
        The number of rows from the source's latest value to the predicted one.
    given : array_like, optional
        Further series, such as a common cause. Their past is allowed for, at the lags of both the others.
    groups : array_like, optional
        Each row's subject or trial. Lags never cross from one group to the next.
    labels, method, random_state
        As for `mutual_information`.

    Returns
    -------
    float
        The bits, as `mutual_information` gives them.

    References
    ----------
    Schreiber, "Measuring information transfer", Physical Review Letters 85, 461 (2000).

    Examples
    --------
    >>> import numpy as np
    >>> source, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    >>> target = np.roll(source, 2) + noise
    >>> [round(transfer_entropy(source, target, delay=delay), 1) for delay in (1, 2, 3)]
    [0.0, 0.5, 0.0]
    """
    if source is None or target is None:
        raise InputError("a source and a target are needed. For all pairs, use pairwise_transfer_entropy")
    _check_method(method)
    arguments = Arguments({"source": source, "target": target, "given": given}, groups, labels)
    lags = lags_of(arguments, arguments.width("source"), arguments.width("target"), history, delay, random_state)
    arguments.check_width(times=2 * history)
    parts = lags.parts(*arguments.read(lags.rows))
    question, assumptions = _prepared(parts, lags.groups, lags.offered, "auto", random_state)
    return Information.from_estimate(question.estimate(method), assumptions, with_noise=method != "auto")


def most_rows_if_given(width: int) -> int:
    """Return how many rows a conditional estimate draws. Among more columns it learns functions, which is slow."""
    return _MOST_ROWS if width <= MOST_FOR_NEIGHBOURS else _MOST_ROWS_IF_WIDE


def lags_of(arguments: Arguments, sources: int, targets: int, history: int, delay: int, seed: int) -> Lags:
    """Draw the rows for the transfer entropy from so many columns to so many others."""
    if not (isinstance(history, Integral) and 1 <= history <= _LONGEST_HISTORY):
        raise InputError(f"history must be a whole number from 1 to {_LONGEST_HISTORY}, not {history!r}")
    if not (isinstance(delay, Integral) and delay >= 1):
        raise InputError(f"delay must be a whole number of rows from 1 on, not {delay!r}")
    arguments.check_time_order()
    width = targets + history * (sources + targets + arguments.width("given"))
    return Lags.of(arguments.count, arguments.groups(), history, delay, most_rows_if_given(width), seed)


def check_permutations(permutations: int) -> None:
    if not (isinstance(permutations, Integral) and 19 <= permutations <= 10**6):
        raise InputError(f"permutations must be a whole number from 19 to 1,000,000, not {permutations!r}")


def _check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"method must be one of {listed(METHODS)}, not {method!r}")


def _question(
    x: Any, y: Any, given: Any, groups: Any, labels: Any, method: str, series: Series, seed: int
) -> tuple[Question, Assumptions]:
    if x is None or y is None:
        raise InputError("y is needed. For the columns of one table, use multi_information or pairwise_information")
    _check_method(method)
    arguments = Arguments({"x": x, "y": y, "given": given}, groups, labels)
    arguments.check_width()
    rows = arguments.drawn_rows(
        _MOST_ROWS if given is None else most_rows_if_given(arguments.width("x", "y", "given")), seed
    )
    return _prepared(arguments.read(rows), arguments.groups(rows), arguments.count, series, seed)


def _prepared(
    parts: list[list[Column]], groups: Any, offered: int, series: Series, seed: int
) -> tuple[Question, Assumptions]:
    columns = [column for part in parts for column in part]
    selection = select_rows(columns, groups, offered)
    question = Question.of(parts, selection, series, seed)
    return question, Assumptions.of(columns, question.rows, selection.dropped)
