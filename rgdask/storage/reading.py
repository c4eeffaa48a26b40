"""Opening a user's file for a decoder, so that a failure of the storage never passes for the file's end."""

import errno
import io
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from rgdask.errors import StorageError, cause_of
from rgdask.storage import locations
from rgdask.storage.retries import retrying

_BLOCK_BYTES = 2**22


@contextmanager
def opened(url: str) -> Iterator[IO[bytes]]:
    """If the storage fails meanwhile, this ends in a StorageError, whatever the decoder made of it."""
    with ExitStack() as stack:
        if locations.is_http(url) and not _can_seek(url):
            url = stack.enter_context(local_copy(url))
        source = stack.enter_context(_Source(url))
        try:
            yield io.BufferedReader(source, 2**16)
        finally:
            if source.failure:
                raise source.failure from None


def _can_seek(url: str) -> bool:
    """Return whether a file on a web server can be read in any order."""
    size = (locations.info(url) or {"size": 0})["size"]
    return size is not None and (size <= _BLOCK_BYTES or locations.serves_ranges(url))


@contextmanager
def local_copy(url: str) -> Iterator[str]:
    """Give a path for a library that takes nothing else. A remote file is downloaded, and removed afterwards."""
    if locations.is_local(url):
        yield url
        return
    fs, path = locations.filesystem(url)
    with tempfile.TemporaryDirectory(prefix="rgdask-", ignore_cleanup_errors=True) as folder:
        retrying(url, fs.get_file)(path, f"{folder}/copy")
        yield f"{folder}/copy"


def _opened_once(url: str) -> Any:
    if locations.is_local(url):
        return open(url, "rb", 0)
    fs, path = locations.filesystem(url)
    return fs.open(path, block_size=_BLOCK_BYTES)


class _Source(io.RawIOBase):
    def __init__(self, url: str) -> None:
        self.name = url
        self.failure: StorageError | None = None
        self._file: Any = None
        self._position, self._read = 0, retrying(url, self._read_once)
        info = locations.info(url)
        if info is None:  # it was listed a moment ago
            raise StorageError(f"{url} has gone. Run the same command once it is back, or again without it")
        if info["type"] != "file":
            raise ValueError("it is not a regular file")
        self._size: int = info["size"]

    def _read_once(self, count: int) -> bytes:
        try:
            if self._file is None:
                self._file = _opened_once(self.name)
            self._file.seek(self._position)
            content: bytes = self._file.read(count)
            if count and not content:
                raise OSError(errno.EIO, "it ended before its listed size")
        except Exception:
            self._close_file()
            raise
        return content

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position)
        if self.failure or count <= 0:
            return 0
        try:
            content = self._read(count)
        except (StorageError, OSError) as error:  # decoders read through callbacks, which cannot raise
            self.failure = error if isinstance(error, StorageError) else StorageError(f"{self.name}: {cause_of(error)}")
            return 0
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def close(self) -> None:
        self._close_file()
        super().close()
