import shutil

import dask
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sources import student_t_bits
from synthetic import modulated_noise, picture, pictures, record, save, spherical_t
from test_estimators import Computes
from test_transforms import ESTIMATORS

import rgdask
from rgdask import InputError


@pytest.fixture
def tabulate(study, tmp_path):
    def run(values, *overrides, **options):
        np.save(tmp_path / "x.npy", values)
        return study(tmp_path / "x.npy", *overrides, kind="vectors", **options)

    return run


@pytest.fixture
def apply(in_this_process, tmp_path):
    return lambda name="y", **options: rgdask.apply_model(
        tmp_path / "out.zarr", tmp_path / f"{name}.zarr", quiet=True, **options
    )


def test_an_elliptical_source_is_measured_gaussianized_and_restored(tabulate, apply, tmp_path, rng):
    x = (spherical_t(rng, 600_000, 9) + 1e5) * np.logspace(-3, 3, 9)
    x[7, 3] = np.nan
    result = tabulate(x)
    assert result["patches"]["delta_i"].sel(transform="rg").item() == pytest.approx(student_t_bits(9, 5) / 9, abs=0.002)
    applied, model = apply(), rgdask.load_model(tmp_path / "out.zarr")
    y = applied["vectors"].values
    assert y.dtype == np.float32
    assert np.flatnonzero(np.isnan(y).any(axis=1)).tolist() == [7]
    assert max(stats.kstest(column, "norm").statistic for column in y[8:].T) < 0.003
    np.testing.assert_allclose((model.inverse_transform(y[8:]) - x[8:]) / np.logspace(-3, 3, 9), 0, atol=1e-3)
    np.testing.assert_allclose(applied["log_det_jacobian"], model.log_det_jacobian(x), atol=1e-5)
    np.testing.assert_array_equal(applied["position"], np.arange(len(x)))


def test_every_method_is_stored_as_it_was_measured(tabulate, tmp_path, rng):
    x = rng.laplace(size=(30_000, 4)) * rng.lognormal(0, 0.4, (30_000, 1)) @ rng.normal(size=(4, 4))
    result = tabulate(x, f"methods=[{','.join(ESTIMATORS)}]", "ica.algorithm=jade", "ica.samples=20000")
    for method in ESTIMATORS:
        model = rgdask.load_model(tmp_path / "out.zarr", method)
        assert type(model) is type(ESTIMATORS[method]())
        assert rgdask.delta_i(model, x) == pytest.approx(
            result["patches"]["delta_i"].sel(transform=method).item(), abs=1e-9
        )
        assert np.isfinite(model.score_samples(model.sample(5))).all()
    assert rgdask.load_model(result, "ica").algorithm == "jade"


@pytest.mark.parametrize(("shape", "deviation"), [((60_000, 5), 10), ((200, 200, 4), 10), ((60, 1000, 4), 300)])
def test_integer_columns_are_dithered_alike_in_every_item(shape, deviation, tabulate, rng):
    result = tabulate(np.round(deviation * rng.normal(size=shape)).astype("i2"))
    np.testing.assert_allclose(result["patches"]["delta_i_pooled"], 0, atol=0.01)


def test_coarse_columns_with_holes_are_whitened_as_they_are(tabulate, apply, rng):
    x = 5.0 + 1000 * (rng.random((40_000, 3)) < [0.5, 0.5, 0.5])
    x[::100, 0] = np.nan
    assert tabulate(x, "methods=zca")["patches"]["delta_i"].item() == pytest.approx(0, abs=0.02)
    np.testing.assert_allclose(apply(method="zca")["vectors"].astype(float).var("sample"), 1, atol=1e-4)


def test_a_constant_item_stays_out_of_the_fit(tabulate, rng):
    patches = tabulate(np.stack([rng.normal(size=(5000, 3)), np.tile([1, 2, 3], (5000, 1))]))["patches"]
    assert patches["reason"].values[:, 0].tolist() == ["", "constant"]
    np.testing.assert_allclose(patches["delta_i_pooled"], 0, atol=0.015)


def test_features_in_another_order_are_matched_by_name_or_refused(study, apply, tmp_path, rng):
    rows = rng.laplace(size=(900, 2)) @ [[1, 2], [0, 5]]
    table = xr.DataArray(rows, {"feature": np.array(["a", "b"], object)}, ("case", "feature"), "x")
    for name, ordered in (("ab", table), ("ba", table[:, ::-1])):
        ordered.to_zarr(tmp_path / f"in/{name}.zarr", consolidated=False)
    fitted = study(tmp_path / "in/ab.zarr", kind="vectors")
    applied = apply(source=tmp_path / "in/ba.zarr")["vectors"]
    np.testing.assert_allclose(applied, rgdask.load_model(fitted).transform(rows), atol=1e-4)
    measured = study(tmp_path / "in/ba.zarr", f"model={tmp_path}/out.zarr", kind="vectors", name="test")
    np.testing.assert_allclose(measured["patches"]["delta_i"], fitted["patches"]["delta_i"], atol=1e-6)
    with pytest.raises(InputError, match=r"b, a.*a, b"):
        study(tmp_path / "in", kind="vectors", name="both")
    with pytest.raises(InputError, match=r"b, a.*a, b"):
        rgdask.Whitening().fit(table).transform(table[:, ::-1])


def test_stores_say_what_is_missing_and_what_is_colour(tmp_path):
    image = picture().astype(float)
    image[3, 4] = np.nan
    stains = xr.Dataset({"image": (("channel", "y", "x"), [image, image[::-1]])})
    stains.to_zarr(tmp_path / "a.zarr", encoding={"image": {"dtype": "u2", "_FillValue": 0}}, consolidated=False)
    np.testing.assert_array_equal(rgdask.get_item(rgdask.open_corpus(tmp_path / "a.zarr"), 1), image[::-1])
    assert rgdask.bandpass(np.dstack([picture()] * 3)).equals(rgdask.bandpass(picture()))


def test_arrays_that_cannot_be_read_are_named(tmp_path):
    np.save(tmp_path / "fine.npy", np.ones((9, 2)))
    np.save(tmp_path / "empty.npy", np.ones((9, 0)))
    (tmp_path / "text.npy").write_text("1, 2, 3, 4, 5")
    with pytest.raises(InputError, match=r"(?s)empty\.npy.*text\.npy"):
        rgdask.open_corpus(tmp_path, "vectors")


def test_each_items_own_fit_is_kept_and_applied(tabulate, apply, tmp_path, rng):
    x = rng.normal(size=(2, 3000, 2)) * np.array([1, 50])[:, None, None]
    tabulate(x, "fit=item")
    np.testing.assert_allclose(apply(method="pca")["vectors"].values.reshape(2, -1).std(axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(rgdask.load_model(tmp_path / "out.zarr", item=1).mean_, x[1].mean(axis=0))
    with pytest.raises(InputError, match="fit: global"):
        apply("new", source=tmp_path / "x.npy")


def test_applied_patches_are_the_lazy_apis_in_order(study, apply, tmp_path):
    folder = pictures(tmp_path / "in", 3, rows=500, columns=420)
    study(folder, "patches.sizes=[3,5]", "corpus.crop=430")
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="size: choose one of 3, 5"):
        apply()
    filtered = rgdask.bandpass(rgdask.open_corpus(tmp_path / "out.corpus.zarr"), crop=430)
    for name, size, stride in (("sparse", 5, None), ("dense", 3, 1)):
        applied, x = (
            apply(name, size=size, stride=stride),
            rgdask.patchify(filtered, size, stride=stride or size),
        )
        np.testing.assert_allclose(
            applied["vectors"], rgdask.load_model(tmp_path / "out.zarr", size=size).transform(x), atol=1e-5
        )
    last = xr.open_zarr(tmp_path / "sparse.zarr").isel(sample=-1).compute()
    assert (last["item"].item(), int(last["row"]), int(last["column"])) == ("2.png", 35 + 425, 415)


def test_new_data_is_applied_with_nothing_left_out_as_flat(study, apply, tmp_path):
    study(pictures(tmp_path / "in"))
    barred = save(tmp_path / "new/a.png", np.pad(picture(9, 60, 90), [(15, 15), (0, 0)]))
    vectors = apply(source=barred)["vectors"]
    assert vectors.shape == (30 * 30, 9)
    assert vectors.notnull().all()
    with pytest.raises(InputError, match="--overwrite"):
        apply(source=barred, method="pca")


def test_pairs_of_sounds_are_applied_and_a_silent_one_is_nan(study, apply, tmp_path):
    record(tmp_path / "in/a.wav", modulated_noise())
    record(tmp_path / "in/b.wav", 0 * modulated_noise())
    study(tmp_path / "in", "pairs.lags=[4,11]", kind="sounds")
    sound, silence = apply(lag=11, method="pca")["vectors"].values.reshape(2, -1, 2)
    np.testing.assert_allclose(np.cov(sound.T), np.eye(2), atol=1e-4)
    assert np.isnan(silence).all()


def test_the_lazy_api_computes_nothing_until_asked(tmp_path, monkeypatch):
    stack = np.stack([picture(seed, 400, 100) for seed in range(3)])
    np.save(tmp_path / "stack.npy", stack)
    with dask.config.set(scheduler=(computes := Computes())):
        corpus = rgdask.open_corpus(tmp_path / "stack.npy").isel(item=[2, 0])
        item, x = (
            rgdask.get_item(corpus, "2"),
            rgdask.patchify(rgdask.bandpass(corpus, normalize="rms"), size=7),
        )
        assert (computes.count, x.shape, x.dims) == (0, (2 * 394 * 94, 49), ("sample", "component"))
    np.testing.assert_array_equal(item, stack[2])
    np.testing.assert_array_equal(rgdask.patchify(stack, lag=2)[1], stack[0, 0, [1, 3]])
    monkeypatch.setattr("rgdask.pipeline.tiles.TILE_VALUES", 15_000)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 10_000)
    np.testing.assert_allclose(rgdask.patchify(rgdask.bandpass(stack[[2, 0]], normalize="rms"), 7), x, atol=0.02)
