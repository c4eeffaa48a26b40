"""Estimators from a stored result."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from rgdask.api.estimators import ESTIMATORS, Estimator
from rgdask.api.signals import Preparation
from rgdask.api.transform import Transform
from rgdask.methods import METHODS, Method
from rgdask.results.fits import StoredFits, choose_method, choose_place
from rgdask.results.opening import config_in, kind_in, methods_in, open_result
from rgdask.results.points import chosen_point


def load_model(
    result: str | os.PathLike[str] | xr.DataTree,
    method: str | type[Method] = "rg",
    size: int | None = None,
    *,
    lag: int | None = None,
    band: str | Sequence[str] | None = None,
    item: str | int | None = None,
    group: str | None = None,
    point: Mapping[str, Any] | None = None,
) -> Transform:
    """A study's fit, as a fitted estimator. It knows the study's preprocessing, and so takes items as well as vectors.

    Parameters
    ----------
    result
        A finished study's store, or the result itself.
    method
        One of its methods, by name or by class. Your own must be imported already, or registered by its package.
    size, lag
        The patch size, if the result has several; or the lag, for the fit of pairs.
    band
        Where several were studied apart; or two, for the pair across them.
    item
        Under `fit: item`, the name of the item whose fit it is.
    group
        The same under `fit: group`.
    point
        Of a sweep: the value of each swept key, as in {"corpus.log": False}.
    """
    tree, _ = chosen_point(result if isinstance(result, xr.DataTree) else open_result(result), point)
    fits = StoredFits(tree, *choose_place(tree, size, lag, band), choose_method(tree, method))
    fits.check_has_groups(group)
    model = fits.model(group if item is None else str(item))
    settings, config = dict(methods_in(tree)[fits.method]), config_in(tree)
    stored, _ = settings.pop("method"), settings.pop("name")
    estimator: Transform = Estimator()
    if cls := method if isinstance(method, type) else METHODS.known(stored):
        ica = fits.experiment().method_defaults(config["ica"] | {"max_samples": config["ica"]["samples"]})
        completed = cls(**settings).with_defaults(random_state=config["seed"], **ica)
        estimator = Estimator(completed)
        if cls in ESTIMATORS:
            estimator = ESTIMATORS[cls][0](**ESTIMATORS[cls][1])
            estimator.set_params(**{name: own for name, own in completed if name in estimator.get_params()})
    if kind_in(tree).columns_are_variables:
        estimator._labels = list(fits.place[::-1]) if fits.experiment.is_across else json.loads(tree.attrs["features"])
    else:
        channels, steps = json.loads(tree.attrs["features"]), tree["corpus"].dataset.get("step", 0)
        estimator._preparation = Preparation(
            kind_in(tree), config, fits.experiment.name, fits.place, channels, bool(np.max(steps) < 1)
        )
    return estimator._adopt(model)
