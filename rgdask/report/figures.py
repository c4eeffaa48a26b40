"""The report's figures: which plots go together, and what their captions say."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rgdask.config.experiments import EXPERIMENTS
from rgdask.methods.mixture import Mixture
from rgdask.numerics import evenly
from rgdask.report import plots
from rgdask.report.comparisons import changes_the_vectors
from rgdask.report.findings import suitability
from rgdask.report.fit_tables import has_spectra
from rgdask.report.labels import (
    MEASURE,
    as_typed,
    experiments_in,
    extent_label,
    group_label,
    item_noun,
    label_of,
    method_classes,
    studies_in,
    telling_extent,
)
from rgdask.report.layout import WIDTH, full_rows, grid, side_by_side
from rgdask.report.plots.history import MOST_SOURCES, histories_of
from rgdask.report.plots.trends import BAND_COORDINATES, MOST_DOTS, MOST_GROUPS
from rgdask.report.shown import shown_band, typical_fit
from rgdask.report.summary import gains_of, measures_of, stored_summary
from rgdask.results.fits import NotFittedError, bands_in
from rgdask.results.models import GLOBAL
from rgdask.results.opening import config_in, kind_in
from rgdask.results.points import dimension_of, first_point, sweep_in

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
_CONDITIONAL = (
    "each column scaled to its peak (blank under 50 pairs). A bow tie is dependence of variances; a level band is "
    "none. Each axis is scaled so that 90% of values lie within ±1.645, as a standard normal's do."
)


@dataclass(frozen=True)
class Exhibit:
    name: str
    title: str
    caption: str
    figure: Figure


def _few(values: list[int], most: int) -> list[int]:
    return [values[at] for at in evenly(len(values), most)]


def exhibits(whole: xr.DataTree) -> Iterator[Exhibit]:
    result = first_point(whole)
    studies = studies_in(result)
    fits = {study: fit for study in studies if (fit := typical_fit(result, study))}
    if panels := _panels(result):
        yield from (_sweep(whole, key, panels) for key in sweep_in(whole))
        yield from _groups(result, panels)
        yield from _bands(result, panels)
    if "band_pairs" in result.children:
        yield _band_pairs(result)
        yield from _band_joint(result)
    if "patches" in studies:
        yield from _gain_by_size(result)
        yield from _items_against_pca(result)
    if "pairs" in studies and measures_of(result, "pairs")["mi"].notnull().any():
        yield _lags(result)
    if "example" in result.children:
        yield _example(result)
    if fits:
        study = next(iter(fits))
        yield _radial(result, study, *fits[study])
    if "pairs" in fits:
        yield _joint(result, *fits["pairs"])
    if "patches" in fits:
        yield _kurtosis(result, *fits["patches"])
        yield from _bases(result, *fits["patches"])
        yield from _sources(result)
        yield from _mixture(result, *fits["patches"])
        yield from _histories(result, fits["patches"][0])


def _whose(result: xr.DataTree, study: str | None, fit: str) -> str:
    """Say which fit a figure shows, and which band of `study`."""
    band = "".join(f" In the band {name}." for name in shown_band(result, study).values()) if study else ""
    if fit == GLOBAL:
        return f"All items{' that were fitted' if 'held_out' in result['corpus'].coords else ''} together.{band}"
    return f"{'One group' if config_in(result)['fit'] == 'group' else 'One typical item'}: {group_label(fit)}.{band}"


def _panels(result: xr.DataTree) -> list[dict[str, Any]]:
    """What is worth drawing against bands, groups or a swept setting, as those plots' keywords."""
    panels: list[dict[str, Any]] = []
    for study in studies_in(result) or ["band_pairs"]:
        measures = result[study].to_dataset()
        word = EXPERIMENTS[study].word
        place = {word: telling_extent(measures, study)} if word != "band" else {}
        quantities = {MEASURE[study]: measures[MEASURE[study]], **gains_of(measures)}
        if config_in(result)["fit"] == "item":  # where the own fits are the only ones
            quantities = {name: values for name, values in quantities.items() if not name.endswith("_own")}
        if "log_likelihood" in measures and not panels:
            quantities["log_likelihood"] = measures["log_likelihood"]
        panels += [place | {"quantity": name} for name, values in quantities.items() if values.notnull().any()]
    return panels


def _sweep(result: xr.DataTree, key: str, panels: list[dict[str, Any]]) -> Exhibit:
    if changes_the_vectors(key):
        panels = [panel for panel in panels if panel["quantity"] != "log_likelihood"]
    figure = side_by_side(partial(plots.against_sweep, result, key=key), panels)
    caption = "Means over items with their 95% intervals."
    if len(sweep_in(result)) > 1:
        caption += " The other swept settings have their first values."
    return Exhibit(f"sweep_{dimension_of(key)}", f"Against the setting {key}", caption, figure)


def _groups(result: xr.DataTree, panels: list[dict[str, Any]]) -> Iterator[Exhibit]:
    if (count := stored_summary(result, experiments_in(result)[0]).sizes["group"] - 1) > 1:
        caption = (
            f"Each dot is one {item_noun(result)}, beside its group's mean and 95% interval. The tests between groups "
            "are corrected for their number. Only own fits are free of differences in level."
        )
        if result["corpus"].sizes["item"] > (most := MOST_DOTS // min(count, MOST_GROUPS)):
            caption += f" At most {most} of a group are drawn."
        if count > MOST_GROUPS:
            caption += f" The first {MOST_GROUPS} of {count:,} groups."
        yield Exhibit("groups", "Groups", caption, side_by_side(partial(plots.against_groups, result), panels))


def _bands(result: xr.DataTree, panels: list[dict[str, Any]]) -> Iterator[Exhibit]:
    def varying(panel: dict[str, Any]) -> list[str]:
        study = "patches" if "size" in panel else "pairs" if "lag" in panel else None
        if not (study and bands_in(result, study)):
            return []
        own = result[study].dataset.coords
        return [
            name
            for name in BAND_COORDINATES
            if name in own and own[name].dims == ("band",) and len(set(own[name].values)) > 1
        ] or ["band"]

    panels = [panel for panel in panels if not panel["quantity"].endswith("_own")]
    if drawn := [
        panel | {"along": along} for panel in panels for along in (*BAND_COORDINATES, "band") if along in varying(panel)
    ]:
        caption = (
            "Means over items with their 95% intervals. Each item has its mean over the bands that share that value."
        )
        yield Exhibit("bands", "From band to band", caption, side_by_side(partial(plots.against_bands, result), drawn))


def _band_pairs(result: xr.DataTree) -> Exhibit:
    values = result["band_pairs"].dataset["mi"]
    is_measured = values.notnull().any(["item", "band", "other_band"]).values
    methods = values["transform"].values[is_measured | ~is_measured.any()][:12]
    figure, axes = full_rows(len(methods), 2.9 if len(methods) == 4 else 2.3)
    for ax, method in zip(axes, methods, strict=True):
        plots.band_matrix(result, ax, method=method)
    bar = figure.colorbar(axes[0].images[0], ax=axes, label="MI left (bits)", shrink=0.7)
    highest = axes[0].images[0].get_clim()[1]
    bar.set_ticks([tick for tick in MaxNLocator(4).tick_values(0, highest) if tick <= highest])
    caption = (
        "The mutual information between every two at the same place, before and after each method: the mean "
        "over items. White has no estimate."
    )
    return Exhibit(
        "band_pairs", f"Between {'columns' if kind_in(result).columns_are_variables else 'bands'}", caption, figure
    )


def _band_joint(result: xr.DataTree) -> Iterator[Exhibit]:
    if "/diagnostics/band_pairs" not in result.groups:
        return
    kept = result["diagnostics/band_pairs"].to_dataset()
    is_kept = kept["joint_counts"].notnull().any(["signal", "first", "second"])
    fit = kept["fit"].values[is_kept.sum("pair").values.argmax()]
    pairs = kept.isel(pair=is_kept.sel(fit=fit).values)
    part = "column" if kind_in(result).columns_are_variables else "band"
    figure, axes = grid(2, pairs.sizes["pair"], 3.9, widest_column=2.2, sharex=True, sharey=True)
    for column, *bands in zip(axes.T, pairs["band"].values, pairs["other_band"].values, strict=True):
        for ax, signal, title in zip(column, ("raw", "rg"), ("raw", "after RG"), strict=True):
            plots.conditional_histogram(result, ax, band=bands, signal=signal, item=fit)
            names = [f"{part} {as_typed(band[:20])}" for band in bands]
            first, second = names if signal == "raw" else ("first", "second")
            ax.set(title=title, xlabel=first, ylabel=second)
    caption = f"Histograms of one of two {part}s given the other, {_CONDITIONAL} {_whose(result, None, fit)}"
    yield Exhibit("band_joint", f"Two {part}s before and after RG", caption, figure)


def _example(result: xr.DataTree) -> Exhibit:
    about = result["example"].attrs
    figure = Figure(
        figsize=(WIDTH, 4.2 if (is_sound := bool(kind_in(result).asked_rate())) else 2.4), layout="constrained"
    )
    axes = figure.subplots(3, 1, sharex=True) if is_sound else figure.subplots(1, 3)
    for ax, signal in zip(axes, ("before", "after", "log_density"), strict=True):
        plots.example(result, ax, signal=signal).label_outer()
    where = f"{about['experiment']} at {extent_label(result, about['experiment'], about['extent'])}"
    band = f", in the band {about['band']}" if about["band"] else ""
    corpus, item = result["corpus"].dataset, about["item"]
    if "held_out" in corpus.coords and corpus["held_out"].sel(item=item):
        item = f"the held-out {item_noun(result)} {item}"
    caption = (
        f"A part of {item}{band}. RG of {where} is turned "
        "to the ZCA basis and averaged where they overlap. The log density is low where the model is surprised."
    )
    return Exhibit("example", "One item before and after RG", caption, figure)


def _gain_by_size(result: xr.DataTree) -> Iterator[Exhibit]:
    panels = [panel for panel in _panels(result) if "size" in panel and panel["quantity"] != "log_likelihood"]
    if panels and result["patches"].sizes["patch_size"] > 1:
        figure = side_by_side(
            partial(plots.against_size, result), [{"quantity": panel["quantity"]} for panel in panels]
        )
        caption = "Means over items with their 95% intervals."
        yield Exhibit("gain_by_size", "From small patches to large", caption, figure)


def _items_against_pca(result: xr.DataTree) -> Iterator[Exhibit]:
    values = measures_of(result, "patches")["delta_i"]
    sizes = values["patch_size"].values[values.notnull().any(["item", "transform"]).values].tolist()[:12]
    if sizes and label_of(values, "pca") and values.sizes["transform"] > 1:
        figure, axes = full_rows(len(sizes), 2.7)
        for ax, size in zip(axes, sizes, strict=True):
            plots.delta_i_against_pca(result, ax, size=size).locator_params(nbins=5)
        caption = "Each point is one item. Its height above the dashed line is its gain over the better of PCA and raw."
        yield Exhibit("delta_i", "Dependence removed from each item", caption, figure)


def _lags(result: xr.DataTree) -> Exhibit:
    figure, axes = grid(1, 2, 3.0)
    for share, ax in enumerate(axes.flat):
        handles = plots.mi_by_lag(result, ax, share=bool(share)).get_legend_handles_labels()
        ax.get_legend().remove()
    figure.legend(*handles, loc="outside upper center", ncols=6)
    caption = (
        "Mutual information left in pairs: the mean over items with its 95% interval, and as a share of raw. "
        "The dashed line, −½ log₂(1 − ρ²), is what correlation alone accounts for. Small negative values are noise."
    )
    caption += " Each item has its mean over the bands." * bool(bands_in(result, "pairs"))
    return Exhibit("mi_by_lag", "Dependence against lag", caption, figure)


def _radial(result: xr.DataTree, study: str, fit: str, extents: list[int]) -> Exhibit:
    figure, axes = grid(1, 3, 2.4)
    extent = extents[(len(extents) - 1) // 2 if study == "patches" else 0]
    size, lag = (extent, None) if study == "patches" else (None, extent)
    for plot, ax in zip((plots.radial_density, plots.radial_map, plots.log_marginals), axes.flat, strict=True):
        plot(result, ax, size=size, lag=lag, item=fit)
    caption = (
        f"{study.capitalize()} at {extent_label(result, study, extent)}: the radii of the whitened vectors beside a "
        f"Gaussian's, the map g that takes one to the other, and the components before and after. "
        f"{_whose(result, study, fit)}"
    )
    return Exhibit("radial", "The radial map", caption, figure)


def _joint(result: xr.DataTree, fit: str, lags: list[int]) -> Exhibit:
    lags = _few(lags, 3)
    figure, axes = grid(len(lags), 4, 0.6 + 1.7 * len(lags), sharex=True, sharey=True)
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
        f"Contours around 25, 50, 75 and 90% of the pairs, and histograms of the second given the first, "
        f"{_CONDITIONAL} {_whose(result, 'pairs', fit)}"
    )
    return Exhibit("joint", "Pairs before and after RG", caption, figure)


def _kurtosis(result: xr.DataTree, fit: str, sizes: list[int]) -> Exhibit:
    sizes = _few(sizes, 3)
    figure, axes = grid(1, len(sizes), 2.4)
    for ax, size in zip(axes.flat, sizes, strict=True):
        plots.projection_kurtosis(result, ax, size=size, item=fit)
    levelled = fit == GLOBAL and result.attrs["format_version"] > 1 and not bands_in(result, "patches")
    whose = "All items together, each scaled to the same level." if levelled else _whose(result, "patches", fit)
    basis = "ICA" if label_of(result["patches"].dataset, "ica") else "PCA"
    caption = (
        "The sphericalised copy keeps each whitened vector's length and draws its direction anew: RG's model. The "
        f"factorialised copy shuffles each {basis} component by itself: a model of independent components. "
        f"{whose} {suitability(result, sizes[-1])}"
    )
    return Exhibit("kurtosis", "Does RG suit this data?", caption, figure)


def _bases(result: xr.DataTree, fit: str, sizes: list[int]) -> Iterator[Exhibit]:
    if methods := [label for role in ("pca", "ica") if (label := label_of(result["patches"].dataset, role))]:
        figure, axes = grid(1, len(methods), 3.4)
        for ax, method in zip(axes.flat, methods, strict=True):
            plots.basis_functions(result, ax, method=method, size=sizes[-1], item=fit)
        size = extent_label(result, "patches", sizes[-1])
        caption = f"At {size}, strongest first, each scaled to its own peak. {_whose(result, 'patches', fit)}"
        yield Exhibit("bases", "Basis functions", caption, figure)
        if kind_in(result).asked_rate() and has_spectra(result, sizes[-1]):
            figure, axes = grid(1, len(methods), 2.8, sharey=True)
            for ax, method in zip(axes.flat, methods, strict=True):
                plots.bandwidths(result, ax, method=method, size=sizes[-1], item=fit)
            caption = (
                "Each point is one of those basis functions. A Fourier basis lies level, and wavelets rise "
                "with frequency."
            )
            yield Exhibit("bandwidths", "Bandwidth against centre frequency", caption, figure)


def _sources(result: xr.DataTree) -> Iterator[Exhibit]:
    if "excerpt" not in result.children:
        return
    count = min(result["excerpt"].sizes["feature"], MOST_SOURCES)
    figure = Figure(figsize=(WIDTH, 0.8 + max(0.28 * count, 1.6)), layout="constrained")
    try:
        plots.sources(result, figure.subplots(), method=str(label_of(result["patches"].dataset, "ica")))
    except NotFittedError:  # the table of problems says why
        return
    caption = (
        f"The strongest sources in the first rows of {result['excerpt'].attrs['item']}, each scaled to its own peak. "
        "`rgdask apply RESULT sources.csv --method ica` writes them all."
    )
    yield Exhibit("sources", "The sources that ICA separates", caption, figure)


def _histories(result: xr.DataTree, fit: str) -> Iterator[Exhibit]:
    """Draw the fits of our own methods, since the report may be unable to load a user's."""
    ours = [label for label, cls in method_classes(result).items() if cls.history_step]
    methods = [method for method in ours if histories_of(result, method, None, fit)]
    if methods:
        figure, axes = full_rows(len(methods), 2.4)
        for ax, method in zip(axes, methods, strict=True):
            plots.fit_history(result, ax, method=method, item=fit)
        caption = (
            "What each search had gained since its start, on vectors that it held out to decide when to stop. "
            f"A line that still rises at its end was cut short. {_whose(result, 'patches', fit)}"
        )
        yield Exhibit("history", "How the fits went", caption, figure)


def _mixture(result: xr.DataTree, fit: str, sizes: list[int]) -> Iterator[Exhibit]:
    methods = [label for label, cls in method_classes(result).items() if issubclass(cls, Mixture)]
    if not methods:
        return
    about = result["example"].attrs if "example" in result.children and not kind_in(result).asked_rate() else {}
    size, has_map = about.get("extent") if about.get("extent") in sizes else sizes[-1], about.get("extent") in sizes
    figure, axes = grid(1, 2 + has_map, 3.0)
    try:
        for ax, show in zip(axes.flat, ("samples", "axes"), strict=False):
            plots.mixture_components(result, ax, method=methods[0], show=show, size=size, item=fit)
        if has_map:
            plots.mixture_map(result, axes[0, 2], method=methods[0])
    except NotFittedError:  # the table of problems says why
        return
    caption = (
        f"The heaviest components of {methods[0]}, one below the other, each vector less the mean of the data "
        "and scaled to its own peak. "
    )
    caption += f"In the part of {about.get('item')}, quiet components are dark and busy ones light. " * has_map
    yield Exhibit("mixture", "What the mixture's components are", caption + _whose(result, "patches", fit), figure)
