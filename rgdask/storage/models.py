"""Fitted models as plain arrays. Each field of a step is a variable, padded with NaN where lengths differ."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import xarray as xr

from rgdask.errors import InputError, listed
from rgdask.transforms.divisive import Divisive, NormalInBall
from rgdask.transforms.marginal import Factorial, Marginal
from rgdask.transforms.model import Linear, Model, Normal
from rgdask.transforms.radial import Radial

GLOBAL = "(global)"
EXTENT = {"patches": "patch_size", "pairs": "lag"}
# The names are part of the format.
_CLASSES: dict[str, Any] = {
    "linear": Linear,
    "radial": Radial,
    "divisive": Divisive,
    "marginal": Marginal,
    "normal": Normal,
    "ball": NormalInBall,
    "factorial": Factorial,
}
_NAMES = {cls: name for name, cls in _CLASSES.items()}
_AXES = {
    "mean": ["feature"],
    "redundant": ["feature"],
    "linear_matrix": ["component", "feature"],
    "linear_mixing": ["feature", "component"],
    **{f"radial_{field}": ["radial_knot"] for field in ("log_radius", "log_target")},
    **{
        f"{name}_{field}": ["component", f"{name}_knot"]
        for name in ("marginal", "factorial")
        for field in ("knots", "scores")
    },
}


class NotFittedError(InputError):
    """The data allowed no fit."""


def group_of(study: str, extent: int, method: str) -> str:
    return f"models/{'pairs' if study == 'pairs' else f'patches_{extent}'}/{method}"


def padded(nested: Any) -> np.ndarray:
    """Stack nested lists of arrays; None and what is shorter than the rest become NaN."""
    if not isinstance(nested, list):
        return np.asarray(np.nan if nested is None else nested, float)
    arrays = [padded(inner) for inner in nested]
    depth = max(array.ndim for array in arrays)
    stack = np.full((len(arrays), *np.max([a.shape for a in arrays if a.ndim == depth], axis=0).astype(int)), np.nan)
    for index, array in enumerate(arrays):
        if array.ndim == depth:  # the others hold nothing but None
            stack[index : index + 1][:, *(slice(length) for length in array.shape)] = array
    return stack


def _fields(model: Model | None) -> dict[str, Any]:
    if model is None:
        return {}
    values: dict[str, Any] = {"mean": model.mean, "redundant": np.isin(np.arange(len(model.mean)), model.redundant)}
    parts: list[Any] = [*model.steps, model.density]
    for part in parts:
        for field in fields(part):
            values.setdefault(f"{_NAMES[type(part)]}_{field.name}", []).append(getattr(part, field.name))
    return values


def to_dataset(models: Sequence[Sequence[Model | None]], fits: list[str], study: str, extents: list[int]) -> xr.Dataset:
    """From models by fit and by size or lag."""
    axes = ["fit", EXTENT[study]]
    values = [[_fields(model) for model in row] for row in models]
    variables: dict[str, Any] = {}
    for name in sorted({name for row in values for cell in row for name in cell}):
        step = [] if name in ("mean", "redundant") else [f"{name.partition('_')[0]}_step"]
        stack = padded([[cell.get(name) for cell in row] for row in values])
        variables[name] = (
            [*axes, *step, *_AXES.get(name, [])],
            stack,
            {"long_name": name.replace("_", " "), "units": "1"},
        )
    chains = [[" ".join(_NAMES[type(p)] for p in (*m.steps, m.density)) if m else "" for m in row] for row in models]
    variables["chain"] = (
        axes,
        np.array(chains, object),
        {"long_name": "the steps in order, then the density", "units": "1"},
    )
    for flag in ("converged", "single_precision"):
        flags = [[bool(model and getattr(model, flag)) for model in row] for row in models]
        variables[flag] = (axes, np.array(flags), {"long_name": flag.replace("_", " "), "units": "1"})
    return xr.Dataset(variables, {"fit": np.array(fits, object), EXTENT[study]: extents})


def _from_dataset(stored: xr.Dataset) -> Model:
    seen: Counter[str] = Counter()
    parts = []
    for name in str(stored["chain"].item()).split():
        arrays = [stored[f"{name}_{field.name}"].values[seen[name]] for field in fields(_CLASSES[name])]
        parts.append(_CLASSES[name](*(_trimmed(array) for array in arrays)))
        seen[name] += 1
    converged, single = (bool(stored[flag]) for flag in ("converged", "single_precision"))
    redundant = np.flatnonzero(stored.get("redundant", [])).tolist()  # format 1 has none
    return Model(stored["mean"].values.copy(), tuple(parts[:-1]), parts[-1], converged, single, redundant)


def _trimmed(array: np.ndarray) -> np.ndarray | float:
    if not array.ndim:
        return float(array)
    return np.ascontiguousarray(array[tuple(slice(at.max() + 1) for at in np.nonzero(~np.isnan(array)))])


def choose_cut(result: xr.DataTree, size: int | None, lag: int | None) -> tuple[str, int]:
    """The study and the size or lag that the caller means."""
    study, extent = ("patches", size) if lag is None else ("pairs", lag)
    if study not in result.children:
        other = "name one of its lags" if lag is None else "name one of its sizes"
        raise InputError(f"the result has no {study}: {other}, or run the study with `{study}` set")
    extents = result[study].dataset[EXTENT[study]].values.tolist()
    if extent is None and len(extents) == 1:
        return study, extents[0]
    if extent not in extents:
        raise InputError(f"{'size' if lag is None else 'lag'}: choose one of {listed(extents, 30)}")
    return study, int(extent)  # type: ignore[arg-type]


def stored_model(result: xr.DataTree, study: str, extent: int, method: str, item: str | None = None) -> Model:
    methods = [name for name in result[study].dataset["transform"].values if name != "raw"]
    if method not in methods:
        raise InputError(f"method: the result has {listed(methods)}, not {method}")
    stored = result[group_of(study, extent, method)].to_dataset()
    fits = stored["fit"].values.tolist()
    if fits != [GLOBAL] and item not in fits and (item is not None or len(fits) > 1):
        raise InputError(
            f"the result has a fit for each item, and keeps those of {listed(fits)}. "
            "For any other item, or for new data, run the study with `fit: global`"
        )
    cell = stored.isel(fit=fits.index(item) if item in fits else 0).sel({EXTENT[study]: extent})
    if not cell["chain"].item():
        raise NotFittedError(
            f"no {method} model could be fitted at {EXTENT[study]} {extent}; the report gives the reason"
        )
    return _from_dataset(cell)
