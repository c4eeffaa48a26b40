"""Real processes for the tests, on loopback, each ended by the test that started it."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    return []


def gone(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return not any(map(alive, processes))


@contextmanager
def started(*arguments, environment=(), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(
        command, env=os.environ | dict(environment), text=True, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            for member in family(process) if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def finished(*arguments, **options):
    with started(*arguments, **options) as process:
        output, errors = process.communicate(timeout=300)
    return subprocess.CompletedProcess(arguments, process.returncode, output, errors)


def read_until(process, text):
    assert any(text in line for line in process.stdout), process.stderr.read()
