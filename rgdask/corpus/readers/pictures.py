"""What libvips decodes: PNG, JPEG, WebP and GIF, and colours other than RGB."""

import logging
from collections.abc import Iterator
from functools import cache
from typing import IO, Any

import numpy as np

from rgdask.corpus.readers.base import STRIP_VALUES, Header, as_stored, colours_of, depth_of
from rgdask.corpus.readers.excerpts import bytes_at, size_of
from rgdask.corpus.readers.losses import picture_is_lossy

_VIPS_TYPES = {
    "uchar": "u1",
    "char": "i1",
    "ushort": "u2",
    "short": "i2",
    "uint": "u4",
    "int": "i4",
    "float": "f4",
}


@cache
def _vips() -> Any:
    import pyvips

    logging.getLogger("pyvips").setLevel(logging.ERROR)  # remarks on metadata; damage raises
    pyvips.cache_set_max(0)
    pyvips.concurrency_set(1)
    return pyvips


def _picture(file: IO[bytes], **options: Any) -> Any:
    """The image upright and in grey or RGB. Nothing is decoded until rows are asked for."""
    vips = _vips()
    file.seek(0)
    source = vips.SourceCustom()
    source.on_read(file.read)
    source.on_seek(file.seek)
    image = vips.Image.new_from_source(source, "", access="sequential", fail_on="error", **options)
    if image.get_typeof("orientation") and image.get("orientation") > 1:
        image = vips.Image.new_from_source(source, "", fail_on="error", **options).autorot()
    return _in_rgb(image) if image.interpretation in ("cmyk", "lab", "labq", "labs") else image


def _in_rgb(image: Any) -> Any:
    return image.colourspace("srgb" if image.format == "uchar" else "rgb16")


def rgb_of_inks(inks: np.ndarray, profile: bytes | None) -> np.ndarray:
    """(row, column, CMYK) through its colour profile, or a standard one."""
    vips = _vips()
    image = vips.Image.new_from_array(inks, interpretation="cmyk").copy()
    if profile:
        image.set_type(vips.GValue.blob_type, "icc-profile-data", profile)
    return _in_rgb(image).numpy().reshape(*inks.shape[:2], -1)


def rgb_of_lab(lab: np.ndarray) -> np.ndarray:
    """(row, column, CIELAB) as a TIFF stores it, in 8 or 16 bits: lightness without a sign, and the others with one."""
    deep = lab.itemsize > 1
    wide = lab.astype(np.uint16) * np.array([1, 1, 1] if deep else [257, 256, 256], np.uint16)
    wide[..., 0] >>= 1
    image = _vips().Image.new_from_array(wide.view(np.int16), interpretation="labs")
    return image.colourspace("rgb16" if deep else "srgb").numpy().reshape(lab.shape)


def _check_jpeg_ends(file: IO[bytes]) -> None:
    """An interrupted copy can leave zeros up to the full size, which decode as pixels."""
    if bytes_at(file, 0, 2) != b"\xff\xd8" or any(bytes_at(file, max(0, size_of(file) - 16), 16)):
        return
    content, at = bytes_at(file, 0, size_of(file)), 2
    while content[at : at + 1] == b"\xff" and content[at + 1 : at + 2] != b"\xda":  # past any thumbnail, to the pixels
        at += 2 + int.from_bytes(content[at + 2 : at + 4])
    if content.find(b"\xff\xd9", at) < 0:
        raise ValueError("the file is truncated: it ends in zeros")


def probe(file: IO[bytes]) -> list[Header]:
    _check_jpeg_ends(file)
    lossy, image = picture_is_lossy(file), _picture(file)
    return [
        Header(
            image.height,
            image.width,
            *depth_of(np.dtype(_VIPS_TYPES[image.format])),
            lossy,
            channels=colours_of(image.bands),
        )
    ]


def read(file: IO[bytes], header: Header, **options: Any) -> Iterator[np.ndarray]:
    image = _picture(file, **options)
    region, step = _vips().Region.new(image), max(1, STRIP_VALUES // image.width)
    for top in range(0, image.height, step):
        content = region.fetch(0, top, image.width, min(step, image.height - top))
        yield as_stored(np.frombuffer(content, _VIPS_TYPES[image.format]).reshape(-1, image.width, image.bands), header)
