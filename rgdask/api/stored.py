"""Estimators from a stored result."""

import json
import os

import xarray as xr

from rgdask.api.estimators import ESTIMATORS, Estimator
from rgdask.api.transform import Transform
from rgdask.methods import METHODS, Method
from rgdask.results.fits import StoredFits, choose_extent, choose_method
from rgdask.results.opening import config_in, methods_in, open_result


def load_model(
    result: str | os.PathLike[str] | xr.DataTree,
    method: str | type[Method] = "rg",
    size: int | None = None,
    *,
    lag: int | None = None,
    item: str | int | None = None,
) -> Transform:
    """A study's fit, as a fitted estimator. It takes vectors that were preprocessed as the study's were.

    Parameters
    ----------
    result
        A finished study's store, or the result itself.
    method
        One of its methods, by name or by class. Your own must be imported already, or registered by its package.
    size, lag
        The patch size, if the result has several; or the lag, for the fit of pairs.
    item
        Under `fit: item`, the name of the item whose fit it is.
    """
    tree = result if isinstance(result, xr.DataTree) else open_result(result)
    fits = StoredFits(tree, *choose_extent(tree, size, lag), choose_method(tree, method))
    model = fits.model(None if item is None else str(item))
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
    estimator._labels = json.loads(tree.attrs["features"])
    return estimator._adopt(model)
