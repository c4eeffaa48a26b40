"""A config and a corpus, turned into what will be computed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rgdask.config import Config
from rgdask.config.schema import MOST_COMPONENTS, MOST_LAG
from rgdask.corpus.blocks import Layout
from rgdask.corpus.discover import absolute_sources
from rgdask.corpus.items import Catalog
from rgdask.corpus.preprocess import Preprocessing
from rgdask.errors import InputError
from rgdask.signals.gammatone import carrier_zeros
from rgdask.signals.windows import Cut
from rgdask.storage import locations
from rgdask.storage.parts import code_version, digest
from rgdask.transforms.ica import Search
from rgdask.transforms.methods import METHODS, Options, sample_size, uses_ica

MOST_IMAGE_SIDE = 65_536
OWN_FIT_METHODS = ("pca", "rg")
_PAIRS_HELD_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Branch:
    """Patch sizes, or some lags, that share their passes over the data."""

    study: str
    cuts: dict[int, Cut]  # by size or lag
    methods: list[str]  # in the order of METHODS, where neighbours share work
    options: Options
    samples: int | None
    fit_samples: int | None
    neighbors: int
    per_item: bool
    features: list[str] | None
    beside_shared: bool = False  # each item's own fit, only to be compared with a fit that all share

    @property
    def pairs(self) -> bool:
        return self.study == "pairs"

    @property
    def has_errors(self) -> bool:
        return self.per_item and not self.beside_shared

    def fit_sample_size(self, cut: Cut) -> int:
        return sample_size(cut.dimension, self.fit_samples)


@dataclass(frozen=True)
class Study:
    config: Config
    catalog: Catalog  # only what is studied
    preprocessing: Preprocessing
    layout: Layout
    branches: list[Branch]

    @property
    def key(self) -> str:
        """Names the filtered signals: every task's key starts from it."""
        corpus = self.config.corpus
        view = corpus.crop, corpus.segment, corpus.limit, self.config.seed, sorted(self.catalog.unreadable)
        stored = self.catalog.signature, self.catalog.format_version, self.catalog.state
        return digest(code_version(), stored, self.preprocessing, view)

    @property
    def cuts(self) -> list[Cut]:
        return list(dict.fromkeys(cut for branch in self.branches for cut in branch.cuts.values()))

    def columns_of(self, branch: Branch) -> list[int]:
        """Where the branch's cuts are in `cuts`."""
        return [self.cuts.index(cut) for cut in branch.cuts.values()]


def with_absolute_paths(config: Config) -> Config:
    config = config.model_copy(deep=True)
    config.output = locations.absolute(config.output)
    config.model = config.model and locations.absolute(config.model)
    config.corpus.source = absolute_sources(config.corpus.source)
    config.corpus.store = locations.absolute(config.corpus.store or locations.beside(config.output, ".corpus.zarr"))
    return config


def science_of(config: Config) -> dict[str, Any]:
    """The keys that can change a number. The sources are named by their content instead."""
    settings = config.resolved()
    del settings["cluster"], settings["output"], settings["model"]
    del settings["corpus"]["source"], settings["corpus"]["store"]
    return settings


def plan_study(config: Config, whole: Catalog) -> Study:
    config, corpus = config.model_copy(deep=True), config.corpus
    catalog = whole.studied(corpus.crop, corpus.segment, corpus.limit, config.seed)
    _check_limits(catalog)
    preprocessing = Preprocessing.of(config, catalog.rate)
    if corpus.kind == "sounds":
        config.corpus.rate = catalog.rate
        if config.pairs and not config.pairs.lags:
            config.pairs.lags = [lag for lag in carrier_zeros(config.filter.frequency, catalog.rate) if lag <= MOST_LAG]
    branches = _branches(config, catalog, preprocessing)
    return Study(config, catalog, preprocessing, Layout.of(catalog.items, preprocessing), branches)


def _branches(config: Config, catalog: Catalog, preprocessing: Preprocessing) -> list[Branch]:
    methods = [name for name in METHODS if name in config.methods]

    def branch(study: str, extents: list[int], search: Search, samples: int | None, neighbors: int = 0) -> Branch:
        cuts = {extent: preprocessing.cut(extent, study == "pairs") for extent in extents}
        if any(map(uses_ica, methods)):
            search.check(max(cut.dimension for cut in cuts.values()))
        options, fit_samples = (
            Options(config.seed, search),
            config.ica.samples if study == "patches" else None,
        )
        return Branch(
            study,
            cuts,
            methods,
            options,
            samples,
            fit_samples,
            neighbors,
            config.fit == "item",
            catalog.features,
        )

    branches = []
    if patches := config.patches:
        sizes = [catalog.items[0].columns] if catalog.kind == "vectors" else patches.sizes
        search = Search(config.ica.algorithm, config.ica.contrast, config.ica.deflation)
        branches.append(branch("patches", sizes[::-1], search, patches.samples))  # the longest fit starts first
    if (pairs := config.pairs) and pairs.lags:
        groups = -(-len(pairs.lags) // max(1, _PAIRS_HELD_AT_ONCE // pairs.samples))
        for lags in np.array_split(pairs.lags, groups):
            branches.append(branch("pairs", lags.tolist(), Search("radical"), pairs.samples, pairs.neighbors))
    compared = [name for name in methods if name in OWN_FIT_METHODS]
    if config.fit != "item" and compared and (config.model or len(catalog.items) > 1):
        branches += [replace(shared, methods=compared, per_item=True, beside_shared=True) for shared in branches]
    return branches


def _check_limits(catalog: Catalog) -> None:
    if catalog.kind == "vectors" and (columns := catalog.items[0].columns) > MOST_COMPONENTS:
        raise InputError(
            f"corpus.source: the vectors have {columns:,} features, and the limit is {MOST_COMPONENTS:,}. "
            "Rows are samples: transpose the array, or reduce it first"
        )
    for item in catalog.items if catalog.kind == "images" else ():
        if max(item.rows, item.columns) > MOST_IMAGE_SIDE:
            raise InputError(f"{item.name} is over {MOST_IMAGE_SIDE:,} pixels a side, the limit. Set corpus.crop")


def check_fits_items(study: Study) -> None:
    catalog = study.catalog
    shapes = {(item.rows, item.columns) for item in catalog.items}
    rows, columns = max(shapes, key=lambda shape: shape[0] * shape[1])
    for branch in study.branches:
        for extent, cut in branch.cuts.items():
            if not any(rows >= cut.height and columns >= cut.width for rows, columns in shapes):
                largest = f"{rows}×{columns}" if catalog.kind == "images" else f"{rows:,} samples"
                raise InputError(
                    f"{'pairs.lags' if branch.pairs else 'patches.sizes'}: {extent} is larger than every "
                    f"{catalog.kind[:-1]} (the largest has {largest}). Choose smaller ones"
                )
