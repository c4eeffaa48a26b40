"""The one fitting loop. Its blocks may be a NumPy array, the chunks of a Dask array, an item, or a whole corpus."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from rgdask.errors import InputError
from rgdask.methods.base import Method, Statistic, accumulated
from rgdask.methods.frame import Frame, fit_frame
from rgdask.methods.model import Failed, Finished
from rgdask.neighborhoods.moments import Moments, moments_of
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.runtime.tasks import Runner, Task, Total
from rgdask.sums import add_all

MOST_PASSES = 10_000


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
        lambda data, axes, need: Total(need.stage, data.blocks, _statistic, data.neighborhood, need, frame(data, axes))
    )

    finished = dict(given or {})
    latest = {
        (data, method): Task("fit", _attempt, _start, method, frame(data, method.most_axes()))
        for data, method in _with_followed(wanted, finished)
    }
    passes = dict.fromkeys(latest, 0)
    stepped, early = list(latest), list[Task]()
    while latest:
        for own, state in zip(stepped, runner.results([*(latest[own] for own in stepped), *early]), strict=False):
            if isinstance(state, Finished):
                finished[own] = latest.pop(own)
        stepped, early = [], []
        for (data, method), state in latest.items():
            axes, number = method.most_axes(), passes[data, method]
            if number == MOST_PASSES:
                raise InputError(f"{type(method).__name__} has given no model after {MOST_PASSES:,} passes, the limit")
            if (needs := method.needs()) is None:
                inputs: list[Any] = [
                    Total("sums", data.blocks, _own_sum, data.neighborhood, method, frame(data, axes), state, number)
                ]
            else:
                inputs = [finished.get((data, n)) if isinstance(n, Method) else shared(data, axes, n) for n in needs]
            if None in inputs:  # it waits for another method's model, but takes its sums in that one's pass
                early += filter(None, inputs)
                continue
            latest[data, method] = Task("fit", _attempt, _update, method, frame(data, axes), state, *inputs)
            passes[data, method] += 1
            stepped.append((data, method))
    return finished


def _with_followed(wanted: Iterable[Fit], given: Mapping[Fit, Task]) -> list[Fit]:
    found: dict[Fit, None] = {}
    for data, method in wanted:
        if (data, method) not in given:
            followed = [(data, need) for need in method.needs() or () if isinstance(need, Method)]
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
    return add_all(statistic.of(vectors, frame) for vectors in block.vectors(neighborhood))


def _own_sum(block: Any, neighborhood: Neighborhood, method: Method, frame: Frame, state: State, passes: int) -> Any:
    return add_all(accumulated(vectors, method, frame, state.value, passes) for vectors in block.vectors(neighborhood))
