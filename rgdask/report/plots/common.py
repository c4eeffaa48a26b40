"""What the plots share."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from rgdask.report.labels import EXTENT
from rgdask.results.fits import bands_in, choose_band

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
    counts = (
        result[f"diagnostics/{study}"]
        .dataset["radial_counts"]
        .sel({EXTENT[study]: extent, **shown_band(result, study, band)})
    )
    return list(counts["fit"].values[counts.notnull().any("radius").values])
