"""The first look at each item: its level, and how many of its vectors are flat, missing or usable."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rgdask.corpus.columns import Columns
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.sampling import Population
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.levels import Level, band_sums, lattice_steps, mean_of, raw_sums, sums_of_tile
from rgdask.pipeline.preprocessing import Preprocessing, Raw
from rgdask.pipeline.stacks import corners
from rgdask.pipeline.tiles import Tile, is_whole, keys_of_tiles, read
from rgdask.runtime.keys import Keyed, key_of
from rgdask.runtime.ledger import Index, Ledger
from rgdask.runtime.resumable import Resumable
from rgdask.runtime.tasks import Total
from rgdask.signals import srgb
from rgdask.signals.levels import extremes
from rgdask.signals.markers import check_for_markers
from rgdask.study.plan import Study

LEVEL_SUMS = ["live", "total", "varies", "responses", "response", "power"]
_FEWEST_BLOCKS_AT_ONCE = 256


@dataclass(frozen=True)
class SurveyColumns:
    """The keys under which a survey's rows, one for each tile, are in the ledger."""

    sums: str
    steps: str
    counts: dict[Neighborhood, str]

    @classmethod
    def of(cls, preprocessing: Preprocessing, neighborhoods: Sequence[Neighborhood]) -> "SurveyColumns":
        counts = {own: key_of(corners, preprocessing, own) for own in neighborhoods}
        return cls(key_of(_facts, preprocessing), key_of(lattice_steps, preprocessing), counts)

    @property
    def all(self) -> list[str]:
        return [self.sums, self.steps, *self.counts.values()]


def _facts(tile: Tile, raw: Raw, floors: np.ndarray) -> dict[str, Any]:
    """Return what the report says of each item of a stack. `floors` are in the units of the raw values."""
    values, missing, dead = (own[:, :, tile.own] for own in (raw.values, raw.missing, raw.dead))
    floored = (values < floors[:, None, None]) & ~dead if floors.any() else np.zeros_like(dead)
    return {
        "values": np.full(len(floors), values[:, 0].size),
        "missing": _counts(missing.swapaxes(0, 1)),
        "floored": _counts(floored.swapaxes(0, 1)),
        "content": [_digest(item) for item in values.swapaxes(0, 1)],
        "extremes": [extremes(own) for own in values.swapaxes(0, 1)],
    }


def _digest(values: np.ndarray) -> int:
    """Return 63 bits that only copies share. Those of an item's tiles are added up."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(values).data).digest()[:8]) >> 1


def _counts(masks: np.ndarray) -> list[int]:
    return [int(np.count_nonzero(own)) for own in masks]  # which is several times as quick without an axis


def _survey_block(
    table: Columns,
    preprocessing: Preprocessing,
    mean: np.ndarray | None,
    columns: SurveyColumns,
    ledger: Ledger,
    features: list[str] | None,
) -> None:
    """`mean` is that of a tiled item, where it is needed."""
    stacks: dict[str, list[dict[str, Any]]] = {column: [] for column in columns.all}
    rows_of_tables = []
    for (tile, *_), raw in read(table, preprocessing):
        if preprocessing.kind.columns_are_variables and preprocessing.kind.missing is None:
            live = np.where(raw.dead, np.nan, raw.values) if raw.dead.any() else raw.values
            rows_of_tables.append(live.reshape(-1, live.shape[-1]))
        sums = raw_sums(tile, raw, preprocessing)
        means = mean_of(sums) if mean is None else mean
        bands = preprocessing.respond(raw, means)
        floors = preprocessing.kind.log_floor() * means
        facts = _facts(tile, raw, srgb.to_codes(floors) if preprocessing.kind.undoes_srgb else floors)
        stacks[columns.sums].append(sums | band_sums(tile, bands) | facts)
        stacks[columns.steps].append({"steps": lattice_steps(raw, preprocessing)})
        for neighborhood, column in columns.counts.items():
            usable, defined = (_counts(corners(tile, own, neighborhood)) for own in (bands.dead, bands.undefined))
            stacks[column].append({"usable": usable, "defined": defined})
    if rows_of_tables:
        check_for_markers(np.concatenate(rows_of_tables), features, table["file"].tolist())
    joined = {
        column: {name: np.concatenate([stack[name] for stack in own]) for name in own[0]}
        for column, own in stacks.items()
    }
    ledger.add_rows(keys_of_tiles(table), joined)


def surveyed(study: Study, runner: Resumable, only_tiled: bool = False) -> "Survey":
    """With `only_tiled`, just enough to filter with: whole items need no survey for that."""
    tiling, preprocessing = study.tiling, study.preprocessing
    columns = SurveyColumns.of(preprocessing, [] if only_tiled else study.neighborhoods)
    index = Index(Ledger(runner.checkpoints, "survey"), tiling.tile_keys)
    lacking = ~np.all([index.holds(column) for column in columns.all], axis=0)
    blocks = tiling.regrouped(np.flatnonzero(lacking & ~(only_tiled & is_whole(tiling.tiles))))

    # The floor is a share of the whole image's mean.
    tiled = [
        item
        for item in tiling.tiled_items
        if preprocessing.kind.log_floor() and lacking[tiling.tiles_of_item(item)].any()
    ]
    parts = ([tiling.tiles.take(tiling.tiles_of_block(at)) for at in tiling.blocks_of_item(item)] for item in tiled)
    totals = [Total("survey", _Tiles(own), sums_of_tile, preprocessing) for own in parts]
    means = dict(zip(tiled, map(mean_of, runner.results(totals)), strict=True))

    features = study.catalog.features
    arguments = (
        (tiling.tiles.take(tiles), preprocessing, means.get(tiling.item_at(tiles[0])), columns, index.ledger, features)
        for tiles in blocks
    )
    runner.each("survey", _survey_block, len(blocks), arguments)
    index.refresh()
    runner.used |= set(index.parts_with(columns.all))
    return Survey.of(study, columns, index, complete=not only_tiled)


class _Tiles(list[Columns], Keyed):
    @cached_property
    def key(self) -> str:
        return key_of([keys_of_tiles(tiles) for tiles in self])


@dataclass(frozen=True)
class Survey:
    """What the blocks of a study cannot know by themselves."""

    study: Study
    columns: SurveyColumns
    index: Index
    usable: dict[Neighborhood, np.ndarray]  # by tile
    levels: dict[int, Level]  # of the tiled items
    steps_of_item: dict[int, np.ndarray]  # of the same
    steps: np.ndarray  # of the quantisation in the whole corpus, by variable

    @classmethod
    def of(cls, study: Study, columns: SurveyColumns, index: Index, complete: bool) -> "Survey":
        tiling = study.tiling
        rows = index.collect([columns.sums, *columns.counts.values()], complete, [*LEVEL_SUMS, "usable", "content"])
        sums = {name: tiling.by_item(values) for name, values in rows[columns.sums].items()}
        levels = {
            item: Level.of({name: sums[name][[item]] for name in LEVEL_SUMS}, study.preprocessing)
            for item in tiling.tiled_items.tolist()
        }
        varies = np.repeat(sums.get("varies", 0) > 0, np.diff(tiling.first_tiles)) if complete else False
        usable = {own: rows.pop(column)["usable"] * varies for own, column in columns.counts.items()}
        steps, steps_of_item = np.full(1, np.inf), dict.fromkeys(levels, np.full(1, np.inf))
        for _, tiles, own in index.read([columns.steps]):
            steps = np.minimum(steps, own["steps"].min(axis=0))
            if (item := tiling.item_at(tiles[0])) in levels:
                steps_of_item[item] = np.minimum(steps_of_item[item], own["steps"][0])
        if complete:  # silence and blank frames are equal without being copies
            study = study.knowing_copies(np.where(sums["varies"] > 0, sums["content"], 0))
        return cls(study, columns, index, usable, levels, steps_of_item, steps)

    def only(self, items: np.ndarray) -> "Survey":
        """As if the corpus had no other items than those at these positions."""
        study = self.study
        if len(items) == len(study.catalog.items):
            return self
        tiling, tiles = study.tiling.only(items), study.tiling.tiles_of_items(items)
        tiled = {at: int(items[at]) for at in tiling.tiled_items.tolist()}
        return replace(
            self,
            study=replace(study, catalog=replace(study.catalog, items=tiling.items), tiling=tiling),
            usable={own: counts[tiles] for own, counts in self.usable.items()},
            levels={at: self.levels[item] for at, item in tiled.items()},
            steps_of_item={at: self.steps_of_item[item] for at, item in tiled.items()},
        )

    def used(self, neighborhood: Neighborhood) -> np.ndarray:
        """By item."""
        usable = self.study.tiling.by_item(self.usable[neighborhood])
        return np.minimum(usable, neighborhood.most or usable)

    @cached_property
    def _corpus(self) -> dict[Neighborhood, tuple[np.ndarray, int, int]]:
        """For each block the vectors of the items before its first; then all that are used, and all that are usable."""
        tiling = self.study.tiling
        firsts = np.searchsorted(tiling.first_tiles, tiling.edges[:-1], "right") - 1
        ends = ((own, np.append(0, np.cumsum(self.used(own)))) for own in self.usable)
        return {own: (end[firsts], int(end[-1]), int(self.usable[own].sum())) for own, end in ends}

    def block(self, tiles: np.ndarray | slice) -> Block:
        """Of one tile, or of whole items that are each fitted alone."""
        study, first = self.study, tiles.start if isinstance(tiles, slice) else tiles[0]
        block = Block(study.tiling.tiles.take(tiles), study.preprocessing, study.config.seed)
        if (item := study.tiling.item_at(first)) not in self.levels:
            return block
        name, own = study.tiling.items["name"][item], study.tiling.tiles_of_item(item)
        in_item = {
            neighborhood: Population(name, int(usable[own].sum()), int(usable[own.start : first].sum()))
            for neighborhood, usable in self.usable.items()
        }
        return replace(block, level=self.levels[item], steps=self.steps_of_item[item], in_item=in_item)

    def pooled_block(self, at: int) -> Block:
        in_corpus = {
            neighborhood: Population("", used, int(before[at]), usable)
            for neighborhood, (before, used, usable) in self._corpus.items()
        }
        return replace(self.block(self.study.tiling.tiles_of_block(at)), steps=self.steps, in_corpus=in_corpus)

    def in_turns(self, items: Sequence[int], runner: Resumable) -> Iterator[list[int]]:
        """Tiled items, enough at a time to keep the workers busy, since their sums take room until they are used."""
        turn, blocks = list[int](), 0
        for item in items:
            turn.append(item)
            blocks += len(self.study.tiling.blocks_of_item(item))
            if blocks >= max(_FEWEST_BLOCKS_AT_ONCE, 8 * runner.executor.threads()) or item == items[-1]:
                yield turn
                turn, blocks = [], 0


@dataclass(frozen=True, eq=False)
class Blocks(Keyed):
    """Some of a study's blocks, each made when it is needed. The survey follows from what the key holds."""

    survey: Survey
    numbers: range
    pooled: bool

    @cached_property
    def key(self) -> str:
        study = self.survey.study
        tiles = study.tiling.tile_keys[study.tiling.edges[self.numbers.start] : study.tiling.edges[self.numbers.stop]]
        return key_of(
            study.preprocessing, study.config.seed, tiles, self.pooled and (study.tiling.key, self.survey.steps)
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, at: int) -> Block:
        if self.pooled:
            return self.survey.pooled_block(self.numbers[at])
        return self.survey.block(self.survey.study.tiling.tiles_of_block(self.numbers[at]))
