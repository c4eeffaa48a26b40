"""What the samples of a TIFF's page mean: which of them are colour, what is white, and what is missing."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdask.corpus.readers import pictures
from rgdask.corpus.readers.base import Header, as_stored, colours_of, depth_of
from rgdask.corpus.readers.tiff_pages import strips_of

# The values of the tags PhotometricInterpretation, ExtraSamples and Compression.
_MIN_IS_WHITE, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB, _LINEAR_RAW = 0, 2, 3, 5, 6, 8, 34892
_RARE_COLOURS = (9, 10, 32844, 32845)  # other forms of Lab, and LogLuv
_UNSPECIFIED, _PREMULTIPLIED = 0, 1
_OLD_JPEG = 6
_JPEG = (7, 33003, 33004, 33005, 33007, 34712, 34892)  # with JPEG 2000


def pixels_of(page: Any, header: Header, upwards: bool) -> Iterator[np.ndarray]:
    """Strips of one item's (row, column, channel) values as they are stored, with NaN where a pixel is missing."""
    colours = 1 if header.band else _colours(page)
    samples = list(range(header.band, header.band + colours))
    premultiplied = not header.band and page.extrasamples[:1] == (_PREMULTIPLIED,)
    palette, nodata = None if header.band else _palette(page, header.measured), _nodata(page)
    further = further_bands(page) if header.channels > channels_of(page, header.measured) else []
    for stored, unwritten in strips_of(page, header.plane, samples + [colours] * premultiplied + further, upwards):
        values, missing = stored[..., :colours], unwritten
        if nodata is not None:
            missing = missing | (values == nodata).all(axis=-1)  # a pure colour has zeros in it too
        if palette is not None:
            values = palette[values[..., 0].astype(np.intp)]
        elif page.bitspersample in (1, 2, 4):
            values = values * np.uint8(255 // (2**page.bitspersample - 1))
        if colours == 4:
            values = pictures.rgb_of_inks(values, page.tags.valueof("InterColorProfile"))
        elif colours == 3 and page.photometric == _LAB:
            values = pictures.rgb_of_lab(values)
        elif colours == 3 and _stays_ycbcr(page):
            values = _rgb_of_ycbcr(page, values)
        image = as_stored(values, header)
        if premultiplied:
            opacity = stored[..., colours, None] / header.full_scale
            image = np.divide(image, opacity, out=np.zeros(image.shape), where=opacity > 0)
        if page.photometric == _MIN_IS_WHITE and "PhotometricInterpretation" in page.tags and not header.measured:
            image = header.full_scale - image.astype(np.float64)
        image = np.where(missing[..., None], np.nan, image) if missing.any() else image
        if further:
            rest = stored[..., -len(further) :]
            image = np.dstack([image, np.where(unwritten[..., None] | (rest == nodata), np.nan, rest)])
        yield image


def channels_of(page: Any, measured: bool) -> int:
    """Of its colour."""
    return 3 if _palette(page, measured) is not None else colours_of(_colours(page))


def depth(page: Any, measured: bool) -> tuple[bool, float]:
    """Whether the values are wider than float32, and their full scale."""
    palette = _palette(page, measured)
    return (depth_of(page.dtype)[0], _white(page)) if palette is None else depth_of(palette.dtype)


def _colours(page: Any) -> int:
    """How many of the first samples make one colour."""
    if page.photometric == _CMYK:
        return 4 if page.samplesperpixel >= 4 and page.tags.valueof("InkSet", 1) == 1 else 1
    is_colour = page.photometric in (_RGB, _YCBCR, _LAB, _LINEAR_RAW, *_RARE_COLOURS)
    return colours_of(page.samplesperpixel) if is_colour else 1


def further_bands(page: Any) -> list[int]:
    """The samples that are neither colour nor alpha. A lone one that is not declared is alpha."""
    extra = range(_colours(page), page.samplesperpixel)
    if is_for_libvips(page) or (len(extra) == 1 and not page.extrasamples):
        return []
    declared = dict(zip(reversed(extra), reversed(page.extrasamples), strict=False))
    return [sample for sample in extra if declared.get(sample, _UNSPECIFIED) == _UNSPECIFIED]


def is_for_libvips(page: Any) -> bool:
    """What only libtiff turns into RGB: rare colours, the first form of JPEG, and chroma at a lower resolution."""
    subsampled = tuple(page.tags.valueof("YCbCrSubSampling", (2, 2))) != (1, 1)
    return page.photometric in _RARE_COLOURS or page.compression == _OLD_JPEG or (_stays_ycbcr(page) and subsampled)


def _stays_ycbcr(page: Any) -> bool:
    """The JPEG codecs give RGB."""
    return page.photometric == _YCBCR and not (page.compression in _JPEG and page.planarconfig == 1)


def _rgb_of_ycbcr(page: Any, values: np.ndarray) -> np.ndarray:
    """As section 21 of the TIFF standard defines it."""

    def fractions(tag: str, default: list[float]) -> np.ndarray:
        stated = page.tags.valueof(tag)
        return np.divide(stated[::2], stated[1::2]) if stated else np.array(default)

    white = _white(page)
    middle = (white + 1) // 2
    low, high = fractions("ReferenceBlackWhite", [0, white, middle, white, middle, white]).reshape(3, 2).T
    of_red, of_green, of_blue = fractions("YCbCrCoefficients", [0.299, 0.587, 0.114])
    luma, cb, cr = np.moveaxis((values - low) * ([white, middle - 1, middle - 1] / (high - low)), -1, 0)
    red, blue = cr * (2 - 2 * of_red), cb * (2 - 2 * of_blue)
    return np.dstack([luma + red, luma - (of_red * red + of_blue * blue) / of_green, luma + blue]).clip(0, white)


def _white(page: Any) -> float:
    """Samples of 1, 2 or 4 bits are stretched to 8, as a PNG's are."""
    if page.dtype.kind == "f" or not isinstance(page.bitspersample, int):
        return depth_of(page.dtype)[1]
    return 255.0 if page.bitspersample in (1, 2, 4) else float(2 ** (page.bitspersample - (page.dtype.kind == "i")) - 1)


def _palette(page: Any, measured: bool) -> np.ndarray | None:
    """As (index, RGB). It is stored in 16 bits, and is given in 8 where it holds no more."""
    if page.photometric != _PALETTE or measured:
        return None
    if page.colormap is None:
        raise ValueError("the file is truncated or damaged: it has no palette")
    colours = np.asarray(page.colormap, np.uint16).reshape(3, -1).T
    high, low = np.divmod(colours, 256)
    if not high.any():
        return low.astype(np.uint8)
    return high.astype(np.uint8) if not low.any() or (low == high).all() else colours


def _nodata(page: Any) -> Any:
    """GeoTIFF's mark of a missing pixel. It is kept as text, which must be rounded as the samples were."""
    text = str(page.tags.valueof("GDAL_NODATA", "")).strip().replace(",", ".")
    if not text or "#" in text:  # as in 1.#QNAN, which is missing without a mark
        return None
    if page.dtype.kind != "f":
        return int(text) if re.fullmatch(r"-?\d+", text) else float(text)
    largest = float(np.finfo(page.dtype).max)
    at_the_limit = math.isclose(abs(float(text)), largest, rel_tol=1e-5)  # it is often printed with too few digits
    with np.errstate(over="ignore"):
        return page.dtype.type(math.copysign(largest, float(text)) if at_the_limit else float(text))
