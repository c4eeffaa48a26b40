"""Tasks named by what they compute, and fixed trees that merge their results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from rgdask.storage.parts import Parts, digest

FAN_IN = 8


@dataclass(frozen=True, eq=False)
class Task:
    """`function(*arguments)`, where a Task among the arguments, or in a list or dict there, gives its result."""

    key: str
    stage: str
    function: Callable[..., Any]
    arguments: Sequence[Any] = ()
    frees: Sequence["Task"] = ()  # results that nothing needs once this one is kept
    merges: Callable[[], list["Task"]] | None = None  # made on demand, so that no graph is ever held whole

    def expand(self) -> tuple[Sequence[Any], list["Task"], Sequence["Task"]]:
        """The arguments, the tasks among them, and the tasks to free."""
        if self.merges:
            children = self.merges()
            return children, children, children
        inputs: list[Task] = []
        substitute(self.arguments, Task, inputs.append)
        return self.arguments, inputs, self.frees


def known(parts: Parts, key: str, value: Any) -> Task:
    """A task that is done from the start, so that a large value need not travel with those that use it."""
    parts.save(key, value)
    return Task(key, "", lambda: value)


def substitute(arguments: Any, kind: type, replacement: Callable[[Any], Any]) -> Any:
    if isinstance(arguments, kind):
        return replacement(arguments)
    if type(arguments) in (list, tuple):
        return [substitute(inner, kind, replacement) for inner in arguments]
    if type(arguments) is dict:
        return {key: substitute(inner, kind, replacement) for key, inner in arguments.items()}
    return arguments


def add(first: Any, second: Any) -> Any:
    """`+`, key by key for dicts, and with None for nothing."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {key: add(first.get(key), second.get(key)) for key in {**first, **second}}
    return first + second


def add_all(parts: Iterable[Any]) -> Any:
    return reduce(add, parts)


def total(key: str, stage: str, indices: range, leaf: Callable[[int], Task]) -> Task:
    """The sum of the leaves. The tree's shape depends on their number alone, and so does the rounding."""
    if len(indices) == 1:
        return leaf(indices[0])
    step = 1
    while step * FAN_IN < len(indices):
        step *= FAN_IN

    def children() -> list[Task]:
        return [total(key, stage, indices[at : at + step], leaf) for at in range(0, len(indices), step)]

    return Task(digest(key, indices), stage, add_all, merges=children)


def evaluate(task: Task, known: dict[str, Any] | None = None) -> Any:
    """Compute a small graph here and now."""
    results = {} if known is None else known
    if task.key not in results:
        arguments = substitute(task.expand()[0], Task, lambda inner: evaluate(inner, results))
        results[task.key] = task.function(arguments) if task.merges else task.function(*arguments)
    return results[task.key]
