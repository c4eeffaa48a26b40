"""Image files, read at full depth. A file's first bytes say what it is, since suffixes are often wrong."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import IO

import numpy as np

from rgdask.corpus.limits import check_image_claim
from rgdask.corpus.readers import pictures, thumbnails, tiff
from rgdask.corpus.readers.base import Header, Reader, as_stored, colours_of
from rgdask.corpus.readers.excerpts import bytes_at, size_of
from rgdask.storage.reading import opened

_VAN_HATEREN = (1024, 1536)
_HEAD_BYTES = 2**16
_Probe = Callable[[IO[bytes]], list[Header]]
_Read = Callable[[IO[bytes], Header], Iterator[np.ndarray]]


def _probe_van_hateren(url: str) -> list[Header]:
    with opened(url) as file:
        size = size_of(file)
    if size != (expected := 2 * _VAN_HATEREN[0] * _VAN_HATEREN[1]):
        raise ValueError(f"{size:,} bytes, where a van Hateren image has {expected:,}")
    return [Header(*_VAN_HATEREN, full_scale=65535)]


def _read_van_hateren(url: str, header: Header) -> Iterator[np.ndarray]:
    with opened(url) as file:
        yield np.frombuffer(file.read(), ">u2").reshape(*_VAN_HATEREN, 1)


def _probe_netpbm(file: IO[bytes]) -> list[Header]:
    from netpbmfile import NetpbmFile

    with NetpbmFile(file) as image:  # type: ignore[arg-type]
        return [Header(image.height, image.width, full_scale=image.maxval, channels=colours_of(image.depth))]


def _read_netpbm(file: IO[bytes], header: Header) -> Iterator[np.ndarray]:
    from netpbmfile import imread

    yield as_stored(np.atleast_3d(imread(file)), header)  # type: ignore[arg-type]


def _probe_bitmap(file: IO[bytes]) -> list[Header]:
    from PIL import Image

    with Image.open(file) as image:
        return [Header(image.height, image.width, full_scale=255, channels=1 if image.mode in "1L" else 3)]


def _read_bitmap(file: IO[bytes], header: Header) -> Iterator[np.ndarray]:
    from PIL import Image

    with Image.open(file) as image:
        yield as_stored(np.asarray(image.convert("RGB")), header)


_FORMATS: dict[bytes, tuple[_Probe, _Read]] = {
    rb"II[*+]\0|MM\0[*+]": (tiff.probe, tiff.read),
    rb"P[1-7Ff]": (_probe_netpbm, _read_netpbm),
    rb"BM": (_probe_bitmap, _read_bitmap),
    thumbnails.MARK: (thumbnails.probe, thumbnails.read),
    rb"\x89PNG|\xff\xd8|GIF8|RIFF....WEBP|....ftyp": (pictures.probe, pictures.read),
}


def _format_of(file: IO[bytes]) -> tuple[_Probe, _Read]:
    head = bytes_at(file, 0, _HEAD_BYTES)
    file.seek(0)
    for mark, functions in _FORMATS.items():
        if re.match(mark, head, re.DOTALL):
            return functions
    raise ValueError("it is not PNG, JPEG, TIFF, WebP, GIF, PGM, PPM or BMP" if head else "the file is empty")


def _probe(keeps_channels: bool, url: str) -> list[Header]:
    with opened(url) as file:
        probe, _ = _format_of(file)
        headers = probe(file)
    for header in headers:
        check_image_claim(header.rows, header.columns)
    if not keeps_channels:
        return [replace(header, channels=1) for header in headers]
    planes = (list(bands) for _, bands in groupby(headers, lambda header: (header.directory, header.plane)))
    return [replace(bands[0], channels=sum(band.channels for band in bands)) for bands in planes]


def _read(url: str, header: Header) -> Iterator[np.ndarray]:
    with opened(url) as file:
        _, read = _format_of(file)
        yield from read(file, header)


_SUFFIXES = [".png", ".gif", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".pgm", ".ppm", ".pnm", ".bmp"]
_RAW = dict.fromkeys([".iml", ".imc"], Reader(_probe_van_hateren, _read_van_hateren))
LUMINANCE = _RAW | dict.fromkeys(_SUFFIXES, Reader(partial(_probe, False), _read))
CHANNELS = _RAW | dict.fromkeys(_SUFFIXES, Reader(partial(_probe, True), _read))
