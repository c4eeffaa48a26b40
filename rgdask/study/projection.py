"""What a study will cost, from shapes alone. Filters, methods and measures give their own rates."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from rgdask import costs
from rgdask.corpus.ingest import Ingest
from rgdask.corpus.rechunking import by_source
from rgdask.methods import Method
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.runtime.checkpoints import Checkpoints
from rgdask.runtime.ledger import Index, Ledger
from rgdask.runtime.tasks import FAN_IN
from rgdask.study.own_fits import MOST_DIAGNOSED, own_columns, stage_of_own_fits
from rgdask.study.plan import VECTORS_PER_COMPONENT, Plan, Study
from rgdask.study.small_groups import small_groups_by_task
from rgdask.sums import add

_IDLE_WORKER_BYTES = 330e6
_BYTES_PER_TILE_VALUE, _BYTES_HELD_PER_TILE_VALUE = 72, 24


@dataclass(frozen=True)
class Projection:
    items: int
    vectors: int
    tasks: int
    seconds: dict[str, float]  # of one core, by stage
    bytes_per_worker: int
    remedy: str  # for the largest use of memory
    bytes_written: int

    def __str__(self) -> str:
        return (
            f"{self.items:,} items, {self.vectors:,} vectors, about {self.tasks:,} tasks\n"
            f"projected: {self.bytes_per_worker / 1e9:.2f} GB of memory per worker, "
            f"{_significant(sum(self.seconds.values()) / 3600)} core-hours, "
            f"{_significant(self.bytes_written / 1e6)} MB to write"
        )

    def __add__(self, other: "Projection") -> "Projection":
        """Of studies that run in turn on one corpus. They may share more than its ingest, and so cost less."""
        seconds = add(self.seconds, {stage: own for stage, own in other.seconds.items() if stage != "ingest"})
        larger, tasks = max(self, other, key=lambda own: own.bytes_per_worker), self.tasks + other.tasks
        written, vectors = self.bytes_written + other.bytes_written, self.vectors + other.vectors
        return replace(larger, vectors=vectors, tasks=tasks, seconds=seconds, bytes_written=written)

    def of_ingest(self) -> "Projection":
        return replace(self, seconds={"ingest": self.seconds["ingest"]}, bytes_per_worker=int(_IDLE_WORKER_BYTES))


def _significant(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value < 10 else f"{value:.0f}"


def project(study: Study, ingest: Ingest | None, checkpoints: Checkpoints | None = None) -> Projection:
    """With `checkpoints`, the items' own fits that those hold are not counted."""
    tiling, items, filter = study.tiling, study.catalog.items, study.preprocessing.filter
    loaded, bands = _values_held(study), len(study.preprocessing.bands)
    read = (tiling.tiles["high"] - tiling.tiles["low"]) * tiling.tiles["columns"] * bands
    a_pass = tiling.by_item(read) * filter.seconds_per_value + costs.VISIT_AN_ITEM  # by item
    lacking = _lacking(study, checkpoints)
    undone = np.any([np.zeros(len(items), bool), *lacking.values()], axis=0)
    seconds: dict[str, float] = defaultdict(float, survey=a_pass[undone | (not study.per_item)].sum())
    seconds[stage_of_own_fits(study)] = a_pass[undone].sum()
    shared_passes = [] if study.per_item else ["moments", "radii", "measure"]
    for stage in shared_passes:
        seconds[stage] += a_pass.sum()
    vectors, written, needs = 0, 300.0 * len(items), _tile_needs(study, loaded)
    for plan in study.plans:
        for neighborhood in plan.neighborhoods.values():
            used, d = _vectors(study, neighborhood), neighborhood.dimension
            vectors += int(used.sum())
            if not study.per_item:
                by_fit = np.array([used[members].sum() for members in study.shared_fits.values()])
                for stage, cost in _seconds(plan, list(plan.methods.values()), d, used, by_fit).items():
                    seconds[stage] += cost
            if neighborhood in lacking:
                own = [method for method in plan.methods.values() if study.per_item or method.fitted_per_item_too]
                by_stage = _seconds(plan, own, d, used[lacking[neighborhood]])
                seconds[stage_of_own_fits(study)] += sum(by_stage.values())
            for remedy, size in _bytes(plan, d, int(used.max() if study.per_item else used.sum())).items():
                needs[remedy] = max(needs[remedy], size + _BYTES_HELD_PER_TILE_VALUE * loaded.max())
            fits = np.count_nonzero(used >= VECTORS_PER_COMPONENT * d) if study.per_item else len(study.shared_fits)
            diagnosed = min(fits, MOST_DIAGNOSED) if study.per_item else fits
            written += len(plan.methods) * (12 * len(items) + fits * 16 * d**2) + diagnosed * 4e4
    tasks = int((len(tiling.edges) - 1) * (1 + undone.mean())) + _tasks_of_shared_fits(study)
    seconds["measure"] += tasks * costs.RUN_A_TASK
    if ingest:
        decoded = ingest.laid_out["size"][ingest.to_decode]
        tasks += len(ingest.shares()) - 1
        seconds["ingest"] += decoded.sum() * costs.DECODE_A_VALUE + 3 * len(decoded) * costs.VISIT_AN_ITEM
        seconds["ingest"] += (ingest.length - decoded.sum()) * costs.COPY_A_VALUE
        written += 0.55 * ingest.length * np.dtype(ingest.dtype).itemsize
    remedy = max(needs, key=needs.__getitem__)
    memory = int(_IDLE_WORKER_BYTES + needs[remedy])
    return Projection(len(items), vectors, tasks, dict(seconds), memory, remedy, int(written + 1e6))


def _tasks_of_shared_fits(study: Study) -> int:
    """Return about how many tasks make the shared fits and measure under them."""
    batches = small_groups_by_task(study)
    measurings = sum(len(plan.neighborhoods) * len(plan.measures) for plan in study.plans)
    large_fits = len(study.shared_fits) - sum(map(len, batches))
    blocks = max(len(study.tiling.edges) - 1 - len(batches), large_fits) if large_fits else 0
    a_pass = blocks + (blocks - large_fits) / (FAN_IN - 1)  # with the tasks that add up the blocks' sums
    a_fit = sum(len(plan.neighborhoods) * (2 + 2 * len(plan.methods)) for plan in study.plans)
    return int(len(batches) * (1 + measurings) + 3 * a_pass + large_fits * a_fit)


def _values_held(study: Study) -> np.ndarray:
    """By tile. A further band takes the room of a fraction of a value that is read and filtered."""
    tiles, bands = study.tiling.tiles, len(study.preprocessing.bands)
    return (tiles["high"] - tiles["low"]) * (tiles["stored_columns"] + tiles["columns"] * (bands - 1) // 4)


def _lacking(study: Study, checkpoints: Checkpoints | None) -> dict[Neighborhood, np.ndarray]:
    """By neighbourhood, the items that have own fits to be measured."""
    index = Index(Ledger(checkpoints, "rows"), study.tiling.item_keys) if checkpoints and checkpoints.keys() else None
    lacking: dict[Neighborhood, np.ndarray] = {}
    for column in own_columns(study).values():
        if column.measuring:
            absent = ~index.holds(column.key) if index else np.ones(len(study.catalog.items), bool)
            lacking[column.neighborhood] = absent | lacking.get(column.neighborhood, False)
    return lacking


def _tile_needs(study: Study, loaded: np.ndarray) -> dict[str, float]:
    preprocessing = study.preprocessing
    chunk = max((source.chunk_bytes for source, _ in by_source(study.tiling.tiles)), default=0)
    tile = _BYTES_PER_TILE_VALUE * float(loaded.max())
    if preprocessing.is_surrogate:
        remedy = "a surrogate is made of each item whole, so set corpus.crop or corpus.segment"
    elif preprocessing.filter_margins:
        remedy = "study a smaller part of each item, as with corpus.crop"
    else:
        remedy = preprocessing.filter.untiled_remedy
    return defaultdict(float, {"store the source in smaller chunks" if 2 * chunk > tile else remedy: tile + 2 * chunk})


def _vectors(study: Study, neighborhood: Neighborhood) -> np.ndarray:
    """By item."""
    items = study.catalog.items
    down, across = items["rows"] - neighborhood.height + 1, items["columns"] - neighborhood.width + 1
    counts = np.maximum(down, 0) // neighborhood.row_step * -(-np.maximum(across, 0) // neighborhood.column_step)
    return np.minimum(counts, neighborhood.most or counts)


def _seconds(
    plan: Plan, methods: list[Method], d: int, used: np.ndarray, by_fit: np.ndarray | None = None
) -> dict[str, float]:
    """Return the seconds by stage. `used` are the vectors by item, and `by_fit` those of each shared fit, if any."""
    fitted = used if by_fit is None else by_fit
    fitted = fitted[fitted >= VECTORS_PER_COMPONENT * d]
    measured, diagnosing = fitted, 0.0
    if by_fit is not None:
        measured = np.append(used, by_fit) if len(by_fit) == 1 else used  # only a global fit's items are pooled
        diagnosing = plan.diagnostics.seconds_to_fit(d, fitted)
    products = [method.products for method in methods]
    overlapping = plan.conditions.filtered and not any(cut.most for cut in plan.neighborhoods.values())
    fitting = sum(method.seconds_to_fit(d, fitted) for method in methods)
    return {
        "moments": used.sum() * (30 * d * costs.MULTIPLY_AND_ADD if overlapping else costs.product(d)),
        "radii": fitting + diagnosing + len(fitted) * (costs.MAKE_A_FIT + d**3 * 1e-9),
        "measure": sum(measure.seconds(d, measured, products, plan.conditions) for measure in plan.measures)
        + len(used) * 2 * costs.VISIT_AN_ITEM,
    }


def _bytes(plan: Plan, d: int, vectors: int) -> dict[str, float]:
    fitted = [*plan.methods.values(), plan.diagnostics]
    needs = defaultdict(float, {"lower ica.samples": max(method.bytes_to_fit(d, vectors) for method in fitted)})
    for measure in plan.measures:
        for remedy, size in measure.bytes(d, vectors, len(plan.methods), plan.conditions).items():
            needs[remedy] += size
    return dict(needs)


def project_apply(study: Study, ingest: Ingest | None, vectors: int) -> Projection:
    whole, d = project(study, ingest), study.neighborhoods[0].dimension
    each = 3 * costs.product(d) + d * 2 * costs.COPY_A_VALUE + costs.WRITE_A_NAME
    seconds = {"ingest": whole.seconds.get("ingest", 0), "apply": whole.seconds["survey"] + vectors * each}
    needs = _tile_needs(study, _values_held(study))
    ((remedy, size),) = needs.items()
    return replace(whole, seconds=seconds, bytes_per_worker=int(_IDLE_WORKER_BYTES + size), remedy=remedy)
