"""Choosing a cluster, and starting or joining it. `distributed` is slow to import, and is loaded only on demand."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import dask

from rgdask.runtime.cluster import tuning
from rgdask.runtime.cluster.jobqueue import memory_per_core, start_scheduler
from rgdask.runtime.cluster.memory import Need, local_size
from rgdask.runtime.cluster.settings import Cluster
from rgdask.runtime.executors import Executor

if TYPE_CHECKING:
    from distributed import Client


def is_chosen(settings: Cluster) -> bool:
    """Whether the user has asked for a cluster, in the config or by making a Client."""
    sized = settings.workers or settings.memory_limit != "auto"
    return bool(sized or settings.address or settings.jobqueue or _current_client())


def check_memory(settings: Cluster, bytes_per_task: int, remedy: str) -> None:
    """Refuse tasks too large for the workers that we would start. Other workers are checked as they are met."""
    need = Need(bytes_per_task, remedy)
    if settings.jobqueue:
        need.check(memory_per_core(settings.jobqueue))
    elif not (settings.address or _current_client()):
        need.check(local_size(settings, bytes_per_task)[1])


@contextmanager
def on_cluster(settings: Cluster, bytes_per_task: int, remedy: str) -> Iterator[Executor]:
    """The cluster need not have a worker yet. Only what was started here is closed afterwards."""
    from rgdask.runtime.cluster.batch import batch_jobs
    from rgdask.runtime.cluster.client import joined, quiet
    from rgdask.runtime.cluster.executor import OnDask
    from rgdask.runtime.cluster.internals import check_dask_has_what_we_use
    from rgdask.runtime.cluster.local import start_local

    check_dask_has_what_we_use()
    check_memory(settings, bytes_per_task, remedy)
    need = Need(bytes_per_task, remedy)
    patience = settings.timeout or (3600 if settings.jobqueue else 30)  # a batch queue may well take an hour
    if not (settings.address or settings.jobqueue) and (client := _current_client()):
        yield OnDask(client, need, patience)
        return
    with quiet(), dask.config.set(tuning.WORKERS | tuning.SCHEDULER), ExitStack() as stack:
        if settings.jobqueue:
            cluster = stack.enter_context(start_scheduler(settings.jobqueue))
            batch = stack.enter_context(batch_jobs(cluster, settings.jobqueue))
            yield OnDask(stack.enter_context(joined(cluster, patience)), need, patience, upkeep=batch.replace_ended)
        elif settings.address:
            yield OnDask(stack.enter_context(joined(settings.address, patience)), need, patience)
        else:
            workers, memory = local_size(settings, bytes_per_task)
            stack.enter_context(dask.config.set(tuning.SMALL_WORKERS if memory < tuning.SMALL_WORKER_BYTES else {}))
            cluster = stack.enter_context(start_local(workers, memory))
            yield OnDask(stack.enter_context(joined(cluster, patience)), need, patience, shares_path=True)


def _current_client() -> "Client | None":
    if "distributed" not in sys.modules:
        return None
    from distributed import get_client

    try:
        return get_client()
    except ValueError:
        return None
