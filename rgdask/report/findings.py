"""What a result says, in a few sentences that claim no more than its intervals support."""

import numpy as np
import xarray as xr

from rgdask.report.labels import EXTENT, MEASURE, bits, extent_label, filter_label, item_noun, method_label, studies_in
from rgdask.report.summary import FAINTEST_RAW_BITS, MARGIN_BITS, gain_of, mean_and_interval, origins_of, removed_by
from rgdask.results.opening import config_in, kind_in

_SUITED_ABOVE_BITS = 0.01


def headline(result: xr.DataTree) -> str:
    """The main finding, then on further lines what qualifies it."""
    lines = []
    for study in studies_in(result):
        measures, axis = result[study].to_dataset(), EXTENT[study]
        measured = np.flatnonzero(measures[MEASURE[study]].notnull().any(["item", "transform"]))
        if len(measured):
            at = measures.isel({axis: measured[-1 if study == "patches" else 0]})
            found = at[MEASURE[study]].notnull()
            at = at.isel(item=found.any("transform").values, transform=found.any("item").values)
            lines += [f"{(_patches if study == 'patches' else _pairs)(result, at)} {_winner(at, study)}".strip()]
            lines += _own_fits(result, at, study)
    none = f"No {item_noun(result)} of {result['corpus'].sizes['item']:,} supports an estimate; the reasons are below."
    return "\n".join([*(lines or [none]), _conditions(result)])


def _counted(result: xr.DataTree, at: xr.Dataset) -> str:
    count, total, origins = at.sizes["item"], result["corpus"].sizes["item"], len(set(origins_of(at)))
    noun = f"{'synthetic ' * bool(result.attrs['synthetic'])}{item_noun(result)}{'s' * (total != 1)}"
    label = f"{count:,} {noun}" if count == total else f"{count:,} of {total:,} {noun}"
    return label + f" from {origins:,} source{'s' * (origins != 1)}" * (origins < count)


def _and(words: list[str]) -> str:
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else words[0]


def _patches(result: xr.DataTree, at: xr.Dataset) -> str:
    amounts, over = at["delta_i"], ""
    if "pca" in at["transform"].values and at.sizes["transform"] > 1:
        helps = amounts.sel(transform="pca") >= 0
        over = " more than PCA" if helps.all() else " more than the better of PCA and raw"
        amounts = gain_of(amounts).drop_sel(transform="pca")
    means = amounts.mean("item").to_series().sort_values(ascending=False)
    (first, most), *others = means.items()
    rest = f", and {_and([f'{method_label(method)} {mean:z.3f}' for method, mean in others])}" if others else ""
    size = extent_label(result, "patches", int(at["patch_size"]))
    return (
        f"In {_counted(result, at)}, {method_label(first)} removes on average {most:z.3f} bits per component{over} "
        f"at {size}{rest}."
    )


def _pairs(result: xr.DataTree, at: xr.Dataset) -> str:
    means = at["mi"].mean("item").to_series()
    raw = means.pop("raw") if "raw" in means else np.nan
    left = [
        f"{method_label(method)} {'leaves ' * (index == 0)}{mean:z.3f}"
        + (f" ({mean / raw:z.0%})" if raw >= FAINTEST_RAW_BITS else "")
        for index, (method, mean) in enumerate(means.sort_values().items())
    ]
    left = left or ["no method gives an estimate"]
    lag = extent_label(result, "pairs", int(at["lag"]))
    return f"In {_counted(result, at)}, pairs {lag} apart share on average {raw:z.3f} bits, of which {_and(left)}."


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
    if len(level):
        return (
            f"Paired differences do not tell {method_label(best)} from {' or '.join(differences[at] for at in level)}."
        )
    return (
        f"{method_label(best)} does best, and paired differences tell it from the next, {differences[np.argmin(lead)]}."
    )


def _own_fits(result: xr.DataTree, at: xr.Dataset, study: str) -> list[str]:
    name = MEASURE[study]
    if f"{name}_own" not in at or "rg" not in at["transform"].values or result["corpus"].sizes["item"] == 1:
        return []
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
    return [
        f"With each {noun}'s own fit{some}, RG {verb} {bits(own, interval)} there, against {shared:z.3f} with the "
        f"shared fit: {shared - own:+z.3f} comes from differences between {noun}s, {cause}."
    ]


def _conditions(result: xr.DataTree) -> str:
    config = config_in(result)
    kind, noun = kind_in(result), item_noun(result)
    fit = f"each {noun}'s own fit" if config["fit"] == "item" else f"one global fit for all {noun}s"
    stated = [f"the stored fit of {config['model']}" if config["model"] else fit]
    stated += [filter_label(result), *kind.describe()]
    along = " Pairs run along rows." if config["pairs"] and kind.pair(1).width > 1 else ""
    return f"Measured with {_and(stated)}.{along}"


def suitability(result: xr.DataTree, size: int) -> str:
    """Whether RG suits the patches, judged within items, where differences between them can neither help nor harm."""
    at = result["patches"].to_dataset().sel(patch_size=size)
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
