"""How much multi-information a fitted estimator removes."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from rgdask.errors import InputError, listed
from rgdask.estimators import tables
from rgdask.estimators.base import Transform
from rgdask.signals.dither import dither_rows
from rgdask.transforms.measure import delta_i_of


def delta_i(estimator: Transform, x: Any, *, random_state: int = 0) -> float:
    """The multi-information that a fitted estimator removes from the rows of `x`, in bits per component.

    Large input is measured on a seeded sample of 2**26 values. Quantised columns are dithered by one step.
    """
    check_is_fitted(estimator)
    components, features = estimator.components_.shape
    if components < features:
        raise InputError("ΔI needs an invertible transform, and this one reduces the dimension")
    columns = tables.sample_for_estimate(x, tables.MOST_VALUES, random_state)
    if len(columns) != features:
        raise InputError(f"x has {len(columns)} columns, but the estimator was fitted on {features}")
    if not np.ptp(columns, axis=1).all():
        raise InputError(f"constant columns have no entropy: {listed(np.flatnonzero(np.ptp(columns, axis=1) == 0))}")
    columns = dither_rows(columns, random_state)
    columns -= estimator.mean_[:, None]
    return float(delta_i_of(columns, [estimator.model_])[0])
