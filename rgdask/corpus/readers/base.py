"""What every reader takes and gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

import numpy as np

from rgdask.errors import MissingLibraryError

STRIP_VALUES = 2**20
REC_709 = np.array([0.2126, 0.7152, 0.0722])
CAMERA_RAW = {".arw", ".cr2", ".cr3", ".crw", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"}
RAW_IS_NOT_READ = "whose sensor values rgdask does not develop. Convert to linear 16-bit TIFF, as with dcraw -4 -T"


@dataclass(frozen=True, slots=True)
class Header:
    """One item of a file, as it will be stored."""

    rows: int
    columns: int
    wide: bool = False  # float32 would lose depth
    full_scale: float = 1.0
    lossy: bool = False
    rate: int = 0
    channels: int = 1
    page: int = 0
    own_rate: int = 0
    step: float = 0.0
    clipped: float = float("nan")
    signs: Sequence[int] = (1,)  # of the channels, as they are mixed
    directory: int = 0  # where a TIFF's page is described
    plane: int = 0  # of a stack that one directory describes
    band: int = 0  # the page's sample; for colour, the first of them
    variable: str = ""  # the array, in a file that can hold several
    names: str = ""  # a table's `TableColumns`, as text
    items: int = 1  # in the array, of which this is the one at `plane`. They are read together
    measured: bool = False  # a palette or an inversion is only how the values were displayed


@dataclass(frozen=True)
class Reader:
    # It reads only headers. Where there is a scan, `rows` is an estimate. A table without rows may give none.
    probe: Callable[[str], list[Header]]
    read: Callable[[str, Header], Iterator[np.ndarray]]  # strips of rows, top to bottom
    scan: Callable[[str, Header], Header] | None = None  # what only decoding the whole file can tell


def needed(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise MissingLibraryError(
            f'such files need {module.partition(".")[0]}: pip install "rgdask[{extra}]"'
        ) from None


def luminance(pixels: np.ndarray) -> np.ndarray:
    """From (..., channel) stored values. A second or fourth channel is alpha, and is ignored."""
    if pixels.shape[-1] < 3:
        return pixels[..., 0]
    red, green, blue = (pixels[..., channel].astype(np.float64) for channel in range(3))
    return green + REC_709[0] * (red - green) + REC_709[2] * (blue - green)  # exact where all are equal


def colours_of(samples: int) -> int:
    """Of a pixel with so many samples, less its alpha."""
    return 3 if samples >= 3 else 1


def as_stored(pixels: np.ndarray, header: Header) -> np.ndarray:
    """(row, column, channel) values as their luminance, or as their colours if the header keeps those."""
    return luminance(pixels)[..., None] if header.channels == 1 else pixels[..., : header.channels]


def depth_of(dtype: np.dtype) -> tuple[bool, float]:
    """Whether the type is wider than float32, and its full scale."""
    return not np.can_cast(dtype, np.float32), float(np.iinfo(dtype).max) if dtype.kind in "ui" else 1.0
