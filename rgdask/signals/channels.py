"""Mixing a recording's channels into one, without letting channels in opposite phase cancel."""

import numpy as np

_FEWEST_SAMPLES = 1000
_OPPOSED, _MIRRORED = -0.3, -0.8


def channel_products(samples: np.ndarray) -> np.ndarray:
    """The scatter of (time, channel) samples, and that of their differences. Those of several stretches add up."""
    complete = np.isfinite(samples).all(axis=1)
    values = np.asarray(samples if complete.all() else samples[complete], np.float64)
    if len(values) < _FEWEST_SAMPLES:
        return np.zeros((2, samples.shape[1], samples.shape[1]))
    return np.array([part.T @ part for part in (values - values.mean(axis=0), np.diff(values, axis=0))])


def polarities(products: np.ndarray) -> np.ndarray:
    """1 for each channel, or -1 where it opposes the loudest. The first keeps its sign."""
    loudest = np.argmax(products[0].diagonal())
    powers = products.diagonal(axis1=1, axis2=2)
    # Rumble and hum dominate the values, and hiss their differences, so both have a say.
    low, high = products[:, loudest] / (np.sqrt(powers * powers[:, [loudest]]) + 1e-300)
    signs = np.where((high < _MIRRORED) | ((low < _OPPOSED) & (high < -_OPPOSED)), -1, 1)
    return signs * signs[0]


def mixed(samples: np.ndarray, signs: np.ndarray) -> np.ndarray:
    return (samples * signs).mean(axis=-1, dtype=np.float64)
