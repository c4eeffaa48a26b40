"""The tasks that measure fitted models on every item, and on all items together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from rgdask.cluster.tasks import add
from rgdask.config.schema import MOST_COMPONENTS
from rgdask.corpus.preprocess import Preprocessing
from rgdask.errors import InputError, listed
from rgdask.study.plan import Branch
from rgdask.study.sampling import Piece
from rgdask.transforms.measure import Tally, check_density, check_series, delta_i_error, delta_i_of, information_left
from rgdask.transforms.model import Model, forward_each

Models = list[Model]  # of one cut, by method; each is the reason instead if there was no fit


@dataclass(frozen=True)
class Estimates:
    """One row to an item and cut, in that order."""

    table: np.ndarray
    reasons: list[str]
    redundant: list[str]  # the columns that the fit left out

    def __add__(self, other: "Estimates") -> "Estimates":
        return joined([self, other])


def joined(estimates: Sequence[Estimates]) -> Estimates:
    return Estimates(
        np.concatenate([e.table for e in estimates]),
        [r for e in estimates for r in e.reasons],
        [r for e in estimates for r in e.redundant],
    )


@dataclass(frozen=True)
class Gathered:
    """What an estimate is made from: histograms of every vector, a centred sample of them, or both."""

    tally: Tally | None
    samples: list[np.ndarray]
    atoms: np.ndarray | float = 0.0  # `atom_bits`, summed over the sample

    def __add__(self, other: "Gathered") -> "Gathered":
        return Gathered(add(self.tally, other.tally), self.samples + other.samples, self.atoms + other.atoms)


def measure_block(piece: Piece, models: dict[int, Models]) -> dict[str, object]:
    """Whole items' estimates; what a tile adds to its item; and what the block adds to the pool."""
    estimates, unfinished = [], {}
    pool_tallies: dict[int, Tally] = {}
    pool_samples: dict[int, list[np.ndarray]] = {extent: [] for extent in models}
    pool_atoms: dict[int, np.ndarray | float] = dict.fromkeys(models, 0.0)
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
                pool_atoms[extent] += portion.signal.atoms * quota["pool"]
            sample = windows.pick(portion.sample("item")).array(fitted[0].mean)
            own = Gathered(tally, [sample], portion.signal.atoms * quota["item"])
        if portion.signal.tile.whole:
            estimates.append(estimate(own, fitted, piece.branch, int(quota["population"]), piece.block.preprocessing))
        else:
            unfinished[extent] = own
    pool = {
        extent: Gathered(
            pool_tallies.get(extent), [np.concatenate(samples, axis=1)] if samples else [], pool_atoms[extent]
        )
        for extent, samples in pool_samples.items()
    }
    return {"estimates": joined(estimates) if estimates else None, "unfinished": unfinished, "pool": pool}


def close_item(measured: dict[str, dict[int, Gathered]], piece: Piece, models: dict[int, Models]) -> dict[str, object]:
    """Finish an item from the sum of its tiles. `piece` is any one of them."""
    prepare = piece.block.preprocessing
    estimates = [
        estimate(measured["unfinished"].pop(extent), fitted, piece.branch, int(quota["population"]), prepare)
        for (extent, fitted), quota in zip(models.items(), piece.quotas[0], strict=True)
    ]
    return {"estimates": joined(estimates), "pool": measured["pool"]}


def pooled_estimate(
    measured: dict[str, dict[int, Gathered]], extent: int, models: Models, branch: Branch, prepare: Preprocessing
) -> Estimates:
    pool = measured["pool"][extent]
    return estimate(pool, models, branch, int(bool(pool.tally or pool.samples)), prepare)


def estimate(
    gathered: Gathered | None, models: Models, branch: Branch, population: int, prepare: Preprocessing
) -> Estimates:
    width = (len(models) + branch.pairs,)
    table = np.zeros(1, [("value", "f8", width), ("error", "f8", width), ("gaussian", "f8"), ("converged", "?", width)])
    row = table[0]
    row["value"] = row["error"] = row["gaussian"] = np.nan
    row["converged"] = [True] * branch.pairs + [isinstance(model, str) or model.converged for model in models]
    if isinstance(models[0], str):
        return Estimates(table, [models[0]], [""])
    redundant = listed((branch.features[c] if branch.features else c for c in models[0].redundant), MOST_COMPONENTS)
    if not population or gathered is None:
        return Estimates(table, ["too few independent samples"], [redundant])
    try:
        _fill(row, gathered, models, branch, population, prepare)
    except InputError as error:
        return Estimates(table, [str(error)], [redundant])
    return Estimates(table, [""], [redundant])


def _fill(
    row: np.void, gathered: Gathered, models: Models, branch: Branch, population: int, prepare: Preprocessing
) -> None:
    """Enter the estimates, unless an InputError says why there are none."""
    sample = np.concatenate(gathered.samples or [np.empty((0, 0))], axis=1)
    gathered.samples.clear()
    if not gathered.tally:
        atoms = np.broadcast_to(gathered.atoms / sample.shape[1], len(sample))
        check_density(sample, models[0], atoms, branch.features)
    if branch.pairs:
        dense = prepare.kind == "sounds" and prepare.filter == "none"
        raw = [] if branch.beside_shared else [sample]
        signals = chain(raw, (y for y, _ in forward_each(models, sample)))
        values, errors = information_left(signals, branch.neighbors, branch.options.seed, thinned=not dense)
        row["value"][-len(values) :], row["error"][-len(values) :] = values, errors
        row["gaussian"] = -np.log2(max(1 - np.asarray(np.corrcoef(sample))[0, 1] ** 2, 1e-16)) / 2
        return
    if gathered.tally and prepare.exclude_flat and not gathered.tally.resolved():  # kept flat regions do pile up
        raise InputError("too few distinct values at the fit's level: try normalize: rms or fit: item")
    removed = gathered.tally.delta_i() if gathered.tally else delta_i_of(sample, models)
    if prepare.kind == "vectors":  # the components of a window are one series, and meet by no chance
        check_series(sample, models[0], removed)
    row["value"] = removed
    if branch.has_errors:
        row["error"] = delta_i_error(sample, models, population if gathered.tally else sample.shape[1])
