"""Short names for plain values. Stores keep some of them, so how they are made is part of the format."""

import hashlib
from collections.abc import Iterable
from typing import IO


def digest(*values: object) -> str:
    return digest_of_text([repr(values)])


def digest_of_file(file: IO[bytes]) -> str:
    """Return the SHA-256 of an open file, from its present position on."""
    return str(hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]


def digest_of_text(pieces: Iterable[str]) -> str:
    state = hashlib.blake2b(digest_size=12)
    for piece in pieces:
        state.update(piece.encode(errors="backslashreplace"))
    return state.hexdigest()
