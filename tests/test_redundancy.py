"""Columns that the others determine, and fits of fewer components than columns."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sources import gaussian_bits
from synthetic import spherical_t
from test_transforms import every_method

import rgdask
from rgdask import RadialGaussianization, Whitening, delta_i
from rgdask.report.checks import notes
from rgdask.report.figures import exhibits


def channels(rng, d=32, n=6000, dtype="f4"):
    return (rng.laplace(size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / d) + 7 * rng.normal(size=d)).astype(dtype)


def referenced(x):
    return x - x.mean(axis=-1, keepdims=True)


def layer_normalised(x, rng):
    unit = referenced(x) / x.std(axis=1, keepdims=True)
    return unit * rng.uniform(0.5, 2, x.shape[1]) + rng.normal(size=x.shape[1])


ONE_SHORT = {
    "float32": lambda rng: referenced(channels(rng)),
    "float64": lambda rng: referenced(channels(rng, dtype="f8")),
    "a common offset": lambda rng: referenced(channels(rng) + np.float32(30)),
    "float32, then cast": lambda rng: referenced(channels(rng)).astype(float),
    "float32 on dask": lambda rng: da.from_array(referenced(channels(rng)), ((1, 2999, 3000), 5)),
    "a large common offset": lambda rng: referenced(channels(rng) + np.float32(1000)),
    "float32, then in other units": lambda rng: 1e-6 * referenced(channels(rng)).astype(float),
    "float32, then standardised": lambda rng: stats.zscore(referenced(channels(rng)).astype(float)),
    "two decimals in float32": lambda rng: np.round(20 * referenced(channels(rng, dtype="f8")), 2).astype("f4"),
    "four digits": lambda rng: np.char.mod("%.4g", referenced(channels(rng, dtype="f8"))).astype(float),
    "six digits": lambda rng: np.char.mod("%.6g", referenced(channels(rng, dtype="f8"))).astype(float),
    "float16": lambda rng: layer_normalised(channels(rng), rng).astype("f2"),
    "int16": lambda rng: np.round(100 * referenced(channels(rng))).astype("i2"),
    "scaled integers": lambda rng: 0.1 * np.round(100 * referenced(channels(rng))),
}


@pytest.mark.parametrize("make", ONE_SHORT.values(), ids=ONE_SHORT)
def test_a_direction_that_holds_only_rounding_is_no_component(make, rng):
    fitted = Whitening().fit(x := make(rng))
    assert (fitted.n_components_, fitted.redundant_) == (31, [31])
    np.testing.assert_allclose(np.cov(np.asarray(fitted.transform(x)).T, bias=True), np.eye(31), atol=1e-6)


@pytest.mark.parametrize(("dtype", "faint"), [("f8", 1e-6), ("f4", 1e-3)])
def test_a_faint_direction_that_the_precision_resolves_is_kept(dtype, faint, rng):
    x = referenced(channels(rng, dtype="f8")) + faint * rng.normal(size=(6000, 1))
    assert Whitening().fit(x.astype(dtype)).n_components_ == 32


def test_two_columns_a_step_apart_are_both_kept(rng):
    start = rng.integers(10_000, size=5000)
    assert Whitening().fit(np.column_stack([start, start + rng.integers(2, size=5000)])).redundant_ == []


def test_flags_and_counts_are_exact_values_and_no_rounding(rng):
    flags = rng.random((5000, 3)) < [0.5, 0.02, 0.001]
    assert Whitening().fit(np.column_stack([flags, flags[:, 0] ^ (rng.random(5000) < 0.01)])).redundant_ == []


@given(seed=st.integers(0, 999), extra=st.integers(1, 4))
def test_redundant_columns_are_dropped_last_first(seed, extra):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(500, 4)) @ (rng.normal(size=(4, 4 + extra)) * 10.0 ** rng.integers(-3, 4, 4 + extra))
    fitted = Whitening().fit(x)
    assert fitted.redundant_ == list(range(4, 4 + extra))
    np.testing.assert_allclose(
        fitted.inverse_transform(fitted.transform(x)) / x.std(axis=0), x / x.std(axis=0), atol=1e-6
    )


@every_method
def test_every_method_gives_the_numbers_of_the_data_without_them(make, rng):
    own = spherical_t(rng, 20_000, 3) @ rng.normal(size=(3, 3))
    x = pd.DataFrame({"a": own[:, 0], "flat": 0.1, "b": own[:, 1], "a+b": own[:, :2].sum(axis=1), "c": own[:, 2]})
    full, plain = make().fit(x), make().fit(own)
    assert full.redundant_ == ["flat", "a+b"]
    assert delta_i(full, x) == pytest.approx(delta_i(plain, own), abs=0.01)
    assert full.score(x) == pytest.approx(plain.score(own), abs=0.02)
    np.testing.assert_allclose(full.inverse_transform(full.transform(x)), x, atol=1e-6)
    np.testing.assert_allclose(full.sample(9) @ [1, 1, 1, -1, 0], 0.1)


def test_the_axes_are_those_of_all_the_columns(rng):
    x = referenced(channels(rng, 6, dtype="f8"))
    np.testing.assert_allclose(np.abs(Whitening().fit_transform(x)), np.abs(PCA(5, whiten=True).fit_transform(x)), 2e-4)


@every_method
def test_a_search_over_n_components_finds_the_true_number(make, rng):
    x = rng.laplace(size=(3000, 3)) @ rng.normal(size=(3, 8)) + 0.3 * rng.normal(size=(3000, 8))
    scores = GridSearchCV(make(), {"n_components": [1, 2, 3, 6]}, cv=2).fit(x).cv_results_["mean_test_score"]
    assert scores[0] < scores[1] < scores[2] > scores[3] - 0.01


def test_a_reduced_whitening_is_probabilistic_pca(rng):
    x = rng.normal(size=(20_000, 3)) @ rng.normal(size=(3, 8)) + 0.3 * rng.normal(size=(20_000, 8))
    fitted = Whitening(n_components=3).fit(x)
    np.testing.assert_allclose(fitted.score_samples(x), PCA(3).fit(x).score_samples(x), atol=0.002)
    np.testing.assert_allclose(np.linalg.eigvalsh(np.cov(fitted.sample(20_000, 0).T))[:5], 0.09, rtol=0.1)
    plane = referenced(x[:, :3])  # two dimensions: to drop the weaker, as Gaussian noise, changes nothing
    assert Whitening(n_components=1).fit(plane).score(plane) == pytest.approx(Whitening().fit(plane).score(plane))


@pytest.mark.parametrize("fit", ["global", "item"])
def test_a_study_fits_measures_draws_and_applies_in_the_subspace(fit, study, tmp_path, rng):
    x = referenced((rng.normal(size=(2, 30_000, 5)) + 5 * rng.normal(size=5)).astype("f4"))
    x[1, :, 0] *= fit == "global"  # a flat channel in one recording leaves the others independent
    x[..., 2] = 0 if fit == "item" else x[..., 2]
    labels = np.array(["Fz", "Cz", "Pz", "Oz", "T7"], object)
    xr.DataArray(x, {"channel": labels}, ("trial", "time", "channel"), "x").to_zarr(
        tmp_path / "x.zarr", consolidated=False
    )
    result = study(tmp_path / "x.zarr", f"fit={fit}", "methods=[pca,ica,rg]", kind="vectors")
    redundant = ["T7", "T7"] if fit == "global" else ["Pz", "Fz, Pz"]
    assert result["patches"]["redundant"].values[:, 0].tolist() == redundant
    assert any(redundant[1] in note for note in notes(result))
    for own, names, removed in zip(x, redundant, result["patches"]["delta_i"].values, strict=True):
        kept = own[:, [label not in names for label in labels]]
        np.testing.assert_allclose(removed, gaussian_bits(np.cov(kept.T)) / kept.shape[1], atol=0.01)
    model = rgdask.load_model(result, item=1)
    assert ", ".join(model.redundant_) == redundant[1]
    vectors = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", quiet=True)["vectors"].values
    assert vectors.shape == (60_000, 4)
    np.testing.assert_allclose(vectors[30_000:, : model.n_components_], model.transform(x[1]), atol=1e-5)
    assert len(list(exhibits(result))) == 6


def test_real_eeg_has_one_component_fewer_once_it_is_average_referenced(data):
    x = np.fromfile(data / "eeg/eeglab_data.fdt", "<f4").reshape(-1, 32)
    assert 32 * delta_i(Whitening().fit(x), x) == pytest.approx(47.79, abs=0.1)
    assert RadialGaussianization().fit(referenced(x)).n_components_ == 31
