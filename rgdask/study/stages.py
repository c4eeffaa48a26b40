"""The stages of a study, in order. Each passes over what an earlier run has left in the checkpoints."""

from dataclasses import replace

import numpy as np

from rgdask.corpus.rechunking import rechunked
from rgdask.methods.model import Model
from rgdask.runtime.ledger import Index, Ledger
from rgdask.runtime.resumable import Resumable
from rgdask.study.example import example_of, excerpt_of
from rgdask.study.own_fits import OwnFits, own_columns, stored_form
from rgdask.study.plan import DIAGNOSTICS, Cell, Column, Study
from rgdask.study.result import Computed
from rgdask.study.shared_estimates import corpus_key, measure_shared, shared_columns
from rgdask.study.shared_fit import fit_shared
from rgdask.study.survey import surveyed


def readable_by_block(study: Study, runner: Resumable) -> Study:
    return replace(study, tiling=replace(study.tiling, tiles=rechunked(study.tiling.tiles, runner)))


def index_of(study: Study, ledger: Ledger) -> Index:
    """A row for each item, and a last one for all items together."""
    return Index(ledger, np.append(study.tiling.item_keys, np.array(corpus_key(study), "S16")))


def compute(study: Study, stored: dict[Cell, Model], runner: Resumable) -> tuple[Computed, dict[str, int]]:
    """Also counts what was there already. `stored` are an earlier result's models, under `model:`."""
    survey = surveyed(readable_by_block(study, runner), runner)
    study = survey.study  # which knows the copies among its items
    index = index_of(study, Ledger(runner.checkpoints, "rows"))
    own = own_columns(study)
    own_fits = OwnFits(survey, own, index)
    # After the pass for radii and samples, a search such as ICA's keeps only one worker busy.
    with runner.filling_in("radii", own_fits.of_whole_items(runner.executor.threads())):
        models = fit_shared(survey, stored, runner)
    shared = shared_columns(survey, models)
    kept = _kept(index, [*own.values(), *shared.values()])

    measure_shared(survey, shared, models, index, runner)
    own_fits.run_tiled_items(runner)

    index.refresh()
    runner.used |= {
        name + ending
        for name in index.parts_with({c.key for c in [*own.values(), *shared.values()]})
        for ending in ("", ".large")
    }
    results = dict(models.results(runner))
    example, excerpt = example_of(survey, results, runner), excerpt_of(survey, runner)
    fits = {
        name: {cell: stored_form(cell.method == DIAGNOSTICS, fitted) for cell, fitted in results[name].items()}
        for name in study.shared_fits
    }
    return Computed(survey, index, own, shared, fits, example, excerpt), kept


def _kept(index: Index, columns: list[Column]) -> dict[str, int]:
    held = [index.holds(key)[:-1] for key in {column.key for column in columns if column.measuring}]
    return {
        "items_kept": int(np.all(held, axis=0).sum()),
        "estimates_kept": int(np.sum(held)),
        "estimates": int(np.size(held)),
    }
