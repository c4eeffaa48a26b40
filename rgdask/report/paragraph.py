"""How a result was made, in a paragraph for a paper."""

import json

import xarray as xr

from rgdask.information.entropy import FEWEST_FOR_HISTOGRAM
from rgdask.methods.base import Method, Sampled
from rgdask.methods.ica import ICA
from rgdask.report.findings import joined_by_and
from rgdask.report.labels import EXTENT, extent_label, filter_label, item_noun, method_classes, unit_noun
from rgdask.results.opening import config_in, kind_in, methods_in
from rgdask.results.points import first_point, sweep_in

_IN_BANDS = {"together": ", in all bands together", "family": ", each with its centre in the related bands"}


def methods_paragraph(whole: xr.DataTree) -> str:
    result = first_point(whole)
    config, noun, corpus = config_in(result), item_noun(result), result["corpus"].dataset
    kind, count = kind_in(result), corpus.sizes["item"]
    rate = f" at {kind.asked_rate()} Hz" if kind.asked_rate() else ""
    steps = [f"a central crop of {crop}×{crop}"] if (crop := config["corpus"].get("crop")) else []
    steps += [*kind.describe(), filter_label(result)]
    sentences = [f"We analysed {count:,} {noun}{'s' * (count != 1)}{rate}, with {joined_by_and(steps)}."]
    if kind.log_floor():
        sentences.append(
            f"Before the log, values under {100 * kind.log_floor():g}% of an image's mean were raised to that."
        )
    if kind.flat == "exclude" and not kind.columns_are_variables:
        sentences.append("Flat, silent and missing regions were left out.")
    methods = joined_by_and([_method(methods_in(result)[label], cls) for label, cls in method_classes(result).items()])
    sentences += [f"We compared {methods}, {_fitted(result)}.", *_sampled(result), *_measured(result)]
    if "origin" in corpus.coords and len(set(corpus["origin"].values[:100_000])) > 1:
        sentences.append(f"Intervals are 95% intervals of the mean, from a jackknife over {unit_noun(result)}.")
    if "comparisons" in result.children and count > 1:
        groups = any(path.endswith("/groups") for path in result.groups)
        tests = "Methods were compared by paired t tests" + ", and groups by Welch's t tests" * groups
        sentences.append(f"{tests}, with {unit_noun(result)} as the unit and Bonferroni's correction.")
    if sweep := sweep_in(whole):
        swept = joined_by_and([f"{key} ({', '.join(map(json.dumps, values))})" for key, values in sweep.items()])
        sentences.append(
            f"The analysis was repeated for every combination of {swept}, of which the first is described here."
        )
    version = json.loads(result.attrs["versions"])["rgdask"]
    return " ".join([*sentences, f"All was computed with rgdask {version} (seed {config['seed']})."])


def _method(entry: dict[str, object], cls: type[Method]) -> str:
    settings = ", ".join(f"{key} = {own}" for key, own in entry.items() if key not in ("method", "name"))
    name = cls.long_name or str(entry["name"])
    return f"{name} with {settings}" if settings else name


def _fitted(result: xr.DataTree) -> str:
    config, noun, corpus = config_in(result), item_noun(result), result["corpus"].dataset
    if config["model"]:
        return "as fitted in an earlier study"
    each = {"item": f"each {noun} alone", "group": "each group"}.get(config["fit"], f"all {noun}s together")
    if "held_out" not in corpus.coords:
        return f"fitted to {each} and measured on the same data"
    held = int(corpus["held_out"].sum())
    within = " within each group" * (config["fit"] == "group")
    return (
        f"fitted{within} to {corpus.sizes['item'] - held:,} of the {noun}s and measured on the {held:,} "
        f"others, with none of the {unit_noun(result)} on both sides"
    )


def _sampled(result: xr.DataTree) -> list[str]:
    """Say which vectors were taken, and which of those the iterative methods were fitted to."""
    config, kind, sentences = config_in(result), kind_in(result), []
    if "patches" in result.children:
        every = "row" if kind.columns_are_variables else "overlapping patch"
        if isinstance(most := config["patches"].get("samples"), int):
            sentences.append(f"We took up to {most:,} vectors of each {kind.noun}, drawn at random.")
        elif (measured := _measured_counts(result, "patches")) and most == "auto":
            sentences.append(
                f"Moments were taken over every {every}, and each estimate over {measured}, evenly spread."
            )
        else:
            sentences.append(f"We took every {every}.")
    searches = [cls for cls in method_classes(result).values() if issubclass(cls, Sampled)]
    if searches and not config["model"]:
        search = f"a random sample of at most {config['ica']['samples'] or 100_000:,} vectors"
        algorithms = [f"{config['ica']['algorithm']} for patches"] if "patches" in result.children else []
        algorithms += ["radical for pairs"] if config["pairs"] else []
        has_ica = any(issubclass(cls, ICA) for cls in searches)
        by = f", and ICA's algorithm was {joined_by_and(algorithms)}" if has_ica else ""
        sentences.append(f"Unless their settings say otherwise, iterative fits used {search}{by}.")
    if config["filter"]["kind"] == "none" and kind.centred:
        sentences.append(f"Each {kind.noun}'s own mean was subtracted.")
    if config["filter"]["kind"] in ("none", "dc"):
        sentences.append("Quantised values were dithered uniformly by one step.")
    return sentences


def _measured_counts(result: xr.DataTree, study: str) -> str:
    """Return the range of the vectors behind the estimates, in words; nothing if every vector was measured."""
    measures = result[study].dataset
    counts = measures["n_vectors"].where(measures["n_vectors"] > 0)
    if "n_usable" not in measures or not (counts < measures["n_usable"]).any():
        return ""
    least, most = int(counts.min()), int(counts.max())
    return f"{least:,} of them" if least == most else f"{least:,} to {most:,} of them"


def _entropy_estimator(result: xr.DataTree) -> str:
    counts = result["patches"].dataset.get("n_usable", result["patches"].dataset["n_vectors"]).values
    histograms, spacings = "histograms with Grassberger's correction", "m-spacings"
    if config_in(result)["filter"]["kind"] in ("none", "dc") or counts.max() < FEWEST_FOR_HISTOGRAM:
        return spacings
    if counts[counts > 0].min() >= FEWEST_FOR_HISTOGRAM:
        return histograms
    return f"{histograms}, or {spacings} for under {FEWEST_FOR_HISTOGRAM:,} vectors"


def _measured(result: xr.DataTree) -> list[str]:
    config, sentences = config_in(result), []

    def extents(study: str) -> str:
        labels = [extent_label(result, study, own) for own in result[study].dataset[EXTENT[study]].values]
        return joined_by_and(labels) if len(labels) <= 6 else f"{labels[0]} to {labels[-1]}"

    if "patches" in result.children:
        in_bands = _IN_BANDS.get(config["patches"].get("bands"), "")
        sentences.append(
            f"For vectors of {extents('patches')}{in_bands}, the multi-information that each method removes "
            "was estimated in bits per component from the Jacobian and from marginal entropies, by "
            f"{_entropy_estimator(result)}."
        )
    pairs = [f"{extents('pairs')} apart"] if "pairs" in result.children else []
    if "band_pairs" in result.children:
        pairs.append(f"of every two {'columns' if kind_in(result).columns_are_variables else 'bands'}")
    if pairs:
        groups = [result[study].dataset for study in ("pairs", "band_pairs") if study in result.children]
        most = max(int(group["n_vectors"].max()) for group in groups)
        sentences.append(
            f"For pairs {' and '.join(pairs)}, the mutual information left was estimated from up to "
            f"{most:,} pairs on normal scores, with k = {config['pairs']['neighbors']} nearest "
            "neighbours (Kraskov, Stögbauer and Grassberger, 2004)."
        )
    if config["model"] or config["corpus"].get("test"):
        sentences.append("Each method's density was also scored by its mean log-likelihood.")
    return sentences
