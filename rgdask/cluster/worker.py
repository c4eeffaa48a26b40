"""What runs on a worker around each task."""

import socket
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import psutil
from threadpoolctl import threadpool_limits

from rgdask.cluster.tasks import substitute
from rgdask.errors import InputError
from rgdask.storage import locations
from rgdask.storage.parts import Parts, code_version


@dataclass(frozen=True)
class Stored:
    key: str


@dataclass(frozen=True)
class Job:
    """One task as it is sent. Inputs and the result go through storage, so a lost worker loses nothing."""

    version: str
    parts: Parts
    key: str
    function: Callable[..., Any]
    arguments: Sequence[Any]
    streams: bool  # hand over the inputs one at a time
    frees: list[str]

    def __call__(self) -> tuple[float, int]:
        """Returns the seconds taken and the process's peak memory meanwhile."""
        if problem := inspect(self.version, []):
            raise InputError(problem)
        _use_one_blas_thread()
        process, finished = psutil.Process(), threading.Event()
        began, peak = time.perf_counter(), process.memory_info().rss

        def watch() -> None:
            nonlocal peak
            while not finished.wait(0.02):
                peak = max(peak, process.memory_info().rss)

        threading.Thread(target=watch, daemon=True).start()
        try:
            if not self.parts.has(self.key):  # a worker may die between saving and saying so
                self.parts.save(self.key, self._compute())
            for key in self.frees:
                self.parts.remove(key)
        finally:
            finished.set()
        return time.perf_counter() - began, peak

    def _compute(self) -> Any:
        if self.streams:
            return self.function(self.parts.load(stored.key) for stored in self.arguments)
        return self.function(*substitute(self.arguments, Stored, lambda stored: self.parts.load(stored.key)))


@cache
def _use_one_blas_thread() -> None:
    """The thread count changes the rounding. SciPy has a BLAS of its own, which must be loaded first."""
    import scipy.linalg  # noqa: F401

    threadpool_limits(1)


def inspect(version: str, urls: list[str]) -> str | None:
    """What would keep this process from doing its share, if anything."""
    if code_version() != version:
        return f"{socket.gethostname()} has another rgdask or NumPy than this machine. Install the same everywhere"
    for url in urls:
        try:
            visible = locations.exists(url) or locations.is_http(url)  # where a folder need not answer
        except Exception:  # each remote filesystem has errors of its own, which may quote credentials
            visible = False
        if not visible:
            return (
                f"a worker on {socket.gethostname()} cannot see {url}. Use a disk that every worker mounts at "
                "the same path, or a URL whose credentials are in the workers' environment"
            )
    return None
