"""Sound files, streamed: at the corpus's rate, mixed or with their channels; or as a table with a column to each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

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


def _probe(channels_as: str | None, url: str) -> list[Header]:
    with opened(url) as file, decoded(file, first_stream(file)) as sound:
        size = size_of(file)
        believable = 0 < sound.stated * sound.channels <= size * _MOST_VALUES_PER_BYTE
        rows = sound.stated if believable else max(1, size // sound.channels)
        check_claim(rows, sound.channels, sound.rate)
        header = Header(rows, 1, sound.wide, lossy=sound.lossy, rate=sound.rate, own_rate=sound.rate)
        kept: dict[str, Any] = {channels_as: sound.channels} if channels_as else {}
        return [replace(header, **kept)]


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
            for strip in sound.strips:
                products.append(channel_products(strip))
                changes.append(finest_change(strip))
                ends.append([extremes(channel) for channel in strip.T])
                rows, values = rows + len(strip), values + strip.size
                # FFmpeg does not tell 32 bits from 24, so the values must.
                wide = wide or not (lossy or _fits_float32(strip))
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


def _fits_float32(strip: np.ndarray) -> bool:
    return bool(((strip.astype(np.float32) == strip) | np.isnan(strip)).all())


def _read_channels(url: str, header: Header) -> Iterator[np.ndarray]:
    with opened(url) as file:
        for sound in _sounds(file):
            yield from sound.strips


def _read_mono(url: str, header: Header) -> Iterator[np.ndarray]:
    strips = (mixed(strip, np.array(header.signs))[:, None] for strip in _read_channels(url, header))
    yield from resampled(strips, header.own_rate, header.rate)


def _read_resampled(url: str, header: Header) -> Iterator[np.ndarray]:
    yield from resampled(_read_channels(url, header), header.own_rate, header.rate, header.channels)


def resampled(strips: Iterator[np.ndarray], rate: int, new_rate: int, count: int = 1) -> Iterator[np.ndarray]:
    """Silent and missing stretches ride along as further channels, so that they come out as they went in."""
    if rate == new_rate:
        yield from strips
        return
    import soxr

    stream = soxr.ResampleStream(rate, new_rate, 3 * count, dtype="float64", quality="VHQ")

    def convert(channels: np.ndarray, last: bool) -> np.ndarray:
        values, silent, missing = np.hsplit(stream.resample_chunk(channels, last=last), 3)
        return np.select([missing > 0.25, silent > 0.5], [np.nan, 0], values)

    for whole in strips:
        for strip in np.array_split(whole, -(-new_rate // rate)):
            missing = ~np.isfinite(strip)
            silent = flat_mask(strip, shortest_silence(rate), 1)
            yield convert(np.hstack([np.where(missing, 0, strip), silent, missing]), last=False)
    yield convert(np.empty((0, 3 * count)), last=True)


_SUFFIXES = [
    *(".wav", ".wave", ".rf64", ".w64", ".aif", ".aiff", ".aifc"),
    *(".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a"),
]
MONO = dict.fromkeys(_SUFFIXES, Reader(partial(_probe, None), _read_mono, _scan))
CHANNELS = dict.fromkeys(_SUFFIXES, Reader(partial(_probe, "channels"), _read_resampled, _scan))
COLUMNS = dict.fromkeys(_SUFFIXES, Reader(partial(_probe, "columns"), _read_channels, _scan))
