"""The points of a sweep. Each is a whole result of its own, below `points/`."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from rgdask.errors import InputError, listed
from rgdask.results.opening import config_in


def dimension_of(key: str) -> str:
    return key.replace(".", "_")


def labels_of(values: list[Any]) -> np.ndarray:
    """Numbers and truth values stay what they are, and anything else becomes text."""
    if {type(own) for own in values} <= {int, float} or all(isinstance(own, bool) for own in values):
        return np.array(values)
    return np.array([own if isinstance(own, str) else json.dumps(own) for own in values], object)


def sweep_in(result: xr.DataTree) -> dict[str, list[Any]]:
    return dict(config_in(result).get("sweep") or {})


def _point(result: xr.DataTree, number: int) -> xr.DataTree:
    return result.children["points"].children[str(number)].copy()


def first_point(result: xr.DataTree) -> xr.DataTree:
    return _point(result, 0) if sweep_in(result) else result


def chosen_point(result: xr.DataTree, point: Mapping[str, Any] | None) -> tuple[xr.DataTree, str]:
    """And its path below the result."""
    sweep, asked, positions = sweep_in(result), {dimension_of(key): own for key, own in (point or {}).items()}, []
    if unknown := asked.keys() - set(map(dimension_of, sweep)):
        raise InputError(f"point: the result has no sweep of {listed(sorted(unknown))}")
    for key, values in sweep.items():
        value = asked.get(dimension_of(key), values[0] if len(values) == 1 else ...)
        found = [at for at, label in enumerate(labels_of(values).tolist()) if value in (values[at], label)]
        if not found:
            raise InputError(f"point: the result is a sweep. Choose {key} among {listed(map(json.dumps, values), 40)}")
        positions.append(found[0])
    if not sweep:
        return result, ""
    number = int(np.ravel_multi_index(positions, [len(own) for own in sweep.values()]))
    return _point(result, number), f"/points/{number}"


def select_point(result: xr.DataTree, point: Mapping[str, Any]) -> xr.DataTree:
    """One study of a sweep, as a result of its own, with its models and all that the plots need.

    Parameters
    ----------
    result
        Of a config with `sweep`.
    point
        The value of each swept key, as in {"corpus.log": False}.
    """
    return chosen_point(result, point)[0]
