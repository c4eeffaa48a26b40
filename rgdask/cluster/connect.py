"""Starting a cluster, or joining one, and checking that it can do the work."""

import logging
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, get_client
from distributed.system import MEMORY_LIMIT

from rgdask.cluster.jobqueue import start_jobs
from rgdask.cluster.worker import inspect
from rgdask.config.schema import Cluster
from rgdask.errors import InputError, RunError
from rgdask.storage.parts import code_version

_SETTINGS = {
    # Tasks keep nothing in Dask's memory, so a worker that paused to spill would never go on.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # Dask's own setting has glibc map every large array afresh, which costs a quarter of the run.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.http.routes": [],  # HTTP has no certificate to keep other users out
    "distributed.worker.http.routes": [],
}


def patience(settings: Cluster) -> float:
    """Seconds to wait for a scheduler or a first worker. A batch queue may well take an hour."""
    return settings.timeout or (3600 if settings.jobqueue else 30)


def current_client() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


def local_size(settings: Cluster, bytes_per_worker: int) -> tuple[int, int]:
    """The number of workers to start here, and the memory limit of each."""
    limit = None if settings.memory_limit == "auto" else parse_bytes(settings.memory_limit)
    workers = settings.workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // (limit or bytes_per_worker) - 1))
    return workers, limit or MEMORY_LIMIT // workers


@contextmanager
def connected(settings: Cluster, bytes_per_worker: int) -> Iterator[Client]:
    """A client with at least one worker. Only what was started here is closed afterwards."""
    with ExitStack() as stack:
        if not (settings.address or settings.jobqueue) and (client := current_client()):
            _await_worker(client, settings)
            yield client
            return
        stack.enter_context(_quiet())
        target: Any = settings.address
        if settings.jobqueue:
            stack.enter_context(dask.config.set(_SETTINGS))
            target = stack.enter_context(start_jobs(settings.jobqueue))
        elif not settings.address:
            stack.enter_context(dask.config.set(_SETTINGS))
            target = stack.enter_context(_start_local(*local_size(settings, bytes_per_worker)))
        client = _join(target, min(patience(settings), 30))
        stack.callback(_leave, client)
        _await_worker(client, settings)
        yield client


def _join(target: Any, seconds: float) -> Client:
    """Dask's own timeout does not cover a port that accepts and then says nothing."""
    outcome: SimpleQueue[Client | Exception] = SimpleQueue()

    def attempt() -> None:
        try:
            outcome.put(Client(target, timeout=seconds, set_as_default=False))
        except Exception as error:
            outcome.put(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        joined = outcome.get(timeout=seconds + 2)
    except Empty:
        joined = TimeoutError(f"nothing came in {seconds:g} s")
    if isinstance(joined, Exception):
        raise RunError(
            f"no answer from the scheduler at {getattr(target, 'scheduler_address', target)}: {joined}. "
            "Check cluster.address, and for tls:// the certificates in Dask's configuration"
        )
    return joined


def _leave(client: Client) -> None:
    with suppress(OSError):  # the scheduler may be past answering
        client.close(timeout=5)


def _await_worker(client: Client, settings: Cluster) -> None:
    try:
        client.wait_for_workers(1, timeout=patience(settings))
    except TimeoutError:
        raise RunError(
            f"the scheduler got no workers within {patience(settings):g} s. Start some, look at the jobs' "
            "logs, or raise cluster.timeout"
        ) from None


def check_cluster(client: Client, urls: list[str]) -> None:
    """The scheduler and every worker have this very rgdask, and the workers can see `urls`."""
    try:
        problems = [client.run_on_scheduler(inspect, code_version(), [])]
        problems += client.run(inspect, code_version(), urls).values()
    except (ImportError, AttributeError, OSError) as error:
        raise InputError(
            f"the scheduler or a worker cannot run this rgdask ({error}). Install the same on all of them"
        ) from None
    if problem := next(filter(None, problems), None):
        raise InputError(problem)


def memory_per_thread(client: Client) -> int | None:
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return min((w["memory_limit"] // w["nthreads"] for w in workers if w["memory_limit"]), default=None)


@contextmanager
def _start_local(workers: int, memory_limit: int) -> Iterator[LocalCluster]:
    with tempfile.TemporaryDirectory(prefix="rgdask-", ignore_cleanup_errors=True) as scratch, _main_hidden():
        with _interrupts_blocked():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=memory_limit,
                host="127.0.0.1",
                protocol="tls://",
                security=True,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                local_directory=scratch,
                silence_logs=logging.CRITICAL,
            )
        with cluster:
            yield cluster


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Workers would run the user's script again, unless it had a `__main__` guard. They need none of it."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Ctrl-C goes to the whole process group. Workers inherit this mask, and leave the stopping to us."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _quiet() -> Iterator[None]:
    """Failures reach the user once, as our exceptions, and not also as Dask's log."""
    loggers = [
        logging.getLogger(name)
        for name in ("distributed", "tornado.application", "tornado.general", "asyncio", "dask_jobqueue")
    ]
    loggers += [logging.getLogger(f"distributed.{name}") for name in ("client", "nanny.memory")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
