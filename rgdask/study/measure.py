"""The tasks that measure fitted models on every item, and on all items together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgdask.cluster.tasks import add
from rgdask.study.plan import Branch
from rgdask.study.sampling import Piece
from rgdask.transforms.measure import Tally, delta_i_error, delta_i_of, information_left
from rgdask.transforms.model import Model

Models = list[Model]  # of one cut, by method; each is the reason instead if there was no fit


@dataclass(frozen=True)
class Estimates:
    """One row to an item and cut, in that order."""

    table: np.ndarray
    reasons: list[str]

    def __add__(self, other: "Estimates") -> "Estimates":
        return joined([self, other])


def joined(estimates: Sequence[Estimates]) -> Estimates:
    return Estimates(np.concatenate([e.table for e in estimates]), [r for e in estimates for r in e.reasons])


@dataclass(frozen=True)
class Gathered:
    """What an estimate is made from: histograms of every vector, a centred sample of them, or both."""

    tally: Tally | None
    samples: list[np.ndarray]

    def __add__(self, other: "Gathered") -> "Gathered":
        return Gathered(add(self.tally, other.tally), self.samples + other.samples)


def measure_block(piece: Piece, models: dict[int, Models]) -> dict[str, object]:
    """Whole items' estimates; what a tile adds to its item; and what the block adds to the pool."""
    estimates, unfinished = [], {}
    pool_tallies: dict[int, Tally] = {}
    pool_samples: dict[int, list[np.ndarray]] = {extent: [] for extent in models}
    for portion in piece.portions(dithered=True):
        extent, windows, quota = portion.extent, portion.windows, portion.quota
        fitted, own = models[extent], None
        if not isinstance(fitted[0], str):
            tally = Tally.empty(fitted) if quota["item_streamed"] else None
            if tally:
                tally.count(windows, fitted)
            if quota["pool_streamed"] and tally:
                pool_tallies[extent] = add(pool_tallies.get(extent), tally)
            elif quota["pool_streamed"]:
                if extent not in pool_tallies:
                    pool_tallies[extent] = Tally.empty(fitted)
                pool_tallies[extent].count(windows, fitted)
            if quota["pool"]:
                pool_samples[extent].append(windows.pick(portion.sample("pool")).array(fitted[0].mean))
            own = Gathered(tally, [windows.pick(portion.sample("item")).array(fitted[0].mean)])
        if portion.whole:
            estimates.append(
                estimate(
                    own,
                    fitted,
                    piece.branch,
                    int(quota["population"]),
                    piece.block.preprocessing.exclude_flat,
                )
            )
        else:
            unfinished[extent] = own
    pool = {
        extent: Gathered(pool_tallies.get(extent), [np.concatenate(samples, axis=1)] if samples else [])
        for extent, samples in pool_samples.items()
    }
    return {"estimates": joined(estimates) if estimates else None, "unfinished": unfinished, "pool": pool}


def close_item(measured: dict[str, dict[int, Gathered]], piece: Piece, models: dict[int, Models]) -> dict[str, object]:
    """Finish an item from the sum of its tiles. `piece` is any one of them."""
    strict = piece.block.preprocessing.exclude_flat
    estimates = [
        estimate(measured["unfinished"].pop(extent), fitted, piece.branch, int(quota["population"]), strict)
        for (extent, fitted), quota in zip(models.items(), piece.quotas[0], strict=True)
    ]
    return {"estimates": joined(estimates), "pool": measured["pool"]}


def pooled_estimate(
    measured: dict[str, dict[int, Gathered]], extent: int, models: Models, branch: Branch, strict: bool
) -> Estimates:
    pool = measured["pool"][extent]
    return estimate(pool, models, branch, int(bool(pool.tally or pool.samples)), strict)


def estimate(gathered: Gathered | None, models: Models, branch: Branch, population: int, strict: bool) -> Estimates:
    """`strict` is off where the user chose to keep flat regions, whose values do pile up."""
    width = (len(models) + branch.pairs,)
    table = np.zeros(1, [("value", "f8", width), ("error", "f8", width), ("gaussian", "f8"), ("converged", "?", width)])
    row = table[0]
    row["value"] = row["error"] = row["gaussian"] = np.nan
    row["converged"] = [True] * branch.pairs + [isinstance(model, str) or model.converged for model in models]
    if isinstance(models[0], str):
        return Estimates(table, [models[0]])
    if not population or gathered is None:
        return Estimates(table, ["too few independent samples"])
    sample = np.concatenate(gathered.samples or [np.empty((0, 0))], axis=1)
    gathered.samples.clear()
    if gathered.tally:
        if strict and not gathered.tally.resolved():
            return Estimates(table, ["too few distinct values at the fit's level: try normalize: rms or fit: item"])
        row["value"] = gathered.tally.delta_i()
    elif not np.ptp(sample, axis=1).all():
        return Estimates(table, ["a component is constant"])
    elif branch.pairs:
        row["value"], row["error"] = information_left(sample, models, branch.neighbors, branch.options.seed)
        row["gaussian"] = -np.log2(max(1 - np.asarray(np.corrcoef(sample))[0, 1] ** 2, 1e-16)) / 2
    else:
        row["value"] = delta_i_of(sample, models)
    if branch.per_item and not branch.pairs:
        row["error"] = delta_i_error(sample, models, population if gathered.tally else sample.shape[1])
    return Estimates(table, [""])
