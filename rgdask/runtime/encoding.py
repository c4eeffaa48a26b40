"""Numbers, text, arrays and known dataclasses as checksummed bytes. It is no pickle: reading runs no code."""

import zlib
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import msgpack
import numpy as np
from numcodecs import Blosc
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from rgdask.errors import InputError
from rgdask.runtime.keys import is_ours
from rgdask.storable import Storable, defined, name_of

_COUNTS = Blosc("lz4", 1)  # histograms are mostly zeros; measured floats do not compress


class DamagedError(Exception):
    pass


class UnknownClassError(InputError):
    """The checkpoint is whole, and is left alone."""


def encode(value: object) -> list[bytes | memoryview]:
    buffers: list[Any] = []

    def plain(thing: Any) -> Any:
        if isinstance(thing, np.generic):
            return thing.item()
        if isinstance(thing, np.ndarray) and thing.dtype.kind not in "OT":
            flat = np.ascontiguousarray(thing).ravel()
            packed = thing.dtype.kind == "i" and thing.size > 1000
            buffers.append(_COUNTS.encode(flat) if packed else flat.view(np.uint8).data)
            return {"@array": [dtype_to_descr(thing.dtype), thing.shape, packed]}
        if not (is_dataclass(thing) and (is_ours(type(thing)) or isinstance(thing, Storable))):
            raise InputError(
                f"a {type(thing).__name__} cannot be checkpointed. A method's states and sums may hold numbers, text, "
                "NumPy arrays, steps and densities, in lists and dicts"
            )
        return {"@class": name_of(type(thing)), **{field.name: getattr(thing, field.name) for field in fields(thing)}}

    header = msgpack.packb(value, default=plain, unicode_errors="surrogateescape")
    return [own for piece in (header, *buffers) for own in (_checksum(piece), len(piece).to_bytes(8), piece)]


def decode(file: Any, size: int) -> Any:
    def take() -> np.ndarray:
        checksum, length = file.read(4), int.from_bytes(file.read(8))
        piece = np.empty(min(length, size), np.uint8)
        if file.readinto(piece.data) != length or _checksum(piece.data) != checksum:
            raise DamagedError
        return piece

    def built(state: dict[Any, Any]) -> Any:
        if "@array" in state:
            descr, shape, packed = state["@array"]
            content = np.frombuffer(_COUNTS.decode(take()), np.uint8).copy() if packed else take()
            return content.view(descr_to_dtype(descr)).reshape(shape)
        if "@class" in state:
            instance: Any = object.__new__(_class_named(state.pop("@class")))
            for name, value in state.items():
                object.__setattr__(instance, name, value)
            return instance
        return state

    def built_from(pairs: list[tuple[Any, Any]]) -> Any:
        return built({_hashable(key): value for key, value in pairs})

    return msgpack.unpackb(
        take().data, object_pairs_hook=built_from, strict_map_key=False, unicode_errors="surrogateescape"
    )


def _hashable(key: Any) -> Any:
    """A tuple comes back as a list, which will do anywhere but as a key."""
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _class_named(name: str) -> type:
    module, _, attribute = name.partition(":")
    ours = getattr(import_module(module), attribute, None) if module.startswith("rgdask.") else None
    if not (isinstance(found := ours or defined().get(name), type) and is_dataclass(found)):
        raise UnknownClassError(f"a checkpoint holds a {name}, which is not defined here. Import its module")
    return found


def _checksum(piece: bytes | memoryview) -> bytes:
    return zlib.crc32(piece, 1).to_bytes(4)  # not from 0, or a file of zeros would pass as empty pieces
