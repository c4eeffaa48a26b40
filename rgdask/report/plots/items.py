"""Plots of the items' estimates. Without a `band`, each item has its mean over the bands."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from rgdask.errors import InputError
from rgdask.numerics import evenly
from rgdask.report.labels import extent_label, label_of, method_label, style_of
from rgdask.report.plots.common import GAUSSIAN, axes_or_current
from rgdask.report.summary import ALL, FAINTEST_RAW_BITS, measures_of, summary_of
from rgdask.results.fits import choose_extent
from rgdask.results.points import first_point

MOST_POINTS = 20_000
_FENCE = 4  # times the distance between the quartiles, beyond them


def mi_by_lag(
    result: xr.DataTree, ax: Axes | None = None, *, share: bool = False, group: str = ALL, band: str | None = None
) -> Axes:
    """The mean MI left in pairs, in bits with its 95% interval across items, or as a share of the raw mean."""
    result, ax = first_point(result), axes_or_current(ax)
    summary = summary_of(result, "pairs", band).sel(group=group)
    pairs = measures_of(result, "pairs", band)
    sounds = "lag_ms" in summary.coords
    lags, raw = summary["lag_ms" if sounds else "lag"].values, summary["mi"].sel(transform="raw").values
    scale = np.where(raw >= FAINTEST_RAW_BITS, raw, np.nan) if share else 1
    for method in summary["mi"].dropna("transform", how="all")["transform"].values:
        colour, marker = style_of(result, method)
        own = summary.sel(transform=method)
        mean, interval = own["mi"].values / scale, own["mi_interval"].values
        ax.plot(lags, mean, color=colour, marker=marker, markersize=3, label=method_label(method))
        if not share:
            ax.fill_between(lags, mean - interval, mean + interval, color=colour, alpha=0.08, linewidth=0)
    if "mi_own" in summary and (rg := label_of(summary, "rg")) and pairs.sizes["item"] > 1:
        own_fit = summary["mi_own"].sel(transform=rg).values / scale
        ax.plot(lags, own_fit, color=style_of(result, rg)[0], linestyle=":", label=f"{method_label(rg)}, own fit")
    gaussian = pairs["mi_gaussian"].to_pandas()[(pairs["group"].values == group) | (group == ALL)].mean().to_numpy()
    ax.plot(lags, gaussian / scale, label="Gaussian part of raw", **GAUSSIAN)
    ax.set(
        xlabel=f"lag ({'ms' if sounds else 'steps of the band' if 'scale' in result['pairs'].coords else 'pixels'})",
        ylabel="MI left, share of raw" if share else "MI left (bits)",
    )
    if not sounds:
        ax.set(xscale="log", xticks=lags[:: -(-len(lags) // 8)], xticklabels=lags[:: -(-len(lags) // 8)])
        ax.xaxis.set_minor_locator(NullLocator())
    if share:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper right")
    return ax


def delta_i_against_pca(
    result: xr.DataTree, ax: Axes | None = None, *, size: int | None = None, band: str | None = None
) -> Axes:
    """Each item's ΔI for every method against its ΔI for PCA; of over 20,000 items, so many."""
    result, ax = first_point(result), axes_or_current(ax)
    _, size = choose_extent(result, size, None)
    measures = measures_of(result, "patches", band).sel(patch_size=size)
    values, pca, rg = measures["delta_i"], label_of(measures, "pca"), label_of(measures, "rg")
    if not pca:
        raise InputError("the result has no pca to set the other methods against")
    many = values.sizes["item"] > 300
    some = values.isel(item=evenly(values.sizes["item"], MOST_POINTS))
    style: dict[str, Any] = {"markersize": 1, "alpha": 0.25, "markeredgewidth": 0} if many else {"markersize": 4}
    for method in values["transform"].values:
        if method != pca:
            colour, marker = style_of(result, method)
            x, y = some.sel(transform=pca), some.sel(transform=method)
            ax.plot(x, y, marker, color=colour, rasterized=many, **style)
            ax.plot([], [], marker, color=colour, markersize=4, label=method_label(method))
    own_fits = measures.get("delta_i_own")
    if own_fits is not None and rg and 1 < values.sizes["item"] <= 300:
        colour, marker = style_of(result, rg)
        own = own_fits.sel(transform=[pca, rg]).values.T
        ax.plot(*own, marker, color=colour, markersize=4, fillstyle="none", label=f"{method_label(rg)}, own fit")
    drawn = values.values if own_fits is None or many else np.hstack([values, own_fits])
    limits = _readable(drawn)
    if beyond := int(((drawn < limits[0]) | (drawn > limits[1])).any(axis=1).sum()):
        span = f"{np.nanmin(drawn):.2f} to {np.nanmax(drawn):.2f}"
        ax.text(0.03, 0.97, f"{beyond:,} off the axes;\nall span {span}", transform=ax.transAxes, va="top", fontsize=7)
    corners = np.array([limits[0], np.clip(0, *limits), limits[1]])
    ax.plot(corners, np.maximum(corners, 0), **GAUSSIAN)
    ax.set(xlim=limits, ylim=limits, aspect="equal", title=extent_label(result, "patches", size))
    ax.set(xlabel="ΔI of PCA (bits per component)", ylabel="ΔI (bits per component)")
    ax.legend(loc="lower right")
    return ax


def _readable(values: np.ndarray) -> tuple[float, float]:
    """Limits for (item, method) values that leave out the few items that would crowd the rest into a corner."""
    if not len(values := values[np.isfinite(values).any(axis=1)]):
        return 0, 1
    lows, highs = np.nanmin(values, axis=1), np.nanmax(values, axis=1)
    low, high = np.quantile(lows, 0.25, method="higher"), np.quantile(highs, 0.75, method="lower")
    reach = _FENCE * max(high - low, 0.05) if len(values) > 3 else np.inf
    inside = values[(values >= low - reach) & (values <= high + reach)]
    margin = 0.12 * max(np.ptp(inside), 0.01)
    return inside.min() - margin, inside.max() + margin
