"""One plot to a function. Each draws from a result on the given axes, or on the current ones, and returns them.

Give `size` for a patch size or `lag` for pairs. Under `fit: item`, `item` names one of the items that have diagnostics.
"""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter
from scipy import special

from rgdask.errors import InputError, listed
from rgdask.report.labels import EXTENT, extent_label, method_label, style_of
from rgdask.report.summary import ALL, FAINTEST_RAW_BITS, summary_of
from rgdask.results.fits import StoredFits, choose_extent, choose_method
from rgdask.results.opening import kind_in, methods_in

_GAUSSIAN: dict[str, Any] = {"color": "0.45", "linestyle": "--", "linewidth": 1}
_MOST_BASIS_FUNCTIONS = 64


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.gca()
    return ax


def described_fits(result: xr.DataTree, study: str, extent: int) -> list[str]:
    """The fits that have diagnostics at this size or lag."""
    if f"/diagnostics/{study}" not in result.groups:
        return []
    counts = result[f"diagnostics/{study}"].dataset["radial_counts"].sel({EXTENT[study]: extent})
    return list(counts["fit"].values[counts.notnull().any("radius").values])


def _diagnostics(result: xr.DataTree, size: int | None, lag: int | None, item: str | None) -> tuple[xr.Dataset, int]:
    """One fit's diagnostics, and its dimension."""
    experiment, extent = choose_extent(result, size, lag)
    study = experiment.name
    fits = described_fits(result, study, extent)
    if not fits or item not in (None, *fits):
        raise InputError(f"item: the result keeps diagnostics for {listed(fits) or 'no fit'} here")
    own = result[f"diagnostics/{study}"].to_dataset().sel({"fit": item or fits[0], EXTENT[study]: extent})
    stored = [StoredFits(result, experiment, extent, name) for name in methods_in(result)]
    return own, max(fit.dimension(item or fits[0]) for fit in stored)


def _radius_range(counts: np.ndarray) -> slice:
    cumulative = np.cumsum(counts) / counts.sum()
    return slice(int(np.searchsorted(cumulative, 2e-3)), int(np.searchsorted(cumulative, 1 - 5e-4)) + 1)


def radial_density(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    size: int | None = None,
    lag: int | None = None,
    item: str | None = None,
) -> Axes:
    """The density of the whitened log radius, beside the Gaussian's, which RG maps it to."""
    ax, (own, d) = _axes(ax), _diagnostics(result, size, lag, item)
    counts, log_radius = own["radial_counts"].values, np.log(own["radius"].values)
    shown = _radius_range(counts)
    density = counts[:-1] / counts.sum() / np.diff(log_radius)
    ax.plot(
        np.exp((log_radius[:-1] + log_radius[1:]) / 2)[shown],
        density[shown],
        color=style_of(result, "pca")[0],
        label="whitened data",
    )
    low, high = np.sqrt(2 * special.gammaincinv(d / 2, [2e-3, 1 - 1e-5]))
    r = np.geomspace(low, high, 200)
    ax.plot(
        r,
        np.exp(d * np.log(r) - r**2 / 2 - (d / 2 - 1) * np.log(2) - special.gammaln(d / 2)),
        label="Gaussian",
        **_GAUSSIAN,
    )
    ax.set(xscale="log", xlabel="radius r", ylabel="density of log r", ylim=(0, 1.35 * ax.get_ylim()[1]))
    ax.tick_params(which="minor", labelbottom=False)
    ax.legend(loc="upper left")
    return ax


def radial_map(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    size: int | None = None,
    lag: int | None = None,
    item: str | None = None,
) -> Axes:
    """The map g from the whitened radius to the radius after RG."""
    ax, (own, _) = _axes(ax), _diagnostics(result, size, lag, item)
    shown = _radius_range(own["radial_counts"].values)
    radius, g = own["radius"].values[shown], own["g"].values[shown]
    ax.plot(radius, g, color=style_of(result, "rg")[0], label="g")
    ax.plot([0, min(g[-1], radius[-1])], [0, min(g[-1], radius[-1])], label="identity", **_GAUSSIAN)
    ax.set(xlabel="radius r", ylabel="g(r)", xlim=(0, None), ylim=(0, None))
    ax.legend(loc="lower right")
    return ax


def log_marginals(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    size: int | None = None,
    lag: int | None = None,
    item: str | None = None,
) -> Axes:
    """The components' densities on a log scale, raw and after RG, beside the Gaussian."""
    ax, (own, _) = _axes(ax), _diagnostics(result, size, lag, item)
    value = own["value"].values
    for signal in ("raw", "rg"):
        density = own["marginal_density"].sel(signal=signal).values
        ax.plot(
            value, np.where(density > 0, density, np.nan), color=style_of(result, signal)[0], label=method_label(signal)
        )
    ax.plot(value, np.exp(-(value**2) / 2) / np.sqrt(2 * np.pi), label="Gaussian", **_GAUSSIAN)
    ax.set(yscale="log", ylim=(2e-5, 40), xlabel="component, in standard deviations", ylabel="density")
    ax.legend(loc="upper left")
    return ax


def _joint(result: xr.DataTree, ax: Axes, lag: int, signal: str, item: str | None) -> tuple[np.ndarray, np.ndarray]:
    own, _ = _diagnostics(result, None, lag, item)
    ax.set(aspect="equal", xlim=(-4, 4), ylim=(-4, 4), xticks=[-3, 0, 3], yticks=[-3, 0, 3])
    return own["first"].values, own["joint_counts"].sel(signal=signal).values.T


def joint_contours(
    result: xr.DataTree, ax: Axes | None = None, *, lag: int, signal: str = "raw", item: str | None = None
) -> Axes:
    """Contours around 25, 50, 75 and 90% of the pairs. `signal` is raw, pca or rg."""
    ax = _axes(ax)
    centres, counts = _joint(result, ax, lag, signal, item)
    ordered = np.sort(counts.ravel())[::-1]
    levels = np.unique(ordered[np.searchsorted(np.cumsum(ordered), np.array([0.25, 0.5, 0.75, 0.9]) * counts.sum())])
    ax.contour(centres, centres, counts, levels - 0.5, colors=style_of(result, signal)[0], linewidths=0.8)
    return ax


def conditional_histogram(
    result: xr.DataTree, ax: Axes | None = None, *, lag: int, signal: str = "raw", item: str | None = None
) -> Axes:
    """The second of a pair given the first, each column scaled to its peak. Independence makes all columns alike."""
    ax = _axes(ax)
    _, counts = _joint(result, ax, lag, signal, item)
    scaled = np.where(counts.sum(axis=0) >= 50, counts / np.maximum(counts.max(axis=0), 1), np.nan)
    ax.imshow(scaled, origin="lower", extent=(-4, 4, -4, 4), cmap="gray", vmin=0, vmax=1, interpolation="none")
    return ax


def mi_by_lag(result: xr.DataTree, ax: Axes | None = None, *, share: bool = False, group: str = ALL) -> Axes:
    """The mean MI left in pairs, in bits with its 95% interval across items, or as a share of the raw mean."""
    ax, summary, pairs = _axes(ax), summary_of(result, "pairs").sel(group=group), result["pairs"]
    sounds = "lag_ms" in summary.coords
    lags, raw = summary["lag_ms" if sounds else "lag"].values, summary["mi"].sel(transform="raw").values
    scale = np.where(raw >= FAINTEST_RAW_BITS, raw, np.nan) if share else 1
    for method in summary["transform"].values:
        (colour, marker), own = style_of(result, method), summary.sel(transform=method)
        mean, interval = own["mi"].values / scale, own["mi_interval"].values
        ax.plot(lags, mean, color=colour, marker=marker, markersize=3, label=method_label(method))
        if not share:
            ax.fill_between(lags, mean - interval, mean + interval, color=colour, alpha=0.08, linewidth=0)
    if "mi_own" in summary and "rg" in summary["transform"].values and pairs.sizes["item"] > 1:
        own_fit = summary["mi_own"].sel(transform="rg").values / scale
        ax.plot(lags, own_fit, color=style_of(result, "rg")[0], linestyle=":", label="RG, own fit")
    gaussian = pairs["mi_gaussian"].to_pandas()[(pairs["group"].values == group) | (group == ALL)].mean().to_numpy()
    ax.plot(lags, gaussian / scale, label="Gaussian part of raw", **_GAUSSIAN)
    ax.set(
        xlabel=f"lag ({'ms' if sounds else 'pixels'})",
        ylabel="MI left, share of raw" if share else "MI left (bits)",
    )
    if not sounds:
        ax.set(xscale="log", xticks=lags[:: -(-len(lags) // 8)], xticklabels=lags[:: -(-len(lags) // 8)])
        ax.xaxis.set_minor_locator(NullLocator())
    if share:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper right")
    return ax


def delta_i_against_pca(result: xr.DataTree, ax: Axes | None = None, *, size: int | None = None) -> Axes:
    """Each item's ΔI for every method against its ΔI for PCA."""
    ax, (_, size) = _axes(ax), choose_extent(result, size, None)
    values = result["patches"].dataset["delta_i"].sel(patch_size=size)
    many = values.sizes["item"] > 300
    for method in values["transform"].values:
        if method != "pca":
            colour, marker = style_of(result, method)
            style: dict[str, Any] = (
                {"markersize": 1, "alpha": 0.25, "markeredgewidth": 0} if many else {"markersize": 4}
            )
            ax.plot(
                values.sel(transform="pca"),
                values.sel(transform=method),
                marker,
                color=colour,
                rasterized=many,
                **style,
            )
            ax.plot([], [], marker, color=colour, markersize=4, label=method_label(method))
    own_fits = result["patches"].dataset.get("delta_i_own")
    if own_fits is not None and "rg" in values["transform"].values and 1 < values.sizes["item"] <= 300:
        own = own_fits.sel(patch_size=size, transform=["pca", "rg"]).values.T
        ax.plot(
            *own,
            style_of(result, "rg")[1],
            color=style_of(result, "rg")[0],
            markersize=4,
            fillstyle="none",
            label="RG, own fit",
        )
    ax.margins(0.12)
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    corners = np.array([limits[0], np.clip(0, *limits), limits[1]])
    ax.plot(corners, np.maximum(corners, 0), **_GAUSSIAN)
    ax.set(xlim=limits, ylim=limits, aspect="equal", title=extent_label(result, "patches", size))
    ax.set(xlabel="ΔI of PCA (bits per component)", ylabel="ΔI (bits per component)")
    ax.legend(loc="lower right")
    return ax


def basis_functions(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    method: str = "ica",
    size: int | None = None,
    item: str | None = None,
) -> Axes:
    """The columns of a linear method's mixing matrix, strongest first, each scaled to its own peak."""
    ax, (experiment, size), method = _axes(ax), choose_extent(result, size, None), choose_method(result, method)
    item = item or next(iter(described_fits(result, experiment.name, size)), None)
    mixing = StoredFits(result, experiment, size, method).model(item).linear.mixing
    functions = (mixing / np.abs(mixing).max(axis=0)).T
    if (pictures := kind_in(result).as_picture(functions, size)) is not None:
        side = math.isqrt(len(pictures) - 1) + 1
        tiles = np.pad(pictures, [(0, side**2 - len(pictures)), (0, 1), (0, 1)], constant_values=np.nan)
        mosaic = tiles.reshape(side, side, size + 1, size + 1).swapaxes(1, 2).reshape(side * (size + 1), -1)
        ax.imshow(mosaic[:-1, :-1], cmap="gray", vmin=-1, vmax=1, interpolation="none")
        ax.set_axis_off()
    else:
        ax.imshow(
            functions[:_MOST_BASIS_FUNCTIONS],
            cmap="RdBu_r",
            vmin=-1,
            vmax=1,
            aspect="auto",
            interpolation="none",
        )
        ax.set(xlabel="position in the vector", ylabel="component")
        ax.locator_params(integer=True)
    ax.set_title(method_label(method))
    return ax


def projection_kurtosis(
    result: xr.DataTree, ax: Axes | None = None, *, size: int | None = None, item: str | None = None
) -> Axes:
    """The kurtosis of random projections of the data, and of its sphericalised and factorialised copies."""
    ax, (own, _) = _axes(ax), _diagnostics(result, size, None, item)
    kurtosis = own["kurtosis"]
    edges = np.linspace(min(float(kurtosis.min()), 2.9), max(float(kurtosis.quantile(0.995)), 3.1), 50)
    for copy, method in zip(kurtosis["copy"].values, ("raw", "rg", "ica"), strict=True):
        counts = np.histogram(kurtosis.sel(copy=copy), edges)[0]
        ax.stairs(
            counts,
            edges,
            fill=method != "raw",
            color=style_of(result, method)[0],
            alpha=1 if method == "raw" else 0.55,
            label=copy,
            zorder=3 if method == "raw" else 2,
        )
    ax.set_ylim(0, 1.35 * ax.get_ylim()[1])
    ax.set(
        xlabel="kurtosis (3 for a Gaussian)",
        ylabel="projections",
        title=extent_label(result, "patches", int(own["patch_size"])),
    )
    ax.legend(loc="upper right")
    return ax
