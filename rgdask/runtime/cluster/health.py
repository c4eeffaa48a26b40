"""Noticing that a cluster has stopped working, where Dask would wait for ever."""

import time
from collections.abc import Collection
from typing import Any

from distributed import Client

from rgdask.errors import RunError
from rgdask.runtime.cluster.futures import LOST_SCHEDULER, RESUME
from rgdask.runtime.cluster.memory import Need


class Health:
    def __init__(self, client: Client, need: Need, patience: float) -> None:
        self._client, self._need, self._patience = client, need, patience
        self._workers: dict[str, dict[str, Any]] = {}
        self._paused: set[str] = set()
        self._looked = self._last_working = 0.0
        self.begin()

    def begin(self) -> None:
        """Time without workers counts from here: a cluster that adapts has none while nothing is asked of it."""
        self.look()
        self._last_working = self._looked

    def threads(self) -> int:
        return sum(worker["nthreads"] for worker in self._workers.values() if worker["status"] == "running")

    def is_due(self) -> bool:
        return time.monotonic() - self._looked > 1 + len(self._workers) / 200  # the answer grows with the cluster

    def look(self) -> None:
        self._workers = self._ask("identity", n_workers=-1)["workers"]
        self._looked = time.monotonic()
        for worker in self._workers.values():
            self._need.check(worker["memory_limit"], worker["nthreads"])

    def check(self, keys: Collection[object]) -> None:
        """Moves the tasks with these keys off paused workers, and raises if none can be run for too long."""
        self.look()
        paused = {address for address, worker in self._workers.items() if worker["status"] == "paused"}
        if lasting := paused & self._paused:  # by now their heartbeats have told what they are still running
            self._move_off(lasting, keys)
        self._paused = paused
        busy = any(worker["metrics"].get("task_counts", {}).get("executing") for worker in self._workers.values())
        if self.threads() or busy:
            self._last_working = self._looked
        elif self._looked - self._last_working > self._patience:
            raise RunError(
                f"every worker has been paused for {self._patience:g} s, for want of memory. Restart them with "
                f"more, or with distributed.worker.memory.pause set to false. {RESUME}"
                if paused
                else f"the cluster has had no workers for {self._patience:g} s. Start some, look at their logs, "
                f"or raise cluster.timeout. {RESUME}"
            )

    def _move_off(self, paused: set[str], keys: Collection[object]) -> None:
        """Work stealing leaves a worker as many tasks as it has threads, even one that will never start them."""
        held = [key for address, own in self._ask("processing").items() if address in paused for key in own]
        if not (ours := [key for key in held if isinstance(key, str) and key in keys]):
            return

        def reschedule(dask_scheduler: Any) -> None:  # local, so that it is sent whole and not imported there
            for task in filter(None, map(dask_scheduler.tasks.get, ours)):
                worker = task.processing_on
                if worker and worker.address in paused and task not in worker.executing:
                    dask_scheduler.stream_handlers["reschedule"](task.key, stimulus_id="rgdask-paused-worker")

        try:
            self._client.run_on_scheduler(reschedule)
        except OSError:
            raise RunError(LOST_SCHEDULER) from None

    def _ask(self, question: str, **arguments: Any) -> Any:
        try:
            handler = getattr(self._client.scheduler, question)
            return self._client.sync(handler, callback_timeout=max(self._patience, 30), **arguments)
        except (OSError, AttributeError, RuntimeError):  # a closed client has no scheduler to ask, and no loop
            raise RunError(LOST_SCHEDULER) from None
