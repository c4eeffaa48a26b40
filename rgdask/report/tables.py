"""The report's tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rgdask.numerics import evenly
from rgdask.report.comparisons import comparisons_in
from rgdask.report.labels import (
    EXTENT,
    MEASURE,
    baselines_in,
    experiments_in,
    extent_label,
    further_measures,
    group_label,
    p_label,
    quantity_label,
    setting_label,
    setting_value_label,
    telling_extent,
    title_of,
    unit_noun,
)
from rgdask.report.summary import ALL, MARGIN_BITS, stored_summary
from rgdask.report.table import MOST_ROWS, Column, Table, each, estimate, labelled
from rgdask.results.opening import config_in
from rgdask.results.points import dimension_of, first_point, sweep_in

_HEADINGS = {
    "patch_size": "size",
    "transform": "method",
    "other_transform": "against",
    "other_group": "against",
    "other_band": "with",
}
_LIKELIHOOD = (
    " Likelihood: the log density in bits per component, which ranks the methods as models and not as separations."
)


def keys_of(result: xr.DataTree, study: str, data: xr.Dataset, *dims: str) -> dict[str, tuple[str, Column]]:
    """The swept dimensions, then those of `dims` that the data has; "..." stands for the experiment's own."""
    texts: dict[str, Any] = {"group": group_label, "other_group": group_label, "quantity": quantity_label}
    texts |= dict.fromkeys(["patch_size", "lag"], lambda extent: extent_label(result, study, extent))
    swept = {dimension_of(key): setting_label(key) for key in sweep_in(result)}
    texts |= {prefix + dim: setting_value_label for dim in swept for prefix in ("", "other_")}
    headings = swept | {f"other_{dim}": "against" for dim in swept}
    order = [prefix + dim for dim in swept for prefix in ("", "other_")]
    for dim in dims:
        order += ["band", EXTENT[study]] if dim == "..." else [dim]
    return {
        dim: ((headings | _HEADINGS).get(dim, dim), each(dim) if dim == "item" else labelled(dim, texts.get(dim, str)))
        for dim in order
        if dim in data.dims
    }


def _selection(result: xr.DataTree, study: str, data: xr.Dataset, extents: int, bands: int = 12) -> dict[str, Any]:
    """So many sizes or lags, or only one beside bands or a sweep."""
    axis, shown = EXTENT[study], {"band": evenly(data.sizes.get("band", 1), bands)}
    values = result[study].dataset[MEASURE[study]]
    if "other_band" in data.dims:
        measured = np.flatnonzero(values.notnull().any([dim for dim in values.dims if dim != "band"]))
        some = measured[evenly(len(measured), max(3, bands // 2))] if len(measured) else [0, 1]
        return {"band": some, "other_band": some}
    if extents == 1 or "band" in data.dims or sweep_in(result):
        points = [own.copy() for own in result.children["points"].children.values()] if sweep_in(result) else [result]
        telling = {telling_extent(point[study].to_dataset(), study) for point in points if study in point.children}
        return shown | {axis: np.flatnonzero(data[axis].isin(list(telling)))}
    return {axis: evenly(data.sizes[axis], extents)}


def _once(data: xr.Dataset) -> Any:
    """Of what is stored both ways round, the rows with the earlier label first; of a sweep, those that a point has."""
    paired = {dim: data.indexes[dim] for dim in data.dims if f"other_{dim}" in data.dims}

    def wanted(frame: pd.DataFrame) -> np.ndarray:
        ahead = (
            labels.get_indexer(frame[dim]) < labels.get_indexer(frame[f"other_{dim}"]) for dim, labels in paired.items()
        )
        counted = (frame[name] >= 0 for name in ("n_items", "n_vectors") if name in frame)
        return np.all([np.ones(len(frame), bool), *ahead, *counted], axis=0)

    return wanted


def _over(result: xr.DataTree, study: str) -> str:
    if (held := result[study].dataset.coords.get("held_out")) is None:
        return "items"
    return "held-out items" if held.any("item").all() else "items (the held-out ones, where there are any)"


def _gain(summary: xr.Dataset, name: str) -> Column:
    """Return the column of a gain with its interval, which is blank for the methods that it is over."""
    baselines, texts = (
        baselines_in(summary),
        estimate(name, f"{name}_interval", "+", "" if name == "gain_own" else "n/a"),
    )

    def column(frame: pd.DataFrame) -> Iterator[str]:
        return (
            "" if method in baselines else text for method, text in zip(frame["transform"], texts(frame), strict=True)
        )

    return column


def summary_table(result: xr.DataTree, study: str, most_extents: int = 64, most_bands: int = 12) -> Table:
    """Patches lead with the gain, which hardly depends on the filter's edge, and pairs with what is left of raw."""
    summary, name = stored_summary(result, study).sel(group=ALL, drop=True), MEASURE[study]
    pooled = {
        key: own.variable
        for key, own in result[study].dataset.items()
        if str(key).endswith("_pooled") and "transform" in own.dims
    }
    summary = summary.assign(pooled)

    def worse(frame: pd.DataFrame) -> Iterator[str]:
        rows = zip(frame["transform"], frame["worse_than_raw"], frame["n_items"], strict=True)
        return ("" if method == "raw" else f"{count:,}/{total:,}" for method, count, total in rows)

    gains, main = {"gain": _gain(summary, "gain")} if "gain" in summary else {}, estimate(name, f"{name}_interval")
    columns: dict[str, Column] = gains | {"ΔI removed": main} if study == "patches" else {"MI left": main} | gains
    caption = f"Means over {_over(result, study)} ± 95% interval."
    caption += " Gain: the gain over PCA, or over raw in items where PCA adds dependence." * ("gain" in summary)
    if f"{name}_own" in summary:
        columns["own fit"] = estimate(f"{name}_own", nothing="")
        caption += f" Own fit: the {quantity_label(name)} when each item is fitted alone."
    if f"{name}_pooled" in summary:
        columns["pooled"] = estimate(f"{name}_pooled")
        caption += " Pooled figures include the differences in level between items."
    columns |= {
        quantity_label(own): estimate(own, f"{own}_interval") for own in further_measures(result[study].dataset)
    }
    caption += _LIKELIHOOD * ("likelihood" in columns)
    caption += f" Worse: items left with over {MARGIN_BITS[name]} bits more than raw."
    return Table(
        f"{study}_summary",
        f"{title_of(study)}, {summary[name].attrs['units']}",
        summary,
        keys_of(result, study, summary, "...", "transform"),
        columns | {"worse": worse},
        caption,
        wanted=_once(summary),
        shown=_selection(result, study, summary, most_extents, most_bands),
    )


def group_table(result: xr.DataTree, study: str, most_extents: int = 3, most_bands: int = 12) -> Table | None:
    summary = stored_summary(result, study).drop_sel(group=ALL)
    if not summary.sizes["group"]:
        return None
    name = MEASURE[study]
    columns = {quantity_label(name): estimate(name, f"{name}_interval")}
    columns |= {quantity_label(gain): _gain(summary, gain) for gain in ("gain", "gain_own") if gain in summary}
    caption = f"In {summary[name].attrs['units']}: means over {_over(result, study)} ± 95% interval."
    if "gain_own" in summary:
        caption += " Only the own-fit gain is free of the differences in level between items."
    return Table(
        f"{study}_groups",
        f"{title_of(study)} by group",
        summary,
        keys_of(result, study, summary, "group", "...", "transform"),
        columns | {"items": each("n_items", "{:,}".format)},
        caption,
        wanted=_once(summary),
        shown=_selection(result, study, summary, most_extents, most_bands),
    )


def comparison_table(result: xr.DataTree, study: str, between: str, most_bands: int = 4) -> Table | None:
    """Return the tests `between` "groups", "methods", or the values of a swept key."""
    data = comparisons_in(result, study, dimension_of(between))
    if data is None or data["p_value"].isnull().all():
        return None
    if config_in(result)["fit"] == "item" and "fit" not in sweep_in(result):  # then they repeat the others
        data = data.isel(quantity=[not name.endswith("_own") for name in data["quantity"].values])
    once, shown = _once(data), _selection(result, study, data, 1, most_bands)
    dims = ("group", "other_group", "...", "transform", "other_transform")
    if between == "methods":
        data, shown = data.squeeze("group", drop=True) if data.sizes["group"] == 1 else data, shown | {"group": [0]}
    test = "Welch's t tests, paired where groups share units," if between == "groups" else "Paired t tests"
    return Table(
        f"{study}_{dimension_of(between)}_compared",
        f"{title_of(study)}: {between if between in ('groups', 'methods') else f'values of {between}'} compared",
        data,
        keys_of(result, study, data, "quantity", *dims),
        {"difference": estimate("difference", "interval", "+"), "p": each("p_value", p_label)},
        f"{test} over {_over(result, study)}, with {unit_noun(result)} as the unit. The 95% intervals and p are "
        "corrected for the number of comparisons.",
        wanted=lambda frame: once(frame) & frame["difference"].notna(),
        shown=shown,
    )


def item_table(result: xr.DataTree, study: str) -> Table:
    measures, name = result[study].to_dataset(), MEASURE[study]
    data = measures[[key for key, own in measures.items() if "item" in own.dims]]
    columns = {"vectors": each("n_vectors", "{:,}".format), "flat": each("excluded", "{:.1%}".format)}
    if "clipped" in result["corpus"].dataset:
        data["clipped"] = result["corpus"].dataset["clipped"].variable
        columns["clipped"] = each("clipped", lambda share: f"{share:.1%}".replace("nan%", ""))
    columns |= {"held out": each("held_out", lambda held: "yes" * held)} if "held_out" in data.coords else {}
    return Table(
        f"{study}_items",
        f"{title_of(study)} by item",
        data,
        keys_of(result, study, data, "item", "..."),
        columns,
        f"{quantity_label(name)} in {data[name].attrs['units']}{', ± one standard error' * (f'{name}_se' in data)}.",
        by_method=estimate(name, f"{name}_se"),
        wanted=_once(data),
        shown=_selection(result, study, data, 1, 4) | {"item": slice(MOST_ROWS)},
    )


def _problems(result: xr.DataTree, study: str) -> Iterator[tuple[str, str, str]]:
    """Each item and cause, with the places that it holds for."""
    measures, found = result[study].dataset, dict[tuple[str, str], list[int]]()
    items, methods, fit = measures["item"].values, measures["transform"].values, config_in(result)["fit"]
    dims = [dim for dim in measures["reason"].dims if dim != "item"]
    labels = [
        [extent_label(result, study, own) if dim in ("patch_size", "lag") else str(own) for own in measures[dim].values]
        for dim in dims
    ]
    places = [
        " ".join(own[at] for own, at in zip(labels, place, strict=True)) for place in np.ndindex(*map(len, labels))
    ]
    reasons = measures["reason"].transpose("item", *dims).values.reshape(len(items), -1)
    for item, at in np.argwhere(reasons != "").tolist():
        found.setdefault((items[item], reasons[item, at]), []).append(at)
    stalled = ~measures["converged"].transpose("item", *dims, "transform").values.reshape(len(items), -1, len(methods))
    stalled &= (reasons == "")[..., None]
    fits = {"item": items, "group": measures["group"].values, "global": ["(global fit)"]}[fit]
    for item, at, method in np.argwhere(stalled.any(axis=0, keepdims=True) if fit == "global" else stalled).tolist():
        found.setdefault((fits[item], f"{methods[method]} did not converge"), []).append(at)
    for (name, cause), own in found.items():
        where = "all" if len(set(own)) == len(places) else ", ".join(places[at] for at in sorted(set(own)))
        yield name, f"{study}: {where}", cause


def problem_table(result: xr.DataTree) -> Table | None:
    rows, first = [], first_point(result)
    if "skipped" in first.children:
        skipped = first["skipped"].dataset
        rows += [
            (file, "skipped", cause)
            for file, cause in zip(skipped["file"].values, skipped["cause"].values, strict=True)
        ]
    if "remarks" in first.children:
        remarks = first["remarks"].dataset
        rows += [
            (name, "", remark) for name, remark in zip(remarks["about"].values, remarks["remark"].values, strict=True)
        ]
    rows += [row for study in experiments_in(result) for row in _problems(result, study)]
    if not rows:
        return None
    names, where, why = (("row", np.array(own, object)) for own in zip(*rows, strict=True))
    data = xr.Dataset({"item": names, "where": where, "why": why})
    columns = {"where": each("where", lambda text: text if len(text) < 200 else f"{text[:200]}…"), "why": each("why")}
    return Table("problems", "Left out, or not converged", data, {"row": ("item", each("item"))}, columns)
