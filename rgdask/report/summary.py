"""Means over items, with their intervals, for the whole corpus and for each group."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

ALL = "(all)"
# How much more MI than its rival a method must leave to count as worse: the estimators' own noise.
MARGIN_BITS = {"delta_i": 0.002, "mi": 0.01}


def summarize(measures: xr.Dataset) -> xr.Dataset:
    """From a result's `patches` or `pairs` group."""
    name = "delta_i" if "delta_i" in measures else "mi"
    values = measures[name]
    removed = values if name == "delta_i" else values.sel(transform="raw", drop=True) - values
    removed = removed.transpose(*values.dims)
    groups = measures["group"].values
    labels = sorted(set(groups)) if len(set(groups)) > 1 else []

    def by_group(array: xr.DataArray, statistic: str) -> np.ndarray:
        frame = pd.DataFrame(array.values.reshape(len(groups), -1))
        rows = [frame.agg(statistic).to_numpy()[None]]
        if labels:
            rows.append(frame.groupby(groups).agg(statistic).loc[labels].to_numpy())
        return np.concatenate(rows).reshape(-1, *values.shape[1:])

    count = by_group(values, "count")
    quantile = special.stdtrit(np.maximum(count - 1, 1), 0.975)
    units, meaning = values.attrs["units"], values.attrs["long_name"]
    variables: dict[str, tuple[Any, str, str]] = {"n_items": (count, "items with an estimate", "1")}
    means = {name: (values, meaning)}
    rivals = {"raw": removed}
    if "pca" in values["transform"].values:
        rivals["pca"] = removed - removed.sel(transform="pca", drop=True)
        means["gain"] = rivals["pca"], "multi-information removed beyond PCA"
    for key, (array, meaning) in means.items():
        variables[key] = by_group(array, "mean"), f"mean over items of the {meaning}", units
        variables[f"{key}_interval"] = (
            quantile * by_group(array, "sem"),
            "half-width of the 95% t interval across items",
            units,
        )
    for rival, advantage in rivals.items():
        meaning = f"items left with over {MARGIN_BITS[name]} bits more than {rival}"
        variables[f"worse_than_{rival}"] = by_group(advantage < -MARGIN_BITS[name], "sum"), meaning, "1"
    dims = ("group", *values.dims[1:])
    coordinates = {key: own for key, own in values.coords.items() if "item" not in own.dims}
    return xr.Dataset(
        {
            key: (dims, array, {"long_name": meaning, "units": unit})
            for key, (array, meaning, unit) in variables.items()
        },
        {
            "group": np.array([ALL, *(f"{label}/" if label == ALL else label for label in labels)], object),
            **coordinates,
        },
    )
