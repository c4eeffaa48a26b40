"""A sweep's studies, the work that they do together, and the result that has them along its dimensions."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rgdask.config import Config
from rgdask.config.experiments import EXPERIMENTS
from rgdask.report.comparisons import compare_points
from rgdask.results.opening import open_result
from rgdask.results.points import dimension_of, labels_of
from rgdask.runtime.ledger import filler
from rgdask.storage import locations, stores
from rgdask.storage.digests import digest
from rgdask.study.plan import Study, science_of

_JOINED = ("corpus", "patches", "pairs", "band_pairs", "summary", "comparisons")


def studies_of(config: Config) -> list[Config]:
    """Those that store their corpus alike share one store."""
    stores_by_form: dict[object, str] = {}
    points = []
    for at, point in enumerate(config.points):
        kind, first = point.corpus.kind, str(config.corpus.store)
        form = kind.keeps_channels, kind.asked_rate(), str(kind.ingested_dims)
        store = stores_by_form.setdefault(form, locations.beside(first, f"-{at}.zarr") if stores_by_form else first)
        points.append(point.changed(corpus=point.corpus.changed(store=store), output=f"{config.output}/points/{at}"))
    return points or [config]


def with_methods_together(studies: Sequence[Study]) -> list[Study]:
    """Where studies differ only in their methods, one that has them all, so that they share its passes."""
    alike = defaultdict(list)
    for study in studies:
        alike[digest(science_of(study.config.changed(methods={})) | {"ica": None})].append(study)

    def merged(own: list[Study]) -> Study:
        plans = []
        for first, *others in zip(*(study.plans for study in own), strict=True):
            further = {method for plan in others for method in plan.methods.values()} - set(first.methods.values())
            named = {f"({at})": method for at, method in enumerate(sorted(further, key=repr))}
            plans.append(replace(first, methods=first.methods | named))
        return replace(own[0], plans=plans)

    return [merged(own) for own in alike.values() if len(own) > 1 and not own[0].config.model]


def write_sweep(draft: str, config: Config, signature: str) -> None:
    """Beside the points, which are written already."""
    points = [open_result(f"{draft}/points/{at}") for at in range(len(config.points))]
    labels = {dimension_of(key): labels_of(values) for key, values in config.resolved()["sweep"].items()}
    stored = json.loads(points[0].attrs["config"]) | {"sweep": config.resolved()["sweep"], "output": config.output}
    attributes = {**points[0].attrs, "signature": signature, "config": json.dumps(stored)}
    groups = {"": xr.Dataset(attrs=attributes), "points": xr.Dataset()}
    for path in dict.fromkeys(path for point in points for path in point.groups if path.split("/")[1] in _JOINED):
        parts = [point[path].to_dataset() if path in point.groups else xr.Dataset() for point in points]
        groups[path[1:]] = _joined(parts, labels) if any(part.data_vars for part in parts) else xr.Dataset()
    experiments = {name: groups[name] for name in EXPERIMENTS if name in groups}
    groups |= compare_points(experiments, config.resolved()["sweep"])
    stores.finish(draft, "result", groups, stores.written_below(draft))


def _joined(parts: list[xr.Dataset], labels: dict[str, np.ndarray]) -> xr.Dataset:
    """Along the swept dimensions. What a point lacks is filled up, and a point without bands has the band ""."""
    if any("band" in part.dims for part in parts):
        parts = [part if "band" in part.dims or not part.data_vars else _with_one_band(part) for part in parts]
    all_dims = dict.fromkeys(dim for part in parts for dim in part.dims)
    indexes = {
        dim: pd.Index(np.concatenate([part[dim] for part in parts if dim in part.dims])).unique() for dim in all_dims
    }
    indexes = {dim: own.sort_values() if own.dtype.kind == "i" else own for dim, own in indexes.items()}
    variables: dict[Any, Any] = {}
    for name in dict.fromkeys(name for part in parts for name in part.variables if name not in indexes):
        held = {at: part[name] for at, part in enumerate(parts) if name in part.variables}
        like = max(held.values(), key=lambda array: array.ndim)
        # Points may differ in what a variable goes by: a channel is an item's in one, and a band's in another.
        dims = tuple(dict.fromkeys(dim for array in (like, *held.values()) for dim in array.dims))
        values = np.full((len(parts), *(len(indexes[dim]) for dim in dims)), _nothing(name, like.dtype), like.dtype)
        known = np.zeros(values.shape, bool)
        for at, array in held.items():
            positions = [indexes[dim].get_indexer(parts[at].indexes.get(dim, indexes[dim])) for dim in dims]
            place = np.ix_([at], *positions)
            values[place], known[place] = array.variable.set_dims(dims).values, True
        common = np.take_along_axis(values, known.argmax(axis=0)[None], 0)
        is_coordinate = any(name in part.coords for part in parts)
        if (
            is_coordinate
            and (name != "held_out" or len(held) == len(parts))
            and ((values == common) | (values != values) | ~known).all()
        ):
            variables[name] = dims, common[0], like.attrs
        else:
            variables[name] = (
                (*labels, *dims),
                values.reshape(*map(len, labels.values()), *values.shape[1:]),
                like.attrs,
            )
    first = next(part for part in parts if part.data_vars)
    coordinates = {
        dim: (dim, index.to_numpy(), first[dim].attrs if dim in first.dims else {}) for dim, index in indexes.items()
    }
    joined = xr.Dataset(variables, coordinates | labels, first.attrs)
    return joined.set_coords([name for name in variables if any(name in part.coords for part in parts)])


def _nothing(name: object, dtype: np.dtype) -> object:
    """For what a point lacks. A count of -1 marks it."""
    return True if name == "converged" else -1 if dtype.kind == "i" else filler(dtype)


def _with_one_band(part: xr.Dataset) -> xr.Dataset:
    by_place = [name for name, own in part.data_vars.items() if {"patch_size", "lag"} & set(own.dims)]
    return part.assign({name: part[name].expand_dims(band=np.array([""], object)) for name in by_place})
