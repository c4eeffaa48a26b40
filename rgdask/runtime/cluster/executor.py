"""Handing jobs to Dask with their dependencies, a window of them at a time."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from distributed import Client, Future

from rgdask.errors import RunError
from rgdask.runtime.checkpoints import LostCheckpointError
from rgdask.runtime.cluster.futures import LOST_SCHEDULER, outcome_of, packed, submit
from rgdask.runtime.cluster.health import Health
from rgdask.runtime.cluster.memory import Need
from rgdask.runtime.cluster.worker import Demands
from rgdask.runtime.executors import NOTHING, Needs, Watcher
from rgdask.runtime.jobs import Cost, Job
from rgdask.runtime.keys import code_version

WINDOW, WINDOW_PER_THREAD = 300, 4
WINDOW_BYTES = 2**24  # the scheduler holds several copies of each job
# Dask remembers all that an unfinished task descends from, so an unbroken chain would outgrow any window.
LONGEST_CHAIN = 20


@dataclass
class _Sent:
    future: Future
    stage: str
    chain: int  # the most jobs in a row that Dask holds because of this one
    size: int
    announced: bool = False


class OnDask:
    """An Executor.

    `patience` is in seconds without a worker. `upkeep` is called during a run with the number of jobs finished so
    far. `shares_path` has the workers import from this process's `sys.path`.
    """

    def __init__(
        self,
        client: Client,
        need: Need,
        patience: float,
        upkeep: Callable[[int], None] = lambda finished: None,
        shares_path: bool = False,
    ) -> None:
        self._client, self._need, self._upkeep, self._shares_path = client, need, upkeep, shares_path
        self._health = Health(client, need, patience)
        self._finished = 0
        self._sent: dict[str, _Sent] = {}  # by name, oldest first
        self._outcomes: SimpleQueue[tuple[str, Cost | Exception]] = SimpleQueue()

    def threads(self) -> int:
        """At least 1, since a cluster may get its workers only once it has jobs."""
        self._health.look()
        return max(1, self._health.threads())

    def execute(self, jobs: Iterable[Job], watcher: Watcher, needs: Needs = NOTHING) -> None:
        path = tuple(map(os.path.abspath, sys.path)) if self._shares_path else ()
        demands = Demands(code_version(), self._need, tuple(needs.urls), path)
        self._sent, self._outcomes = {}, SimpleQueue()
        self._health.begin()
        try:
            for order, job in enumerate(jobs):
                while not (self._outcomes.empty() and self._has_room_for(job)):
                    self._wait(watcher)
                self._send(job, demands, order, needs)
                self._attend(watcher)
            while self._sent:
                self._wait(watcher)
        except LostCheckpointError:
            self._drain(watcher)
            raise
        finally:
            for sent in self._sent.values():
                sent.future.release()

    def _unfinished_before(self, job: Job) -> list[_Sent]:
        return [self._sent[name] for name in job.after if name in self._sent]

    def _has_room_for(self, job: Job) -> bool:
        threads, window = self._health.threads(), WINDOW + WINDOW_PER_THREAD * self._health.threads()
        if len(self._sent) > 2 * max(threads, 1) and sum(sent.size for sent in self._sent.values()) > WINDOW_BYTES:
            return False
        return len(self._sent) < window and all(sent.chain < LONGEST_CHAIN for sent in self._unfinished_before(job))

    def _send(self, job: Job, demands: Demands, order: int, needs: Needs) -> None:
        before, work = self._unfinished_before(job), packed(job, demands, needs.plugins)
        future = submit(self._client, work, job.stage, [sent.future for sent in before], -order)
        self._sent[job.name] = _Sent(future, job.stage, 1 + max((sent.chain for sent in before), default=0), len(work))
        name, outcomes = job.name, self._outcomes

        async def report() -> None:
            outcomes.put((name, await outcome_of(future)))

        if (loop := self._client.loop) is None:
            raise RunError(LOST_SCHEDULER)
        loop.add_callback(report)

    def _wait(self, watcher: Watcher) -> None:
        """For one job to end, or for a second."""
        self._attend(watcher)
        try:
            name, outcome = self._outcomes.get(timeout=1)
        except Empty:
            return
        sent = self._sent.pop(name)
        sent.future.release()
        if isinstance(outcome, Exception):
            raise outcome
        self._finished += 1
        _announce(sent, watcher)
        watcher.finished(sent.stage, outcome)

    def _attend(self, watcher: Watcher) -> None:
        if self._sent:  # Dask does not say when a job starts, but the oldest is the first in line
            _announce(next(iter(self._sent.values())), watcher)
        if self._health.is_due():
            watcher.tick()
            self._upkeep(self._finished)
            self._health.check({sent.future.key for sent in self._sent.values()})

    def _drain(self, watcher: Watcher) -> None:
        """Jobs that ran on into the next attempt would remove checkpoints that it counts on."""
        while self._sent:
            with suppress(LostCheckpointError):
                self._wait(watcher)


def _announce(sent: _Sent, watcher: Watcher) -> None:
    if not sent.announced:
        sent.announced = True
        watcher.started(sent.stage)
