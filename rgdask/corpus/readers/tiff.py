"""The items of a TIFF file, upright: each page, each plane of a stack, and each band that is not colour."""

import json
import math
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from rgdask.corpus.limits import check_image_claim
from rgdask.corpus.readers import pictures
from rgdask.corpus.readers.base import RAW_IS_NOT_READ, STRIP_VALUES, Header
from rgdask.corpus.readers.excerpts import bytes_at
from rgdask.corpus.readers.losses import page_is_lossy
from rgdask.corpus.readers.tiff_colours import channels_of, depth, further_bands, is_for_libvips, pixels_of
from rgdask.corpus.readers.tiff_pages import check_whole, page_at, pages_in, starting_at

_LZW_DEFLATE_PACKBITS = (5, 8, 32946, 32773)
_MOSAIC = 32803  # the photometric interpretation of a colour filter array
_HUGE_STRIP_VALUES = 2**25
_TURNED_VALUES = 2**24  # of a page that lies on its side, held at once


def probe(file: IO[bytes]) -> list[Header]:
    headers: list[Header] = []
    imagej_planes, planes_found = 0, 0
    for page in pages_in(file):
        if page.index == 0 and _is_camera_raw(file, page):
            raise ValueError(f"it is a camera raw file, {RAW_IS_NOT_READ}")
        if page.index == 0 and page.imagej_description:
            stated = re.search(r"^images=(\d+)", page.imagej_description, re.MULTILINE)
            imagej_planes = int(stated[1]) if stated else 1
            check_image_claim(page.imagelength, page.imagewidth, items=imagej_planes)
        if page.is_reduced or page.is_mask:
            continue
        headers += _items_of(file, page, _stacked_planes(page), len(headers), measured=bool(imagej_planes))
        planes_found += 1
    if planes_found == 1 and imagej_planes > 1:  # as ImageJ saves its largest stacks
        with page_at(file, headers[0].directory) as page:
            return _items_of(file, page, imagej_planes, 0, measured=True)
    if planes_found < imagej_planes:
        raise ValueError(f"the file is truncated: it holds {planes_found:,} of {imagej_planes:,} planes")
    return headers


def _is_camera_raw(file: IO[bytes], page: Any) -> bool:
    """Return whether a file's first page is a sensor's mosaic, or the preview of one that a subdirectory holds."""
    has_hidden_image = page.is_reduced and "SubIFDs" in page.tags
    return page.photometric == _MOSAIC or has_hidden_image or bytes_at(file, 8, 3) == b"CR\x02"


def _stacked_planes(page: Any) -> int:
    """MetaMorph, and tifffile if it is asked to, describe a whole stack in one directory."""
    if "UIC2tag" in page.tags:
        return max(1, page.tags["UIC2tag"].count)
    if re.search(r'"truncated":\s*true', page.shaped_description or ""):
        return max(1, math.prod(json.loads(page.shaped_description)["shape"]) // page.size)
    return 1


def _items_of(file: IO[bytes], page: Any, stacked: int, earlier: int, measured: bool) -> list[Header]:
    rows, columns = page.imagelength, page.imagewidth
    bands, planes = [0, *further_bands(page)], stacked * page.imagedepth
    check_image_claim(rows, columns, items=planes * len(bands))
    check_image_claim(1, 1, items=earlier + planes * len(bands))
    if not rows * columns:
        raise ValueError("the file is empty")
    if page.dtype is None or page.dtype.kind not in "fiub":
        raise ValueError(f"it holds {page.dtype or 'an unknown type'}, not real numbers")
    check_whole(page, stacked)
    shape = (columns, rows) if _orientation(page) > 4 else (rows, columns)
    wide, full_scale = depth(page, measured)
    lossy, colours = page_is_lossy(file, page), channels_of(page, measured)
    common = {"page": page.index, "directory": page.offset, "measured": measured}
    return [
        Header(*shape, wide, full_scale, lossy, plane=plane, band=band, channels=1 if band else colours, **common)
        for plane in range(planes)
        for band in bands
    ]


def _orientation(page: Any) -> int:
    orientation = int(page.tags.valueof("Orientation", 1))
    return orientation if orientation <= 8 else 1


def _has_plain_huge_strips(page: Any) -> bool:
    """tifffile decodes a strip all at once. libvips streams it, and gives the same values for plain grey and RGB."""
    plain = (
        (page.photometric, page.samplesperpixel, page.planarconfig) in ((1, 1, 1), (2, 3, 1))
        and (page.dtype.name, page.bitspersample) in (("uint8", 8), ("uint16", 16), ("float32", 32))
        and page.compression in _LZW_DEFLATE_PACKBITS
        and not (page.is_tiled or page.is_volumetric or "GDAL_NODATA" in page.tags)
    )
    return plain and all(page.databytecounts) and math.prod(page.chunks) > _HUGE_STRIP_VALUES


def read(file: IO[bytes], header: Header) -> Iterator[np.ndarray]:
    with page_at(file, header.directory) as page:
        if is_for_libvips(page) or _has_plain_huge_strips(page):
            yield from pictures.read(starting_at(file, header.directory), header, unlimited=True)
            return
        orientation = _orientation(page)
        upwards, mirrored = orientation in (3, 4, 6, 7), orientation in (2, 3, 7, 8)

        def flipped() -> Iterator[np.ndarray]:
            return (strip[:, ::-1] if mirrored else strip for strip in pixels_of(page, header, upwards))

        if orientation <= 4:
            yield from flipped()
            return
        # Its columns are the image's rows, so a large page is decoded once for each share of them.
        share = max(1, _TURNED_VALUES // header.columns // header.channels)
        step = max(1, STRIP_VALUES // header.columns)
        for left in range(0, header.rows, share):
            turned = np.concatenate([strip[:, left : left + share].copy() for strip in flipped()]).swapaxes(0, 1)
            yield from (turned[top : top + step] for top in range(0, len(turned), step))
