"""The `sample` corpora of sounds and vectors, which are synthesised: no light package ships real ones."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from rgdask.corpus.readers.base import Header, Reader
from rgdask.corpus.readers.sounds import resampled
from rgdask.numerics import stream

_RATE, _SECONDS = 44_100, 5
_ROWS, _FEATURES = 50_000, 8


def _noise_under_an_envelope(name: str, header: Header) -> Iterator[np.ndarray]:
    rng, n = stream(0, name), _RATE * _SECONDS
    slow = ndimage.gaussian_filter1d(rng.normal(size=n // 100 + 1), 8)  # varies over some 20 ms
    depth = 0.5 + 0.2 * list(SOUNDS).index(name)
    envelope = np.exp(depth * np.interp(np.arange(n) / 100, np.arange(len(slow)), slow / slow.std()))
    yield from resampled(iter([0.01 * (envelope * rng.normal(size=n))[:, None]]), _RATE, header.rate)


def _mixed_student_t(name: str, header: Header) -> Iterator[np.ndarray]:
    rng = stream(0, name)
    spherical = rng.normal(size=(_ROWS, _FEATURES)) / np.sqrt(rng.chisquare(5, (_ROWS, 1)) / 5)
    yield spherical @ (np.eye(_FEATURES) + 0.3 * stream(0, "mixing").normal(size=(_FEATURES, _FEATURES)))


_NOISE = Reader(lambda name: [Header(_RATE * _SECONDS, 1, rate=_RATE, own_rate=_RATE)], _noise_under_an_envelope)
_STUDENT = Reader(lambda name: [Header(_ROWS, _FEATURES)], _mixed_student_t)
SOUNDS = {f"synthetic-noise-{index}": _NOISE for index in range(4)}
TABLES = {f"synthetic-student-t-{index}": _STUDENT for index in range(4)}
