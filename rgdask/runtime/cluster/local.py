"""Workers on this machine: on loopback, and behind TLS with certificates of their own."""

import logging
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from types import ModuleType

from distributed import LocalCluster


@contextmanager
def start_local(workers: int, memory_limit: int) -> Iterator[LocalCluster]:
    with (
        tempfile.TemporaryDirectory(prefix="rgdask-", ignore_cleanup_errors=True) as scratch,
        _main_hidden(),
        ExitStack() as stack,
    ):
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
            stack.enter_context(cluster)  # before an interrupt that was held back arrives
        yield cluster


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Workers would run the user's script again, unless it had a `__main__` guard. They need none of it."""
    main, fileless = sys.modules["__main__"], ModuleType("__main__")
    vars(fileless).update({name: value for name, value in vars(main).items() if name not in ("__file__", "__spec__")})
    sys.modules["__main__"] = fileless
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
