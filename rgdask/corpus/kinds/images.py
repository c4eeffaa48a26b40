"""Images, studied as log luminance."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from rgdask.corpus.axes import CHANNEL, SPECTRAL, Axes
from rgdask.corpus.catalog import Item
from rgdask.corpus.columns import Columns
from rgdask.corpus.kinds.signals import Signals
from rgdask.corpus.limits import check_image_claim
from rgdask.corpus.readers import images
from rgdask.corpus.readers.base import depth_of, luminance
from rgdask.errors import InputError
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.settings import Count, Positive
from rgdask.signals import srgb
from rgdask.signals.masks import fill_from_nearest

RGB = ["red", "green", "blue"]
_FLAT_SIDE = 5
_MOST_SIDE = 2**16
_SAMPLE_PHOTOGRAPHS = ["astronaut", "camera", "chelsea", "coffee", "grass", "gravel"]


class Images(Signals):
    crop: Count | None = None
    linear: bool = False
    log: bool = True
    floor: Annotated[Positive, Field(lt=1)] = 0.01

    name, unit = "images", "pixels"
    defaults: ClassVar[dict[str, Any]] = {"filter": "annulus"}
    readers, channel_readers = images.LUMINANCE, images.CHANNELS
    channel_names: ClassVar = {1: ["grey"], 3: RGB, 4: [*RGB, "alpha"]}
    axes = Axes(
        {
            "item": ("item", "image", "images", "frame", "frames", "page", "n", "index", "time", "t", "sample"),
            "plane": (*SPECTRAL, "z"),
            "row": ("y", "row", "rows", "height", "h", "lat", "latitude"),
            "column": ("x", "column", "columns", "col", "width", "w", "lon", "longitude"),
            "channel": CHANNEL,
        },
        "images are (item, y, x), with or without item and a last axis of colour",
        fewest=2,
        most_channels=4,
        colour=True,
    )
    largest_patch = longest_reach = 45
    # Rounding alone gives 0.29 steps. A photograph's sky is often at 0.5 and truly that smooth, but an image with
    # nothing else has combs for marginals up to 0.85.
    faint_steps = 0.45, 0.85
    rounding_in_mixture = 0.75
    clipped_ends = 1  # black is the floor's business
    centred, level_word = True, "contrast"
    places: ClassVar = {"row": "top row in the image", "column": "left column in the image"}

    def sample_files(self) -> list[tuple[str, str]]:
        package = find_spec("skimage")
        assert package and package.origin
        paths = [os.path.join(os.path.dirname(package.origin), "data", f"{name}.png") for name in _SAMPLE_PHOTOGRAPHS]
        return [(path, str(os.path.getsize(path))) for path in paths]

    def check_claim(self, rows: int, columns: int, rate: int = 0, items: int = 1) -> None:
        check_image_claim(rows, columns, items)

    def full_scale(self, dtype: np.dtype) -> float:
        return depth_of(dtype)[1]

    def mixed(self, channels: np.ndarray, signs: Callable[[], np.ndarray]) -> np.ndarray:
        return luminance(channels)

    @property
    def keeps_channels(self) -> bool:
        return self.asks_for_channels or self.linear  # luminance is a sum of light, and not of codes

    @property
    def undoes_srgb(self) -> bool:
        return self.linear

    def mixed_late(self, channels: np.ndarray, full_scale: float = 1.0) -> np.ndarray:
        if not self.linear:
            return self._mixture(channels)
        # It is coded again, so that rounding and clipping are judged in the file's own steps.
        light = self._mixture(srgb.to_light(np.divide(channels, full_scale, dtype=float)))
        return srgb.to_codes(light) * full_scale

    def _mixture(self, channels: np.ndarray) -> np.ndarray:
        is_colour = channels.shape[-1] == 3 and self.columns in (None, RGB, [0, 1, 2])
        return luminance(channels) if is_colour else channels.mean(axis=-1, dtype=np.float64)

    def studied(self, items: Columns) -> Columns:
        if not self.crop:
            return items
        rows, columns = np.minimum(items["rows"], self.crop), np.minimum(items["columns"], self.crop)
        top, left = (items["rows"] - rows) // 2, (items["columns"] - columns) // 2
        return items.assign(rows=rows, columns=columns, top=top, left=left)

    def check_limits(self, items: Columns) -> None:
        for name in items["name"][np.maximum(items["rows"], items["columns"]) > _MOST_SIDE]:
            raise InputError(f"{name} is over {_MOST_SIDE:,} pixels a side, the limit. Set corpus.crop")

    def patch(self, size: int) -> Neighborhood:
        return Neighborhood.patch(size, size)

    def default_lags(self, rate: int) -> list[int]:
        return [1, 2, 4, 8, 16, 32]

    def flat_window(self, rate: int) -> tuple[int, int]:
        return _FLAT_SIDE, _FLAT_SIDE

    def log_floor(self) -> float:
        return self.floor if self.log else 0

    def filled(self, values: np.ndarray, missing: np.ndarray, dead: np.ndarray) -> np.ndarray:
        return np.array(list(map(fill_from_nearest, values, dead))) if dead.any() else values

    @property
    def noun(self) -> str:
        return "image"

    def shape_label(self, item: Item) -> str:
        return f"{item.rows}×{item.columns}"

    def size_label(self, size: int) -> str:
        return f"{size}×{size}"

    def lag_label(self, lag: int) -> str:
        return f"{lag} px"

    def describe(self) -> list[str]:
        steps = ["sRGB's curve undone"] if self.linear else []
        return [*steps, "log intensity" if self.log else "no log", *super().describe()]
