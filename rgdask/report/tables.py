"""The report's tables, as plain text. The terminal and the page both show these."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from rgdask.numerics import evenly
from rgdask.report.labels import EXTENT, MEASURE, bits, extent_label, further_measures, studies_in
from rgdask.report.summary import ALL, MARGIN_BITS, summary_of
from rgdask.results.opening import config_in

MOST_ROWS = 200


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""


def summary_table(result: xr.DataTree, study: str, most_extents: int = 64) -> Table:
    """Patches lead with the gain, which hardly depends on the filter's edge, and pairs with what is left of raw."""
    summary, name, axis = summary_of(result, study).sel(group=ALL), MEASURE[study], EXTENT[study]
    summary = summary.assign({key: own for key, own in result[study].data_vars.items() if key == f"{name}_pooled"})
    summary = summary.isel({axis: evenly(summary.sizes[axis], most_extents)})
    gain = {"gain": "gain"}
    titles = gain | {"ΔI removed": name} if study == "patches" else {"MI left": name} | gain
    titles |= {"own fit": f"{name}_own", "pooled": f"{name}_pooled"}
    titles |= {further: further for further in further_measures(result[study].dataset)}
    titles = {title: key for title, key in titles.items() if key in summary}

    def text(cell: xr.Dataset, key: str) -> str:
        if (key == "gain" and cell["transform"] in ("raw", "pca")) or (key.endswith("_own") and cell[key].isnull()):
            return ""
        interval = np.nan if key.endswith("_own") else cell.get(f"{key}_interval", np.nan)
        return bits(cell[key], interval, "+" * (key == "gain"))

    rows = []
    for extent in summary[axis].values:
        for index, method in enumerate(summary["transform"].values):
            cell = summary.sel({axis: extent, "transform": method})
            worse = "" if method == "raw" else f"{int(cell['worse_than_raw']):,}/{int(cell['n_items']):,}"
            label = extent_label(result, study, extent) if index == 0 else ""
            rows.append([label, method, *(text(cell, key) for key in titles.values()), worse])
    caption = "Means over items ± 95% interval."
    caption += " Gain: the gain over PCA, or over raw in items where PCA adds dependence." * ("gain" in summary)
    caption += f" Own fit: the {'ΔI' if study == 'patches' else 'MI left'} when each item is fitted alone." * (
        "own fit" in titles
    )
    caption += " Pooled figures include the differences in level between items." * ("pooled" in titles)
    caption += f" Worse: items left with over {MARGIN_BITS[name]} bits more than raw."
    header = ["size" if study == "patches" else "lag", "method", *titles, "worse"]
    return Table("Patches, bits per component" if study == "patches" else "Pairs, bits", header, rows, caption)


def group_table(result: xr.DataTree, study: str) -> Table | None:
    summary, axis = summary_of(result, study).drop_sel(group=ALL), EXTENT[study]
    if not summary.sizes["group"]:
        return None
    rivals = [method for method in summary["transform"].values if method not in ("raw", "pca")]
    name, methods = (
        ("gain", rivals)
        if study == "patches" and "gain" in summary and rivals
        else (MEASURE[study], list(summary["transform"].values))
    )
    shown = summary.sel(transform=methods).isel({axis: evenly(summary.sizes[axis], 3)})
    rows = [
        [
            (group or "(top folder)") if at == 0 else "",
            extent_label(result, study, extent),
            f"{counts[at, 0]:,}",
            *map(bits, means[at], intervals[at]),
        ]
        for group, means, intervals, counts in zip(
            shown["group"].values[:MOST_ROWS],
            shown[name].values,
            shown[f"{name}_interval"].values,
            shown["n_items"].values,
            strict=False,
        )
        for at, extent in enumerate(shown[axis].values)
    ]
    caption = f"The {shown[name].attrs['long_name']}, ± 95% interval.{_rest(shown.sizes['group'], f'summary/{study}')}"
    return Table(
        f"{study.capitalize()} by group",
        ["group", "size" if study == "patches" else "lag", "items", *methods],
        rows,
        caption,
    )


def item_table(result: xr.DataTree, study: str) -> Table:
    measures, name, axis = result[study].to_dataset(), MEASURE[study], EXTENT[study]
    at = int(
        np.argmax(
            measures[name].notnull().any(["item", "transform"]).values
            * (np.arange(measures.sizes[axis]) + 1 if study == "patches" else 1)
        )
    )
    shown = measures.isel({axis: at, "item": slice(MOST_ROWS)})
    errors = shown.get(f"{name}_se", shown[name] * np.nan).values
    rows = [
        [item, *map(bits, values, error), f"{count:,}", f"{excluded:.1%}", f"{clipped:.1%}".replace("nan%", "")]
        for item, values, error, count, excluded, clipped in zip(
            shown["item"].values,
            shown[name].values,
            errors,
            shown["n_vectors"].values,
            shown["excluded"].values,
            result["corpus"].dataset.get("clipped", measures["rms"] * np.nan).values[:MOST_ROWS],
            strict=True,
        )
    ]
    caption = f"{shown[name].attrs['long_name'].capitalize()}, {shown[name].attrs['units']}"
    caption += ", ± one standard error." if f"{name}_se" in shown else "."
    title = f"{study.capitalize()} by item, at {extent_label(result, study, int(shown[axis]))}"
    return Table(
        title,
        ["item", *shown["transform"].values, "vectors", "flat", "clipped"],
        rows,
        caption + _rest(measures.sizes["item"], study),
    )


def _rest(count: int, group: str) -> str:
    return f" The first {MOST_ROWS} of {count:,}; all are in the result's {group}." if count > MOST_ROWS else ""


def _problems(result: xr.DataTree, study: str) -> dict[tuple[str, str], list[int]]:
    """The sizes or lags of each item and cause."""
    measures, found = result[study].dataset, dict[tuple[str, str], list[int]]()
    items, extents, methods = (measures[name].values for name in ("item", EXTENT[study], "transform"))
    reasons = measures["reason"].values
    for item, at in np.argwhere(reasons != "")[: 64 * MOST_ROWS]:
        found.setdefault((items[item], reasons[item, at]), []).append(extents[at])
    own_fits = config_in(result)["fit"] == "item"
    for item, at, method in np.argwhere(~measures["converged"].values[: None if own_fits else 1])[: 64 * MOST_ROWS]:
        found.setdefault(
            (items[item] if own_fits else "(global fit)", f"{methods[method]} did not converge"), []
        ).append(extents[at])
    return found


def problem_table(result: xr.DataTree) -> Table | None:
    rows = []
    if "skipped" in result.children:
        skipped = result["skipped"].dataset
        rows += [
            [file, "skipped", cause]
            for file, cause in zip(skipped["file"].values, skipped["cause"].values, strict=True)
        ][:MOST_ROWS]
    for study in studies_in(result):
        every = result[study].sizes[EXTENT[study]]
        for (item, cause), extents in list(_problems(result, study).items())[:MOST_ROWS]:
            where = "all" if len(extents) == every else ", ".join(extent_label(result, study, e) for e in extents)
            rows.append([item, f"{study}: {where}", cause])
    caption = f"At most {MOST_ROWS} of each sort; `skipped`, `reason` and `converged` in the result hold all."
    return Table("Left out, or not converged", ["item", "where", "why"], rows, caption) if rows else None
