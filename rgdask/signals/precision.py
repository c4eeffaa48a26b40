"""How finely values were stored, read from the values themselves: a cast or a change of units does not hide it."""

from dataclasses import dataclass

import numpy as np

from rgdask.numerics import kernel

_PROBED_VECTORS = 2048
_PROBED_GAPS = 16
_SINGLE, _DOUBLE = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)
MOST_ROUNDING = 0.02  # of a column's deviation. Coarser levels, as of counts and flags, are exact values


@dataclass(frozen=True)
class Precision:
    """By column. The precisions of parts merge to the finest."""

    relative: np.ndarray  # the spacing of the floating-point numbers, as a share of the value
    step: np.ndarray  # of the lattice that the values lie on; 0 for none, and inf where too few values differ to tell

    @classmethod
    def double(cls, d: int) -> "Precision":
        return cls(np.full(d, _DOUBLE), np.zeros(d))

    @classmethod
    def single(cls, d: int) -> "Precision":
        return cls(np.full(d, _SINGLE), np.zeros(d))

    @classmethod
    def of(cls, rows: np.ndarray) -> "Precision":
        """From a (sample, component) array, which may have missing values."""
        few = rows[:: len(rows) // _PROBED_VECTORS + 1].T.astype(np.float64, order="C")
        few[~np.isfinite(few)] = 0
        mantissa = np.bitwise_or.reduce(few.view(np.int64), axis=1) | 2**52
        relative = (mantissa & -mantissa) / 2**52
        steps = [
            _step(np.unique(own), _SINGLE if size == _SINGLE else _DOUBLE)
            for own, size in zip(few, relative, strict=True)
        ]
        return cls(relative, np.array(steps))

    def __add__(self, other: "Precision") -> "Precision":
        return Precision(np.minimum(self.relative, other.relative), np.minimum(self.step, other.step))

    def constant(self, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """Which columns vary in their last bit at most."""
        return deviation <= np.where(self.relative == _SINGLE, _SINGLE, 4 * _DOUBLE) * np.abs(mean)

    def noise(self, mean: np.ndarray, deviation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on the deviation that rounding gives each column: in a sum over all columns, and when stored."""
        size, step = np.hypot(mean, deviation), np.where(np.isfinite(self.step), self.step, 0)
        arithmetic = np.where((self.relative >= _SINGLE) | (step > 0), _SINGLE, _DOUBLE)
        # A sum may have been taken over a larger offset than is left, which then shows as a fine lattice.
        summed = np.sqrt(len(mean)) * (arithmetic * (size / 2 + 32 * deviation) + 2 * step * (step < 1e-4 * deviation))
        stored = np.maximum(self.relative * size / 2, 0.45 * step)
        return np.minimum(summed, MOST_ROUNDING * deviation), np.minimum(stored, MOST_ROUNDING * deviation)


def _step(levels: np.ndarray, precision: float) -> float:
    """The common divisor of the closest levels' gaps. That of floats and of significant digits grows outwards."""
    gaps = np.diff(levels)
    if len(gaps) < 4 * _PROBED_GAPS:
        return np.inf
    error, outer = 4 * precision * np.abs(levels).max(), max(len(gaps) // 16, _PROBED_GAPS)
    step = max(_divisor(np.sort(part)[:_PROBED_GAPS], error) for part in (gaps, gaps[:outer], gaps[-outer:]))
    return _decimal_step(levels) if step == 0 and precision == _SINGLE else step


def _decimal_step(levels: np.ndarray) -> float:
    """Return the last decimal of values that were rounded and then cast to float32, which blurs their gaps; or 0."""
    few = levels[:: len(levels) // (4 * _PROBED_GAPS)]
    steps = 10.0 ** -np.arange(1, 7)[:, None]
    are_multiples = ((np.round(few / steps) * steps).astype(np.float32) == few).all(axis=1)
    is_coarser_than_float32 = steps[:, 0] > 2 * _SINGLE * np.median(np.abs(few))
    return float(steps[are_multiples & is_coarser_than_float32].max(initial=0))


@kernel()
def _divisor(gaps: np.ndarray, error: float) -> float:
    """What most pairs of these gaps are whole multiples of, to within their error; or 0. By continued fractions."""
    divisors = np.zeros(len(gaps) // 2)
    for pair in range(len(divisors)):
        large = gaps[pair + len(divisors)]
        whole, rest, parts, earlier_parts = large, gaps[pair], 1.0, 0.0
        while parts <= np.sqrt(large / error) / 8:  # with any more, some fraction would fit by chance
            if rest <= 2 * error * parts:
                divisors[pair] = large / parts
                break
            whole, rest, parts, earlier_parts = rest, whole % rest, whole // rest * parts + earlier_parts, parts
    return np.sort(divisors)[len(divisors) // 3]
