"""What keeps numbers fast and reproducible: compiled kernels and keyed random streams."""

import hashlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike

LN2 = float(np.log(2))


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile serially and without the GIL; Dask brings the parallelism.

    A kernel may call kernels of its own file only: numba's cache does not notice changes elsewhere.
    """

    def compile_lazily(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(nogil=True, cache=True, error_model="numpy", **options)(function)
        except RuntimeError:  # a read-only install without a writable home has nowhere to cache
            return numba.njit(nogil=True, error_model="numpy", **options)(function)

    return compile_lazily


def centred(x: np.ndarray, mean: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
    """(component, vector) values less their mean, laid out in memory as they were."""
    result = np.empty_like(x, dtype)
    if x.flags.f_contiguous and x.dtype in (np.float32, np.float64):
        _subtract_from_rows(x.T, mean, result.T)  # NumPy is slow on short rows
    else:
        np.subtract(x, mean[:, None], out=result, casting="same_kind")
    return result


@kernel()
def _subtract_from_rows(rows: np.ndarray, mean: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(rows)):
        for at in range(len(mean)):
            result[row, at] = rows[row, at] - mean[at]


@kernel()
def put_columns(x: np.ndarray, table: np.ndarray, rows: np.ndarray) -> None:
    """`table[rows, : len(x)] = x.T`, which NumPy takes several times as long for."""
    for column, row in enumerate(rows):
        for at in range(len(x)):
            table[row, at] = x[at, column]


def seed_of(*purpose: str | int) -> int:
    key = "/".join(map(str, purpose))
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=16).digest())


def stream(seed: int, *position: str | int) -> np.random.Generator:
    """Random numbers that depend on the seed and on what they are for, never on who draws them first."""
    return np.random.default_rng(seed_of(seed, *position))


def draw(total: int, count: int, seed: int, *position: str | int) -> np.ndarray:
    """Up to `count` distinct indices below `total`, in order."""
    if count >= total:
        return np.arange(total)
    return np.sort(stream(seed, *position).choice(total, count, replace=False, shuffle=False))


def evenly(total: int, most: int) -> np.ndarray:
    """Up to `most` indices below `total`, evenly spaced from the first to the last."""
    return np.unique(np.linspace(0, total - 1, most).round().astype(int))
