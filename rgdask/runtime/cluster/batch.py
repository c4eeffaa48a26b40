"""Keeping a number of batch jobs in the queue, for as long as they are of use."""

import asyncio
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from rgdask.errors import RunError, cause_of
from rgdask.runtime.cluster import slurm
from rgdask.runtime.cluster.blame import BlameOnlyForCrashes
from rgdask.runtime.cluster.futures import RESUME
from rgdask.runtime.cluster.settings import Jobqueue

MOST_IN_VAIN = 3  # jobs in a row, each the replacement of the last
_SECONDS_TO_RETURN = 60  # a nanny has restarted its worker long before
_AT_ONCE = 16  # commands to the queue


@dataclass
class _BatchJob:
    handle: Any  # dask-jobqueue's
    in_vain: int  # how many of those that it replaces were of no use
    finished_before: int  # the run's tasks, when it was submitted
    since: float = field(default_factory=time.monotonic)  # when it was submitted, or last had a worker
    had_worker: bool = False
    listed: bool = False  # by the queue, at any time


class _Arrivals(SchedulerPlugin):
    """A worker may come and go between two of our looks."""

    def __init__(self, jobs: dict[str, _BatchJob]) -> None:
        self._jobs = jobs

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        if job := self._jobs.get(_job_name(scheduler.workers[worker].name)):
            job.since, job.had_worker = time.monotonic(), True


class Batch:
    """dask-jobqueue's own scaling takes a job that died for one that is still queued, and so is not used."""

    def __init__(self, cluster: Any, settings: Jobqueue) -> None:
        self._cluster, self._settings = cluster, settings
        self._jobs: dict[str, _BatchJob] = {}  # by the name that their workers' names begin with
        self._numbers = itertools.count()
        self._commands = asyncio.Semaphore(_AT_ONCE)
        self._submissions: list[asyncio.Task[None]] = []
        self._closing = False
        self._next_look = 0.0

    async def start(self) -> None:
        self._cluster.scheduler.add_plugin(BlameOnlyForCrashes(self._cluster.scheduler))
        self._cluster.scheduler.add_plugin(_Arrivals(self._jobs))
        await self._submit([0] * self._settings.jobs, finished=0)

    async def close(self) -> None:
        self._closing = True
        await asyncio.gather(*self._submissions, return_exceptions=True)  # or their jobs would stay in the queue
        await asyncio.gather(*map(self._cancel, list(self._jobs)))

    def replace_ended(self, finished: int) -> None:
        """`finished` counts the run's tasks. Raises once no job is left."""
        ended = self._ended(self._cluster.sync(self._connected))
        for name, state in ended.items():
            job = self._jobs[name]
            in_vain = 0 if job.had_worker and finished > job.finished_before else job.in_vain + 1
            if in_vain < MOST_IN_VAIN:
                try:
                    self._cluster.sync(self._submit, [in_vain], finished)
                except RunError:
                    if len(ended) < len(self._jobs):  # the run goes on meanwhile, and the queue may recover
                        self._next_look = time.monotonic() + 30
                        return
                    raise
            self._cluster.sync(self._cancel, name)
            if not self._jobs:
                raise RunError(self._given_up(job, state))

    def _ended(self, connected: set[str]) -> dict[str, str]:
        """The last state of each job that is over. The queue is asked only about jobs without a worker."""
        now = time.monotonic()
        for name in connected & self._jobs.keys():
            self._jobs[name].since = now
        absent = {name: job for name, job in self._jobs.items() if name not in connected}
        if not absent or now < self._next_look:
            return {}
        waited = now - max(job.since for job in absent.values())
        self._next_look = now + min(max(2, waited / 4), 30)  # spares the queue during a long wait
        states = slurm.job_states() if self._settings.kind == "slurm" else None
        ended = {}
        for name, job in absent.items():
            state = (states or {}).get(job.handle.job_id)
            job.listed |= state is not None
            forgotten = job.listed and states is not None and state is None
            deserted = job.had_worker and state is None and now - job.since > _SECONDS_TO_RETURN
            if state in slurm.ENDED or forgotten or deserted:
                ended[name] = state or "gone"
        return ended

    def _given_up(self, job: _BatchJob, state: str) -> str:
        cause, remedy = (
            ("before a task is finished", "Raise walltime or memory in cluster.jobqueue, or look at their logs")
            if job.had_worker
            else ("before a worker starts", "Look at their logs, which go to cluster.jobqueue.log_directory if set")
        )
        last = f"job {job.handle.job_id}: {state}"
        return f"the {self._settings.kind} jobs keep ending {cause} ({last}). {remedy}. {RESUME}"

    async def _connected(self) -> set[str]:
        return {_job_name(worker.name) for worker in self._cluster.scheduler.workers.values()}

    async def _submit(self, in_vain: list[int], finished: int) -> None:
        self._submissions = [asyncio.create_task(self._submit_one(count, finished)) for count in in_vain]
        await asyncio.shield(asyncio.gather(*self._submissions))

    async def _submit_one(self, in_vain: int, finished: int) -> None:
        scheduler, spec, name = self._cluster.scheduler, self._cluster.new_spec, f"job{next(self._numbers)}"
        async with self._commands:
            if self._closing:
                return
            handle = spec["cls"](scheduler.contact_address or scheduler.address, name=name, **spec["options"])
            try:
                await handle
            except (OSError, RuntimeError, ValueError) as error:
                # Only the queue's own words: the library may quote the script, whose prologue may hold secrets.
                cause = cause_of(RunError(str(error).rpartition("stderr:")[2]))
                raise RunError(f"{self._settings.kind} did not take the job: {cause}") from None
            self._jobs[name] = _BatchJob(handle, in_vain, finished)

    async def _cancel(self, name: str) -> None:
        async with self._commands:
            with suppress(OSError, KeyError):
                await self._jobs.pop(name).handle.close()


def _job_name(worker_name: object) -> str:
    return str(worker_name).partition("-")[0]


@contextmanager
def batch_jobs(cluster: Any, settings: Jobqueue) -> Iterator[Batch]:
    batch = Batch(cluster, settings)
    try:
        cluster.sync(batch.start)
        yield batch
    finally:
        cluster.sync(batch.close)
