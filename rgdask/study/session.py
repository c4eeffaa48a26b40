"""What every command that computes has in common: a claimed output, and someone to do the work."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from dask.system import CPU_COUNT
from rich.console import Console
from threadpoolctl import threadpool_limits

from rgdask.config import Config
from rgdask.errors import RunError
from rgdask.runtime.checkpoints import Checkpoints
from rgdask.runtime.cluster import connect
from rgdask.runtime.executors import Executor, Needs, Plugins, ThisProcess, Threads
from rgdask.runtime.progress import Progress
from rgdask.runtime.resumable import Resumable
from rgdask.storage.workspace import Workspace
from rgdask.study.projection import Projection

SMALL_WORK_SECONDS = 12  # of one core: two workers would save no more than they take to start
_MOST_THREADS = 4


def console_for(quiet: bool, stderr: bool = True) -> Console:
    """Markup is off: file names are text."""
    return Console(stderr=stderr, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


def check_memory(config: Config, projection: Projection) -> None:
    if not _is_small(config, projection):
        connect.check_memory(config.cluster, projection.bytes_per_worker, projection.remedy)


def _is_small(config: Config, projection: Projection) -> bool:
    return sum(projection.seconds.values()) < SMALL_WORK_SECONDS and not connect.is_chosen(config.cluster)


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(
            f"the disk is full ({error.strerror}). Finished work is kept: make room, and run the same command to go on"
        ) from None


@contextmanager
def session(
    config: Config,
    workspace: Workspace | None,
    projection: Projection,
    needed: list[str],
    console: Console,
    in_threads: bool = False,
    plugins: Plugins | None = None,
) -> Iterator[Resumable]:
    """`needed` are the URLs that the workers must see, beside the workspace.

    `in_threads` is for work that leaves the interpreter free, so that a little of it needs no workers to use the cores.
    """
    here: Executor = Threads(min(CPU_COUNT, _MOST_THREADS)) if in_threads else ThisProcess()
    with (
        disk_errors(),
        workspace.claimed() if workspace else nullcontext(),
        threadpool_limits(1),
        nullcontext(here)
        if _is_small(config, projection)
        else connect.on_cluster(config.cluster, projection.bytes_per_worker, projection.remedy) as executor,
        Progress(console, projection.seconds) as progress,
    ):
        needs = Needs([workspace.note, *needed] if workspace else needed, plugins)
        progress.checks += [workspace.lock.check] if workspace else []
        yield Resumable(executor, Checkpoints(workspace.parts if workspace else ""), progress, needs)
