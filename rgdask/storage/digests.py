"""Short names for plain values. Stores keep some of them, so how they are made is part of the format."""

import hashlib
from collections.abc import Iterable


def digest(*values: object) -> str:
    return digest_of_text([repr(values)])


def digest_of_text(pieces: Iterable[str]) -> str:
    state = hashlib.blake2b(digest_size=12)
    for piece in pieces:
        state.update(piece.encode(errors="backslashreplace"))
    return state.hexdigest()
