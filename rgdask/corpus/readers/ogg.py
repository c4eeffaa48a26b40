"""The streams of an Ogg file, which is a row of pages. Joined files and radio recordings hold a chain of them."""

import zlib
from collections.abc import Iterator
from typing import IO

from rgdask.corpus.readers.decoders import Stream
from rgdask.corpus.readers.excerpts import bytes_at, size_of
from rgdask.corpus.readers.tags import after_tags

_HEAD, _LONGEST_PAGE = 27, 2**16
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def link(file: IO[bytes], start: int, stop: int) -> Stream:
    """libsndfile has Vorbis and Opus, and not FLAC in Ogg."""
    return Stream(start, stop, "ogg" if bytes_at(file, start + _HEAD + 1, 5) == b"\x7fFLAC" else None)


def links(file: IO[bytes], start: int) -> Iterator[Stream]:
    """Each opens with one or more pages that are marked as first.

    The mark of a last page is not asked for, since some recorders never write it.
    """
    position, size, opening = start, size_of(file), True
    while (at := after_tags(file, position)) < size:
        head = bytes_at(file, at, _HEAD + 255)
        if not b"OggS".startswith(head[:4]) and b"OggS" not in bytes_at(file, at, 2 * _LONGEST_PAGE):
            break  # padding
        table_end = _HEAD + sum(head[_HEAD - 1 : _HEAD])
        page = bytes_at(file, at, table_end + sum(head[_HEAD:table_end]))
        if not _is_intact(page):  # decoders pass over such a page in silence
            raise ValueError(f"the file is truncated or damaged at byte {at:,}")
        is_first = bool(head[5] & 2)
        if is_first and not opening:
            yield link(file, start, position)
            start = at
        position, opening = at + len(page), is_first
    yield link(file, start, position)


def _is_intact(page: bytes) -> bool:
    """Ogg's checksum is zlib's with the bits in the other order, and without its inversions."""
    checksum = zlib.crc32((page[:22] + bytes(4) + page[26:]).translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return checksum.to_bytes(4).translate(_MIRRORED) == page[22:26]
