"""Telling a task that killed its worker from a batch job that ended under it."""

from typing import Any

from distributed import Scheduler, SchedulerPlugin


class BlameOnlyForCrashes(SchedulerPlugin):
    """Dask counts every lost worker against the tasks that it held, and gives a task up at the fourth.

    A worker that crashed is restarted by its nanny under the same name, and one whose job ended is not. So the
    count is taken back when a worker goes, and made again if it returns. That needs no knowledge of the time
    limit, and covers preemption and lost nodes too.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._names: dict[str, object] = {}  # by address
        self._held: dict[object, Any] = {}  # the keys of a lost worker's tasks, by its name
        self._blamed: dict[str, Any] = {}  # those keys, by the address of the worker that came in its place

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        name = self._names[worker] = scheduler.workers[worker].name
        self._blamed[worker] = self._held.pop(name, ())
        self._count(self._blamed[worker], +1)

    def log_event(self, topic: str, msg: Any) -> None:
        action = msg.get("action") if topic in self._names and isinstance(msg, dict) else None
        if action == "closing-worker":
            # The queue's signal may reach a worker first. Its nanny then restarts it, only to close it.
            self._count(self._blamed.pop(topic, ()), -1)
        elif action == "remove-worker":
            name = self._names.pop(topic)
            self._blamed.pop(topic, None)
            if not msg.get("expected"):
                self._held[name] = msg["processing-tasks"]
                self._count(self._held[name], -1)

    def _count(self, keys: Any, change: int) -> None:
        for task in filter(None, map(self._scheduler.tasks.get, keys)):
            task.suspicious += change
