"""Seeded signals for the tests, and ways to save and compare them."""

from pathlib import Path

import numpy as np
import soundfile
from PIL import Image
from scipy import ndimage


def picture(seed=0, rows=128, columns=160):
    """An 8-bit texture whose contrast varies from place to place, as a photograph's does."""
    rng = np.random.default_rng(seed)
    contrast = ndimage.gaussian_filter(rng.normal(size=(rows, columns)), 4)
    texture = ndimage.gaussian_filter(rng.normal(size=(rows, columns)), 0.8) * np.exp(7 * contrast)
    return np.clip(120 + 40 * texture, 1, 255).astype(np.uint8)


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, format="PNG")
    return path


def pictures(folder, count=3, **shape):
    for seed in range(count):
        save(folder / f"{seed}.png", picture(seed, **shape))
    return folder


def modulated_noise(seed=0, seconds=2.0, rate=44_100):
    rng, n = np.random.default_rng(seed), int(seconds * rate)
    slow = ndimage.gaussian_filter1d(rng.normal(size=n // 50 + 1), 3)
    return 0.02 * rng.normal(size=n) * np.exp(2 * np.interp(np.arange(n) / 50, np.arange(len(slow)), slow))


def record(path, samples, rate=44_100, subtype="FLOAT"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, subtype)
    return path


def spherical_t(rng, n, d, nu=5):
    return rng.normal(size=(n, d)) / np.sqrt(rng.chisquare(nu, (n, 1)) / nu)


def assert_same_numbers(first, second):
    """Bit for bit, in every group but the one that records times."""
    assert set(first.groups) == set(second.groups)
    for group in set(first.groups) - {"/", "/run"}:
        assert first[group].to_dataset().equals(second[group].to_dataset()), group
