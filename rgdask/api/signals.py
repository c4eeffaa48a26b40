"""How a stored model's vectors were made, so that it can take an image or a recording itself."""

import io
import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from rgdask.api.flat import remembering
from rgdask.api.lazy import bandpass
from rgdask.api.patches import patchify, unpatchify
from rgdask.config.experiments import EXPERIMENTS, Place
from rgdask.corpus.axes import MOVE_COLOUR_LAST, are_named
from rgdask.corpus.catalog import items_of
from rgdask.corpus.kinds import Kind
from rgdask.corpus.probing import or_cause
from rgdask.corpus.readers import suffix
from rgdask.errors import InputError, listed
from rgdask.filters import FILTERS
from rgdask.methods.model import Model
from rgdask.storage import locations

_OPTIONS = ("linear", "log", "floor", "flat", "normalize", "channels", "columns", "missing")
_FEWEST_TO_JUDGE = 50
_FARTHEST_ORDINARY = 8  # deviations, for the typical vector
_BRIGHTEST_LOG = 5  # above an image's mean; pixels of 8 bits or more lie beyond it


@dataclass(frozen=True)
class Preparation:
    kind: Kind
    config: dict[str, Any]  # the study's
    experiment: str
    place: Place
    channels: list[str] | None  # that were studied together
    full_scale_is_one: bool  # as for a sound from a file, and not for an array of integers

    def filtered(self, item: Any, dither: bool = False) -> xr.DataArray:
        """Return an image or a recording as the study's model takes it. A likelihood needs the study's `dither` too."""
        settings, rate = dict(self.config["filter"]), self.kind.asked_rate()
        if (filter := FILTERS.known(name := settings.pop("kind"))) is None:
            raise InputError(f"the study's filter is {name}, and a result never imports what it names. Import it first")
        item = _read(self.kind, locations.absolute(item)) if isinstance(item, str | os.PathLike) else item
        item = self._checked(item)
        if getattr(item, "attrs", {}).get("rate", rate) != rate:
            raise InputError(
                f"the sound is at {item.attrs['rate']} Hz, and the model at {rate}. Give its file, which is resampled"
            )
        options = {key: own for key, own in self.kind if key in _OPTIONS and own is not None}
        filtered = bandpass(
            item, filter=filter(**settings), rate=rate, dither=dither, seed=self.config["seed"], **options
        )
        if self.channels and len(set(np.ravel(filtered.coords.get("channel", "")))) != len(self.channels):
            raise InputError(f"the model takes the channels {listed(self.channels)}, which this item does not have")
        if EXPERIMENTS[self.experiment].is_across:
            return filtered.sel(band=list(self.place[::-1]))
        return filtered.sel(band=self.place.band) if self.place.band and "family" not in self._cut else filtered

    def _checked(self, item: Any) -> Any:
        item, is_sound = item if hasattr(item, "dtype") else np.asarray(item), bool(self.kind.asked_rate())
        if item.dtype.kind not in "fiub" or item.ndim < 2 - is_sound:
            raise InputError(f"the model takes vectors, or one {self.kind.noun} as an array or a path")
        if not is_sound and item.shape[:-2] == (3,) and item.shape[-1] > 4 and not are_named(getattr(item, "dims", ())):
            raise InputError(
                f"the shape {item.shape} may be a colour image or three grey ones. For colour, {MOVE_COLOUR_LAST}. "
                "Give grey images one at a time"
            )
        if is_sound and self.full_scale_is_one and item.dtype.kind in "iu":
            half = 2.0 ** (8 * item.dtype.itemsize - 1)
            return item / half - (item.dtype.kind == "u")
        return item

    @property
    def _cut(self) -> dict[str, Any]:
        experiment = EXPERIMENTS[self.experiment]
        section = self.config[experiment.section]
        if experiment.is_across:
            return {"size": 1}
        if experiment.is_pair:
            return {"lag": self.place.extent, "direction": section.get("direction", "row")}
        return {"size": self.place.extent} | ({"family": self.place.band} if section.get("bands") == "family" else {})

    def vectors(self, filtered: xr.DataArray) -> xr.DataArray:
        return patchify(filtered, **self._cut)

    def put_back(self, values: Any, filtered: xr.DataArray) -> xr.DataArray:
        return unpatchify(values, filtered, **self._cut)  # type: ignore[return-value]

    def check_prepared(self, rows: np.ndarray, whitening: Model | None) -> None:
        """Many patches of a filtered image, or without their means, cannot all have one sign."""
        filter = FILTERS.known(self.config["filter"]["kind"])
        is_centred = filter is None or filter.filters or filter.centres_patches
        values = rows[np.isfinite(rows)]
        if len(rows) >= _FEWEST_TO_JUDGE and values.any() and self.kind.centred:
            one_sign = values.min() >= 0 or values.max() <= 0
            too_bright = self.kind.log_floor() and values.min() >= 0 and values.mean() > _BRIGHTEST_LOG
            if (one_sign and is_centred) or too_bright:
                raise InputError(
                    "these look like raw pixels, and the model takes patches that are preprocessed as its "
                    "study's were. Give it the image itself, or patchify(bandpass(image))"
                )
        if whitening:
            _warn_if_far(whitening, rows)


def _warn_if_far(model: Model, rows: np.ndarray) -> None:
    """They may be true outliers, and so are scored all the same."""
    few = rows[:: -(-len(rows) // 1000)] if len(rows) else rows
    if len(few := few[np.isfinite(few).all(axis=1)]) >= _FEWEST_TO_JUDGE:
        typical = np.sqrt(np.median(np.mean(np.square((few - model.mean) @ model.linear.matrix.T), axis=1)))
        if typical > _FARTHEST_ORDINARY:
            warnings.warn(
                f"these vectors lie {typical:,.0f} times as far out as those of the fit. If they are not preprocessed "
                "as its study's were, give the image or the recording itself, as a file or to score_item",
                stacklevel=5,
            )


def _read(kind: Kind, url: str) -> Any:
    """One file, as an ingest would read it."""

    def decoded() -> Any:
        if suffix(url) == ".npy":
            return np.load(io.BytesIO(locations.read(url) or b""))
        if suffix(url) not in kind.readers:
            raise ValueError(f"its suffix is not that of one of the {kind.name} that can be read")
        reader = kind.reader_for(url)
        header, *others = reader.probe(url)
        if others:
            raise ValueError(f"it holds {len(others) + 1:,} items. Give them as an array")
        header = replace(reader.scan(url, header) if reader.scan else header, rate=kind.asked_rate() or 0)
        values = np.concatenate(list(reader.read(url, header))).astype(np.float64 if header.wide else np.float32)
        values = values.reshape(len(values), header.columns, header.channels)
        array = xr.DataArray(values, dims=("row", "column", "channel"))
        array = array.squeeze("column").rename(row="time") if header.rate else array
        facts = {name: getattr(header, name) for name in ("rate", "own_rate", "full_scale", "step")}
        return remembering(array, {"kind": kind.name}, items_of(1, source=None, columns=header.columns, **facts))

    if not locations.exists(url):
        raise InputError(f"there is no file {url}")
    if isinstance(found := or_cause(decoded), str):
        raise InputError(f"{url} cannot be read: {found}")
    return found
