"""Opening a finished result."""

import json
import os

import xarray as xr

from rgdask.config import Config
from rgdask.errors import InputError
from rgdask.storage import locations, stores
from rgdask.storage.workspace import Workspace, restored


def open_result(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a result into memory, with every chunk checked."""
    url = locations.absolute(path)
    locations.check_reachable(url)
    if stores.our_attributes(restored(url), "result") is None:
        unfinished = locations.exists(Workspace(url, "result").url)
        cause = "its run has not finished. Run the study again to resume" if unfinished else "check the path"
        raise InputError(f"there is no rgdask result at {url}: {cause}")
    tree: xr.DataTree = stores.load(stores.open_tree(url), url)
    return tree


def config_of(result: xr.DataTree) -> Config:
    return Config.model_validate(json.loads(result.attrs["config"]))
