"""What lets small work use several cores without a cluster."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

from rgdask.methods.triangles import multiply_in_place
from rgdask.runtime.executors import Threads
from rgdask.runtime.jobs import Job

UNWATCHED = SimpleNamespace(started=lambda *_: None, finished=lambda *_: None, tick=lambda: None)


def test_jobs_run_together_and_after_those_that_they_wait_for():
    both, done = threading.Barrier(2, timeout=30), []
    jobs = [Job(name, "", lambda: done.append(both.wait())) for name in "ab"]
    Threads(3).execute([*jobs, Job("c", "", lambda: done.append(len(done)), after=["a", "b"])], UNWATCHED)
    assert sorted(done[:2]) + done[2:] == [0, 1, 2]


def test_a_failure_is_raised_and_what_waits_for_it_is_not_run():
    done = []
    with pytest.raises(ZeroDivisionError):
        Threads(2).execute([Job("a", "", lambda: 1 / 0), Job("b", "", lambda: done.append(1), ["a"])], UNWATCHED)
    assert not done


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("count", [0, 1, 7, 300])
def test_a_triangular_product_is_numpys(dtype, order, count, rng, capfd):
    upper, x = np.triu(rng.normal(size=(40, 40))).astype(dtype), rng.normal(size=(40, count)).astype(dtype, order)
    expected = upper @ x
    np.testing.assert_allclose(multiply_in_place(upper, x), expected, atol=1e-5)
    assert capfd.readouterr() == ("", "")
