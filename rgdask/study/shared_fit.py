"""One fit for the whole corpus or for each group."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from rgdask.methods.base import Method
from rgdask.methods.diagnostics import Diagnosis
from rgdask.methods.frame import Frame
from rgdask.methods.model import Failed, Model
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.pipeline.fitting import Data, Fit, fit, known
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.runtime.keys import is_ours
from rgdask.runtime.resumable import Resumable
from rgdask.runtime.tasks import InMemory, Task
from rgdask.study.plan import DIAGNOSTICS, Cell, Framing, Study
from rgdask.study.small_groups import SmallGroups, small_groups_of
from rgdask.study.survey import Blocks, Survey

_Wanted = dict[Cell, tuple[Neighborhood, Method]]
Fitted = dict[Cell, Model | Diagnosis | Failed]


@dataclass(frozen=True)
class SharedFits:
    """The tasks that give the models and the diagnostics of a study's shared fits."""

    wanted: _Wanted
    large: dict[str, dict[Cell, Task]]  # by the fit's name. Each is reduced across blocks
    small: list[tuple[SmallGroups, Task]]  # each gives its results by group, and then in the order of `wanted`

    def results(self, runner: Resumable) -> Iterator[tuple[str, Fitted]]:
        """Yield each fit's name and results."""
        loaded = runner.results([task for tasks in self.large.values() for task in tasks.values()])
        for name, tasks in self.large.items():
            yield name, {cell: next(loaded) for cell in tasks}
        for by_group in runner.results([task for _, task in self.small]):
            for name, results in by_group.items():
                yield name, dict(zip(self.wanted, results, strict=True))


def fit_shared(survey: Survey, stored: Mapping[Cell, Model], runner: Resumable) -> SharedFits:
    """Make every shared fit. An earlier result's `stored` models take the place of fitting."""
    study = survey.study
    wanted, frames = _wanted(study, stored)
    batches = small_groups_of(survey)
    small = [(groups, Task("fit", _fit_groups, groups, list(wanted.values()))) for groups in batches]
    runner.run([task for _, task in small])

    in_batches = {name for groups in batches for name in groups.members}
    fits: dict[str, dict[Cell, Fit]] = {}
    for name, items in study.shared_fits.items():
        if name not in in_batches:
            fitted_on = survey.only(items[~study.held_out[items]])
            blocks = Blocks(fitted_on, range(len(fitted_on.study.tiling.edges) - 1), pooled=True)
            fits[name] = dict(zip(wanted, _fits_to(blocks, study.preprocessing, wanted.values(), frames), strict=True))
    given = {cells[cell]: known(stored[cell]) for cells in fits.values() for cell in cells if cell in stored}
    fitted = fit(runner, [one for cells in fits.values() for one in cells.values()], given)
    runner.run(list(given.values()))
    large = {name: {cell: fitted[one] for cell, one in cells.items()} for name, cells in fits.items()}
    return SharedFits(wanted, large, small)


def _wanted(study: Study, stored: Mapping[Cell, Model]) -> tuple[_Wanted, dict[Neighborhood, Task]]:
    """Return what each shared fit consists of, and the frames that `stored` models already have."""
    wanted: _Wanted = {}
    frames = {}
    for plan in study.plans:
        for place, neighborhood in reversed(plan.neighborhoods.items()):  # the longest fit starts first
            methods = {Cell(plan.name, place, name): method for name, method in plan.methods.items()}
            known_cells = [cell for cell in methods if cell in stored]
            whitening_cells = [cell for cell in known_cells if _whitens(methods[cell])]
            if known_cells:
                frames[neighborhood] = known(Frame.of(stored[(whitening_cells or known_cells)[0]]))
            if place in plan.diagnosed and (whitening_cells or not known_cells):
                methods[Cell(plan.name, place, DIAGNOSTICS)] = plan.diagnostics
            wanted |= {cell: (neighborhood, method) for cell, method in methods.items()}
    return wanted, frames


def _whitens(method: Method) -> bool:
    """Return whether the method is sure to begin by whitening, which the diagnostics need."""
    return is_ours(type(method)) and not method.most_axes()


def _fits_to(
    blocks: Any, preprocessing: Preprocessing, wanted: Iterable[Sequence[Any]], frames: Mapping[Neighborhood, Task]
) -> list[Fit]:
    """Return a fit for each neighbourhood and method. Those of one neighbourhood share their data, and so its sums."""
    framing = Framing(preprocessing.in_subspace)
    data_in = cache(lambda neighborhood: Data(blocks, neighborhood, framing, frames.get(neighborhood)))
    return [(data_in(neighborhood), method) for neighborhood, method in wanted]


def _fit_groups(groups: SmallGroups, wanted: list[Sequence[Any]]) -> dict[str, list[Any]]:
    results = {}
    for name, block in groups.blocks(with_held_out=False):
        runner, fits = InMemory(), _fits_to([block], block.preprocessing, wanted, {})
        fitted = fit(runner, fits)
        results[name] = runner.results([fitted[one] for one in fits])
    return results
