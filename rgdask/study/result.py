"""Writing a study's result: the items' rows by region, and then what is said of them all."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import psutil
import xarray as xr

from rgdask import __version__
from rgdask.corpus.catalog import groups_of
from rgdask.methods import diagnostics
from rgdask.report.comparisons import comparisons_of
from rgdask.report.summary import summarize
from rgdask.results.models import GLOBAL
from rgdask.results.variables import DECLARED, declared
from rgdask.runtime.ledger import Index, Rows, padded, stacked
from rgdask.runtime.progress import Stage
from rgdask.runtime.resumable import Resumable
from rgdask.storage import stores
from rgdask.storage.stores import variable
from rgdask.study.example import Example, Excerpt
from rgdask.study.item_rows import ItemRows, cube, model_groups, parts_by_group, reasons_in
from rgdask.study.own_fits import diagnosed_items
from rgdask.study.plan import DIAGNOSTICS, Cell, Column, Plan, Study
from rgdask.study.shared_estimates import corpus_key
from rgdask.study.stored_fit import filter_code
from rgdask.study.survey import Survey

_LIBRARIES = ["numpy", "scipy", "numba", "dask", "distributed", "xarray", "zarr"]
MOST_ROWS_PER_REGION = 2**15
_MOST_BYTES_PER_REGION = 2**25


@dataclass(frozen=True)
class Computed:
    """Where the stages have left a study's numbers."""

    survey: Survey
    index: Index
    own: dict[Cell, Column]
    shared: dict[Cell, Column]
    shared_fits: dict[str, dict[Cell, dict[str, Any]]]  # the arrays of each one's models and diagnostics
    example: Example | None
    excerpt: Excerpt | None


def write_result(
    draft: str, computed: Computed, runner: Resumable, attributes: dict[str, Any], kept: dict[str, int]
) -> None:
    study = computed.survey.study
    _write_items(draft, computed, runner)
    written = stores.written_below(draft)
    groups = {"": xr.Dataset(attrs=attributes | _attributes(study)), "corpus": xr.Dataset()}
    groups["run"] = _run(runner.progress.stages, kept)
    if unreadable := dict(sorted(study.catalog.unreadable.items())):
        groups["skipped"] = xr.Dataset(declared(cause=list(unreadable.values())), {"file": _text(list(unreadable))})
    if remarks := [(remark, name) for remark, names in study.catalog.remarks.items() for name in names]:
        groups["remarks"] = xr.Dataset(declared(remark=[own for own, _ in remarks], about=[own for _, own in remarks]))
    measures = {}
    for plan in study.plans:
        groups[plan.name] = _all_items(plan, computed)
        measures[plan.name] = _measures(draft, plan, study, groups[plan.name], written)
        groups[f"summary/{plan.name}"] = summarize(measures[plan.name])
        groups |= _fits(plan, computed)
    groups |= comparisons_of(measures)
    if excerpt := computed.excerpt:
        groups["excerpt"] = xr.Dataset(declared(first_rows=excerpt.rows), attrs=excerpt.attributes)
    if example := computed.example:
        groups["example"] = xr.Dataset(declared(**example.arrays), {"plane": _text(example.planes)}, example.attributes)
    stores.finish(draft, "result", groups, written)


def _write_items(draft: str, computed: Computed, runner: Resumable) -> None:
    survey, index, study = computed.survey, computed.index, computed.survey.study
    own, shared = (
        {cell: column.key for cell, column in columns.items()} for columns in (computed.own, computed.shared)
    )
    estimates = shared or {cell: column for cell, column in own.items() if cell.measure}
    models = {cell: column for cell, column in own.items() if not cell.measure and cell.method != DIAGNOSTICS}
    compared = {} if study.per_item else own
    if shared and not study.compares_own_fits:  # a lone item has no others: its fit is its own
        compared = {cell: shared[cell] for cell, column in computed.shared.items() if column.with_own_fits_too}
    shapes = {cell: index.shapes.get(column, {}) for cell, column in models.items()}
    item_bytes = sum(16 * math.prod(shape) for own in shapes.values() for shape, _ in own.values()) + 50 * len(
        estimates
    )
    count, step = len(study.catalog.items), int(np.clip(_MOST_BYTES_PER_REGION // item_bytes, 1, MOST_ROWS_PER_REGION))
    rows = ItemRows(
        draft, count, step, study.preprocessing, study.plans, survey.columns, estimates, compared, models, shapes
    )
    columns = {*estimates.values(), *compared.values(), *models.values()}

    def arguments(start: int) -> tuple[Any, ...]:
        stop = min(start + step, count)
        first, end = study.tiling.first_tiles[[start, stop]]
        surveyed = survey.index.ledger, survey.index.parts_with(set(survey.columns.all), first, end - 1)
        estimated = index.ledger, index.parts_with(columns, start, stop - 1)
        return start, study.tiling.of_items(slice(start, stop)), surveyed, estimated

    runner.each("write", rows.write, len(range(0, count, step)), map(arguments, range(0, count, step)))


def _text(values: list[str]) -> np.ndarray:
    return np.array(values, object)


def _attributes(study: Study) -> dict[str, Any]:
    catalog = study.catalog
    return {
        "config": json.dumps(study.config.resolved()),
        "versions": json.dumps({"rgdask": __version__} | {name: version(name) for name in _LIBRARIES}),
        "filter": study.config.filter.describe(),
        "filter_code": filter_code(study.config.filter),
        "corpus_signature": catalog.signature,
        "corpus_format_version": catalog.format_version,
        "bands": json.dumps([band.name for band in study.preprocessing.bands]),
        "features": json.dumps(catalog.features),
        "synthetic": catalog.synthetic,
        "passed_over": catalog.passed_over,
    }


def _run(stages: dict[str, Stage], kept: dict[str, int]) -> xr.Dataset:
    own = list(stages.values())
    variables = declared(
        tasks=np.array([stage.done for stage in own], int),
        seconds=[stage.ended - stage.began for stage in own],
        core_seconds=[stage.core_seconds for stage in own],
        peak_memory=np.array([stage.peak_bytes for stage in own], int),
    )
    return xr.Dataset(
        variables, {"stage": _text(list(stages))}, {"client_memory": psutil.Process().memory_info().rss, **kept}
    )


def _rows_of(computed: Computed, columns: Mapping[Cell, Column], positions: np.ndarray, keys: Any) -> dict[Cell, Rows]:
    """A few rows, known by their positions in the study's index and by their keys."""
    index, wanted = computed.index, {column.key for column in columns.values()}
    parts = {name for at in positions for name in index.parts_with(wanted, at, at)}
    read = Index(index.ledger, np.array(keys, "S16"), parts).collect(wanted)
    return {cell: read[column.key] for cell, column in columns.items()}


def _coordinates(plan: Plan, study: Study) -> dict[str, Any]:
    """Of the experiment's own dimensions."""
    experiment, kind = plan.experiment, study.preprocessing.kind
    coordinates: dict[str, Any] = {dim: _text(own) for dim, own in plan.labels.items() if dim.endswith("band")}
    if "band" in coordinates:
        bands = [band.coordinates for band in study.preprocessing.bands]
        for name, values in {name: [own[name] for own in bands] for name in bands[0]}.items():
            coordinates |= declared(**{name: values}) if name in DECLARED else {name: variable("band", values, name)}
    if not experiment.is_across:
        axis, extents = experiment.axis, np.array(plan.labels[experiment.axis])
        coordinates[axis] = variable(axis, extents, axis.replace("_", " "), kind.unit)
        if (milliseconds := kind.milliseconds(extents)) is not None:
            label = experiment.time_coordinate
            coordinates[label] = variable(axis, milliseconds, label.removesuffix("_ms"), "ms")
    return coordinates


def _all_items(plan: Plan, computed: Computed) -> xr.Dataset:
    """The experiment's coordinates, and its pooled estimates."""
    study, dims = computed.survey.study, list(plan.labels)
    coordinates, variables = _coordinates(plan, study) | {"transform": _text(list(plan.methods))}, {}
    if any(role != label for role, label in plan.roles.items()):
        role_of = {label: role for role, label in plan.roles.items()}
        coordinates |= declared(transform_role=_text([role_of.get(label, "") for label in plan.methods]))
    if GLOBAL in computed.shared_fits:
        own = {cell: column for cell, column in computed.shared.items() if cell.experiment == plan.name}
        pooled = _rows_of(computed, own, np.array([len(study.catalog.items)]), [corpus_key(study)])
        variables = declared(dims, reason_pooled=plan.arranged(reasons_in(plan, pooled))[0])
        for measure in plan.measures:
            values = plan.arranged(cube(plan, pooled, measure, measure.name))[0]
            meaning = f"{measure.long_name}, all {'held-out ' * bool(study.held_out.any())}items' vectors together"
            variables[f"{measure.name}_pooled"] = variable([*dims, "transform"], values, meaning, measure.units)
    further = " ".join(measure.name for measure in plan.measures[1:])
    return xr.Dataset(variables, coordinates, {"further_measures": further} if further else {})


def _measures(draft: str, plan: Plan, study: Study, described: xr.Dataset, written: list[str]) -> xr.Dataset:
    names = [measure.name + ending for measure in plan.measures for ending in ("", "_own", "_se")]
    paths = {name: f"{plan.name}/{name}" for name in names}
    measures = described.assign(
        {name: stores.read_variable(draft, path) for name, path in paths.items() if path in written}
    )
    items = study.catalog.items
    labels, groups = np.unique(groups_of(items), return_inverse=True)
    origins = np.unique(items.hashes("origin"), return_inverse=True)[1]
    measures = measures.assign_coords(group=("item", labels.astype(object)[groups]), origin=("item", origins))
    return measures.isel(item=study.held_out) if study.held_out.any() else measures


def _fits(plan: Plan, computed: Computed) -> dict[str, xr.Dataset]:
    """The groups of the models, to which the regions have given each item's, and of the diagnostics."""
    study = computed.survey.study
    groups = {path: xr.Dataset(coords=_labels(part)) for path, (_, part) in parts_by_group(plan).items()}
    cells = [Cell(plan.name, place, DIAGNOSTICS) for place in plan.diagnosed]
    if study.per_item:
        items = diagnosed_items(computed.survey)[plan.name]
        fits, columns = study.catalog.items["name"][items].tolist(), {cell: computed.own[cell] for cell in cells}
        rows = _rows_of(computed, columns, items, study.tiling.item_keys[items]) if fits and cells else {}
    else:
        fits, each = list(computed.shared_fits), list(computed.shared_fits.values())
        rows = {cell: stacked([own[cell] for own in each]) for cell in each[0] if cell.experiment == plan.name}
        shapes = {cell: {name: (own.shape[1:], own.dtype) for name, own in row.items()} for cell, row in rows.items()}
        groups = {path: groups[path].assign(own) for path, own in model_groups(plan, rows, shapes, fits).items()}
    names = dict.fromkeys(name for cell in cells for name in rows.get(cell, {}))
    if not names:
        return groups
    values = {name: padded([rows.get(cell, {}).get(name) for cell in cells]).swapaxes(0, 1) for name in names}
    if plan.experiment.is_across:  # of which only a few pairs are diagnosed
        bands = {
            "band": [place.band for place in plan.diagnosed],
            "other_band": [place.extent for place in plan.diagnosed],
        }
        described = xr.Dataset(declared(["pair"], **values), {dim: ("pair", _text(bands[dim])) for dim in bands})
    else:
        described = xr.Dataset(declared(plan.labels, **{name: plan.arranged(values[name]) for name in names}))
    joint = _centres(diagnostics.JOINT_EDGES)
    axes = {
        "radius": diagnostics.RADIUS_EDGES[:-1],
        "value": _centres(diagnostics.VALUE_EDGES),
        "first": joint,
        "second": joint,
        "signal": _text(diagnostics.SIGNALS),
        "copy": _text(diagnostics.COPIES),
        "fit": _text(fits),
        **_labels(plan),
    }
    return groups | {
        f"diagnostics/{plan.name}": described.assign_coords({d: axes[d] for d in axes if d in described.dims})
    }


def _labels(plan: Plan) -> dict[str, Any]:
    return {dim: _text(own) if dim.endswith("band") else own for dim, own in plan.labels.items()}


def _centres(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2
