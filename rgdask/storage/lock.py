"""One run to an output at a time. A dead run's lock does not block, and a run that has lost its lock stops."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil
from filelock import FileLock, Timeout

from rgdask.errors import InputError, RunError, StorageError
from rgdask.storage import locations
from rgdask.storage.retries import retrying

BEAT_SECONDS = 2.0
_BEATS_MISSED_BY_THE_DEAD = 10


class LockedError(InputError):
    """Another run holds the lock."""


@dataclass
class Lock:
    """Its holder signs a file. In an object store, which has no locks, it keeps signing, and is dead once it stops."""

    url: str
    output: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    lost: bool = False

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._file_lock() if locations.is_local(self.url) else self._lease():
            stop = threading.Event()
            heart = threading.Thread(target=self._keep_beating, args=[stop], daemon=True)
            heart.start()
            try:
                yield
            finally:
                stop.set()
                heart.join(BEAT_SECONDS)

    def check(self, now: bool = False) -> None:
        """Goes by the last beat, unless the storage is to be asked `now`."""
        if self.lost or (now and not self._is_ours()):
            raise RunError(
                f"this run lost its lock on {self.output}, to another run or with {self.url}, and has stopped"
            )

    @property
    def _signed(self) -> str:
        return f"{self.url}.holder" if locations.is_local(self.url) else self.url

    def _signature(self) -> bytes:
        holder = {"host": socket.gethostname(), "pid": os.getpid(), "token": self.token, "beat": uuid.uuid4().hex}
        return json.dumps(holder).encode()

    def _is_ours(self) -> bool:
        return self.token.encode() in (locations.read(self._signed) or b"")

    def _keep_beating(self, stop: threading.Event) -> None:
        while not self.lost and not stop.wait(BEAT_SECONDS):
            with suppress(StorageError, OSError):  # the run itself reports a store that stays out of reach
                self.lost = not self._is_ours()
                if not (self.lost or stop.is_set() or locations.is_local(self.url)):
                    fs, path = locations.filesystem(self.url)
                    with suppress(Exception):  # not retried: by then the lock may be another's
                        fs.pipe_file(path, self._signature())

    def _refusal(self) -> LockedError:
        return LockedError(f"another run is writing {self.output}. Wait for it, or choose another output")

    @contextmanager
    def _file_lock(self) -> Iterator[None]:
        try:
            held = FileLock(self.url).acquire(blocking=False)  # the kernel lets go when the process ends
        except Timeout:
            raise self._refusal() from None
        with held:
            locations.write(self._signed, [self._signature()])
            yield

    @contextmanager
    def _lease(self) -> Iterator[None]:
        if (seen := locations.read(self.url)) is not None:
            if _alive(self.url, seen):
                raise self._refusal()
            locations.remove(self.url)
        fs, path = locations.filesystem(self.url)
        with suppress(FileExistsError):
            retrying(self.url, fs.pipe_file)(path, self._signature(), mode="create")
        if not self._is_ours():
            raise self._refusal()
        try:
            yield
        finally:
            with suppress(StorageError):  # it will expire
                if self._is_ours():
                    locations.remove(self.url)


def _alive(url: str, seen: bytes) -> bool:
    holder = json.loads(seen)
    gone_from_here = holder["host"] == socket.gethostname() and not psutil.pid_exists(holder["pid"])
    for _ in range(2 if gone_from_here else _BEATS_MISSED_BY_THE_DEAD):  # containers can share a host name
        time.sleep(BEAT_SECONDS)
        if (now := locations.read(url)) != seen:
            return now is not None
    return False
