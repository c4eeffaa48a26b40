"""What we use of Dask that is not a public interface. A release of Dask may drop any of it."""

import inspect
from collections.abc import Callable

import dask
import distributed
from dask.task_spec import Task
from distributed import scheduler

from rgdask.errors import InputError

_TESTED_WITH = "2026.11"
# Each with the file that uses it.
_INTERNALS: dict[str, Callable[[], bool]] = {
    "Task(_data_producer=)": lambda: "_data_producer" in inspect.signature(Task).parameters,  # futures.py
    "TaskState.suspicious": lambda: hasattr(scheduler.TaskState, "suspicious"),  # blame.py
    "Scheduler._reschedule": lambda: hasattr(scheduler.Scheduler, "_reschedule"),  # health.py
    "dask.config.serialize": lambda: hasattr(dask.config, "serialize"),  # jobqueue.py
}


def check_dask_has_what_we_use() -> None:
    """Refuse at the start a Dask on which a run would fail midway, or would quietly lose a safeguard."""
    if lacking := [name for name, is_there in _INTERNALS.items() if not is_there()]:
        raise InputError(
            f"distributed {distributed.__version__} lacks {', '.join(lacking)}, which rgdask needs on a cluster. "
            f'Upgrade rgdask, or pip install "dask[distributed]=={_TESTED_WITH}.*"'
        )
