"""The three passes of a study as a graph of tasks: moments; radii and the fit's sample; measuring.

The same graph serves the whole corpus (`fit: global`), one large item, and, evaluated within a
single task, each small item of a block (`fit: item`).
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgdask.cluster.tasks import Task, add, add_all, evaluate, total
from rgdask.corpus.blocks import Block
from rgdask.corpus.survey import Survey
from rgdask.numerics import evenly
from rgdask.storage.parts import digest
from rgdask.study import fit, measure
from rgdask.study.measure import Estimates
from rgdask.study.plan import Branch, Study
from rgdask.study.sampling import Piece
from rgdask.transforms.methods import METHODS, Options, uses_ica
from rgdask.transforms.model import Model
from rgdask.transforms.whitening import Sphering

MOST_KEPT_FITS = 32


@dataclass(frozen=True)
class Fit:
    item: int | None  # None for the global fit
    models: dict[int, list[Model]]  # by size or lag, then method
    diagnostics: dict[int, dict[str, np.ndarray]]


@dataclass(frozen=True)
class Outcome:
    estimates: Estimates
    pooled: Estimates | None
    fits: list[Fit]

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(self.estimates + other.estimates, add(self.pooled, other.pooled), self.fits + other.fits)


@dataclass(frozen=True)
class Scope:
    """The items that share a fit."""

    key: str
    branch: Branch
    units: list[range]
    piece: Callable[[int], Piece]
    item: int | None = None
    keeps_fit: bool = True
    given: dict[int, dict[str, Task]] | None = None  # an earlier result's models, by size or lag, then method

    def graph(self) -> tuple[Task, list[Task]]:
        """The task that gives the Outcome, and the fits, which a later run of another config may reuse."""
        branch, blocks = self.branch, range(self.units[0].start, self.units[-1].stop)
        prepare = self.piece(blocks[0]).block.preprocessing
        drawn = self.key, branch.study, None if branch.pairs else branch.samples
        passes = digest(drawn, list(branch.cuts))

        def over(name: str, stage: str, indices: range, function: Callable[..., Any], *inputs: Any) -> Task:
            return total(
                name,
                stage,
                indices,
                lambda at: Task(digest(name, at), stage, function, [self.piece(at), *inputs]),
            )

        transient = []
        if self.given:
            firsts = {extent: next(iter(models.values())) for extent, models in self.given.items()}
            frames = Task(digest(passes, "frames"), "fit", _frames_of, [firsts])
        else:
            transient.append(over(digest(passes, "moments"), "moments", blocks, fit.block_moments))
            frames = Task(digest(passes, "frames"), "fit", fit.spherings, [transient[0], prepare.kind])
        evidence = over(digest(passes, "radii", branch.fit_samples), "radii", blocks, fit.block_evidence, frames)

        def fitted(extent: int, method: str) -> Task:
            if self.given:
                return self.given[extent][method]
            follows, linear = METHODS[method].follows, METHODS[method].linear_only
            options = branch.options if uses_ica(method) else Options(branch.options.seed)
            inputs = [frames, None if linear else evidence, follows and fitted(extent, follows)]
            key = digest(drawn, extent, method, options, branch.fit_samples)
            return Task(key, "fit", fit.fit_model, [method, extent, options, *inputs])

        models = {extent: [fitted(extent, method) for method in branch.methods] for extent in branch.cuts}
        key = digest(self.key, branch)

        def unit(index: int) -> Task:
            own = self.units[index]
            tiles = over(digest(key, "tiles"), "measure", own, measure.measure_block, models)
            if len(own) == 1:
                return tiles
            return Task(
                digest(key, "item", own),
                "measure",
                measure.close_item,
                [tiles, self.piece(own[0]), models],
                [tiles],
            )

        measured = total(digest(key, "units"), "measure", range(len(self.units)), unit)
        pooled = [
            Task(
                digest(key, "pool", extent),
                "measure",
                measure.pooled_estimate,
                [measured, extent, own, branch, prepare],
            )
            for extent, own in models.items()
            if not branch.per_item
        ]
        described = {}
        for extent, own in models.items() if self.keeps_fit else ():
            shown = {method: task for method, task in zip(branch.methods, own, strict=True) if method in ("rg", "ica")}
            described[extent] = Task(
                digest(key, "describe", extent),
                "fit",
                fit.describe,
                [extent, branch, frames, evidence, shown],
            )
        fits = [frames, *(task for own in models.values() for task in own)]
        transient += [evidence, measured, *pooled, *described.values(), *(fits if branch.per_item else [])]
        inputs = [self.item, models if self.keeps_fit else {}, described, measured, pooled]
        return Task(digest(key, "outcome"), "measure", _outcome, inputs, transient), fits


def _frames_of(models: dict[int, Model]) -> fit.Spherings:
    return {extent: Sphering.of(model) for extent, model in models.items()}


def _outcome(
    item: int | None,
    models: dict[int, Any],
    described: dict[int, Any],
    measured: Any,
    pooled: list[Estimates],
) -> Outcome:
    fits = [Fit(item, models, described)] if models else []
    return Outcome(measured["estimates"], measure.joined(pooled) if pooled else None, fits)


def _fit_each(piece: Piece, kept: Collection[int]) -> Outcome:
    def alone(own: Piece) -> Outcome:
        item = own.block.tiles[0].index
        outcome: Outcome = evaluate(Scope("", own.branch, [range(1)], lambda _: own, item, item in kept).graph()[0])
        return outcome

    outcome: Outcome = add_all(alone(piece.only(index)) for index in range(len(piece.quotas)))
    return outcome


def branch_graph(
    study: Study, branch: Branch, survey: Survey, quotas: np.ndarray, given: dict[int, dict[str, Task]]
) -> tuple[Task, list[Task]]:
    layout = study.layout
    key = digest(study.key, branch.per_item, [t.key for own in given.values() for t in own.values()])

    def piece(block: int) -> Piece:
        own = layout.tiles_in(range(block, block + 1))
        tiles = layout.tiles[own]
        return Piece(
            Block(tiles, [survey.levels[t.index] for t in tiles], study.preprocessing),
            branch,
            quotas[own],
            survey.steps,
        )

    if not branch.per_item:
        return Scope(key, branch, layout.units, piece, given=given).graph()

    kept = [] if branch.beside_shared else list(range(len(survey.usable)))
    if len(kept) > MOST_KEPT_FITS:
        fitted = np.flatnonzero(survey.usable.any(axis=1) if survey.usable.any() else [True])
        kept = fitted[evenly(len(fitted), MOST_KEPT_FITS)].tolist()
    key = digest(key, kept)

    def unit(index: int) -> Task:
        blocks = layout.units[index]
        if len(blocks) == 1:
            return Task(digest(key, branch, index), "measure", _fit_each, [piece(blocks[0]), kept])
        item = layout.tiles[layout.tiles_in(blocks).start].index
        return Scope(digest(key, item), branch, [blocks], piece, item, item in kept).graph()[0]

    return total(digest(key, branch), "measure", range(len(layout.units)), unit), []
