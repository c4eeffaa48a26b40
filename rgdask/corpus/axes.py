"""What each axis of a user's array stands for. A name is taken at its word; only unnamed axes are guessed at."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

STACKED = ("item", "plane")
MICROSCOPY = ("t", "c", "z", "y", "x")  # OME-Zarr's axes, whose `c` is stains
_FEATURES = ("feature", "features", "component", "components", "channel", "channels", "band", "bands", "c")
_COLOUR = ("rgb", "rgba", "color", "colour", "colors", "colours")
_CHANNEL = ("channel", "channels", "c", *_COLOUR)
_ITEM = ("item", "image", "images", "frame", "frames", "page", "n", "index", "time", "t", "sample")
_NAMED = {
    "images": {
        "item": _ITEM,
        "plane": ("band", "bands", "z"),
        "row": ("y", "row", "rows", "height", "h", "lat", "latitude"),
        "column": ("x", "column", "columns", "col", "width", "w", "lon", "longitude"),
        "channel": _CHANNEL,
    },
    "sounds": {"item": ("item", "clip", "clips", "trial"), "row": ("time", "t"), "channel": _CHANNEL},
    "vectors": {"row": ("time", "t", "sample", "samples"), "column": (*_FEATURES, *_COLOUR)},
}
_LAYOUTS = {
    "images": "(item, y, x), with or without item and a last axis of colour",
    "sounds": "(item, time), with or without item and a last axis of channels",
    "vectors": "(sample, feature) or (item, sample, feature)",
}
_MOST_CHANNELS = {"images": 4, "sounds": 8, "vectors": 0}
_FEWEST_AXES = {"images": 2, "sounds": 1, "vectors": 2}
_RGB = re.compile(r"r(ed)?,g(reen)?,b(lue)?(,a(lpha)?)?|0,1,2(,3)?|1,2,3(,4)?")


def roles_of(
    kind: str, shape: Sequence[int], dimensions: Sequence[object], labels: Mapping[str, Sequence[object]]
) -> tuple[str, ...]:
    """For each axis: "row", "column", "channel" (mixed into one), "item", or "plane" (items of one origin).

    `labels` holds the coordinates of those dimensions that have any.
    """
    names = [_given(name) for name in dimensions] or [""] * len(shape)
    if kind == "images" and names == [""] * len(MICROSCOPY) and shape[-1] > _MOST_CHANNELS[kind]:
        names = list(MICROSCOPY)
    if kind == "images" and tuple(names) in (MICROSCOPY, MICROSCOPY[1:]):
        names[names.index("c")] = "band"
    roles = [next((role for role, words in _NAMED[kind].items() if name in words), "") for name in names]
    if len(shape) > _FEWEST_AXES[kind] and not roles[-1] and shape[-1] <= _MOST_CHANNELS[kind]:
        roles[-1] = "plane" if names[-1] or "channel" in roles else "channel"
    if kind == "images" and "channel" in roles:
        axis = roles.index("channel")
        own = ",".join(map(str, labels.get(str(dimensions[axis]), "rgb"))).lower() if names[axis] else "r,g,b"
        if shape[axis] not in (1, 3, 4) or not _RGB.fullmatch(own):
            roles[axis] = "plane"  # bands or stains
    needed = [role for role in ("row", "column")[: _FEWEST_AXES[kind]] if role not in roles]
    for axis in reversed(range(len(shape))):
        if not roles[axis]:
            roles[axis] = needed.pop() if needed else "plane" if "row" in roles[:axis] else "item"
    guessed_items = sum(role == "item" and not name for role, name in zip(roles, names, strict=True))
    if needed or guessed_items > 1 or any(roles.count(role) > 1 for role in ("row", "column", "channel")):
        raise ValueError(f"its shape is {tuple(shape)}, but {kind} are {_LAYOUTS[kind]}")
    return tuple(roles)


def as_stack(values: Any, roles: Sequence[str]) -> Any:
    """A NumPy or Dask array as (item, row, column, channel)."""
    own = [roles.index(role) if role in roles else None for role in ("row", "column", "channel")]
    stacked = [axis for axis, role in enumerate(roles) if role in STACKED]
    shape = [1 if axis is None else values.shape[axis] for axis in own]
    return values.transpose([*stacked, *(axis for axis in own if axis is not None)]).reshape(-1, *shape)


def _given(name: object) -> str:
    """Nothing for the names that xarray makes up."""
    return "" if name is None or re.fullmatch(r"(phony_)?dim_\d+", str(name)) else str(name).lower()
