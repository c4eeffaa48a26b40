"""Plots of means against bands, groups and swept settings. `quantity` is a measure of the result, or gain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import LogLocator, NullLocator

from rgdask.config.experiments import EXPERIMENTS
from rgdask.errors import InputError, listed
from rgdask.numerics import evenly
from rgdask.report.labels import (
    EXTENT,
    MEASURE,
    as_typed,
    extent_label,
    group_label,
    method_label,
    quantity_label,
    style_of,
    telling_extent,
)
from rgdask.report.means import mean_and_interval
from rgdask.report.plots.common import axes_or_current
from rgdask.report.summary import ALL, gain_of, origins_of, removed_by, stored_summary, summarised_items
from rgdask.results.fits import choose_extent
from rgdask.results.points import chosen_point, first_point, labels_of, sweep_in

MOST_GROUPS = 24
BAND_COORDINATES = ("frequency", "scale", "orientation", "channel")


def _place(result: xr.DataTree, size: int | None, lag: int | None) -> tuple[str, dict[str, int]]:
    """By default the largest size, else the shortest lag, else the pairs across bands."""
    if size or lag:
        experiment, extent = choose_extent(result, size, lag)
        return experiment.name, {experiment.axis: extent}
    study = next(name for name in MEASURE if name in result.children)
    return study, {} if study == "band_pairs" else {EXTENT[study]: telling_extent(result[study].to_dataset(), study)}


def _values(result: xr.DataTree, study: str, place: dict[str, int], quantity: str | None) -> xr.DataArray:
    """Of the items that summaries are over."""
    measures, quantity = summarised_items(result[study].to_dataset().sel(place)), quantity or MEASURE[study]
    if quantity == "gain":
        gain = gain_of(removed_by(measures[MEASURE[study]])).drop_sel(transform=["raw", "pca"], errors="ignore")
        return gain.rename("gain").assign_attrs(measures[MEASURE[study]].attrs)
    if quantity not in measures:
        raise InputError(f"quantity: the result's {study} have no {quantity}")
    return measures[quantity]


def _means(values: xr.DataArray, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """As (group, method), of each item's mean over its bands."""
    bands = [dim for dim in ("band", "other_band") if dim in values.dims]
    by_item = values.sum(bands, min_count=1) / values.count(bands).clip(1) if bands else values
    return mean_and_interval(by_item.values, origins_of(values.to_dataset()), groups)


def _draw(ax: Axes, result: xr.DataTree, like: xr.DataArray, places: Sequence[Any], means: Sequence[Any]) -> None:
    """`means` are by place, each with its intervals. Places that are not numbers are categories."""
    mean, interval = np.moveaxis(np.reshape(means, (len(places), 2, -1)), 1, 0)
    numeric, methods = all(type(own) in (int, float) for own in places), like["transform"].values
    as_curve = numeric and len(places) > 8
    for at, method in enumerate(methods):
        colour, marker = style_of(result, method)
        style: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 3, "label": method_label(method)}
        middle, half = mean[:, at], interval[:, at]
        if as_curve:
            ax.plot(places, middle, **style)
            ax.fill_between(places, middle - half, middle + half, color=colour, alpha=0.1, linewidth=0)
        else:
            dodged = np.arange(len(places)) + (at - (len(methods) - 1) / 2) * 0.3 / len(methods)
            ax.errorbar(dodged, middle, half, linestyle="-" if numeric else "none", elinewidth=0.6, **style)
    if not as_curve:
        labels = [f"{own:.5g}" if numeric else as_typed(str(own)[:24]) for own in places]
        slanted: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 30 else {}
        ax.set_xticks(range(len(places)), labels, **slanted)
        ax.set_xlim(-0.5, len(places) - 0.5)
    elif 0 < 10 * min(places) < max(places):
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if max(places) < 1e3 * min(places) else (1,)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_locator(NullLocator())
    ax.set_ylabel(f"{quantity_label(str(like.name))} ({like.attrs['units']})")
    ax.legend()


def _title(result: xr.DataTree, study: str, place: dict[str, int]) -> str:
    return f"{study}, {extent_label(result, study, *place.values())}" if place else "pairs across bands"


def against_bands(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    along: str | None = None,
    quantity: str | None = None,
    size: int | None = None,
    lag: int | None = None,
) -> Axes:
    """Against the bands' frequency, scale, orientation or channel, averaged over the bands that share one."""
    result, ax = first_point(result), axes_or_current(ax)
    study, place = _place(result, size, lag)
    values = _values(result, study, place, quantity)
    known = [name for name in (*BAND_COORDINATES, "band") if name in values.coords and values[name].dims == ("band",)]
    if (along := along or next(iter(known), "")) not in known:
        raise InputError(f"along: the result's {study} have {listed(known) or 'no bands'}")
    labels = list(dict.fromkeys(values[along].values.tolist()))
    _draw(ax, result, values, labels, [_means(values.isel(band=values[along].values == own)) for own in labels])
    ax.set(xlabel=along + " (Hz)" * (along == "frequency"), title=_title(result, study, place))
    if along == "orientation":
        ax.set_xticks(
            ax.get_xticks()[: len(labels)] if len(labels) <= 8 else labels,
            [f"{180 * own / len(labels):.0f}°" for own in labels],
        )
    return ax


def against_groups(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    quantity: str | None = None,
    size: int | None = None,
    lag: int | None = None,
) -> Axes:
    """The mean of each of the first 24 groups, with its 95% interval."""
    result, ax = first_point(result), axes_or_current(ax)
    study, place = _place(result, size, lag)
    values = _values(result, study, place, quantity)
    labels, means = np.unique(values["group"].values)[:MOST_GROUPS], _means(values, values["group"].values)
    _draw(ax, result, values, list(map(group_label, labels)), list(zip(*means, strict=True))[:MOST_GROUPS])
    ax.set_title(_title(result, study, place))
    return ax


def against_sweep(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    key: str | None = None,
    quantity: str | None = None,
    size: int | None = None,
    lag: int | None = None,
) -> Axes:
    """Against one swept setting, with any others at their first values."""
    ax, sweep = axes_or_current(ax), sweep_in(result)
    if (key := key or next(iter(sweep), "")) not in sweep:
        raise InputError(f"key: the result sweeps {listed(sweep) or 'nothing'}")
    study, place = _place(first_point(result), size, lag)
    like = _values(first_point(result), study, place, quantity)
    first = {name: own[0] for name, own in sweep.items()}
    means, places = [], set()
    for point in (chosen_point(result, first | {key: value})[0] for value in sweep[key]):
        # A default lag may follow from the swept setting, as the carrier's zeros do.
        measures = point[study].dataset
        own = {dim: at if at in measures[dim] else int(measures[dim][0]) for dim, at in place.items()}
        places.add(tuple(own.values()))
        has_it = quantity in (None, "gain", *measures)
        values = _values(point, study, own, quantity) if has_it else like * np.nan
        means.append(_means(values.reindex(transform=like["transform"])))
    _draw(ax, result, like, labels_of(sweep[key]).tolist(), means)
    varying = f"{study}, at each one's first {EXPERIMENTS[study].word}"
    ax.set(xlabel=as_typed(key), title=_title(result, study, place) if len(places) == 1 else varying)
    return ax


def band_matrix(result: xr.DataTree, ax: Axes | None = None, *, method: str = "raw", group: str = ALL) -> Axes:
    """The mean MI that a method leaves between every two bands or columns. All methods have one scale of colour."""
    result, ax = first_point(result), axes_or_current(ax)
    if "band_pairs" not in result.children:
        raise InputError("the result has no pairs across bands. Run the study with pairs.across")
    means = stored_summary(result, "band_pairs")["mi"].sel(group=group)
    scale = PowerNorm(0.5, 0, max(float(means.fillna(0).max()), 0.02), clip=True)
    ax.imshow(means.sel(transform=method), cmap="magma_r", norm=scale, interpolation="none")
    ticks = evenly(means.sizes["band"], 12 if means.sizes["band"] <= 12 else 8)
    labels = [as_typed(name[:12]) for name in means["band"].values[ticks]]
    ax.set_xticks(ticks, labels, rotation=90, fontsize=6)
    ax.set_yticks(ticks, labels, fontsize=6)
    ax.set_title(method_label(method))
    return ax
