"""How much multi-information a fitted estimator removes."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from rgdask.errors import InputError
from rgdask.estimators import tables
from rgdask.estimators.base import Transform
from rgdask.information.series import Series
from rgdask.signals.dither import atom_bits, dither_rows
from rgdask.transforms.measure import check_density, check_series, delta_i_of


def delta_i(estimator: Transform, x: Any, *, series: Series = "auto", random_state: int = 0) -> float:
    """The multi-information that a fitted estimator removes from the rows of `x`, in bits per component.

    Large input is measured on a seeded sample of 2**26 values. Quantised columns are dithered by one step.
    Columns that the fit found redundant are left out. `series` is as for `multi_information`.
    """
    check_is_fitted(estimator)
    model = estimator.model_
    if model.discarded:
        raise InputError("ΔI needs an invertible transform, and this one reduces the dimension")
    tables.check_columns(x, estimator._labels)
    columns = tables.sample_for_estimate(x, tables.MOST_VALUES, random_state)
    if len(columns) != len(model.mean):
        raise InputError(f"x has {len(columns)} columns, but the estimator was fitted on {len(model.mean)}")
    centred = dither_rows(columns, random_state)
    centred -= model.mean[:, None]
    check_density(centred, model, atom_bits(columns), tables.column_names(x))
    removed = delta_i_of(centred, [model])
    check_series(centred, model, removed, series)
    return float(removed[0])
