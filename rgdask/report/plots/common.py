"""What the plots share."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from rgdask.config.experiments import Patches, Place
from rgdask.methods.model import Model
from rgdask.report.labels import EXTENT
from rgdask.results.fits import StoredFits, bands_in, choose_band, choose_method

GAUSSIAN: dict[str, Any] = {"color": "0.45", "linestyle": "--", "linewidth": 1}


def axes_or_current(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.gca()
    return ax


def shown_band(result: xr.DataTree, study: str, band: str | None = None) -> dict[str, str]:
    """For `sel`. By default it is a bank's middle band, and otherwise the first."""
    bands = bands_in(result, study)
    if not (bands or band):
        return {}
    return {"band": choose_band(result, study, band or bands[len(bands) // 2 * ("frequency" in result[study].coords)])}


def described_fits(result: xr.DataTree, study: str, extent: int, band: str | None = None) -> list[str]:
    """The fits that have diagnostics at this size or lag."""
    if f"/diagnostics/{study}" not in result.groups:
        return []
    place = {EXTENT[study]: extent, **shown_band(result, study, band)}
    counts = result[f"diagnostics/{study}"].dataset["radial_counts"].sel(place)
    return list(counts["fit"].values[counts.notnull().any("radius").values])


def shown_model(result: xr.DataTree, method: str, size: int, band: str | None, item: str | None) -> Model:
    """Of patches. By default it is the first fit that has diagnostics."""
    item = next(iter(described_fits(result, "patches", size, band)), None) if item is None else item
    place = Place(size, **shown_band(result, "patches", band))
    return StoredFits(result, Patches, place, choose_method(result, method)).model(item)
