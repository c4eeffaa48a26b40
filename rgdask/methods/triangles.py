"""Products with a triangular matrix. SciPy's own wrapper holds the GIL, and Dask's threads would take turns."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


@cache
def _trmm(letter: str) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_blas", f"{letter}trmm")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 11)(address)


def multiply_in_place(upper: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`upper @ x`, for a C-ordered triangle and contiguous values, both float32 or both float64."""
    assert upper.flags.c_contiguous and x.flags.forc and upper.dtype == x.dtype and upper.shape == (len(x), len(x))
    # BLAS reads in Fortran's order, and so sees the triangle turned, and `x` too if that is in C's.
    side, turned, shape = (b"L", b"T", x.shape) if x.flags.f_contiguous else (b"R", b"N", x.shape[::-1])
    rows, columns, d = (ctypes.byref(ctypes.c_int(own)) for own in (*shape, len(x)))
    one, letter = np.ones(1, x.dtype), {"float32": "s", "float64": "d"}[x.dtype.name]
    _trmm(letter)(side, b"L", turned, b"N", rows, columns, one.ctypes.data, upper.ctypes.data, d, x.ctypes.data, rows)
    return x
