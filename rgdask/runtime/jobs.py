"""Tasks as they are handed to an executor. Inputs and results go through checkpoints, never through Dask."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import psutil

from rgdask.runtime.checkpoints import Checkpoints, LostCheckpointError
from rgdask.runtime.keys import key_of
from rgdask.runtime.tasks import Call, Spent, Task, Total, branches, on_block, substitute
from rgdask.sums import add_all


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int  # of the whole process


@dataclass(frozen=True)
class Job:
    """It may be run again at any time, as Dask does when it has lost a worker."""

    name: str  # unique among the jobs that are executed together
    stage: str
    work: Callable[[], None]
    after: Sequence[str] = ()  # the names of earlier jobs that must have finished

    def __call__(self) -> Cost:
        process, finished = psutil.Process(), threading.Event()
        began, peak = time.perf_counter(), process.memory_info().rss

        def watch() -> None:
            nonlocal peak
            while not finished.wait(0.02):
                peak = max(peak, process.memory_info().rss)

        threading.Thread(target=watch, daemon=True).start()
        try:
            self.work()
        finally:
            finished.set()
        return Cost(time.perf_counter() - began, peak)


@dataclass(frozen=True)
class _Stored:
    key: str


def _call_of(task: Task) -> Call:
    return task.function, substitute(task.arguments, Task, lambda inner: _Stored(inner.key))


def _loaded(checkpoints: Checkpoints, call: Call) -> Call:
    def load(stored: _Stored) -> Any:
        if isinstance(result := checkpoints.load(stored.key), Spent):
            checkpoints.remove_damaged(Spent)  # so that the whole chain is computed again
            raise LostCheckpointError(f"checkpoints in {checkpoints.url} keep getting lost. Check the disk")
        return result

    return call[0], substitute(call[1], _Stored, load)


def _run_task(checkpoints: Checkpoints, key: str, call: Call) -> None:
    if not checkpoints.has(key):
        function, arguments = _loaded(checkpoints, call)
        if (result := function(*arguments)) is not None:
            checkpoints.save(key, result)


def job_of(task: Task, checkpoints: Checkpoints, after: Sequence[str]) -> Job:
    return Job(task.key, task.stage, partial(_run_task, checkpoints, task.key, _call_of(task)), after)


@dataclass(frozen=True)
class _Node:
    """The sums of a pass over some of its blocks. Only one total is in memory at a time."""

    checkpoints: Checkpoints
    key: str
    above: Sequence[str]  # the nodes that it is added into, nearest first. A node that is finished removes its inputs
    totals: Sequence[str]  # where the last node leaves the sums

    def _is_done(self) -> bool:
        return any(map(self.checkpoints.has, [self.key, *self.above])) or all(map(self.checkpoints.has, self.totals))

    def _save(self, sums: Iterable[Any]) -> None:
        if self.above:
            self.checkpoints.save_each(self.key, sums)
        else:
            for key, value in zip(self.totals, sums, strict=True):
                self.checkpoints.save(key, value)

    def compute(self, block: Any, calls: Sequence[Call]) -> None:
        if not self._is_done():
            self._save(next(on_block(block, [_loaded(self.checkpoints, call)])) for call in calls)

    def merge(self, below: Sequence[str]) -> None:
        if not self._is_done():
            inputs = [self.checkpoints.load_each(key) for key in below]
            self._save(add_all(next(own) for own in inputs) for _ in self.totals)
        for key in below:
            self.checkpoints.remove_each(key)


class Pass:
    """The jobs of totals that share their blocks. They are made on demand, so that none is held for long."""

    def __init__(self, totals: Sequence[Total], checkpoints: Checkpoints, done: set[str]) -> None:
        self._totals = list({total.key: total for total in totals}.values())
        self._checkpoints, self._done = checkpoints, done
        self._blocks, self.stage = totals[0].blocks, totals[0].stage
        self._key, self._all = key_of(self._totals), range(len(self._blocks))
        self.name = self._name(self._all)

    def _name(self, blocks: range) -> str:
        return key_of(self._key, blocks)

    def _nodes(self, blocks: range, above: list[str]) -> Iterator[tuple[range, list[str], list[str]]]:
        if (name := self._name(blocks)) not in self._done:
            below = branches(blocks) if len(blocks) > 1 else []
            for own in below:
                yield from self._nodes(own, [name, *above])
            yield blocks, [name, *above], [self._name(own) for own in below]

    def __len__(self) -> int:
        return sum(1 for _ in self._nodes(self._all, []))

    def jobs(self, after: Sequence[str]) -> Iterator[Job]:
        calls, keys = [_call_of(total) for total in self._totals], [total.key for total in self._totals]
        for blocks, (name, *above), below in self._nodes(self._all, []):
            node = _Node(self._checkpoints, name, above, keys)
            if below:
                yield Job(name, self.stage, partial(node.merge, below), below)
            else:
                yield Job(name, self.stage, partial(node.compute, self._blocks[blocks.start], calls), after)
