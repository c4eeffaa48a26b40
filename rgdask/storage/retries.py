"""Telling a failure of the storage from its answer, and trying again."""

import errno
from collections.abc import Callable
from typing import Any

import tenacity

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
    """`function`, which may be async, tried again while the storage at `url` fails, and then a StorageError."""

    def is_failure(error: BaseException) -> bool:
        if is_local(url):
            return isinstance(error, OSError) and error.errno in _FAULTS_OF_A_DISK
        return isinstance(error, Exception) and not isinstance(error, _ANSWERS)  # each filesystem has its own errors

    def give_up(state: tenacity.RetryCallState) -> None:
        error: Any = state.outcome and state.outcome.exception()
        raise StorageError(
            f"the storage of {url} keeps failing: {cause_of(error)}. "
            "Finished work is kept: run the same command once it is back"
        ) from None

    return tenacity.retry(
        retry=tenacity.retry_if_exception(is_failure),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(FIRST_WAIT_SECONDS),
        retry_error_callback=give_up,
    )(function)
