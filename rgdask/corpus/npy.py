"""A user's .npy file, of which only the rows that are asked for are read."""

import math
from typing import IO

import numpy as np

from rgdask.corpus.readers.excerpts import size_of
from rgdask.errors import InputError
from rgdask.storage import locations
from rgdask.storage.reading import opened
from rgdask.storage.retries import retrying


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Read up to the values, and return their shape, whether they are in Fortran's order, and their type."""
    major, _ = np.lib.format.read_magic(file)
    return (np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0)(file)


class Npy:
    def __init__(self, url: str) -> None:
        self.url = url
        with opened(url) as file:
            self.shape, self._fortran, self.dtype = npy_header(file)
            self._start, self._size = file.tell(), size_of(file)
        if self.dtype.kind not in "fiub":
            raise ValueError(f"it holds {self.dtype}, not real numbers")
        if self._fortran and not locations.is_local(url):
            raise ValueError("a remote .npy file must be in C order")

    def check_whole(self) -> None:
        if self._start + math.prod(self.shape) * self.dtype.itemsize > self._size:
            raise ValueError("the file is truncated")

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        if locations.is_local(self.url):
            order = "F" if self._fortran else "C"
            return np.array(np.memmap(self.url, self.dtype, "r", self._start, self.shape, order)[index])  # type: ignore[call-overload]
        low, high, _ = index[0].indices(self.shape[0])
        step = math.prod(self.shape[1:]) * self.dtype.itemsize
        content = _fetched(self.url, self._start + low * step, self._start + high * step)
        rows = np.frombuffer(content, self.dtype).reshape(high - low, *self.shape[1:])
        return np.array(rows[(slice(None), *index[1:])])


def check_ranges_are_served(url: str) -> None:
    if locations.is_http(url) and not locations.serves_ranges(url):
        raise InputError(
            f"the server of {url} does not answer range requests, which reading it in place needs. "
            "Download the array, or serve it from one that does"
        )


def _fetched(url: str, start: int, end: int) -> bytes:
    fs, path = locations.filesystem(url)
    return bytes(retrying(url, fs.cat_file)(path, start=start, end=end))
