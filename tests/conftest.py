import os
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import Client
from hypothesis import settings
from threadpoolctl import threadpool_limits

import rgdask

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    if "RGDASK_DATA" not in os.environ:
        pytest.skip("RGDASK_DATA does not name the folder of real data")
    return Path(os.environ["RGDASK_DATA"])


@pytest.fixture
def client():
    """A real scheduler and worker in this process, which start much faster than a run's own."""
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),  # it can deadlock Python 3.11
        Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client,
    ):
        yield client


@pytest.fixture
def in_this_process(monkeypatch):
    """However large the work, unless the test also has a `client`."""
    monkeypatch.setattr("rgdask.study.session.SMALL_WORK_SECONDS", float("inf"))


@pytest.fixture
def study(in_this_process, tmp_path, monkeypatch):
    """Runs a small study, and spares it the drawing, which has tests of its own."""
    monkeypatch.setattr("rgdask.study.run.write_report", lambda *_: None)

    def run(source, *overrides, kind="images", name="out", overwrite=False):
        config = {
            "corpus": {"kind": kind, "source": source},
            "methods": ["pca", "rg"],
            "output": tmp_path / f"{name}.zarr",
        }
        if kind == "images":
            config |= {"patches": {"sizes": [3]}, "pairs": None}
        return rgdask.run_study(config, overrides, overwrite=overwrite, quiet=True)

    return run


@pytest.fixture
def listen(study):
    return lambda source, *overrides, **options: study(source, *overrides, kind="sounds", **options)
