"""What runs on a worker around each job."""

import errno
import pickle
import socket
import sys
import time
import traceback
from dataclasses import dataclass
from functools import cache
from typing import Self

import cloudpickle
from distributed import get_worker
from threadpoolctl import threadpool_limits

from rgdask.errors import InputError, RunError, StorageError, cause_of
from rgdask.runtime.cluster.memory import Need
from rgdask.runtime.executors import Plugins
from rgdask.runtime.jobs import Cost, Job
from rgdask.runtime.keys import code_version
from rgdask.storage import locations

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SECONDS_BEFORE_RETRY = 1
_CHECKED_PLUGINS: set[str] = set()  # their keys, in this process


@dataclass(frozen=True)
class Demands:
    """What a worker must offer. They go with every job, since a worker may join at any time."""

    version: str
    need: Need
    urls: tuple[str, ...]
    path: tuple[str, ...]  # where to look for the user's modules


@dataclass(frozen=True)
class Failure:
    """An error that another try would not mend. It is returned, because Dask retries whatever is raised."""

    pickled: bytes

    @classmethod
    def of(cls, error: Exception) -> Self:
        trace = "".join(traceback.format_exception(error))
        if not isinstance(error, InputError | RunError):
            error.add_note(f"On a worker on {socket.gethostname()}:\n{trace}")
        try:
            pickle.loads(pickled := cloudpickle.dumps(error))
        except Exception:  # not every exception survives pickling
            pickled = pickle.dumps(RuntimeError(trace))
        return cls(pickled)

    def error(self) -> Exception:
        return pickle.loads(self.pickled)


class UnreachableError(InputError):
    """Missing credentials look like a storage that is down for a moment, so this is tried again."""


def run_job(demands: Demands, pickled_job: bytes, *earlier: Cost | Failure) -> Cost | Failure:
    """`earlier` are the outcomes of the jobs that this one waited for."""
    for outcome in earlier:
        if isinstance(outcome, Failure):
            return outcome
    try:
        _check(demands)
        job, plugins = _unpickled(pickled_job, demands.path)
        # A worker that has run for a while holds a module as it was when it first imported it.
        if plugins and plugins.key not in _CHECKED_PLUGINS:
            plugins.check(socket.gethostname())
            _CHECKED_PLUGINS.add(plugins.key)
        _use_one_blas_thread()
        return job()
    except Exception as error:
        if not _may_pass(error):
            return Failure.of(error)
        time.sleep(_SECONDS_BEFORE_RETRY)  # Dask would try again at once
        raise


def _may_pass(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno not in _DISK_FULL
    return isinstance(error, StorageError | UnreachableError)


def _check(demands: Demands) -> None:
    if code_version() != demands.version:
        raise InputError(
            f"{socket.gethostname()} has another rgdask or numerical library than this machine. "
            "Install the same everywhere"
        )
    worker = get_worker()
    demands.need.check(worker.memory_manager.memory_limit, worker.state.nthreads)
    for url in demands.urls:
        _check_sees(url)


@cache
def _check_sees(url: str) -> None:
    message = (
        f"a worker on {socket.gethostname()} cannot see {url}. Use a disk that every worker mounts at "
        "the same path, or a URL whose credentials are in the workers' environment"
    )
    try:
        visible = locations.exists(url) or locations.is_http(url)  # where a folder need not answer
    except Exception:  # each remote filesystem has errors of its own, which may quote credentials
        raise UnreachableError(message) from None
    if not visible:
        raise InputError(message)


def _unpickled(pickled_job: bytes, path: tuple[str, ...]) -> tuple[Job, Plugins | None]:
    if path:
        sys.path[:] = dict.fromkeys([*path, *sys.path])
    try:
        return pickle.loads(pickled_job)
    except (ImportError, AttributeError) as error:  # both name the module
        raise InputError(
            f"a worker on {socket.gethostname()} cannot import your code: {cause_of(error)}. Install the same "
            "module for every worker, or put its folder on their PYTHONPATH, and restart them"
        ) from None


@cache
def _use_one_blas_thread() -> None:
    """The thread count changes the rounding. SciPy has a BLAS of its own, which must be loaded first."""
    import scipy.linalg  # noqa: F401

    threadpool_limits(1)
