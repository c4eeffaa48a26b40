"""Finished tasks' results, kept as checksummed files so that a run can go on after a kill.

A part holds numbers, text, arrays and rgdask's own dataclasses. It is no pickle: reading one runs no code.
"""

import hashlib
import io
import zlib
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
from numcodecs import Blosc
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from rgdask.errors import RunError
from rgdask.storage import locations
from rgdask.storage.retries import retrying

_COUNTS = Blosc("lz4", 1)  # histograms are mostly zeros; measured floats do not compress


def digest(*values: object) -> str:
    return hashlib.blake2b(repr(values).encode(errors="backslashreplace"), digest_size=12).hexdigest()


@cache
def code_version() -> str:
    package = Path(__file__).parents[1]
    return digest([path.read_bytes() for path in sorted(package.rglob("*.py"))], np.__version__)


@dataclass(frozen=True)
class Parts:
    url: str

    def keys(self) -> set[str]:
        return set(locations.entries(self.url))

    def has(self, key: str) -> bool:
        return locations.exists(f"{self.url}/{key}")

    def remove(self, key: str) -> None:
        locations.remove(f"{self.url}/{key}")

    def save(self, key: str, value: object) -> None:
        buffers: list[Any] = []

        def encode(thing: Any) -> Any:
            if isinstance(thing, np.generic):
                return thing.item()
            if isinstance(thing, np.ndarray):
                flat = np.ascontiguousarray(thing).ravel()
                packed = thing.dtype.kind == "i" and thing.size > 1000
                buffers.append(_COUNTS.encode(flat) if packed else flat.view(np.uint8).data)
                return {"@array": [dtype_to_descr(thing.dtype), thing.shape, packed]}
            state = {field.name: getattr(thing, field.name) for field in fields(thing)}
            return {"@class": [type(thing).__module__, type(thing).__name__], **state}

        header = msgpack.packb(value, default=encode, unicode_errors="surrogateescape")
        framed = ((_checksum(p).to_bytes(4), len(p).to_bytes(8), p) for p in (header, *buffers))
        locations.write(f"{self.url}/{key}", chain.from_iterable(framed))

    def load(self, key: str) -> Any:
        def read() -> Any:
            fs, path = locations.filesystem(f"{self.url}/{key}")
            with fs.open(path, "rb") as file, suppress(_DamagedError):
                return [_decode(file, fs.size(path))]

        with suppress(FileNotFoundError):
            if found := retrying(self.url, read)():
                return found[0]
        self.remove(key)
        raise LostPartError(f"the checkpoint {self.url}/{key} keeps getting lost or damaged. Check the disk")

    def remove_damaged(self) -> None:
        for key in self.keys():
            with suppress(LostPartError):
                if not key.endswith(".partial"):  # may be being written
                    self.load(key)


class LostPartError(RunError):
    """A checkpoint was there and is not, or fails its checksum. It has been removed, and can be computed again."""


class _DamagedError(Exception):
    pass


def _decode(file: io.BufferedIOBase, size: int) -> Any:
    def take() -> np.ndarray:
        checksum, length = int.from_bytes(file.read(4)), int.from_bytes(file.read(8))
        piece = np.empty(min(length, size), np.uint8)
        if file.readinto(piece.data) != length or _checksum(piece.data) != checksum:
            raise _DamagedError
        return piece

    def decode(state: dict[Any, Any]) -> Any:
        if "@array" in state:
            descr, shape, packed = state["@array"]
            content = np.frombuffer(_COUNTS.decode(take()), np.uint8).copy() if packed else take()
            return content.view(descr_to_dtype(descr)).reshape(shape)
        if "@class" in state:
            module, name = state.pop("@class")
            cls: Any = getattr(import_module(module), name, None) if module.startswith("rgdask.") else None
            if not is_dataclass(cls):
                raise _DamagedError
            return cls(**state)  # type: ignore[operator]
        return state

    return msgpack.unpackb(take().data, object_hook=decode, strict_map_key=False, unicode_errors="surrogateescape")


def _checksum(piece: bytes | memoryview) -> int:
    return zlib.crc32(piece, 1)  # not from 0, or a file of zeros would pass as empty pieces
