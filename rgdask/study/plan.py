"""A config and a corpus, turned into what will be computed."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rgdask.config import Config
from rgdask.config.experiments import Experiment
from rgdask.corpus.catalog import Catalog, Item
from rgdask.corpus.columns import Columns
from rgdask.corpus.discover import absolute_sources
from rgdask.corpus.resolve import chosen
from rgdask.errors import InputError
from rgdask.measures.base import Conditions, Measure
from rgdask.methods import METHODS, Method
from rgdask.methods.diagnostics import Diagnostics
from rgdask.methods.frame import Frame, fit_frame
from rgdask.methods.ica import ICA
from rgdask.methods.rg import RG
from rgdask.neighborhoods.moments import Moments
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.pipeline.measuring import Measuring
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.pipeline.tiles import Tiling
from rgdask.runtime.keys import key_of, outside_code
from rgdask.storage import locations

VECTORS_PER_COMPONENT = 100
DIAGNOSTICS = "(diagnostics)"  # in place of a method's name


@dataclass(frozen=True)
class Plan:
    """Of one experiment."""

    experiment: Experiment
    neighborhoods: dict[int, Neighborhood]  # by size or lag
    methods: dict[str, Method]  # by name, in the result's order
    measures: list[Measure]
    conditions: Conditions
    diagnostics: Diagnostics

    @property
    def name(self) -> str:
        return self.experiment.name

    @property
    def methods_in_turn(self) -> dict[str, Method]:
        """In the order of `METHODS`, where neighbours share work."""
        places = {cls: at for at, cls in enumerate(METHODS.ours.values())}
        return dict(sorted(self.methods.items(), key=lambda named: places.get(type(named[1]), -1)))

    @property
    def kept_methods(self) -> dict[str, Method]:
        """Those whose models are stored."""
        return {name: method for name, method in self.methods.items() if name not in self.experiment.baseline()}


class Cell(NamedTuple):
    """A place in the result, for every item."""

    experiment: str
    extent: int
    method: str
    measure: str = ""  # none for the model itself


@dataclass(frozen=True, eq=False)
class Column:
    """What is computed for a cell, item by item. Its key names it in the ledger."""

    preprocessing: Preprocessing
    seed: int
    neighborhood: Neighborhood
    method: Method
    measuring: Measuring | None = None
    shared: object = None  # what it depends on beside the item: a model, and the corpus's quantisation steps

    @cached_property
    def key(self) -> str:
        return key_of(self)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and self.key == other.key


@dataclass(frozen=True)
class Study:
    config: Config
    catalog: Catalog  # only what is studied
    preprocessing: Preprocessing
    tiling: Tiling
    plans: list[Plan]

    @property
    def per_item(self) -> bool:
        return self.config.fit == "item"

    @property
    def compares_own_fits(self) -> bool:
        """Whether some methods are fitted to each item, beside a fit that all share."""
        return not self.per_item and bool(self.config.model or len(self.catalog.items) > 1)

    @property
    def neighborhoods(self) -> list[Neighborhood]:
        return list(dict.fromkeys(own for plan in self.plans for own in plan.neighborhoods.values()))

    def column(self, neighborhood: Neighborhood, method: Method, measuring: Measuring | None = None) -> Column:
        return Column(self.preprocessing, self.config.seed, neighborhood, method, measuring)

    def estimates(self, plan: Plan) -> dict[Cell, Column]:
        """Those of one size or lag and one measure share their `Measuring`."""
        columns = {}
        for (extent, neighborhood), measure in product(plan.neighborhoods.items(), plan.measures):
            measuring = Measuring(neighborhood, measure, plan.conditions)
            for name, method in plan.methods_in_turn.items():
                columns[Cell(plan.name, extent, name, measure.name)] = self.column(neighborhood, method, measuring)
        return columns


@dataclass(frozen=True)
class Framing:
    """What a study asks of the moments before it fits anything to them."""

    in_subspace: bool

    def __call__(self, moments: Moments, keep: int | None) -> Frame:
        if moments.count < (needed := VECTORS_PER_COMPONENT * len(moments.mean)):
            raise InputError(f"too few vectors to fit: {needed:,} are needed")
        frame = fit_frame(moments, keep)
        # A filter's weakest directions fade without a gap, so what is left would depend on the rounding.
        if frame.redundant and not self.in_subspace:
            raise InputError("singular covariance: the filter leaves fewer dimensions than this size has")
        return frame


def with_absolute_paths(config: Config) -> Config:
    output, corpus = locations.absolute(config.output), config.corpus
    store = locations.absolute(corpus.store or locations.beside(output, ".corpus.zarr"))
    corpus = corpus.changed(source=absolute_sources(corpus.source), store=store)
    return config.changed(output=output, model=config.model and locations.absolute(config.model), corpus=corpus)


def science_of(config: Config) -> dict[str, Any]:
    """All that can change a number, but our own code. The sources are named by their content instead."""
    settings = config.resolved()
    del settings["cluster"], settings["output"], settings["model"]
    del settings["corpus"]["source"], settings["corpus"]["store"]
    return settings | ({"code": outside_code(*outside)} if (outside := config.outside) else {})


def plan_study(config: Config, whole: Catalog, names: Columns | None = None) -> Study:
    """`names` are the items of an earlier study, in place of those that `corpus.limit` draws."""
    kind = config.corpus.kind.at_rate(int(whole.items["rate"][0]))
    items = chosen(whole.items, config.corpus, config.seed, names)
    kind.check_limits(items)
    preprocessing = Preprocessing(kind, config.filter)
    pairs = config.pairs and config.pairs.with_lags(preprocessing)
    config = config.changed(corpus=config.corpus.changed(kind=kind), pairs=pairs)
    catalog = replace(whole, items=items)
    plans = [_plan(config, experiment, catalog, preprocessing) for experiment in config.experiments]
    return Study(config, catalog, preprocessing, Tiling.of(items, preprocessing), [p for p in plans if p.neighborhoods])


def _plan(config: Config, experiment: Experiment, catalog: Catalog, preprocessing: Preprocessing) -> Plan:
    kind, filtered = preprocessing.kind, preprocessing.filter.filters
    neighborhoods, methods = experiment.neighborhoods(preprocessing, catalog.items), config.methods_of(experiment)
    for method in methods.values():
        for neighborhood in neighborhoods.values():
            method.check(neighborhood.dimension)
    conditions = Conditions(
        seed=config.seed,
        filtered=filtered,
        independent_share=preprocessing.independent_share,
        rows_may_be_slow=kind.may_be_slow and not filtered,
        columns_are_series=kind.columns_are_variables,
        flat_kept=kind.flat == "keep",
        features=catalog.features,
        with_errors=config.fit == "item",
    )
    ica = methods.get("ica")
    diagnostics = Diagnostics(
        rg=config.completed(RG(), experiment),
        ica=ica if isinstance(ica, ICA) and not (ica.n_components or experiment.is_pair) else None,
        joint=experiment.is_pair,
        pooled=config.fit != "item",
    )
    methods, diagnostics = experiment.baseline() | methods, config.completed(diagnostics, experiment)
    return Plan(experiment, neighborhoods, methods, experiment.all_measures(), conditions, diagnostics)


def check_fits_items(study: Study) -> None:
    items, kind = study.catalog.items, study.preprocessing.kind
    for plan in study.plans:
        for extent, own in plan.neighborhoods.items():
            if not ((items["rows"] >= own.height) & (items["columns"] >= own.width)).any():
                largest = next(items.take(np.argmax(items["rows"] * items["columns"], keepdims=True)).rows(Item))
                raise InputError(
                    f"{plan.experiment.key}: {extent} is larger than every {kind.noun} "
                    f"(the largest has {kind.shape_label(largest)}). Choose smaller ones"
                )
