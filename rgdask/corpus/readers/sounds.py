"""Sound files, streamed: as one channel at the corpus's rate, or with a column to each channel."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from rgdask.corpus.readers.base import BAND_VALUES, Header, Reader
from rgdask.signals.channels import channel_products, mixed, polarities
from rgdask.signals.levels import clipped_count, extremes, finest_change, quantisation_step
from rgdask.signals.masks import flat_mask
from rgdask.storage.reading import opened

_SILENCE_SECONDS = 0.01
_LOSSY = ("VORBIS", "OPUS", "MPEG", "ADPCM", "GSM")
_UNKNOWN_LENGTH = 0x7FFF0000  # recorders that stream put a huge number here


@contextmanager
def _sound(url: str) -> Iterator[Any]:
    import soundfile

    try:
        with opened(url) as file, soundfile.SoundFile(file) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise ValueError(error.error_string) from None


def _probe_channels(url: str) -> list[Header]:
    with _sound(url) as sound:
        # libsndfile takes a file that was cut short for a shorter sound, and says so only in its log.
        log = sound.extra_info
        claim = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", log)
        cut_short = claim and int(claim[2]) + 1 < int(claim[1]) < _UNKNOWN_LENGTH
        if cut_short or ("lacks an end-of-stream" in log and "Junk after" in log) or sound.frames > 2**60:
            raise ValueError("the file is truncated")
        wide, lossy = sound.subtype in ("PCM_32", "DOUBLE"), any(name in sound.subtype for name in _LOSSY)
        return [
            Header(sound.frames, sound.channels, wide, lossy=lossy, rate=sound.samplerate, own_rate=sound.samplerate)
        ]


def _bands(sound: Any) -> Iterator[np.ndarray]:
    read = 0
    while len(band := sound.read(BAND_VALUES // sound.channels, always_2d=True)):
        read += len(band)
        yield band
    if read < 0.99 * sound.frames - 2304:  # an MP3's stated length may be an estimate
        raise ValueError(f"the file is truncated: {read:,} of {sound.frames:,} samples")


def _scan(url: str, header: Header) -> Header:
    """What mixing the channels and resampling would hide."""
    products, changes, ends, values = [], [], [], 0
    for band in _read_channels(url, header):
        products.append(channel_products(band))
        changes.append(finest_change(band))
        ends.append([extremes(channel) for channel in band.T])
        values += band.size
    if not values:
        raise ValueError("the file is empty")
    finest, extents = np.transpose(changes)
    clipped = sum(clipped_count(channel).sum() for channel in np.swapaxes(ends, 0, 1))
    signs = polarities(np.sum(products, axis=0)).tolist()
    return replace(header, step=quantisation_step(finest.min(), extents.max()), clipped=clipped / values, signs=signs)


def _read_channels(url: str, header: Header) -> Iterator[np.ndarray]:
    with _sound(url) as sound:
        yield from _bands(sound)


def _read_mono(url: str, header: Header) -> Iterator[np.ndarray]:
    with _sound(url) as sound:
        bands = (mixed(band, np.array(header.signs))[:, None] for band in _bands(sound))
        yield from resampled(bands, sound.samplerate, header.rate)


def shortest_silence(rate: int) -> int:
    """How many equal samples in a row are digital silence."""
    return max(2, round(_SILENCE_SECONDS * rate))


def resampled(bands: Iterator[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    """Silent and missing stretches ride along as further channels, so that they come out as they went in."""
    if rate == new_rate:
        yield from bands
        return
    import soxr

    stream = soxr.ResampleStream(rate, new_rate, 3, dtype="float64", quality="VHQ")

    def convert(channels: np.ndarray, last: bool) -> np.ndarray:
        out = stream.resample_chunk(channels, last=last)
        return np.select([out[:, 2:] > 0.25, out[:, 1:2] > 0.5], [np.nan, 0], out[:, :1])

    for whole in bands:
        for band in np.array_split(whole, -(-new_rate // rate)):
            missing = ~np.isfinite(band)
            silent = flat_mask(band, shortest_silence(rate), 1)
            yield convert(np.hstack([np.where(missing, 0, band), silent, missing]), last=False)
    yield convert(np.empty((0, 3)), last=True)


def at_rate(header: Header, rate: int) -> Header:
    return replace(header, rows=round(header.rows * rate / header.rate), rate=rate)


_SUFFIXES = [
    ".wav",
    ".wave",
    ".rf64",
    ".w64",
    ".flac",
    ".ogg",
    ".oga",
    ".opus",
    ".mp3",
    ".aif",
    ".aiff",
    ".aifc",
]
MONO = dict.fromkeys(_SUFFIXES, Reader(lambda url: [replace(*_probe_channels(url), columns=1)], _read_mono, _scan))
CHANNELS = dict.fromkeys(_SUFFIXES, Reader(_probe_channels, _read_channels, _scan))
