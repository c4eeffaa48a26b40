"""Choosing the band, the fit and the model that a figure or a table shows."""

import numpy as np
import xarray as xr

from rgdask.config.experiments import Patches, Place
from rgdask.methods.model import Model
from rgdask.report.labels import EXTENT, MEASURE
from rgdask.report.summary import measures_of
from rgdask.results.fits import StoredFits, bands_in, choose_band, choose_method
from rgdask.results.opening import config_in, kind_in


def shown_band(result: xr.DataTree, study: str, band: str | None = None) -> dict[str, str]:
    """Return the band to show, as keywords for `sel`. By default it is a bank's middle band, or else the first."""
    bands = bands_in(result, study)
    if not (bands or band):
        return {}
    default = len(bands) // 2 if "frequency" in result[study].coords else 0
    return {"band": choose_band(result, study, band or bands[default])}


def described_fits(result: xr.DataTree, study: str, extent: int, band: str | None = None) -> list[str]:
    """Return the fits that have diagnostics at this size or lag."""
    if f"/diagnostics/{study}" not in result.groups:
        return []
    place = {EXTENT[study]: extent, **shown_band(result, study, band)}
    counts = result[f"diagnostics/{study}"].dataset["radial_counts"].sel(place)
    return list(counts["fit"].values[counts.notnull().any("radius").values])


def typical_fit(result: xr.DataTree, study: str) -> tuple[str, list[int]] | None:
    """Return a middling one of the fits with the most diagnostics, and the sizes or lags at which it has them."""
    extents: dict[str, list[int]] = {}
    for extent in result[study].dataset[EXTENT[study]].values.tolist():
        for fit in described_fits(result, study, extent):
            extents.setdefault(fit, []).append(extent)
    if not extents:
        return None
    most = max(map(len, extents.values()))
    fullest = [fit for fit in extents if len(extents[fit]) == most]
    if len(fullest) > 1 and config_in(result)["fit"] == "item":
        values = measures_of(result, study)[MEASURE[study]].sel(item=fullest).values
        fullest = [fullest[at] for at in np.argsort(np.ptp(values[:, 0], axis=-1))]
    middle = fullest[len(fullest) // 2]
    return middle, extents[middle]


def shown_model(result: xr.DataTree, method: str, size: int, band: str | None, item: str | None) -> Model:
    """Return a model of patches. By default it is that of the first fit that has diagnostics."""
    item = next(iter(described_fits(result, "patches", size, band)), None) if item is None else item
    place = Place(size, **shown_band(result, "patches", band))
    return StoredFits(result, Patches, place, choose_method(result, method)).model(item)


def as_windows(result: xr.DataTree, vectors: np.ndarray, size: int) -> np.ndarray:
    """Return (component, vector) values as (vector, band, row, column), each scaled to its own peak.

    Of a family, only the window is kept.
    """
    patch = kind_in(result).patch(size)
    vectors = vectors if config_in(result)["patches"].get("bands") == "together" else vectors[: patch.dimension]
    peaks = np.abs(vectors).max(axis=0)
    return (vectors / np.where(peaks > 0, peaks, 1)).T.reshape(vectors.shape[1], -1, patch.height, patch.width)
