"""Fitting and measuring each item alone. An item's rows stay valid whatever else is in the corpus."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rgdask.corpus.catalog import first_drawn, keys_of
from rgdask.methods.diagnostics import Diagnosis, Diagnostics
from rgdask.methods.model import Failed, Model
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.fitting import Data, Fit, fit, known
from rgdask.pipeline.measuring import Measuring, see_alone
from rgdask.results.models import arrays_of, classes_for, model_from
from rgdask.runtime.ledger import Index, Ledger
from rgdask.runtime.resumable import Calls, Resumable
from rgdask.runtime.tasks import InMemory, Runner, Task, Total
from rgdask.study.plan import DIAGNOSTICS, Cell, Column, Framing, Study
from rgdask.study.survey import Blocks, Survey

MOST_DIAGNOSED = 32
_TASKS_FOR_A_FURTHER_THREAD = 8

Entries = dict[str, list[tuple[bytes, dict[str, Any]]]]


def own_columns(study: Study) -> dict[Cell, Column]:
    """Under `fit: item` everything, and beside a shared fit the estimates of the quick methods."""
    columns: dict[Cell, Column] = {}
    for plan in study.plans:
        estimates = study.estimates(plan)
        if study.compares_own_fits:
            enough = plan.measures[0].enough if plan.conditions.thinned else lambda d: None
            for cell, column in estimates.items():
                if column.with_own_fits_too:
                    count = enough(column.neighborhood.dimension)
                    columns[cell] = replace(column, thinned=(count, column.seed) if count else None)
        elif study.per_item:
            columns |= estimates | {
                Cell(plan.name, place, name): study.column(neighborhood, method)
                for place, neighborhood in plan.neighborhoods.items()
                for name, method in [*plan.kept_methods.items(), (DIAGNOSTICS, plan.diagnostics)]
                if name != DIAGNOSTICS or place in plan.diagnosed
            }
    return columns


def stage_of_own_fits(study: Study) -> str:
    """Return the name under which progress shows them. Beside a shared fit they are a stage by themselves."""
    return "measure" if study.per_item else "own fits"


def diagnosed_items(survey: Survey) -> dict[str, np.ndarray]:
    """By experiment: a few of the items that have vectors."""
    study, chosen = survey.study, {}
    for plan in study.plans:
        usable = np.flatnonzero(np.any([survey.used(own) > 0 for own in plan.neighborhoods.values()], axis=0))
        most = -(-MOST_DIAGNOSED // len(plan.labels.get("band", [""])))
        names = study.catalog.items.only(["name"]).take(usable)
        chosen[plan.name] = usable[first_drawn(names, most, study.config.seed, "diagnostics")]
    return chosen


class _Work(NamedTuple):
    """What one item lacks."""

    key: bytes
    blocks: Any
    columns: list[Column]
    stored: dict[Column, Model]  # the fits that an earlier run kept


class OwnFits:
    """What the ledger lacks of the items' own fits and their estimates."""

    def __init__(self, survey: Survey, columns: Mapping[Cell, Column], index: Index) -> None:
        self._survey, self._index, self._tiling = survey, index, survey.study.tiling
        count = len(survey.study.catalog.items)
        diagnosed = diagnosed_items(survey) if survey.study.per_item else {}
        self._lacking = {}  # by column, a mask of the items
        for cell, column in columns.items():
            wanted = np.isin(np.arange(count), diagnosed[cell.experiment]) if cell.method == DIAGNOSTICS else True
            self._lacking[column] = ~index.holds(column.key)[:count] & wanted
        self._is_undone = np.any([np.zeros(count, bool), *self._lacking.values()], axis=0)
        self._is_whole = np.diff(self._tiling.first_tiles) == 1
        self._models = [
            column.key for column in self._lacking if not column.measuring and index.holds(column.key).any()
        ]

    def of_whole_items(self, threads: int) -> Calls:
        """Return the calls that each fit and measure a block of items, and that depend on nothing else."""
        first_tiles = self._tiling.first_tiles
        blocks = self._tiling.regrouped(first_tiles[:-1][self._is_undone & self._is_whole])
        # A few added items would fill one block, and leave the other workers idle. No number depends on these blocks.
        parts = -(-_TASKS_FOR_A_FURTHER_THREAD * (threads - 1) // (len(blocks) or 1))
        blocks = [part for block in blocks for part in np.array_split(block, np.clip(parts, 1, len(block)))]
        arguments = (
            (self._survey.block(tiles), *self._lacking_of(np.searchsorted(first_tiles, tiles))) for tiles in blocks
        )
        return Calls(stage_of_own_fits(self._survey.study), _fit_block, len(blocks), arguments)

    def run_tiled_items(self, runner: Resumable) -> None:
        """Fit and measure the items that are too large for one task."""
        survey, tiling = self._survey, self._tiling
        for turn in survey.in_turns(np.flatnonzero(self._is_undone & ~self._is_whole).tolist(), runner):
            blocks = [Blocks(survey, tiling.blocks_of_item(item), pooled=False) for item in turn]
            small, large, tasks = _rows(
                runner, _work(tiling.item_keys[turn], blocks, *self._lacking_of(np.array(turn)))
            )
            self._index.ledger.add(small, large)
            runner.forget(tasks)

    def _lacking_of(self, items: np.ndarray) -> tuple[dict[Column, np.ndarray], Ledger, list[str]]:
        """Return what these items lack, the ledger, and the parts of it that may hold their models."""
        parts = self._index.parts_with(self._models, items[0], items[-1]) if self._models else []
        return {column: mask[items] for column, mask in self._lacking.items()}, self._index.ledger, parts


def _work(
    keys: np.ndarray, blocks: Sequence[Any], lacking: Mapping[Column, np.ndarray], ledger: Ledger, parts: list[str]
) -> list[_Work]:
    work = [_Work(key, blocks[at], [c for c in lacking if lacking[c][at]], {}) for at, key in enumerate(keys)]
    models = {own.key: own for own in lacking if not (own.measuring or isinstance(own.method, Diagnostics))}
    for column, positions, rows in Index(ledger, keys, parts).read(models):
        classes, unknown = classes_for(rows["chain"])
        for row, at in enumerate([] if unknown else positions):
            if model := model_from({name: array[row] for name, array in rows.items()}, classes):
                work[at].stored[models[column]] = model
    return work


def _fit_block(block: Block, lacking: Mapping[Column, np.ndarray], ledger: Ledger, parts: list[str]) -> None:
    small: Entries = defaultdict(list)
    large: Entries = defaultdict(list)
    keys = keys_of(block.tiles)
    # One neighbourhood at a time, since here a pass costs no reading, and samples take memory.
    for neighborhood in dict.fromkeys(column.neighborhood for column, own in lacking.items() if own.any()):
        columns = {column: own for column, own in lacking.items() if column.neighborhood == neighborhood}
        items = [[own] for own in block.each_item(neighborhood)]
        for item in _work(keys, items, columns, ledger, parts):
            if item.columns:
                _rows(InMemory(), [item], small, large)
            item.blocks.clear()  # and with them its positions
    ledger.add(small, large)


def _rows(
    runner: Runner, work: Sequence[_Work], small: Entries | None = None, large: Entries | None = None
) -> tuple[Entries, Entries, list[Task]]:
    """The entries for the ledger, and the tasks that they came from."""
    small, large = defaultdict(list) if small is None else small, defaultdict(list) if large is None else large
    fits: dict[tuple[bytes, Column], Fit] = {}
    given: dict[Fit, Task] = {}
    for item in work:
        framing = Framing(item.columns[0].preprocessing.in_subspace)
        thinning = {column.neighborhood: column.thinned for column in item.columns}
        data = {cut: Data(item.blocks, cut, framing, thinned=thinned) for cut, thinned in thinning.items()}
        fits |= {(item.key, column): (data[column.neighborhood], column.method) for column in item.columns}
        given |= {(data[c.neighborhood], c.method): known(m) for c, m in item.stored.items() if c.neighborhood in data}
    fitted = fit(runner, fits.values(), given)

    wanted: list[tuple[bytes, list[Column], Task]] = []
    for item in work:
        together: dict[Measuring | None, list[Column]] = defaultdict(list)
        for column in item.columns:
            together[column.measuring].append(column)
        wanted += [(item.key, [column], fitted[fits[item.key, column]]) for column in together.pop(None, [])]
        for measuring, columns in together.items():
            models = [fitted[fits[item.key, column]] for column in columns]
            seen = Total("measure", item.blocks, see_alone, measuring, models)
            wanted.append((item.key, columns, Task("measure", Measuring.rows, measuring, seen, models)))

    tasks = [task for _, _, task in wanted]
    for (key, columns, _), result in zip(wanted, runner.results(tasks), strict=True):
        if columns[0].measuring:
            for column, row in zip(columns, result, strict=True):
                small[column.key].append((key, row))
        else:
            large[columns[0].key].append((key, stored_form(isinstance(columns[0].method, Diagnostics), result)))
    return small, large, tasks


def stored_form(is_diagnosis: bool, fitted: Diagnosis | Model | Failed) -> dict[str, Any]:
    if isinstance(fitted, Diagnosis):
        return fitted.summaries
    return {} if is_diagnosis else arrays_of(fitted)
