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
    # If so many evenly spread vectors are enough after the moments, with the seed of that draw.
    thinned: tuple[int, int] | None = None


Fit = tuple[Data, Method]


@dataclass(frozen=True)
class State:
    value: Any


def fit(runner: Runner, wanted: Iterable[Fit], given: Mapping[Fit, Task] | None = None) -> dict[Fit, Task]:
    """Fit them all in as few passes as they allow. Each task that comes back gives a model, or `Failed`."""
    finished, shared = dict(given or {}), _Shared()
    going, early = [_Fitting(*own, shared) for own in _with_followed(wanted, finished)], list[Task]()
    waiting: list[_Fitting] = []
    while going or waiting:
        states = runner.results([*(fitting.latest for fitting in going), *early])
        for fitting, state in zip(going, states, strict=False):
            runner.retire(fitting.spent(isinstance(state, Finished)))
            if isinstance(state, Finished):
                finished[fitting.data, fitting.method] = fitting.latest
            else:
                waiting.append(fitting)
        unfinished, going, waiting, early = waiting, [], [], []
        for fitting in unfinished:
            if None in (inputs := fitting.inputs(finished)):
                early += filter(None, inputs)  # it waits for another method's model, but takes its sums in that pass
                waiting.append(fitting)
            else:
                fitting.step(inputs)
                going.append(fitting)
    return finished


class _Shared:
    """What fits to the same data compute once, and the blocks that they read together."""

    def __init__(self) -> None:
        moments = cache(lambda data: Total("moments", data.blocks, _moments, data.neighborhood))
        self.frame = cache(lambda data, axes: data.frame or Task("fit", _attempt, data.framing, moments(data), axes))
        self.total = cache(
            lambda data, need, frame: Total(
                "radii", data.blocks, _statistic, data.neighborhood, data.thinned, need, frame
            )
        )
        self._drawn: dict[tuple[int, int | None, int], tuple[Any, float]] = {}

    def blocks_of_pass(self, blocks: Any, most: int | None, number: int) -> tuple[Any, float]:
        if (key := (id(blocks), most, number)) not in self._drawn:
            self._drawn[key] = _some_of(blocks, most, number)
        return self._drawn[key]


class _Fitting:
    """The tasks of one fit so far."""

    def __init__(self, data: Data, method: Method, shared: _Shared) -> None:
        self.data, self.method, self.shared = data, method, shared
        self.frame = shared.frame(data, method.most_axes())
        self.latest = Task("fit", _attempt, _start, method.for_windows(data.neighborhood), self.frame)
        self.passes: list[list[Task]] = []  # for each, the state that it began from, and its own sum

    def inputs(self, finished: Mapping[Fit, Task]) -> list[Task | None]:
        """Of the next update, with None for another method's model that is not there yet."""

        def task_for(need: Statistic | Method) -> Task | None:
            if isinstance(need, Method):
                return finished.get((self.data, need))
            return self._own_sum() if need is OWN_SUM else self.shared.total(self.data, need, self.frame)

        return [task_for(need) for need in self.method.needs()]

    def _own_sum(self) -> Task:
        number, method = len(self.passes), self.method
        blocks, share = self.shared.blocks_of_pass(self.data.blocks, method.most_blocks, number)
        arguments = self.data.neighborhood, method, self.frame, self.latest, number, share
        return Total("training" if number else "sums", blocks, _own_sum, *arguments)

    def step(self, inputs: list[Any]) -> None:
        if len(self.passes) == MOST_PASSES:
            raise InputError(f"{type(self.method).__name__} has given no model after {MOST_PASSES:,} passes, the limit")
        stage, method = "training" if self.passes else "fit", self.method.for_windows(self.data.neighborhood)
        own_sums = [task for need, task in zip(self.method.needs(), inputs, strict=True) if need is OWN_SUM]
        self.passes.append([self.latest, *own_sums])
        self.latest = Task(stage, _attempt, _update, method, self.frame, self.latest, *inputs)

    def spent(self, is_finished: bool) -> list[Task]:
        """What no later task needs."""
        passes = self.passes[1:] if is_finished else self.passes[-1 - _KEPT_PASSES : -_KEPT_PASSES]
        return [task for own in passes for task in own]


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


def _statistic(
    block: Any, neighborhood: Neighborhood, thinned: tuple[int, int] | None, statistic: Statistic, frame: Frame
) -> Any:
    tiles = block.vectors(neighborhood)
    return add_all(statistic.of(vectors.spread(*thinned) if thinned else vectors, frame) for vectors in tiles)


def _own_sum(
    block: Any, neighborhood: Neighborhood, method: Method, frame: Frame, state: State, passes: int, share: float
) -> Any:
    if (count := method.minibatch(state.value)) == 0:
        return None
    tiles = block.vectors(neighborhood)
    if count:
        tiles = (share_of_draw(own, frame, round(count / share), method.random_state, "pass", passes) for own in tiles)
    return add_all(method.gather(state.value, own, frame) for own in tiles)
