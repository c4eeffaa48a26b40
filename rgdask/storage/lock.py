"""One run to an output at a time. A dead run's lock does not block."""

import json
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from filelock import FileLock, Timeout

from rgdask.errors import InputError
from rgdask.storage import locations

_BEAT_SECONDS = 2
_BEATS_MISSED_BY_THE_DEAD = 10


@contextmanager
def locked(url: str, output: str) -> Iterator[None]:
    refusal = InputError(f"another run is writing {output}. Wait for it, or choose another output")
    if not locations.is_local(url):
        with _lease(url, refusal):
            yield
        return
    try:
        held = FileLock(url).acquire(blocking=False)  # the kernel lets go when the process ends
    except Timeout:
        raise refusal from None
    with held:
        yield


@contextmanager
def _lease(url: str, refusal: InputError) -> Iterator[None]:
    """An object store has no locks, so the holder keeps rewriting a file, and is dead once it stops."""
    fs, path = locations.filesystem(url)
    if (seen := locations.read(url)) is not None:
        if _alive(url, seen):
            raise refusal
        locations.remove(url)

    def beat() -> bytes:
        me = psutil.Process()
        holder = {"host": socket.gethostname(), "pid": me.pid, "beat": uuid.uuid4().hex}
        return json.dumps(holder).encode()

    try:
        fs.pipe_file(path, beat(), mode="create")
    except FileExistsError:
        raise refusal from None
    stop = threading.Event()

    def keep_beating() -> None:
        while not stop.wait(_BEAT_SECONDS):
            with suppress(OSError):  # the run itself reports a store that stays out of reach
                fs.pipe_file(path, beat())

    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        yield
    finally:
        stop.set()
        heart.join()
        locations.remove(url)


def _alive(url: str, seen: bytes) -> bool:
    holder = json.loads(seen)
    gone_from_here = holder["host"] == socket.gethostname() and not psutil.pid_exists(holder["pid"])
    for _ in range(2 if gone_from_here else _BEATS_MISSED_BY_THE_DEAD):  # containers can share a host name
        time.sleep(_BEAT_SECONDS)
        if (now := locations.read(url)) != seen:
            return now is not None
    return False
