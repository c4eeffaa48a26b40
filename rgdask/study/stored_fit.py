"""Measuring with an earlier result's global fit: `model:` in a config."""

from itertools import product
from typing import Any

import xarray as xr

from rgdask.config import Config
from rgdask.errors import InputError
from rgdask.storage.models import choose_cut, stored_model
from rgdask.storage.results import config_of
from rgdask.study.plan import Branch
from rgdask.transforms.model import Model

_MUST_MATCH = ["corpus.kind", "corpus.log", "corpus.floor", "corpus.normalize", "corpus.rate"]
_MUST_MATCH += ["filter.kind", "filter.band", "filter.edge", "filter.frequency"]


def adopt(config: Config, earlier: xr.DataTree) -> None:
    """Take over the fit's sample rate, and refuse any other difference in preprocessing."""
    theirs = config_of(earlier)
    if theirs.fit != "global":
        raise InputError(f"model: {config.model} has a fit for each item. Run that study with `fit: global`")
    if config.corpus.kind == "sounds":
        config.corpus.rate = config.corpus.rate or theirs.corpus.rate

    def value(settings: Config, path: str) -> Any:
        section, key = path.split(".")
        return settings.resolved()[section].get(key)

    for path in _MUST_MATCH:
        if value(config, path) != value(theirs, path):
            raise InputError(
                f"{path} is {value(config, path)}, but the model was fitted with {value(theirs, path)}. "
                "Preprocessing must match"
            )


def given_models(earlier: xr.DataTree | None, branch: Branch) -> dict[int, dict[str, Model]]:
    """By size or lag, then method."""
    given: dict[int, dict[str, Model]] = {}
    if earlier is None or branch.per_item:
        return given
    for extent, method in product(branch.cuts, branch.methods):
        try:
            choose_cut(earlier, *((None, extent) if branch.pairs else (extent, None)))
            given.setdefault(extent, {})[method] = stored_model(earlier, branch.study, extent, method)
        except InputError as error:
            raise InputError(f"model: it has no {method} fit for {branch.study} of {extent}: {error}") from None
    return given
