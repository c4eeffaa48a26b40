"""Work for the tests of clusters, in a module that their workers can import."""

import errno
import os
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

import dask
from distributed import get_worker
from processes import wait_until
from rich.console import Console

from rgdask.errors import InputError, StorageError
from rgdask.runtime.checkpoints import Checkpoints, LostCheckpointError
from rgdask.runtime.cluster.connect import on_cluster
from rgdask.runtime.cluster.settings import Cluster
from rgdask.runtime.jobs import Job
from rgdask.runtime.progress import Progress
from rgdask.runtime.resumable import Resumable
from rgdask.runtime.tasks import Task, Total

TESTS = Path(__file__).parent
IMPORTABLE = {"PYTHONPATH": os.pathsep.join([str(TESTS.parent), str(TESTS)])}
ERRORS = {
    "storage": StorageError("the storage keeps failing"),
    "stale": OSError(errno.ESTALE, "stale file handle"),
    "full": OSError(errno.ENOSPC, "no space left"),
    "input": InputError("a bad file"),
    "lost": LostCheckpointError("a checkpoint is lost"),
    "bug": ZeroDivisionError("a bug"),
}


class Watcher:
    def __init__(self, tick=lambda: None):
        self.begun, self.done, self.tick = [], [], tick

    def started(self, stage):
        self.begun.append(stage)

    def finished(self, stage, cost):
        self.done.append(stage)


def cluster(bytes_per_task=10**6, **settings):
    return on_cluster(Cluster(**settings), bytes_per_task, "crop the images")


def job(name, function, *arguments, after=()):
    return Job(str(name), "work", partial(function, *arguments), after)


def resumable(executor, folder):
    return Resumable(executor, Checkpoints(f"{folder}/checkpoints"), Progress(Console(quiet=True), {}))


def sum_of_squares(executor, folder, count, seconds=0.0):
    """Through a task, a pass that waits for it, and the tree of sums."""
    total = Total("squares", range(count), power, Task("exponent", int, "2"), seconds)
    (found,) = resumable(executor, folder).results([total])
    assert found == sum(number**2 for number in range(count))


def power(number, exponent, seconds):
    time.sleep(seconds)
    return number**exponent


def note(folder, text=""):
    """Leaves a file for each call."""
    Path(folder).mkdir(exist_ok=True)
    (draft := Path(f"{folder}.{uuid4().hex}")).write_text(str(text))
    draft.rename(Path(folder, uuid4().hex))


def notes(folder):
    return [path.read_text() for path in Path(folder).glob("*")]


def fail(folder, kind, times):
    note(folder)
    if len(notes(folder)) <= times:
        raise ERRORS[kind]


def wait_for(folder, count):
    wait_until(lambda: len(notes(folder)) >= count)


def note_late(folder, seconds):
    time.sleep(seconds)
    note(folder, os.getpid())


def note_settings(folder):
    pause = get_worker().memory_manager.memory_pause_fraction
    routes = dask.config.get("distributed.worker.http.routes")
    scheme = get_worker().address.partition(":")[0]
    note(folder, [pause, routes, scheme, os.environ["MALLOC_TRIM_THRESHOLD_"], os.environ.get("GREETING")])


def crash(folder):
    note(folder)
    os._exit(1)


def pause(dask_worker, paused=True):
    """Dask's own monitor then pauses the worker."""
    dask_worker.memory_manager.memory_pause_fraction = 1e-9 if paused else 0.99


@contextmanager
def one_line(raises):
    with raises as caught:
        yield
    assert "\n" not in str(caught.value)
