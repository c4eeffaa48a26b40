"""A scheduler for batch jobs, and the script that those jobs run, through dask-jobqueue."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

import dask
from dask.utils import parse_bytes

from rgdask.errors import InputError
from rgdask.runtime.cluster import tuning
from rgdask.runtime.cluster.settings import Jobqueue

_CLUSTERS = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
    "htcondor": "HTCondorCluster",
    "oar": "OARCluster",
    "moab": "MoabCluster",
}


def _library() -> ModuleType:
    try:
        import dask_jobqueue
    except ImportError:
        raise InputError("cluster.jobqueue needs dask-jobqueue. Install rgdask with its jobqueue extra") from None
    return dask_jobqueue


def _option(settings: Jobqueue, name: str) -> Any:
    """From our config, or else from the user's Dask configuration."""
    given = settings.model_extra or {}
    section = given.get("config_name") or settings.kind
    return given[name] if given.get(name) is not None else dask.config.get(f"jobqueue.{section}.{name}", None)


def _lines(settings: Jobqueue, name: str) -> list[str]:
    """The library would take a lone string letter by letter."""
    value = _option(settings, name) or []
    lines = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(line, dict | list) for line in lines):
        raise InputError(f"cluster.jobqueue.{name} should be lines of text. Put quotes around any that has a colon")
    return [str(line) for line in lines if line is not None]


def memory_per_core(settings: Jobqueue) -> int | None:
    with suppress(TypeError, ValueError, AttributeError, ArithmeticError):  # the library explains these, on starting
        return parse_bytes(_option(settings, "memory")) // int(_option(settings, "cores"))
    return None


def cluster_options(settings: Jobqueue) -> dict[str, Any]:
    """The user's and the site's options over ours: TLS, one process to a core, and a dashboard on loopback alone."""
    given = dict(settings.model_extra or {})
    defaults = {
        "security": True,
        "processes": _option(settings, "processes") or _option(settings, "cores"),
        "python": _option(settings, "python") or shlex.quote(sys.executable),
        # For the certificates. It enters the job script unquoted, so by default it is no path that may hold a space.
        "shared_temp_directory": _option(settings, "shared_temp_directory") or "~",
    }
    prologue = _lines(settings, "job_script_prologue") or _lines(settings, "env_extra")
    arguments = _lines(settings, "worker_extra_args") or _lines(settings, "extra")
    combined = {
        "scheduler_options": {"dashboard_address": "127.0.0.1:0", **(_option(settings, "scheduler_options") or {})},
        "worker_extra_args": ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", *arguments],
        # Only our own settings: the rest of Dask's configuration may hold secrets.
        "job_script_prologue": [
            *prologue,
            f"export DASK_INTERNAL_INHERIT_CONFIG={dask.config.serialize(tuning.WORKERS)}",
        ],
    }
    return defaults | given | combined


@contextmanager
def start_scheduler(settings: Jobqueue) -> Iterator[Any]:
    """The library's cluster, as yet without jobs."""
    make = getattr(_library(), _CLUSTERS[settings.kind])
    try:
        cluster = make(**cluster_options(settings))
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        # After an unknown option the library lists all the others, and the prologue may hold secrets.
        cause = str(error).partition(" Very likely")[0]
        raise InputError(f"cluster.jobqueue: {cause}") from None
    try:
        yield cluster
    finally:
        cluster.close()
