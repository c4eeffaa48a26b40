"""Work that depends on nothing is queued behind a fit, for the workers that the fit leaves idle."""

import pytest
from dask_jobs import resumable

from rgdask.runtime.executors import ThisProcess
from rgdask.runtime.resumable import Calls
from rgdask.runtime.tasks import Task


class Recording(ThisProcess):
    def __init__(self):
        self.stages_by_round = []

    def execute(self, jobs, *arguments):
        jobs = list(jobs)
        self.stages_by_round.append([job.stage for job in jobs])
        super().execute(jobs, *arguments)


def doubled(number):
    return 2 * number


@pytest.mark.parametrize(
    ("awaited", "rounds"),
    [
        ("second", [["first"], ["second", "spare", "spare"], ["second"]]),
        ("never", [["first"], ["second"], ["second"], ["spare", "spare"]]),
    ],
)
def test_the_calls_are_made_once_and_behind_their_stage(awaited, rounds, tmp_path):
    runner, made = resumable(Recording(), tmp_path), []
    with runner.filling_in(awaited, Calls("spare", made.append, 2, [["a"], ["b"]])):
        for number, stage in enumerate(["first", "second", "second"]):
            assert list(runner.results([Task(stage, doubled, number)])) == [2 * number]
    assert (runner.executor.stages_by_round, made) == (rounds, ["a", "b"])


def test_an_error_leaves_no_calls_waiting(tmp_path):
    runner, made = resumable(ThisProcess(), tmp_path), []
    with pytest.raises(ZeroDivisionError), runner.filling_in("fit", Calls("spare", made.append, 1, [["a"]])):
        _ = 1 / 0
    runner.run([Task("fit", doubled, 1)])
    assert not made
