"""Plots of means against sizes, bands, groups and swept settings.

`quantity` is a measure of the result, `gain`, or `gain_own`.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import LogLocator, NullLocator

from rgdask.config.experiments import EXPERIMENTS
from rgdask.errors import InputError, listed
from rgdask.numerics import evenly, stream
from rgdask.report.comparisons import comparisons_in
from rgdask.report.labels import (
    EXTENT,
    MEASURE,
    as_typed,
    extent_label,
    group_label,
    method_label,
    p_label,
    quantity_label,
    setting_label,
    style_of,
    telling_extent,
)
from rgdask.report.means import mean_and_interval
from rgdask.report.plots.common import axes_or_current
from rgdask.report.summary import ALL, gains_of, origins_of, stored_summary, summarised_items
from rgdask.results.fits import choose_extent
from rgdask.results.opening import kind_in
from rgdask.results.points import chosen_point, first_point, labels_of, sweep_in

MOST_GROUPS = 24
MOST_DOTS = 240  # of one method, shared among the groups
BAND_COORDINATES = ("frequency", "scale", "orientation", "channel")
_BAND_AXES = {
    "frequency": "centre frequency (Hz)",
    "scale": "scale (0 is the finest)",
    "orientation": "orientation (°)",
}


def _place(result: xr.DataTree, size: int | None, lag: int | None) -> tuple[str, dict[str, int]]:
    """By default the largest size, else the shortest lag, else the pairs across bands."""
    if size or lag:
        experiment, extent = choose_extent(result, size, lag)
        return experiment.name, {experiment.axis: extent}
    study = next(name for name in MEASURE if name in result.children)
    return study, {} if study == "band_pairs" else {EXTENT[study]: telling_extent(result[study].to_dataset(), study)}


def _values(result: xr.DataTree, study: str, place: dict[str, int], quantity: str | None) -> xr.DataArray:
    """Return a quantity for the items that summaries are over, and the methods that have it."""
    measures, quantity = summarised_items(result[study].to_dataset().sel(place)), quantity or MEASURE[study]
    values = measures[quantity] if quantity in measures and quantity != "gain" else gains_of(measures).get(quantity)
    if values is None:
        raise InputError(f"quantity: the result's {study} have no {quantity}")
    has_any = values.notnull().any([dim for dim in values.dims if dim != "transform"]).values
    return values.rename(quantity).isel(transform=has_any if has_any.any() else slice(None))


def _by_item(values: xr.DataArray) -> xr.DataArray:
    """Return each item's mean over its bands."""
    bands = [dim for dim in ("band", "other_band") if dim in values.dims]
    return values.sum(bands, min_count=1) / values.count(bands).clip(1) if bands else values


def _means(values: xr.DataArray, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and their intervals, each as (group, method)."""
    return mean_and_interval(_by_item(values).values, origins_of(values.to_dataset()), groups)


def _dodge(method: int, methods: int, width: float) -> float:
    """Return how far a method's marks lie from their tick."""
    return (method - (methods - 1) / 2) * width / methods


def _rounded(numbers: Sequence[float]) -> list[str]:
    """Return labels with three significant digits, or as many more as it takes to tell the numbers apart."""
    for digits in range(3, 17):
        labels = [
            f"{number:,}" if isinstance(number, int) else f"{float(f'{number:.{digits}g}'):,g}" for number in numbers
        ]
        if len(set(labels)) == len(labels):
            break
    return [label.replace("-", "−") for label in labels]


def _draw(
    ax: Axes, result: xr.DataTree, like: xr.DataArray, places: Sequence[Any], means: Sequence[Any], width: float = 0.3
) -> list[Any]:
    """Draw `means`, which are by place, with their intervals. Return the places that have any, which alone are drawn.

    Places that are not numbers are categories. The methods of one place are spread over `width`.
    """
    mean, interval = np.moveaxis(np.reshape(means, (len(places), 2, -1)), 1, 0)
    if (has_any := ~np.isnan(mean).all(axis=1)).any():
        places, mean, interval = list(compress(places, has_any)), mean[has_any], interval[has_any]
    numeric, methods = all(type(place) in (int, float) for place in places), like["transform"].values
    as_curve = numeric and len(places) > 8
    for at, method in enumerate(methods):
        colour, marker = style_of(result, method)
        style: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 3, "label": method_label(method)}
        middle, half = mean[:, at], interval[:, at]
        if as_curve:
            ax.plot(places, middle, **style)
            ax.fill_between(places, middle - half, middle + half, color=colour, alpha=0.1, linewidth=0)
        else:
            dodged = np.arange(len(places)) + _dodge(at, len(methods), width)
            ax.errorbar(dodged, middle, half, linestyle="-" if numeric else "none", elinewidth=0.6, **style)
    if not as_curve:
        words = [{True: "yes", False: "no"}[place] if isinstance(place, bool) else str(place) for place in places]
        labels = _rounded(places) if numeric else [as_typed(word[:24]) for word in words]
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
    return list(places)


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
    means = [_means(values.isel(band=values[along].values == label)) for label in labels]
    if along == "orientation":
        labels = [round(180 * label / len(labels)) for label in labels]
    _draw(ax, result, values, labels, means)
    ax.set(xlabel=_BAND_AXES.get(along, along), title=_title(result, study, place))
    return ax


def against_size(result: xr.DataTree, ax: Axes | None = None, *, quantity: str | None = "gain") -> Axes:
    """Against the size of the patches, with each item's mean over its bands."""
    result, ax = first_point(result), axes_or_current(ax)
    if "patches" not in result.children:
        raise InputError("the result has no patches")
    values, kind = _values(result, "patches", {}, quantity), kind_in(result)
    sizes = values["patch_size"].values.tolist()
    _draw(ax, result, values, sizes, [_means(values.sel(patch_size=size)) for size in sizes])
    ax.set_xlabel(f"{'length of a window' if kind.asked_rate() else 'side of a patch'} ({kind.unit})")
    return ax


def against_groups(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    quantity: str | None = None,
    size: int | None = None,
    lag: int | None = None,
) -> Axes:
    """The items of each of the first 24 groups, their mean with its 95% interval, and the test between groups."""
    result, ax = first_point(result), axes_or_current(ax)
    study, place = _place(result, size, lag)
    values = _values(result, study, place, quantity)
    labels, means = np.unique(values["group"].values)[:MOST_GROUPS], _means(values, values["group"].values)
    groups = {group_label(label): label for label in labels}
    drawn = _draw(ax, result, values, list(groups), list(zip(*means, strict=True))[:MOST_GROUPS], width=0.7)
    by_item, methods, rng = _by_item(values).values, values["transform"].values, stream(0, "jitter")
    for position, label in enumerate(drawn):
        members = by_item[values["group"].values == groups[label]]
        for at, dots in enumerate(members[evenly(len(members), MOST_DOTS // len(drawn))].T):
            # The items lie to the right of their mean, so that neither hides the other.
            places = position + _dodge(at, len(methods), 0.7) + rng.uniform(0.15, 0.45, len(dots)) * 0.7 / len(methods)
            ax.plot(
                places, dots, ".", color=style_of(result, methods[at])[0], markersize=5, alpha=0.5, markeredgewidth=0
            )
    ax.set_title("\n".join([_title(result, study, place), *_tests(result, study, place, values)]), fontsize=8)
    return ax


def _tests(result: xr.DataTree, study: str, place: dict[str, int], values: xr.DataArray) -> list[str]:
    """Return lines that give each method's corrected p between two groups, or else how many of its tests reject."""
    compared = comparisons_in(result, study, "groups")
    if compared is None or values.name not in compared["quantity"].values:
        return []
    verdicts = []
    for method in values["transform"].values:
        p_values = compared["p_value"].sel({"quantity": values.name, "transform": method, **place})
        tests, rejected = int(p_values.count()) // 2, int((p_values < 0.05).sum()) // 2
        if tests == 1:
            p_value = p_label(float(p_values.min()))
            verdicts.append(f"{method_label(method)} p {p_value if p_value.startswith('<') else f'= {p_value}'}")
        elif tests:
            verdicts.append(f"{method_label(method)} {rejected} of {tests} differ")
    return [", ".join(verdicts[start : start + 2]) for start in range(0, len(verdicts), 2)]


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
        measures = point[study].to_dataset() if study in point.children else None
        if measures is None or (quantity and quantity not in measures and quantity not in gains_of(measures)):
            means.append(_means(like * np.nan))
            continue
        # A default lag may follow from the swept setting, as the carrier's zeros do.
        its_place = {dim: at if at in measures[dim] else int(measures[dim][0]) for dim, at in place.items()}
        places.add(tuple(its_place.values()))
        means.append(_means(_values(point, study, its_place, quantity).reindex(transform=like["transform"].values)))
    _draw(ax, result, like, labels_of(sweep[key]).tolist(), means)
    varying = f"{study}, at each one's first {EXPERIMENTS[study].word}"
    ax.set(xlabel=as_typed(setting_label(key)), title=_title(result, study, place) if len(places) == 1 else varying)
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
