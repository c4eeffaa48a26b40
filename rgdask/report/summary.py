"""Means over items, with their intervals, for the whole corpus and for each group."""

import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rgdask.report.labels import baselines_in, further_measures, label_of
from rgdask.report.means import mean_and_interval
from rgdask.results.fits import bands_in, choose_band

ALL = "(all)"
# How much more MI than its rival a method must leave to count as worse: the estimators' own noise.
MARGIN_BITS = {"delta_i": 0.002, "mi": 0.01}
FAINTEST_RAW_BITS = 0.02  # a share of less than this is a share of noise


def removed_by(values: xr.DataArray) -> xr.DataArray:
    """The information that each method removes, from ΔI or from the MI left."""
    if "raw" not in values["transform"].values:
        return values
    return -(values - values.sel(transform="raw", drop=True))


def gain_of(removed: xr.DataArray) -> xr.DataArray:
    """Beyond the better of PCA and doing nothing: undoing the dependence that PCA added is no gain."""
    if not (pca := label_of(removed, "pca")):
        return removed
    return removed - removed.sel(transform=pca, drop=True).clip(min=0)


def with_own_fits(measures: xr.Dataset) -> xr.DataArray | None:
    """Return the main measure under each item's own fit, which under `fit: item` is the only fit there is."""
    name = main_measure(measures)
    beside_a_shared_fit, errors = measures.get(f"{name}_own"), measures.get(f"{name}_se")
    if errors is None:
        return beside_a_shared_fit
    if beside_a_shared_fit is None:
        return measures[name]
    return beside_a_shared_fit.fillna(measures[name].where(errors.notnull()))  # a sweep of `fit` has both


def gains_of(measures: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return each item's `gain` and `gain_own`. Without PCA there is no gain, and the own fits' measure stands in."""
    name, own_fits = main_measure(measures), with_own_fits(measures)
    if not label_of(measures, "pca"):
        return {} if own_fits is None else {f"{name}_own": own_fits.where(own_fits["transform"] != "raw")}
    has_gain = ~measures["transform"].isin(baselines_in(measures))
    return {
        key: gain_of(removed_by(values)).where(has_gain).assign_attrs(measures[name].attrs)
        for key, values in (("gain", measures[name]), ("gain_own", own_fits))
        if values is not None
    }


def origins_of(measures: xr.Dataset) -> np.ndarray:
    """For each item, the independent thing that it is a part of."""
    if "origin" in measures.coords:
        return measures["origin"].values
    return np.array([re.sub(r"(?<!\.npy)(?<!\.zarr)#\d+$", "", name) for name in measures["item"].values])  # format 1


def main_measure(measures: xr.Dataset) -> str:
    return "delta_i" if "delta_i" in measures else "mi"


def summarised_items(measures: xr.Dataset) -> xr.Dataset:
    """Those that were held out, if any were."""
    return measures.isel(item=measures["held_out"].values) if "held_out" in measures.coords else measures


def with_all(groups: list[str]) -> list[str]:
    """The labels of a summary's rows. A folder that has the name of the first keeps its slash."""
    return [ALL, *(f"{label}/" if label == ALL else label for label in groups)]


def measures_of(result: xr.DataTree, study: str, band: str | None = None, own_fits_too: bool = False) -> xr.Dataset:
    """Of the items that summaries are over: in one band, or else as each item's mean over its bands."""
    measures = summarised_items(result[study].to_dataset())
    if "band" not in measures.dims or "other_band" in measures.dims:
        return measures
    if band is not None:
        return measures.sel(band=choose_band(result, study, band))
    name = main_measure(measures)
    names = [name, f"{name}_own"] if own_fits_too else [name]
    compared = [measures[key].notnull() for key in names if key in measures]
    # Bands that some of an item's methods lack are left out of all, so that the means can be compared.
    common = np.all([(own | ~own.any("band")).all("transform") & own.any("transform") for own in compared], axis=0)
    weights = measures[name].isel(transform=0, drop=True).copy(data=common.astype(float))
    estimates = [
        key for key, own in measures.items() if "item" in own.dims and (key == "mi_gaussian" or "transform" in own.dims)
    ]
    return measures[estimates].astype(float).weighted(weights).mean("band", keep_attrs=True)


def stored_summary(result: xr.DataTree, study: str) -> xr.Dataset:
    """Format 1 stored gains over PCA alone, and intervals that took segments as independent."""
    if result.attrs["format_version"] == 1:
        return summarize(result[study].to_dataset())
    return result[f"summary/{study}"].to_dataset()


def summary_of(result: xr.DataTree, study: str, band: str | None = None) -> xr.Dataset:
    """Of `measures_of`."""
    return summarize(measures_of(result, study, band)) if bands_in(result, study) else stored_summary(result, study)


def summarize(measures: xr.Dataset) -> xr.Dataset:
    """From a result's `patches` or `pairs` group."""
    name = main_measure(measures)
    values, groups, origins = measures[name], measures["group"].values, origins_of(measures)
    groups, found = pd.factorize(groups, sort=True)
    labels = list(found) if len(found) > 1 else []
    pca, units = label_of(values, "pca"), values.attrs["units"]

    def averaged(array: xr.DataArray) -> np.ndarray:
        flat = array.values.reshape(len(groups), -1)
        parts = [mean_and_interval(flat, origins, by) for by in ([None, groups] if labels else [None])]
        return np.concatenate(parts, axis=1).reshape(2, -1, *values.shape[1:])

    def counted(flags: xr.DataArray) -> np.ndarray:
        frame = pd.DataFrame(flags.values.reshape(len(groups), -1))
        by_group = [frame.groupby(groups).sum().to_numpy()] if labels else []
        return np.concatenate([[frame.sum().to_numpy()], *by_group]).reshape(-1, *values.shape[1:])

    variables: dict[str, tuple[Any, str, str]] = {"n_items": (counted(values.notnull()), "items with an estimate", "1")}

    def add_mean(key: str, array: xr.DataArray, meaning: str, units: str) -> None:
        mean, interval = averaged(array)
        variables[key] = mean, f"mean over items of the {meaning}", units
        variables[f"{key}_interval"] = interval, "half-width of the 95% interval across origins", units

    for suffix, fit in (("", ""), ("_own", ", with the item's own fit")):
        if (own := measures.get(name + suffix)) is None:
            continue
        add_mean(name + suffix, own, own.attrs["long_name"], units)
        if pca:
            add_mean(f"gain{suffix}", gain_of(removed_by(own)), f"gain over the better of PCA and raw{fit}", units)
    for key in further_measures(measures):
        add_mean(key, measures[key], measures[key].attrs["long_name"], measures[key].attrs["units"])
    removed = removed_by(values)
    rivals = {"raw": removed} | ({"pca": removed - removed.sel(transform=pca, drop=True)} if pca else {})
    for rival, advantage in rivals.items():
        meaning = f"items left with over {MARGIN_BITS[name]} bits more than {rival}"
        variables[f"worse_than_{rival}"] = counted(advantage < -MARGIN_BITS[name]), meaning, "1"
    dims = ("group", *values.dims[1:])
    coordinates = {key: own for key, own in values.coords.items() if "item" not in own.dims}
    return xr.Dataset(
        {
            key: (dims, array, {"long_name": meaning, "units": unit})
            for key, (array, meaning, unit) in variables.items()
        },
        {"group": np.array(with_all(labels), object), **coordinates},
    )
