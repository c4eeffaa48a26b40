"""Sound files, streamed: as one channel at the corpus's rate, or with a column to each channel."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np

from rgdask.corpus.limits import check_claim
from rgdask.corpus.readers.base import Header, Reader
from rgdask.corpus.readers.containers import first_stream, streams_in
from rgdask.corpus.readers.decoders import Sound, check_unchanged, decoded
from rgdask.corpus.readers.excerpts import size_of
from rgdask.signals.channels import channel_products, mixed, polarities
from rgdask.signals.levels import clipped_count, extremes, finest_change, quantisation_step
from rgdask.signals.masks import flat_mask, shortest_silence
from rgdask.storage.reading import opened

_MOST_VALUES_PER_BYTE = 1000  # only digital silence packs tighter


def _probe(mono: bool, url: str) -> list[Header]:
    with opened(url) as file, decoded(file, first_stream(file)) as sound:
        size = size_of(file)
        believable = 0 < sound.stated * sound.channels <= size * _MOST_VALUES_PER_BYTE
        rows = sound.stated if believable else max(1, size // sound.channels)
        check_claim(rows, sound.channels, sound.rate)
        columns = 1 if mono else sound.channels
        return [Header(rows, columns, sound.wide, lossy=sound.lossy, rate=sound.rate, own_rate=sound.rate)]


def _sounds(file: IO[bytes]) -> Iterator[Sound]:
    """Those that were joined end to end in the file. Most files hold one."""
    first = None
    for stream in streams_in(file):
        with decoded(file, stream) as sound:
            first = first or sound
            check_unchanged((first.rate, first.channels), (sound.rate, sound.channels))
            yield sound


def _scan(url: str, header: Header) -> Header:
    """The true length, and what mixing the channels and resampling would hide."""
    products, changes, ends, rows, values = [], [], [], 0, 0
    wide, lossy = header.wide, header.lossy
    with opened(url) as file:
        for sound in _sounds(file):
            wide, lossy = wide or sound.wide, lossy or sound.lossy
            for band in sound.bands:
                products.append(channel_products(band))
                changes.append(finest_change(band))
                ends.append([extremes(channel) for channel in band.T])
                rows, values = rows + len(band), values + band.size
                # FFmpeg does not tell 32 bits from 24, so the values must.
                wide = wide or not (lossy or _fits_float32(band))
    if not values:
        raise ValueError("the file is empty")
    finest, extents = np.transpose(changes)
    return replace(
        header,
        rows=rows,
        wide=wide,
        lossy=lossy,
        step=quantisation_step(finest.min(), extents.max()),
        clipped=sum(clipped_count(channel).sum() for channel in np.swapaxes(ends, 0, 1)) / values,
        signs=polarities(np.sum(products, axis=0)).tolist(),
    )


def _fits_float32(band: np.ndarray) -> bool:
    return bool(((band.astype(np.float32) == band) | np.isnan(band)).all())


def _read_channels(url: str, header: Header) -> Iterator[np.ndarray]:
    with opened(url) as file:
        for sound in _sounds(file):
            yield from sound.bands


def _read_mono(url: str, header: Header) -> Iterator[np.ndarray]:
    bands = (mixed(band, np.array(header.signs))[:, None] for band in _read_channels(url, header))
    yield from resampled(bands, header.own_rate, header.rate)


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


_SUFFIXES = [
    *(".wav", ".wave", ".rf64", ".w64", ".aif", ".aiff", ".aifc"),
    *(".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a"),
]
MONO = dict.fromkeys(_SUFFIXES, Reader(partial(_probe, True), _read_mono, _scan))
CHANNELS = dict.fromkeys(_SUFFIXES, Reader(partial(_probe, False), _read_channels, _scan))
