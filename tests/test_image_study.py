import warnings

import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from synthetic import assert_same_numbers, picture, pictures, save

import rgdask
from rgdask import InputError

# ΔI of pca and rg at 3×3, 7×7 and 15×15, from a separate in-memory implementation.
REFERENCE = {
    "imk00031.iml": [0.539, 0.950, 0.764, 1.194, 0.848, 1.259],
    "imk00152.iml": [0.532, 0.714, 0.781, 0.955, 0.909, 1.033],
    "imk00405.iml": [0.643, 0.667, 0.954, 1.009, 1.103, 1.171],
    "imk01151.iml": [0.912, 1.006, 1.304, 1.417, 1.454, 1.552],
    "imk01769.iml": [0.810, 0.976, 1.154, 1.344, 1.274, 1.453],
    "imk02281.iml": [0.560, 0.596, 0.766, 0.841, 0.869, 0.955],
    "imk03093.iml": [0.569, 0.763, 0.811, 1.006, 0.927, 1.062],
    "imk03584.iml": [0.843, 0.888, 1.196, 1.259, 1.356, 1.412],
}


def delta_i(result):
    return result["patches"]["delta_i"].values


@pytest.mark.slow
def test_van_hateren_images_agree_with_the_reference(study, data):
    result = study(data / "vanhateren", "corpus.crop=1024", "fit=item", "patches.sizes=[3,7,15]")
    assert result["patches"]["item"].values.tolist() == list(REFERENCE)
    np.testing.assert_allclose(delta_i(result).reshape(8, 6), list(REFERENCE.values()), atol=0.003)


@pytest.mark.slow
def test_ica_gains_on_the_image_with_the_weakest_structure(study, data):
    result = study(data / "vanhateren/imk02281.iml", "corpus.crop=1024", "patches.sizes=15", "methods=[pca,ica]")
    assert np.diff(delta_i(result)).item() > 0.02


def test_letterbox_bars_are_left_out(study, data, tmp_path):
    photo = np.fromfile(data / "vanhateren/imk01769.iml", ">u2").reshape(1024, 1536)[200:700, 300:1000].astype("u2")
    save(tmp_path / "in/barred.png", np.pad(photo, [(80, 80), (0, 0)]))
    save(tmp_path / "in/plain.png", photo)
    patches = study(tmp_path / "in", "fit=item", "patches.sizes=[3,7]")["patches"]
    np.testing.assert_allclose(*patches["delta_i"].values, atol=0.005)
    np.testing.assert_allclose(patches["excluded"].sel(patch_size=3), [160 / 658, 0], atol=1e-3)


def test_the_result_has_the_promised_layout_and_opens_with_plain_xarray(study, tmp_path):
    study(pictures(tmp_path / "in"), "pairs.lags=[1,4]", "methods=[rg,pca,ica]")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tree = xr.open_datatree(tmp_path / "out.zarr", engine="zarr").load()
        patches, pairs = (xr.open_zarr(tmp_path / "out.zarr", group=name) for name in ("patches", "pairs"))
        assert xr.open_zarr(tmp_path / "out.corpus.zarr").sizes == {"sample": 3 * 128 * 160, "item": 3}
    assert patches["delta_i"].dims == ("item", "patch_size", "transform")
    assert patches["delta_i_pooled"].dims == ("patch_size", "transform")
    assert pairs["mi"].dims == ("item", "lag", "transform")
    assert pairs["transform"].values.tolist() == ["raw", "rg", "pca", "ica"]
    assert pairs["n_vectors"].values.tolist() == [[128 * 159, 128 * 156]] * 3
    assert all({"units", "long_name"} <= v.attrs.keys() for node in tree.subtree for v in node.data_vars.values())
    assert {"config", "format_version", "versions"} <= tree.attrs.keys()
    assert (tree["run"]["peak_memory"] > 0).all()
    assert (pairs["mi"].sel(transform="rg") < pairs["mi"].sel(transform="pca")).all()


def test_the_study_agrees_with_the_lazy_api(study, tmp_path):
    result = study(pictures(tmp_path / "in", rows=256, columns=300), "pairs.lags=2", "corpus.normalize=rms")
    filtered = rgdask.bandpass(rgdask.open_corpus(tmp_path / "out.corpus.zarr"), normalize="rms")
    x, pairs = rgdask.patchify(filtered, size=3), rgdask.patchify(filtered, lag=2)
    ours, stored = rgdask.RadialGaussianization().fit(x), rgdask.load_model(tmp_path / "out.zarr", "rg")
    np.testing.assert_allclose(ours.transform(x[:500]), stored.transform(x[:500]), atol=1e-3)
    assert result["patches"]["delta_i_pooled"].sel(transform="rg").item() == pytest.approx(
        rgdask.delta_i(ours, x), abs=0.002
    )
    assert result["pairs"]["mi_pooled"].sel(transform="raw").item() == pytest.approx(
        rgdask.multi_information(pairs, series=False), abs=1e-4
    )


@pytest.mark.parametrize("log", [True, False])
def test_depth_and_colour_do_not_change_the_result(log, study, tmp_path):
    grey = picture()
    grey[::9, ::7] = 0
    save(tmp_path / "in/8.png", grey)
    save(tmp_path / "in/16.png", grey.astype("u2") * 257)
    save(tmp_path / "in/rgb.png", np.dstack([grey] * 3))
    tifffile.imwrite(tmp_path / "in/float.tif", (grey / 255).astype("f4"))
    assert np.ptp(delta_i(study(tmp_path / "in", f"corpus.log={log}")), axis=0).max() < 1e-4


def test_the_users_own_arrays_give_the_same_numbers_however_they_are_chunked(study, tmp_path):
    stack = np.stack([picture(seed) for seed in range(4)])
    stack[:, ::11, ::5] = 0
    np.save(tmp_path / "stack.npy", stack)
    zarr.create_array(tmp_path / "v2.zarr", data=stack, chunks=(3, 50, 7), fill_value=0, zarr_format=2)
    named = xr.Dataset({"photo": (("y", "x", "frame"), stack.transpose(1, 2, 0)), "other": (("y", "x"), stack[0])})
    named.chunk(y=33, frame=1).to_zarr(tmp_path / "v3.zarr", consolidated=False)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("v?.zarr/**/*")}
    results = [
        study(tmp_path / "stack.npy", "pairs.lags=1", name="a"),
        study(tmp_path / "v2.zarr", "pairs.lags=1", name="b"),
        study(tmp_path / "v3.zarr", "pairs.lags=1", "corpus.variable=photo", name="c"),
    ]
    assert_same_numbers(results[0], results[1])
    assert_same_numbers(results[0], results[2])
    assert not results[1]["corpus"]["missing"].any()
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.glob("v?.zarr/**/*")}
    assert not list(tmp_path.glob("*.corpus.zarr"))
    with pytest.raises(InputError, match=r"corpus\.variable.*other, photo"):
        study(tmp_path / "v3.zarr", name="d")


def test_missing_pixels_are_counted_and_not_spread(study, tmp_path):
    stack = np.stack([picture(rows=256)] * 2).astype(float)
    stack[1, 50:60, 70:80], stack[1, 200, 20] = np.nan, np.inf
    np.save(tmp_path / "stack.npy", stack)
    result = study(tmp_path / "stack.npy")
    np.testing.assert_allclose(*delta_i(result), atol=0.003)
    assert -np.diff(result["patches"]["n_vectors"].values[:, 0]) == 12 * 12 + 9
    assert result["corpus"]["missing"].values.tolist() == [0, 101 / (256 * 160)]


@pytest.mark.parametrize("fit", ["global", "item"])
def test_useless_items_get_a_reason_and_the_rest_go_on(fit, study, tmp_path):
    folder = pictures(tmp_path / "in", 1)
    save(folder / "black.png", np.zeros((64, 64), "u1"))
    save(folder / "dot.png", picture()[:2, :2])
    save(folder / "small.png", picture()[:9, :9])
    result = study(folder, f"fit={fit}", "pairs.lags=1")
    reasons = result["patches"]["reason"].values[:, 0].tolist()
    assert reasons[:3] == ["", "constant", "too small"]
    assert reasons[3].startswith("too few")
    for values in (delta_i(result), result["pairs"]["mi"].values):
        assert np.isnan(values).all(axis=(1, 2)).tolist() == [False, True, True, True]


@pytest.mark.parametrize(
    "options",
    [["fit=item"], ["corpus.normalize=rms"], ["filter.kind=none"], ["filter.edge=0.25", "corpus.crop=390"]],
)
def test_tiled_images_agree_with_whole_ones(options, study, tmp_path, monkeypatch):
    folder = pictures(tmp_path / "in", 2, rows=520, columns=400)
    whole = study(folder, "pairs.lags=1", *options)
    monkeypatch.setattr("rgdask.pipeline.tiles.TILE_VALUES", 50_000)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 10_000)
    tiled = study(folder, "pairs.lags=1", *options, name="tiled")
    assert tiled["run"]["tasks"].sum() > whole["run"]["tasks"].sum() + 20
    np.testing.assert_array_equal(tiled["patches"]["n_vectors"], whole["patches"]["n_vectors"])
    np.testing.assert_allclose(tiled["patches"]["rms"], whole["patches"]["rms"], rtol=1e-3)
    np.testing.assert_allclose(delta_i(tiled), delta_i(whole), atol=0.002)
    np.testing.assert_allclose(tiled["pairs"]["mi"], whole["pairs"]["mi"], atol=0.01)


def test_limit_and_samples_are_drawn_by_the_seed(study, tmp_path):
    folder = pictures(tmp_path / "in", 8)
    first, again, other = (
        study(folder, "corpus.limit=3", "patches.samples=5000", f"seed={s}", name=n)
        for s, n in zip((1, 1, 2), "abc", strict=True)
    )
    assert first["patches"]["n_vectors"].values.tolist() == [[5000]] * 3
    assert_same_numbers(first, again)
    assert set(first["patches"]["item"].values) != set(other["patches"]["item"].values)


def test_normalizing_removes_the_gain_that_pooling_invents(study, tmp_path, rng):
    np.save(tmp_path / "noise.npy", rng.normal(size=(3, 256, 256)) * np.array([1, 3, 9])[:, None, None])
    results = [
        study(tmp_path / "noise.npy", "corpus.log=false", f"corpus.normalize={n}", name=n) for n in ("none", "rms")
    ]
    gains = [np.diff(result["patches"]["delta_i_pooled"].values).item() for result in results]
    assert gains[0] > 0.1
    assert gains[1] == pytest.approx(0, abs=0.003)


def test_an_item_far_below_the_fits_level_is_not_given_a_wrong_number(study, tmp_path, rng):
    np.save(tmp_path / "noise.npy", rng.normal(size=(2, 256, 256)) * np.array([1, 1e-9])[:, None, None])
    patches = study(tmp_path / "noise.npy", "corpus.log=false")["patches"]
    assert np.isnan(patches["delta_i"][1]).all()
    assert "normalize" in patches["reason"].values[1, 0]


def test_data_mistakes_come_with_their_remedy(study, tmp_path, rng):
    np.save(tmp_path / "signed.npy", rng.normal(size=(40, 40)))
    with pytest.raises(InputError, match=r"signed\.npy.*corpus\.log=false"):
        study(tmp_path / "signed.npy")
    with pytest.raises(InputError, match=r"patches\.sizes: 41 is larger than every image"):
        study(tmp_path / "signed.npy", "patches.sizes=[3,41]")


def test_a_stored_fit_measures_new_images(study, tmp_path):
    folder = pictures(tmp_path / "in", 4)
    trained = study(folder, "pairs.lags=1", "methods=[pca,ica,rg]")
    tested = study(folder / "2.png", "pairs.lags=1", f"model={tmp_path / 'out.zarr'}", name="test")
    np.testing.assert_allclose(delta_i(tested)[0], delta_i(trained)[2][:, [0, 2]], atol=1e-12)
    np.testing.assert_allclose(tested["pairs"]["mi"][0], trained["pairs"]["mi"][2][:, [0, 1, 3]], atol=1e-12)
    for change, message in [
        ("corpus.log=false", "corpus.log.*must match"),
        ("patches.sizes=5", "no pca fit for patches of 5"),
    ]:
        with pytest.raises(InputError, match=message):
            study(folder, change, f"model={tmp_path / 'out.zarr'}", name="wrong")


@pytest.mark.slow
def test_standard_errors_allow_for_overlapping_patches(study, tmp_path):
    np.save(tmp_path / "repeats.npy", np.stack([picture(seed, 256, 256) for seed in range(40)]))
    for name, crop in (("histograms", "null"), ("spacings", 200)):
        patches = study(tmp_path / "repeats.npy", "fit=item", "patches.sizes=[3,7]", f"corpus.crop={crop}", name=name)[
            "patches"
        ]
        ratio = patches["delta_i_se"].mean("item") / patches["delta_i"].std("item", ddof=1)
        assert ((ratio > 1 / 1.5) & (ratio < 1.5)).all(), ratio
