"""Whether an image's compression lost detail. Several codecs can work either way, and say which in their headers."""

import io
import struct
import zlib
from typing import IO, Any

from rgdask.corpus.readers.excerpts import bytes_at

_LOSSLESS_JPEG_FRAMES = (0xC3, 0xC7, 0xCB, 0xCF)
_LOSSY_JPEG_FRAMES = (0xC0, 0xC1, 0xC2, 0xC5, 0xC6, 0xC9, 0xCA, 0xCD, 0xCE)
_TIFF_CODECS_THAT_CAN_LOSE = ("JPEG", "JP2000", "WEBP", "LERC", "JETRAW", "PIXARLOG", "SGILOG")


def picture_is_lossy(file: IO[bytes]) -> bool:
    """A codec that does not say is taken to be lossy."""
    head = bytes_at(file, 0, 12)
    if head.startswith(b"\xff\xd8"):
        return _jpeg_is_lossy(file)
    if head[8:] == b"WEBP":
        return _webp_is_lossy(file)
    if head.startswith(b"\xff\x4f") or head[4:8] == b"jP  ":
        return _jpeg_2000_is_lossy(bytes_at(file, 0, 2**16))
    return not head.startswith((b"\x89PNG", b"GIF8"))


def page_is_lossy(file: IO[bytes], page: Any) -> bool:
    """A TIFF's page, by its first strip or tile."""
    codec = getattr(page.compression, "name", "")
    if not any(name in codec for name in _TIFF_CODECS_THAT_CAN_LOSE):
        return False
    written = (bytes_at(file, at, min(n, 2**24)) for at, n in zip(page.dataoffsets, page.databytecounts, strict=False))
    segment = next(filter(None, written), b"")
    if codec == "LERC":
        return bool(segment) and _lerc_error(segment) > (0 if page.dtype.kind == "f" else 0.5)
    return picture_is_lossy(io.BytesIO(segment))


def _jpeg_is_lossy(file: IO[bytes]) -> bool:
    position = 2
    while len(head := bytes_at(file, position, 4)) == 4 and head[0] == 0xFF and head[1] not in _LOSSY_JPEG_FRAMES:
        if head[1] in _LOSSLESS_JPEG_FRAMES:
            return False
        position += 2 + int.from_bytes(head[2:])
    return True


def _webp_is_lossy(file: IO[bytes]) -> bool:
    position = 12
    while len(head := bytes_at(file, position, 8)) == 8 and head[:4] not in (b"VP8 ", b"VP8L"):
        size = 16 if head[:4] == b"ANMF" else int.from_bytes(head[4:], "little")  # a frame holds chunks of its own
        position += 8 + size + size % 2
    return head[:4] != b"VP8L"


def _jpeg_2000_is_lossy(head: bytes) -> bool:
    """Only the 5/3 wavelet is reversible."""
    style = head.find(b"\xff\x52", head.find(b"\xff\x4f\xff\x51"))
    return style < 0 or head[style + 13 : style + 14] != b"\1"


def _lerc_error(segment: bytes) -> float:
    """The largest error that the encoder was allowed."""
    import imagecodecs

    if not segment.startswith(b"Lerc2"):
        segment = bytes(imagecodecs.zstd_decode(segment)) if segment[0] == 0x28 else zlib.decompress(segment)
    version = int.from_bytes(segment[6:10], "little")
    return float(struct.unpack_from("<d", segment, {2: 34, 3: 38, 4: 42, 5: 42}.get(version, 50))[0])
