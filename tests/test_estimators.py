import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from synthetic import spherical_t
from test_transforms import every_method

from rgdask import ICA, RadialGaussianization, Whitening, delta_i, multi_information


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
