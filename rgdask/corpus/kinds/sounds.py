"""Recordings, studied at one rate."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from rgdask.corpus.axes import CHANNEL, Axes
from rgdask.corpus.columns import Columns, texts
from rgdask.corpus.kinds.base import check_same
from rgdask.corpus.kinds.signals import Signals
from rgdask.corpus.limits import MOST_ITEMS, MOST_LAG, RATES
from rgdask.corpus.readers import sounds, synthetic
from rgdask.errors import InputError
from rgdask.filters.gammatone import Gammatone
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.settings import MOST_COMPONENTS, Count, Positive
from rgdask.signals.channels import channel_products, mixed, polarities
from rgdask.storage.stores import Variable, variable


class Sounds(Signals):
    rate: Annotated[Count, Field(ge=RATES[0], le=RATES[-1])] | None = None
    segment: Annotated[Positive, Field(ge=0.01, le=1e9)] | None = None

    name, unit = "sounds", "samples"
    defaults: ClassVar[dict[str, Any]] = {"filter": "gammatone", "patches": None, "fit": "item"}
    fixed_keys = ("pairs.direction",)
    readers, channel_readers = sounds.MONO | synthetic.SOUNDS, sounds.CHANNELS
    channel_names: ClassVar = {1: ["mono"], 2: ["left", "right"]}
    axes = Axes(
        {"item": ("item", "clip", "clips", "trial"), "row": ("time", "t"), "channel": CHANNEL},
        "sounds are (item, time), with or without item and a last axis of channels",
        fewest=1,
        most_channels=8,
    )
    largest_patch, longest_reach = MOST_COMPONENTS, MOST_LAG + 1
    faint_steps = 0.7, 0.85  # rounding alone gives 0.29 steps, and dithered silence 0.5
    clipped_ends = 2
    may_be_slow = True
    constant_reason, dead_reason = "silent", "only silence, rounding or leakage in this band"

    def sample_files(self) -> list[tuple[str, str]]:
        return [(name, "") for name in synthetic.SOUNDS]

    def check_claim(self, rows: int, columns: int, rate: int = 0, items: int = 1) -> None:
        if rate not in RATES:
            raise ValueError(f"it claims a rate of {rate:,} Hz, and the limits are {RATES[0]} and {RATES[-1]:,}")
        super().check_claim(rows, columns, rate, items)

    def asked_rate(self) -> int | None:
        return self.rate

    def common_rate(self, items: Columns) -> int:
        if self.rate or not len(items):
            return self.rate or 0
        rates, counts = np.unique(items["own_rate"], return_counts=True)
        return int(rates[counts == counts.max()][-1])

    def rate_of_array(self, name: str, stated: Any) -> int:
        if own := stated or self.rate:
            self.check_claim(1, 1, int(own))
        if not own or own != (self.rate or own):
            raise InputError(f"corpus.rate: give the rate of {name}. Arrays are read in place, and not resampled")
        return int(own)

    def mixed(self, channels: np.ndarray, signs: Callable[[], np.ndarray]) -> np.ndarray:
        return mixed(channels, signs()) if channels.shape[-1] > 1 else channels[..., 0]

    def mixed_late(self, channels: np.ndarray, full_scale: float = 1.0) -> np.ndarray:
        return mixed(channels, polarities(channel_products(channels[:, 0])))

    def studied(self, items: Columns) -> Columns:
        if not self.segment:
            return items
        length = round(self.segment * int(items["rate"][0]))
        counts = -(-items["rows"] // length)
        if counts.sum() > MOST_ITEMS:
            raise InputError(f"corpus.segment: that makes {counts.sum():,} items, and the limit is {MOST_ITEMS:,}")
        index = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        parts = items.take(np.repeat(np.arange(len(items)), counts)).assign(index=index, top=index * length)
        names = texts(f"{name}#{at}" for name, at in parts.tuples("name", "index"))
        return parts.assign(name=names, rows=np.minimum(length, parts["rows"] - parts["top"]))

    def check_alike(self, items: Columns) -> None:
        check_same(items, "rate", "Hz")

    def at_rate(self, rate: int) -> "Sounds":
        return self.changed(rate=rate)

    def patch(self, size: int) -> Neighborhood:
        return Neighborhood.patch(size, 1)

    def pair(self, lag: int, direction: str = "row") -> Neighborhood:
        return Neighborhood.pair(lag, 0)

    def default_lags(self, rate: int) -> list[int]:
        return Gammatone().default_lags(rate) if rate else []

    @property
    def noun(self) -> str:
        return "segment" if self.segment else "clip"

    def lag_label(self, lag: int) -> str:
        return f"{self.milliseconds(np.asarray(lag)):.2f} ms"

    def milliseconds(self, samples: np.ndarray) -> np.ndarray:
        assert self.rate
        return 1000 * samples / self.rate

    def item_coordinates(self, items: Columns) -> dict[str, Variable]:
        if not self.segment:
            return super().item_coordinates(items)
        return super().item_coordinates(items) | {
            "file": variable("item", items["file"], "recording"),
            "start_s": variable("item", items["top"] / items["rate"], "start in the recording", "s"),
        }

    def item_facts(self, items: Columns) -> dict[str, Variable]:
        own_rates = np.where(items["own_rate"] > 0, items["own_rate"], items["rate"])
        return super().item_facts(items) | {
            "own_rate": variable("item", own_rates, "the file's sample rate", "Hz"),
            "step": variable("item", items["step"], "the file's quantisation step, or 0"),
        }
