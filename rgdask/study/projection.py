"""What a study will cost, from shapes alone. The rates were measured on one core of an AVX2 server."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from rgdask.cluster.tasks import FAN_IN
from rgdask.corpus.ingest import Ingest
from rgdask.errors import InputError
from rgdask.information import entropy
from rgdask.study.graph import MOST_KEPT_FITS
from rgdask.study.plan import Branch, Study
from rgdask.study.sampling import held_sample_size
from rgdask.transforms.methods import METHODS, uses_ica

_IDLE_WORKER_BYTES = 330e6
_BYTES_PER_TILE_VALUE = 72
_SECONDS = {
    "decode a value": 25e-9,
    "filter a value": 45e-9,
    "multiply and add": 2.8e-11,
    "count a value": 1.5e-9,
    "sort a value": 25e-9,
    "handle a vector": 25e-9,
    "find neighbours": 3e-7,
    "visit an item": 3e-4,
    "run RADICAL": 0.06,
    "run a task": 0.03,
}
_PASSES_OF_A_FIT = 30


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

    def of_ingest(self) -> "Projection":
        return replace(self, seconds={"ingest": self.seconds["ingest"]}, bytes_per_worker=int(_IDLE_WORKER_BYTES))

    def check_fits(self, limit: int | None) -> None:
        if limit and self.bytes_per_worker > limit:
            raise InputError(
                f"a task needs about {self.bytes_per_worker / 1e9:.2f} GB, but a worker has {limit / 1e9:.2f} GB for "
                f"each thread. Raise cluster.memory_limit, use fewer workers, or {self.remedy}"
            )


def _significant(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value < 10 else f"{value:.0f}"


def project(study: Study, ingest: Ingest | None) -> Projection:
    layout, items = study.layout, study.catalog.items
    loaded = np.array([(tile.high - tile.low) * tile.item.stored_columns for tile in layout.tiles])
    one_pass = loaded.sum() * _SECONDS["filter a value"] + len(items) * _SECONDS["visit an item"]
    seconds = defaultdict(float, survey=one_pass)
    tile_remedy = (
        "set corpus.crop"
        if study.preprocessing.margins(items[0])
        else "set filter.edge to 0.25 or more, so that images can be tiled"
    )
    tile_bytes = _BYTES_PER_TILE_VALUE * loaded.max() + 2 * max(item.source.chunk_bytes for item in items)
    needs = {tile_remedy if study.catalog.kind == "images" else "store the source in smaller chunks": float(tile_bytes)}
    tasks, vectors, written = len(layout.blocks), 0, 300.0 * len(items)
    rows, columns = np.array([(item.rows, item.columns) for item in items]).T
    for branch in study.branches:
        fused = branch.per_item and len(layout.blocks) == len(layout.units)
        tasks += len(layout.blocks) * (1 if fused else 3) + (not fused) * len(branch.cuts) * (2 + len(branch.methods))
        for stage in ["measure"] if fused else ["moments", "radii", "measure"]:
            seconds[stage] += one_pass
        held: Counter[str] = Counter()
        for cut in branch.cuts.values():
            counts = np.maximum(rows - cut.height + 1, 0) * np.maximum(columns - cut.width + 1, 0)
            counts //= study.preprocessing.pair_stride if branch.pairs else 1
            used = counts if branch.pairs else np.minimum(counts, branch.samples or counts)
            vectors += int(used.sum()) * (not branch.beside_shared)
            streamed = study.preprocessing.filter != "none" and not branch.pairs
            for stage, cost in _seconds(branch, cut.dimension, used, streamed, branch.fit_sample_size(cut)).items():
                seconds["measure" if fused else stage] += cost
            held.update(_bytes(branch, cut.dimension, used, streamed, branch.fit_sample_size(cut)))
            fits = min(len(items), MOST_KEPT_FITS) * branch.has_errors if branch.per_item else 1
            written += len(branch.methods) * (12 * len(items) + fits * 32 * cut.dimension**2) + fits * 4e4
        for remedy, size in held.items():
            needs[remedy] = max(needs.get(remedy, 0), size + 24 * loaded.max())
    tasks += tasks // (FAN_IN - 1)
    seconds["measure"] += tasks * _SECONDS["run a task"]
    if ingest:
        tasks += len(ingest.shares()) - 1
        seconds["ingest"] += (
            ingest.length * _SECONDS["decode a value"] + 3 * len(ingest.entries) * _SECONDS["visit an item"]
        )
        written += 0.55 * ingest.length * np.dtype(ingest.dtype).itemsize
    remedy = max(needs, key=needs.__getitem__)
    memory = int(_IDLE_WORKER_BYTES + needs[remedy])
    return Projection(len(items), vectors, tasks, dict(seconds), memory, remedy, int(written + 1e6))


def _seconds(branch: Branch, d: int, used: np.ndarray, streamed: bool, sample: int) -> dict[str, float]:
    methods = [METHODS[name] for name in branch.methods]
    product = d * d * _SECONDS["multiply and add"] + _SECONDS["handle a vector"]
    transform = sum(method.cost for method in methods) * product
    scopes = used if branch.per_item else used.sum(keepdims=True)
    held = branch.samples if branch.pairs and branch.samples else held_sample_size(d)
    estimates = used if branch.per_item else np.append(used, used.sum())
    if branch.pairs:
        measure = (
            np.minimum(estimates, held).sum()
            * (len(methods) + (not branch.beside_shared))
            * _SECONDS["find neighbours"]
        )
    else:
        sorted_ = np.minimum(estimates, held)[(estimates < entropy.FEWEST_FOR_HISTOGRAM) | (not streamed)].sum()
        sorted_ += branch.has_errors * 2 * np.minimum(used, 2**22 // d).sum()
        measure = sorted_ * (transform + d * (1 + len(methods)) * _SECONDS["sort a value"])
        measure += streamed * used.sum() * (transform + d * (1 + len(methods)) * _SECONDS["count a value"])
    searches = any(map(uses_ica, branch.methods)) + 2 * ("rbig" in branch.methods)
    fitted = scopes[scopes >= 100 * d]
    search = np.minimum(fitted, sample).sum() * _PASSES_OF_A_FIT * (2 * product + d * _SECONDS["count a value"])
    return {
        "moments": used.sum()
        * (product if not streamed or branch.samples else 5 * d * _SECONDS["multiply and add"] * 6),
        "radii": used.sum() * product,
        "fit": searches * (len(fitted) * _SECONDS["run RADICAL"] if branch.pairs else search)
        + len(fitted) * d**3 * 1e-9,
        "measure": measure + len(used) * 3 * _SECONDS["visit an item"],
    }


def _bytes(branch: Branch, d: int, used: np.ndarray, streamed: bool, sample: int) -> dict[str, float]:
    most = int(used.max() if branch.per_item else used.sum())
    if branch.pairs:
        return {"lower pairs.samples": min(most, branch.samples or most) * (40 + 160 / len(branch.cuts))}
    tallies = 4 * (1 + len(branch.methods)) * d * entropy.BINS * 8 if streamed else 0
    sample_bytes = (
        min(
            int(used.max()) if streamed else most,
            held_sample_size(d),
            entropy.FEWEST_FOR_HISTOGRAM if streamed else most,
        )
        * d
        * 32
    )
    return {
        "choose smaller patches or fewer methods": max(tallies, sample_bytes)
        + d * d * 8 * (8 + 4 * len(branch.methods)),
        "lower ica.samples": min(most, sample) * d * 14,
    }
