"""The stored samples of a TIFF: its chain of directories, and each page's strips or tiles a few rows at a time."""

import logging
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from rgdask.corpus.readers.base import STRIP_VALUES
from rgdask.corpus.readers.excerpts import Excerpt, bytes_at, size_of

_TRUNCATED = "the file is truncated or damaged"
logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it remarks on metadata; damage is looked for here


def _opened(file: Any) -> Any:
    import tifffile

    file.seek(0)
    try:
        # For these makers' files it would load every page at once.
        return tifffile.TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False)
    except (tifffile.TiffFileError, struct.error) as error:
        raise ValueError(f"{_TRUNCATED}: {error}") from None


def pages_in(file: IO[bytes]) -> Iterator[Any]:
    """tifffile takes a chain that breaks off for a shorter one, and passes over tags that it cannot reach."""
    import tifffile

    with _opened(file) as tiff:
        form, size = tiff.tiff, size_of(file)
        seen: set[int] = set()

        def number_at(position: int, code: str) -> int:
            if position + struct.calcsize(code) > size:
                raise ValueError(_TRUNCATED)
            return int(struct.unpack(code, bytes_at(file, position, struct.calcsize(code)))[0])

        offset = number_at(form.offsetsize, form.offsetformat)
        while offset:
            tags = number_at(offset, form.tagnoformat)
            following = number_at(offset + form.tagnosize + tags * form.tagsize, form.offsetformat)
            tiff.filehandle.seek(offset)
            page = tifffile.TiffPage(tiff, len(seen))
            if offset in seen or len(page.tags) < tags:
                raise ValueError(_TRUNCATED)
            seen.add(offset)
            yield page
            offset = following


def starting_at(file: IO[bytes], directory: int) -> Any:
    """The file as if this page were its first, so that reaching it takes no walk along the others."""
    head = bytes_at(file, 0, 8)
    width = 8 if b"+" in head[2:4] else 4
    offset = directory.to_bytes(width, "big" if b"MM" in head[:2] else "little")
    return Excerpt(file, 0, size_of(file), head[:width] + offset)


@contextmanager
def page_at(file: IO[bytes], directory: int) -> Iterator[Any]:
    with _opened(starting_at(file, directory)) as tiff:
        yield tiff.pages.first


def check_whole(page: Any, planes: int) -> None:
    """`planes` of the page's size lie end to end."""
    if page.is_final:
        end = page.dataoffsets[0] + planes * page.nbytes
    elif planes > 1:
        raise ValueError("it is a compressed stack in one directory. Save it with a page to each plane")
    elif min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
        raise ValueError(_TRUNCATED)
    else:
        end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
    if end > page.parent.filehandle.size:
        raise ValueError("the file is truncated")


def strips_of(page: Any, plane: int, samples: Sequence[int], upwards: bool) -> Iterator[tuple[np.ndarray, Any]]:
    """The samples as (row, column, sample), and a mask of the pixels that were never written, or False.

    With `upwards`, both the strips and their rows come from the bottom up.
    """
    _, _, rows, columns, interleaved = page.shaped
    step = max(1, STRIP_VALUES // (columns * interleaved))
    in_place = page.is_final and all(page.dataoffsets)
    height = step if in_place else page.tilelength if page.is_tiled else min(page.rowsperstrip, rows)
    stride = height * max(1, step // height)
    read, order = _plain_rows if in_place else _decoded_rows, -1 if upwards else 1
    for top in range(0, rows, stride)[::order]:
        span = range(top, min(top + stride, rows))
        parts = [read(page, plane, layer, span) for layer in (samples if interleaved == 1 else [0])]
        for low in range(0, len(span), step)[::order]:
            cut = [values[low : low + step][::order] for values, _ in parts]
            absent = [mask[low : low + step][::order] for _, mask in parts if mask is not None]
            values = cut[0][..., samples] if interleaved > 1 else np.concatenate(cut, axis=-1)
            yield values, np.any(absent, axis=0)


def _plain_rows(page: Any, plane: int, layer: int, span: range) -> tuple[np.ndarray, np.ndarray | None]:
    layers, depth, rows, columns, interleaved = page.shaped
    stacked, level = divmod(plane, depth)
    first_row = ((stacked * layers + layer) * depth + level) * rows + span.start
    file = page.parent.filehandle
    file.seek(page.dataoffsets[0] + first_row * columns * interleaved * page.dtype.itemsize)
    values = file.read_array(page.parent.byteorder + page.dtype.char, len(span) * columns * interleaved)
    return values.reshape(len(span), columns, interleaved), None


def _decoded_rows(page: Any, plane: int, layer: int, span: range) -> tuple[np.ndarray, np.ndarray | None]:
    """`span` starts and stops where strips or tiles do."""
    _, depth, rows, columns, interleaved = page.shaped
    strip = (1, min(page.rowsperstrip, rows), columns)
    deep, high, wide = (page.tiledepth, page.tilelength, page.tilewidth) if page.is_tiled else strip
    across, down = -(-columns // wide), -(-rows // high)
    first = (layer * -(-depth // deep) + plane // deep) * down * across
    values, absent = np.zeros((len(span), columns, interleaved), page.dtype), None
    for top in span[::high]:
        for left in range(0, columns, wide):
            place = np.s_[top - span.start : top - span.start + high, left : left + wide]
            segment = _segment(page, first + top // high * across + left // wide)
            if segment is None:
                absent = np.zeros(values.shape[:2], bool) if absent is None else absent
                absent[place] = True
                continue
            segment = segment[plane % deep, : span.stop - top, : columns - left]
            if segment.shape == values.shape:  # one strip may be the whole page, which is not worth a copy
                return segment, None
            values[place] = segment
    return values, absent


def _segment(page: Any, index: int) -> np.ndarray | None:
    import imagecodecs

    if not (page.dataoffsets[index] and page.databytecounts[index]):
        return None
    content = bytes_at(page.parent.filehandle, page.dataoffsets[index], page.databytecounts[index])
    segment: np.ndarray = page.decode(content, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
    if getattr(page.compression, "name", "") == "LERC" and page.dtype.kind == "f":
        _, valid = imagecodecs.lerc_decode(content, masks=True)  # LERC keeps NaN as a mask, which tifffile drops
        if valid is not None:
            return np.where(valid.reshape(*segment.shape[:3], -1), segment, np.nan)
    return segment
