"""Methods and filters that live in a script or a notebook, whose code changes between runs."""

import subprocess
import sys
from enum import Enum
from types import ModuleType

import numpy as np
import pytest
from synthetic import pictures

import rgdask
from rgdask.runtime.tasks import InMemory, Task
from rgdask.study.plugins import fingerprint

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
    assert fingerprint(loaded(model=1)["Scaling"]()) == fingerprint(loaded(model=2)["Scaling"]())

    class Side(Enum):
        LEFT, RIGHT = 1, 2

    class Sided(rgdask.Method):
        side: Side

    assert fingerprint(Sided(side=1)) != fingerprint(Sided(side=2))


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        ("__import__('far_helper').K", lambda helper, method: setattr(helper, "K", 5)),
        ("__import__('far_helper').k()", lambda helper, method: setattr(helper, "k", lambda: 5)),
        ("self._k", lambda helper, method: setattr(method.__private_attributes__["_k"], "default", 5)),
    ],
    ids=["a module's attribute", "a helper that is imported inside", "a private attribute"],
)
def test_an_edit_outside_the_class_shows_in_what_it_does(source, edit, study, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "far_helper", helper := ModuleType("far_helper"))
    helper.K, helper.k = 1, lambda: 1
    method = loaded(SCRIPT.replace("Helper().k", source).replace("    knee:", "    _k: int = 1\n    knee:"))["Scaling"]
    config = table_config(tmp_path, method)
    first, again = (rgdask.run_study(config, quiet=True) for _ in range(2))
    assert again["run"].identical(first["run"])
    edit(helper, method)
    with pytest.raises(rgdask.InputError, match="overwrite"):
        rgdask.run_study(config, quiet=True)
    assert rgdask.load_model(rgdask.run_study(config, overwrite=True, quiet=True), "Scaling").model_.steps[1].by == 5


def test_overwrite_computes_anew_what_no_fixed_input_shows_and_keeps_our_own_work(study, tmp_path):
    names = loaded(SCRIPT.replace("Helper().k", "(K if len(frame.mean) == 3 else 1)"), K=1)
    config = table_config(tmp_path, ["pca", names["Scaling"]])
    rgdask.run_study(config, quiet=True)
    names["K"] = 5
    result = rgdask.run_study(config, overwrite=True, quiet=True)
    assert rgdask.load_model(result, "Scaling").model_.steps[1].by == 5
    assert 0 < result["run"].attrs["estimates_kept"] < result["run"].attrs["estimates"]


def test_code_that_draws_unseeded_numbers_still_has_one_fingerprint():
    method = loaded(SCRIPT.replace("Helper().k", "__import__('random').random()"))["Scaling"]
    assert fingerprint(method()) == fingerprint(method())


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
def test_a_helper_that_is_saved_during_a_run_stops_it(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).laplace(size=(2, 1000, 3)))
    (tmp_path / "helper.py").write_text("K = 1")
    ending = """
import helper
open("helper.py", "w").write("K = 500")
config = {"corpus": {"kind": "vectors", "source": "x.npy"}, "methods": Scaling, "output": "a.zarr"}
rgdask.run_study(config, ["cluster.workers=1"])
"""
    (tmp_path / "script.py").write_text(SCRIPT.replace("Helper().k", "__import__('helper').K") + ending)
    run = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "If you edited it meanwhile, run again" in run.stderr
    assert not (tmp_path / "a.zarr").exists()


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
