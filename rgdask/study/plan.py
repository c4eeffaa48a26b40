"""A config and a corpus, turned into what will be computed."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rgdask.config import Config
from rgdask.config.experiments import Experiment, Place
from rgdask.corpus.catalog import Catalog, Item, groups_of
from rgdask.corpus.columns import Columns
from rgdask.corpus.discover import absolute_sources
from rgdask.corpus.metadata import content_of, with_metadata
from rgdask.corpus.resolve import chosen
from rgdask.corpus.splitting import with_split
from rgdask.corpus.units import with_copies_merged, with_units
from rgdask.errors import InputError
from rgdask.measures.base import Conditions, Measure
from rgdask.measures.likelihood import LogLikelihood
from rgdask.methods import METHODS, Method
from rgdask.methods.diagnostics import Diagnostics
from rgdask.methods.frame import Frame, fit_frame
from rgdask.methods.ica import ICA
from rgdask.methods.rg import RG
from rgdask.neighborhoods.moments import Moments
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.numerics import evenly
from rgdask.pipeline.bands import relatives_of
from rgdask.pipeline.measuring import Measuring
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.pipeline.tiles import Tiling
from rgdask.results.models import GLOBAL
from rgdask.runtime.keys import key_of
from rgdask.runtime.ledger import filler
from rgdask.storage import locations
from rgdask.storage.digests import digest

VECTORS_PER_COMPONENT = 100
# So that a study which finished before there were these keys still counts as finished.
LEFT_OUT_AT_DEFAULT: dict[str, dict[str, object]] = {
    "corpus": {
        **dict.fromkeys(["columns", "dims", "missing", "metadata", "group_by", "test", "unit"]),
        **{"channels": "mix", "linear": False, "surrogate": "none"},
    },
    "ica": {"passes": 0},
    "patches": {"bands": "each"},
    "pairs": {"direction": "row", "across": False},
}
_MOST_DIAGNOSED_PAIRS = 4
DIAGNOSTICS = "(diagnostics)"  # in place of a method's name


@dataclass(frozen=True)
class Plan:
    """Of one experiment."""

    experiment: Experiment
    neighborhoods: dict[Place, Neighborhood]
    methods: dict[str, Method]  # by name, in the result's order
    measures: list[Measure]
    conditions: Conditions
    diagnostics: Diagnostics
    diagnosed: list[Place]  # where the diagnostics are taken

    @property
    def name(self) -> str:
        return self.experiment.name

    @cached_property
    def labels(self) -> dict[str, list[Any]]:
        """Of the result's dimensions between `item` and `transform`."""
        extents, bands = (list(dict.fromkeys(own)) for own in zip(*self.neighborhoods, strict=True))
        if self.experiment.is_across:
            bands = extents = [*bands, extents[-1]]
        return ({"band": bands} if len(bands) > 1 else {}) | {self.experiment.axis: extents}

    def arranged(self, by_place: np.ndarray, nothing: object = None, mirrored: bool = True) -> np.ndarray:
        """An array whose second axis is the neighbourhoods, along those dimensions instead."""
        numbers, axis = {place: at for at, place in enumerate(self.neighborhoods)}, self.experiment.axis
        if mirrored and self.experiment.is_across:
            numbers |= {Place(band, other): at for (other, band), at in numbers.items()}
        grid = np.array(
            [[numbers.get(Place(e, b), -1) for e in self.labels[axis]] for b in self.labels.get("band", [""])]
        )
        grid = grid.reshape([len(own) for own in self.labels.values()])
        values = by_place[:, grid]
        values[:, grid < 0] = filler(values.dtype) if nothing is None else nothing
        return values

    @cached_property
    def roles(self) -> dict[str, str]:
        """The labels of the methods that gains and findings speak of, by their role: raw, pca, ica or rg."""
        return roles_among(self.methods)

    @property
    def methods_in_turn(self) -> dict[str, Method]:
        """In the order of `METHODS`, where neighbours share work."""
        places = {cls: at for at, cls in enumerate(METHODS.ours.values())}
        return dict(sorted(self.methods.items(), key=lambda named: places.get(type(named[1]), -1)))

    @property
    def kept_methods(self) -> dict[str, Method]:
        """Those whose models are stored."""
        return {name: method for name, method in self.methods.items() if name not in self.experiment.baseline()}


def roles_among(methods: dict[str, Method]) -> dict[str, str]:
    """Return the label of the method that plays each role.

    A role goes to the method of that name, or else to the first that declares it and keeps every component.
    """
    roles: dict[str, str] = {}
    for label, method in methods.items():
        if label == method.role:
            roles[label] = label
        elif method.role and not method.most_axes():
            roles.setdefault(method.role, label)
    return roles


class Cell(NamedTuple):
    """A place in the result, for every item."""

    experiment: str
    place: Place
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
    shared: object = (
        None  # what it depends on beside the item: models, whose they are, and the corpus's quantisation steps
    )
    thinned: tuple[int, int] | None = None  # as in `Data`, for an item's own fit

    @cached_property
    def key(self) -> str:
        return key_of(self)

    @property
    def with_own_fits_too(self) -> bool:
        return self.method.fitted_per_item_too and bool(self.measuring and self.measuring.measure.with_own_fits_too)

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

    @cached_property
    def shared_fits(self) -> dict[str, np.ndarray]:
        """By name, the positions of the items that each is for."""
        items = self.catalog.items
        if self.config.fit != "group":
            return {} if self.per_item else {GLOBAL: np.arange(len(items))}
        labels, groups = np.unique(groups_of(items), return_inverse=True)
        members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
        return dict(zip(labels.tolist(), members, strict=True))

    @property
    def held_out(self) -> np.ndarray:
        items = self.catalog.items
        return items["held_out"] if "held_out" in items else np.zeros(len(items), bool)

    @property
    def compares_own_fits(self) -> bool:
        """Whether some methods are fitted to each item, beside a fit that all share."""
        return not self.per_item and bool(self.config.model or len(self.catalog.items) > 1)

    @property
    def neighborhoods(self) -> list[Neighborhood]:
        return list(dict.fromkeys(own for plan in self.plans for own in plan.neighborhoods.values()))

    def knowing_copies(self, contents: np.ndarray) -> "Study":
        """Return this study with items of equal `contents` in one unit, and on one side of the held-out split."""
        corpus = self.config.corpus
        if (merged := with_copies_merged(self.catalog, corpus, contents)) is self.catalog:
            return self
        catalog = with_split(merged, corpus, self.config.seed)
        return replace(self, catalog=catalog, tiling=replace(self.tiling, items=catalog.items))

    def column(self, neighborhood: Neighborhood, method: Method, measuring: Measuring | None = None) -> Column:
        return Column(self.preprocessing, self.config.seed, neighborhood, method, measuring)

    def estimates(self, plan: Plan) -> dict[Cell, Column]:
        """Those of one neighbourhood and one measure share their `Measuring`."""
        columns = {}
        for (place, neighborhood), measure in product(plan.neighborhoods.items(), plan.measures):
            measuring = Measuring(neighborhood, measure, self._conditions(plan, neighborhood))
            for name, method in plan.methods_in_turn.items():
                columns[Cell(plan.name, place, name, measure.name)] = self.column(neighborhood, method, measuring)
        return columns

    def _conditions(self, plan: Plan, neighborhood: Neighborhood) -> Conditions:
        """A vector stands for all the positions in its step, and is worth as little as its narrowest band makes it."""
        if self.preprocessing.kind.columns_are_variables:
            names = self.catalog.features
            return replace(plan.conditions, features=names and [names[column] for column in neighborhood.taps[2]])
        share = min(self.preprocessing.bands[at].independent_share for at in neighborhood.bands)
        return replace(plan.conditions, independent_share=share * neighborhood.row_step * neighborhood.column_step)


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
    metadata, model = (own and locations.absolute(own) for own in (corpus.metadata, config.model))
    corpus = corpus.changed(source=absolute_sources(corpus.source), store=store, metadata=metadata)
    return config.changed(
        output=output, model=model, corpus=corpus, points=tuple(map(with_absolute_paths, config.points))
    )


def science_of(config: Config) -> dict[str, Any]:
    """All that can change a number, but code. The sources are named by their content instead."""
    settings = config.resolved()
    del settings["cluster"], settings["output"], settings["model"]
    del settings["corpus"]["source"], settings["corpus"]["store"]
    if config.corpus.metadata:
        settings["corpus"]["metadata"] = digest(content_of(config.corpus.metadata))
    if not settings["sweep"]:
        del settings["sweep"]
    for section, defaults in LEFT_OUT_AT_DEFAULT.items():
        for key in [key for key, own in (settings[section] or {}).items() if (key, own) in defaults.items()]:
            del settings[section][key]
    return settings


def plan_study(config: Config, whole: Catalog, names: Columns | None = None) -> Study:
    """`names` are the items of an earlier study, in place of those that `corpus.limit` draws."""
    kind = config.corpus.kind.at_rate(int(whole.items["rate"][0]))
    catalog = with_metadata(chosen(whole, config.corpus, config.seed, names), config.corpus)
    catalog = with_split(with_units(catalog, whole, config.corpus), config.corpus, config.seed)
    kind.check_limits(catalog.items)
    channels = None if kind.columns_are_variables else catalog.features
    preprocessing = Preprocessing(kind, config.filter, tuple(channels or [""]))
    if preprocessing.is_surrogate:  # and only then, so that studies with other seeds share their survey
        preprocessing = replace(preprocessing, surrogate_seed=config.seed)
    pairs = config.pairs and config.pairs.with_lags(preprocessing)
    config = config.changed(corpus=config.corpus.changed(kind=kind), pairs=pairs)
    plans = [_plan(config, experiment, catalog, preprocessing) for experiment in config.experiments]
    plans = [plan for plan in plans if plan.neighborhoods]
    if (height := max(own.height for plan in plans for own in plan.neighborhoods.values())) > kind.longest_reach:
        preprocessing = replace(preprocessing, reach=2 ** (height - 1).bit_length())  # so that few changes move tiles
    return Study(config, catalog, preprocessing, Tiling.of(catalog.items, preprocessing), plans)


def _plan(config: Config, experiment: Experiment, catalog: Catalog, preprocessing: Preprocessing) -> Plan:
    kind, filtered = preprocessing.kind, preprocessing.filter.filters
    neighborhoods, methods = experiment.neighborhoods(preprocessing, catalog), config.methods_of(experiment)
    for method, d in product(methods.values(), {own.dimension for own in neighborhoods.values()}):
        method.check(d)
    conditions = Conditions(
        seed=config.seed,
        filtered=filtered,
        rows_may_be_slow=(kind.may_be_slow or kind.columns_are_variables) and not filtered,
        columns_are_series=kind.columns_are_variables,
        flat_kept=kind.flat == "keep",
        with_errors=config.fit == "item",
        thinned=filtered and experiment.samples == "auto",
    )
    ica = methods.get(roles_among(methods).get("ica", ""))
    diagnostics = Diagnostics(
        rg=config.completed(RG(), experiment),
        ica=ica if isinstance(ica, ICA) and not (ica.n_components or experiment.is_pair) else None,
        joint=experiment.is_pair,
        pooled=config.fit != "item",
    )
    main, *further = experiment.all_measures()
    measures = [main]
    if config.corpus.test or config.model:  # a likelihood needs data that the fit has not seen
        measures.append(LogLikelihood())
    measures += further
    diagnostics = config.completed(diagnostics, experiment)
    diagnosed = _telling_pairs(list(neighborhoods), preprocessing) if experiment.is_across else list(neighborhoods)
    return Plan(
        experiment, neighborhoods, experiment.baseline() | methods, measures, conditions, diagnostics, diagnosed
    )


def _telling_pairs(places: list[Place], preprocessing: Preprocessing) -> list[Place]:
    """Choose a few pairs across bands to draw: one band with its relatives, or else the first pairs of columns."""
    bands = preprocessing.bands
    shown = len(bands) // 2 if "frequency" in bands[0].coordinates else 0
    pairs = [{bands[shown].name, bands[at].name} for at in relatives_of(shown, [band.coordinates for band in bands])]
    related = [place for place in places if set(place) in pairs] or places[:_MOST_DIAGNOSED_PAIRS]
    return [related[at] for at in evenly(len(related), _MOST_DIAGNOSED_PAIRS)]


def check_fits_items(study: Study) -> None:
    items, kind = study.catalog.items, study.preprocessing.kind
    for plan in study.plans:
        shapes: dict[Any, tuple[int, int]] = {}  # in the finest band, since a coarse one may well have no room
        for place, own in plan.neighborhoods.items():
            shapes.setdefault(place.extent, (own.height, own.width))
        for extent, (height, width) in shapes.items():
            if not ((items["rows"] >= height) & (items["columns"] >= width)).any():
                largest = next(items.take(np.argmax(items["rows"] * items["columns"], keepdims=True)).rows(Item))
                raise InputError(
                    f"{plan.experiment.key}: {extent} is larger than every {kind.noun} "
                    f"(the largest has {kind.shape_label(largest)}). Choose smaller ones"
                )
