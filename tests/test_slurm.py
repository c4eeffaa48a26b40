"""Batch jobs: their script, and real runs under a Slurm in a network namespace of its own."""

import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from dask_jobs import IMPORTABLE, cluster

from rgdask.errors import InputError, RunError

SECRET = "export KEY=hunter2"


def has_slurm():
    programs = ["slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare"]
    return all(map(shutil.which, programs)) and os.geteuid() == 0 and not subprocess.call(["unshare", "-n", "true"])


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """From a queue that takes no job."""
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho 'invalid partition' >&2\nexit 1\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    jobs = {"kind": "slurm", "jobs": 3, "cores": 1, "memory": "2GB", "scheduler_options": {"host": "127.0.0.1"}}

    def message(kind, **options):
        with pytest.raises(kind) as caught, cluster(jobqueue=jobs | {"job_script_prologue": [SECRET]} | options):
            pass
        assert "hunter2" not in str(caught.value)
        return str(caught.value)

    return message


def test_refusals_never_quote_the_script(refusal):
    assert refusal(RunError) == "slurm did not take the job: invalid partition"
    assert "'partition'" in refusal(InputError, partition="main")
    assert "quotes" in refusal(InputError, job_script_prologue=[{"echo key": "hunter2"}])


@pytest.mark.slow
def test_jobs_that_expire_are_replaced_and_jobs_that_fail_are_given_up():
    if not has_slurm():
        pytest.skip("needs Slurm, munge, and root's right to a network namespace")
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:  # a socket's path must be short
        command = ["unshare", "-n", sys.executable, "-m", "slurm_runs", folder]
        clean = {
            name: own for name, own in os.environ.items() if not name.startswith("MALLOC_")
        }  # of any earlier nanny
        run = subprocess.run(command, env=clean | IMPORTABLE, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
