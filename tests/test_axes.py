"""Arrays given to the lazy API mean what they mean to a study."""

import numpy as np
import pytest
import xarray as xr
from synthetic import modulated_noise, picture, record, save

import rgdask
from rgdask.corpus.kinds import KINDS


@pytest.mark.parametrize("form", ["grey", "colour", "deep", "xarray", "item"])
def test_integer_pixels_have_the_studys_scale(form, study, tmp_path):
    grey = picture(rows=256, columns=300)
    result = study(save(tmp_path / "a.png", grey), "corpus.log=false")
    image = {
        "grey": grey,
        "colour": np.dstack([grey] * 3),
        "deep": grey.astype("u2") * 257,
        "xarray": xr.DataArray(grey.T, dims=("x", "y")).chunk(),
        "item": rgdask.get_item(rgdask.open_corpus(tmp_path / "out.corpus.zarr"), 0),
    }[form]
    x = rgdask.patchify(rgdask.bandpass(image, log=False), 3)
    np.testing.assert_allclose(rgdask.load_model(result, "pca").transform(x).std("sample"), 1, atol=1e-6)


def test_an_item_keeps_its_kind_and_arithmetic_takes_over_its_units(study, tmp_path):
    study(record(tmp_path / "a.wav", modulated_noise(seconds=1)), "pairs.lags=4", kind="sounds", name="sound")
    corpus = rgdask.open_corpus(tmp_path / "sound.corpus.zarr")
    np.testing.assert_array_equal(
        rgdask.bandpass(rgdask.get_item(corpus, 0)).values.ravel(), rgdask.bandpass(corpus)["samples"]
    )
    np.save(tmp_path / "a.npy", picture())
    item = rgdask.get_item(rgdask.open_corpus(tmp_path / "a.npy"), 0)
    np.testing.assert_allclose(*(rgdask.bandpass(own, log=False) for own in (item, item / 255)), atol=1e-12)


@pytest.mark.parametrize("dims", [("y", "x", "orientation"), ("y", "x", "band"), ("orientation", "y", "x")])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_named_bands_are_never_taken_for_colour(dims, count, tmp_path, rng):
    name = next(name for name in dims if len(name) > 1)
    planes = xr.DataArray(rng.normal(size=(count, 20, 30)), dims=(name, "y", "x"), name="bands")
    planes.transpose(*dims).to_zarr(tmp_path / "a.zarr", consolidated=False)
    for given in (planes.transpose(*dims), rgdask.open_corpus(tmp_path / "a.zarr")):
        np.testing.assert_array_equal(rgdask.patchify(given, 1).values.ravel(), planes.values.ravel())


def test_the_planes_of_one_image_are_one_origin(study, tmp_path):
    planes = np.stack([picture(seed) for seed in range(6)]).reshape(3, 2, 128, 160)
    array = xr.DataArray(planes, dims=("photo", "stain", "y", "x"), name="x").transpose("photo", "y", "x", "stain")
    array.to_zarr(tmp_path / "a.zarr", consolidated=False)
    assert study(tmp_path / "a.zarr")["patches"]["origin"].values.tolist() == list("001122")
    np.testing.assert_array_equal(rgdask.get_item(rgdask.open_corpus(tmp_path / "a.zarr"), 3), planes[1, 1])


@pytest.mark.parametrize(
    ("kind", "shape", "dims", "labels", "expected"),
    [
        ("images", (9, 9, 4), (), {}, "row column channel"),
        ("images", (9, 9, 2), (), {}, "row column plane"),
        ("images", (9, 9, 3), ("dim_0", "dim_1", "dim_2"), {}, "row column channel"),
        ("images", (3, 9, 9), ("channel", "y", "x"), {"channel": ["R", "G", "B"]}, "channel row column"),
        ("images", (3, 9, 9), ("channel", "y", "x"), {"channel": ["DAPI", "GFP", "RFP"]}, "plane row column"),
        ("sounds", (99, 2), (), {}, "row channel"),
        ("sounds", (99, 2), ("time", "speaker"), {}, "row plane"),
        ("vectors", (4, 99), ("channel", "time"), {}, "column row"),
    ],
)
def test_roles(kind, shape, dims, labels, expected):
    assert " ".join(KINDS[kind].axes.roles_of(shape, dims, labels)) == expected


def test_masked_pixels_are_missing():
    masked = np.ma.masked_array(picture(), picture() > 200)
    assert int(rgdask.bandpass(masked).isnull().sum()) == masked.mask.sum() > 0
