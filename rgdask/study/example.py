"""The part of one item that a result keeps for its report to draw."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rgdask.methods.mixture import Mixture
from rgdask.methods.model import Failed, Model
from rgdask.methods.rg import RG
from rgdask.neighborhoods.grid import Strided
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.numerics import LN2
from rgdask.pipeline.blocks import Block
from rgdask.pipeline.fitting import Data, fit
from rgdask.pipeline.preprocessing import Bands
from rgdask.runtime.resumable import Resumable
from rgdask.runtime.tasks import InMemory, Total
from rgdask.study.own_fits import diagnosed_items
from rgdask.study.plan import Cell, Framing, Plan
from rgdask.study.survey import Blocks, Survey

_MOST_VECTORS, _MOST_VALUES = 2**16, 2**22
_ROWS_DRAWN, _SECONDS_DRAWN, _MOST_EXCERPTED = 1000, 4, 2**18


@dataclass(frozen=True)
class Example:
    arrays: dict[str, np.ndarray]
    planes: list[str]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Excerpt:
    """The first rows of one table, of which the report draws the sources that ICA separates."""

    rows: np.ndarray
    attributes: dict[str, Any]


def _candidates(survey: Survey, plan: Plan) -> np.ndarray:
    """Return the positions of the items that may be shown. Where some are held out, it is one of those."""
    has_vectors = np.any([survey.used(neighborhood) > 0 for neighborhood in plan.neighborhoods.values()], axis=0)
    held_out = np.flatnonzero(has_vectors & survey.study.held_out)
    return held_out if len(held_out) else diagnosed_items(survey)[plan.name]


def excerpt_of(survey: Survey, runner: Resumable) -> Excerpt | None:
    """Return the excerpt of a study of tables that has ICA among its methods."""
    study, plan = survey.study, survey.study.plans[0]
    if not study.preprocessing.kind.columns_are_variables or plan.experiment.is_across or "ica" not in plan.roles:
        return None
    if not len(items := _candidates(survey, plan)):
        return None
    name, rate = study.catalog.items["name"][items[0]], int(study.catalog.items["rate"][items[0]])
    blocks = Blocks(survey, study.tiling.blocks_of_item(items[0])[:1], False)
    (rows,) = runner.results([Total("measure", blocks, _first_rows, name, max(_ROWS_DRAWN, _SECONDS_DRAWN * rate))])
    return Excerpt(rows, {"item": name, "rate": rate})


def _bands_of(block: Block, item: str) -> tuple[Block, Bands]:
    block = replace(block, tiles=block.tiles.take(block.tiles["name"] == item))
    ((_, bands),) = block.stacks[0]
    return block, bands


def _first_rows(block: Block, item: str, count: int) -> np.ndarray:
    bands = _bands_of(block, item)[1]
    count = min(count, _MOST_EXCERPTED // bands.values.shape[2])
    return np.where(bands.undefined[0, :count], np.nan, bands.values[0, :count])


def example_of(survey: Survey, models: Mapping[str, Mapping[Cell, Any]], runner: Resumable) -> Example | None:
    """With the fit among `models`, or else the item's own."""
    study, plan = survey.study, survey.study.plans[0]
    name = next((name for name, own in plan.methods.items() if isinstance(own, RG)), None)
    has_mixture = any(isinstance(own, Mixture) for own in plan.methods.values())  # whose figure colours this item
    items = _candidates(survey, plan)
    if (
        not ((name or has_mixture) and len(items))
        or study.preprocessing.kind.columns_are_variables
        or plan.experiment.is_across
    ):
        return None
    extents = plan.labels[plan.experiment.axis]
    extent = extents[0 if plan.experiment.is_pair else (len(extents) - 1) // 2]
    places = [place for place in plan.neighborhoods if place.extent == extent]
    neighborhood = plan.neighborhoods[place := places[len(places) // 2 * bool(study.preprocessing.rate)]]
    used = survey.used(neighborhood)
    item = items[np.argmax(used[items])]
    blocks, label = study.tiling.blocks_of_item(item), study.catalog.items["name"][item]
    shared = (models[fit][Cell(plan.name, place, str(name))] for fit, own in study.shared_fits.items() if item in own)
    model = next(shared, plan.methods[name]) if name else RG()
    (arrays,) = runner.results(
        [Total("measure", Blocks(survey, blocks[:1], False), _before_and_after, label, neighborhood, model)]
    )
    planes = [study.preprocessing.bands[at].name for at in neighborhood.bands]
    attributes = {"item": label, "experiment": plan.name, "extent": extent, "band": place.band}
    attributes["steps"] = [window.step // neighborhood.column_step for window in neighborhood.windows]
    return Example(arrays, planes, attributes) if arrays else None


def _before_and_after(
    block: Block, item: str, neighborhood: Neighborhood, model: RG | Model | Failed
) -> dict[str, np.ndarray]:
    block, bands = _bands_of(block, item)
    if isinstance(model, RG):
        runner = InMemory()
        wanted = Data([block], neighborhood, Framing(block.preprocessing.in_subspace)), model
        (model,) = runner.results([fit(runner, [wanted])[wanted]])
    grid, step, (rows, columns) = Strided(neighborhood, 1), neighborhood.column_step, _liveliest(bands, neighborhood)
    signal = np.where(bands.dead[:, rows, columns], np.nan, bands.values[:, rows, columns])
    _, height, width = signal.shape
    numbers = grid.touching(range(height), height, width)
    if not (isinstance(model, Model) and len(numbers)):
        return {}
    x = grid.vectors(signal, 0, np.array(numbers)).array()
    complete = np.isfinite(x).all(axis=0)
    after, bits = np.full(x.shape, np.nan), np.full(len(numbers), np.nan)
    after[:, complete] = model.to_input_axes @ model.forward(x.compress(complete, 1))[0]
    bits[complete] = model.log_density(x.compress(complete, 1)) / model.components / LN2
    arrays = {
        "before": signal[neighborhood.bands],
        "after": grid.averaged(after.T, numbers, range(height), width),
        "log_density": grid.averaged(bits, numbers, range(height), width)[0],
    }
    return {name: values[..., ::step, ::step].astype(np.float32) for name, values in arrays.items()}


def _liveliest(bands: Bands, neighborhood: Neighborhood) -> tuple[slice, slice]:
    """The rows around the strongest, and the middle columns."""
    band, count = neighborhood.bands[0], min(_MOST_VECTORS, _MOST_VALUES // neighborhood.dimension)
    power = np.where(bands.dead[band], 0, bands.values[band] ** 2)
    width = min(power.shape[1], int(np.sqrt(count)) * neighborhood.column_step)
    height = min(len(power), count * neighborhood.column_step**2 // width)
    left = (power.shape[1] - width) // 2
    top = int(np.clip(power[:, left : left + width].sum(axis=1).argmax() - height // 2, 0, len(power) - height))
    return slice(top, top + height), slice(left, left + width)
