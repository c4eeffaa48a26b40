"""Whole runs in real processes: killed, resumed, on other schedulers and in S3."""

import asyncio
import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
import s3fs
import xarray as xr
from distributed import Security
from distributed.comm import connect
from processes import family, finished, free_port, gone, listening, read_until, started, wait_until
from synthetic import assert_same_numbers, pictures, save

import rgdask

pytestmark = pytest.mark.slow
SILENT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    pictures(folder / "in", 9, rows=700, columns=900)
    settings = {
        "corpus": {"kind": "images", "source": str(folder / "in")},
        "patches": {"sizes": [3, 5]},
        "pairs": {"lags": [2], "samples": 30_000},
        "cluster": {"workers": 2},
        "output": str(folder / "reference.zarr"),
    }
    (folder / "c.yaml").write_text(json.dumps(settings))
    return folder / "c.yaml"


@pytest.fixture(scope="module")
def reference(config):
    run = finished("rgdask.run", config, "--set", "cluster.workers=1")
    assert (run.returncode, run.stderr) == (0, "")
    return rgdask.open_result(config.parent / "reference.zarr")


@pytest.fixture
def command(config, tmp_path):
    return lambda *changes: [
        "rgdask.run",
        config,
        *(f"--set={c}" for c in (f"output={tmp_path}/out.zarr", *changes)),
    ]


def assert_completes_alike(arguments, tmp_path, reference, **options):
    run = finished(*arguments, **options)
    assert (run.returncode, run.stderr) == (0, "")
    assert_same_numbers(result := rgdask.open_result(tmp_path / "out.zarr"), reference)
    return result


def test_two_workers_of_which_one_is_killed(command, reference, tmp_path):
    with started(*command()) as run:
        read_until(run, "radii 0/")
        next(member for member in family(run) if "spawn_main" in " ".join(member.cmdline())).kill()
        assert run.wait(200) == 0
    assert_same_numbers(rgdask.open_result(tmp_path / "out.zarr"), reference)


def test_a_run_killed_in_each_stage_goes_on_with_other_workers(command, reference, tmp_path):
    for attempt, stage in enumerate(["ingest", "survey", "moments", "radii", "fit", "measure"]):
        with started(*command(f"cluster.workers={1 + attempt % 2}")) as run:
            read_until(run, f"{stage} 0/")
            parts = tmp_path / ("out.corpus.zarr.work" if stage == "ingest" else "out.zarr.work") / "parts"
            before = set(parts.glob("*"))
            wait_until(lambda parts=parts, before=before: set(parts.glob("*")) - before)
            members = family(run)
            run.kill()
            wait_until(lambda members=members: gone(members))
        with pytest.raises(FileNotFoundError):
            xr.open_datatree(tmp_path / "out.zarr", engine="zarr")
    done = assert_completes_alike(command(), tmp_path, reference)["run"]["tasks"].to_series()
    assert "survey" not in done
    assert done.sum() < reference["run"]["tasks"].sum() - 20


@pytest.mark.parametrize(
    "stop",
    [lambda run: os.killpg(run.pid, signal.SIGINT), lambda run: run.terminate()],
    ids=["Ctrl-C", "SIGTERM"],
)
def test_stopping_is_clean(stop, command):
    with started(*command()) as run:
        read_until(run, "radii 0/")
        members = family(run)
        stop(run)
        assert run.wait(30) == 130
        assert run.stderr.read() == "rgdask: stopped. Finished work is kept: run the same command to go on\n"
        wait_until(lambda: gone(members), 10)


def test_a_default_run_keeps_to_loopback_and_admits_no_stranger(command):
    with started(*command()) as run:
        read_until(run, "survey 0/")
        for member in family(run)[1:]:
            member.suspend()  # so that the run cannot finish meanwhile
        sockets = [c.laddr for m in family(run) for c in m.net_connections() if c.status == psutil.CONN_LISTEN]
        assert {address.ip for address in sockets} == {"127.0.0.1"}
        for port in [c.laddr.port for c in psutil.Process(run.pid).net_connections() if c.status == psutil.CONN_LISTEN]:
            for scheme, security in (("tcp", Security()), ("tls", Security.temporary())):
                attempt = connect(f"{scheme}://127.0.0.1:{port}", **security.get_connection_args("client"))
                with pytest.raises(OSError):
                    asyncio.run(asyncio.wait_for(attempt, 1))
        second = finished(*command())
        assert (second.returncode, "another run" in second.stderr) == (2, True)


def test_a_separate_scheduler_over_tls(command, reference, tmp_path):
    security, port = Security.temporary(), free_port()
    (tmp_path / "cert.pem").write_text(security.tls_ca_file)
    (tmp_path / "key.pem").write_text(security.tls_client_key)
    tls = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": f"{tmp_path}/cert.pem"}
    for role in ("CLIENT", "WORKER", "SCHEDULER"):
        tls |= {
            f"DASK_DISTRIBUTED__COMM__TLS__{role}__{part}": f"{tmp_path}/{part.lower()}.pem" for part in ("CERT", "KEY")
        }
    address, loopback = (
        f"tls://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--protocol", "tls"],
    )

    def refusal():
        run = finished(*command(f"cluster.address={address}", "cluster.timeout=2"), environment=tls)
        assert (run.returncode, run.stderr.count("\n")) == (1, 1), run.stderr
        return run.stderr

    assert "no answer from the scheduler" in refusal()
    with socket.create_server(("127.0.0.1", port)):  # accepts, and says nothing
        assert "no answer from the scheduler" in refusal()
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            started("dask", "scheduler", "--port", port, *loopback, environment=tls, **SILENT)
        )
        wait_until(lambda: listening(port))
        assert "no workers" in refusal()
        worker = ["dask", "worker", address, "--nthreads", 1, *loopback]
        workers = [stack.enter_context(started(*worker, environment=tls, **SILENT)) for _ in range(2)]
        assert_completes_alike(command(f"cluster.address={address}"), tmp_path, reference, environment=tls)
        assert [process.poll() for process in (scheduler, *workers)] == [None] * 3


def test_everything_in_s3(config, reference, tmp_path, monkeypatch):
    port, secret = free_port(), "not-to-be-stored-anywhere"
    endpoint = f"http://127.0.0.1:{port}"
    environment = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": secret, "AWS_ENDPOINT_URL": endpoint}
    environment |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with started("moto.server", "-H", "127.0.0.1", "-p", port, **SILENT):
        wait_until(lambda: listening(port))
        s3 = s3fs.S3FileSystem(endpoint_url=endpoint, use_listings_cache=False)
        s3.mkdir("bucket")
        s3.put(f"{config.parent}/in", "bucket/in", recursive=True)
        arguments = [
            "rgdask.run",
            config,
            "--set=corpus.source=s3://bucket/in",
            "--set=output=s3://bucket/out.zarr",
        ]
        keyless = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "HOME": str(tmp_path)}
        refused = finished(*arguments, environment=keyless)
        assert (refused.returncode, "cannot reach s3://bucket/in" in refused.stderr) == (2, True)
        with started(*arguments) as run:
            read_until(run, "survey 0/")
            second = finished(*arguments)
            assert (second.returncode, "another run" in second.stderr) == (2, True)
        logs = [
            finished(*arguments),
            finished(*arguments, "--overwrite"),
        ]  # the killed run's lock is still there
        assert [(log.returncode, log.stderr) for log in logs] == [(0, "")] * 2
        assert_same_numbers(rgdask.open_result("s3://bucket/out.zarr"), reference)
        assert xr.open_zarr("s3://bucket/out.zarr", group="patches")["delta_i"].equals(reference["patches"]["delta_i"])
        written = s3.cat([path for path in s3.find("bucket") if path.endswith((".json", ".html")) or ".work/" in path])
        assert not any(secret.encode() in content for content in [*written.values(), logs[0].stdout.encode()])

        np.save(tmp_path / "x.npy", values := np.arange(24.0).reshape(2, 3, 4))
        s3.put(f"{tmp_path}/x.npy", "bucket/x.npy")
        np.testing.assert_array_equal(rgdask.get_item(rgdask.open_corpus("s3://bucket/x.npy", "vectors"), 1), values[1])


def test_a_plan_that_cannot_fit_is_refused_before_any_work(command, tmp_path):
    save(tmp_path / "large.png", np.zeros((6000, 6000), "u1"))
    run = finished(*command(f"corpus.source={tmp_path}/large.png", "filter.edge=0", "cluster.memory_limit=1GB"))
    assert run.returncode == 2
    assert "has 1.00 GB" in run.stderr
    assert "filter.edge" in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["large.png"]


def test_a_job_that_the_queue_refuses_is_reported_without_its_script(command, tmp_path):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho 'invalid partition' >&2\nexit 1\n")
    (tmp_path / "sbatch").chmod(0o755)
    options = "kind: slurm, cores: 1, memory: 2GB, scheduler_options: {host: 127.0.0.1}, "
    options += "job_script_prologue: [KEY=hunter2]"
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    run = finished(*command(f"cluster.jobqueue={{{options}}}"), environment=environment)
    assert (run.returncode, run.stderr) == (1, "rgdask: slurm did not take the job: invalid partition\n")
