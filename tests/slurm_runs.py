"""Runs under a Slurm of one node that is started here. Call it inside `unshare -n`, with an empty folder."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
import pytest
from dask_jobs import Watcher, cluster, crash, job, note, note_settings, notes, one_line, resumable
from processes import wait_until

from rgdask.errors import RunError
from rgdask.runtime.tasks import Total

CONFIG = """\
ClusterName=one
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def output_of(command):
    return subprocess.run(command.split(), capture_output=True, text=True, timeout=30).stdout.split()


def states(name):
    return sorted(output_of(f"squeue -h --states=all --name={name} -o %T"))


def batch(name, **options):
    defaults = {"kind": "slurm", "cores": 1, "memory": "2GB", "interface": "lo", "job_name": name}
    return cluster(jobqueue=defaults | options)


def square_late(number, first_jobs):
    """The later blocks outlast the first jobs."""
    if number >= 10 and os.environ["SLURM_JOB_ID"] in first_jobs:
        time.sleep(600)
    return number**2


def expiring(folder):
    with batch("expiring", jobs=2, walltime="00:01:00", job_script_prologue="export GREETING='a b'") as executor:
        total = Total("squares", range(20), square_late, output_of("squeue -h --name=expiring -o %i"))
        assert list(resumable(executor, folder).results([total])) == [sum(n**2 for n in range(20))]
        executor.execute([job("a", note_settings, folder / "settings")], Watcher())
    settings = notes(folder / "settings")
    assert settings == [str([False, [], "tls", str(2**26), "a b"])], settings
    # The first replacement may finish the run before the second is submitted.
    wait_until(lambda: states("expiring") in (["CANCELLED"] * count + ["TIMEOUT"] * 2 for count in (1, 2)), 40)


def cancel_own_job(folder, times):
    note(folder)
    if len(notes(folder)) <= times:
        output_of(f"scancel {os.environ['SLURM_JOB_ID']}")
        time.sleep(600)


def end_worker_then_nanny(folder, times):
    """As when the queue's signal reaches the worker first."""
    note(folder)
    if len(notes(folder)) <= times:
        subprocess.Popen(f"sleep 0.15; kill {os.getppid()}", shell=True)
        os._exit(1)


def blamed(folder):
    """A task may lose one worker here. It outlives two jobs, but not two crashes."""
    with dask.config.set({"distributed.scheduler.allowed-failures": 1}), batch("blamed") as executor:
        executor.execute([job("a", cancel_own_job, folder / "cancels", 2)], Watcher())
        executor.execute([job("a", end_worker_then_nanny, folder / "signals", 2)], Watcher())
        with pytest.raises(RunError, match="ended several workers"):
            executor.execute([job("a", crash, folder / "crashes")], Watcher())
    assert min(len(notes(folder / "cancels")), len(notes(folder / "signals"))) >= 3
    assert len(notes(folder / "crashes")) == 2


def failing(folder):
    refusal = pytest.raises(RunError, match=r"keep ending before a worker starts \(job \d+: FAILED\)")
    with one_line(refusal), batch("failing", jobs=2, job_script_prologue=["exit 3"]) as executor:
        executor.execute([job("a", len, "")], Watcher())
    assert states("failing") == ["FAILED"] * 6
    refusal = pytest.raises(RunError, match="keep ending before a task is finished")
    with one_line(refusal), batch("short", cores=2) as executor:
        executor.execute([job("a", cancel_own_job, folder / "never", 99)], Watcher())
    assert len(states("short")) == 3


@contextmanager
def running(*command):
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.terminate()


def main(folder):
    assert os.readlink("/proc/self/ns/net") != os.readlink(f"/proc/{os.getppid()}/ns/net"), "use unshare -n"
    subprocess.run("ip link set lo up && ip addr add 127.0.0.2/8 dev lo", shell=True, check=True)
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, host=socket.gethostname().partition(".")[0]))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    os.environ |= {"SLURM_CONF": f"{folder}/slurm.conf", "HOME": str(folder)}
    os.chdir(folder)
    subprocess.run(["mungekey", "-c", "-k", "munge.key"], check=True)
    with ExitStack() as stack:
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        stack.enter_context(running("munged", "-F", "-f", *files, f"--socket={folder}/munge.socket"))
        wait_until((folder / "munge.socket").exists)
        stack.enter_context(running("slurmctld", "-D"))
        stack.enter_context(running("slurmd", "-D"))
        wait_until(lambda: output_of("sinfo -h -o %T") == ["idle"])
        stack.callback(wait_until, lambda: not output_of("squeue -h -o %i"))
        stack.callback(output_of, "scancel --partition=main")
        # Side by side, since the least time limit is a minute.
        code = "import pathlib, slurm_runs; slurm_runs.{}(pathlib.Path.cwd())"
        names = ["expiring", "blamed", "failing"]
        runs = [stack.enter_context(running(sys.executable, "-c", code.format(name))) for name in names]
        assert [run.wait(200) for run in runs] == [0] * len(runs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
