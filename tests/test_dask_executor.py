"""Jobs on Dask clusters of real processes: our own, and a user's that adapts, pauses, freezes or goes away."""

import gc
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import dask
import psutil
import pytest
from dask.task_spec import Task
from dask_jobs import (
    ERRORS,
    IMPORTABLE,
    Watcher,
    cluster,
    crash,
    fail,
    job,
    note,
    note_late,
    notes,
    one_line,
    pause,
    sum_of_squares,
    wait_for,
)
from distributed import Client, LocalCluster
from processes import family, free_port, gone, listening, read_until, started, wait_until

from rgdask.errors import InputError, RunError
from rgdask.runtime.checkpoints import LostCheckpointError
from rgdask.runtime.cluster import executor as executor_module
from rgdask.runtime.cluster.connect import check_memory, is_chosen
from rgdask.runtime.cluster.futures import RETRIES
from rgdask.runtime.cluster.internals import check_dask_has_what_we_use
from rgdask.runtime.cluster.jobqueue import cluster_options
from rgdask.runtime.cluster.settings import Cluster, Jobqueue
from rgdask.runtime.executors import Needs
from rgdask.runtime.jobs import Job

slow = pytest.mark.slow
SILENT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@contextmanager
def users_client(workers, **options):
    options = {"memory_limit": "2GB", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"} | options
    with LocalCluster(n_workers=workers, threads_per_worker=1, **options) as own, Client(own) as client:
        yield client


def statuses(client):
    return sorted(worker.status.name for worker in list(client.cluster.scheduler.workers.values()))


def test_a_small_run_does_not_import_distributed():
    code = "import sys; from rgdask.runtime.cluster.connect import *; assert not is_chosen(Cluster(timeout=5))"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'distributed' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    "settings",
    [{"workers": 1}, {"memory_limit": "1GB"}, {"address": "tcp://127.0.0.1:1"}, {"jobqueue": {"kind": "pbs"}}],
)
def test_any_setting_chooses_a_cluster(settings):
    assert is_chosen(Cluster(**settings))


@pytest.mark.parametrize(
    "settings", [{"memory_limit": "1GB"}, {"jobqueue": {"kind": "slurm", "cores": 4, "memory": "4GB"}}]
)
def test_our_own_workers_are_sized_before_they_start(settings):
    check_memory(Cluster(**settings), 10**9, "crop")
    with pytest.raises(InputError, match=r"needs about 1.50 GB, but a worker has 1.00 GB .* or crop$"):
        check_memory(Cluster(**settings), 1_500_000_000, "crop")


@pytest.fixture(scope="class")
def shared():
    with users_client(2) as client:
        yield client


@slow
class TestOnAUsersCluster:
    @pytest.fixture
    def client(self, shared):
        yield shared
        shared.run(pause, paused=False)
        wait_until(lambda: not shared.cluster.scheduler.tasks and statuses(shared) == ["running"] * 2)
        assert shared.submit(abs, -1, pure=False).result() == 1

    @pytest.fixture
    def executor(self, client):
        with cluster(timeout=2) as executor:
            yield executor

    def test_a_sum(self, executor, tmp_path):
        assert (is_chosen(Cluster()), executor.threads()) == (True, 2)
        sum_of_squares(executor, tmp_path, 100)

    @pytest.mark.parametrize("chained", [False, True])
    def test_the_scheduler_holds_only_a_window(self, client, executor, chained, monkeypatch):
        monkeypatch.setattr(executor_module, "WINDOW", 30)
        held, watcher = [], Watcher()

        def jobs():
            for at in range(200):
                held.append(len(client.cluster.scheduler.tasks))
                yield job(at, len, bytes(100_000), after=[str(at - 1)] if chained else [])

        executor.execute(jobs(), watcher)
        assert len(watcher.begun) == len(watcher.done) == 200
        assert max(held) < 80

    @pytest.mark.parametrize("kind", ["storage", "stale"])
    def test_a_passing_storage_error_is_retried(self, executor, kind, tmp_path):
        jobs = [job("a", fail, tmp_path / "a", kind, 2), job("b", note, tmp_path / "b", after=["a"])]
        executor.execute(jobs, Watcher())
        assert (len(notes(tmp_path / "a")), len(notes(tmp_path / "b"))) == (3, 1)

    @pytest.mark.parametrize(("kind", "tries"), [("storage", 1 + RETRIES), ("full", 1), ("input", 1), ("bug", 1)])
    def test_a_lasting_error_is_raised_as_it_is(self, executor, kind, tries, tmp_path):
        jobs = [job("a", fail, tmp_path / "a", kind, 99), job("b", note, tmp_path / "b", after=["a"])]
        with pytest.raises(type(ERRORS[kind])) as caught:
            executor.execute(jobs, Watcher())
        assert caught.value.args == ERRORS[kind].args
        assert (len(notes(tmp_path / "a")), notes(tmp_path / "b")) == (tries, [])

    def test_running_jobs_end_before_a_lost_checkpoint_is_raised(self, executor, tmp_path):
        jobs = [job("a", note_late, tmp_path / "a", 1), job("b", fail, tmp_path / "b", "lost", 99)]
        with pytest.raises(LostCheckpointError):
            executor.execute(jobs, Watcher())
        assert (len(notes(tmp_path / "a")), len(notes(tmp_path / "b"))) == (1, 1)
        sum_of_squares(executor, tmp_path, 3)

    def test_an_interrupt_withdraws_the_jobs(self, client, executor, tmp_path):
        def interrupt():
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            executor.execute((job(at, wait_for, tmp_path / "go", 1) for at in range(100)), Watcher(interrupt))
        wait_until(lambda: not client.cluster.scheduler.tasks)
        note(tmp_path / "go")

    def test_a_paused_workers_jobs_go_to_the_other(self, client, executor, tmp_path):
        """Two jobs are running, and a third lies ready on one of the workers, when that one pauses."""
        scheduler, paused = client.cluster.scheduler, []

        def pause_the_fuller():
            if not paused:
                paused.append(max(scheduler.workers.values(), key=lambda worker: len(worker.processing)))
                assert len(paused[0].processing) == 2
                client.run(pause, workers=[paused[0].address])
                wait_until(lambda: statuses(client) == ["paused", "running"])
                note(tmp_path / "go")

        jobs = [job(at, wait_for, tmp_path / "go", 1) for at in range(3)]
        client.sync(scheduler.extensions["stealing"].stop)  # which may or may not come in time
        try:
            executor.execute(jobs, watcher := Watcher(pause_the_fuller))
        finally:
            client.sync(scheduler.extensions["stealing"].start)
        assert (len(watcher.done), statuses(client)) == (3, ["paused", "running"])
        sum_of_squares(executor, tmp_path, 20)

    def test_all_workers_paused_is_an_error_but_not_while_one_works(self, client, executor, tmp_path):
        executor.execute([job("a", note_late, tmp_path / "a", 5)], Watcher(lambda: client.run(pause)))
        assert len(notes(tmp_path / "a")) == 1
        with one_line(pytest.raises(RunError, match="every worker has been paused")):
            sum_of_squares(executor, tmp_path, 3)

    def test_a_worker_must_see_the_data(self, executor, tmp_path):
        with one_line(pytest.raises(InputError, match=r"cannot see .*elsewhere")):
            needs = Needs([str(tmp_path), f"{tmp_path}/elsewhere"])
            executor.execute([job("a", note, tmp_path / "a")], Watcher(), needs)
        assert not notes(tmp_path / "a")

    def test_a_worker_must_have_the_same_code(self, executor, tmp_path, monkeypatch):
        monkeypatch.setattr(executor_module, "code_version", lambda: "another")
        with one_line(pytest.raises(InputError, match="another rgdask")):
            sum_of_squares(executor, tmp_path, 3)

    def test_a_module_that_the_workers_lack_is_named(self, executor, tmp_path, monkeypatch):
        (tmp_path / "only_here.py").write_text("def work(): pass")
        monkeypatch.syspath_prepend(tmp_path)
        with one_line(pytest.raises(InputError, match=r"'only_here'.*PYTHONPATH")):
            executor.execute([job("a", __import__("only_here").work)], Watcher())

    def test_workers_that_are_too_small_are_refused(self, client):
        with pytest.raises(InputError, match=r"has 2.00 GB .* or crop the images"), cluster(3 * 10**9):
            pass


@slow
def test_a_cluster_that_adapts_from_zero(tmp_path):
    with users_client(0) as client:
        client.cluster.adapt(minimum=0, maximum=2, interval="200ms")
        with cluster() as executor:
            assert not statuses(client)
            sum_of_squares(executor, tmp_path, 30, 0.05)
        wait_until(lambda: not statuses(client))
        with pytest.raises(InputError, match=r"has 2.00 GB"), cluster(3 * 10**9) as executor:
            executor.execute([job("a", note, tmp_path / "a")], Watcher())
        assert not notes(tmp_path / "a")


@slow
def test_a_frozen_worker_is_given_up_after_its_time_to_live(tmp_path):
    with dask.config.set({"distributed.scheduler.worker-ttl": "3s"}), users_client(2) as client, cluster() as executor:
        sum_of_squares(executor, tmp_path / "warm", 10, 0.1)
        frozen = psutil.Process(next(iter(client.run(os.getpid).values())))
        frozen.suspend()
        try:
            sum_of_squares(executor, tmp_path, 20)
        finally:
            if not gone([frozen]):
                frozen.kill()


@slow
def test_no_job_waits_behind_a_long_one(tmp_path):
    """The long job ends only when all the short ones have. Stealing is off, as it would hide a bad placement."""
    jobs = [job("first", note_late, tmp_path / "first", 0.3)]
    jobs += [job("long", wait_for, tmp_path / "short", 20, after=["first"])]
    jobs += [job(at, note_late, tmp_path / "short", 0.02, after=["first"]) for at in range(20)]
    with dask.config.set({"distributed.scheduler.work-stealing": False}), cluster(workers=2) as executor:
        executor.execute(jobs, Watcher())
    assert len(notes(tmp_path / "short")) == 20


@slow
def test_our_scheduler_keeps_no_finished_job():
    with cluster(workers=1) as executor:
        executor.execute((Job(str(at), "kept", dict) for at in range(200)), Watcher())
        gc.collect()
        assert sum(type(thing) is Task and str(thing.key).startswith("kept-") for thing in gc.get_objects()) < 50


@slow
def test_a_job_that_kills_its_workers(tmp_path):
    with (
        one_line(pytest.raises(RunError, match="the work stage ended several workers")),
        cluster(workers=1) as executor,
    ):
        executor.execute([job("a", crash, tmp_path / "a")], Watcher())


@slow
def test_a_scheduler_without_workers_and_then_lost(tmp_path):
    port = free_port()
    loopback = ["--host", "127.0.0.1", "--port", port, "--dashboard-address", "127.0.0.1:0"]
    with started("dask", "scheduler", *loopback, **SILENT) as scheduler:
        wait_until(lambda: listening(port))
        with cluster(address=f"tcp://127.0.0.1:{port}", timeout=2) as executor:
            with one_line(pytest.raises(RunError, match="no workers for 2 s")):
                sum_of_squares(executor, tmp_path, 3)
            with one_line(pytest.raises(RunError, match="connection to the scheduler was lost")):
                executor.execute([job("a", len, "")], Watcher(scheduler.kill))


SCRIPT = """
import os, signal, sys, time
from dask_jobs import Watcher, cluster, job, note
from rgdask.settings import Settings

class InScript(Settings):
    text: str = "script"
    def write(self):
        note("notes", self.text)

signal.signal(signal.SIGTERM, signal.default_int_handler)
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with cluster(workers=2) as executor:
        os.chdir("project")
        sys.path.append("")
        import in_folder
        executor.execute([job("a", InScript().write), job("b", in_folder.write)], Watcher())
        executor.execute((job(at, time.sleep, 600) for at in range(9)), Watcher(lambda: print("busy", flush=True)))
except KeyboardInterrupt:
    sys.exit(130)
"""


@slow
@pytest.mark.parametrize(
    "stop", [lambda run: os.killpg(run.pid, signal.SIGINT), lambda run: run.terminate()], ids=["Ctrl-C", "SIGTERM"]
)
def test_a_script_with_its_own_code_keeps_to_loopback_and_stops_cleanly(stop, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/in_folder.py").write_text("from dask_jobs import note\ndef write(): note('notes', 'folder')")
    (tmp_path / "script.py").write_text(SCRIPT)
    with started("script", cwd=tmp_path, environment=IMPORTABLE) as run:
        wait_until(lambda: len(notes(tmp_path / "notes")) == 2 or run.poll() is not None)
        read_until(run, "busy")
        members = family(run)
        sockets = [c.laddr for member in members for c in member.net_connections() if c.status == psutil.CONN_LISTEN]
        stop(run)
        assert (run.wait(30), run.stderr.read()) == (130, "")
        wait_until(lambda: gone(members), 10)
    assert sorted(notes(tmp_path / "notes")) == ["folder", "script"]
    assert {address.ip for address in sockets} == {"127.0.0.1"}


def test_the_sites_configuration_of_jobqueue_is_kept():
    site = {"scheduler-options": {"interface": "ib0"}, "shared-temp-directory": "/scratch", "processes": 2}
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in site.items()}):
        options = cluster_options(Jobqueue(kind="slurm", jobs=1, cores=4))
        stated = cluster_options(Jobqueue(kind="slurm", jobs=1, shared_temp_directory="/mine"))
    assert options["scheduler_options"] == {"interface": "ib0", "dashboard_address": "127.0.0.1:0"}
    assert (options["shared_temp_directory"], options["processes"]) == ("/scratch", 2)
    assert stated["shared_temp_directory"] == "/mine"


def test_a_dask_that_lacks_an_internal_is_refused_at_the_start(monkeypatch):
    check_dask_has_what_we_use()
    monkeypatch.delattr("distributed.scheduler.Scheduler._reschedule")
    with pytest.raises(InputError, match=r"lacks Scheduler\._reschedule"):
        check_dask_has_what_we_use()
