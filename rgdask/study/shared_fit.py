"""One fit for the whole corpus, measured on every item and on all items together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rgdask.corpus.catalog import keys_of
from rgdask.measures.base import Seen
from rgdask.methods.frame import Frame
from rgdask.methods.model import Model
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.fitting import Data, Fit, fit, known
from rgdask.pipeline.measuring import Fits, Measuring, see_tile
from rgdask.runtime.keys import is_ours
from rgdask.runtime.ledger import Index, Ledger
from rgdask.runtime.resumable import Resumable
from rgdask.runtime.tasks import Task, Total, sum_of
from rgdask.study.plan import DIAGNOSTICS, Cell, Column, Framing, Study
from rgdask.study.survey import Blocks, Survey


def corpus_key(study: Study) -> bytes:
    """Of the ledger's row for all items together."""
    return bytes.fromhex(study.tiling.key)


def fit_corpus(survey: Survey, stored: Mapping[Cell, Model], runner: Resumable) -> dict[Cell, Task]:
    """The models and the diagnostics. An earlier result's `stored` models take the place of fitting."""
    study = survey.study
    blocks = Blocks(survey, range(len(study.tiling.edges) - 1), pooled=True)
    framing = Framing(study.preprocessing.kind.columns_are_variables)
    fits: dict[Cell, Fit] = {}
    given: dict[Fit, Task] = {}
    for plan in study.plans:
        for extent, neighborhood in reversed(plan.neighborhoods.items()):  # the longest fit starts first
            cells = {Cell(plan.name, extent, name): method for name, method in plan.methods.items()}
            # Only our own methods are sure to begin by whitening, which the diagnostics need.
            models = sorted(cells.keys() & stored.keys(), key=lambda cell: (not _whitens(cells[cell]), cell))
            data = Data(blocks, neighborhood, framing, known(Frame.of(stored[models[0]])) if models else None)
            if not models or _whitens(cells[models[0]]):
                cells[Cell(plan.name, extent, DIAGNOSTICS)] = plan.diagnostics
            fits |= {cell: (data, method) for cell, method in cells.items()}
            given |= {fits[cell]: known(stored[cell]) for cell in models}
    fitted = fit(runner, fits.values(), given)
    runner.run(list(given.values()))
    return {cell: fitted[own] for cell, own in fits.items()}


def _whitens(method: Any) -> bool:
    return is_ours(type(method)) and not method.most_axes()


def shared_columns(survey: Survey, models: Mapping[Cell, Task]) -> dict[Cell, Column]:
    return {
        cell: replace(column, shared=(models[cell._replace(measure="")].key, survey.steps))
        for plan in survey.study.plans
        for cell, column in survey.study.estimates(plan).items()
    }


def measure_corpus(
    survey: Survey, columns: Mapping[Cell, Column], models: Mapping[Cell, Task], index: Index, runner: Resumable
) -> None:
    """One pass, for the columns that the ledger lacks. Each item's rows are written by the task that finishes it."""
    tiling, ledger = survey.study.tiling, index.ledger
    lacking: dict[Any, dict[Column, Task]] = defaultdict(dict)
    for cell, column in columns.items():
        if not index.holds(column.key).all():
            lacking[column.measuring][column] = models[cell._replace(measure="")]
    work = [(measuring, list(own), list(own.values())) for measuring, own in lacking.items()]
    if not work:
        return

    shares: dict[int, list[Task]] = {}  # of the pool, by their first block, and then as `work`
    for turn in survey.in_turns(tiling.tiled_items.tolist(), runner):
        seen: list[Total] = []
        for item in turn:
            blocks = Blocks(survey, tiling.blocks_of_item(item), pooled=True)
            totals = [Total("measure", blocks, see_tile, measuring, fits, True) for measuring, _, fits in work]
            key = tiling.item_keys[item]
            seen += totals
            shares[blocks.numbers.start] = [
                Task("measure", _finish_item, total, *own, key, ledger) for total, own in zip(totals, work, strict=True)
            ]
        runner.run([task for item in turn for task in shares[tiling.blocks_of_item(item).start]])
        runner.forget(seen, spare=models.values())
    for numbers in _runs_of_whole_items(survey):
        blocks = Blocks(survey, numbers, pooled=True)
        shares[numbers.start] = [Total("measure", blocks, _measure_items, *own, ledger) for own in work]

    pools = [sum_of("measure", [shares[first][at] for first in sorted(shares)]) for at in range(len(work))]
    key = corpus_key(survey.study)
    pooled = [Task("measure", _finish_pool, pool, *own, key, ledger) for pool, own in zip(pools, work, strict=True)]
    runner.run(pooled)
    runner.forget(pooled, spare=models.values())


def _runs_of_whole_items(survey: Survey) -> list[range]:
    tiling = survey.study.tiling
    tiled = [tiling.blocks_of_item(item) for item in tiling.tiled_items]
    starts, stops = [0, *(own.stop for own in tiled)], [*(own.start for own in tiled), len(tiling.edges) - 1]
    return [range(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]


def _enter(ledger: Ledger, columns: Sequence[Column], keys: Sequence[bytes] | np.ndarray, rows: Sequence[Any]) -> None:
    """`rows` are by item, and then by column."""
    by_column = zip(columns, zip(*rows, strict=True), strict=True)
    ledger.add({column.key: list(zip(keys, own, strict=True)) for column, own in by_column})


def _measure_items(block: Block, measuring: Measuring, columns: list[Column], fits: Fits, ledger: Ledger) -> Seen:
    pool = Seen(0)
    _enter(
        ledger, columns, keys_of(block.tiles), [measuring.rows(own, fits) for own in measuring.see(block, fits, pool)]
    )
    return replace(pool, samples=[pool.sample]) if pool.samples else pool


def _finish_item(
    seen: dict[str, Seen], measuring: Measuring, columns: list[Column], fits: Fits, key: bytes, ledger: Ledger
) -> Seen:
    _enter(ledger, columns, [key], [measuring.rows(seen.pop("item"), fits)])
    return seen["pool"]


def _finish_pool(
    pool: Seen, measuring: Measuring, columns: list[Column], fits: Fits, key: bytes, ledger: Ledger
) -> None:
    _enter(ledger, columns, [key], [measuring.rows(pool, fits)])
