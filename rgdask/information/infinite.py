"""Finding continuous columns that determine one another, whose information is infinite."""

from collections.abc import Sequence

import numpy as np

from rgdask.errors import InputError, listed
from rgdask.numerics import evenly

_LONE_SHARE = 0.1  # of the values of a continuous column, at least so many occur only once
_GLANCE = 200  # vectors that rule out most pairs


def refuse_infinite(x: np.ndarray, names: Sequence[object] | None = None) -> None:
    """Raise an InputError if rows of (component, vector) `x` are copies, monotone maps or linear combinations."""
    if involved := _monotone_pair(x):
        relation, spare = "copies or monotone functions", 1
    else:
        relation, (involved, spare) = "linear combinations", linearly_dependent(x)
    if involved:
        raise InputError(
            f"columns {listed(index if names is None else names[index] for index in involved)} are {relation} of "
            f"one another, so their information is infinite. Drop {spare} of them"
        )


def monotone(values: np.ndarray) -> np.ndarray:
    """Whether the values never fall, or never rise, along the last axis."""
    earlier, later = values[..., :-1], values[..., 1:]
    return np.asarray((earlier <= later).all(axis=-1) | (earlier >= later).all(axis=-1))


def is_continuous(column: np.ndarray) -> bool:
    """In part at least, as after a ReLU. Discrete columns share only a finite amount."""
    return bool(np.sum(np.unique(column, return_counts=True)[1] == 1) >= max(10, _LONE_SHARE * len(column)))


def _monotone_pair(x: np.ndarray) -> list[int]:
    glance = x[:, evenly(x.shape[1], _GLANCE)]
    for source in range(len(x)):
        for image in np.flatnonzero(monotone(glance[:, np.argsort(glance[source])])).tolist():
            if image != source and is_continuous(x[image]) and _follows(x[image], x[source]):
                return sorted([source, image])
    return []


def _follows(image: np.ndarray, source: np.ndarray) -> bool:
    order = np.argsort(source)
    image, source = image[order], source[order]
    return bool(monotone(image) and not np.diff(image)[np.diff(source) == 0].any())


def linearly_dependent(x: np.ndarray) -> tuple[list[int], int]:
    """The components that take part, and how many of them are spare."""
    varying = np.flatnonzero(np.ptp(x, axis=1) > 0) if len(x) > 2 else np.arange(0)
    d = len(varying)
    if d < 3 or x.shape[1] <= d:
        return [], 0
    values = x[varying]
    middle = np.median(values[:, evenly(x.shape[1], _GLANCE)], axis=1, keepdims=True)
    centred = values - middle
    scale = np.array([[np.median(np.abs(row[row != 0]))] for row in centred])
    centred /= scale
    # Far vectors are drawn in, which keeps every relation: by themselves they would look like one.
    weights = 1 / np.maximum(np.abs(centred).max(axis=0) / 10, 1)
    centred = (centred - np.average(centred, axis=1, weights=weights**2, keepdims=True)) * weights
    variances, directions = np.linalg.eigh(np.corrcoef(centred))
    rounding = 1e-7 * np.sqrt(d)  # the least that a covariance resolves
    with np.errstate(over="ignore"):
        if np.array_equal(values, values.astype(np.float32)):
            rounding = np.finfo(np.float32).eps * (4 * np.sqrt(d) + np.median(np.abs(middle) / scale))
    null = directions[:, variances < rounding**2]
    involved = varying[np.linalg.norm(null, axis=1) > 1e-3].tolist()
    return (involved, null.shape[1]) if sum(is_continuous(x[index]) for index in involved) > 1 else ([], 0)
