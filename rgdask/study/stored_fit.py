"""Measuring with an earlier result's global fit: `model:` in a config."""

import json
from dataclasses import replace
from itertools import product
from typing import Any

import xarray as xr

from rgdask.config import Config
from rgdask.config.experiments import Experiment
from rgdask.corpus.catalog import Catalog
from rgdask.errors import InputError
from rgdask.filters import Filter
from rgdask.methods import METHODS, Method
from rgdask.methods.model import Model
from rgdask.results.fits import StoredFits, choose_method, choose_place
from rgdask.results.opening import config_in, methods_in
from rgdask.runtime.keys import is_ours
from rgdask.study.plan import LEFT_OUT_AT_DEFAULT, Cell, Study
from rgdask.study.plugins import fingerprint

# These choose the vectors that are measured, and do not change their units. The columns' names are checked.
_MAY_DIFFER = ("flat", "crop", "segment", "columns", "dims", "missing", "surrogate")


def adopted(config: Config, earlier: xr.DataTree) -> Config:
    """With the fit's sample rate. Any other difference in preprocessing is refused."""
    theirs, kind = config_in(earlier), config.corpus.kind
    if theirs.get("sweep"):
        raise InputError(f"model: {config.model} is a sweep. Name one of its points, as in {config.model}/points/0")
    if theirs["fit"] != "global":
        raise InputError(f"model: {config.model} has a fit for each {theirs['fit']}. Run that study with `fit: global`")
    if not kind.asked_rate() and (rate := theirs["corpus"].get("rate")):
        config = config.changed(corpus=config.corpus.changed(kind=kind.at_rate(rate)))
    ours = config.resolved()
    paths = [("corpus", key) for key in ("kind", *type(kind).model_fields) if key not in _MAY_DIFFER]
    for section, key in [*paths, *(("filter", key) for key in ours["filter"])]:
        theirs[section].setdefault(key, LEFT_OUT_AT_DEFAULT.get(section, {}).get(key))
        if ours[section][key] != theirs[section][key]:
            raise InputError(
                f"{section}.{key} is {ours[section][key]}, but the model was fitted with {theirs[section][key]}. "
                "Preprocessing must match"
            )
    check_filter_code(config.filter, earlier)
    stored = {name.lower(): entry for name, entry in methods_in(earlier).items()}
    methods = {name: _as_fitted(name, method, stored.get(name.lower(), {})) for name, method in config.methods.items()}
    return config.changed(methods=methods, ica=type(config.ica)(**theirs["ica"]))


def _as_fitted(name: str, method: Method, entry: dict[str, Any]) -> Method:
    """With the settings that the stored fit was made with."""
    if entry.get("method") != METHODS.name_of(type(method)):
        return method  # which `stored_models` refuses
    fitted = type(method)(**{key: own for key, own in entry.items() if key not in ("method", "name")})
    for key in method.model_fields_set:
        if (ours := getattr(method, key)) != (theirs := getattr(fitted, key)):
            raise InputError(f"methods: {name} has {key} {ours}, but the model was fitted with {theirs}. Remove it")
    return fitted


def as_fitted_by(result: xr.DataTree | None, catalog: Catalog) -> Catalog:
    """Return the catalogue with the columns that a result's models take, which are then never left out."""
    return catalog if result is None else replace(catalog, fitted_features=json.loads(result.attrs["features"]) or [])


def filter_code(filter: Filter) -> str:
    return "" if is_ours(type(filter)) else fingerprint(filter)


def check_filter_code(filter: Filter, result: xr.DataTree) -> None:
    # Earlier formats hold a digest of another sort, which cannot be compared.
    if result.attrs["format_version"] >= 3 and filter_code(filter) != result.attrs["filter_code"]:
        raise InputError(
            f"the code of the filter {type(filter).__name__}, or what it does, has changed since the fit. "
            "Restore it, or run that study again with --overwrite"
        )


def stored_models(earlier: xr.DataTree | None, study: Study) -> dict[Cell, Model]:
    """Refuses a size, a lag or a method that the fit lacks."""
    models = {}
    for plan in study.plans if earlier is not None else ():
        for place, (name, method) in product(plan.neighborhoods, plan.kept_methods.items()):
            assert earlier is not None
            try:
                theirs = choose_method(earlier, name)
                if (stored := methods_in(earlier)[theirs]["method"]) != METHODS.name_of(type(method)):
                    raise InputError(f"its {theirs} is a fit of {stored}")
                _check_cut_alike(plan.experiment, config_in(earlier))
                asked = {"size": None, "lag": None, "band": place.band or None} | {plan.experiment.word: place.extent}
                asked |= {"band": place[::-1]} if plan.experiment.is_across else {}
                model = StoredFits(earlier, *choose_place(earlier, **asked), theirs).model()
                if len(model.mean) != (d := plan.neighborhoods[place].dimension):
                    raise InputError(f"it takes {len(model.mean)} components, and these vectors have {d}")
                models[Cell(plan.name, place, name)] = model
            except InputError as error:
                raise InputError(f"model: it has no {name} fit for {plan.name} of {place}: {error}") from None
    return models


def _check_cut_alike(experiment: Experiment, theirs: dict[str, Any]) -> None:
    for key in experiment.shaping_keys:
        default = type(experiment).model_fields[key].default
        if (fitted := (theirs[experiment.section] or {}).get(key, default)) != getattr(experiment, key):
            raise InputError(f"it was fitted with {experiment.section}.{key} {fitted}")
