"""Telling a failure of the storage from its answer, and trying again."""

import asyncio
import errno
import inspect
import time
from collections.abc import Callable
from itertools import count
from typing import Any

from rgdask.errors import InputError, StorageError, cause_of

ATTEMPTS = 6
FIRST_WAIT_SECONDS = 0.25  # and doubled each time
_ANSWERS = (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, InputError, StorageError)
_FAULTS_OF_A_DISK = {
    *(errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM),
    *(errno.ETIMEDOUT, errno.ENOTCONN, errno.ECONNRESET, errno.ECONNABORTED, errno.EHOSTDOWN, errno.EHOSTUNREACH),
}


def is_local(url: str) -> bool:
    return "://" not in url


def retrying(url: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which may be async, tried again while the storage at `url` fails, and then a StorageError.

    Not tenacity: it leaves a thread-local to the garbage collector on each use, which deadlocks Python 3.11
    under Dask's profiler.
    """

    def call(*arguments: Any, **options: Any) -> Any:
        for attempt in count(1):
            try:
                return function(*arguments, **options)
            except Exception as error:
                time.sleep(_pause(url, error, attempt))

    async def call_async(*arguments: Any, **options: Any) -> Any:
        for attempt in count(1):
            try:
                return await function(*arguments, **options)
            except Exception as error:
                await asyncio.sleep(_pause(url, error, attempt))

    return call_async if inspect.iscoroutinefunction(function) else call


def _pause(url: str, error: Exception, attempt: int) -> float:
    """The seconds until the next attempt. Raises where there is to be none."""
    # Each remote filesystem has errors of its own.
    failed = getattr(error, "errno", None) in _FAULTS_OF_A_DISK if is_local(url) else not isinstance(error, _ANSWERS)
    if not failed:
        raise error
    if attempt == ATTEMPTS or isinstance(error, PermissionError):
        raise StorageError(
            f"the storage of {url} keeps failing: {cause_of(error)}. "
            "Finished work is kept: run the same command once it is back"
        ) from None
    return FIRST_WAIT_SECONDS * 2.0 ** (attempt - 1)
