"""Fitted models as plain arrays. Each field of a step is a variable, padded with NaN where lengths differ."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from rgdask.errors import InputError
from rgdask.methods.model import Discarded, Failed, Model, Part
from rgdask.runtime.ledger import padded
from rgdask.storable import defined, name_of

GLOBAL = "(global)"  # the name of a fit that all items share
_MEANINGS = {
    "chain": "the steps in order, then the density",
    "layout": "types and shapes that NaN cannot mark",
    "deviations": "standard deviation of each column, where some are redundant",
    "lattice": "quantisation step of each column, where they are dithered",
    "history": "bits per component that the search had gained on held-out vectors",
    "history_step": "step of the search at which its gain was checked",
}


def named(name: str, dims: Iterable[str]) -> str:
    """Arrays carry their dimensions in their names, so that a task can write them without their classes."""
    return " ".join([name, *dims])


def meaning_of(name: str) -> str:
    return _MEANINGS.get(name, name.replace("_", " "))


def _stored_as(cls: type[Part]) -> str:
    return vars(cls).get("stored_as") or name_of(cls)


def _prefix(stored_as: str) -> str:
    return f"own_{stored_as.partition(':')[2].lower()}" if ":" in stored_as else stored_as


def arrays_of(model: Model | Failed) -> dict[str, Any]:
    if isinstance(model, Failed):
        return {"chain": "", "converged": False, "single_precision": False}
    parts: list[Any] = [*model.steps, model.density, *filter(None, [model.discarded])]
    values: dict[str, list[np.ndarray]] = {}
    layouts: dict[str, list[Any]] = {}
    for part in parts:
        prefix = _prefix(_stored_as(type(part)))
        for field, array in _fields_of(part):
            name = f"{prefix}_{field}"
            dims = part.axes.get(field) or [f"{name}_{axis}" for axis in range(array.ndim)]
            values.setdefault(named(name, [f"{prefix}_step", *dims]), []).append(array.astype(float, copy=False))
            if not vars(type(part)).get("stored_as"):
                layouts.setdefault(name, []).append([array.dtype.str, array.shape])
    optional = {named("deviations", ["feature"]): model.deviations, named("lattice", ["feature"]): model.lattice}
    if len(model.history):
        steps, gains = np.array(model.history, float).T
        optional |= {named("history_step", ["check"]): steps, named("history", ["check"]): gains}
    return {
        **{name: array for name, array in optional.items() if array is not None},
        named("mean", ["feature"]): model.mean,
        named("redundant", ["feature"]): np.bincount(np.array(model.redundant, int), minlength=len(model.mean)) * 1.0,
        "spread": model.spread,
        "chain": " ".join(_stored_as(type(part)) for part in parts),
        "converged": bool(model.converged),
        "single_precision": model.single_precision,
        **({"layout": json.dumps(layouts)} if layouts else {}),
        **{name: padded(arrays) for name, arrays in values.items()},
    }


def _fields_of(part: Any) -> list[tuple[str, np.ndarray]]:
    if not (isinstance(part, Part) and is_dataclass(part)):
        raise InputError(
            f"{type(part).__name__} should be a dataclass, and a subclass of rgdask.Step or rgdask.Density"
        )
    arrays = [(field.name, np.asarray(getattr(part, field.name))) for field in fields(part)]
    for name, array in arrays:
        if array.dtype.kind not in "fiub":
            raise InputError(f"{type(part).__name__}.{name} cannot be stored: it should be real numbers, or an array")
    return arrays


def classes_for(chains: Iterable[str]) -> tuple[dict[str, type], list[str]]:
    """The classes that these chains name and that are defined by now, and the names of the others."""
    parts = {_stored_as(cls): cls for cls in defined().values() if issubclass(cls, Part)}
    names = {name for chain in chains for name in chain.split()}
    return {name: parts[name] for name in names & parts.keys()}, sorted(names - parts.keys())


def model_from(arrays: Mapping[str, Any], classes: Mapping[str, type]) -> Model | None:
    """From one fit's arrays, which may be padded. None where there was no fit."""
    arrays = {name.partition(" ")[0]: array for name, array in arrays.items()}
    layouts, seen, parts = json.loads(str(arrays.get("layout", "")) or "{}"), Counter[str](), []
    for stored_as in str(arrays["chain"]).split():
        part: Any = object.__new__(classes[stored_as])
        for field in fields(part):
            name = f"{_prefix(stored_as)}_{field.name}"
            if name not in arrays:
                raise InputError(f"the stored model has no {field.name}: {stored_as} has changed since the fit")
            array, layout = arrays[name][seen[stored_as]], layouts.get(name)
            value = _restored(array, *layout[seen[stored_as]]) if layout else _trimmed(array)
            object.__setattr__(part, field.name, value)
        seen[stored_as] += 1
        parts.append(part)
    if not parts:
        return None
    discarded = parts.pop() if isinstance(parts[-1], Discarded) else None
    mean = np.array(_trimmed(arrays["mean"]))
    redundant = np.flatnonzero(np.equal(arrays.get("redundant", []), 1)).tolist()
    spread = arrays.get("spread", np.linalg.norm(parts[0].mixing) / np.sqrt(len(mean)))  # format 1 has neither
    flags = bool(arrays["converged"]), bool(arrays["single_precision"])
    model = Model(mean, float(spread), tuple(parts[:-1]), parts[-1], *flags, redundant, discarded)
    deviations, steps, gains = (_if_stored(arrays, name) for name in ("deviations", "history_step", "history"))
    if redundant and deviations is None:  # results of 0.2 lack them, and a whitening's inverse has them
        deviations = np.linalg.norm(model.linear.mixing, axis=1)
    history = (
        [] if steps is None or gains is None else list(zip(steps.astype(int).tolist(), gains.tolist(), strict=True))
    )
    return replace(model, deviations=deviations, lattice=_if_stored(arrays, "lattice"), history=history)


def _if_stored(arrays: Mapping[str, Any], name: str) -> np.ndarray | None:
    """Return one fit's array without its padding, or None if that fit has none."""
    array = np.asarray(arrays.get(name, np.nan))
    return None if np.isnan(array).all() else np.asarray(_trimmed(array))


def _restored(array: np.ndarray, dtype: str, shape: list[int]) -> Any:
    values = np.asarray(array)[tuple(map(slice, shape))].astype(dtype)
    return values if shape else values.item()


def _trimmed(array: np.ndarray) -> np.ndarray | float:
    if not array.ndim:
        return float(array)
    return np.ascontiguousarray(array[tuple(slice(at.max() + 1) for at in np.nonzero(~np.isnan(array)))])
