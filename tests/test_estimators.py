import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from synthetic import spherical_t
from test_transforms import every_method

import rgdask
from rgdask import ICA, InputError, RadialGaussianization, Whitening, delta_i, multi_information


class Computes:
    """A scheduler that counts its calls."""

    def __init__(self):
        self.count = 0

    def __call__(self, graph, keys, **options):
        self.count += 1
        return dask.get(graph, keys, **options)


@every_method
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass(make):
    results = check_estimator(make(), on_fail=None)
    assert len(results) > 30
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_works_in_a_pipeline(rng):
    x = spherical_t(rng, 3000, 3)
    assert make_pipeline(RadialGaussianization(), LogisticRegression()).fit(x, x[:, 0] > 0).score(x, x[:, 0] > 0) > 0.98


@every_method
@pytest.mark.parametrize("chunks", [(7001, 2), ((1, 119_999), -1)])
def test_a_dask_fit_equals_the_numpy_fit(make, chunks, rng):
    x = 100 + rng.laplace(size=(120_000, 4)) * rng.lognormal(0, 0.3, (120_000, 1)) @ rng.normal(size=(4, 4))
    x[::1000, 1] = np.nan
    eager, lazy = make().fit(x), make().fit(da.from_array(x, chunks))
    assert delta_i(lazy, x) == pytest.approx(delta_i(eager, x), abs=0.002)
    if type(eager) in (Whitening, RadialGaussianization) and getattr(eager, "basis", "pca") == "pca":
        np.testing.assert_allclose(lazy.transform(x), eager.transform(x), atol=1e-6)


@pytest.mark.parametrize(("make", "passes"), [(Whitening, 1), (RadialGaussianization, 2), (ICA, 2)])
def test_lazy_in_gives_lazy_out_and_fits_take_no_extra_pass(make, passes, rng):
    values = spherical_t(rng, 5000, 3)
    x = xr.DataArray(da.from_array(values, (1000, 3)), {"time": np.arange(5000)}, ("time", "channel"))
    with dask.config.set(scheduler=(computes := Computes())):
        estimator = make().fit(x)
        y, density = estimator.transform(x), estimator.score_samples(x)
        back = estimator.inverse_transform(y)
        assert computes.count == passes
    assert (y.dims, density.dims, len(y["time"])) == (("time", "channel"), ("time",), 5000)
    np.testing.assert_allclose(back, values, atol=1e-9)
    np.testing.assert_allclose(density, estimator.score_samples(values))


def test_missing_rows_are_left_out_and_map_to_nan(rng):
    x = spherical_t(rng, 5000, 2)
    holed = np.vstack([[[np.nan, 1], [0, np.inf]], x])
    y = RadialGaussianization().fit_transform(holed)
    assert np.isnan(y[:2]).all()
    np.testing.assert_allclose(y[2:], RadialGaussianization().fit_transform(x))
    assert multi_information(holed) == multi_information(x)
    masked = np.ma.masked_equal(np.vstack([[[-9999, 1]], x]), -9999)
    np.testing.assert_allclose(Whitening().fit(masked).mean_, x.mean(axis=0))


def test_a_filtered_dask_array_of_unknown_length_is_measured(rng):
    x = spherical_t(rng, 5000, 2)
    lazy = da.from_array(x, (700, 2))
    assert multi_information(lazy[lazy[:, 0] > 0]) == multi_information(x[x[:, 0] > 0])


def test_masked_dask_arrays_are_as_masked_numpy_arrays(rng):
    x = np.ma.masked_equal(np.vstack([np.round(100 * spherical_t(rng, 4000, 2)), [[-9999, 1]] * 9]).astype("i2"), -9999)
    eager = RadialGaussianization().fit(x)
    for lazy in (
        da.from_array(x, (1000, 1), asarray=False),
        da.concatenate([x.data[:4000], da.ma.masked_equal(x.data[4000:], -9999)]),
    ):
        fitted = RadialGaussianization().fit(lazy)
        np.testing.assert_allclose(fitted.transform(lazy), eager.transform(x), atol=1e-9)
        assert (delta_i(fitted, lazy), fitted.score(lazy)) == pytest.approx((delta_i(eager, x), eager.score(x)))
        assert multi_information(lazy) == multi_information(x)


@pytest.mark.parametrize("fitted_on", ["pandas", "xarray"])
@pytest.mark.parametrize("names", [["a", "b", "c"], [0, 1, 2]])
def test_columns_in_another_order_are_refused_by_everything(fitted_on, names, rng):
    frame = pd.DataFrame(rng.normal(size=(500, 3)) @ rng.normal(size=(3, 3)), columns=names)
    fitted = Whitening().fit(frame if fitted_on == "pandas" else xr.DataArray(frame))
    for swapped in (frame.iloc[:, ::-1], xr.DataArray(frame)[:, ::-1], xr.DataArray(frame)[:, ::-1].chunk()):
        for use in (fitted.transform, fitted.score, fitted.log_det_jacobian, lambda x: delta_i(fitted, x)):
            with pytest.raises(InputError, match="same order"):
                use(swapped)


def test_dimensions_are_taken_by_their_names(rng):
    x = xr.DataArray(spherical_t(rng, 500, 3), dims=("time", "channel"))
    assert Whitening().fit_transform(x.T).identical(Whitening().fit_transform(x))


ATOMS = {
    "relu": lambda z: np.maximum(z, 0),
    "quantised relu": lambda z: np.round(40 * np.maximum(z, 0)),
    "clipped": lambda z: np.clip(z, -2, 2),
    "a placeholder": lambda z: np.where(np.abs(z) > 1.6, -0.5, z),
}


@pytest.mark.parametrize("pile", ATOMS.values(), ids=ATOMS)
def test_columns_with_atoms_are_refused_by_name(pile, study, tmp_path, rng):
    x = rng.normal(size=(20_000, 4))
    x[:, 1::2] = pile(x[:, 1::2])
    with pytest.raises(InputError, match="columns 1, 3 have no density"):
        delta_i(Whitening("zca").fit(x), x)
    np.save(tmp_path / "x.npy", x.reshape(4, -1, 4))
    patches = study(tmp_path / "x.npy", "methods=zca", kind="vectors")["patches"]
    assert patches["delta_i"].isnull().all() and patches["delta_i_pooled"].isnull().all()
    assert "columns 1, 3" in patches["reason"].values[0, 0]


def test_sparse_counts_and_repeated_rows_are_no_atoms(rng):
    for x in (rng.poisson(0.05, (50_000, 4)), rng.normal(size=(50_000, 4))[rng.integers(50_000, size=50_000)]):
        assert delta_i(Whitening("zca").fit(x), x) == pytest.approx(0, abs=0.03)


def test_slow_series_are_not_credited_with_their_chance_correlations(study, tmp_path, rng):
    slow = signal.lfilter([1], [1, -0.99], rng.normal(size=(3000, 8)), axis=0)[1000:]
    with pytest.raises(InputError, match="slow series"):
        delta_i(Whitening().fit(slow), slow)
    np.save(tmp_path / "x.npy", slow)
    assert "slow series" in study(tmp_path / "x.npy", kind="vectors")["patches"]["reason"].item()
    classes = rng.normal(size=(2000, 8)) + np.repeat(rng.normal(size=(4, 8)), 500, axis=0)
    fitted = Whitening().fit(classes)
    assert delta_i(fitted, classes) == pytest.approx(delta_i(fitted, rng.permutation(classes)))


@pytest.mark.parametrize("name", ["Whitening", "RadialGaussianization", "ICA", "DivisiveNormalization"])
def test_float32_gives_float32_where_that_can_be_inverted(name, rng):
    x = (rng.standard_t(5, size=(30_000, 6)) @ rng.normal(size=(6, 6)) + 3).astype("f4")
    single, double = (getattr(rgdask, name)().fit(own) for own in (x, x.astype(float)))
    y = single.transform(x)
    assert y.dtype == single.transform(da.from_array(x, 7000)).compute().dtype == ("f8" if name[0] == "D" else "f4")
    np.testing.assert_allclose(y, double.transform(x.astype(float)), atol=3e-3)
    np.testing.assert_allclose(single.inverse_transform(y), x, atol=1e-3, rtol=1e-4)
    assert rgdask.delta_i(single, x) == pytest.approx(rgdask.delta_i(double, x.astype(float)), abs=1e-4)


@pytest.mark.parametrize("narrowest", [1e-1, 1e-2, 1e-4])
def test_float32_is_whitened_exactly_however_narrow_a_direction_is(narrowest, rng):
    x = (
        rng.normal(size=(50_000, 8)) * np.geomspace(1, narrowest, 8) @ np.linalg.qr(rng.normal(size=(8, 8)))[0]
    ).astype("f4")
    y = rgdask.Whitening().fit(x).transform(x.astype(float))
    np.testing.assert_allclose(np.cov(y.T, bias=True), np.eye(8), atol=1e-4)


@pytest.mark.parametrize("name", ["ICA", "IterativeGaussianization"])
def test_a_row_far_from_the_fit_keeps_a_density(name, rng):
    x = rng.uniform(size=(5000, 3)) @ rng.normal(size=(3, 3))
    fitted, far = getattr(rgdask, name)().fit(x), 20 * x[:50]
    assert fitted.score_samples(far).min() > -500
    np.testing.assert_allclose(fitted.inverse_transform(fitted.transform(far)), far, atol=1e-5)
