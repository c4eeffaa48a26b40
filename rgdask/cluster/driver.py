"""Sending tasks to Dask as their inputs become ready, and passing over those that are done already."""

import heapq
import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError
from distributed.comm import CommClosedError

from rgdask.cluster.progress import Progress
from rgdask.cluster.tasks import Task, substitute
from rgdask.cluster.worker import Job, Stored
from rgdask.errors import RunError
from rgdask.storage.lock import Lock
from rgdask.storage.parts import LostPartError, Parts, code_version

_MOST_HELD = 2000
_MOST_REPAIRS = 3
_RESUME = "Finished work is kept: run the same command to go on"


@dataclass
class _Node:
    order: int
    stage: str
    job: Job
    waiting_for: set[str]
    dependents: list["_Node"] = field(default_factory=list)


@dataclass
class Driver:
    client: Client
    progress: Progress
    timeout: float  # seconds without any worker
    locks: list[Lock] = field(default_factory=list)  # the run stops when it loses one

    def run(self, parts: Parts, roots: Sequence[Task]) -> list[Any]:
        """The roots' results, which stay in `parts`. One damaged checkpoint has them all checked and redone."""
        repairs = 0
        while True:
            try:
                self._complete(parts, roots)
                return [parts.load(root.key) for root in roots]
            except LostPartError:
                if (repairs := repairs + 1) > _MOST_REPAIRS:
                    raise
                parts.remove_damaged()

    def _complete(self, parts: Parts, roots: Sequence[Task]) -> None:
        """Neither we nor the scheduler hold more than a window of tasks."""
        done = parts.keys()
        self.progress.expect(Counter(task.stage for task, *_ in _undone(roots, done)))
        upcoming, order = _undone(roots, done), itertools.count()
        held: dict[str, _Node] = {}
        ready: list[tuple[int, str]] = []
        running: dict[Future, _Node] = {}
        finished: SimpleQueue[Future] = SimpleQueue()
        slots, counted, last_seen = 0, -1.0, time.monotonic()
        try:
            while True:
                for task, arguments, inputs, frees in itertools.islice(upcoming, _MOST_HELD - len(held)):
                    stored = substitute(arguments, Task, lambda inner: Stored(inner.key))
                    freed = [inner.key for inner in frees]
                    job = Job(code_version(), parts, task.key, task.function, stored, bool(task.merges), freed)
                    node = held[task.key] = _Node(
                        next(order), task.stage, job, {i.key for i in inputs if i.key in held}
                    )
                    for key in node.waiting_for:
                        held[key].dependents.append(node)
                    if not node.waiting_for:
                        heapq.heappush(ready, (node.order, task.key))
                if not held:
                    return
                for lock in self.locks:
                    lock.check()
                if time.monotonic() - counted > 1:
                    slots, counted = self._slots(), time.monotonic()
                    last_seen = counted if slots else last_seen
                    if counted - last_seen > self.timeout:
                        raise RunError(f"the cluster has had no workers for {self.timeout:g} s. {_RESUME}")
                while ready and len(running) < slots:
                    node = held[heapq.heappop(ready)[1]]
                    future = self.client.submit(node.job, key=f"{node.stage}-{uuid4().hex}", priority=-node.order)
                    future.add_done_callback(finished.put)
                    running[future] = node
                    self.progress.started(node.stage)
                try:
                    future = finished.get(timeout=1)
                except Empty:
                    self.progress.tick()
                    continue
                node = running.pop(future)
                self.progress.finished(node.stage, *_outcome(future, node.stage))
                future.release()
                del held[node.job.key]
                for dependent in node.dependents:
                    dependent.waiting_for.remove(node.job.key)
                    if not dependent.waiting_for:
                        heapq.heappush(ready, (dependent.order, dependent.job.key))
        except LostPartError:
            for future, node in running.items():  # they would free checkpoints that the next attempt counts on
                with suppress(LostPartError):
                    _outcome(future, node.stage)
            raise
        finally:
            for future in running:
                future.release()

    def _slots(self) -> int:
        """Hardly more than the threads: a task sent early may wait behind a long one while a worker idles."""
        try:
            asked = self.client.sync(self.client.scheduler.ncores, callback_timeout=max(self.timeout, 30))
            threads: int = sum(asked.values())
        except (OSError, CommClosedError, AttributeError):  # a closed client has no scheduler to ask
            raise RunError(f"the connection to the scheduler was lost. {_RESUME}") from None
        return threads + threads // 4


def _undone(roots: Sequence[Task], done: set[str]) -> Iterator[tuple[Task, Sequence[Any], list[Task], Sequence[Task]]]:
    """Each task that is still needed, once, after its inputs."""
    seen: set[str] = set()

    def visit(task: Task, shared: bool) -> Iterator[Any]:
        if task.key in done or task.key in seen:
            return
        if shared:
            seen.add(task.key)
        arguments, inputs, frees = task.expand()
        for inner in inputs:
            yield from visit(inner, shared=not task.merges)
        yield task, arguments, inputs, frees

    for root in roots:
        yield from visit(root, shared=True)


def _outcome(future: Future, stage: str) -> tuple[float, int]:
    try:
        seconds, peak = future.result()
    except KilledWorker:
        raise RunError(
            f"a task of the {stage} stage ended several workers in turn, most likely for want of memory. "
            f"Raise cluster.memory_limit. {_RESUME}"
        ) from None
    except (FutureCancelledError, CommClosedError):
        raise RunError(f"the connection to the scheduler was lost. {_RESUME}") from None
    return seconds, peak
