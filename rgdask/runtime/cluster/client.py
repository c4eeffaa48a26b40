"""Our own connection to a scheduler."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client

from rgdask.errors import RunError


@contextmanager
def joined(target: Any, patience: float) -> Iterator[Client]:
    """`target` is an address or a cluster."""
    client = _join(target, min(patience, 30))
    try:
        yield client
    finally:
        with suppress(OSError):  # the scheduler may be past answering
            client.close(timeout=5)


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
        answer = outcome.get(timeout=seconds + 2)
    except Empty:
        answer = TimeoutError(f"nothing came in {seconds:g} s")
    if isinstance(answer, Exception):
        raise RunError(
            f"no answer from the scheduler at {getattr(target, 'scheduler_address', target)}: {answer}. "
            "Check cluster.address, and for tls:// the certificates in Dask's configuration"
        )
    return answer


@contextmanager
def quiet() -> Iterator[None]:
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
