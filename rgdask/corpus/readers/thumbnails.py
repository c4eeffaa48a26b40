"""Small, plain PNG files, of which a corpus may have a million. libpng reads one in a fifth of libvips's time."""

import logging
import struct
from collections.abc import Iterator
from typing import IO

import numpy as np

from rgdask.corpus.readers.base import Header, as_stored
from rgdask.corpus.readers.excerpts import bytes_at

MARK = (
    rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
    rb"\0\0\0.\0\0\0."  # under 256 pixels a side
    rb"[\x08\x10][\0\2\4\6]"  # in 8 or 16 bits, and without a palette
    rb"(?!.*eXIf)"  # with no orientation to follow
    rb".*IEND....\Z"  # and whole within the bytes that this is matched against
)

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # remarks on colour profiles; damage raises


def probe(file: IO[bytes]) -> list[Header]:
    width, height, bits, colour_type = struct.unpack(">IIBB", bytes_at(file, 16, 10))
    return [Header(height, width, full_scale=2.0**bits - 1, channels=3 if colour_type & 2 else 1)]


def read(file: IO[bytes], header: Header) -> Iterator[np.ndarray]:
    from imagecodecs import png_decode

    yield as_stored(np.atleast_3d(png_decode(file.read())), header)
