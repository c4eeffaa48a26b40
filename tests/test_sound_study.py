import numpy as np
import pytest
import soundfile
import xarray as xr
from synthetic import modulated_noise, record

from rgdask import InputError
from rgdask.filters.gammatone import impulse_response

# MI raw, after pca and after rg at lags 4, 82 and 154, from a separate in-memory implementation.
REFERENCE = {
    "animal_birds.wav": [0.272, 0.245, 0.000, 0.316, 0.185, 0.008, 0.300, 0.205, 0.005],
    "animal_owl_crickets.wav": [0.093, 0.023, -0.004, 0.039, 0.020, -0.001, 0.030, 0.028, 0.004],
    "animal_spinetail.wav": [0.088, 0.066, -0.002, 0.096, 0.051, 0.002, 0.078, 0.062, 0.001],
    "env_ocean.wav": [0.086, 0.065, -0.002, 0.066, 0.065, 0.000, 0.060, 0.069, 0.000],
    "env_rain_1.wav": [0.043, 0.018, -0.003, 0.019, 0.021, -0.001, 0.014, 0.016, 0.003],
    "env_thunder.wav": [0.174, 0.147, -0.002, 0.143, 0.148, -0.002, 0.141, 0.152, -0.002],
    "human_crowd.wav": [0.191, 0.171, 0.001, 0.209, 0.145, 0.003, 0.209, 0.146, 0.002],
    "human_snoring.wav": [0.706, 0.675, -0.002, 0.691, 0.657, 0.004, 0.649, 0.687, 0.001],
    "speech_female.wav": [0.659, 0.638, -0.008, 0.635, 0.702, 0.015, 0.578, 0.758, 0.018],
    "speech_male.wav": [0.486, 0.469, 0.000, 0.398, 0.525, 0.000, 0.327, 0.591, 0.018],
}


def gaussian_mi(frequency, lags):
    taps = impulse_response(frequency, 44_100)
    return np.array([-np.log2(1 - (taps[lag:] @ taps[:-lag] / (taps @ taps)) ** 2) / 2 for lag in lags])


@pytest.mark.slow
def test_the_ten_clips_agree_with_the_reference(listen, data):
    mi = listen(data / "sounds", "pairs.samples=all", "pairs.lags=[4,82,154]")["pairs"]["mi"]
    np.testing.assert_allclose(mi.sel(item=list(REFERENCE)).values.reshape(10, 9), list(REFERENCE.values()), atol=0.01)


def test_filtered_gaussian_noise_has_only_its_correlation(listen, tmp_path, rng):
    pairs = listen(record(tmp_path / "noise.wav", 0.1 * rng.normal(size=441_000)), "methods=pca")["pairs"]
    assert pairs["lag"].values[[0, 1, -1]].tolist() == [4, 11, 154]
    np.testing.assert_allclose(pairs["lag_ms"], pairs["lag"] / 44.1)
    expected = gaussian_mi(3078, pairs["lag"].values)
    np.testing.assert_allclose(pairs["mi"][0], np.column_stack([expected, 0 * expected]), atol=0.015)
    np.testing.assert_allclose(pairs["mi_gaussian"][0], expected, atol=0.005)


def test_at_a_low_frequency_the_estimate_is_right_or_withheld(listen, tmp_path, rng):
    record(tmp_path / "in/long.wav", 0.1 * rng.normal(size=44_100 * 30))
    record(tmp_path / "in/short.wav", 0.1 * rng.normal(size=44_100 * 2))
    pairs = listen(tmp_path / "in", "filter.frequency=100", "pairs.lags=[110,2315]")["pairs"]
    np.testing.assert_allclose(pairs["mi"][0], 0, atol=0.02)
    assert pairs["reason"].values[1].tolist() == ["too few independent samples"] * 2


def test_silence_gain_and_channels_move_nothing(listen, data, tmp_path):
    rain = soundfile.read(data / "sounds/env_rain_1.wav", 441_000)[0].mean(axis=1)
    copies = [rain, np.append(rain, 0 * rain), rain / 1000, np.column_stack([rain, rain])]
    for index, samples in enumerate([*copies, 0 * rain]):
        record(tmp_path / f"in/{index}.wav", samples)
    pairs = listen(tmp_path / "in", "pairs.lags=[4,154]", "pairs.samples=all", "methods=[pca,ica,rg]")["pairs"]
    assert np.ptp(pairs["mi"].values[:4], axis=0).max() < 0.005
    assert pairs["excluded"][1].values == pytest.approx(0.5, abs=0.001)
    assert pairs["reason"].values[4, 0] == "silent"


@pytest.mark.parametrize("fit", ["item", "global"])
@pytest.mark.slow
def test_tiles_join_without_a_seam(fit, listen, tmp_path, monkeypatch):
    samples = modulated_noise(seconds=4)
    samples[58_500:59_100] = 0  # across a tile's edge
    options = record(tmp_path / "a.wav", samples), "pairs.lags=[4,82]", "patches.sizes=[2,5]", f"fit={fit}"
    whole = listen(*options)
    monkeypatch.setattr("rgdask.pipeline.tiles.TILE_VALUES", 60_000)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 10_000)
    tiled = listen(*options, name="tiled")
    for group, name in (("pairs", "mi"), ("patches", "delta_i")):
        np.testing.assert_array_equal(tiled[group]["n_vectors"], whole[group]["n_vectors"])
        np.testing.assert_allclose(tiled[group][name], whole[group][name], atol=2e-4, equal_nan=False)


def test_windows_of_gaussian_noise_match_the_closed_form(listen, tmp_path, rng):
    result = listen(record(tmp_path / "a.wav", 0.1 * rng.normal(size=441_000)), "pairs=null", "patches.sizes=[3,7]")
    taps = impulse_response(3078, 44_100)
    for size in (3, 7):
        shifted = np.array([np.pad(taps, (at, size - at)) for at in range(size)]) / np.linalg.norm(taps)
        expected = -np.log2(np.linalg.svd(shifted, compute_uv=False)).sum() / size
        np.testing.assert_allclose(result["patches"]["delta_i"].sel(patch_size=size), expected, atol=0.02)


def test_segments_are_items(listen, tmp_path):
    record(tmp_path / "in/birds/a.wav", modulated_noise(seconds=2.1))
    pairs = listen(tmp_path / "in", "corpus.segment=1", "pairs.lags=4")["pairs"]
    assert pairs["start_s"].values.tolist() == [0, 1, 2]
    assert set(pairs["file"].values) == {"birds/a.wav"}
    assert set(pairs["group"].values) == {"birds"}
    assert pairs["mi"].notnull().all(["lag", "transform"]).values.tolist() == [True, True, False]


def test_a_store_of_sounds_equals_its_files(listen, tmp_path):
    samples = modulated_noise().astype("f4")
    xr.Dataset({"sound": ("time", samples)}, attrs={"rate": 44_100}).to_zarr(tmp_path / "own.zarr", consolidated=False)
    stored = listen(tmp_path / "own.zarr", "pairs.lags=4", name="stored")
    np.testing.assert_array_equal(
        stored["pairs"]["mi"], listen(record(tmp_path / "a.wav", samples), "pairs.lags=4")["pairs"]["mi"]
    )


def test_a_frequency_at_nyquist_is_refused(listen, tmp_path):
    with pytest.raises(InputError, match=r"filter\.frequency.*Nyquist"):
        listen(record(tmp_path / "a.wav", modulated_noise(), 8000), "filter.frequency=4000")


@pytest.mark.slow
def test_standard_errors_allow_for_autocorrelation(listen, tmp_path):
    for seed in range(40):
        record(tmp_path / f"in/{seed}.wav", modulated_noise(seed, seconds=3))
    result = listen(tmp_path / "in", "pairs.lags=[4,7,82]", "patches.sizes=3")
    for group, name in (("pairs", "mi"), ("patches", "delta_i")):
        ratio = result[group][f"{name}_se"].mean("item") / result[group][name].std("item", ddof=1)
        assert ((ratio > 1 / 1.5) & (ratio < 1.5)).all(), ratio
