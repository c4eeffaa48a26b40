"""How finely values were stored, read from the values themselves: a cast to float64 does not hide it."""

from dataclasses import dataclass

import numpy as np

from rgdask.signals.dither import lattice_step

_PROBED_VECTORS = 1024
_SINGLE, _DOUBLE = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)
_MOST_ROUNDING = 0.02  # of a column's deviation. Coarser levels, as of counts and flags, are exact values


@dataclass(frozen=True)
class Precision:
    """By column. The precisions of parts merge to the finest."""

    relative: np.ndarray  # the spacing of the floating-point numbers, as a share of the value
    step: np.ndarray  # of the lattice that the values lie on; 0 for none, and inf where too few values differ to tell

    @classmethod
    def double(cls, d: int) -> "Precision":
        return cls(np.full(d, _DOUBLE), np.zeros(d))

    @classmethod
    def of(cls, rows: np.ndarray) -> "Precision":
        """From a (sample, component) array, which may have missing values."""
        few = rows[:: len(rows) // _PROBED_VECTORS + 1].T.astype(np.float64, order="C")
        few[~np.isfinite(few)] = 0
        mantissa = np.bitwise_or.reduce(few.view(np.int64), axis=1) | 2**52
        steps = np.array([lattice_step(column) for column in few])
        varied = np.count_nonzero(np.diff(np.sort(few)), axis=1) >= 16
        return cls((mantissa & -mantissa) / 2**52, np.where(varied & np.isinf(steps), 0, steps))

    def __add__(self, other: "Precision") -> "Precision":
        return Precision(np.minimum(self.relative, other.relative), np.minimum(self.step, other.step))

    def scaled(self, gain: float) -> "Precision":
        return Precision(self.relative, self.step * gain)

    def constant(self, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """Which columns vary in their last bit at most."""
        return deviation <= np.where(self.relative == _SINGLE, _SINGLE, 4 * _DOUBLE) * np.abs(mean)

    def noise(self, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """A bound on the deviation that rounding alone gives each column, when stored and in a sum over all columns."""
        size = np.hypot(mean, deviation)
        stored = np.maximum(self.relative * size / 2, 0.4 * np.where(np.isfinite(self.step), self.step, 0))
        arithmetic = np.where(self.relative >= _SINGLE, _SINGLE, _DOUBLE)
        # The sum may have been taken over a larger offset than is left, such as the reference that it removed.
        summed = arithmetic * np.sqrt(len(mean)) * (size / 2 + 32 * deviation)
        return np.minimum(stored + summed, _MOST_ROUNDING * deviation)
