"""Methods and filters that live in a script or a notebook, whose code changes between runs."""

import subprocess
import sys
from enum import Enum

import numpy as np
import pytest
from synthetic import pictures

import rgdask
from rgdask.runtime.keys import outside_code
from rgdask.runtime.tasks import InMemory, Task

SCRIPT = """
from dataclasses import dataclass
import rgdask

class Helper:
    def __init__(self):
        self.k = 1

@dataclass(frozen=True)
class Scale(rgdask.Step):
    by: float
    def forward(self, x):
        return x * self.by, len(x) * __import__("math").log(self.by)

class Scaling(rgdask.Method):
    knee: float = 1.0
    def start(self, frame):
        return frame.model(Scale(self.knee * Helper().k))

class Slope(rgdask.Filter):
    def apply(self, values, rate):
        return values - values[::-1]
"""


def loaded(script=SCRIPT, **variables):
    """As a notebook's cell would leave it."""
    names = {"__name__": "__main__", **variables}
    exec(script, names)
    return names


def table_config(tmp_path, method):
    if not (tmp_path / "x.npy").exists():
        np.save(tmp_path / "x.npy", np.random.default_rng(0).laplace(size=(2, 1000, 3)))
    return {
        "corpus": {"kind": "vectors", "source": tmp_path / "x.npy"},
        "methods": method,
        "output": tmp_path / "a.zarr",
    }


@pytest.mark.parametrize("edit", [("knee: float = 1.0", "knee: float = 5.0"), ("self.k = 1", "self.k = 5")])
def test_an_edit_never_leaves_the_old_fit(edit, study, tmp_path):
    rgdask.run_study(table_config(tmp_path, loaded()["Scaling"]), quiet=True)
    config = table_config(tmp_path, loaded(SCRIPT.replace(*edit))["Scaling"])
    with pytest.raises(rgdask.InputError, match="overwrite"):
        rgdask.run_study(config, quiet=True)
    assert rgdask.load_model(rgdask.run_study(config, overwrite=True, quiet=True), "Scaling").model_.steps[1].by == 5


def test_unrelated_variables_change_no_key_and_any_setting_can_have_one():
    assert outside_code(loaded(model=1)["Scaling"]) == outside_code(loaded(model=2)["Scaling"])

    class Side(Enum):
        LEFT, RIGHT = 1, 2

    class Sided(rgdask.Method):
        side: Side

    assert outside_code(Sided(side=1)) != outside_code(Sided(side=2))


def test_a_helper_that_a_helper_imports_is_in_the_key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "far_helper.py").write_text("K = 1")
    (tmp_path / "near_helper.py").write_text("import far_helper")
    method = loaded(SCRIPT.replace("self.k = 1", "self.k = near_helper.far_helper.K") + "import near_helper")["Scaling"]
    before = outside_code(method)
    (tmp_path / "far_helper.py").write_text("K = 2")
    assert outside_code(method) != before


def test_a_fit_is_not_used_with_an_edited_filter(study, tmp_path):
    config = {"corpus": {"kind": "images", "source": pictures(tmp_path / "in", 1)}, "methods": "pca", "pairs": None}
    config |= {"patches": {"sizes": 2}, "filter": {"kind": loaded()["Slope"]}, "output": tmp_path / "a.zarr"}
    rgdask.run_study(config, quiet=True)
    edited = {"kind": loaded(SCRIPT.replace("values[::-1]", "values[:, ::-1]"))["Slope"]}
    with pytest.raises(rgdask.InputError, match="has changed since the fit"):
        rgdask.run_study(config | {"filter": edited, "model": config["output"], "output": tmp_path / "b.zarr"})


def test_a_stored_fit_keeps_its_methods_settings(study, tmp_path):
    methods = [{"method": "ica", "name": "a", "contrast": "skewness"}, {"method": "ica", "name": "b"}]
    first = rgdask.run_study(config := table_config(tmp_path, methods), quiet=True)
    config |= {"model": config["output"], "output": tmp_path / "b.zarr"}
    again = rgdask.run_study(config | {"methods": [{"method": "ica", "name": name} for name in "ab"]}, quiet=True)
    np.testing.assert_allclose(again["patches"]["delta_i"], first["patches"]["delta_i"], atol=1e-9)
    with pytest.raises(rgdask.InputError, match="fitted with skewness"):
        rgdask.run_study(config | {"methods": methods[0] | {"contrast": "exp"}})


def test_a_tuple_is_refused_as_a_sum_and_serves_as_a_key(study, tmp_path):
    class Counting(rgdask.Method):
        def start(self, frame):
            return {(0, 1): 2}

        def accumulate(self, state, x):
            return {"both": (x.sum(), state[0, 1])}

    with pytest.raises(TypeError, match="cannot be a tuple"):
        rgdask.run_study(table_config(tmp_path, Counting), quiet=True)


def test_a_chain_of_thousands_of_passes_is_followed():
    task = Task("", int)
    for _ in range(5000):
        task = Task("", sum, [task, 1])
    assert InMemory().results([task]) == [5000]


@pytest.mark.slow
def test_a_scripts_own_steps_on_real_workers(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).laplace(size=(2, 1000, 3)))
    ending = """
if __name__ == "__main__":
    import cloudpickle
    config = {"corpus": {"kind": "vectors", "source": "x.npy"}, "methods": Scaling(knee=3), "output": "a.zarr"}
    result = rgdask.run_study(config, ["cluster.workers=2"])
    cloudpickle.loads(cloudpickle.dumps(Scale(1)))
    assert rgdask.load_model(result, Scaling).model_.steps[1] == Scale(3)
    rgdask.apply_model("a.zarr", "b.zarr", method=Scaling, overrides=["cluster.workers=1"])
"""
    (tmp_path / "script.py").write_text(SCRIPT + ending)
    run = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
