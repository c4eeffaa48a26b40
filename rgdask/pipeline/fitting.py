"""The one fitting loop. Its blocks may be a NumPy array, the chunks of a Dask array, an item, or a whole corpus."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from rgdask.errors import InputError
from rgdask.methods.base import OWN_SUM, Method, Statistic, share_of_draw
from rgdask.methods.frame import Frame, fit_frame
from rgdask.methods.model import Failed, Finished
from rgdask.neighborhoods.moments import Moments, moments_of
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.numerics import draw
from rgdask.runtime.tasks import Runner, SomeBlocks, Task, Total
from rgdask.sums import add_all

MOST_PASSES = 10_000
_KEPT_PASSES = 1  # beside the last, so that one damaged checkpoint does not cost a whole fit


@dataclass(frozen=True, eq=False)
class Data:
    """The vectors that share a fit."""

    blocks: Any  # each gives `vectors(neighborhood)`
    neighborhood: Neighborhood
    framing: Callable[[Moments, int | None], Frame] = fit_frame
    frame: Task | None = None  # if it is known already


Fit = tuple[Data, Method]


@dataclass(frozen=True)
class State:
    value: Any


def fit(runner: Runner, wanted: Iterable[Fit], given: Mapping[Fit, Task] | None = None) -> dict[Fit, Task]:
    """Fit them all in as few passes as they allow. Each task that comes back gives a model, or `Failed`."""
    moments = cache(lambda data: Total("moments", data.blocks, _moments, data.neighborhood))
    frame = cache(lambda data, axes: data.frame or Task("fit", _attempt, data.framing, moments(data), axes))
    shared = cache(
        lambda data, axes, need: Total("radii", data.blocks, _statistic, data.neighborhood, need, frame(data, axes))
    )

    finished = dict(given or {})
    latest = {
        (data, method): Task(
            "fit", _attempt, _start, method.for_windows(data.neighborhood), frame(data, method.most_axes())
        )
        for data, method in _with_followed(wanted, finished)
    }
    earlier: dict[Fit, list[Task]] = {own: [] for own in latest}  # its states, and the sums that they came from
    stepped, early = list(latest), list[Task]()
    while latest:
        for own, state in zip(stepped, runner.results([*(latest[own] for own in stepped), *early]), strict=False):
            if isinstance(state, Finished):
                finished[own] = latest.pop(own)
            runner.retire(
                earlier[own][-2 - 2 * _KEPT_PASSES : -2 * _KEPT_PASSES] if own in latest else earlier[own][2:]
            )
        stepped, early, some = (
            [],
            [],
            dict[object, tuple[Any, float]](),
        )  # fits that are at the same pass read the same blocks, once
        for (data, method), state in latest.items():
            own_frame, number = frame(data, method.most_axes()), len(earlier[data, method]) // 2
            if number == MOST_PASSES:
                raise InputError(f"{type(method).__name__} has given no model after {MOST_PASSES:,} passes, the limit")
            blocks, share = some.setdefault(
                (id(data.blocks), method.most_blocks, number), _some_of(data.blocks, method.most_blocks, number)
            )
            own_sum = Total(
                "training" if number else "sums",
                blocks,
                _own_sum,
                data.neighborhood,
                method,
                own_frame,
                state,
                number,
                share,
            )
            inputs = [
                finished.get((data, need))
                if isinstance(need, Method)
                else own_sum
                if need is OWN_SUM
                else shared(data, method.most_axes(), need)
                for need in method.needs()
            ]
            if None in inputs:  # it waits for another method's model, but takes its sums in that one's pass
                early += filter(None, inputs)
                continue
            latest[data, method] = Task(
                "training" if number else "fit",
                _attempt,
                _update,
                method.for_windows(data.neighborhood),
                own_frame,
                state,
                *inputs,
            )
            earlier[data, method] += [state, own_sum]
            stepped.append((data, method))
    return finished


def _some_of(blocks: Any, most: int | None, number: int) -> tuple[Any, float]:
    """Those of one pass, and their share of all."""
    if not most or len(blocks) <= most:
        return blocks, 1.0
    return SomeBlocks(blocks, draw(len(blocks), most, 0, "blocks", number).tolist()), most / len(blocks)


def _with_followed(wanted: Iterable[Fit], given: Mapping[Fit, Task]) -> list[Fit]:
    found: dict[Fit, None] = {}
    for data, method in wanted:
        if (data, method) not in given:
            followed = [(data, need) for need in method.needs() if isinstance(need, Method)]
            found |= dict.fromkeys([*_with_followed(followed, given), (data, method)])
    return list(found)


def known(value: object) -> Task:
    return Task("fit", _itself, value)


def _itself(value: object) -> object:
    return value


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """What the data does not allow for one item or size must not stop the others."""
    if failed := next((argument for argument in arguments if isinstance(argument, Failed)), None):
        return failed
    try:
        return function(*arguments)
    except InputError as error:
        return Failed(str(error))


def _start(method: Method, frame: Frame) -> Finished | State:
    return _outcome(method.start(frame))


def _update(method: Method, frame: Frame, state: State, *sums: Any) -> Finished | State:
    if (outcome := method.update(frame, state.value, *sums)) is None:
        raise TypeError(f"{type(method).__name__}.update returned None. It should return a model, or the next state")
    return _outcome(outcome)


def _outcome(value: Any) -> Finished | State:
    return value if isinstance(value, Finished) else State(value)


def _moments(block: Any, neighborhood: Neighborhood) -> Moments | None:
    return add_all(map(moments_of, block.vectors(neighborhood)))  # type: ignore[no-any-return]


def _statistic(block: Any, neighborhood: Neighborhood, statistic: Statistic, frame: Frame) -> Any:
    return add_all(statistic.of(vectors, frame) for vectors in block.vectors(neighborhood, statistic.fits_dithered))


def _own_sum(
    block: Any, neighborhood: Neighborhood, method: Method, frame: Frame, state: State, passes: int, share: float
) -> Any:
    if (count := method.minibatch(state.value)) == 0:
        return None
    tiles = block.vectors(neighborhood, method.fits_dithered)
    if count:
        tiles = (share_of_draw(own, frame, round(count / share), method.random_state, "pass", passes) for own in tiles)
    return add_all(method.gather(state.value, own, frame) for own in tiles)
