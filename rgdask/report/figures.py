"""The report's figures: which plots go together, and what their captions say."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from rgdask.numerics import evenly
from rgdask.report import plots
from rgdask.report.findings import suitability
from rgdask.report.labels import EXTENT, extent_label, studies_in
from rgdask.results.fits import GLOBAL

STYLE = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "svg.hashsalt": "rgdask",
    "text.usetex": False,
}
_WIDTH = 7.2  # inches: two columns of a journal


@dataclass(frozen=True)
class Exhibit:
    name: str
    title: str
    caption: str
    figure: Figure


def _grid(rows: int, columns: int, height: float, **options: bool) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(min(_WIDTH, 3.2 * columns), height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)  # type: ignore[call-overload]


def _few(values: list[int], most: int) -> list[int]:
    return [values[at] for at in evenly(len(values), most)]


def _typical_fit(result: xr.DataTree, study: str) -> tuple[str, list[int]] | None:
    """Of the kept fits with the most diagnostics, the one whose last method did middlingly; and where it has them."""
    extents: dict[str, list[int]] = {}
    for extent in result[study].dataset[EXTENT[study]].values.tolist():
        for fit in plots.described_fits(result, study, extent):
            extents.setdefault(fit, []).append(extent)
    fullest = [fit for fit in extents if len(extents[fit]) == max(map(len, extents.values()))]
    if len(fullest) > 1:
        values = result[study].dataset["delta_i" if study == "patches" else "mi"].sel(item=fullest).values
        fullest = [fullest[at] for at in np.argsort(np.ptp(values[:, 0], axis=-1))]
    return (fullest[len(fullest) // 2], extents[fullest[len(fullest) // 2]]) if fullest else None


def exhibits(result: xr.DataTree) -> Iterator[Exhibit]:
    studies = studies_in(result)
    fits = {study: fit for study in studies if (fit := _typical_fit(result, study))}
    if "patches" in studies:
        yield from _items_against_pca(result)
    if "pairs" in studies and result["pairs"].dataset["mi"].notnull().any():
        yield _lags(result)
    if fits:
        study = next(iter(fits))
        yield _radial(result, study, *fits[study])
    if "pairs" in fits:
        yield _joint(result, *fits["pairs"])
    if "patches" in fits:
        yield _kurtosis(result, *fits["patches"])
        yield from _bases(result, *fits["patches"])


def _whose(fit: str) -> str:
    return "All items together." if fit == GLOBAL else f"One typical item: {fit}."


def _items_against_pca(result: xr.DataTree) -> Iterator[Exhibit]:
    values = result["patches"].dataset["delta_i"]
    sizes = values["patch_size"].values[values.notnull().any(["item", "transform"]).values].tolist()[:12]
    if sizes and "pca" in values["transform"].values and values.sizes["transform"] > 1:
        rows = -(-len(sizes) // 3)
        figure, axes = _grid(rows, min(3, len(sizes)), 2.7 * rows)
        for at, ax in enumerate(axes.flat):
            plots.delta_i_against_pca(result, ax, size=sizes[at]) if at < len(sizes) else ax.remove()
        caption = "Each point is one item. Its height above the dashed line is its gain over the better of PCA and raw."
        yield Exhibit("delta_i", "Dependence removed from each item", caption, figure)


def _lags(result: xr.DataTree) -> Exhibit:
    figure, axes = _grid(1, 2, 3.0)
    for share, ax in enumerate(axes.flat):
        handles = plots.mi_by_lag(result, ax, share=bool(share)).get_legend_handles_labels()
        ax.get_legend().remove()
    figure.legend(*handles, loc="outside upper center", ncols=6)
    caption = (
        "Mutual information left in pairs: the mean over items with its 95% interval, and as a share of raw. "
        "The dashed line, −½ log₂(1 − ρ²), is what correlation alone accounts for. Small negative values are noise."
    )
    return Exhibit("mi_by_lag", "Dependence against lag", caption, figure)


def _radial(result: xr.DataTree, study: str, fit: str, extents: list[int]) -> Exhibit:
    figure, axes = _grid(1, 3, 2.4)
    extent = extents[(len(extents) - 1) // 2 if study == "patches" else 0]
    size, lag = (extent, None) if study == "patches" else (None, extent)
    for plot, ax in zip((plots.radial_density, plots.radial_map, plots.log_marginals), axes.flat, strict=True):
        plot(result, ax, size=size, lag=lag, item=fit)
    caption = (
        f"{study.capitalize()} at {extent_label(result, study, extent)}: the radii of the whitened vectors beside a "
        f"Gaussian's, the map g that takes one to the other, and the components before and after. {_whose(fit)}"
    )
    return Exhibit("radial", "The radial map", caption, figure)


def _joint(result: xr.DataTree, fit: str, lags: list[int]) -> Exhibit:
    lags = _few(lags, 3)
    figure, axes = _grid(len(lags), 4, 0.4 + 1.7 * len(lags), sharex=True, sharey=True)
    for row, lag in zip(axes, lags, strict=True):
        for at, (signal, label) in enumerate((("raw", "raw"), ("rg", "after RG"))):
            plots.joint_contours(result, row[2 * at], lag=lag, signal=signal, item=fit)
            plots.conditional_histogram(result, row[2 * at + 1], lag=lag, signal=signal, item=fit)
            axes[0, 2 * at].set_title(f"{label}: joint")
            axes[0, 2 * at + 1].set_title(f"{label}: conditional")
        row[0].set_ylabel(f"second, {extent_label(result, 'pairs', lag)} on")
    for ax in axes[-1]:
        ax.set_xlabel("first")
    caption = (
        "Contours around 25, 50, 75 and 90% of the pairs, and histograms of the second given the first, each column "
        "scaled to its peak (blank under 50 pairs). A bow tie is dependence of variances; a level band is none. "
        f"Each axis is scaled so that 90% of values lie within ±1.645, as a standard normal's do. {_whose(fit)}"
    )
    return Exhibit("joint", "Pairs before and after RG", caption, figure)


def _kurtosis(result: xr.DataTree, fit: str, sizes: list[int]) -> Exhibit:
    sizes = _few(sizes, 3)
    figure, axes = _grid(1, len(sizes), 2.4)
    for ax, size in zip(axes.flat, sizes, strict=True):
        plots.projection_kurtosis(result, ax, size=size, item=fit)
    levelled = fit == GLOBAL and result.attrs["format_version"] > 1
    whose = "All items together, each scaled to the same level." if levelled else _whose(fit)
    basis = "ICA" if "ica" in result["patches"].dataset["transform"].values else "PCA"
    caption = (
        "The sphericalised copy keeps each whitened vector's length and draws its direction anew: RG's model. The "
        f"factorialised copy shuffles each {basis} component by itself: a model of independent components. "
        f"{whose} {suitability(result, sizes[-1])}"
    )
    return Exhibit("kurtosis", "Does RG suit this data?", caption, figure)


def _bases(result: xr.DataTree, fit: str, sizes: list[int]) -> Iterator[Exhibit]:
    if methods := [method for method in ("pca", "ica") if method in result["patches"].dataset["transform"].values]:
        figure, axes = _grid(1, len(methods), 3.4)
        for ax, method in zip(axes.flat, methods, strict=True):
            plots.basis_functions(result, ax, method=method, size=sizes[-1], item=fit)
        size = extent_label(result, "patches", sizes[-1])
        caption = f"At {size}, strongest first, each scaled to its own peak. {_whose(fit)}"
        yield Exhibit("bases", "Basis functions", caption, figure)
