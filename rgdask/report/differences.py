"""What the finding says of the differences between groups, and between the points of a sweep."""

import numpy as np
import xarray as xr

from rgdask.report.comparisons import changes_the_vectors, comparisons_in, planned_in_a_sweep
from rgdask.report.labels import (
    EXTENT,
    MEASURE,
    bits,
    extent_label,
    group_label,
    item_noun,
    method_label,
    p_label,
    quantity_label,
    setting_value_label,
    unit_noun,
)
from rgdask.report.means import differences_of
from rgdask.report.summary import MARGIN_BITS, gains_of, origins_of, summarised_items
from rgdask.results.opening import config_in, kind_in
from rgdask.results.points import dimension_of, sweep_in

_LEVEL = 0.05


def between_groups(result: xr.DataTree, study: str) -> list[str]:
    """Say whether the groups differ in the dependence within their items, which each item's own fit shows."""
    if (compared := comparisons_in(result, study, "groups")) is None:
        return []
    if compared["p_value"].isnull().all():
        return [f"A group needs two {unit_noun(result)} to be compared."]
    noun, quantities = item_noun(result), _tested_among(compared, "gain_own", f"{MEASURE[study]}_own")
    if not quantities:
        return [
            f"To compare the dependence within {noun}s from group to group, add rg to the methods, or set `fit: item`."
        ]
    tests = compared.sel(quantity=quantities[0])
    removes_any = _removes_any(result, study, quantities[0])
    shown, clearest = _shown(tests, study) & removes_any, _clearest(tests, study, among=removes_any)
    what = _described(result, study, clearest, "group")
    if shown.any():
        return [
            f"Groups differ in the dependence within {noun}s, under each {noun}'s own fit, in {_share(shown, tests)}. "
            f"The clearest is {what}."
        ]
    if _shown(tests, study).any():
        return [
            f"Under each {noun}'s own fit, the groups show no difference in dependence. They differ only in the harm "
            f"done by a method that gains nothing in either, as in {what}."
        ]
    beyond_noise = f" beyond the estimators' noise of {MARGIN_BITS[MEASURE[study]]} bits"
    return [
        f"Under each {noun}'s own fit, the groups show no difference in dependence"
        f"{beyond_noise if clearest['p_value'] < _LEVEL else ''}. The nearest to one is {what}."
    ]


def _removes_any(result: xr.DataTree, study: str, quantity: str) -> xr.DataArray | bool:
    """Return in which groups a method gains anything. A gain below zero is a method's failure, and no dependence."""
    if quantity != "gain_own":
        return True
    gains = gains_of(summarised_items(result[study].to_dataset()))[quantity]
    return gains.groupby("group").mean().reset_coords(drop=True) > MARGIN_BITS[MEASURE[study]]


def from_level(result: xr.DataTree, study: str) -> list[str]:
    """Say how far apart the groups are in level, and what a fit that their items share makes of that."""
    compared = comparisons_in(result, study, "groups")
    if compared is None or compared["p_value"].isnull().all():
        return []
    sentences = [_levels(result, study, compared["group"].values)]
    quantities = _tested_among(compared, "gain", MEASURE[study])
    tests = compared.sel(quantity=quantities[0]) if quantities and config_in(result)["fit"] != "item" else None
    if tests is not None and _shown(tests, study).any():
        own_quantity, clearest = f"{quantities[0]}_own", _clearest(tests, study, among=_with_own_fits(compared))
        sentences.append(f"A shared fit also sets them apart, as in {_described(result, study, clearest, 'group')}.")
        place = {dim: clearest[dim].item() for dim in tests.dims}
        within = compared["difference"].sel(place).to_series().get(own_quantity, np.nan)
        cause = f"how the level and the spectrum of each {item_noun(result)} suit that fit"
        if np.isnan(within):
            sentences.append(f"That includes {cause}.")
        else:
            sentences.append(f"Of that, {bits(clearest['difference'] - within, sign='+')} comes from {cause}.")
    return [" ".join(filter(None, sentences))] if any(sentences) else []


def _levels(result: xr.DataTree, study: str, groups: np.ndarray) -> str:
    items = summarised_items(result[study].to_dataset()[["rms"]])
    items = items.isel(item=items["group"].isin(groups).values)
    logs = np.log(items["rms"].where(items["rms"] > 0).values)
    ratios = differences_of(logs, origins_of(items), items["group"].values)
    p_values = ratios.p_value(len(groups) * (len(groups) - 1) // 2)
    if np.isnan(p_values).all():
        return ""
    # Of the pairs that a test tells apart, the widest; and otherwise the widest of all.
    told_apart = p_values < _LEVEL
    widest = np.where(told_apart if told_apart.any() else ~np.isnan(p_values), ratios.mean, -np.inf)
    pair = np.unravel_index(np.argmax(widest), widest.shape)
    louder, quieter = (group_label(groups[at]) for at in pair)
    level = kind_in(result).level_word
    verdict = f"They differ in {level}" if told_apart.any() else f"No difference in {level} is shown"
    return (
        f"{verdict}: the RMS of {louder} is {np.exp(ratios.mean[pair]):.3g} times that of {quieter} "
        f"(corrected p: {p_label(p_values[pair])})."
    )


def between_points(result: xr.DataTree, study: str) -> list[str]:
    """Say of each swept setting whether it moves the gain, or the main measure where there is no gain."""
    lines = []
    for key in sweep_in(result):
        if (compared := comparisons_in(result, study, dimension_of(key))) is None:
            continue
        compared = compared.where(planned_in_a_sweep(compared["difference"], study, key, list(sweep_in(result))))
        # Own fits are free of level, but only a change of the vectors reaches them.
        gains = ("gain_own", "gain") if changes_the_vectors(key) else ("gain",)
        if not (quantities := _tested_among(compared, *gains, MEASURE[study])):
            continue
        tests = compared.sel(quantity=quantities[0])
        what = _described(result, study, _clearest(tests, study), dimension_of(key))
        if _shown(tests, study).any():
            share = _share(_shown(tests, study), tests)
            lines.append(f"Paired differences show an effect of {key} on {study}, in {share}. The clearest is {what}.")
        else:
            lines.append(f"Paired differences show no effect of {key} on {study}. The nearest to one is {what}.")
    return lines


def _tested_among(compared: xr.Dataset, *quantities: str) -> list[str]:
    """Return those of the quantities that have any test."""
    present = [name for name in quantities if name in compared["quantity"].values]
    return [name for name in present if compared["p_value"].sel(quantity=name).notnull().any()]


def _with_own_fits(compared: xr.Dataset) -> xr.DataArray | bool:
    """Return which comparisons have a twin under the items' own fits, or True if none has."""
    twins = [name for name in _tested_among(compared, *compared["quantity"].values) if name.endswith("_own")]
    return compared["difference"].sel(quantity=twins[0], drop=True).notnull() if twins else True


def _shown(tests: xr.Dataset, study: str) -> xr.DataArray:
    """Return which differences pass their test and exceed the estimators' noise. Each counts once."""
    return (tests["p_value"] < _LEVEL) & (tests["difference"] > MARGIN_BITS[MEASURE[study]])


def _clearest(tests: xr.Dataset, study: str, among: xr.DataArray | bool = True) -> xr.Dataset:
    """Return the comparison of the smallest p, the positive way round: of those shown and `among`, if there are any."""
    shown, positive = _shown(tests, study), (tests["difference"] >= 0) & tests["p_value"].notnull()
    candidates = next(mask for mask in (shown & among, shown, positive) if mask.any())
    return tests.isel(tests["p_uncorrected"].where(candidates).argmin(...))  # type: ignore[arg-type]


def _share(shown: xr.DataArray, tests: xr.Dataset) -> str:
    count = int(tests["p_value"].count()) // 2
    return f"{int(shown.sum()):,} of {count:,} comparison{'' if count == 1 else 's'}"


def _described(result: xr.DataTree, study: str, test: xr.Dataset, dim: str) -> str:
    """Put one comparison along `dim` into words, with its interval and its p."""
    where = extent_label(result, study, int(test[EXTENT[study]]))
    if "band" in test.coords and test["band"].item():
        where += f" in {test['band'].item()}"
    for key in sweep_in(result):
        if dimension_of(key) != dim:
            where += f", with {key} {setting_value_label(test[dimension_of(key)].item())}"
    label = group_label if dim == "group" else setting_value_label
    first, other = label(test[dim].item()), label(test[f"other_{dim}"].item())
    quantity = test["quantity"].item()
    words = quantity_label(quantity.removesuffix("_own") if dim == "group" else quantity)
    return (
        f"{method_label(test['transform'].item())}'s {words} at {where}: {first} less {other} is "
        f"{bits(test['difference'], test['interval'], '+')} (corrected p: {p_label(float(test['p_value']))})"
    )
