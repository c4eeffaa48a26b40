"""Workers as batch jobs, through dask-jobqueue."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed.core import Status

from rgdask.config.schema import Jobqueue
from rgdask.errors import InputError, RunError

_CLUSTERS = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
    "htcondor": "HTCondorCluster",
    "oar": "OARCluster",
    "moab": "MoabCluster",
}


def cluster_options(settings: Jobqueue) -> dict[str, Any]:
    """The user's options over ours: TLS, one process to a core, and a dashboard on loopback alone."""
    given = dict(settings.model_extra or {})
    scheduler = {"dashboard_address": "127.0.0.1:0", **given.pop("scheduler_options", {})}
    defaults = {
        "security": True,
        "processes": given.get("cores"),
        # For the certificates. It enters the job script unquoted, so it is never a path of the user's.
        "shared_temp_directory": "~",
        "worker_extra_args": ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    }
    return {**defaults, **given, "scheduler_options": scheduler}


@contextmanager
def start_jobs(settings: Jobqueue) -> Iterator[Any]:
    try:
        import dask_jobqueue
    except ImportError:
        raise InputError("cluster.jobqueue needs dask-jobqueue. Install rgdask with its jobqueue extra") from None
    try:
        cluster = getattr(dask_jobqueue, _CLUSTERS[settings.kind])(**cluster_options(settings))
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cluster.jobqueue: {error}") from None
    try:
        cluster.scale(jobs=settings.jobs)
        try:
            cluster.sync(_submitted, cluster)
        except (OSError, RuntimeError) as error:
            for job in cluster.workers.values():
                job.status = Status.failed  # or closing the cluster fails in turn
            # The library's message quotes the whole job script, whose prologue may hold secrets.
            cause = str(error).rpartition("stderr:")[2].strip()
            raise RunError(f"{settings.kind} did not take the job: {cause}") from None
        yield cluster
    finally:
        cluster.close()


async def _submitted(cluster: Any) -> None:
    await cluster
    for job in list(cluster.workers.values()):  # the cluster only logs a failure to submit
        await job
