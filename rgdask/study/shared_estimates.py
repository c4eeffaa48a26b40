"""The estimates under shared fits: on every item, and on all items together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from rgdask.corpus.catalog import keys_of
from rgdask.measures.base import Seen
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.measuring import Fits, Measuring, see_tile
from rgdask.results.models import GLOBAL
from rgdask.runtime.keys import key_of
from rgdask.runtime.ledger import Index, Ledger
from rgdask.runtime.resumable import Resumable
from rgdask.runtime.tasks import Task, Total, sum_of
from rgdask.study.plan import Cell, Column, Study
from rgdask.study.shared_fit import SharedFits
from rgdask.study.small_groups import SmallGroups
from rgdask.study.survey import Blocks, Survey

_Work = tuple[Measuring, list[Column], list[Task]]  # with each column's model


def corpus_key(study: Study) -> bytes:
    """Return the key of the ledger's row for all items together."""
    return bytes.fromhex(study.tiling.key)


def shared_columns(survey: Survey, fits: SharedFits) -> dict[Cell, Column]:
    """Return the ledger's columns for the estimates under the shared fits."""
    study, columns = survey.study, {}
    # A global model's key says all that it depends on. Those of groups follow from who is in which.
    models = fits.large[GLOBAL] if study.config.fit == "global" else {}
    is_one = bool(models) and not study.held_out.any()
    whose = None if is_one else key_of(study.tiling.key, study.shared_fits, study.held_out)
    for plan in [] if study.per_item else study.plans:
        for cell, column in study.estimates(plan).items():
            columns[cell] = replace(column, shared=key_of(models.get(cell._replace(measure="")), whose, survey.steps))
    return columns


@dataclass
class _Part:
    """The items of one large fit that are on one side of the held-out split, with what they lack."""

    survey: Survey  # of these items alone
    work: list[_Work]
    pool_key: bytes | None  # of the ledger's row for them all together, if they are pooled
    shares: dict[int, list[Task]] = field(default_factory=dict)  # of the pool, by first block, and then as `work`


def measure_shared(
    survey: Survey, columns: Mapping[Cell, Column], fits: SharedFits, index: Index, runner: Resumable
) -> None:
    """Measure what the ledger lacks, in one pass. A global fit's items are pooled: those held out, if any are."""
    study, ledger = survey.study, index.ledger

    def lacking(rows: np.ndarray) -> dict[Any, dict[Column, Cell]]:
        """Return the columns that these rows lack, by their measuring, each with the cell of its model."""
        found: dict[Any, dict[Column, Cell]] = defaultdict(dict)
        for cell, column in columns.items():
            if not index.holds(column.key)[rows].all():
                found[column.measuring][column] = cell._replace(measure="")
        return found

    last, places = [], {cell: at for at, cell in enumerate(fits.wanted)}
    for groups, models in fits.small:
        for measuring, cells in lacking(groups.items).items():
            model_places = [places[cell] for cell in cells.values()]
            last.append(Task("measure", _measure_groups, groups, measuring, list(cells), models, model_places, ledger))

    parts = []
    tiled: dict[int, tuple[_Part, int]] = {}  # by an item's position in the study: its part, and its position there
    for name, is_held_out in product(fits.large, (False, True)):
        items = study.shared_fits[name][study.held_out[study.shared_fits[name]] == is_held_out]
        is_pooled = study.config.fit == "global" and is_held_out == study.held_out.any()
        work = [
            (measuring, list(cells), [fits.large[name][cell] for cell in cells.values()])
            for measuring, cells in lacking(np.append(items, -1) if is_pooled else items).items()
        ]
        if work:
            parts.append(part := _Part(survey.only(items), work, corpus_key(study) if is_pooled else None))
            tiled |= {int(items[at]): (part, at) for at in part.survey.study.tiling.tiled_items.tolist()}

    kept = [task for _, task in fits.small] + [task for tasks in fits.large.values() for task in tasks.values()]
    for turn in survey.in_turns(list(tiled), runner):
        finishing = [task for item in turn for task in _tasks_of_tiled_item(*tiled[item], ledger)]
        runner.run(finishing)
        runner.forget([total for task in finishing for total in task.inputs if isinstance(total, Total)], spare=kept)
    last += [task for part in parts for task in _last_tasks(part, ledger)]
    runner.run(last)
    runner.forget(last, spare=kept)


def _tasks_of_tiled_item(part: _Part, item: int, ledger: Ledger) -> list[Task]:
    """Return the tasks that write an item's rows and give its share of the pool. The part keeps them for its pool."""
    tiling, tasks = part.survey.study.tiling, []
    blocks = Blocks(part.survey, tiling.blocks_of_item(item), pooled=True)
    for measuring, columns, models in part.work:
        seen = Total("measure", blocks, see_tile, measuring, models, part.pool_key is not None)
        tasks.append(Task("measure", _finish_item, seen, measuring, columns, models, tiling.item_keys[item], ledger))
    part.shares[blocks.numbers.start] = tasks
    return tasks


def _last_tasks(part: _Part, ledger: Ledger) -> list[Task]:
    """Return the tasks that measure a part's whole items, and then its pool if it has one."""
    shares, is_pooled = dict(part.shares), part.pool_key is not None
    for numbers in _runs_of_whole_items(part.survey):
        blocks = Blocks(part.survey, numbers, pooled=True)
        shares[numbers.start] = [Total("measure", blocks, _measure_items, *one, is_pooled, ledger) for one in part.work]
    if not is_pooled:
        return [task for tasks in shares.values() for task in tasks]
    pools = [sum_of("measure", [shares[first][at] for first in sorted(shares)]) for at in range(len(part.work))]
    return [
        Task("measure", _finish_pool, pool, *one, part.pool_key, ledger)
        for pool, one in zip(pools, part.work, strict=True)
    ]


def _runs_of_whole_items(survey: Survey) -> list[range]:
    tiling = survey.study.tiling
    tiled = [tiling.blocks_of_item(item) for item in tiling.tiled_items]
    starts, stops = (
        [0, *(blocks.stop for blocks in tiled)],
        [*(blocks.start for blocks in tiled), len(tiling.edges) - 1],
    )
    return [range(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]


def _enter(ledger: Ledger, columns: Sequence[Column], keys: Sequence[bytes] | np.ndarray, rows: Sequence[Any]) -> None:
    """Add `rows`, which are by item and then by column, to the ledger."""
    by_column = zip(columns, zip(*rows, strict=True), strict=True)
    ledger.add({column.key: list(zip(keys, values, strict=True)) for column, values in by_column})


def _measure_items(
    block: Block, measuring: Measuring, columns: list[Column], fits: Fits, pooled: bool, ledger: Ledger
) -> Seen:
    pool = Seen(0)
    _enter(
        ledger,
        columns,
        keys_of(block.tiles),
        [measuring.rows(seen, fits) for seen in measuring.see(block, fits, pool if pooled else None)],
    )
    return replace(pool, samples=[pool.sample]) if pool.samples else pool


def _measure_groups(
    groups: SmallGroups,
    measuring: Measuring,
    columns: list[Column],
    fitted: dict[str, list[Any]],
    model_places: list[int],
    ledger: Ledger,
) -> None:
    keys, rows = [], []
    for name, block in groups.blocks(with_held_out=True):
        fits = [fitted[name][at] for at in model_places]
        keys += list(keys_of(block.tiles))
        rows += [measuring.rows(seen, fits) for seen in measuring.see(block, fits)]
    _enter(ledger, columns, keys, rows)


def _finish_item(
    seen: dict[str, Seen], measuring: Measuring, columns: list[Column], fits: Fits, key: bytes, ledger: Ledger
) -> Seen:
    _enter(ledger, columns, [key], [measuring.rows(seen.pop("item"), fits)])
    return seen["pool"] or Seen(0)


def _finish_pool(
    pool: Seen, measuring: Measuring, columns: list[Column], fits: Fits, key: bytes, ledger: Ledger
) -> None:
    _enter(ledger, columns, [key], [measuring.rows(pool, fits)])
