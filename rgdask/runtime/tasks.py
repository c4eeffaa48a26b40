"""What is to be computed, apart from who computes it and where the results are kept."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from rgdask.runtime.keys import Keyed, key_of
from rgdask.sums import add_all

FAN_IN = 8


class Task(Keyed):
    """`function(*arguments)`. A task among the arguments, or in a list or dict there, stands for its result.

    A task that returns None is run for what it writes. It leaves no checkpoint, so it runs whenever it is asked for.
    """

    def __init__(self, stage: str, function: Callable[..., Any], *arguments: Any) -> None:
        self.stage, self.function, self.arguments = stage, function, arguments

    @cached_property
    def key(self) -> str:
        return key_of(self.function, self.arguments)

    @cached_property
    def inputs(self) -> list["Task"]:
        found: list[Task] = []
        substitute(self.arguments, Task, found.append)
        return found


class Total(Task):
    """The sum of `function(block, *arguments)` over blocks, in an order that depends on their number alone.

    Totals over the same blocks that are asked for together share one pass, in which each block is made once.
    """

    def __init__(self, stage: str, blocks: Any, function: Callable[..., Any], *arguments: Any) -> None:
        super().__init__(stage, function, *arguments)
        self.blocks = blocks

    @cached_property
    def key(self) -> str:
        return key_of(self.blocks, self.function, self.arguments)


class Runner(Protocol):
    def results(self, tasks: Sequence[Task]) -> Iterable[Any]: ...

    def retire(self, tasks: Sequence[Task]) -> None:
        """Give up the room of these results. They count as done, and are `Spent`."""


@dataclass(frozen=True)
class Spent:
    """In place of a result that later ones have been computed from, and that nothing needs any more."""


@dataclass(frozen=True)
class SomeBlocks:
    blocks: Any
    numbers: list[int]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, at: int) -> Any:
        return self.blocks[self.numbers[at]]


def substitute(arguments: Any, kind: type, replacement: Callable[[Any], Any]) -> Any:
    if isinstance(arguments, kind):
        return replacement(arguments)
    if type(arguments) in (list, tuple):
        return [substitute(inner, kind, replacement) for inner in arguments]
    if type(arguments) is dict:
        return {key: substitute(inner, kind, replacement) for key, inner in arguments.items()}
    return arguments


def sum_of(stage: str, tasks: Sequence[Task]) -> Task:
    """Through a tree whose shape, and so whose rounding, depends on their number alone."""
    if len(tasks) == 1:
        return tasks[0]
    return Task(stage, add_all, [sum_of(stage, tasks[own.start : own.stop]) for own in branches(range(len(tasks)))])


def branches(leaves: range) -> list[range]:
    step = 1
    while step * FAN_IN < len(leaves):
        step *= FAN_IN
    return [leaves[at : at + step] for at in range(0, len(leaves), step)]


def undone(tasks: Iterable[Task], is_done: Callable[[Task], bool]) -> Iterator[list[Task]]:
    """What is needed for these tasks, each after its inputs: a lone task, or the totals that share a pass."""
    passes_below: dict[Task, int] = {}

    pending = [task for task in tasks if not is_done(task)][::-1]
    while pending:  # not by recursion, since a fit may take thousands of passes
        task = pending[-1]
        if inputs := [own for own in task.inputs if own not in passes_below and not is_done(own)]:
            pending += inputs[::-1]
        else:
            below = max((passes_below.get(own, 0) for own in task.inputs), default=0)
            passes_below[pending.pop()] = below + isinstance(task, Total)
    together: dict[object, list[Task]] = {}
    # The sort is stable, and so keeps a task behind its inputs.
    for task in sorted(passes_below, key=lambda task: (passes_below[task], not isinstance(task, Total))):
        together.setdefault((id(task.blocks), passes_below[task]) if isinstance(task, Total) else task, []).append(task)
    return iter(together.values())


Call = tuple[Callable[..., Any], Sequence[Any]]


def on_block(block: Any, calls: Sequence[Call]) -> Iterator[Any]:
    return (function(block, *arguments) for function, arguments in calls)


def _sum_here(blocks: Iterable[Any], calls: Sequence[Call]) -> list[Any]:
    return [add_all(own) for own in zip(*(list(on_block(block, calls)) for block in blocks), strict=True)]


class InMemory:
    """Computes at once, and keeps the results until it is dropped. It derives no key."""

    def __init__(self, sum_over: Callable[[Any, Sequence[Call]], list[Any]] = _sum_here) -> None:
        self._sum_over = sum_over
        self._known: dict[Task, Any] = {}

    def results(self, tasks: Sequence[Task]) -> list[Any]:
        for together in undone(tasks, self._known.__contains__):
            calls = [(task.function, substitute(task.arguments, Task, self._known.get)) for task in together]
            if isinstance(first := together[0], Total):
                self._known.update(zip(together, self._sum_over(first.blocks, calls), strict=True))
            else:
                self._known[first] = first.function(*calls[0][1])
        return [self._known[task] for task in tasks]

    def retire(self, tasks: Sequence[Task]) -> None:
        self._known |= {task: Spent() for task in tasks if task in self._known}
