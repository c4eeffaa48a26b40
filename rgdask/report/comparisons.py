"""Tests between groups of items, and paired between methods. Their unit is the item's origin."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rgdask.corpus.metadata import UNLISTED
from rgdask.report.labels import further_measures
from rgdask.report.means import Means, means_of
from rgdask.report.summary import gain_of, main_measure, origins_of, removed_by, with_all

MOST_GROUPS = 64
_MEANINGS = {
    "difference": "the first less the other, in the units of the quantity",
    "interval": "half-width of the 95% interval, widened for the number of comparisons (Bonferroni)",
    "p_value": "two-sided, corrected for the number of comparisons (Holm)",
    "p_uncorrected": "two-sided",
}


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    corrected = np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def _tested(means: Means) -> np.ndarray:
    """As `_MEANINGS` lists them, for one family of comparisons."""
    p_values = means.p_value()
    made, corrected = ~np.isnan(p_values), p_values.copy()
    corrected[made] = holm(p_values[made])
    return np.array([means.mean, means.interval(int(made.sum())), corrected, p_values])


def _both_ways(tested: np.ndarray, count: int, axis: int) -> np.ndarray:
    """From an axis of pairs in the order of `combinations`, to two axes."""
    tested = np.moveaxis(tested, axis, 1)
    first, second = np.triu_indices(count, 1)
    square = np.full((len(tested), count, count, *tested.shape[2:]), np.nan)
    square[:, first, second] = square[:, second, first] = tested
    square[0, second, first] *= -1
    return np.moveaxis(square, (1, 2), (axis, axis + 1))


def comparisons_of(measures: xr.Dataset) -> dict[str, xr.Dataset]:
    """From an experiment's group of a result. Each quantity's comparisons are corrected as one family."""
    name, origins = main_measure(measures), origins_of(measures)
    quantities = {own: measures[own] for own in (name, *further_measures(measures))}
    if "other_band" in measures.dims:  # each pair of bands is there twice
        once = xr.DataArray(~np.tri(measures.sizes["band"], dtype=bool), dims=("band", "other_band"))
        quantities = {key: own.where(once) for key, own in quantities.items()}
    groups, labels = pd.factorize(measures["group"].values, sort=True)
    labels = list(labels) if 1 < len(labels) <= MOST_GROUPS else []
    found = {}
    coordinates: dict[Any, Any] = {key: own for key, own in measures[name].coords.items() if "item" not in own.dims}
    dims, methods = measures[name].dims[1:], measures["transform"].values
    if len(methods) > 1:
        tested = [_between_methods(own.values, origins, groups if labels else None) for own in quantities.values()]
        own = {"group": with_all(labels), "other_transform": methods, "quantity": [*quantities]}
        found["methods"] = _dataset(tested, ("group", *dims, "other_transform"), coordinates, own)
    if len(listed := [at for at, label in enumerate(labels) if label != UNLISTED]) > 1:
        if "pca" in methods:
            is_baseline = measures["transform"].isin(["raw", "pca"])
            quantities["gain"] = gain_of(removed_by(quantities[name])).where(~is_baseline)
        tested = [_between_groups(own.values, origins, groups, listed) for own in quantities.values()]
        own = {dim: [labels[at] for at in listed] for dim in ("group", "other_group")} | {"quantity": [*quantities]}
        found["groups"] = _dataset(tested, ("group", "other_group", *dims), coordinates, own)
    return found


def _between_methods(values: np.ndarray, origins: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """All items together are one family, and the groups another."""
    pairs, families = list(combinations(range(values.shape[-1]), 2)), []
    for by in [None] if groups is None else [None, groups]:
        each = [means_of((values[..., a] - values[..., b]).reshape(len(values), -1), origins, by) for a, b in pairs]
        families.append(_tested(Means(*np.stack([[own.mean, own.error, own.freedom] for own in each], axis=-1))))
    tested = np.concatenate(families, axis=1).reshape(len(_MEANINGS), -1, *values.shape[1:-1], len(pairs))
    return _both_ways(tested, values.shape[-1], tested.ndim - 1)


def _between_groups(values: np.ndarray, origins: np.ndarray, groups: np.ndarray, listed: list[int]) -> np.ndarray:
    apart = means_of(values.reshape(len(values), -1), origins, groups).differences()
    pairs = tuple(np.array(list(combinations(listed, 2))).T)
    tested = _tested(Means(apart.mean[pairs], apart.error[pairs], apart.freedom[pairs]))
    return _both_ways(tested.reshape(len(_MEANINGS), -1, *values.shape[1:]), len(listed), 1)


def _dataset(
    tested: list[np.ndarray], dims: tuple[Any, ...], shared: dict[Any, Any], labels: dict[str, Any]
) -> xr.Dataset:
    variables = {
        name: (("quantity", *dims), np.array([own[at] for own in tested]), {"long_name": meaning, "units": "1"})
        for at, (name, meaning) in enumerate(_MEANINGS.items())
    }
    return xr.Dataset(variables, shared | {dim: np.array(own, object) for dim, own in labels.items()})
