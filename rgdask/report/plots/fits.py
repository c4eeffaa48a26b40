"""Plots of one fit's diagnostics."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy import special

from rgdask.config.experiments import Place
from rgdask.errors import InputError, listed
from rgdask.report.labels import EXTENT, extent_label, method_label, style_of
from rgdask.report.plots.common import GAUSSIAN, axes_or_current
from rgdask.report.shown import described_fits, shown_band
from rgdask.results.fits import StoredFits, choose_extent
from rgdask.results.opening import methods_in
from rgdask.results.points import first_point

Bands = str | Sequence[str] | None  # one band, or two for the pair across them


def _diagnostics(
    result: xr.DataTree, size: int | None, lag: int | None, band: str | None, item: str | None
) -> tuple[xr.Dataset, int]:
    """One fit's diagnostics, and its dimension."""
    experiment, extent = choose_extent(result, size, lag)
    study = experiment.name
    fits, chosen = described_fits(result, study, extent, band), shown_band(result, study, band)
    if not fits or item not in (None, *fits):
        raise InputError(f"item: the result keeps diagnostics for {listed(fits) or 'no fit'} here")
    fit = fits[0] if item is None else item
    own = result[f"diagnostics/{study}"].to_dataset().sel({"fit": fit, EXTENT[study]: extent, **chosen})
    stored = [StoredFits(result, experiment, Place(extent, **chosen), name) for name in methods_in(result)]
    return own, max(method.dimension(fit) for method in stored)


def _radius_range(counts: np.ndarray) -> slice:
    cumulative = np.cumsum(counts) / counts.sum()
    return slice(int(np.searchsorted(cumulative, 2e-3)), int(np.searchsorted(cumulative, 1 - 5e-4)) + 1)


def radial_density(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    size: int | None = None,
    lag: int | None = None,
    band: str | None = None,
    item: str | None = None,
) -> Axes:
    """The density of the whitened log radius, beside the Gaussian's, which RG maps it to."""
    result, ax = first_point(result), axes_or_current(ax)
    own, d = _diagnostics(result, size, lag, band, item)
    counts, log_radius = own["radial_counts"].values, np.log(own["radius"].values)
    shown = _radius_range(counts)
    density = counts[:-1] / counts.sum() / np.diff(log_radius)
    middles = np.exp((log_radius[:-1] + log_radius[1:]) / 2)
    ax.plot(middles[shown], density[shown], color=style_of(result, "pca")[0], label="whitened data")
    low, high = np.sqrt(2 * special.gammaincinv(d / 2, [2e-3, 1 - 1e-5]))
    r = np.geomspace(low, high, 200)
    gaussian = np.exp(d * np.log(r) - r**2 / 2 - (d / 2 - 1) * np.log(2) - special.gammaln(d / 2))
    ax.plot(r, gaussian, label="Gaussian", **GAUSSIAN)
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
    band: str | None = None,
    item: str | None = None,
) -> Axes:
    """The map g from the whitened radius to the radius after RG."""
    result, ax = first_point(result), axes_or_current(ax)
    own, _ = _diagnostics(result, size, lag, band, item)
    shown = _radius_range(own["radial_counts"].values)
    radius, g = own["radius"].values[shown], own["g"].values[shown]
    ax.plot(radius, g, color=style_of(result, "rg")[0], label="g")
    ax.plot([0, min(g[-1], radius[-1])], [0, min(g[-1], radius[-1])], label="identity", **GAUSSIAN)
    ax.set(xlabel="radius r", ylabel="g(r)", xlim=(0, None), ylim=(0, None))
    ax.legend(loc="lower right")
    return ax


def log_marginals(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    size: int | None = None,
    lag: int | None = None,
    band: str | None = None,
    item: str | None = None,
) -> Axes:
    """The components' densities on a log scale, raw and after RG, beside the Gaussian."""
    result, ax = first_point(result), axes_or_current(ax)
    own, _ = _diagnostics(result, size, lag, band, item)
    value = own["value"].values
    for signal in ("raw", "rg"):
        density = own["marginal_density"].sel(signal=signal).values
        colour, _ = style_of(result, signal)
        ax.plot(value, np.where(density > 0, density, np.nan), color=colour, label=method_label(signal))
    ax.plot(value, np.exp(-(value**2) / 2) / np.sqrt(2 * np.pi), label="Gaussian", **GAUSSIAN)
    ax.set(yscale="log", ylim=(2e-5, 40), xlabel="component (deviations)", ylabel="density")
    ax.legend(loc="upper left")
    return ax


def _across_bands(result: xr.DataTree, bands: Sequence[str], item: str | None) -> xr.Dataset:
    """Return one fit's diagnostics of the pair across two bands or columns, with the first of them first."""
    if "/diagnostics/band_pairs" not in result.groups:
        raise InputError("the result keeps no diagnostics of pairs across bands. Run the study with pairs.across")
    kept = result["diagnostics/band_pairs"].to_dataset()
    pairs = list(zip(kept["band"].values, kept["other_band"].values, strict=True))
    found = [at for at, pair in enumerate(pairs) if set(pair) == set(bands)]
    if not found or item not in (None, *kept["fit"].values):
        choices = listed(" and ".join(pair) for pair in pairs)
        raise InputError(f"band: the result keeps histograms of {choices}, for {listed(kept['fit'].values)}")
    pair = kept.isel(pair=found[0]).sel(fit=kept["fit"].values[0] if item is None else item)
    return pair if pairs[found[0]][0] == bands[0] else pair.rename(first="second", second="first")


def _joint(
    result: xr.DataTree, ax: Axes, lag: int | None, signal: str, band: Bands, item: str | None
) -> tuple[np.ndarray, np.ndarray]:
    if band is None or isinstance(band, str):
        if lag is None:
            raise InputError("give a lag, or two bands for the pair across them")
        pair, _ = _diagnostics(result, None, lag, band, item)
    else:
        pair = _across_bands(result, band, item)
    ax.set(aspect="equal", xlim=(-4, 4), ylim=(-4, 4), xticks=[-3, 0, 3], yticks=[-3, 0, 3])
    return pair["first"].values, pair["joint_counts"].sel(signal=signal).transpose("second", "first").values


def joint_contours(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    lag: int | None = None,
    signal: str = "raw",
    band: Bands = None,
    item: str | None = None,
) -> Axes:
    """Contours around 25, 50, 75 and 90% of the pairs. `signal` is raw, pca or rg."""
    result = first_point(result)
    ax = axes_or_current(ax)
    centres, counts = _joint(result, ax, lag, signal, band, item)
    ordered = np.sort(counts.ravel())[::-1]
    levels = np.unique(ordered[np.searchsorted(np.cumsum(ordered), np.array([0.25, 0.5, 0.75, 0.9]) * counts.sum())])
    ax.contour(centres, centres, counts, levels - 0.5, colors=style_of(result, signal)[0], linewidths=0.8)
    return ax


def conditional_histogram(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    lag: int | None = None,
    signal: str = "raw",
    band: Bands = None,
    item: str | None = None,
) -> Axes:
    """The second of a pair given the first, each column scaled to its peak. Independence makes all columns alike."""
    result = first_point(result)
    ax = axes_or_current(ax)
    _, counts = _joint(result, ax, lag, signal, band, item)
    scaled = np.where(counts.sum(axis=0) >= 50, counts / np.maximum(counts.max(axis=0), 1), np.nan)
    ax.imshow(scaled, origin="lower", extent=(-4, 4, -4, 4), cmap="gray", vmin=0, vmax=1, interpolation="none")
    return ax


def projection_kurtosis(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    size: int | None = None,
    band: str | None = None,
    item: str | None = None,
) -> Axes:
    """The kurtosis of random projections of the data, and of its sphericalised and factorialised copies."""
    result, ax = first_point(result), axes_or_current(ax)
    own, _ = _diagnostics(result, size, None, band, item)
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
