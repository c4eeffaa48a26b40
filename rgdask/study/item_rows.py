"""The part of a result that has a row for each item. A task writes one region of items, from the ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rgdask.corpus.catalog import groups_of
from rgdask.measures.base import Measure
from rgdask.pipeline.levels import centre_and_rms
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.pipeline.tiles import Tiling
from rgdask.results.models import meaning_of
from rgdask.results.variables import declared
from rgdask.runtime.ledger import Index, Ledger, Rows, Shapes, filler, put
from rgdask.signals.levels import clipped_count
from rgdask.storage import stores
from rgdask.storage.stores import Variable, variable
from rgdask.study.plan import Cell, Plan
from rgdask.study.survey import SurveyColumns

Table = Mapping[Cell, Rows]


@dataclass(frozen=True)
class ItemRows:
    """All that is the same for every region."""

    draft: str
    length: int
    rows_per_region: int
    preprocessing: Preprocessing
    plans: list[Plan]
    survey_columns: SurveyColumns
    estimates: dict[Cell, str]  # the ledger's columns, as are the next two
    compared: dict[Cell, str]  # with each item's own fit, beside a shared one
    models: dict[Cell, str]
    shapes: dict[Cell, Shapes]  # the largest of the models' arrays

    def write(
        self, start: int, tiling: Tiling, survey: tuple[Ledger, list[str]], rows: tuple[Ledger, list[str]]
    ) -> None:
        surveyed = Index(survey[0], tiling.tile_keys, survey[1]).collect(self.survey_columns.all)
        index = Index(rows[0], tiling.item_keys, rows[1])
        read = index.collect({*self.estimates.values(), *self.compared.values(), *self.models.values()})
        estimates, compared, models = (
            {cell: read[column] for cell, column in own.items()} for own in (self.estimates, self.compared, self.models)
        )
        by_tile = surveyed[self.survey_columns.sums]
        sums = {name: tiling.by_item(values) for name, values in by_tile.items() if name != "extremes"}
        groups = {"corpus": self._corpus(tiling, sums, by_tile["extremes"])}
        for plan in self.plans:
            counts = [surveyed[self.survey_columns.counts[own]] for own in plan.neighborhoods.values()]
            usable, defined = (
                np.transpose([tiling.by_item(own[name]) for own in counts]) for name in ("usable", "defined")
            )
            groups[plan.name] = self._experiment(plan, estimates, compared, tiling, sums, usable, defined)
        coordinates = self._coordinates(tiling, sums)
        listed = {"coordinates": " ".join(name for name in coordinates if name != "item")}
        variables = {
            f"{path}/{name}": own._replace(attrs=own.attrs | listed) if name in group else own
            for path, group in groups.items()
            for name, own in (group | coordinates).items()
        }
        for plan in self.plans if models else ():
            for path, group in model_groups(plan, models, self.shapes, tiling.items["name"]).items():
                variables |= {f"{path}/{name}": own for name, own in group.items()}
        stores.write_region(self.draft, variables, start, self.length, self.rows_per_region)

    def _coordinates(self, tiling: Tiling, sums: Rows) -> dict[str, Variable]:
        items, rms = tiling.items, np.where(sums["varies"], centre_and_rms(sums, self.preprocessing)[1], 0)
        common = declared(item=items["name"], group=groups_of(items), origin=items["origin"], rms=rms)
        return common | self.preprocessing.kind.item_coordinates(items)

    def _corpus(self, tiling: Tiling, sums: Rows, extremes: np.ndarray) -> dict[str, Variable]:
        kind, values = self.preprocessing.kind, np.maximum(sums["values"], 1)
        clipped = np.array(tiling.items["clipped"])
        for item in np.flatnonzero(np.isnan(clipped)).tolist() if kind.clipped_ends else ():
            clipped[item] = (
                clipped_count(extremes[tiling.tiles_of_item(item)])[: kind.clipped_ends].sum() / values[item]
            )
        floored = sums["floored"] / np.maximum(sums["live"], 1)
        return kind.item_facts(tiling.items) | declared(
            floored=floored, missing=sums["missing"] / values, clipped=clipped
        )

    def _experiment(
        self,
        plan: Plan,
        estimates: Table,
        compared: Table,
        tiling: Tiling,
        sums: Rows,
        usable: np.ndarray,
        defined: np.ndarray,
    ) -> dict[str, Variable]:
        """`usable` and `defined` are by item, and size or lag."""
        kind, axis, main = self.preprocessing.kind, plan.experiment.axis, plan.measures[0]
        usable = usable * (sums["varies"] > 0)[:, None]
        reasons = reasons_in(plan, estimates)
        reasons[usable == 0] = kind.dead_reason
        for rate in filter(self.preprocessing.unrecorded, np.unique(tiling.items["own_rate"]).tolist()):
            reasons[tiling.items["own_rate"] == rate] = (
                f"recorded at {rate} Hz, so it holds nothing above {rate / 2:g} Hz"
            )
        reasons[sums["varies"] == 0] = kind.constant_reason
        reasons[defined == 0] = "too small"
        reasons[(defined == 0) & (sums["missing"] > 0)[:, None]] = "too small, or no vector is clear of missing values"
        most = [own.most or 2**62 for own in plan.neighborhoods.values()]
        variables = declared(
            axis,
            n_vectors=main.vectors_used(np.minimum(usable, most)),
            excluded=(defined - usable) / np.maximum(defined, 1),
            reason=reasons,
            converged=cube(plan, estimates, main, "converged"),
        )
        if kind.columns_are_variables:
            variables |= declared(axis, redundant=cube(plan, estimates, main, "redundant").max(axis=2))
        for measure in plan.measures:
            for name, own in measure.variables(plan.conditions).items():
                values = cube(plan, estimates, measure, name)
                dims = ["item", axis, "transform"] if own.by_method else ["item", axis]
                variables[name] = variable(
                    dims, values if own.by_method else np.fmax.reduce(values, 2), own.long_name, own.units
                )
            if any(cell.experiment == plan.name for cell in compared):
                meaning = f"{measure.long_name}, with the item's own fit"
                alone = _with_own_fits(plan, measure, estimates, compared)
                variables[f"{measure.name}_own"] = variable(["item", axis, "transform"], alone, meaning, measure.units)
        return variables


def cube(plan: Plan, table: Table, measure: Measure, value: str) -> np.ndarray:
    """By row, size or lag, and method."""
    cells = [[Cell(plan.name, extent, name, measure.name) for name in plan.methods] for extent in plan.neighborhoods]
    return np.moveaxis(np.array([[table[cell][value] for cell in row] for row in cells]), 2, 0)


def reasons_in(plan: Plan, estimates: Table) -> np.ndarray:
    """By row, and size or lag. A reason that holds for only some of the methods comes with their names."""
    main, *further = (cube(plan, estimates, measure, "reason") for measure in plan.measures)
    names = [*plan.methods, *(f"{measure.name} of {name}" for measure in plan.measures[1:] for name in plan.methods)]
    each = np.concatenate([main, *(np.where(own == main, "", own) for own in further)], axis=2)
    mixed = (main != main[..., :1]).any(axis=2) | (each[..., len(plan.methods) :] != "").any(axis=2)
    reasons = main[..., 0].copy()
    for row, column in np.argwhere(mixed):
        by_reason: dict[str, list[str]] = {}
        for name, reason in zip(names, each[row, column], strict=True):
            by_reason.setdefault(reason, []).append(name)
        reasons[row, column] = "; ".join(f"{', '.join(own)}: {reason}" for reason, own in by_reason.items() if reason)
    return reasons


def _with_own_fits(plan: Plan, measure: Measure, estimates: Table, compared: Table) -> np.ndarray:
    values = cube(plan, estimates, measure, measure.name)
    for row, extent in enumerate(plan.neighborhoods):
        for column, name in enumerate(plan.methods):
            cell = Cell(plan.name, extent, name, measure.name)
            if cell in compared:  # ΔI of other columns is no comparison
                alike = compared[cell]["redundant"] == estimates[cell]["redundant"]
                values[:, row, column] = np.where(alike, compared[cell][measure.name], np.nan)
            elif name in plan.kept_methods:
                values[:, row, column] = np.nan
    return values


def extents_by_group(plan: Plan) -> dict[str, tuple[str, list[int]]]:
    """Each group of models, with its method and its sizes or lags."""
    groups: dict[str, tuple[str, list[int]]] = {}
    for name in plan.kept_methods:
        for extent in plan.neighborhoods:
            groups.setdefault(plan.experiment.models_group(extent, name), (name, []))[1].append(extent)
    return groups


def model_groups(
    plan: Plan, models: Table, shapes: Mapping[Cell, Shapes], fits: Sequence[str] | np.ndarray
) -> dict[str, dict[str, Variable]]:
    groups = {}
    for path, (name, extents) in extents_by_group(plan).items():
        cells = [Cell(plan.name, extent, name) for extent in extents]
        types, lengths = {}, dict[str, int]()
        for value, (shape, dtype) in (entry for cell in cells for entry in shapes[cell].items()):
            types[value] = np.dtype(object) if dtype.kind == "U" else dtype
            lengths |= {
                dim: max(length, lengths.get(dim, 0)) for dim, length in zip(value.split()[1:], shape, strict=True)
            }
        groups[path] = {"fit": Variable(["fit"], np.array(fits, object), {})}
        for value, dtype in sorted(types.items()):
            label, *dims = value.split()
            stack = np.full((len(fits), len(cells), *(lengths[dim] for dim in dims)), filler(dtype), dtype)
            for at, cell in enumerate(cells):
                if (own := models[cell].get(value)) is not None:
                    put(stack[:, at], slice(None), own)
            groups[path][label] = variable(["fit", plan.experiment.axis, *dims], stack, meaning_of(label))
    return groups
