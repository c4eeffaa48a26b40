"""What each axis of a user's array stands for. A name is taken at its word; only unnamed axes are guessed at."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

STACKED = ("item", "plane")
MICROSCOPY = ("t", "c", "z", "y", "x")  # OME-Zarr's axes, whose `c` is stains
COLOUR = ("rgb", "rgba", "color", "colour", "colors", "colours")
CHANNEL = ("channel", "channels", "c", *COLOUR)
SPECTRAL = ("band", "bands", "wavelength", "wavelengths")
MOVE_COLOUR_LAST = "move it last, with np.moveaxis(image, -3, -1)"
_RGB = re.compile(r"r(ed)?,g(reen)?,b(lue)?(,a(lpha)?)?|0,1,2(,3)?|1,2,3(,4)?")


@dataclass(frozen=True)
class Axes:
    """How the arrays of one kind of corpus are laid out."""

    named: dict[str, tuple[str, ...]]  # the names that stand for each role
    layout: str  # in words
    fewest: int  # a row, or a row and a column
    most_channels: int = 0  # on a last axis that has no name
    colour: bool = False  # only channels that are colours are mixed, and a microscope's are not

    def roles_of(
        self,
        shape: Sequence[int],
        dimensions: Sequence[object],
        labels: Mapping[str, Sequence[object]],
        keeps_channels: bool = False,
    ) -> tuple[str, ...]:
        """For each axis: "row", "column", "channel", "item", or "plane" (items of one origin).

        `labels` holds the coordinates of those dimensions that have any.
        """
        names = [_given(name) for name in dimensions] or [""] * len(shape)
        if self.colour and names == [""] * len(MICROSCOPY) and shape[-1] > self.most_channels:
            names = list(MICROSCOPY)
        if self.colour and tuple(names) in (MICROSCOPY, MICROSCOPY[1:]):
            names[names.index("c")] = "band"
        roles = [next((role for role, words in self.named.items() if name in words), "") for name in names]
        if keeps_channels and "channel" not in roles and len(shape) > self.fewest:
            spectral = [axis for axis, name in enumerate(names) if name in SPECTRAL]
            if spectral or not roles[-1]:
                roles[spectral[0] if spectral else -1] = "channel"
            if not (spectral or names[-1]) and shape[-self.fewest - 1] <= self.most_channels < shape[-1]:
                raise ValueError(
                    f"its shape is {tuple(shape)}, but channels are the last axis unless the axes are named"
                )
        if len(shape) > self.fewest and not roles[-1] and shape[-1] <= self.most_channels:
            roles[-1] = "plane" if names[-1] or "channel" in roles else "channel"
        if self.colour and "channel" in roles and not keeps_channels:
            axis = roles.index("channel")
            own = ",".join(map(str, labels.get(str(dimensions[axis]), "rgb"))).lower() if names[axis] else "r,g,b"
            if shape[axis] not in (1, 3, 4) or not _RGB.fullmatch(own):
                roles[axis] = "plane"  # bands or stains
        needed = [role for role in ("row", "column")[: self.fewest] if role not in roles]
        for axis in reversed(range(len(shape))):
            if not roles[axis]:
                roles[axis] = needed.pop() if needed else "plane" if "row" in roles[:axis] else "item"
        guessed_items = sum(role == "item" and not name for role, name in zip(roles, names, strict=True))
        if needed or guessed_items > 1 or any(roles.count(role) > 1 for role in ("row", "column", "channel")):
            colour_first = self.colour and not any(names) and len(shape) > 3 and shape[-3] == 3
            hint = f". If its axis of 3 is colour, {MOVE_COLOUR_LAST}" if colour_first else ""
            raise ValueError(f"its shape is {tuple(shape)}, but {self.layout}{hint}")
        return tuple(roles)


def as_stack(values: Any, roles: Sequence[str]) -> Any:
    """A NumPy or Dask array as (item, row, column, channel)."""
    own = [roles.index(role) if role in roles else None for role in ("row", "column", "channel")]
    stacked = [axis for axis, role in enumerate(roles) if role in STACKED]
    shape = [1 if axis is None else values.shape[axis] for axis in own]
    return values.transpose([*stacked, *(axis for axis in own if axis is not None)]).reshape(-1, *shape)


def are_named(dimensions: Sequence[object]) -> bool:
    """Return whether an array's owner gave any of its dimensions a name."""
    return any(map(_given, dimensions))


def _given(name: object) -> str:
    """Nothing for the names that xarray makes up."""
    return "" if name is None or re.fullmatch(r"(phony_)?dim_\d+", str(name)) else str(name).lower()
