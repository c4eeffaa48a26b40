"""One job's way to Dask, and its outcome's way back."""

import operator
import pickle
from collections.abc import Sequence
from functools import partial
from uuid import uuid4

import cloudpickle
from dask.task_spec import Task
from distributed import Client, Future, KilledWorker

from rgdask.errors import InputError, RunError, cause_of
from rgdask.runtime.cluster.worker import Demands, Failure, run_job
from rgdask.runtime.executors import Plugins
from rgdask.runtime.jobs import Cost, Job

RETRIES = 3
RESUME = "Finished work is kept: run the same command to go on"
LOST_SCHEDULER = f"the connection to the scheduler was lost. {RESUME}"


def packed(job: Job, demands: Demands, plugins: Plugins | None) -> bytes:
    """The scheduler sees only bytes, and so imports neither rgdask nor the user's code.

    The user's `plugins` go with every job, since any may read a checkpoint that needs their steps defined.
    """
    try:
        return pickle.dumps(partial(run_job, demands, cloudpickle.dumps((job, plugins))))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"a task of the {job.stage} stage cannot be sent to a worker: {cause_of(error)}. "
            "Keep open files, locks and the like out of your own classes"
        ) from None


def submit(client: Client, work: bytes, stage: str, after: Sequence[Future], priority: int) -> Future:
    key = f"{stage}-{uuid4().hex}"
    # A job reads its data from storage. Told so, Dask queues it for the first free worker. Otherwise it would
    # go at once to the worker that ran the jobs before it, however busy that is.
    task = Task(key, operator.call, Task(None, pickle.loads, work), *after, _data_producer=True)
    try:
        return client.get({key: task}, key, sync=False, priority=priority, retries=RETRIES)
    except Exception:
        if client.status != "running" or any(future.cancelled() for future in after):
            raise RunError(LOST_SCHEDULER) from None
        raise


async def outcome_of(future: Future) -> Cost | Exception:
    """Awaited on the client's loop, since fetching a result from a worker that has just died can take any time."""
    try:
        outcome = await future
        return outcome.error() if isinstance(outcome, Failure) else outcome
    except KilledWorker as error:
        return RunError(
            f"a task of the {str(error.task).rpartition('-')[0]} stage ended several workers in turn, most likely "
            f"for want of memory. Raise cluster.memory_limit. {RESUME}"
        )
    except (ImportError, AttributeError, TypeError) as error:  # not the job's own, which come as a Failure
        if future.status == "error":
            return InputError(f"a worker cannot run this rgdask ({cause_of(error)}). Install the same on all of them")
        return error if future.client.status == "running" else RunError(LOST_SCHEDULER)
    except Exception as error:
        return error if future.status == "error" else RunError(LOST_SCHEDULER)
