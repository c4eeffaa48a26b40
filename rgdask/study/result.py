"""A study's outcomes as the datasets of its result."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import psutil
import xarray as xr

from rgdask import __version__
from rgdask.cluster.progress import Stage
from rgdask.corpus.survey import Survey
from rgdask.report.summary import summarize
from rgdask.storage import models as stored
from rgdask.storage.models import EXTENT, GLOBAL
from rgdask.study.graph import Outcome
from rgdask.study.plan import OWN_FIT_METHODS, Branch, Study
from rgdask.transforms import diagnostics

_LIBRARIES = ["numpy", "scipy", "numba", "dask", "distributed", "xarray", "zarr"]
_MEASURES = {
    "patches": ("delta_i", "multi-information removed", "bits per component"),
    "pairs": ("mi", "mutual information left", "bits"),
}


def _variable(dims: Any, values: Any, long_name: str, units: str = "1") -> xr.Variable:
    array = np.asarray(values)
    return xr.Variable(
        dims,
        array.astype(object) if array.dtype.kind == "U" else array,
        {"long_name": long_name, "units": units},
    )


def _text(values: Sequence[str]) -> np.ndarray:
    return np.array(values, object)


def result_groups(
    study: Study,
    survey: Survey,
    outcomes: list[Outcome],
    quotas: list[np.ndarray],
    stages: dict[str, Stage],
    signature: str,
) -> dict[str, xr.Dataset]:
    catalog, coordinates = study.catalog, _item_coordinates(study, survey)
    attributes = {
        "signature": signature,
        "config": json.dumps(study.config.resolved()),
        "versions": json.dumps({"rgdask": __version__} | {name: version(name) for name in _LIBRARIES}),
        "corpus_signature": catalog.signature,
        "corpus_format_version": catalog.format_version,
        "features": json.dumps(catalog.features),
        "synthetic": catalog.synthetic,
        "passed_over": catalog.passed_over,
    }
    groups = {
        "": xr.Dataset(attrs=attributes),
        "corpus": _corpus(study, survey).assign_coords(coordinates),
        "run": _run(stages),
    }
    if catalog.unreadable:
        causes = _variable("file", _text(list(catalog.unreadable.values())), "why the file could not be read")
        groups["skipped"] = xr.Dataset({"cause": causes}, {"file": _text(list(catalog.unreadable))})
    for name in dict.fromkeys(branch.study for branch in study.branches):
        of_study = [at for at, branch in enumerate(study.branches) if branch.study == name]
        parts = {at: _measures(study, study.branches[at], survey, outcomes[at], quotas[at]) for at in of_study}
        own = [at for at in of_study if not study.branches[at].beside_shared]
        transforms = ["raw"] * (name == "pairs") + study.config.methods
        measures = xr.concat([parts.pop(at) for at in own], EXTENT[name]).sortby(EXTENT[name])
        if study.config.fit != "item" and set(transforms) & set(OWN_FIT_METHODS):
            measures = _with_own_fits(measures, list(parts.values()), name)
        measures = measures.sel(transform=transforms)
        if catalog.kind == "sounds":
            milliseconds = 1000 * measures[EXTENT[name]].values / catalog.rate
            label = "lag_ms" if name == "pairs" else "duration_ms"
            measures.coords[label] = _variable(EXTENT[name], milliseconds, label[:-3], "ms")
        groups[name] = measures.assign_coords(coordinates).assign_coords(transform=_text(transforms))
        groups[f"summary/{name}"] = summarize(groups[name])
        groups |= _fits(study, study.branches[own[0]], [outcomes[at] for at in own])
    return groups


def _with_own_fits(measures: xr.Dataset, own_fits: list[xr.Dataset], study: str) -> xr.Dataset:
    """Beside a shared fit's estimates, those under each item's own. A lone item has no others: its fit is its own."""
    name, meaning, units = _MEASURES[study]
    shared = measures[name]
    own = xr.concat([part[name] for part in own_fits], EXTENT[study]).reindex_like(shared) if own_fits else shared
    if own_fits and "redundant" in measures:  # ΔI of other columns is no comparison
        own = own.where(own_fits[0]["redundant"] == measures["redundant"])
    own = own.where(own["transform"].isin(OWN_FIT_METHODS)).where(own["transform"] != "raw", shared)
    return measures.assign({f"{name}_own": _variable(shared.dims, own, f"{meaning}, with the item's own fit", units)})


def _item_coordinates(study: Study, survey: Survey) -> dict[str, xr.Variable]:
    items = study.catalog.items
    coordinates = {
        "item": _variable("item", _text([item.name for item in items]), "path below the source folder"),
        "group": _variable("item", _text([item.group for item in items]), "first subfolder"),
        "origin": _variable("item", _text([i.origin or i.file for i in items]), "what the item is, or is a part of"),
        "rms": _variable("item", survey.rms, "root mean square after the filter, before normalising"),
    }
    if study.config.corpus.segment:
        coordinates["file"] = _variable("item", _text([item.file for item in items]), "recording")
        coordinates["start_s"] = _variable(
            "item", [item.top / item.rate for item in items], "start in the recording", "s"
        )
    return coordinates


def _corpus(study: Study, survey: Survey) -> xr.Dataset:
    items = study.catalog.items
    corpus = xr.Dataset(
        {
            "rows": _variable("item", [item.rows for item in items], "image rows, sound samples or vectors"),
            "columns": _variable("item", [item.columns for item in items], "image columns or features"),
            "lossy": _variable("item", [item.lossy for item in items], "whether the file's compression loses detail"),
            "floored": _variable("item", survey.floored, "share of live pixels that the floor raised"),
            "missing": _variable("item", survey.missing, "share of values that are NaN or infinite"),
            "clipped": _variable("item", survey.clipped, "share of values that pile up at the end of their range"),
        }
    )
    if study.catalog.kind == "sounds":
        corpus["own_rate"] = _variable("item", [i.own_rate or i.rate for i in items], "the file's sample rate", "Hz")
        corpus["step"] = _variable("item", [item.step for item in items], "the file's quantisation step, or 0")
    return corpus


def _run(stages: dict[str, Stage]) -> xr.Dataset:
    own = list(stages.values())
    return xr.Dataset(
        {
            "tasks": _variable(
                "stage", np.array([s.done for s in own], int), "tasks of the run that finished the result"
            ),
            "seconds": _variable("stage", [s.ended - s.began for s in own], "time from first to last task", "s"),
            "core_seconds": _variable("stage", [s.core_seconds for s in own], "summed time of the tasks", "s"),
            "peak_memory": _variable(
                "stage",
                np.array([s.peak_bytes for s in own], int),
                "largest resident memory of a worker",
                "bytes",
            ),
        },
        {"stage": _text(list(stages))},
        {"client_memory": psutil.Process().memory_info().rss},
    )


def _measures(study: Study, branch: Branch, survey: Survey, outcome: Outcome, quotas: np.ndarray) -> xr.Dataset:
    name, meaning, units = _MEASURES[branch.study]
    extent, columns = EXTENT[branch.study], study.columns_of(branch)
    cell, cube = ("item", extent), ("item", extent, "transform")
    shape = len(study.catalog.items), len(branch.cuts)
    table, reasons = outcome.estimates.table.reshape(shape), _text(outcome.estimates.reasons).reshape(shape)
    used = np.add.reduceat(quotas["used"], study.layout.first_tiles)
    usable, defined = survey.usable[:, columns], survey.defined[:, columns]
    sounds = study.catalog.kind == "sounds"
    reasons[usable == 0] = (
        "only silence, rounding or leakage in this band" if sounds else "no vector is clear of flat regions"
    )
    for index, item in enumerate(study.catalog.items):
        if study.preprocessing.unrecorded(item):
            reasons[index] = f"recorded at {item.own_rate} Hz, so it holds nothing above {item.own_rate / 2:g} Hz"
    reasons[survey.constant] = "silent" if sounds else "constant"
    reasons[defined == 0] = "too small"
    reasons[(defined == 0) & (survey.missing > 0)[:, None]] = "too small, or no vector is clear of missing values"
    variables = {
        name: _variable(cube, table["value"], meaning, units),
        "n_vectors": _variable(cell, np.minimum(used, branch.samples or used), "vectors used"),
        "excluded": _variable(cell, (defined - usable) / np.maximum(defined, 1), "share of vectors left out as flat"),
        "reason": _variable(cell, reasons, "why the estimate is NaN"),
        "converged": _variable(cube, table["converged"], "whether the fit converged"),
    }
    if study.catalog.kind == "vectors":
        redundant = _text(outcome.estimates.redundant).reshape(shape)
        variables["redundant"] = _variable(cell, redundant, "columns that the others determine, which are left out")
    if branch.has_errors:
        variables[f"{name}_se"] = _variable(cube, table["error"], f"standard error of the {meaning}", units)
    if branch.pairs:
        variables["mi_gaussian"] = _variable(
            cell, table["gaussian"], "raw MI of a Gaussian with this correlation", units
        )
    if pooled := outcome.pooled:
        meaning += ", all items' vectors together"
        variables[f"{name}_pooled"] = _variable(cube[1:], pooled.table["value"], meaning, units)
        variables["reason_pooled"] = _variable(extent, _text(pooled.reasons), "why the pooled estimate is NaN")
    step = {"images": "pixels", "sounds": "samples", "vectors": "features"}[study.catalog.kind]
    extents = _variable(extent, list(branch.cuts), extent.replace("_", " "), step)
    return xr.Dataset(variables, {extent: extents, "transform": ["raw"] * branch.pairs + branch.methods})


def _fits(study: Study, branch: Branch, outcomes: list[Outcome]) -> dict[str, xr.Dataset]:
    """The models and diagnostics of all the branches of one study, which keep the same items' fits."""
    name, items = branch.study, study.catalog.items
    fits = [GLOBAL if fit.item is None else items[fit.item].name for fit in outcomes[0].fits]
    by_fit = list(zip(*(outcome.fits for outcome in outcomes), strict=True))
    models = [{extent: own for fit in parts for extent, own in fit.models.items()} for parts in by_fit]
    summaries = [{extent: own for fit in parts for extent, own in fit.diagnostics.items()} for parts in by_fit]
    extents = sorted(models[0])
    groups = {}
    for index, method in enumerate(branch.methods):
        for together in [extents] if branch.pairs else [[extent] for extent in extents]:
            cells = [[None if isinstance(m := own[e][index], str) else m for e in together] for own in models]
            groups[stored.group_of(name, together[0], method)] = stored.to_dataset(cells, fits, name, together)

    layouts = {
        "radial_counts": (["radius"], "whitened vectors by radius, up to the next"),
        "g": (["radius"], "radius after RG"),
        "marginal_density": (["signal", "value"], "density of the standardised components"),
        "joint_counts": (["signal", "first", "second"], "pairs of the fit's sample"),
        "kurtosis": (["copy", "projection"], "kurtosis of a random projection"),
    }
    variables = {
        key: _variable(
            ["fit", EXTENT[name], *dims],
            stored.padded([[own[e].get(key) for e in extents] for own in summaries]),
            meaning,
        )
        for key, (dims, meaning) in layouts.items()
        if any(key in cell for own in summaries for cell in own.values())
    }
    if variables:
        joint = _centres(diagnostics.JOINT_EDGES)
        axes = {
            "radius": diagnostics.RADIUS_EDGES[:-1],
            "value": _centres(diagnostics.VALUE_EDGES),
            "first": joint,
            "second": joint,
        }
        axes |= {
            "signal": _text(diagnostics.SIGNALS),
            "copy": _text(diagnostics.COPIES),
            "fit": _text(fits),
            EXTENT[name]: np.array(extents),
        }
        dataset = xr.Dataset(variables)
        groups[f"diagnostics/{name}"] = dataset.assign_coords({d: axes[d] for d in axes if d in dataset.dims})
    return groups


def _centres(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2
