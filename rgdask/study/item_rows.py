"""The part of a result that has a row for each item. A task writes one region of items, from the ledger."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from rgdask.config.experiments import Place
from rgdask.corpus.catalog import groups_of
from rgdask.corpus.metadata import PREFIX
from rgdask.information.uncertainty import error_from_stretches
from rgdask.measures.base import Measure
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.pipeline.levels import centres_and_powers
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.pipeline.tiles import Tiling
from rgdask.results.models import meaning_of
from rgdask.results.variables import declared, is_taken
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
        items, powers = tiling.items, centres_and_powers(sums, self.preprocessing)[1]
        rms = np.sqrt(powers.mean(axis=1)) * (sums["varies"] > 0)
        measures = [own.name for own in self.plans[0].measures]
        common = declared(item=items["name"], group=groups_of(items), origin=items["origin"], rms=rms)
        common |= declared(held_out=items["held_out"]) if "held_out" in items else {}
        common |= self.preprocessing.kind.item_coordinates(items)
        for column in [name.removeprefix(PREFIX) for name in items.names if name.startswith(PREFIX)]:
            name = re.sub(r"\W+", "_", column).strip("_")
            while not name or is_taken(name) or name in common or name in measures:
                name = f"metadata_{name}"
            common[name] = variable("item", items[PREFIX + column], column)
        return common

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
        """`usable` and `defined` are by item and neighbourhood."""
        main, dims = plan.measures[0], list(plan.labels)
        usable = usable * (sums["varies"] > 0)[:, None]
        most = [own.most or 2**62 for own in plan.neighborhoods.values()]
        measured = cube(plan, estimates, main, "measured").max(axis=2)
        by_place = {
            "n_vectors": np.where(measured > 0, measured, np.minimum(usable, most)),
            "n_usable": usable,
            "excluded": (defined - usable) / np.maximum(defined, 1),
            "reason": self._reasons(plan, estimates, tiling, sums, usable, defined),
        }
        if self.preprocessing.in_subspace:
            by_place["redundant"] = cube(plan, estimates, main, "redundant").max(axis=2)
        variables = declared(dims, **{name: plan.arranged(values) for name, values in by_place.items()})
        variables |= declared(dims, converged=plan.arranged(cube(plan, estimates, main, "converged"), True))

        def described(values: np.ndarray, meaning: str, units: str) -> Variable:
            return variable(["item", *dims, *["transform"] * (values.ndim - 2)], plan.arranged(values), meaning, units)

        for measure in plan.measures:
            for name, own in measure.variables(plan.conditions).items():
                values = cube(plan, estimates, measure, name)
                variables[name] = described(
                    values if own.by_method else np.fmax.reduce(values, 2), own.long_name, own.units
                )
            if any((cell.experiment, cell.measure) == (plan.name, measure.name) for cell in compared):
                alone = _with_own_fits(plan, measure, estimates, compared)
                meaning = f"{measure.long_name}, with the item's own fit"
                variables[f"{measure.name}_own"] = described(alone, meaning, measure.units)
        if plan.conditions.with_errors and "pca" in plan.roles:
            gain, error = _gain(plan, estimates)
            variables["gain"] = described(gain, "gain over the better of PCA and raw", main.units)
            variables["gain_se"] = described(error, "standard error of the gain", main.units)
        return variables

    def _reasons(
        self, plan: Plan, estimates: Table, tiling: Tiling, sums: Rows, usable: np.ndarray, defined: np.ndarray
    ) -> np.ndarray:
        kind, bands, reasons = self.preprocessing.kind, self.preprocessing.bands, reasons_in(plan, estimates)
        reasons[usable == 0] = kind.dead_reason
        for rate in np.unique(tiling.items["own_rate"]).tolist():
            above = [any(bands[at].unrecorded(rate) for at in own.bands) for own in plan.neighborhoods.values()]
            reason = f"recorded at {rate} Hz, so it holds nothing above {rate / 2:g} Hz"
            reasons[np.outer(tiling.items["own_rate"] == rate, above)] = reason
        reasons[sums["varies"] == 0] = kind.constant_reason
        reasons[defined == 0] = "too small"
        reasons[(defined == 0) & (sums["missing"] > 0)[:, None]] = "too small, or no vector is clear of missing values"
        return reasons


def cube(plan: Plan, table: Table, measure: Measure, value: str) -> np.ndarray:
    """By row, neighbourhood and method."""
    cells = [[Cell(plan.name, place, name, measure.name) for name in plan.methods] for place in plan.neighborhoods]
    return np.moveaxis(np.array([[table[cell][value] for cell in row] for row in cells]), 2, 0)


def reasons_in(plan: Plan, estimates: Table) -> np.ndarray:
    """By row and neighbourhood. A reason that holds for only some of the methods comes with their names."""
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


def _gain(plan: Plan, estimates: Table) -> tuple[np.ndarray, np.ndarray]:
    """And its error, from the differences between the methods' terms in the same stretches of an item."""
    main, names = plan.measures[0], list(plan.methods)
    removed, stretches = cube(plan, estimates, main, main.name), cube(plan, estimates, main, "stretches")
    if "raw" in names:
        removed, stretches = (own[:, :, [names.index("raw")]] - own for own in (removed, stretches))
    pca, its_stretches = (values[:, :, [names.index(plan.roles["pca"])]] for values in (removed, stretches))
    gain = removed - pca.clip(min=0)
    return gain, np.where(
        np.isnan(gain), np.nan, error_from_stretches(stretches - its_stretches * (pca > 0)[..., None])
    )


def _with_own_fits(plan: Plan, measure: Measure, estimates: Table, compared: Table) -> np.ndarray:
    values = cube(plan, estimates, measure, measure.name)
    for row, place in enumerate(plan.neighborhoods):
        for column, name in enumerate(plan.methods):
            cell = Cell(plan.name, place, name, measure.name)
            if cell in compared:  # ΔI of other columns is no comparison
                alike = compared[cell]["redundant"] == estimates[cell]["redundant"]
                values[:, row, column] = np.where(alike, compared[cell][measure.name], np.nan)
            elif name in plan.kept_methods:
                values[:, row, column] = np.nan
    return values


def parts_by_group(plan: Plan) -> dict[str, tuple[str, Plan]]:
    """Each group of models, with its method and the part of the plan that it holds."""
    groups: dict[str, tuple[str, dict[Place, Neighborhood]]] = {}
    for name, (place, neighborhood) in product(plan.kept_methods, plan.neighborhoods.items()):
        groups.setdefault(plan.experiment.models_group(place.extent, name), (name, {}))[1][place] = neighborhood
    return {path: (name, replace(plan, neighborhoods=own)) for path, (name, own) in groups.items()}


def model_groups(
    plan: Plan, models: Table, shapes: Mapping[Cell, Shapes], fits: Sequence[str] | np.ndarray
) -> dict[str, dict[str, Variable]]:
    groups = {}
    for path, (name, part) in parts_by_group(plan).items():
        cells = [Cell(plan.name, place, name) for place in part.neighborhoods]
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
            stack = part.arranged(stack, mirrored=False)
            groups[path][label] = variable(["fit", *part.labels, *dims], stack, meaning_of(label))
    return groups
