"""Running tasks so that a run can go on after a kill: what has a checkpoint is not computed again."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from rgdask.runtime.checkpoints import Checkpoints, LostCheckpointError
from rgdask.runtime.executors import NOTHING, Executor, Needs
from rgdask.runtime.jobs import Job, Pass, job_of
from rgdask.runtime.progress import Progress
from rgdask.runtime.tasks import Spent, Task, Total, undone

_MOST_REPAIRS = 3

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Calls:
    """A function that is called `count` times for what it writes. The arguments are made as they are needed."""

    stage: str
    function: Callable[..., None]
    count: int
    arguments: Iterable[Sequence[Any]]

    def jobs(self) -> Iterator[Job]:
        for at, arguments in enumerate(self.arguments):
            yield Job(f"{self.stage}-{at}", self.stage, partial(self.function, *arguments))


@dataclass
class Resumable:
    executor: Executor
    checkpoints: Checkpoints
    progress: Progress
    needs: Needs = NOTHING
    used: set[str] = field(default_factory=set)  # the keys of all that was asked for, and of its inputs
    _waiting: dict[str, Calls] = field(default_factory=dict, init=False)  # by the stage that they are to follow

    def results(self, tasks: Sequence[Task]) -> Iterator[Any]:
        self.run(tasks)
        return (self.checkpoints.load(task.key) for task in tasks)

    def run(self, tasks: Sequence[Task]) -> None:
        self.used |= {task.key for together in undone(tasks, lambda task: task.key in self.used) for task in together}
        done = self.checkpoints.keys()
        job_for: dict[str, str] = {}
        counts: Counter[str] = Counter()
        planned: list[Iterable[Job]] = []
        for together in undone(tasks, lambda task: task.key in done):
            if not (together := [task for task in together if task.key not in job_for]):
                continue  # equal to tasks that are planned already
            after = list({job_for[own.key]: None for task in together for own in task.inputs if own.key in job_for})
            if isinstance(together[0], Total):
                shared = Pass(cast(list[Total], together), self.checkpoints, done)
                name, count, jobs = shared.name, len(shared), shared.jobs(after)
            else:
                name, count, jobs = together[0].key, 1, iter([job_of(together[0], self.checkpoints, after)])
            job_for |= {task.key: name for task in together}
            counts[together[0].stage] += count
            planned.append(jobs)
        for stage in counts.keys() & self._waiting.keys():
            calls = self._waiting.pop(stage)
            counts[calls.stage] += calls.count
            planned.append(calls.jobs())
        self.progress.expect(counts)
        self.executor.execute((job for jobs in planned for job in jobs), self.progress, self.needs)

    def each(self, stage: str, function: Callable[..., None], count: int, arguments: Iterable[Sequence[Any]]) -> None:
        """Call a function `count` times for what it writes. The arguments are made as they are needed."""
        self.progress.expect(Counter({stage: count}))
        self.executor.execute(Calls(stage, function, count, arguments).jobs(), self.progress, self.needs)

    @contextmanager
    def filling_in(self, after_stage: str, calls: Calls) -> Iterator[None]:
        """Give these calls to the workers that would idle while the tasks that follow a stage are run.

        They queue behind the first tasks to include that stage. If there are none, they are made at the end.
        """
        self._waiting[after_stage] = calls
        try:
            yield
        finally:
            left = self._waiting.pop(after_stage, None)
        if left:
            self.each(calls.stage, calls.function, calls.count, calls.arguments)

    def retire(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            if task.key in self.used:
                self.checkpoints.save(task.key, Spent())

    def forget(self, tasks: Iterable[Task], spare: Iterable[Task] = ()) -> None:
        """Remove the checkpoints of these tasks and of their inputs, down to those to `spare`."""
        kept = set(spare)
        keys = {task.key for together in undone(tasks, kept.__contains__) for task in together}
        self.used -= keys
        self.checkpoints.remove(keys & self.checkpoints.keys())

    def repairing(self, stages: Callable[[], Outcome]) -> Outcome:
        """One damaged checkpoint has them all checked, and `stages` then redo what is missing."""
        for _ in range(_MOST_REPAIRS):
            try:
                return stages()
            except LostCheckpointError:
                self.checkpoints.remove_damaged()
        return stages()
