"""Users' own methods, filters, measures and estimators are treated like ours."""

import json
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import outsiders
import pytest
from factor_analysis import FactorAnalysis
from processes import finished
from scipy import stats
from sklearn import decomposition
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sources import student_t_bits
from synthetic import assert_same_numbers, picture, pictures, spherical_t

import rgdask
from rgdask import InputError, RadialGaussianization, Whitening, delta_i
from rgdask.config import load_config
from rgdask.report import plots
from rgdask.report.page import write_report

HERE = Path(__file__).parent


@pytest.fixture
def tabulate(study, tmp_path):
    def run(values, *overrides, **options):
        np.save(tmp_path / "x.npy", values)
        return study(tmp_path / "x.npy", *overrides, kind="vectors", **options)

    return run


def test_a_method_of_many_passes_is_measured_stored_drawn_and_applied(tabulate, tmp_path, rng):
    x = spherical_t(rng, 120_000, 4)
    result = tabulate(x.reshape(2, -1, 4), "methods=[pca, rg, {method: 'outsiders:StudentByEM', name: t}]")
    removed = result["patches"]["delta_i_pooled"].sel(transform="t").item()
    assert removed == pytest.approx(student_t_bits(4, 5) / 4, abs=0.003)
    loaded = rgdask.load_model(tmp_path / "out.zarr", outsiders.StudentByEM)
    assert (delta_i(loaded, x), loaded.model_.density.nu) == (pytest.approx(removed, abs=1e-9), 5)
    for values in (x, da.from_array(x, (25_000, 4))):
        scatter = rgdask.Estimator(outsiders.StudentByEM()).fit(values).model_.density.scatter
        np.testing.assert_allclose(scatter, loaded.model_.density.scatter, atol=1e-10)
    applied = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", method="t", quiet=True)
    np.testing.assert_allclose(applied["log_density"], stats.multivariate_t(np.zeros(4), df=5).logpdf(x), atol=0.15)
    assert "t" in plots.delta_i_against_pca(result).get_legend_handles_labels()[1]


def test_minibatches_differ_between_passes_and_not_between_tilings(tabulate, monkeypatch, rng):
    x, method = spherical_t(rng, 30_000, 3), "methods={method: 'outsiders:StudentByEM', max_samples: 2000, passes: %d}"
    scatters = [
        rgdask.load_model(tabulate(x, method % n, name=f"n{n}"), "studentbyem").model_.density.scatter for n in (7, 8)
    ]
    assert np.abs(scatters[0] - scatters[1]).max() > 0.01
    monkeypatch.setattr("rgdask.pipeline.tiles.TILE_VALUES", 15_000)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 10_000)
    tiled = rgdask.load_model(tabulate(x, method % 8, "fit=global"), "StudentByEM").model_.density.scatter
    np.testing.assert_allclose(tiled, scatters[1], atol=1e-12)


def test_the_worked_example_agrees_with_scikit_learn(rng):
    x = rng.normal(size=(20_000, 2)) @ rng.normal(size=(2, 7)) + rng.normal(size=(20_000, 7)) * np.linspace(0.5, 1.5, 7)
    ours, theirs = rgdask.Estimator(FactorAnalysis()).fit(x), decomposition.FactorAnalysis(2, tol=1e-6).fit(x)
    np.testing.assert_allclose(ours.score_samples(x), theirs.score_samples(x), atol=0.02)
    np.testing.assert_allclose(ours.inverse_transform(ours.transform(x)), x, atol=1e-9)
    assert delta_i(theirs, x) == pytest.approx(delta_i(ours, x), abs=0.005)


def test_a_method_that_fails_on_one_item_leaves_the_rest_and_keeps_its_integers(tabulate, tmp_path, rng):
    x = rng.normal(size=(2, 2000, 4)) * np.array([1, 50])[:, None, None]
    x[..., 1] = 2 * x[..., 0]
    result = tabulate(x, "fit=item", "methods=[pca, 'outsiders:Picky']")
    assert result["patches"]["reason"].values[:, 0].tolist() == ["", "Picky: too loud"]
    assert result["patches"]["delta_i"].isnull().values[:, 0].tolist() == [[False, False], [False, True]]
    loaded = rgdask.load_model(result, "picky", item=0)
    np.testing.assert_allclose(loaded.transform(x[0]), (x[0] - x[0].mean(axis=0))[:, [3, 0, 2]])
    np.testing.assert_allclose(loaded.inverse_transform(loaded.transform(x[0])), x[0], atol=1e-12)
    write_report(result, str(tmp_path / "out.zarr"))


def test_an_outside_filter_and_measure(study, tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", image := picture(0, 400, 100) + 9.0 + np.random.default_rng(0).random((400, 100)))
    options = "filter={kind: 'outsiders:Difference', apart: 2}", "patches.measures='outsiders:Kurtosis'"
    result = study(tmp_path / "a.npy", *options, "corpus.flat=keep")
    x = rgdask.patchify(np.log(image[2:] / image[:-2]), 3).values
    lazy = rgdask.patchify(rgdask.bandpass(image, filter=outsiders.Difference(apart=2), flat="keep"), 3)
    np.testing.assert_allclose(lazy.dropna("sample"), x, atol=1e-12)
    expected = [stats.kurtosis(own.fit_transform(x)).mean() for own in (Whitening(), RadialGaussianization())]
    for values in (
        result["patches"]["kurtosis"],
        result["patches"]["kurtosis_pooled"],
        result["summary/patches"]["kurtosis"],
    ):
        np.testing.assert_allclose(values.values.ravel(), expected, atol=1e-3)
    write_report(result, str(tmp_path / "out.zarr"))
    assert all(words in (tmp_path / "out.html").read_text() for words in ("Difference (apart 2)", ">kurtosis<"))
    applied = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", stride=1, quiet=True)
    np.testing.assert_allclose(applied["vectors"], rgdask.load_model(result).transform(x), atol=1e-5)
    monkeypatch.setattr("rgdask.pipeline.tiles.TILE_VALUES", 15_000)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 10_000)
    tiled = study(tmp_path / "a.npy", *options, "corpus.flat=keep", name="tiled")
    np.testing.assert_allclose(tiled["patches"]["kurtosis"], result["patches"]["kurtosis"], atol=1e-6)


def test_ours_take_their_estimators_settings_and_can_be_listed_twice(tabulate, rng):
    x = rng.laplace(size=(20_000, 4)) @ rng.normal(size=(4, 4))
    estimators = {
        "lp": ({"method": "lp", "p": 1.5}, rgdask.LpRadialFactorization(1.5)),
        "free": ({"method": "lp", "name": "free"}, rgdask.LpRadialFactorization()),
        "jade": ({"method": "ICA", "algorithm": "jade", "name": "jade"}, rgdask.ICA("jade")),
        "rbig": ({"method": "rbig", "max_layers": 2}, rgdask.IterativeGaussianization(2)),
        "ica+rg": ({"method": "rg", "basis": "ica", "random_state": 3}, RadialGaussianization("ica", random_state=3)),
        "two": ({"method": "pca", "kind": "zca", "n_components": 2, "name": "two"}, Whitening("zca", 2)),
    }
    result = tabulate(x, f"methods={json.dumps([entry for entry, _ in estimators.values()])}")
    assert result["patches"]["transform"].values.tolist() == list(estimators)
    for name, (_, estimator) in estimators.items():
        loaded = rgdask.load_model(result, name)
        assert loaded.get_params() == estimator.get_params()
        np.testing.assert_allclose(loaded.score_samples(x), estimator.fit(x).score_samples(x), atol=1e-3)
    assert result["patches"]["reason"].item().startswith("two: ΔI needs an invertible")


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("[{method: lp, p: 1}, {method: lp, p: 2}]", "two methods are named lp"),
        ("{method: lp, q: 1}", "Lp has no setting q"),
        ("{method: lp, p: 99}", "p must be between"),
        ("{method: ica, name: pca}", "that of another method"),
        ("{method: ica, name: ../up}", "at most 40 letters"),
        ("{name: x}", "needs the key `method`"),
        ("'nowhere:Method'", "cannot be imported: No module named 'nowhere'"),
        ("'sklearn.decomposition:PCA'", r"subclass of rgdask\.Method"),
    ],
)
def test_mistakes_in_methods_are_named(methods, message):
    with pytest.raises(InputError, match=message):
        load_config({"corpus": {"kind": "images", "source": "a"}, "output": "b"}, [f"methods={methods}"])


def test_a_result_imports_nothing_that_it_names_unless_a_package_registers_it(tabulate, tmp_path, rng):
    tabulate(rng.normal(size=(2000, 3)), "methods=[pca, 'outsiders:Picky']")
    script = f"""
import sys, pytest, rgdask
sys.path.append({str(HERE)!r})
rgdask.load_model(result := rgdask.open_result("out.zarr"), "pca")
with pytest.raises(rgdask.InputError, match="never imports"):
    rgdask.load_model(result, "Picky")
assert "outsiders" not in sys.modules
sys.path.append("site")
assert rgdask.load_model(result, "Picky").transform([[1, 2, 3]]).argmax() == 0
from rgdask.config import load_config
config = load_config({{"corpus": {{"kind": "images", "source": "a"}}, "methods": "picky", "output": "b"}})
assert list(config.methods) == ["picky"]
"""
    (info := tmp_path / "site/outsiders-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: outsiders\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[rgdask.methods]\npicky = outsiders:Picky\n")
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.slow
def test_a_file_in_the_current_folder_on_real_workers(study, tmp_path):
    (tmp_path / "outsiders.py").write_text((HERE / "outsiders.py").read_text())
    pictures(tmp_path / "in", 3, rows=600, columns=600)
    changes = ["methods=[pca, {method: 'outsiders:StudentByEM', passes: 2}]", "filter.kind='outsiders:Difference'"]
    (tmp_path / "c.yaml").write_text(
        "corpus: {kind: images, source: in}\npatches: {sizes: 3}\npairs: null\noutput: a.zarr"
    )
    run = finished("rgdask.run", "c.yaml", *(f"--set={c}" for c in [*changes, "cluster.workers=2"]), cwd=tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
    assert_same_numbers(rgdask.open_result(tmp_path / "a.zarr"), study(tmp_path / "in", *changes))
    apply = ["rgdask", "apply", "a.zarr", "y.zarr", "--method=StudentByEM", "--set=cluster.workers=1"]
    assert "--using outsiders" in finished(*apply, cwd=tmp_path).stderr
    assert finished(*apply, "--using=outsiders", cwd=tmp_path).returncode == 0


def test_delta_i_takes_outside_estimators_and_pipelines(rng):
    x = 1e3 + spherical_t(rng, 30_000, 4) @ rng.normal(size=(4, 4)) * [1, 10, 0.1, 1]
    pca, rg = (delta_i(own.fit(x), x) for own in (Whitening(), RadialGaussianization()))
    assert delta_i(decomposition.PCA(svd_solver="full").fit(x), x) == pytest.approx(pca, abs=1e-6)
    assert delta_i(StandardScaler().fit(x), x) == pytest.approx(0, abs=1e-6)
    assert delta_i(make_pipeline(Whitening(), "passthrough", RadialGaussianization()).fit(x), x) == pytest.approx(
        rg, abs=0.003
    )
    assert delta_i(make_pipeline(StandardScaler(), RadialGaussianization()).fit(x), x) == pytest.approx(rg, abs=0.003)
    correlation = np.array([[1, 0.8], [0.8, 1]])
    normal = rng.multivariate_normal([0, 0], correlation, 30_000)
    for scorer in (GaussianMixture(), make_pipeline(StandardScaler(), GaussianMixture())):
        assert delta_i(scorer.fit(normal), normal) == pytest.approx(-np.log2(0.36) / 4, abs=0.01)
    for hopeless in (QuantileTransformer(), IsolationForest(n_estimators=3), decomposition.TruncatedSVD(2)):
        with pytest.raises(InputError, match="gives no ΔI"):
            delta_i(hopeless.fit(x), x)


def test_a_methods_settings_are_the_estimators_parameters(rng):
    x, given = spherical_t(rng, 3000, 3, nu=3), outsiders.StudentByEM(passes=4)
    search = GridSearchCV(rgdask.Estimator(given), {"method__nu": np.array([3, 100])}, cv=2).fit(x)
    assert search.best_estimator_.method == outsiders.StudentByEM(nu=3, passes=4)
    assert (given.nu, search.best_estimator_.get_params()["method__passes"]) == (5, 4)


def test_a_fit_that_fails_leaves_no_model(rng):
    estimator = rgdask.Estimator(outsiders.Picky()).fit(x := rng.normal(size=(100, 3)))
    with pytest.raises(InputError, match="too loud"):
        estimator.fit(50 * x)
    with pytest.raises(NotFittedError):
        estimator.transform(x)
