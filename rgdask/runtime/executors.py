"""Who runs jobs. A plan does not know whether that is this process or a cluster."""

from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Protocol

from rgdask.runtime.jobs import Cost, Job


class Watcher(Protocol):
    def started(self, stage: str) -> None: ...

    def finished(self, stage: str, cost: Cost) -> None: ...

    def tick(self) -> None:
        """Called between jobs, and about once a second during a wait. It may raise, to stop the run."""


class Plugins(Protocol):
    """A user's own code, which must be the very same on every worker."""

    @property
    def key(self) -> str: ...

    def check(self, host: str) -> None:
        """Raise an InputError if this process has other code."""


@dataclass(frozen=True)
class Needs:
    """What a process must have, to run the jobs as this one would."""

    urls: Sequence[str] = ()
    plugins: Plugins | None = None


NOTHING = Needs()


class Executor(Protocol):
    def execute(self, jobs: Iterable[Job], watcher: Watcher, needs: Needs = NOTHING) -> None:
        """Run them all. Each comes after those that it waits for; a name that never came is finished already.

        If a job fails for good, its error is raised.
        """

    def threads(self) -> int:
        """How many jobs can run at once just now."""


class ThisProcess:
    """For work that is done before a cluster would have started."""

    def execute(self, jobs: Iterable[Job], watcher: Watcher, needs: Needs = NOTHING) -> None:
        for job in jobs:
            watcher.tick()
            watcher.started(job.stage)
            watcher.finished(job.stage, job())

    def threads(self) -> int:
        return 1


@dataclass(frozen=True)
class Threads:
    """The same on several cores, for jobs that spend their time outside the interpreter."""

    count: int

    def execute(self, jobs: Iterable[Job], watcher: Watcher, needs: Needs = NOTHING) -> None:
        running: dict[Future[Cost], Job] = {}

        def wait_for_one() -> None:
            watcher.tick()
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                watcher.finished(running.pop(future).stage, future.result())

        with ThreadPoolExecutor(self.count) as pool:
            for job in jobs:
                while len(running) >= self.count or any(own.name in job.after for own in running.values()):
                    wait_for_one()
                watcher.started(job.stage)
                running[pool.submit(job)] = job
            while running:
                wait_for_one()

    def threads(self) -> int:
        return self.count
