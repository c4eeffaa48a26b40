"""The unit of independence, which intervals, tests and the held-out split share."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from scipy import stats
from synthetic import modulated_noise, picture, record, save

import rgdask
from rgdask import InputError
from rgdask.report import findings


def clip(seed, frames=6):
    """Return frames that are nearly one picture."""
    noise = np.random.default_rng(seed).integers(-2, 3, (frames, 48, 48))
    return np.clip(picture(seed, 48, 48) + noise, 1, 254).astype(np.uint8)


def interval_of_gain(result):
    return result["summary/patches"]["gain_interval"].sel(group="(all)", transform="rg").item()


def students_interval(values):
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return (high - low) / 2


def gains(result):
    delta_i = result["patches"]["delta_i"].squeeze("patch_size")
    return (delta_i.sel(transform="rg") - delta_i.sel(transform="pca").clip(min=0)).values


def test_a_clip_is_one_unit_as_tiff_as_npy_and_in_a_list(study, tmp_path):
    clips = [clip(seed) for seed in range(4)]
    for number, frames in enumerate(clips):
        np.save(tmp_path / f"{number}.npy", frames)
        tifffile.imwrite(tmp_path / f"{number}.tif", frames, photometric="minisblack")
    sources = {"tiff": f"{tmp_path}/*.tif", "npy": f"{tmp_path}/*.npy", "list": clips}
    results = [study(source, name=name) for name, source in sources.items()]
    expected = students_interval(gains(results[0]).reshape(4, -1).mean(axis=1))
    for result in results:
        assert interval_of_gain(result) == pytest.approx(expected, rel=1e-3)
        assert "24 images from 4 sources" in findings.headline(result)


def test_the_items_of_a_lone_array_are_units_and_so_are_all_items_on_request(study):
    frames = np.stack([picture(seed, 48, 48) for seed in range(8)])
    lone = study(frames)
    stated = study([frames[:4], frames[4:]], "corpus.unit=item", name="stated")
    for result in (lone, stated):
        assert interval_of_gain(result) == pytest.approx(students_interval(gains(result)))


def test_a_limit_leaves_the_units_of_a_lone_array_in_a_file(study, tmp_path, rng):
    np.savez(tmp_path / "epochs.npz", rng.normal(size=(6, 500, 2)))
    assert len(set(study(tmp_path / "epochs.npz", "corpus.limit=4", kind="vectors")["corpus"]["origin"].values)) == 4


def test_a_stated_unit_serves_intervals_tests_and_the_split(in_this_process):
    subjects = ["S1", "s1", "S2", "S2", "S3", "S3", "S4", "S4"]
    corpus = {
        "kind": "images",
        "source": [picture(seed, 48, 48) for seed in range(8)],
        "metadata": pd.DataFrame({"file": range(8), "Subject": subjects, "group": ["before", "after"] * 4}),
        "unit": "subject",
    }
    config = {"corpus": corpus, "patches": {"sizes": 3}, "pairs": None, "methods": ["pca", "rg"]}
    result = rgdask.run_study(config, quiet=True)
    by_subject = gains(result).reshape(4, 2)
    assert interval_of_gain(result) == pytest.approx(students_interval(by_subject.mean(axis=1)))
    tests = result["comparisons/patches/groups"].to_dataset().sel(quantity="gain", transform="rg")
    found = tests["p_uncorrected"].sel(group="before", other_group="after").item()
    assert found == pytest.approx(stats.ttest_rel(*by_subject.T).pvalue)

    held_out = rgdask.run_study(config, ["corpus.test=0.5"], quiet=True)["corpus"]["held_out"].values
    assert sorted(held_out.reshape(4, 2).sum(axis=1)) == [0, 0, 2, 2]
    with pytest.raises(InputError, match=r"no column site\. Choose one of subject"):
        rgdask.run_study(config, ["corpus.unit=site"], quiet=True)
    corpus["metadata"] = corpus["metadata"][:-1]
    with pytest.raises(InputError, match=r"1 item.* have no subject"):
        rgdask.run_study(config, quiet=True)


def test_a_copy_of_a_recording_is_one_unit_with_it(listen, tmp_path):
    for seed in range(3):
        record(tmp_path / f"in/{seed}.wav", modulated_noise(seed, seconds=1))
    shutil.copy(tmp_path / "in/0.wav", tmp_path / "in/again.wav")
    result = listen(tmp_path / "in", "pairs.lags=4", "methods=pca")
    assert result["pairs"]["origin"].values.tolist() == ["0.wav", "1.wav", "2.wav", "0.wav"]
    assert result["remarks"]["about"].values.tolist() == ["again.wav (of 0.wav)"]


@pytest.mark.parametrize("seed", range(3))
def test_copies_stay_on_one_side_of_the_split(seed, study, tmp_path):
    for number in range(6):
        save(tmp_path / f"in/{number}.png", picture(number // 2, 48, 48))
    result = study(tmp_path / "in", "corpus.test=0.4", f"seed={seed}", "methods=pca")
    assert sorted(result["corpus"]["held_out"].values.reshape(3, 2).sum(axis=1)) == [0, 0, 2]


def test_colour_first_arrays_are_colour_once_named_and_otherwise_refused(study):
    images = [np.stack([picture(seed + 10 * plane, 48, 48) for plane in range(3)]) for seed in range(2)]
    with pytest.raises(InputError, match=r"\(3, H, W\), which may be a colour image"):
        study(images, name="refused")
    colour_last = study([np.moveaxis(image, 0, -1) for image in images])
    stated = study(images, "corpus.dims=[channel, y, x]", name="stated")
    np.testing.assert_array_equal(stated["patches"]["delta_i"], colour_last["patches"]["delta_i"])
    assert study(images, "corpus.dims=[frame, y, x]", name="frames")["patches"].sizes["item"] == 6

    model = rgdask.load_model(colour_last)
    with pytest.raises(InputError, match="may be a colour image"):
        model.score(images[0])
    named = xr.DataArray(images[0], dims=["channel", "y", "x"])
    assert model.score(named) == pytest.approx(model.score(np.moveaxis(images[0], 0, -1)))
