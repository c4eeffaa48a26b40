"""What a result says, in a few sentences that claim no more than its intervals support."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from rgdask.report import differences
from rgdask.report.comparisons import compare_methods
from rgdask.report.labels import (
    EXTENT,
    MEASURE,
    bits,
    extent_label,
    filter_label,
    item_noun,
    label_of,
    method_label,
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
    summarised_items,
)
from rgdask.results.fits import bands_in
from rgdask.results.opening import config_in, kind_in
from rgdask.results.points import first_point, sweep_in

_SUITED_ABOVE_BITS = 0.01


def headline(whole: xr.DataTree) -> str:
    """Return the main finding, and on further lines what qualifies it."""
    lines, result = [], first_point(whole)
    for study in studies_in(result):
        measures = measures_of(result, study)
        at = measures.sel({EXTENT[study]: telling_extent(measures, study)})
        if (found := at[MEASURE[study]].notnull()).any():
            at = at.isel(item=found.any("transform").values, transform=found.any("item").values)
            amounts = _patches(result, at) if study == "patches" else _pairs(result, at)
            lines.append(f"{amounts} {_winner(at, study)}".strip())
            lines += [*_likeliest(at), *_own_fits(result, at, study), *differences.between_groups(result, study)]
    if lines:
        lines += differences.from_level(result, studies_in(result)[0])
    if "band_pairs" in result.children:
        lines += _across(result)
    if not lines:
        count = result["corpus"].sizes["item"]
        lines.append(f"No {item_noun(result)} of {count:,} supports an estimate; the reasons are below.")
    lines.append(_conditions(result))
    if sweep := sweep_in(whole):
        point = ", ".join(f"{key} {json.dumps(values[0])}" for key, values in sweep.items())
        lines[-1] += f" This is the sweep's first point: {point}."
        for study in studies_in(whole):
            lines += differences.between_points(whole, study)
    return "\n".join(lines)


def _likeliest(at: xr.Dataset) -> list[str]:
    if "log_likelihood" not in at or at["log_likelihood"].isnull().all():
        return []
    means = at["log_likelihood"].to_series().groupby("transform").mean().dropna().sort_values(ascending=False)
    ranked = joined_by_and([f"{method_label(method)} {mean:z.3f}" for method, mean in means.items()])
    return [f"As models of the data, by log-likelihood in bits per component, they rank {ranked}."]


def _across(result: xr.DataTree) -> list[str]:
    means = stored_summary(result, "band_pairs")["mi"].sel(group=ALL)
    if means.sel(transform="raw").isnull().all():
        return []
    count, left = means.sizes["band"], _shared(means.to_series().groupby("transform").mean().dropna())
    if kind_in(result).columns_are_variables:
        return [f"Pairs of the {count} columns {left}."]
    beyond = _beyond_correlation(summarised_items(result["band_pairs"].to_dataset()))
    cause = ", which filters that overlap give even to white noise" if _is_filtered(result) else ""
    return [f"Pairs of the {count} bands have {beyond} beyond their correlation{cause}. With it they {left}."]


def _is_filtered(result: xr.DataTree) -> bool:
    return config_in(result)["filter"]["kind"] not in ("none", "dc")


def _beyond_correlation(pairs: xr.Dataset) -> str:
    """Return the mean information of raw pairs less that of Gaussian pairs with their correlation, in words."""
    excess = pairs["mi"].sel(transform="raw", drop=True) - pairs["mi_gaussian"]
    return f"{float(excess.to_series().mean()):z.3f} bits in common"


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
    if (pca := label_of(at, "pca")) and at.sizes["transform"] > 1:
        helps = amounts.sel(transform=pca) >= 0
        baseline = method_label(pca) if helps.all() else f"the better of {method_label(pca)} and raw"
        over = f" more than {baseline}"
        amounts = gain_of(amounts).drop_sel(transform=pca)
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
    opening, left = f"In {_counted(result, at)}, pairs {lag} apart", _shared(at["mi"].mean("item").to_series())
    if not (_is_filtered(result) and label_of(at, "raw")):
        return f"{opening} {left}."
    beyond = _beyond_correlation(at)
    return f"{opening} have {beyond} beyond their correlation, which the filter alone can give. With it they {left}."


def _shared(means: pd.Series) -> str:
    raw = means.pop("raw") if "raw" in means else np.nan
    left = [
        f"{method_label(method)} {'leaves ' * (index == 0)}{mean:z.3f}"
        + (f" ({mean / raw:z.0%})" if raw >= FAINTEST_RAW_BITS else "")
        for index, (method, mean) in enumerate(means.sort_values().items())
    ]
    return f"share on average {raw:z.3f} bits, of which {joined_by_and(left or ['no method gives an estimate'])}"


def _winner(at: xr.Dataset, study: str) -> str:
    """Name the best method, but only where its interval against every rival, doing nothing included, excludes zero.

    The intervals are those of the tables: of the methods compared, and against doing nothing that of the mean ΔI.
    """
    means = removed_by(at[MEASURE[study]]).to_pandas().assign(raw=0.0).mean()
    best = means.idxmax()
    if best == "raw":
        return "No method does better than doing nothing."
    compared = compare_methods(at, study).sel(quantity=MEASURE[study], group=ALL, transform=best)
    leads = compared[["difference", "interval"]].drop_sel(other_transform=best).to_dataframe()
    if study == "patches":
        mean, width = mean_and_interval(at["delta_i"].sel(transform=best).values, origins_of(at))
        leads.loc["raw", ["difference", "interval"]] = mean[0], width[0]
    lead, interval = leads["difference"].to_numpy() * (1 if study == "patches" else -1), leads["interval"].to_numpy()
    if np.isnan(interval).any():
        return "One source gives no interval, so no method is named best."
    rivals = ["doing nothing" if name == "raw" else method_label(name) for name in leads.index]
    margins = [f"{rival} ({bits(*amount)})" for rival, *amount in zip(rivals, lead, interval, strict=True)]
    level = np.flatnonzero(lead <= np.maximum(interval, MARGIN_BITS[MEASURE[study]]))
    label = method_label(best)
    if len(level):
        return f"Paired differences do not tell {label} from {' or '.join(margins[at] for at in level)}."
    return f"{label} does best, and paired differences tell it from the next, {margins[np.argmin(lead)]}."


def _own_fits(result: xr.DataTree, at: xr.Dataset, study: str) -> list[str]:
    name, rg = MEASURE[study], label_of(at, "rg")
    if f"{name}_own" not in at or not rg or result["corpus"].sizes["item"] == 1:
        return []
    if bands_in(result, study):
        at = measures_of(result, study, own_fits_too=True).sel({EXTENT[study]: at[EXTENT[study]].item()})
    both = np.column_stack([gain_of(removed_by(at[key])).sel(transform=rg) for key in (f"{name}_own", name)])
    complete = np.isfinite(both).all(axis=1)
    if not complete.any():
        return []
    (own, shared), (interval, _) = (row[0] for row in mean_and_interval(both[complete], origins_of(at)[complete]))
    noun, rms = item_noun(result), at["rms"].values[complete]
    some = f" (the {complete.sum():,} that allow one)" * (not complete.all())
    verb = "gains" if label_of(at, "pca") else "removes"
    levelled = config_in(result)["corpus"]["normalize"] == "rms"
    cause = "in shape" if levelled else f"in level (the RMS spans a factor of {rms.max() / rms.min():.3g}) and in shape"
    gap = f"{shared - own:+z.3f} comes from" if round(shared - own, 3) >= 0 else f"{own - shared:.3f} is lost to"
    return [
        f"With each {noun}'s own fit{some}, {method_label(rg)} {verb} {bits(own, interval)} there, against "
        f"{shared:z.3f} with the shared fit: {gap} differences between {noun}s, {cause}."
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
    at = measures_of(result, "patches", own_fits_too=True).sel(patch_size=size)
    own = at.get("delta_i" if config_in(result)["fit"] == "item" else "delta_i_own")
    pca, ica, rg = (label_of(at, role) for role in ("pca", "ica", "rg"))
    if own is None or not (pca and rg) or own.isnull().all():
        return ""
    columns = [gain_of(own).sel(transform=rg)]
    if ica:  # a shared fit of ICA does no better than each item's own would
        columns.append(own.sel(transform=rg) - at["delta_i"].sel(transform=ica))
    means, intervals = (row[0] for row in mean_and_interval(np.column_stack(columns), origins_of(at)))
    margins = np.fmax(intervals, _SUITED_ABOVE_BITS)
    if len(means) > 1 and means[1] < -margins[1]:
        verdict = f"but ICA removes {-means[1]:.3f} more, so ICA suits them better"
    else:
        verdict = "so RG suits them" if means[0] > margins[0] else "which shows no dependence of RG's kind"
    gain, label = bits(means[0], intervals[0]), extent_label(result, "patches", size)
    return f"Within {item_noun(result)}s, RG gains {gain} bits per component at {label}, {verdict}."
