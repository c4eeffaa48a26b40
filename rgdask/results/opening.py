"""Opening a finished result, and what it says of its own config. Nothing that it names is imported."""

import json
import os
from typing import Any

import xarray as xr

from rgdask.corpus.kinds import KINDS, Kind
from rgdask.errors import InputError
from rgdask.storage import locations, stores
from rgdask.storage.workspace import Workspace, restored

_MOST_LOADED_MODEL_BYTES = 2**27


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
    models = {name for name in groups if name.startswith("/models/")}
    lazy = models if sum(groups[name].nbytes for name in models) > _MOST_LOADED_MODEL_BYTES else set()
    by_item: Any = None  # several groups have the same, of which a million names are worth sharing
    for name in sorted(groups.keys() - lazy):
        group = stores.load(groups[name], url)
        own = {key: value for key, value in group.coords.variables.items() if value.dims == ("item",)}
        group = group.assign_coords(
            {dim: group.variables[dim] for dim in group.dims if dim in group.coords and dim != "item"}
        )
        if own:
            by_item = by_item or xr.Coordinates(own)
            group = group.assign_coords(by_item)
        groups[name] = group
    return xr.DataTree.from_dict(groups)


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
