"""Choosing among a result's fits, and reading them back."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from rgdask.config.experiments import Experiment, Pairs, Patches
from rgdask.corpus.catalog import runs
from rgdask.errors import InputError, listed
from rgdask.methods import METHODS, Method
from rgdask.methods.model import Model
from rgdask.results.models import classes_for, model_from
from rgdask.results.opening import methods_in
from rgdask.runtime.keys import is_ours, outside_code
from rgdask.storage import stores

GLOBAL = "(global)"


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


def choose_method(result: xr.DataTree, method: str | type[Method]) -> str:
    """The result's name for a method, which may be given in any case, or by its class."""
    methods = methods_in(result)
    if isinstance(method, type):
        found = [name for name, own in methods.items() if own["method"] == METHODS.name_of(method)]
    else:
        found = [name for name in methods if name.lower() == str(method).strip().lower()]
    if len(found) > 1:
        raise InputError(f"method: the result has several of that class. Name one of {listed(found)}")
    if not found:
        raise InputError(f"method: the result has {listed(methods)}, not {getattr(method, '__name__', method)}")
    return found[0]


@dataclass(frozen=True)
class StoredFits:
    """One method's fits at one size or lag: one for each item, or one for all."""

    result: xr.DataTree
    experiment: type[Experiment]
    extent: int
    method: str

    @property
    def group(self) -> str:
        return self.experiment.models_group(self.extent, self.method)

    @cached_property
    def _place(self) -> dict[str, int]:
        axis = self.experiment.axis
        return {axis: self.result[self.group].dataset[axis].values.tolist().index(self.extent)}

    @cached_property
    def variables(self) -> xr.Dataset:
        """They may be too large to have been read."""
        return self.result[self.group].to_dataset().isel(self._place)

    @cached_property
    def names(self) -> np.ndarray:
        return self.variables["fit"].values

    def lacking(self, item: str | None) -> InputError:
        return InputError(
            f"the result has a fit for each item, and keeps those of {listed(self.names[:1000])}"
            f"{f', not of {item}' * (item is not None)}. "
            "For any other item, or for new data, run the study with `fit: global`"
        )

    def _row_of(self, item: str | None) -> int:
        if self.names[0] == GLOBAL or (item is None and len(self.names) == 1):
            return 0
        if not len(rows := np.flatnonzero(self.names == item)):
            raise self.lacking(item)
        return int(rows[0])

    def dimension(self, item: str | None) -> int:
        """Of the vectors, less their redundant columns; 0 where there is no fit."""
        own = self.variables.isel(fit=self._row_of(item))
        return own.sizes["feature"] - int(np.sum(own.get("redundant", 0))) if own["chain"].item() else 0

    def arrays(self, item: str | None = None) -> dict[str, np.ndarray]:
        own = stores.load(self.variables.isel(fit=self._row_of(item)), self.group)
        if not own["chain"].item():
            raise NotFittedError(
                f"no {self.method} model could be fitted at {self.experiment.axis} {self.extent}; "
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

    def outside_code(self) -> list[str]:
        """Of each of the user's own steps."""
        classes = self._classes(set(self.variables["chain"].values))
        return sorted(outside_code(cls) for cls in classes.values() if not is_ours(cls))

    def reader(self, url: str) -> "FitReader":
        names, classes = list(map(str, self.variables.data_vars)), self._classes(set(self.variables["chain"].values))
        return FitReader(url, self.group, tuple(self._place.values()), names, classes)


@dataclass(frozen=True)
class FitReader:
    """The same for a task, which reads from the store only the fits that it needs."""

    url: str = field(compare=False)
    group: str
    place: tuple[int, ...]  # along the axes after `fit`
    names: list[str]  # of the variables
    classes: dict[str, type]

    def models(self, rows: np.ndarray) -> dict[int, Model | None]:
        models = {}
        for run in runs([(row, row + 1) for row in np.unique(rows).tolist()], gap=0):
            start, stop = run[0][0], run[-1][1]
            arrays = {name: stores.read_rows(self.url, f"{self.group}/{name}", start, stop) for name in self.names}
            for row in range(start, stop):
                own = {name: array[(row - start, *self.place)] for name, array in arrays.items()}
                models[row] = model_from(own, self.classes)
        return models
