"""What a result says, as sentences and tables of plain text. The terminal and the page both show these."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from rgdask.numerics import evenly
from rgdask.report.summary import ALL, MARGIN_BITS
from rgdask.storage.models import EXTENT

MEASURE = {"patches": "delta_i", "pairs": "mi"}
MOST_ROWS = 200


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""


def config_in(result: xr.DataTree) -> dict[str, Any]:
    settings: dict[str, Any] = json.loads(result.attrs["config"])
    return settings


def studies_in(result: xr.DataTree) -> list[str]:
    return [study for study in MEASURE if study in result.children]


def extent_label(result: xr.DataTree, study: str, extent: int) -> str:
    corpus = config_in(result)["corpus"]
    if corpus["kind"] == "sounds":
        return f"{1000 * extent / corpus['rate']:.2f} ms" if study == "pairs" else f"{extent} samples"
    if corpus["kind"] == "vectors":
        return f"{extent} features"
    return f"{extent} px" if study == "pairs" else f"{extent}×{extent}"


def corpus_label(result: xr.DataTree) -> str:
    count, kind = result["corpus"].sizes["item"], config_in(result)["corpus"]["kind"]
    noun = {"images": "image", "sounds": "clip", "vectors": "array"}[kind]
    return f"{count:,} {'synthetic ' * bool(result.attrs['synthetic'])}{noun}{'s' * (count != 1)}"


def _bits(value: Any, interval: Any = np.nan, sign: str = "") -> str:
    if np.isnan(value):
        return "n/a"
    return f"{float(value):{sign}z.3f}" + ("" if np.isnan(interval) else f" ± {float(interval):.3f}")


def headline(result: xr.DataTree) -> str:
    for study in studies_in(result):
        summary, name = result[f"summary/{study}"].to_dataset().sel(group=ALL), MEASURE[study]
        extents = summary[EXTENT[study]].values[summary["n_items"].values[:, 0] > 0]
        if not len(extents):
            continue
        extent = extents[-1 if study == "patches" else 0]
        at, label = summary.sel({EXTENT[study]: extent}), extent_label(result, study, extent)
        rivals = [method for method in at["transform"].values if method not in ("raw", "pca")]
        beyond = "gain" in at and rivals
        if beyond:
            amounts = {method: float(at["gain"].sel(transform=method)) for method in rivals}
        else:
            left = at[name].drop_sel(transform="raw", errors="ignore")
            amounts = (
                (left if study == "patches" else at[name].sel(transform="raw", drop=True) - left).to_series().to_dict()
            )
        (best, most), *others = sorted(amounts.items(), key=lambda pair: -pair[1])
        units = "bits per component" if study == "patches" else "bits"
        rest = "".join(f"; {method.upper()}, {amount:z.3f}" for method, amount in others)
        where = f"at {label}" if study == "patches" else f"from pairs {label} apart"
        units += " more than PCA" if beyond else ""
        return f"In {corpus_label(result)}, {best.upper()} removes on average {most:z.3f} {units} {where}{rest}."
    return f"No item of the {corpus_label(result)} supports an estimate of its own; the reasons are below."


def summary_table(result: xr.DataTree, study: str, most_extents: int = 64) -> Table:
    """Gains over PCA first: unlike ΔI itself, they hardly depend on the filter's edge."""
    summary, name = result[f"summary/{study}"].to_dataset().sel(group=ALL), MEASURE[study]
    measures, axis = result[study], EXTENT[study]
    extents = summary[axis].values
    extents = extents[evenly(len(extents), most_extents)]
    gains, pooled, rows = "gain" in summary, f"{name}_pooled" in measures, []
    for extent in extents:
        for index, method in enumerate(summary["transform"].values):
            where = {axis: extent, "transform": method}
            cell = summary.sel(where)
            worse = int(cell["worse_than_pca" if gains and method != "pca" else "worse_than_raw"])
            row = [extent_label(result, study, extent) if index == 0 else "", method]
            row += (
                ["" if method in ("raw", "pca") else _bits(cell["gain"], cell["gain_interval"], "+")] if gains else []
            )
            row += [
                _bits(cell[name], cell[f"{name}_interval"]),
                "" if method == "raw" else f"{worse:,}/{int(cell['n_items']):,}",
            ]
            rows.append(row + ([_bits(measures[f"{name}_pooled"].sel(where))] if pooled else []))
    header = ["size" if study == "patches" else "lag", "method", *["gain over PCA"] * gains]
    header += ["ΔI removed" if study == "patches" else "MI left", "worse", *["pooled"] * pooled]
    rival = "PCA (for PCA itself, than raw)" if gains else "raw"
    caption = (
        f"Means over items ± 95% interval. Worse: items left with over {MARGIN_BITS[name]} bits more than {rival}."
    )
    caption += " Pooled figures include the differences in level between items." * pooled
    return Table("Patches, bits per component" if study == "patches" else "Pairs, bits", header, rows, caption)


def group_table(result: xr.DataTree, study: str) -> Table | None:
    summary, axis = result[f"summary/{study}"].to_dataset().drop_sel(group=ALL), EXTENT[study]
    if not summary.sizes["group"]:
        return None
    rivals = [method for method in summary["transform"].values if method not in ("raw", "pca")]
    name, methods = (
        ("gain", rivals) if "gain" in summary and rivals else (MEASURE[study], list(summary["transform"].values))
    )
    shown = summary.sel(transform=methods).isel({axis: evenly(summary.sizes[axis], 3)})
    rows = [
        [
            (group or "(top folder)") if at == 0 else "",
            extent_label(result, study, extent),
            f"{counts[at, 0]:,}",
            *map(_bits, means[at], intervals[at]),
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
        [item, *map(_bits, values, error), f"{count:,}", f"{excluded:.1%}"]
        for item, values, error, count, excluded in zip(
            shown["item"].values,
            shown[name].values,
            errors,
            shown["n_vectors"].values,
            shown["excluded"].values,
            strict=True,
        )
    ]
    caption = f"{shown[name].attrs['long_name'].capitalize()}, {shown[name].attrs['units']}"
    caption += ", ± one standard error." if f"{name}_se" in shown else "."
    title = f"{study.capitalize()} by item, at {extent_label(result, study, int(shown[axis]))}"
    return Table(
        title,
        ["item", *shown["transform"].values, "vectors", "flat"],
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


def notes(result: xr.DataTree) -> list[str]:
    corpus, config, lines = result["corpus"].dataset, config_in(result), []
    if result.attrs["synthetic"]:
        lines.append("The sample corpus is synthetic: these figures say nothing about natural signals.")
    if config["model"]:
        lines.append(f"Measured with the stored fit of {config['model']}.")
    if passed := result.attrs["passed_over"]:
        lines.append(f"Passed over: {passed:,} file(s) that are hidden or of another type.")
    if "skipped" in result.children:
        lines.append(f"Skipped: {result['skipped'].sizes['file']:,} unreadable file(s).")
    if lossy := int(corpus["lossy"].sum()):
        lines.append(f"{lossy:,} item(s) come from lossy files, whose compression can move these figures by 0.2 bits.")
    excluded = np.max([result[study].dataset["excluded"].values.max(axis=1) for study in studies_in(result)], axis=0)
    shares = {
        "Left out as flat or silent": excluded,
        "Left out as missing": corpus["missing"].values,
        "Pixels raised to the floor": corpus["floored"].values,
    }
    for label, share in shares.items():
        if share.any():
            lines.append(
                f"{label}: up to {100 * share.max():.2g}%, in {np.count_nonzero(share):,} item(s).".replace(
                    "1e+02", "100"
                )
            )
    for study in studies_in(result):
        reasons = result[study].dataset["reason"].values
        for reason, count in Counter(reasons[reasons != ""]).most_common(5):
            lines.append(f"{count:,} of {reasons.size:,} estimates for {study} are NaN ({reason}).")
        stalled = ~result[study].dataset["converged"].all(["item", EXTENT[study]]).values
        lines += [
            f"Some {method} fits for {study} did not converge."
            for method in result[study].dataset["transform"].values[stalled]
        ]
    return lines
