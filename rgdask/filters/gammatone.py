"""The auditory bandpass filter for sounds, alone or as a bank."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PlainValidator, TypeAdapter, model_validator
from scipy import fft

from rgdask.errors import InputError
from rgdask.filters.base import Filter
from rgdask.numerics import kernel
from rgdask.settings import MOST_BANDS, Count, Positive, Settings

_TIME_CONSTANTS = 30  # by then the envelope is 2e-9 of its peak
DEFAULT_LAG_COUNT = 22
_LAGS_OF_A_BANK = (0.25e-3, 1e-3, 4e-3, 16e-3)  # seconds
_EAR = 4.37e-3  # a bandwidth is proportional to 1 + this times the frequency

Hertz = Annotated[Positive, Field(ge=10)]


class ErbSpacing(Settings):
    low: Hertz = 100.0
    high: Hertz = 12000.0
    count: Annotated[Count, Field(ge=2, le=MOST_BANDS)] = 32


def _frequencies(value: Any) -> float | list[float]:
    if isinstance(value, Mapping):
        spacing = ErbSpacing(**value)
        if spacing.low >= spacing.high:
            raise ValueError("low should be below high")
        between = (np.geomspace(1 + _EAR * spacing.low, 1 + _EAR * spacing.high, spacing.count)[1:-1] - 1) / _EAR
        value = [spacing.low, *between.tolist(), spacing.high]
    listed = TypeAdapter(Annotated[list[Hertz], Field(min_length=1, max_length=MOST_BANDS)])
    several = sorted(set(listed.validate_python(value if isinstance(value, list | tuple) else [value])))
    return several if len(several) > 1 else several[0]


class Gammatone(Filter):
    frequency: Annotated[Any, PlainValidator(_frequencies)] = 3078.0  # a list makes it a bank

    suits = ("sounds",)

    @model_validator(mode="after")
    def _check_apart(self) -> Self:
        if len(self.bands(0)) < np.size(self.frequency):
            raise ValueError("filter.frequency: the channels should be at least 1 Hz apart")
        return self

    @property
    def _is_bank(self) -> bool:
        return isinstance(self.frequency, list)

    def bands(self, rate: int) -> dict[str, Filter]:
        return {f"{own:.0f}Hz": Channel(frequency=own) for own in self.frequency} if self._is_bank else {"": self}

    def apply(self, values: np.ndarray, rate: int) -> np.ndarray:
        return self.apply_bands(values, rate)[0]

    def apply_bands(self, values: np.ndarray, rate: int) -> np.ndarray:
        poles, gains = zip(*(_pole_and_gain(own, rate) for own in np.ravel(self.frequency).tolist()), strict=True)
        leads = [band.lead(rate) for band in self.bands(rate).values()]
        return _resonate(np.ascontiguousarray(values[:, 0], float), *map(np.array, (poles, gains, leads)))[..., None]

    def margins(self, rate: int) -> tuple[int, int]:
        return self.startup(rate), self.lead(rate)

    def startup(self, rate: int) -> int:
        return _length(self.frequency, rate) - 1 - self.lead(rate)

    def check(self, rate: int) -> None:
        if (highest := np.max(self.frequency)) >= rate / 2:
            raise InputError(
                f"filter.frequency: {highest:g} Hz is at or above the Nyquist frequency of sounds at {rate} Hz. "
                f"Choose one below {rate / 2:g}"
            )

    def describe(self) -> str:
        if self._is_bank:
            lowest, *_, highest = self.frequency
            return f"a bank of {len(self.frequency)} gammatone filters from {lowest:g} to {highest:g} Hz"
        return f"a gammatone filter at {self.frequency:g} Hz"

    def power_gain(self, rate: int) -> np.ndarray:
        taps = impulse_response(self.frequency, rate)
        return np.abs(fft.rfft(taps, 8 * len(taps))) ** 2

    def least_power_kept(self) -> float:
        return 0.005  # white noise keeps 0.7

    def pair_step(self, rate: int) -> int:
        """Some 12 to 24 pairs a cycle at most. Denser ones trace lines, and k-NN finds those."""
        return max(1, int(rate / self.frequency / 12))

    def default_lags(self, rate: int) -> list[int]:
        if self._is_bank:  # whose carriers have no zeros in common
            return sorted({max(1, round(seconds * rate)) for seconds in _LAGS_OF_A_BANK})
        return carrier_zeros(self.frequency, rate)


class Channel(Gammatone):
    """Of a bank. It is advanced so that a click's envelope peaks at the click, in every channel alike."""

    def coordinates(self) -> dict[str, float]:
        return {"frequency": self.frequency}

    def lead(self, rate: int) -> int:
        return round(3 / _decay(self.frequency, rate))

    def spoiled(self, rate: int) -> tuple[int, int, int]:
        return self.lead(rate), self.startup(rate), 0


def _decay(frequency: float, rate: float) -> float:
    """Of the envelope, per sample, for a bandwidth of 1.019 ERB."""
    return 2 * np.pi * 1.019 * 24.7 * (_EAR * frequency + 1) / rate


@lru_cache(maxsize=MOST_BANDS)
def _pole_and_gain(frequency: float, rate: float) -> tuple[complex, float]:
    """The impulse response is the real part of gain n³ poleⁿ, which has unit gain at its centre."""
    turn, steps = np.exp(2j * np.pi * frequency / rate), np.arange(_length(frequency, rate), dtype=float)
    pole = turn * np.exp(-_decay(frequency, rate))
    return pole, 1 / abs(np.sum((steps**3 * pole**steps).real * turn**steps))


def _length(frequency: float, rate: float) -> int:
    return int(np.ceil(_TIME_CONSTANTS / _decay(frequency, rate)))


def impulse_response(frequency: float, rate: float) -> np.ndarray:
    """A 4th-order gammatone, as far as it has any weight."""
    pole, gain = _pole_and_gain(frequency, rate)
    steps = np.arange(_length(frequency, rate), dtype=float)
    return gain * (steps**3 * pole**steps).real


@kernel(fastmath={"contract"})
def _resonate(sound: np.ndarray, poles: np.ndarray, gains: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Four one-pole filters in a row, which are stable at any frequency. Channels go side by side, as vector code.

    Stage k responds with C(n + k - 1, k - 1) poleⁿ, and n³ is a sum of those four polynomials.
    """
    responses, stretch = np.empty((len(poles), len(sound))), np.empty((256, len(poles)))
    cosine, sine, state = poles.real.copy(), poles.imag.copy(), np.zeros((8, len(poles)))
    r1, r2, r3, r4, i1, i2, i3, i4 = state[0], state[1], state[2], state[3], state[4], state[5], state[6], state[7]
    for start in range(0, len(sound) + leads.max(), len(stretch)):
        for step in range(len(stretch)):
            # In silence the states would decay to subnormal numbers, which are a hundred times slower.
            value, out = (sound[start + step] if start + step < len(sound) else 0.0) + 1e-100, stretch[step]
            for at in range(len(poles)):
                c, s = cosine[at], sine[at]
                a, ai = value + c * r1[at] - s * i1[at], c * i1[at] + s * r1[at]
                b, bi = a + c * r2[at] - s * i2[at], ai + c * i2[at] + s * r2[at]
                d, di = b + c * r3[at] - s * i3[at], bi + c * i3[at] + s * r3[at]
                e, ei = d + c * r4[at] - s * i4[at], di + c * i4[at] + s * r4[at]
                r1[at], r2[at], r3[at], r4[at], i1[at], i2[at], i3[at], i4[at] = a, b, d, e, ai, bi, di, ei
                out[at] = 6 * e - 12 * d + 7 * b - a
        for at in range(len(poles)):
            first = start - leads[at]
            for step in range(max(0, -first), min(len(stretch), len(sound) - first)):
                responses[at, first + step] = gains[at] * stretch[step, at]
    return responses


def carrier_zeros(frequency: float, rate: float) -> list[int]:
    """The lags at which the carrier is uncorrelated with itself, so that raw MI shows the envelope."""
    lags = np.round((2 * np.arange(DEFAULT_LAG_COUNT) + 1) * rate / (4 * frequency))
    return sorted({max(1, int(lag)) for lag in lags})
