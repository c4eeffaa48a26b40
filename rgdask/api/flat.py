"""A lazy corpus as tasks see it, and the datasets and arrays that users give and get in its place."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
import xarray as xr

from rgdask.api.tables import unmasked
from rgdask.corpus.axes import STACKED, as_stack
from rgdask.corpus.catalog import items_of
from rgdask.corpus.columns import TEXT, Columns
from rgdask.corpus.kinds import Images, Sounds
from rgdask.corpus.kinds.signals import Signals
from rgdask.corpus.ragged import coordinates_of, items_in
from rgdask.corpus.readers.base import colours_of
from rgdask.errors import InputError
from rgdask.signals.levels import channel_step

CHUNK_VALUES = 2**22
CorpusLike: TypeAlias = xr.Dataset | xr.DataArray | np.ndarray | da.Array
_OF_A_BAND = ("band", "step_size", "scale", "orientation", "frequency", "channel")


def interleaved(bands: np.ndarray) -> np.ndarray:
    """(band, ...) values with those of one place side by side."""
    return np.moveaxis(bands, 0, -1).ravel()


def _apart(samples: np.ndarray, count: int) -> np.ndarray:
    return samples.reshape(-1, count).T


def band_coordinates(values: xr.Dataset | xr.DataArray) -> dict[str, Any]:
    """Of bands that are ours. Any other dimension of that name holds items."""
    ours = "step_size" in values.coords
    return {name: values[name].variable for name in _OF_A_BAND if ours and name in values.coords}


def items_of_dataset(corpus: xr.Dataset) -> Columns:
    return items_in(lambda name: corpus[name].values if name in corpus.coords else None, source=None)


def remembering(array: xr.DataArray, attributes: Mapping[Hashable, Any], item: Columns) -> xr.DataArray:
    """Unlike attributes, the encoding does not outlast arithmetic, which could change the units."""
    array.encoding["rgdask"] = dict(attributes), item
    array.attrs |= {"rate": int(item["rate"][0])} if item["rate"][0] else {}
    return array


@dataclass(frozen=True)
class Flat:
    samples: da.Array  # all items' rows end to end, with the bands of one place side by side; or (band, sample)
    items: Columns
    kind: str
    bands: list[dict[str, Any]] = field(default_factory=list)  # the coordinates of each, if it has any
    centred: bool = False  # whether its patches are to lose their means
    dims: tuple[str, ...] = ()  # of the array that it was given as, without those of bands and channels

    @classmethod
    def of(cls, corpus: Any, rate: int | None = None, keeps_channels: bool = False, linear: bool = False) -> "Flat":
        """Take a corpus or an array. With `linear`, an array's colours are mixed as light, and not as sRGB's codes."""
        if not isinstance(corpus, xr.Dataset):
            return cls._of_array(corpus, rate, keeps_channels, linear)
        items, samples, bands = items_of_dataset(corpus), corpus["samples"].transpose(..., "sample"), _bands_of(corpus)
        array = da.asarray(samples.data)
        if array.ndim == 2:
            count, array = len(array), array.rechunk({0: -1})
            lengths = tuple(count * own for own in array.chunks[1])
            array = array.map_blocks(interleaved, drop_axis=0, chunks=(lengths,), meta=np.empty(0))
            items = items.assign(
                channels=count, offset=items["offset"] * count, stored_columns=items["columns"] * count
            )
        return cls(array, items, corpus.attrs["kind"], bands, bool(corpus.attrs.get("centred_patches")))

    @classmethod
    def _of_array(cls, array: Any, rate: int | None, keeps_channels: bool, linear: bool) -> "Flat":
        named = (
            array if isinstance(array, xr.DataArray) else xr.DataArray(unmasked(array) if np.ma.isMA(array) else array)
        )
        attributes, like = named.encoding.get("rgdask", ({}, None))
        bands, rate = _bands_of(named), rate or named.attrs.get("rate")
        is_sound = rate or len(set(named.dims) - {"band"} if bands else named.dims) == 1
        reader: Signals = Sounds() if is_sound and "column" not in named.dims else Images(linear=linear)
        keeps = (bool(bands) and "band" in named.dims) or keeps_channels
        labels = {str(name): named[name].values.tolist() for name in named.dims if name in named.coords}
        try:
            roles = reader.axes.roles_of(named.shape, named.dims, labels, keeps)
        except ValueError as error:
            raise InputError(
                f"expected a corpus from open_corpus, a sound, an image, or a stack of those: {error}"
            ) from None
        stack = as_stack(unmasked(da.asanyarray(named.data)), roles).rechunk({2: -1, 3: -1})
        if like is None:
            in_memory = "channel" in roles and isinstance(named.data, np.ndarray)
            step = channel_step(as_stack(named.data, roles)[0]) if in_memory else 0.0
            like = items_of(
                1,
                source=None,
                columns=1,
                rate=rate or 0,
                full_scale=reader.full_scale(getattr(array, "dtype", named.dtype)),
                step=step,
            )
        if keeps and "channel" in roles:
            own = labels.get(str(named.dims[roles.index("channel")]), reader.names_of_channels(stack.shape[3]))
            bands = bands or [{"band": str(name), "step_size": 1, "channel": str(name)} for name in own]
        elif "channel" in roles:
            stack = stack if reader.axes.colour else stack.rechunk({1: -1})  # polarities are of a whole recording
            full_scale = float(like["full_scale"][0])
            stack = stack.map_blocks(
                _mixed, reader, full_scale, chunks=(*stack.chunks[:3], (1,)), meta=np.empty((0,) * 4)
            )
        count, rows, columns, channels = stack.shape
        items = like.take(np.zeros(count, int)).assign(name=np.arange(count).astype(TEXT), rows=rows, columns=columns)
        size = rows * columns * channels
        items = items.assign(channels=channels, stored_columns=columns * channels, offset=np.arange(count) * size)
        dims = ("item",) * any(role in STACKED for role in roles) + (
            ("row", "column") if "column" in roles else ("time",)
        )
        kind = attributes.get("kind", Sounds.name if is_sound else Images.name)
        samples = stack.map_blocks(np.asarray, float, dtype=float).reshape(-1)
        return cls(samples, items, kind, bands, bool(attributes.get("centred_patches")), dims)

    def as_dataset(self) -> xr.Dataset:
        sizes, count, samples = self.items["rows"] * self.items["columns"], len(self.bands), self.samples
        coordinates: dict[str, Any] = {
            name: own._replace(values=own.values.astype(object)) if own.values.dtype == TEXT else own
            for name, own in coordinates_of(self.items.assign(offset=np.cumsum(sizes) - sizes, channels=1)).items()
        }
        if count > 1 and samples.ndim == 1:
            chunks = (count,), tuple(own // count for own in samples.chunks[0])
            samples = samples.map_blocks(_apart, count, new_axis=0, chunks=chunks, meta=np.empty((0, 0)))
        for name in self.bands[0] if self.bands else ():
            coordinates[name] = ("band", [band[name] for band in self.bands]) if count > 1 else self.bands[0][name]
        attributes = {"kind": self.kind} | ({"centred_patches": 1} if self.centred else {})
        return xr.Dataset({"samples": (("band", "sample")[-samples.ndim :], samples)}, coordinates, attributes)

    def as_given(self) -> xr.Dataset | xr.DataArray:
        """An array for an array, whose items all have one shape."""
        dataset, items = self.as_dataset(), self.items
        if not self.dims:
            return dataset
        dims = self.dims if "item" in self.dims or len(items) == 1 else ("item", *self.dims)
        lengths = {"item": len(items), "row": items["rows"][0], "time": items["rows"][0], "column": items["columns"][0]}
        values = dataset["samples"]
        data = values.data.reshape(*values.shape[:-1], *(int(lengths[dim]) for dim in dims))
        array = xr.DataArray(data, band_coordinates(dataset), (*values.dims[:-1], *dims))
        return remembering(array, dataset.attrs, items_of_dataset(dataset.isel(item=0)))


def _mixed(stack: np.ndarray, kind: Signals, full_scale: float) -> np.ndarray:
    if kind.axes.colour:
        stack = stack[..., : colours_of(stack.shape[-1])]
    return np.array([kind.mixed_late(item, full_scale) for item in stack])[..., None]


def _bands_of(values: xr.Dataset | xr.DataArray) -> list[dict[str, Any]]:
    columns = {name: np.atleast_1d(own.values).tolist() for name, own in band_coordinates(values).items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
