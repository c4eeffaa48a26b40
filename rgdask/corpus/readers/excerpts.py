"""Looking into an open file, and handing a part of it to a decoder as if that were the whole."""

import io
from typing import IO, Any


def size_of(file: IO[bytes]) -> int:
    return file.seek(0, io.SEEK_END)


def bytes_at(file: IO[bytes], position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


class Excerpt(io.RawIOBase):
    """The bytes from `start` to `stop`, with `head` in place of the first of them."""

    def __init__(self, file: IO[bytes], start: int, stop: int, head: bytes = b"") -> None:
        self._file, self._start, self._size, self._head = file, start, stop - start, head
        self._position = 0

    def read(self, count: int = -1) -> bytes:
        left = max(0, self._size - self._position)
        count = left if count < 0 else min(count, left)
        head = self._head[self._position : self._position + count]
        content = head + bytes_at(self._file, self._start + self._position + len(head), count - len(head))
        self._position += len(content)
        return content

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        content = self.read(len(target))
        target[: len(content)] = content
        return len(content)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, min(offset + (0, self._position, self._size)[whence], 2**62))
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
