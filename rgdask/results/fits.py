"""Choosing among a result's fits, and reading them back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from rgdask.config.experiments import BandPairs, Experiment, Pairs, Patches, Place
from rgdask.corpus.catalog import runs
from rgdask.corpus.columns import Columns, named, places_in
from rgdask.errors import InputError, listed
from rgdask.methods import METHODS, Method
from rgdask.methods.model import Model
from rgdask.results.models import GLOBAL, classes_for, model_from
from rgdask.results.opening import config_in, methods_in
from rgdask.runtime.keys import is_ours
from rgdask.storage import stores


class NotFittedError(InputError):
    """The data allowed no fit."""


def choose_extent(result: xr.DataTree, size: int | None, lag: int | None) -> tuple[type[Experiment], int]:
    """The experiment and the size or lag that the caller means."""
    experiment, extent = (Patches, size) if lag is None else (Pairs, lag)
    if (name := experiment.name) not in result.children:
        other = "name one of its lags" if lag is None else "name one of its sizes"
        raise InputError(f"the result has no {name}: {other}, or run the study with `{name}` set")
    extents = result[name].dataset[experiment.axis].values.tolist()
    if extent is None and len(extents) == 1:
        return experiment, extents[0]
    if extent is None or extent not in extents:
        raise InputError(f"{experiment.word}: choose one of {listed(extents, 30)}")
    return experiment, int(extent)


def bands_in(result: xr.DataTree, experiment: str) -> list[str]:
    """Those that are studied apart."""
    group = result[experiment].dataset
    return list(group["band"].values) if "band" in group.dims else []


def choose_band(result: xr.DataTree, experiment: str, band: str | None) -> str:
    bands = bands_in(result, experiment)
    if band and not bands:
        raise InputError(f"band: the result's {experiment} have no bands to choose among")
    found = [name for name in bands if name == band] or [name for name in bands if name.lower() == str(band).lower()]
    if bands and not found:
        raise InputError(f"band: choose one of {listed(bands, 40)}")
    return found[0] if found else ""


def choose_place(
    result: xr.DataTree, size: int | None, lag: int | None, band: str | Sequence[str] | None
) -> tuple[type[Experiment], Place]:
    """The same, with the band. Two bands stand for the pair across them."""
    asked = [] if band is None else [band] if isinstance(band, str) else list(band)
    if len(asked) < 2:
        experiment, extent = choose_extent(result, size, lag)
        return experiment, Place(extent, choose_band(result, experiment.name, next(iter(asked), None)))
    if BandPairs.name not in result.children:
        raise InputError(
            "band: the result has no pairs across bands. Name one band, or run the study with pairs.across"
        )
    pair = {choose_band(result, BandPairs.name, own) for own in asked}
    if len(pair) != 2 or size or lag:
        raise InputError("band: a pair across bands takes two different bands, and no size or lag")
    first, second = sorted(pair, key=bands_in(result, BandPairs.name).index)
    return BandPairs, Place(second, first)


def choose_method(result: xr.DataTree, method: str | type[Method]) -> str:
    """The result's name for a method, which may be given in any case, or by its class."""
    methods = methods_in(result)
    if isinstance(method, type):
        found = [name for name, own in methods.items() if own["method"] == METHODS.name_of(method)]
    else:
        word = str(method).strip().lower()
        found = [name for name in methods if name.lower() == word]
        found = found or [name for name, entry in methods.items() if entry["method"] == word]  # it was renamed
    if len(found) > 1:
        raise InputError(f"method: the result has several of that class. Name one of {listed(found)}")
    if not found:
        raise InputError(f"method: the result has {listed(methods)}, not {getattr(method, '__name__', method)}")
    return found[0]


def _hashes(names: np.ndarray) -> np.ndarray:
    return named(names).hashes("name")


@dataclass(frozen=True)
class StoredFits:
    """One method's fits of one neighbourhood: one for each item or group, or one for all."""

    result: xr.DataTree
    experiment: type[Experiment]
    place: Place
    method: str

    @property
    def group(self) -> str:
        return self.experiment.models_group(self.place.extent, self.method)

    @cached_property
    def _positions(self) -> dict[str, int]:
        group = self.result[self.group].dataset
        labels = {"band": self.place.band, self.experiment.axis: self.place.extent}
        return {dim: group[dim].values.tolist().index(label) for dim, label in labels.items() if dim in group.dims}

    @cached_property
    def variables(self) -> xr.Dataset:
        """They may be too large to have been read."""
        return self.result[self.group].to_dataset().isel(self._positions)

    @cached_property
    def names(self) -> np.ndarray:
        return self.variables["fit"].values

    @property
    def _by_group(self) -> bool:
        return bool(config_in(self.result)["fit"] == "group")

    def lacking(self, name: str | None) -> InputError:
        if self._by_group:
            return InputError(
                f"the result has a fit for each group. Choose `group` among {listed(map(repr, self.names), 40)}"
            )
        return InputError(
            f"the result has a fit for each item, and keeps those of {listed(self.names[:1000])}"
            f"{f', not of {name}' * (name is not None)}. "
            "For any other item, or for new data, run the study with `fit: global`"
        )

    def check_has_groups(self, group: str | None) -> None:
        """Refuse a choice of group where the study did not fit each group by itself."""
        if group is not None and not self._by_group:
            fit = config_in(self.result)["fit"]
            raise InputError(f"group: the result has `fit: {fit}`, and so no fit for {group}. Run it with `fit: group`")

    def row_of(self, name: str | None) -> int:
        """Of an item's fit, or of a group's."""
        if self.names[0] == GLOBAL or (name is None and len(self.names) == 1):
            return 0
        rows = np.flatnonzero(self.names == name)
        row = rows[0] if len(rows) else self.rows_of_items(Columns(1, name=name))[0] if name else -1
        if row < 0:
            raise self.lacking(name)
        return int(row)

    def rows_of_items(self, items: Columns) -> np.ndarray:
        """Of their own fits or their groups'; -1 for any that the study did not have."""
        if not self._by_group:
            return places_in(_hashes(self.names), items.hashes("name"))
        corpus = self.result["corpus"].dataset
        of_groups = places_in(_hashes(self.names), _hashes(corpus["group"].values))
        return np.append(of_groups, -1)[places_in(_hashes(corpus["item"].values), items.hashes("name"))]

    def dimension(self, item: str | None) -> int:
        """Of the vectors, less their redundant columns; 0 where there is no fit."""
        own = self.variables.isel(fit=self.row_of(item))
        return int(own["mean"].count() - np.nansum(own.get("redundant", 0))) if own["chain"].item() else 0

    def arrays(self, item: str | None = None) -> dict[str, np.ndarray]:
        own = stores.load(self.variables.isel(fit=self.row_of(item)), self.group)
        if not own["chain"].item():
            raise NotFittedError(
                f"no {self.method} model could be fitted at {self.experiment.axis} {self.place}; "
                "the report gives the reason"
            )
        return {name: variable.values for name, variable in own.data_vars.items()}

    def _classes(self, chains: Any) -> dict[str, type]:
        METHODS.registered(methods_in(self.result)[self.method]["method"])  # which defines its steps
        classes, unknown = classes_for(chains)
        if unknown:
            module = unknown[0].partition(":")[0]
            raise InputError(
                f"the {self.method} model is made of {listed(unknown)}, and a result never imports what it names. "
                f"Import {module} first, or give `rgdask apply` --using {module}"
            )
        return classes

    def model(self, item: str | None = None) -> Model:
        arrays = self.arrays(item)
        model = model_from(arrays, self._classes([str(arrays["chain"])]))
        assert model
        return model

    def model_with_a_users_parts(self) -> Model | None:
        """Return the first of the fits, if it has steps or a density that are not ours."""
        fitted = np.flatnonzero(self.variables["chain"].values != "")
        if all(map(is_ours, self._classes(set(self.variables["chain"].values)).values())):
            return None
        return self.model(self.names[fitted[0]])

    def reader(self, url: str) -> "FitReader":
        names, classes = list(map(str, self.variables.data_vars)), self._classes(set(self.variables["chain"].values))
        return FitReader(url, self.group, tuple(self._positions.values()), names, classes)


@dataclass(frozen=True)
class FitReader:
    """The same for a task, which reads from the store only the fits that it needs."""

    url: str = field(compare=False)
    group: str
    positions: tuple[int, ...]  # along the axes after `fit`
    names: list[str]  # of the variables
    classes: dict[str, type]

    @property
    def has_components(self) -> bool:
        return any(getattr(cls, "has_components", False) for cls in self.classes.values())

    def models(self, rows: np.ndarray) -> dict[int, Model | None]:
        models = {}
        for run in runs([(row, row + 1) for row in np.unique(rows).tolist()], gap=0):
            start, stop = run[0][0], run[-1][1]
            arrays = {name: stores.read_rows(self.url, f"{self.group}/{name}", start, stop) for name in self.names}
            for row in range(start, stop):
                own = {name: array[(row - start, *self.positions)] for name, array in arrays.items()}
                models[row] = model_from(own, self.classes)
        return models
