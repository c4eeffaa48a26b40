"""Opening a finished result, and what it says of its own config. Nothing that it names is imported."""

import json
import os
from typing import Any

import numpy as np
import xarray as xr

from rgdask.corpus.kinds import KINDS, Kind
from rgdask.errors import InputError
from rgdask.storage import locations, stores
from rgdask.storage.workspace import Workspace, restored

_MOST_LOADED_MODEL_BYTES = 2**27
_MOST_TEXTS_AT_ONCE = 2**15


def open_result(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a result into memory, with every chunk checked.

    Parameters
    ----------
    path
        The study's `output`.

    Returns
    -------
    xarray.DataTree
        Its models are read only when they are used, if together they are over 128 MB.
    """
    url = locations.absolute(path)
    locations.check_reachable(url)
    if stores.our_attributes(restored(url), "result") is None:
        unfinished = locations.exists(Workspace(url, "result").url)
        cause = "its run has not finished. Run the study again to resume" if unfinished else "check the path"
        raise InputError(f"there is no rgdask result at {url}: {cause}")
    groups = stores.open_groups(url)
    models = {name for name in groups if "/models/" in name}
    lazy = models if sum(groups[name].nbytes for name in models) > _MOST_LOADED_MODEL_BYTES else set()
    by_item: dict[str, xr.Coordinates] = {}  # a result's groups have the same, of which a million are worth sharing
    for name in sorted(groups.keys() - lazy):
        group, parent = groups[name], name.rpartition("/")[0]
        own = {key: value for key, value in group.coords.variables.items() if "item" in value.dims}
        if parent in by_item:
            for variable in own.values():  # its own copies are only checked
                for rows in _parts_of(variable):
                    stores.load(variable[rows], url)
        elif own:
            by_item[parent] = xr.Coordinates(_loaded(own, url))
        rest = {key: value for key, value in group.variables.items() if key not in own}
        coordinates = [key for key in rest if key in group.coords]
        read = xr.Dataset(_loaded(rest, url), attrs=group.attrs).set_coords(coordinates)
        groups[name] = read.assign_coords(by_item[parent]) if own else read
    return xr.DataTree.from_dict(groups)


def _parts_of(variable: xr.Variable) -> list[slice]:
    return [slice(start, start + _MOST_TEXTS_AT_ONCE) for start in range(0, len(variable), _MOST_TEXTS_AT_ONCE)]


def _loaded(variables: dict[Any, xr.Variable], url: str) -> dict[Any, xr.Variable]:
    """Text is read a part at a time, and equal texts become one object."""
    loaded, texts = {}, dict[str, str]()
    for name, variable in variables.items():
        if variable.dtype.kind in "OT" and variable.size > _MOST_TEXTS_AT_ONCE:
            values = np.empty(variable.shape, object)
            for rows in _parts_of(variable):
                part = stores.load(variable[rows], url).values
                values[rows].ravel()[:] = [texts.setdefault(own, own) for own in part.ravel().tolist()]
            variable = variable.copy(deep=False, data=values)
        loaded[name] = stores.load(variable, url)
    return loaded


def config_in(result: xr.DataTree) -> dict[str, Any]:
    settings: dict[str, Any] = json.loads(result.attrs["config"])
    return settings


def kind_in(result: xr.DataTree) -> Kind:
    corpus = config_in(result)["corpus"]
    kind = KINDS[corpus["kind"]]
    return kind(**{key: corpus[key] for key in kind.model_fields if key in corpus})


def methods_in(result: xr.DataTree) -> dict[str, dict[str, Any]]:
    """By name, each as a config would give it."""
    entries = ({"method": own, "name": own} if isinstance(own, str) else own for own in config_in(result)["methods"])
    return {entry["name"]: entry for entry in entries}
