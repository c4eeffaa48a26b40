"""Recordings and images as they come: at other rates, in opposite phase, barely above their last bit, clipped."""

import numpy as np
import pytest
import soxr
from PIL import Image
from synthetic import modulated_noise, picture, record, save
from test_sound_study import gaussian_mi

import rgdask
from rgdask.report.checks import notes
from rgdask.report.findings import headline

AT_12_KHZ = "filter.frequency=12000", "pairs.lags=1"


@pytest.mark.parametrize("fit", ["item", "global"])
def test_a_file_that_holds_nothing_in_the_band_stays_out_of_the_mean_and_the_fit(fit, listen, tmp_path):
    for seed in range(2):
        record(tmp_path / f"in/full/{seed}.wav", modulated_noise(seed))
    record(tmp_path / "in/low/own.wav", low := modulated_noise(2, rate=16_000), 16_000)
    for subtype in ("FLOAT", "PCM_16"):
        record(tmp_path / f"in/low/upsampled-{subtype}.wav", soxr.resample(low, 16_000, 44_100), subtype=subtype)
    mixed = listen(tmp_path / "in", *AT_12_KHZ, f"fit={fit}")
    clean = listen(tmp_path / "in/full", *AT_12_KHZ, f"fit={fit}", name="clean")
    assert mixed["corpus"]["own_rate"].values.tolist() == [44_100, 44_100, 16_000, 44_100, 44_100]
    assert "16000 Hz" in mixed["pairs"]["reason"].values[2, 0]
    assert "In 2 of 5 clips" in headline(mixed)
    np.testing.assert_allclose(mixed["summary/pairs"]["mi"][0], clean["summary/pairs"]["mi"][0], atol=0.002)
    assert (
        rgdask.bandpass(rgdask.open_corpus(tmp_path / "out.corpus.zarr"), frequency=12_000)["samples"][-3 * 88_200 :]
        .isnull()
        .all()
    )
    assert listen(tmp_path / "in", "pairs.lags=4", f"fit={fit}", name="low")["pairs"]["mi"].notnull().all()


@pytest.mark.parametrize("stored", ["FLOAT", "PCM_16", "npy"])
def test_channels_in_opposite_phase_do_not_cancel(stored, listen, tmp_path, rng):
    sound, hiss = modulated_noise(), 3e-4 * rng.normal(size=88_200)
    hum = 0.3 * np.sin(np.arange(88_200) / 140)
    pairs = [
        (sound, sound),
        (sound, -sound),
        (sound + hiss, -sound),
        (sound, -0.999 * sound),
        (hum + sound, hum - sound),
    ]
    if stored == "npy":
        np.save(source := tmp_path / "a.npy", np.transpose(pairs, (0, 2, 1)))
    else:
        source = [record(tmp_path / f"{at}.wav", np.column_stack(two), subtype=stored) for at, two in enumerate(pairs)]
    mi = listen(source, "pairs.lags=4", "corpus.rate=44100")["pairs"]["mi"].values[:, 0]
    assert mi[0, 0] > 0.03
    np.testing.assert_allclose(mi, mi[[0] * 5], atol=0.012)


@pytest.mark.parametrize(
    ("rate", "subtype", "channels"), [(44_100, "PCM_16", 1), (44_100, "FLOAT", 2), (48_000, "PCM_16", 2)]
)
def test_stretches_at_the_last_bit_are_left_out_like_silence(rate, subtype, channels, listen, tmp_path, rng):
    def noise(steps):
        return np.round(steps * rng.normal(size=(3 * rate, channels))) / 2**15

    clips = [noise(0.2), noise(0.3), noise(2), np.vstack([noise(0.2), noise(300), noise(0.35)])]
    for index, samples in enumerate(clips):
        record(tmp_path / f"in/{index}.wav", samples, rate, subtype)
    result = listen(tmp_path / "in", *AT_12_KHZ, "corpus.rate=44100")
    raw = result["pairs"]["mi"].sel(transform="raw").values[:, 0]
    assert np.isnan(raw[:2]).all()
    assert "rounding" in result["pairs"]["reason"].values[0, 0]
    np.testing.assert_allclose(raw[2:], gaussian_mi(12_000, [1])[0], atol=0.015)
    assert result["pairs"]["excluded"][3].item() == pytest.approx(2 / 3, abs=0.005)
    assert (result["corpus"]["step"] == 2**-15).all()


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("log", [True, False])
def test_near_flat_parts_of_an_8_bit_image_are_left_out(colour, log, study, tmp_path, rng):
    def noise(steps):
        return np.round(100 + steps * rng.normal(size=(256, 256, 3)[: 2 + colour])).astype("u1")

    for index, pixels in enumerate([noise(0.3), noise(0.6), noise(5), np.hstack([noise(5), noise(0.3)])]):
        save(tmp_path / f"in/{index}.png", pixels)
    removed = study(tmp_path / "in", "fit=item", f"corpus.log={log}")["patches"]["delta_i"].values[:, 0]
    assert np.isnan(removed[:2]).all()
    np.testing.assert_allclose(removed[3], removed[2], atol=0.01)


def test_floats_show_their_steps_too(rng):
    faint = np.round(10 + 0.3 * rng.normal(size=(128, 128, 3)))
    for image in (faint[..., 0], faint / 255):
        assert rgdask.bandpass(image).isnull().all()
    for image in (np.round(100 + rng.normal(size=(128, 128, 3))).astype("u1"), 1.0 + (rng.random((128, 128)) < 0.5)):
        assert rgdask.bandpass(image).notnull().mean() > 0.99


def test_an_unfiltered_colour_photograph_gives_what_its_grey_copy_gives(study, data, tmp_path):
    colour = np.asarray(Image.open(data / "photos/kodim13.png"))
    save(tmp_path / "in/colour.png", colour)
    save(tmp_path / "in/grey.png", np.round(colour @ [0.2126, 0.7152, 0.0722]).astype("u1"))
    removed = study(tmp_path / "in", "filter=none", "fit=item")["patches"]["delta_i"].values
    np.testing.assert_allclose(*removed, atol=0.01, equal_nan=False)


@pytest.mark.slow
def test_unfiltered_oversampled_sound_is_thinned_or_withheld(listen, tmp_path, rng):
    slow = soxr.resample(rng.normal(size=6000), 1, 100, "VHQ")
    pairs = listen(record(tmp_path / "a.wav", 0.1 * slow), "filter=none", "pairs.lags=2000")["pairs"]
    np.testing.assert_allclose(pairs["mi"], 0, atol=0.03)


def test_the_clipped_share_is_recorded(listen, study, tmp_path):
    sound = modulated_noise()
    limit = np.quantile(np.abs(sound), 0.95)
    record(tmp_path / "in/a.wav", sound, subtype="PCM_16")
    record(tmp_path / "in/b.wav", np.clip(sound, -limit, limit))
    record(tmp_path / "in/c.wav", np.column_stack([sound / limit, sound]), 48_000, "PCM_16")
    result = listen(tmp_path / "in", "pairs.lags=4")
    np.testing.assert_allclose(result["corpus"]["clipped"], [0, 0.05, 0.025], atol=1e-3)
    assert "Clipped: up to 5%, in 2 item(s)." in notes(result)
    np.save(tmp_path / "a.npy", picture().clip(0, 150))
    assert study(tmp_path / "a.npy", name="images")["corpus"]["clipped"].item() == np.mean(picture() >= 150)
