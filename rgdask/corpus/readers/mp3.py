"""The streams of an MP3 file, which is a row of frames with no end mark and often no length."""

import re
from collections.abc import Iterator
from functools import cache
from typing import IO

from rgdask.corpus.readers.decoders import Stream
from rgdask.corpus.readers.excerpts import bytes_at
from rgdask.corpus.readers.tags import after_tags

_SYNC = re.compile(rb"\xff(?=[\xe2-\xfd])")
_RATES = {3: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8_000)}  # by version
_LAYER_3_KILOBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_LAYER_2_KILOBITS = (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384)
_LOW_RATE_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_HEAD = 54  # bytes of a frame, enough to hold an index's count
_BLOCK = 2**16


def streams(file: IO[bytes], start: int, stop: int) -> Iterator[Stream]:
    """Each run of frames. A tag or an index marks where another file was joined on."""
    while True:
        stated = _stated_frames(head := bytes_at(file, start, _HEAD))
        end, frames = _run(file, start + _length(head), stop)
        # Encoders differ on whether the index counts itself, so one frame may lack, unless a part of it is there.
        if stated and frames + (not bytes_at(file, end, 1).startswith(b"\xff") or _is_index(file, end)) < stated:
            raise ValueError(f"the file is truncated or damaged: it holds {frames:,} of {stated:,} frames")
        outgrown = stated is not None and frames > stated + 1
        yield Stream(start + _length(head) if outgrown else start, end, "mp3")
        gap = after_tags(file, end)
        if (following := next_frame(file, gap, stop)) is None:
            return
        if bytes_at(file, gap, min(following - gap, _BLOCK)).strip(b"\0"):
            raise ValueError(f"the file is damaged at byte {gap:,}")
        start = following


def next_frame(file: IO[bytes], start: int, stop: int) -> int | None:
    """Where frames next follow one another, as a stray sync word does not."""
    for block in range(start, stop, _BLOCK):
        for found in _SYNC.finditer(bytes_at(file, block, _BLOCK + 1)):
            position = block + found.start()
            for _ in range(3):
                if not (length := _length(bytes_at(file, position, 3))):
                    break
                position += length
            else:
                return block + found.start()
    return None


def _run(file: IO[bytes], position: int, stop: int) -> tuple[int, int]:
    """Where the whole frames of sound from here on end, and how many they are."""
    frames = 0
    while True:
        head = bytes_at(file, position, _HEAD)
        length = _length(head)
        if not length or position + length > stop or _stated_frames(head) is not None:
            return position, frames
        position, frames = position + length, frames + 1


def _is_index(file: IO[bytes], position: int) -> bool:
    return _stated_frames(bytes_at(file, position, _HEAD)) is not None


def _length(head: bytes) -> int:
    """Of the frame that starts so, or 0 if none does."""
    return _length_from(head[1], head[2]) if len(head) >= 3 and head[0] == 0xFF and head[1] >= 0xE0 else 0


@cache
def _length_from(second: int, third: int) -> int:
    version, layer = second >> 3 & 3, 4 - (second >> 1 & 3)
    speed, rate, padding = third >> 4, third >> 2 & 3, third >> 1 & 1
    if version not in _RATES or layer not in (2, 3) or speed in (0, 15) or rate == 3:
        return 0
    kilobits = _LOW_RATE_KILOBITS if version < 3 else _LAYER_3_KILOBITS if layer == 3 else _LAYER_2_KILOBITS
    samples = 576 if version < 3 and layer == 3 else 1152
    return samples * kilobits[speed - 1] * 125 // _RATES[version][rate] + padding


def _stated_frames(head: bytes) -> int | None:
    """What an index frame counts, with 0 if it does not say. None for a frame of sound."""
    if head[36:40] == b"VBRI":
        return int.from_bytes(head[50:54])
    for at in (13, 21, 36):  # it follows the side information, which has one of three sizes
        if head[at : at + 4] in (b"Xing", b"Info"):
            return int.from_bytes(head[at + 8 : at + 12]) if int.from_bytes(head[at + 4 : at + 8]) & 1 else 0
    return None
