"""How far neighbouring rows depend on each other. Chance links two groups only if both have a memory."""

from dataclasses import replace

import numpy as np
from scipy import fft

from rgdask.errors import InputError
from rgdask.information.series import Series, column_memory, rows_per_independent
from rgdask.mutual.effects import less_means
from rgdask.mutual.estimate import FEWEST_ROWS, Rows
from rgdask.mutual.groups import Group, whitening
from rgdask.numerics import evenly

_MOST_JUDGED = 32  # features of a group
_HARMLESS = 0.13  # by so much may thinned rows still raise the variance of a correlation
_FEWEST_RUNS = 40  # of rows that are alike, for those to be repeated measures and not a few classes


class TooSlowError(InputError):
    """A series holds too few independent rows."""


def rows_of(x: Group, y: Group, given: Group, series: Series, seed: int) -> Rows:
    rows = Rows(n := x.rows, seed)
    if not series:
        return rows
    whole = [own.features[evenly(len(own.features), _MOST_JUDGED)] for own in (x, y)]
    # What follows a design, such as labels in blocks or by turns, is no memory of its own.
    sides = [_within_classes(own, given.labels) for own in whole]
    if given.numbers and len(given) < n / 10 and not (x.has_labels or y.has_labels):  # nor is a slow cause's
        causes = whitening(given.numbers.features) @ given.numbers.features
        sides = [own - (own @ causes.T / n) @ causes for own in sides]
    if not (x.numbers and y.numbers):
        at = int(bool(y.numbers))
        sides[at] = _within_classes(sides[at], (y, x)[at])
    memory = min(max(map(column_memory, side)) for side in sides)
    products = shared_autocorrelation(*sides)
    inflation, most = 1 + 2 * products.sum(), n // FEWEST_ROWS
    reach = max(0.0, float(2 * products @ np.arange(1, len(products) + 1) / max(inflation, 1)))
    if memory > 1 and not (x.numbers and y.numbers):  # the means of long blocks hold a part of the memory too
        products = shared_autocorrelation(*whole)
    faint = next((step for step in range(1, most) if 2 * products[step - 1 :: step].sum() <= _HARMLESS), most)
    if series == "auto" and x.numbers and y.numbers:
        is_series = rows_per_independent(np.vstack(sides)) > 1 if memory > 1 else reach < n / _FEWEST_RUNS
        if not is_series:
            return replace(rows, reach=reach if reach < n / _FEWEST_RUNS else 0)
    # In a short series the tail of the autocorrelation is mostly noise, so a refusal goes by its head.
    if memory > 1 and min(max(column_memory(own, 0.5) for own in side) for side in sides) > most:
        raise TooSlowError(
            f"neighbouring rows are dependent, as in a slow series: about {memory:,} rows make one independent row, "
            f"which leaves {n // memory} of the {FEWEST_ROWS} that are needed. Use a longer series, or one whose "
            "slow drift is filtered out. If the rows are independent and only ordered, pass series=False"
        )
    spacing = min(max(memory, faint), most)
    return replace(rows, spacing=spacing, reach=max(reach, (min(memory, most) - 1) / 3))


def _within_classes(features: np.ndarray, labels: Group) -> np.ndarray:
    if not labels or (classes := labels.classes) is None or classes.max() >= labels.rows // 5:
        return features
    return less_means(features, [classes]).round(9)


def shared_autocorrelation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The product of two groups' mean autocorrelations, from lag 1 for as long as it stands out from noise.

    By Bartlett's formula, 1 plus twice its sum is the factor by which memory raises the variance of their correlations.
    """
    n = a.shape[1]
    size, products = fft.next_fast_len(2 * n, real=True), np.ones(n)
    for side in (a, b):
        covariance = fft.irfft(np.square(np.abs(fft.rfft(side.astype(np.float32), size))).mean(axis=0), size)[:n]
        products *= covariance / (covariance[0] or 1)
    end = 1
    while 4 * end <= n and products[end : 2 * end + 2].mean() > 3 / n:
        end = 2 * end + 2
    return products[1:end]
