"""What to know of the data and the fits before quoting a result."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from rgdask.errors import listed
from rgdask.report.labels import experiments_in
from rgdask.results.opening import config_in, kind_in
from rgdask.results.points import first_point


def remarks_on(remarks: Mapping[str, Sequence[str]]) -> list[str]:
    return [f"{len(names):,} {remark}: {listed(names)}." for remark, names in remarks.items()]


def remarks_in(whole: xr.DataTree) -> list[str]:
    """Return what a result says of its files, rows and columns that were left out or assumed."""
    result, lines = first_point(whole), []
    if "remarks" in result.children:
        lines += remarks_on(result["remarks"].to_dataset().to_pandas().groupby("remark")["about"].agg(list).to_dict())
    if "skipped" in result.children:
        lines.append(f"Skipped: {result['skipped'].sizes['file']:,} unreadable file(s).")
    return lines


def notes(whole: xr.DataTree) -> list[str]:
    result = first_point(whole)
    corpus, config, lines = result["corpus"].dataset, config_in(result), remarks_in(result)
    if result.attrs["synthetic"]:
        lines.append("The sample corpus is synthetic: these figures say nothing about natural signals.")
    if result.attrs["format_version"] == 1:
        lines.append("Measured by rgdask 0.1, whose numbers CHANGELOG.md lists faults in. --overwrite measures anew.")
    if result.attrs.get("corpus_format_version") == 1:
        lines.append(
            "The corpus was ingested by rgdask 0.1, which misread some files (see CHANGELOG.md). Study the files."
        )
    if kind_in(result).columns_are_variables and result.attrs.get("corpus_format_version") == 2:
        lines.append(
            "rgdask 0.2 read these tables, and may have misread them (see CHANGELOG.md). Study the files anew."
        )
    if "own_rate" in corpus and (others := int((corpus["own_rate"] != config["corpus"]["rate"]).sum())):
        lines.append(f"{others:,} item(s) were resampled to {config['corpus']['rate']} Hz.")
    if "patches" in result.children and config["filter"]["kind"] == "dc":
        lines.append(
            "Without its mean, a window's last value follows from the others. ΔI and likelihood are those of the rest."
        )
    elif "patches" in result.children and "redundant" in result["patches"]:
        left_out = Counter(filter(None, result["patches"].dataset["redundant"].values.ravel()))
        for columns, count in left_out.most_common(5):
            lines.append(f"Left out of {count:,} item(s), as flat or redundant in the fit: column(s) {columns}.")
    if passed := result.attrs["passed_over"]:
        lines.append(f"Passed over: {passed:,} file(s) that are hidden, of another type, or links to one already read.")
    if lossy := int(corpus["lossy"].sum()):
        lines.append(f"{lossy:,} item(s) come from lossy files, whose compression can move these figures by 0.2 bits.")
    each = (result[study].dataset["excluded"].values for study in experiments_in(result))
    excluded = np.max([np.nanmax(own.reshape(corpus.sizes["item"], -1), axis=1) for own in each], axis=0)
    shares = {
        "Left out as flat or silent": excluded,
        "Left out as missing": corpus["missing"].values,
        "Pixels raised to the floor": corpus["floored"].values,
        "Clipped": np.nan_to_num(corpus.get("clipped", 0)),
    }
    for label, share in shares.items():
        if share.any():
            most = f"{100 * share.max():.2g}" if share.max() < 0.99 else "100"
            lines.append(f"{label}: up to {most}%, in {np.count_nonzero(share):,} item(s).")
    for study in experiments_in(whole):
        reasons = whole[study].dataset["reason"].values
        for reason, count in Counter(reasons[reasons != ""]).most_common(5):
            is_of_some = re.split("[:,]", reason)[0] in whole[study].dataset["transform"].values
            whose = " for some methods" if is_of_some else ""
            lines.append(f"{count:,} of {reasons.size:,} estimates for {study} are NaN{whose} ({reason}).")
        if study not in result.children:
            continue
        converged = result[study].dataset["converged"].values
        stalled = ~converged.reshape(-1, converged.shape[-1]).all(axis=0)
        lines += [
            f"Some {method} fits for {study} did not converge."
            for method in result[study].dataset["transform"].values[stalled]
        ]
    return lines
