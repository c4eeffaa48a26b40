"""One fit for the whole corpus or for each group, measured on every item and on all items together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from rgdask.corpus.catalog import keys_of
from rgdask.measures.base import Seen
from rgdask.methods.frame import Frame
from rgdask.methods.model import Model
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.fitting import Data, Fit, fit, known
from rgdask.pipeline.measuring import Fits, Measuring, see_tile
from rgdask.results.models import GLOBAL
from rgdask.runtime.keys import is_ours, key_of
from rgdask.runtime.ledger import Index, Ledger
from rgdask.runtime.resumable import Resumable
from rgdask.runtime.tasks import Task, Total, sum_of
from rgdask.study.plan import DIAGNOSTICS, Cell, Column, Framing, Study
from rgdask.study.survey import Blocks, Survey

_Work = tuple[Measuring, list[Column], list[Task]]  # with each column's model


def corpus_key(study: Study) -> bytes:
    """Of the ledger's row for all items together."""
    return bytes.fromhex(study.tiling.key)


def fit_shared(survey: Survey, stored: Mapping[Cell, Model], runner: Resumable) -> dict[str, dict[Cell, Task]]:
    """Each fit's models and diagnostics. An earlier result's `stored` models take the place of fitting."""
    study, framing = survey.study, Framing(survey.study.preprocessing.in_subspace)
    fits: dict[str, dict[Cell, Fit]] = defaultdict(dict)
    given: dict[Fit, Task] = {}
    for name, items in study.shared_fits.items():
        fitted_on = survey.only(items[~study.held_out[items]])
        blocks = Blocks(fitted_on, range(len(fitted_on.study.tiling.edges) - 1), pooled=True)
        for plan in study.plans:
            for place, neighborhood in reversed(plan.neighborhoods.items()):  # the longest fit starts first
                cells = {Cell(plan.name, place, name): method for name, method in plan.methods.items()}
                # Only our own methods are sure to begin by whitening, which the diagnostics need.
                models = sorted((cell for cell in cells if cell in stored), key=lambda cell: not _whitens(cells[cell]))
                data = Data(blocks, neighborhood, framing, known(Frame.of(stored[models[0]])) if models else None)
                if place in plan.diagnosed and (not models or _whitens(cells[models[0]])):
                    cells[Cell(plan.name, place, DIAGNOSTICS)] = plan.diagnostics
                fits[name] |= {cell: (data, method) for cell, method in cells.items()}
                given |= {fits[name][cell]: known(stored[cell]) for cell in models}
    fitted = fit(runner, [own for cells in fits.values() for own in cells.values()], given)
    runner.run(list(given.values()))
    return {name: {cell: fitted[own] for cell, own in cells.items()} for name, cells in fits.items()}


def _whitens(method: Any) -> bool:
    return is_ours(type(method)) and not method.most_axes()


def shared_columns(survey: Survey, models: Mapping[str, Mapping[Cell, Task]]) -> dict[Cell, Column]:
    study = survey.study
    is_one = list(models) == [GLOBAL] and not study.held_out.any()
    whose = None if is_one else key_of(study.tiling.key, study.shared_fits, study.held_out)
    return {
        cell: replace(
            column, shared=([own[cell._replace(measure="")].key for own in models.values()], whose, survey.steps)
        )
        for plan in study.plans * bool(models)
        for cell, column in study.estimates(plan).items()
    }


def measure_shared(
    survey: Survey,
    columns: Mapping[Cell, Column],
    models: Mapping[str, Mapping[Cell, Task]],
    index: Index,
    runner: Resumable,
) -> None:
    """One pass, for the columns that the ledger lacks. A global fit's items are pooled: those held out, if any are."""
    study = survey.study
    for (name, members), held in product(study.shared_fits.items(), (False, True)):
        items = members[study.held_out[members] == held]
        pooled = name == GLOBAL and held == study.held_out.any()
        rows = np.append(items, -1) if pooled else items
        lacking: dict[Any, dict[Column, Task]] = defaultdict(dict)
        for cell, column in columns.items():
            if not index.holds(column.key)[rows].all():
                lacking[column.measuring][column] = models[name][cell._replace(measure="")]
        if work := [(measuring, list(own), list(own.values())) for measuring, own in lacking.items()]:
            _measure(survey.only(items), work, corpus_key(study) if pooled else None, index.ledger, runner)


def _measure(survey: Survey, work: list[_Work], pool_key: bytes | None, ledger: Ledger, runner: Resumable) -> None:
    """Each item's rows are written by the task that finishes it."""
    tiling, pooled, models = survey.study.tiling, pool_key is not None, [task for *_, own in work for task in own]
    shares: dict[int, list[Task]] = {}  # of the pool, by their first block, and then as `work`
    for turn in survey.in_turns(tiling.tiled_items.tolist(), runner):
        seen: list[Total] = []
        for item in turn:
            blocks = Blocks(survey, tiling.blocks_of_item(item), pooled=True)
            totals = [Total("measure", blocks, see_tile, measuring, fits, pooled) for measuring, _, fits in work]
            key = tiling.item_keys[item]
            seen += totals
            shares[blocks.numbers.start] = [
                Task("measure", _finish_item, total, *own, key, ledger) for total, own in zip(totals, work, strict=True)
            ]
        runner.run([task for item in turn for task in shares[tiling.blocks_of_item(item).start]])
        runner.forget(seen, spare=models)
    for numbers in _runs_of_whole_items(survey):
        blocks = Blocks(survey, numbers, pooled=True)
        shares[numbers.start] = [Total("measure", blocks, _measure_items, *own, pooled, ledger) for own in work]
    last = [task for own in shares.values() for task in own]
    if pooled:
        pools = [sum_of("measure", [shares[first][at] for first in sorted(shares)]) for at in range(len(work))]
        last = [
            Task("measure", _finish_pool, pool, *own, pool_key, ledger) for pool, own in zip(pools, work, strict=True)
        ]
    runner.run(last)
    runner.forget(last, spare=models)


def _runs_of_whole_items(survey: Survey) -> list[range]:
    tiling = survey.study.tiling
    tiled = [tiling.blocks_of_item(item) for item in tiling.tiled_items]
    starts, stops = [0, *(own.stop for own in tiled)], [*(own.start for own in tiled), len(tiling.edges) - 1]
    return [range(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]


def _enter(ledger: Ledger, columns: Sequence[Column], keys: Sequence[bytes] | np.ndarray, rows: Sequence[Any]) -> None:
    """`rows` are by item, and then by column."""
    by_column = zip(columns, zip(*rows, strict=True), strict=True)
    ledger.add({column.key: list(zip(keys, own, strict=True)) for column, own in by_column})


def _measure_items(
    block: Block, measuring: Measuring, columns: list[Column], fits: Fits, pooled: bool, ledger: Ledger
) -> Seen:
    pool = Seen(0)
    _enter(
        ledger,
        columns,
        keys_of(block.tiles),
        [measuring.rows(own, fits) for own in measuring.see(block, fits, pool if pooled else None)],
    )
    return replace(pool, samples=[pool.sample]) if pool.samples else pool


def _finish_item(
    seen: dict[str, Seen], measuring: Measuring, columns: list[Column], fits: Fits, key: bytes, ledger: Ledger
) -> Seen:
    _enter(ledger, columns, [key], [measuring.rows(seen.pop("item"), fits)])
    return seen["pool"] or Seen(0)


def _finish_pool(
    pool: Seen, measuring: Measuring, columns: list[Column], fits: Fits, key: bytes, ledger: Ledger
) -> None:
    _enter(ledger, columns, [key], [measuring.rows(pool, fits)])
