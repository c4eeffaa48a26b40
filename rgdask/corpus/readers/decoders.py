"""Decoding one stream of sound, by libsndfile or by FFmpeg."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np

from rgdask.corpus.readers.base import STRIP_VALUES
from rgdask.corpus.readers.excerpts import Excerpt

_LOSSY_SUBTYPES = ("VORBIS", "OPUS", "MPEG", "ADPCM", "GSM", "G72")
_PLAIN_SUBTYPES = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_AAC_SLACK = 4096  # samples: its encoders' delay and padding, which a stated length may or may not count


@dataclass(frozen=True)
class Stream:
    """The bytes of a file that hold one sound."""

    start: int
    stop: int
    demuxer: Literal["flac", "mp3", "mov", "ogg"] | None = None  # FFmpeg's, or None for libsndfile
    unmeasured_from: int = 0  # where the samples start, if the header does not say how many there are
    head: bytes = b""  # a mended header, to be read in place of the file's


@dataclass(frozen=True)
class Sound:
    rate: int
    channels: int
    stated: int  # the length that the header gives, which may be a guess or 0
    lossy: bool
    wide: bool
    strips: Iterator[np.ndarray]  # of (time, channel), as shares of full scale


def decoded(file: IO[bytes], stream: Stream) -> AbstractContextManager[Sound]:
    return _by_ffmpeg(file, stream) if stream.demuxer else _by_libsndfile(file, stream)


def check_unchanged(before: tuple[int, int], after: tuple[int, int]) -> None:
    """Each is a rate and a number of channels."""
    if before != after:
        first, second = (f"{channels} channel(s) at {rate:,} Hz" for rate, channels in (before, after))
        raise ValueError(f"it joins streams that differ: {first}, then {second}. Save each as a file")


def _check_whole(length: int, stated: int, slack: int = 0) -> None:
    if length < stated - slack:
        raise ValueError(f"the file is truncated or damaged: it holds {length:,} of {stated:,} samples")


@contextmanager
def _by_libsndfile(file: IO[bytes], stream: Stream) -> Iterator[Sound]:
    import soundfile

    try:
        with soundfile.SoundFile(Excerpt(file, stream.start, stream.stop, stream.head)) as sound:
            plain = sound.subtype.startswith(_PLAIN_SUBTYPES)
            strips = (
                _bare_strips(file, stream, sound) if stream.unmeasured_from and plain else _libsndfile_strips(sound)
            )
            if stream.unmeasured_from and not plain and not sound.frames:
                raise ValueError("its header was never finished. Save it again from an audio editor")
            lossy = any(name in sound.subtype for name in _LOSSY_SUBTYPES)
            wide = sound.subtype in ("PCM_32", "DOUBLE")
            yield Sound(sound.samplerate, sound.channels, sound.frames, lossy, wide, strips)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"the file is truncated or damaged: {error.error_string}") from None


def _libsndfile_strips(sound: Any) -> Iterator[np.ndarray]:
    import soundfile

    length = 0
    try:
        while len(strip := sound.read(STRIP_VALUES // sound.channels, always_2d=True)):
            length += len(strip)
            yield strip
    except soundfile.LibsndfileError as error:
        raise ValueError(f"the file is damaged: {error.error_string}") from None
    _check_whole(length, sound.frames)


def _bare_strips(file: IO[bytes], stream: Stream, header: Any) -> Iterator[np.ndarray]:
    """All samples up to the stream's end. The header only says how they are encoded."""
    import soundfile

    endian = header.endian if header.endian != "FILE" else "BIG" if header.format == "AIFF" else "LITTLE"
    samples = Excerpt(file, stream.unmeasured_from, stream.stop)
    with soundfile.SoundFile(samples, "r", header.samplerate, header.channels, header.subtype, endian, "RAW") as sound:
        yield from _libsndfile_strips(sound)


@contextmanager
def _by_ffmpeg(file: IO[bytes], stream: Stream) -> Iterator[Sound]:
    import av

    # The format is named and no protocol is allowed, so nothing in a file can make FFmpeg open another.
    options = {"protocol_whitelist": "none"} | ({"enable_drefs": "0"} if stream.demuxer == "mov" else {})
    # Tags are often not UTF-8. PyAV 18 must be told to bear that, and later versions have no such option.
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
    excerpt = Excerpt(file, stream.start, stream.stop)
    try:
        container = av.open(excerpt, "r", stream.demuxer, container_options=options, **lenient)
    except av.FFmpegError as error:
        raise ValueError(f"the file is truncated or damaged: {error.strerror}") from None
    with container:
        track: Any = next(iter(container.streams.audio), None)
        codec = track and track.codec_context
        if not (codec and codec.rate and codec.channels):
            raise ValueError("it holds no sound that can be decoded")
        codec.options = {"err_detect": "crccheck+explode"} if codec.name == "flac" else {}
        stated = round((track.duration or 0) * track.time_base * codec.rate)
        lossy = not codec.name.startswith(("flac", "alac", "pcm"))
        yield Sound(codec.rate, codec.channels, stated, lossy, False, _measured_strips(track, stream, stated, lossy))


def _measured_strips(track: Any, stream: Stream, stated: int, lossy: bool) -> Iterator[np.ndarray]:
    if stream.demuxer == "mp3":  # whose frames were counted, and whose stated length is a guess
        yield from _ffmpeg_strips(track)
        return
    length, last = 0, np.empty(0)
    for strip in _ffmpeg_strips(track):
        if length:
            yield last
        length, last = length + len(strip), strip
    _check_whole(length, stated, _AAC_SLACK if lossy else 0)
    padding = length - stated if lossy and 0 < length - stated < _AAC_SLACK // 2 else 0  # which fills the last frame
    if len(last) > padding:
        yield last[: len(last) - padding]


def _ffmpeg_strips(track: Any) -> Iterator[np.ndarray]:
    import av

    codec = track.codec_context
    queue, form, rows = av.AudioFifo(), (codec.rate, codec.channels), STRIP_VALUES // codec.channels
    to_doubles = av.AudioResampler("dbl")  # interleaved, whatever the codec's own format

    def shares(count: int) -> np.ndarray:
        (doubles,) = to_doubles.resample(queue.read(count))
        return doubles.to_ndarray().reshape(count, -1)

    try:
        for frame in track.container.decode(track):
            check_unchanged(form, (frame.rate, frame.layout.nb_channels))
            frame.pts = None  # the queue would hold times against the count of samples
            queue.write(frame)
            while queue.samples >= rows:
                yield shares(rows)
    except av.FFmpegError as error:
        raise ValueError(f"the file is truncated or damaged: {error.strerror}") from None
    if queue.samples:
        yield shares(queue.samples)
