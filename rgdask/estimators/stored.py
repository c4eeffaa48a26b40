"""Estimators from a stored result."""

import json
import os
from collections.abc import Callable

import xarray as xr

from rgdask.estimators import classes
from rgdask.estimators.base import Transform
from rgdask.storage.models import choose_cut, stored_model
from rgdask.storage.results import config_of, open_result

_ESTIMATORS: dict[str, Callable[[], Transform]] = {
    "pca": classes.Whitening,
    "zca": lambda: classes.Whitening("zca"),
    "ica": classes.ICA,
    "rg": classes.RadialGaussianization,
    "ica+rg": lambda: classes.RadialGaussianization("ica"),
    "lp": classes.LpRadialFactorization,
    "dn": classes.DivisiveNormalization,
    "rbig": classes.IterativeGaussianization,
}


def load_model(
    result: str | os.PathLike[str] | xr.DataTree,
    method: str = "rg",
    size: int | None = None,
    *,
    lag: int | None = None,
    item: str | int | None = None,
) -> Transform:
    """The fitted estimator of a patch `size` or a `lag`. Under `fit: item`, name the `item`.

    It takes vectors that were preprocessed as the study's were.
    """
    tree, method = result if isinstance(result, xr.DataTree) else open_result(result), method.lower()
    model = stored_model(tree, *choose_cut(tree, size, lag), method, None if item is None else str(item))
    estimator, config = _ESTIMATORS[method](), config_of(tree)
    ica = config.ica if lag is None else config.ica.model_copy(update={"algorithm": "radical"})
    settings = ica.model_dump() | {"max_samples": ica.samples, "random_state": config.seed}
    estimator.set_params(**{name: settings[name] for name in estimator.get_params() if name in settings})
    estimator._labels = json.loads(tree.attrs["features"])
    return estimator._adopt(model)
