"""What a result says, in a few sentences that claim no more than its intervals support."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from rgdask.report.labels import (
    EXTENT,
    MEASURE,
    bits,
    extent_label,
    filter_label,
    group_label,
    item_noun,
    method_label,
    quantity_label,
    studies_in,
    telling_extent,
)
from rgdask.report.means import mean_and_interval
from rgdask.report.summary import (
    ALL,
    FAINTEST_RAW_BITS,
    MARGIN_BITS,
    gain_of,
    measures_of,
    origins_of,
    removed_by,
    stored_summary,
)
from rgdask.report.tables import p_label
from rgdask.results.fits import bands_in
from rgdask.results.opening import config_in, kind_in
from rgdask.results.points import first_point, sweep_in

_SUITED_ABOVE_BITS = 0.01


def headline(whole: xr.DataTree) -> str:
    """The main finding, then on further lines what qualifies it."""
    lines, result = [], first_point(whole)
    for study in studies_in(result):
        measures = measures_of(result, study)
        at = measures.sel({EXTENT[study]: telling_extent(measures, study)})
        if (found := at[MEASURE[study]].notnull()).any():
            at = at.isel(item=found.any("transform").values, transform=found.any("item").values)
            lines += [f"{(_patches if study == 'patches' else _pairs)(result, at)} {_winner(at, study)}".strip()]
            lines += [*_likeliest(at), *_own_fits(result, at, study), *_groups(result, study)]
    lines += _across(result) if "band_pairs" in result.children else []
    none = f"No {item_noun(result)} of {result['corpus'].sizes['item']:,} supports an estimate; the reasons are below."
    point = ", ".join(f"{key} {json.dumps(values[0])}" for key, values in sweep_in(whole).items())
    conditions = _conditions(result) + f" This is the sweep's first point: {point}." * bool(point)
    return "\n".join([*(lines or [none]), conditions])


def _likeliest(at: xr.Dataset) -> list[str]:
    if "log_likelihood" not in at or at["log_likelihood"].isnull().all():
        return []
    means = at["log_likelihood"].to_series().groupby("transform").mean().dropna().sort_values(ascending=False)
    ranked = joined_by_and([f"{method_label(method)} {mean:z.3f}" for method, mean in means.items()])
    return [f"As models of the data, by log-likelihood in bits per component, they rank {ranked}."]


def _groups(result: xr.DataTree, study: str) -> list[str]:
    if f"/comparisons/{study}/groups" not in result.groups:
        return []
    data = result[f"comparisons/{study}/groups"].to_dataset()
    has_gain = "gain" in data["quantity"] and data["p_value"].sel(quantity="gain").notnull().any()
    name = "gain" if has_gain else MEASURE[study]
    data = data.sel(quantity=name)
    if not (tests := int(data["p_value"].count()) // 2):
        return ["A group needs two files to be compared."]
    best = data.isel(data["p_uncorrected"].where(data["difference"] >= 0).argmin(...))  # type: ignore[arg-type]
    where = extent_label(result, study, int(best[EXTENT[study]]))
    where += f" in {best['band'].item()}" if "band" in best.coords else ""
    words = quantity_label(name)
    what = f"{method_label(best['transform'].item())}'s {words} at {where}"
    first, other = (group_label(best[dim].item()) for dim in ("group", "other_group"))
    found = int((data["p_value"] < 0.05).sum()) // 2
    difference = bits(best["difference"], best["interval"], "+")
    return [
        f"Groups differ in {found:,} of {tests:,} comparisons of {words}. The clearest difference is in {what}: "
        f"{first} less {other} is {difference} (corrected p: {p_label(float(best['p_value']))})."
    ]


def _across(result: xr.DataTree) -> list[str]:
    means = stored_summary(result, "band_pairs")["mi"].sel(group=ALL)
    if means.sel(transform="raw").isnull().all():
        return []
    count, parts = means.sizes["band"], "columns" if kind_in(result).columns_are_variables else "bands"
    return [f"Pairs of the {count} {parts} {_shared(means.to_series().groupby('transform').mean().dropna())}."]


def _counted(result: xr.DataTree, at: xr.Dataset) -> str:
    held, origins = result["corpus"].dataset.coords.get("held_out"), len(np.unique(origins_of(at)))
    count, total = at.sizes["item"], result["corpus"].sizes["item"] if held is None else int(held.sum())
    sort = "held-out " * (held is not None) + "synthetic " * bool(result.attrs["synthetic"])
    noun = f"{sort}{item_noun(result)}{'s' * (total != 1)}"
    label = f"{count:,} {noun}" if count == total else f"{count:,} of {total:,} {noun}"
    study = "patches" if "delta_i" in at else "pairs"
    values = result[study].dataset[MEASURE[study]].sel({EXTENT[study]: at[EXTENT[study]].item()})
    bands = int(values.notnull().any(["item", "transform"]).sum()) if "band" in values.dims else 0
    return (
        label
        + f" from {origins:,} source{'s' * (origins != 1)}" * (origins < count)
        + f" and {bands} band{'s' * (bands > 1)}" * bool(bands)
    )


def joined_by_and(words: list[str]) -> str:
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else words[0]


def _patches(result: xr.DataTree, at: xr.Dataset) -> str:
    amounts, over = at["delta_i"], ""
    if "pca" in at["transform"].values and at.sizes["transform"] > 1:
        helps = amounts.sel(transform="pca") >= 0
        over = " more than PCA" if helps.all() else " more than the better of PCA and raw"
        amounts = gain_of(amounts).drop_sel(transform="pca")
    means = amounts.mean("item").to_series().sort_values(ascending=False)
    (first, most), *others = means.items()
    ranked = [f"{method_label(method)} {mean:z.3f}" for method, mean in others]
    rest = f", and {joined_by_and(ranked)}" if others else ""
    size = extent_label(result, "patches", int(at["patch_size"]))
    return (
        f"In {_counted(result, at)}, {method_label(first)} removes on average {most:z.3f} bits per component{over} "
        f"at {size}{rest}."
    )


def _pairs(result: xr.DataTree, at: xr.Dataset) -> str:
    lag = extent_label(result, "pairs", int(at["lag"]))
    return f"In {_counted(result, at)}, pairs {lag} apart {_shared(at['mi'].mean('item').to_series())}."


def _shared(means: pd.Series) -> str:
    raw = means.pop("raw") if "raw" in means else np.nan
    left = [
        f"{method_label(method)} {'leaves ' * (index == 0)}{mean:z.3f}"
        + (f" ({mean / raw:z.0%})" if raw >= FAINTEST_RAW_BITS else "")
        for index, (method, mean) in enumerate(means.sort_values().items())
    ]
    return f"share on average {raw:z.3f} bits, of which {joined_by_and(left or ['no method gives an estimate'])}"


def _winner(at: xr.Dataset, study: str) -> str:
    """Named only where its paired interval against every rival, doing nothing included, excludes zero."""
    removed = removed_by(at[MEASURE[study]]).to_pandas().assign(raw=0.0)
    best = removed.mean().idxmax()
    leads = removed.drop(columns=best).rsub(removed[best], axis=0)
    lead, interval = (own[0] for own in mean_and_interval(leads.to_numpy(), origins_of(at)))
    if np.isnan(interval).any():
        return "One source gives no interval, so no method is named best."
    if best == "raw":
        return "No method does better than doing nothing."
    rivals = ["doing nothing" if name == "raw" else method_label(name) for name in leads.columns]
    differences = [f"{rival} ({bits(*own)})" for rival, *own in zip(rivals, lead, interval, strict=True)]
    level = np.flatnonzero(lead <= np.maximum(interval, MARGIN_BITS[MEASURE[study]]))
    label = method_label(best)
    if len(level):
        return f"Paired differences do not tell {label} from {' or '.join(differences[at] for at in level)}."
    return f"{label} does best, and paired differences tell it from the next, {differences[np.argmin(lead)]}."


def _own_fits(result: xr.DataTree, at: xr.Dataset, study: str) -> list[str]:
    name = MEASURE[study]
    if f"{name}_own" not in at or "rg" not in at["transform"].values or result["corpus"].sizes["item"] == 1:
        return []
    if bands_in(result, study):
        at = measures_of(result, study, with_own_fits=True).sel({EXTENT[study]: at[EXTENT[study]].item()})
    both = np.column_stack([gain_of(removed_by(at[key])).sel(transform="rg") for key in (f"{name}_own", name)])
    complete = np.isfinite(both).all(axis=1)
    if not complete.any():
        return []
    (own, shared), (interval, _) = (row[0] for row in mean_and_interval(both[complete], origins_of(at)[complete]))
    noun, rms = item_noun(result), at["rms"].values[complete]
    some = f" (the {complete.sum():,} that allow one)" * (not complete.all())
    verb = "gains" if "pca" in at["transform"].values else "removes"
    levelled = config_in(result)["corpus"]["normalize"] == "rms"
    cause = "in shape" if levelled else f"in level (the RMS spans a factor of {rms.max() / rms.min():.3g}) and in shape"
    gap = f"{shared - own:+z.3f} comes from" if round(shared - own, 3) >= 0 else f"{own - shared:.3f} is lost to"
    return [
        f"With each {noun}'s own fit{some}, RG {verb} {bits(own, interval)} there, against {shared:z.3f} with the "
        f"shared fit: {gap} differences between {noun}s, {cause}."
    ]


def _conditions(result: xr.DataTree) -> str:
    config = config_in(result)
    kind, noun = kind_in(result), item_noun(result)
    is_split = "held_out" in result["corpus"].coords
    shared = f"one fit to the other {noun}s" if is_split else f"one global fit for all {noun}s"
    fit = {"item": f"each {noun}'s own fit", "group": "one fit for each group", "global": shared}[config["fit"]]
    stated = [f"the stored fit of {config['model']}" if config["model"] else fit]
    stated += [filter_label(result), *kind.describe()]
    direction = "pairs" in result.children and kind.pair(1).width > 1 and config["pairs"].get("direction", "row")
    along = f" Pairs run along {direction}s." * bool(direction)
    return f"Measured with {joined_by_and(stated)}.{along}"


def suitability(result: xr.DataTree, size: int) -> str:
    """Whether RG suits the patches, judged within items, where differences between them can neither help nor harm."""
    at = measures_of(result, "patches", with_own_fits=True).sel(patch_size=size)
    own = at.get("delta_i" if config_in(result)["fit"] == "item" else "delta_i_own")
    if own is None or not {"pca", "rg"} <= set(at["transform"].values) or own.isnull().all():
        return ""
    columns = [gain_of(own).sel(transform="rg")]
    if "ica" in at["transform"].values:  # a shared fit of ICA does no better than each item's own would
        columns.append(own.sel(transform="rg") - at["delta_i"].sel(transform="ica"))
    means, intervals = (row[0] for row in mean_and_interval(np.column_stack(columns), origins_of(at)))
    margins = np.fmax(intervals, _SUITED_ABOVE_BITS)
    if len(means) > 1 and means[1] < -margins[1]:
        verdict = f"but ICA removes {-means[1]:.3f} more, so ICA suits them better"
    else:
        verdict = "so RG suits them" if means[0] > margins[0] else "which shows no dependence of RG's kind"
    gain, label = bits(means[0], intervals[0]), extent_label(result, "patches", size)
    return f"Within {item_noun(result)}s, RG gains {gain} bits per component at {label}, {verdict}."
