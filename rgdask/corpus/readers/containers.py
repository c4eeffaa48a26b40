"""Where the sounds in a file lie. Its first bytes say what it is, since suffixes are often wrong.

Decoders stop at a stated length or at the end of a first stream, and take a file that was cut for a shorter sound.
So the framing is walked here, and each decoder is given one whole stream.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import IO

from rgdask.corpus.readers import mp3, ogg, wav
from rgdask.corpus.readers.decoders import Stream
from rgdask.corpus.readers.excerpts import bytes_at, size_of
from rgdask.corpus.readers.tags import after_tags

_FLAC_START = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")  # the mark, and the head of the block that must come first
_SPHERE_AU_CAF = (b"NIST", b".snd", b"caff")  # speech corpora hold these under the suffix .wav
_BLOCK = 2**20


def first_stream(file: IO[bytes]) -> Stream:
    """Enough to learn the rate and the channels, from headers alone. Other streams may follow within it."""
    start, size = after_tags(file, 0), size_of(file)
    head = bytes_at(file, start, 512)
    if not head:
        raise ValueError("the file is empty" if start == size else "the file is truncated")
    if head.startswith(wav.MARKS):
        return next(wav.streams(file, start))
    if head.startswith(b"fLaC"):
        return Stream(start, size, "flac")
    if head.startswith(b"OggS"):
        return ogg.link(file, start, size)
    if head[4:8] == b"ftyp":
        _check_boxes(file, start)
        return Stream(start, size, "mov")
    if head.startswith(_SPHERE_AU_CAF):
        return Stream(start, size)
    if (frame := mp3.next_frame(file, start, start + _BLOCK)) is None:
        raise ValueError("it is not WAV, AIFF, FLAC, Ogg, MP3 or m4a")
    return Stream(frame, size, "mp3")


def streams_in(file: IO[bytes]) -> Iterator[Stream]:
    mark = bytes_at(file, start := after_tags(file, 0), 4)
    if mark == b"fLaC":
        yield from (Stream(low, high, "flac") for low, high in pairwise([*_flac_starts(file, start), size_of(file)]))
    elif mark == b"OggS":
        yield from ogg.links(file, start)
    else:
        for stream in wav.streams(file, start) if mark in wav.MARKS else [first_stream(file)]:
            yield from mp3.streams(file, stream.start, stream.stop) if stream.demuxer == "mp3" else [stream]


def _flac_starts(file: IO[bytes], start: int) -> Iterator[int]:
    for position in range(start, size_of(file), _BLOCK):
        yield from (position + found.start() for found in _FLAC_START.finditer(bytes_at(file, position, _BLOCK + 7)))


def _check_boxes(file: IO[bytes], position: int) -> None:
    """An m4a file is a row of boxes, one of which is its index."""
    size, names = size_of(file), []
    while position + 8 <= size and (head := bytes_at(file, position, 16))[4:8].isalnum():
        length = int.from_bytes(head[:4])
        length = int.from_bytes(head[8:]) if length == 1 else length or size - position
        position += max(length, 8)
        names.append(head[4:8])
    if position > size or b"moov" not in names:
        raise ValueError("the file is truncated")
    if names.count(b"ftyp") > 1:
        raise ValueError("it joins several m4a files. Save each as a file")
