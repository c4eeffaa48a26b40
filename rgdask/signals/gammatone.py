"""The auditory bandpass filter for sounds."""

from functools import lru_cache

import numpy as np
from scipy import fft

_TIME_CONSTANTS = 30  # by then the envelope is 2e-9 of its peak
DEFAULT_LAG_COUNT = 22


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


def power_gain(frequency: float, rate: float) -> np.ndarray:
    taps = impulse_response(frequency, rate)
    return np.abs(fft.rfft(taps, 8 * len(taps))) ** 2


@lru_cache(maxsize=16)
def share_above(limit: float, frequency: float, rate: float) -> float:
    """How much of the filter's power lies above `limit` Hz."""
    power = power_gain(frequency, rate)
    return float(power[np.linspace(0, rate / 2, len(power)) > limit].sum() / power.sum())


def carrier_zeros(frequency: float, rate: float) -> list[int]:
    """The lags at which the carrier is uncorrelated with itself, so that raw MI shows the envelope."""
    lags = np.round((2 * np.arange(DEFAULT_LAG_COUNT) + 1) * rate / (4 * frequency))
    return sorted({max(1, int(lag)) for lag in lags})
