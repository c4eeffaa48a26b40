"""Finished tasks' results, kept as checksummed files."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rgdask.errors import RunError
from rgdask.runtime.encoding import DamagedError, UnknownClassError, decode, encode
from rgdask.storage import locations
from rgdask.storage.retries import retrying

_MOST_SHARED_BYTES = 2**20  # a larger value has a file to itself


class LostCheckpointError(RunError):
    """A checkpoint was there and is not, or fails its checksum. It has been removed, and can be computed again."""


@dataclass(frozen=True)
class Checkpoints:
    url: str = field(compare=False)

    def keys(self) -> set[str]:
        return set(locations.entries(self.url))

    def has(self, key: str) -> bool:
        return locations.exists(f"{self.url}/{key}")

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            locations.remove(f"{self.url}/{key}")

    def save(self, key: str, value: object) -> None:
        locations.write(f"{self.url}/{key}", encode(value))

    def load(self, key: str) -> Any:
        def read() -> Any:
            fs, path = locations.filesystem(f"{self.url}/{key}")
            with fs.open(path, "rb") as file, suppress(DamagedError):
                return [decode(file, fs.size(path))]

        with suppress(FileNotFoundError):
            if found := retrying(self.url, read)():
                return found[0]
        self.remove({key, key.partition(".")[0]})  # what it is a part of is of no use without it
        raise LostCheckpointError(f"the checkpoint {self.url}/{key} keeps getting lost or damaged. Check the disk")

    def save_each(self, key: str, values: Iterable[object]) -> None:
        """Several values under one key, of which only one need be in memory at a time."""
        small: list[bytes | None] = []
        for pieces in map(encode, values):
            if large := sum(map(len, pieces)) > _MOST_SHARED_BYTES:
                locations.write(f"{self.url}/{key}.{len(small)}", pieces)
            small.append(None if large else b"".join(pieces))
            del pieces  # before the next is computed
        self.save(key, small)

    def load_each(self, key: str) -> Iterator[Any]:
        for at, content in enumerate(self.load(key)):
            yield self.load(f"{key}.{at}") if content is None else decode(io.BytesIO(content), len(content))

    def remove_each(self, key: str) -> None:
        with suppress(LostCheckpointError):
            self.remove([key, *(f"{key}.{at}" for at, content in enumerate(self.load(key)) if content is None)])

    def remove_damaged(self, *useless: type) -> None:
        """And those that hold a value of these types."""
        for key in self.keys():
            with suppress(LostCheckpointError, UnknownClassError):
                # A partial one may be being written.
                if not key.endswith(".partial") and isinstance(self.load(key), useless):
                    self.remove([key])
