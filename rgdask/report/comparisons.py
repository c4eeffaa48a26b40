"""Tests between methods, between groups of items, and between the points of a sweep. Their unit is the origin.

Each p-value and its interval are corrected alike, by Bonferroni's method, so that they always agree.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rgdask.config.experiments import EXPERIMENTS
from rgdask.corpus.metadata import UNLISTED
from rgdask.report.labels import EXTENT, MEASURE, experiments_in, further_measures, telling_extent
from rgdask.report.means import Means, differences_of, means_of
from rgdask.report.summary import ALL, gains_of, main_measure, origins_of, summarised_items, with_all
from rgdask.results.points import dimension_of, sweep_in

MOST_COMPARED = 64  # groups, or values of one swept setting
_CORRECTION = {"correction": "Bonferroni"}
_MEANINGS = {
    "difference": "the first less the other, in the units of the quantity",
    "interval": "half-width of the 95% interval, widened for the number of comparisons (Bonferroni)",
    "p_value": "two-sided, corrected for the number of comparisons (Bonferroni)",
    "p_uncorrected": "two-sided",
}


def comparisons_of(experiments: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """Compare the methods and the groups of a study, and return the tests by their paths in its result."""
    between_methods = {
        f"comparisons/{name}/methods": compare_methods(measures, name)
        for name, measures in experiments.items()
        if measures.sizes["transform"] > 1
    }
    between_groups = {
        f"comparisons/{name}/groups": differences
        for name, measures in experiments.items()
        if (differences := _group_differences(measures)) is not None
    }
    return between_methods | _tested_together(between_groups)


def comparisons_in(result: xr.DataTree, study: str, between: str) -> xr.Dataset | None:
    """Return one of a result's comparisons. Those of release 0.2 are made anew, since their p and interval differed."""
    path = f"comparisons/{study}/{between}"
    if f"/{path}" not in result.groups:
        return None
    if "correction" in result[path].attrs or sweep_in(result):
        return result[path].to_dataset()
    return comparisons_of({name: summarised_items(result[name].to_dataset()) for name in experiments_in(result)})[path]


def compare_methods(measures: xr.Dataset, study: str) -> xr.Dataset:
    """Compare every two methods by a paired test, over all items and within each group.

    The comparisons that the finding speaks of are fixed beforehand, and are corrected apart from the others: those of
    all items at one size or lag. So are those within groups, and those against doing nothing.
    """
    groups, labels = _groups_of(measures)
    origins, quantities = origins_of(measures), _quantities(measures, with_gains=False)
    methods, dims = measures["transform"].values, quantities.dims[1:]
    shape = (1 + len(labels), *quantities.shape[1:], len(methods))
    means = Means(np.full(shape, np.nan), np.full(shape, np.nan), np.full(shape, np.nan))
    for first, second in combinations(range(len(methods)), 2):
        differences = quantities.values[..., first] - quantities.values[..., second]
        for rows, by in [(slice(1), None), (slice(1, None), groups)][: 2 if labels else 1]:
            found = means_of(differences, origins, by)
            for sign, place in ((1, (rows, ..., first, second)), (-1, (rows, ..., second, first))):
                means.mean[place], means.error[place] = sign * found.mean, found.error
                means.freedom[place] = found.freedom
    added = {"group": _as_text(with_all(labels)), "other_transform": methods}
    compared = _as_dataset(means, ("group", *dims, "other_transform"), quantities, added)

    is_planned = compared["group"] == ALL
    if "band" in dims:  # the finding is of each item's mean over the bands
        is_planned = xr.zeros_like(is_planned)
    elif EXTENT[study] in dims:
        is_planned = is_planned & (compared[EXTENT[study]] == telling_extent(measures, study))
    is_within_a_group = compared["group"] != ALL
    is_against_raw = (compared["transform"] == "raw") | (compared["other_transform"] == "raw")
    families = [
        scope & kind
        for scope in (is_planned, ~is_planned & ~is_within_a_group, is_within_a_group)
        for kind in (is_against_raw, ~is_against_raw)
    ]
    return _tested_by_family(compared, families)


def compare_points(experiments: Mapping[str, xr.Dataset], sweep: Mapping[str, Sequence[Any]]) -> dict[str, xr.Dataset]:
    """Compare every two values of each swept setting, with the others held, on the experiments of the whole sweep."""
    found = {}
    for key in (key for key, values in sweep.items() if 1 < len(values) <= MOST_COMPARED):
        for study, measures in experiments.items():
            differences = _point_differences(measures, key, list(sweep))
            is_planned = planned_in_a_sweep(differences["mean"], study, key, list(sweep))
            found[f"comparisons/{study}/{dimension_of(key)}"] = _tested_by_family(
                differences, [is_planned, ~is_planned]
            )
    return found


def planned_in_a_sweep(differences: xr.DataArray, study: str, key: str, keys: list[str]) -> xr.DataArray:
    """Return which differences along `key` the finding speaks of: one size or lag, at the other keys' first values."""
    is_planned = differences.notnull()
    for dim in (dimension_of(other) for other in keys if other != key):
        is_planned &= xr.DataArray(np.arange(differences.sizes[dim]) == 0, dims=dim)
    if EXPERIMENTS[study].is_across:
        return is_planned
    extent = telling_extent(differences.where(is_planned).to_dataset(name=MEASURE[study]), study)
    return is_planned & (differences[EXTENT[study]] == extent)


def changes_the_vectors(key: str) -> bool:
    """Return whether points that differ in this setting measure other values, whose likelihoods do not compare."""
    return key.startswith(("corpus.", "filter.")) and key != "corpus.test"


def _point_differences(measures: xr.Dataset, key: str, keys: list[str]) -> xr.Dataset:
    """Return the differences along one swept dimension. Points are groups that share their origins."""
    swept, others = dimension_of(key), [dimension_of(other) for other in keys if other != key]
    quantities = _quantities(measures, with_gains=True)
    if changes_the_vectors(key):
        quantities = quantities.drop_sel(quantity="log_likelihood", errors="ignore")
    if "held_out" in measures.coords:  # a point without a split is summarised over all its items
        quantities = quantities.where(measures["held_out"] | ~measures["held_out"].any("item"))
    quantities = quantities.transpose(*others, swept, "item", ...)
    by_item = quantities.isel(dict.fromkeys(quantities.dims[len(others) + 2 :], 0), drop=True)
    origins = measures["origin"].variable.set_dims(dict(by_item.sizes)).values
    points, parts = np.repeat(np.arange(measures.sizes[swept]), measures.sizes["item"]), []
    for place in np.ndindex(by_item.shape[:-2]):
        values = quantities.values[place]
        found = differences_of(values.reshape(len(points), *values.shape[2:]), origins[place].ravel(), points)
        parts.append([found.mean, found.error, found.freedom])
    means = Means(*np.moveaxis(np.array(parts), 1, 0).reshape(3, *by_item.shape[:-2], *found.mean.shape))
    dims = (*others, swept, f"other_{swept}", *quantities.dims[len(others) + 2 :])
    return _as_dataset(means, dims, quantities, {f"other_{swept}": measures[swept].values})


def _group_differences(measures: xr.Dataset) -> xr.Dataset | None:
    groups, labels = _groups_of(measures)
    listed = [label for label in labels if label != UNLISTED]
    if len(listed) < 2:
        return None
    quantities = _quantities(measures, with_gains=True)
    means = differences_of(quantities.values, origins_of(measures), groups)
    added = dict.fromkeys(["group", "other_group"], _as_text(labels))
    differences = _as_dataset(means, (*added, *quantities.dims[1:]), quantities, added)
    return differences.sel(group=listed, other_group=listed)


def _groups_of(measures: xr.Dataset) -> tuple[np.ndarray, list[str]]:
    """Return the number of each item's group, and the groups' labels; no labels unless they can be compared."""
    groups, labels = pd.factorize(measures["group"].values, sort=True)
    return groups, list(labels) if 1 < len(labels) <= MOST_COMPARED else []


def _quantities(measures: xr.Dataset, with_gains: bool) -> xr.DataArray:
    """Return what is compared, as (item, quantity, ..., transform)."""
    quantities = {name: measures[name] for name in (main_measure(measures), *further_measures(measures))}
    quantities |= gains_of(measures) if with_gains else {}
    stacked = xr.Dataset({name: values.variable for name, values in quantities.items()}).to_dataarray("quantity")
    places = {name: values.variable for name, values in measures.coords.items() if "item" not in values.dims}
    stacked = stacked.assign_coords(places | {"quantity": _as_text(list(quantities))})
    if "other_band" in stacked.dims:  # each pair of bands is there twice
        once = ~np.tri(stacked.sizes["band"], stacked.sizes["other_band"], dtype=bool)
        stacked = stacked.where(xr.DataArray(once, dims=("band", "other_band")))
    return stacked.transpose("item", "quantity", ..., "transform")


def _as_text(labels: list[str]) -> np.ndarray:
    return np.array(labels, object)


def _as_dataset(means: Means, dims: tuple[Hashable, ...], like: xr.DataArray, added: Mapping[str, Any]) -> xr.Dataset:
    variables = {"mean": (dims, means.mean), "error": (dims, means.error), "freedom": (dims, means.freedom)}
    coordinates = {name: values.variable for name, values in like.coords.items() if "item" not in values.dims}
    return xr.Dataset(variables, {**coordinates, **added}).transpose("quantity", ...)


def _count(differences: xr.Dataset) -> xr.DataArray:
    """Return the number of tests of each quantity. Each is stored both ways round."""
    is_test = (differences["error"] > 0) | (abs(differences["mean"]) > differences["error"])
    return is_test.sum([dim for dim in is_test.dims if dim != "quantity"]) // 2


def _tested_together(differences: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """Test differences of several experiments, with all those of one quantity as one family."""
    counts = [_count(experiment).to_series() for experiment in differences.values()]
    totals = pd.concat(counts).groupby("quantity").sum().to_xarray() if counts else xr.DataArray()
    return {path: _tested(found, totals.sel(quantity=found["quantity"])) for path, found in differences.items()}


def _tested_by_family(differences: xr.Dataset, families: list[xr.DataArray]) -> xr.Dataset:
    """Test differences that these masks share out among families."""
    return _tested(differences, sum(_count(differences.where(family)).where(family, 0) for family in families))


def _tested(differences: xr.Dataset, tests: Any) -> xr.Dataset:
    """Return differences with their intervals and p-values. `tests` is the size of each one's family."""
    like = differences["mean"]
    means = Means(like.values, differences["error"].values, differences["freedom"].values)
    sizes = tests.variable.set_dims(dict(like.sizes)).values
    values = means.mean, means.interval(sizes), means.p_value(sizes), means.p_value()
    variables = {
        name: (like.dims, array, {"long_name": meaning, "units": "1"})
        for (name, meaning), array in zip(_MEANINGS.items(), values, strict=True)
    }
    return xr.Dataset(variables, like.coords, _CORRECTION)
