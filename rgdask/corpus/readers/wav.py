"""WAV, RF64, W64 and AIFF are rows of chunks. The stated size of the samples is held against what the file holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Literal

from rgdask.corpus.readers.decoders import Stream
from rgdask.corpus.readers.excerpts import bytes_at, size_of
from rgdask.corpus.readers.tags import after_tags

_MOST_PADDING = 2**16
_PLACEHOLDERS = (0x7F000000, 2**31, 2**32)  # a recorder that cannot seek back states a size near one of these
_MPEG_CODES = (0x50, 0x55)
_METADATA = (b"LIST", b"id3 ", b"ID3 ", b"cue ")


@dataclass(frozen=True)
class _Framing:
    order: Literal["little", "big"]
    first_chunk: int = 12
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counts_head: bool = False

    def chunk_at(self, file: IO[bytes], position: int) -> tuple[bytes, int, int]:
        """Its name, where its content starts, and the stated size of that."""
        head_bytes = self.name_bytes + self.size_bytes
        head = bytes_at(file, position, head_bytes)
        size = int.from_bytes(head[self.name_bytes :], self.order) - head_bytes * self.counts_head
        return head[:4], position + head_bytes, max(size, 0)

    def padding(self, size: int) -> int:
        return -size % self.alignment


_W64 = _Framing("little", first_chunk=40, name_bytes=16, size_bytes=8, alignment=8, counts_head=True)
_FRAMINGS = {
    **dict.fromkeys([b"RIFF", b"RF64"], _Framing("little")),
    **dict.fromkeys([b"RIFX", b"FORM"], _Framing("big")),
    b"riff": _W64,
}
MARKS = tuple(_FRAMINGS)


def streams(file: IO[bytes], start: int) -> Iterator[Stream]:
    """One, unless several files were joined. Each is found from headers alone."""
    file_size = size_of(file)
    while start < file_size:
        framing = _FRAMINGS[bytes_at(file, start, 4)]
        samples, size, is_mpeg = _samples(file, start, framing)
        end = samples + size
        stop = _after_metadata(file, end, framing.padding(size), framing) if end <= file_size else None
        unmeasured = stop is None and _is_placeholder(size)
        if unmeasured:
            end = file_size
        elif end > file_size + 1:  # some writers count a byte of padding that they leave out
            raise ValueError(f"the file is truncated: it holds {file_size - samples:,} of {size:,} bytes of sound")
        elif stop is None and end < file_size:
            raise ValueError(
                f"its header is stale: it states {size:,} bytes of sound, and {file_size - end:,} more follow. "
                "Mend the header, as `sox --ignore-length` does"
            )
        end, stop = min(end, file_size), stop or file_size
        if is_mpeg:
            yield Stream(samples, end, "mp3")
        elif framing is _W64:  # libsndfile would take its later chunks for sound, and cannot open one that was streamed
            yield Stream(start, end, head=_w64_head(bytes_at(file, start, samples - start), end - samples))
        else:
            yield Stream(start, stop, unmeasured_from=samples if unmeasured else 0)
        start = stop


def _is_placeholder(size: int) -> bool:
    return size == 0 or size >= 2**62 or any(abs(size - near) <= 2**16 for near in _PLACEHOLDERS)


def _w64_head(head: bytes, size: int) -> bytes:
    """All that precedes the samples, with the true sizes of the file and of their chunk."""
    return head[:16] + (len(head) + size).to_bytes(8, "little") + head[24:-8] + (24 + size).to_bytes(8, "little")


def _samples(file: IO[bytes], start: int, framing: _Framing) -> tuple[int, int, bool]:
    """Where they start, their stated size, and whether they are MP3 frames."""
    position, file_size, long_size, is_mpeg = start + framing.first_chunk, size_of(file), None, False
    while position < file_size:
        name, content, size = framing.chunk_at(file, position)
        if content > file_size or not name.strip(b"\0"):
            break
        if name == b"ds64":
            long_size = int.from_bytes(bytes_at(file, content + 8, 8), "little")
        elif name == b"fmt ":
            is_mpeg = int.from_bytes(bytes_at(file, content, 2), framing.order) in _MPEG_CODES
        elif name == b"data":
            return content, size if long_size is None else long_size, is_mpeg
        elif name == b"SSND":
            skipped = 8 + int.from_bytes(bytes_at(file, content, 4))
            return content + skipped, max(size - skipped, 0), False
        position = content + size + framing.padding(size)
    raise ValueError("the file is truncated or damaged: it has no chunk of samples")


def _after_metadata(file: IO[bytes], end: int, padding: int, framing: _Framing) -> int | None:
    """Where the file ends or another starts. None if the samples are followed by something other than metadata."""
    file_size, position = size_of(file), end
    while True:
        if _is_chunk(file, position + padding, framing) or not bytes_at(file, position, padding).strip(b"\0"):
            position += padding  # which not every writer adds
        position = after_tags(file, position)
        if position + 8 > file_size:
            return file_size
        name, content, size = framing.chunk_at(file, position)
        if name in MARKS:
            return position
        if not _is_chunk(file, position, framing):
            rest = bytes_at(file, position, _MOST_PADDING)
            is_padding = len(rest) < _MOST_PADDING and not rest.strip(b"\0")
            return file_size if is_padding or position > end + framing.alignment else None
        position, padding = content + size, framing.padding(size)


def _is_chunk(file: IO[bytes], position: int, framing: _Framing) -> bool:
    """Samples hardly ever spell both a name and a size that fits the file."""
    name, content, size = framing.chunk_at(file, position)
    return name in _METADATA or bool(re.fullmatch(rb"[ -~]{4}", name) and content + size <= size_of(file))
