"""The auditory bandpass filter for sounds."""

from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import fft

from rgdask.errors import InputError
from rgdask.filters.base import Filter
from rgdask.settings import Positive

_TIME_CONSTANTS = 30  # by then the envelope is 2e-9 of its peak
DEFAULT_LAG_COUNT = 22


class Gammatone(Filter):
    frequency: Annotated[Positive, Field(ge=10)] = 3078.0

    suits = ("sounds",)

    def apply(self, values: np.ndarray, rate: int) -> np.ndarray:
        return gammatone(values[:, 0], self.frequency, rate)[:, None]

    def margins(self, rate: int) -> tuple[int, int]:
        return self.startup(rate), 0

    def startup(self, rate: int) -> int:
        return len(impulse_response(self.frequency, rate)) - 1

    def check(self, rate: int) -> None:
        if self.frequency >= rate / 2:
            raise InputError(
                f"filter.frequency: {self.frequency:g} Hz is at or above the Nyquist frequency of sounds at {rate} Hz. "
                f"Choose one below {rate / 2:g}"
            )

    def describe(self) -> str:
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
        return carrier_zeros(self.frequency, rate)


@lru_cache(maxsize=4)
def impulse_response(frequency: float, rate: float) -> np.ndarray:
    """A 4th-order gammatone of bandwidth 1.019 ERB with unit gain at its centre.

    As an FIR as long as its bandwidth asks for, it is stable at any frequency and seamless across tiles.
    """
    decay = 2 * np.pi * 1.019 * 24.7 * (4.37 * frequency / 1000 + 1) / rate
    steps = np.arange(int(np.ceil(_TIME_CONSTANTS / decay)), dtype=float)
    carrier = np.exp(2j * np.pi * frequency / rate * steps)
    taps = steps**3 * np.exp(-decay * steps) * carrier.real
    return taps / abs(np.sum(taps * carrier))


def gammatone(sound: np.ndarray, frequency: float, rate: float) -> np.ndarray:
    """The causal response; its first len(impulse_response) - 1 samples are start-up."""
    from scipy.signal import oaconvolve  # half a second that image studies need not wait for

    return oaconvolve(sound, impulse_response(frequency, rate))[: len(sound)]


def carrier_zeros(frequency: float, rate: float) -> list[int]:
    """The lags at which the carrier is uncorrelated with itself, so that raw MI shows the envelope."""
    lags = np.round((2 * np.arange(DEFAULT_LAG_COUNT) + 1) * rate / (4 * frequency))
    return sorted({max(1, int(lag)) for lag in lags})
