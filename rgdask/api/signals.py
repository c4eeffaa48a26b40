"""How a stored model's vectors were made, so that it can take an image or a recording itself."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from rgdask.api.flat import remembering
from rgdask.api.lazy import bandpass
from rgdask.api.patches import patchify, unpatchify
from rgdask.config.experiments import EXPERIMENTS, Place
from rgdask.corpus.catalog import items_of
from rgdask.corpus.kinds import Kind
from rgdask.corpus.probing import or_cause
from rgdask.errors import InputError
from rgdask.filters import FILTERS
from rgdask.storage import locations

_OPTIONS = ("log", "floor", "flat", "normalize", "channels", "columns")
_FEWEST_TO_JUDGE = 50
_BRIGHTEST_LOG = 5  # above an image's mean; pixels of 8 bits or more lie beyond it


@dataclass(frozen=True)
class Preparation:
    kind: Kind
    config: dict[str, Any]  # the study's
    experiment: str
    place: Place

    def filtered(self, item: Any) -> xr.DataArray:
        settings, rate = dict(self.config["filter"]), self.kind.asked_rate()
        if (filter := FILTERS.known(name := settings.pop("kind"))) is None:
            raise InputError(f"the study's filter is {name}, and a result never imports what it names. Import it first")
        item = _read(self.kind, locations.absolute(item)) if isinstance(item, str | os.PathLike) else item
        if getattr(item, "attrs", {}).get("rate", rate) != rate:
            raise InputError(
                f"the sound is at {item.attrs['rate']} Hz, and the model at {rate}. Give its file, which is resampled"
            )
        options = {key: own for key, own in self.kind if key in _OPTIONS and own is not None}
        filtered = bandpass(item, filter=filter(**settings), rate=rate, **options)
        if EXPERIMENTS[self.experiment].is_across:
            return filtered.sel(band=list(self.place[::-1]))
        return filtered.sel(band=self.place.band) if self.place.band and "family" not in self._cut else filtered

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

    def check_prepared(self, rows: np.ndarray) -> None:
        """Many patches of a filtered image, or without their means, cannot all have one sign."""
        filter = FILTERS.known(self.config["filter"]["kind"])
        is_centred = filter is None or filter.filters or filter.centres_patches
        values = rows[np.isfinite(rows)]
        if len(rows) >= _FEWEST_TO_JUDGE and values.any() and self.kind.centred:
            one_sign = values.min() >= 0 or values.max() <= 0
            if one_sign and (
                is_centred or (self.kind.log_floor() and values.min() >= 0 and values.mean() > _BRIGHTEST_LOG)
            ):
                raise InputError(
                    "these look like raw pixels, and the model takes patches that are preprocessed as its "
                    "study's were. "
                    "Give it the image itself, or patchify(bandpass(image))"
                )


def _read(kind: Kind, url: str) -> xr.DataArray:
    """One file's first item, as an ingest would read it."""

    def decoded() -> xr.DataArray:
        reader = kind.reader_for(url)
        header = reader.probe(url)[0]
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
