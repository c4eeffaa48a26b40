"""Image files, read at full depth as luminance."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from rgdask.corpus.readers.base import BAND_VALUES, Header, Reader, depth_of, luminance
from rgdask.storage import locations
from rgdask.storage.reading import opened

_VAN_HATEREN = (1024, 1536)
_VIPS_TYPES = {
    "uchar": "u1",
    "char": "i1",
    "ushort": "u2",
    "short": "i2",
    "uint": "u4",
    "int": "i4",
    "float": "f4",
}
_JPEG_IN_TIFF = (6, 7, 34892)


def _probe_van_hateren(url: str) -> list[Header]:
    fs, path = locations.filesystem(url)
    if (size := fs.size(path)) != (expected := 2 * _VAN_HATEREN[0] * _VAN_HATEREN[1]):
        raise ValueError(f"{size:,} bytes, where a van Hateren image has {expected:,}")
    return [Header(*_VAN_HATEREN, full_scale=65535)]


def _read_van_hateren(url: str, header: Header) -> Iterator[np.ndarray]:
    with opened(url) as file:
        yield np.frombuffer(file.read(), ">u2").reshape(_VAN_HATEREN)


@cache
def _vips() -> Any:
    import pyvips

    logging.getLogger("pyvips").setLevel(logging.ERROR)  # remarks on metadata; damage raises
    pyvips.cache_set_max(0)
    pyvips.concurrency_set(1)
    return pyvips


@contextmanager
def _picture(url: str, **options: Any) -> Iterator[Any]:
    """The image upright and in grey or RGB. Nothing is decoded until rows are asked for."""
    vips = _vips()
    with opened(url) as file:
        source = vips.SourceCustom()
        source.on_read(file.read)
        source.on_seek(file.seek)
        image = vips.Image.new_from_source(source, "", access="sequential", fail_on="error", **options)
        if image.get_typeof("orientation") and image.get("orientation") > 1:
            image = vips.Image.new_from_source(source, "", fail_on="error", **options).autorot()
        if image.interpretation in ("cmyk", "lab", "labq", "labs"):
            image = image.colourspace("srgb" if image.format == "uchar" else "rgb16")
        if image.bands > 4:
            raise ValueError(f"{image.bands} channels have no luminance. Save each as a page or a file")
        yield image


def _probe_picture(url: str, lossy: bool = False) -> list[Header]:
    with _picture(url) as image:
        return [Header(image.height, image.width, *depth_of(np.dtype(_VIPS_TYPES[image.format])), lossy)]


def _read_picture(url: str, header: Header, **options: Any) -> Iterator[np.ndarray]:
    with _picture(url, **options) as image:
        region, step = _vips().Region.new(image), max(1, BAND_VALUES // image.width)
        for top in range(0, image.height, step):
            content = region.fetch(0, top, image.width, min(step, image.height - top))
            yield luminance(np.frombuffer(content, _VIPS_TYPES[image.format]).reshape(-1, image.width, image.bands))


def _probe_webp(url: str) -> list[Header]:
    with opened(url) as file:
        return _probe_picture(url, lossy=b"VP8L" not in file.read(2**16))


def _probe_tiff(url: str) -> list[Header]:
    import tifffile

    headers = []
    with opened(url) as file, _complaints_raised("tifffile"), tifffile.TiffFile(file) as tiff:
        if (tiff.imagej_metadata or {}).get("images", 0) > len(tiff.pages):
            raise ValueError("its frames are not pages, as in ImageJ's largest stacks. Save it as BigTIFF or .npy")
        for index, page in enumerate(page.aspage() for page in tiff.pages):
            if page.is_reduced or page.is_mask:
                continue
            turned = page.tags.valueof("Orientation", 1) > 4
            shape = (page.imagewidth, page.imagelength) if turned else (page.imagelength, page.imagewidth)
            eight_bit = page.bitspersample < 8 or page.photometric == tifffile.PHOTOMETRIC.PALETTE
            depth = depth_of(np.dtype("u1" if eight_bit else page.dtype))
            headers.append(Header(*shape, *depth, lossy=page.compression in _JPEG_IN_TIFF, page=index))
    return headers


def _read_tiff(url: str, header: Header) -> Iterator[np.ndarray]:
    if not header.wide:
        yield from _read_picture(url, header, page=header.page, unlimited=True)
        return
    import tifffile  # libvips has no 64-bit samples

    with opened(url) as file, tifffile.TiffFile(file) as tiff:
        page = tiff.pages[header.page].aspage()
        pixels = page.asarray()
        pixels = np.moveaxis(pixels, page.axes.index("S"), -1) if "S" in page.axes else pixels[..., None]
        orientation, image = page.tags.valueof("Orientation", 1), luminance(pixels)
        image = image.T if orientation > 4 else image
        yield image[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


@contextmanager
def _complaints_raised(library: str) -> Iterator[None]:
    """tifffile only logs that a stack's later pages are cut off."""

    def raise_errors(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            raise ValueError(record.getMessage())
        return False

    logging.getLogger(library).addFilter(raise_errors)
    try:
        yield
    finally:
        logging.getLogger(library).removeFilter(raise_errors)


def _probe_netpbm(url: str) -> list[Header]:
    from netpbmfile import NetpbmFile

    with opened(url) as file, NetpbmFile(file) as image:  # type: ignore[arg-type]
        return [Header(image.height, image.width, full_scale=image.maxval)]


def _read_netpbm(url: str, header: Header) -> Iterator[np.ndarray]:
    from netpbmfile import imread

    with opened(url) as file:
        yield luminance(np.atleast_3d(imread(file)))  # type: ignore[arg-type]


def _probe_bitmap(url: str) -> list[Header]:
    from PIL import Image

    with opened(url) as file, Image.open(file) as image:
        return [Header(image.height, image.width, full_scale=255)]


def _read_bitmap(url: str, header: Header) -> Iterator[np.ndarray]:
    from PIL import Image

    with opened(url) as file, Image.open(file) as image:
        yield luminance(np.asarray(image.convert("RGB")))


READERS = {
    **dict.fromkeys([".iml", ".imc"], Reader(_probe_van_hateren, _read_van_hateren)),
    **dict.fromkeys([".png", ".gif"], Reader(_probe_picture, _read_picture)),
    **dict.fromkeys([".jpg", ".jpeg"], Reader(partial(_probe_picture, lossy=True), _read_picture)),
    ".webp": Reader(_probe_webp, _read_picture),
    **dict.fromkeys([".tif", ".tiff"], Reader(_probe_tiff, _read_tiff)),
    **dict.fromkeys([".pgm", ".ppm", ".pnm"], Reader(_probe_netpbm, _read_netpbm)),
    ".bmp": Reader(_probe_bitmap, _read_bitmap),
}
