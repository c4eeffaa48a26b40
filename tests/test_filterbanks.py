"""The pyramid and the bank, beside other packages' and in the lazy API."""

import numpy as np
import pyrtools
import pytest
import xarray as xr
import zarr
from gammatone import filters as slaney
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from synthetic import modulated_noise, picture

import rgdask
from rgdask import InputError, bandpass, get_item, patchify, unpatchify
from rgdask.filters import Gammatone, Steerable
from rgdask.filters.gammatone import impulse_response


@pytest.mark.parametrize("orientations", [1, 2, 3, 4, 6])
@pytest.mark.filterwarnings("ignore:Reconstruction will not be perfect")
def test_bands_agree_with_pyrtools(orientations, rng):
    image = rng.normal(size=(96, 128))
    mirrored = np.pad(image, [(0, 96), (0, 128)], "symmetric")
    theirs = pyrtools.pyramids.SteerablePyramidFreq(mirrored, height=3, order=orientations - 1).pyr_coeffs
    ours = Steerable(orientations=orientations).apply_bands(image, 0).reshape(3, orientations, 96, 128)
    for scale, orientation in np.ndindex(3, orientations):
        band = ours[scale, orientation, :: 2**scale, :: 2**scale]
        other = theirs[scale, orientation][: len(band), : band.shape[1]]
        assert np.corrcoef(band.ravel(), other.ravel())[0, 1] > 0.9997


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 5))
def test_a_band_is_its_definition_at_any_shape(rows, columns, orientations):
    image = np.random.default_rng(rows).normal(size=(rows, columns))
    down, along = np.meshgrid(2 * np.fft.fftfreq(2 * rows), 2 * np.fft.fftfreq(2 * columns), indexing="ij")
    spectrum = np.fft.fft2(np.pad(image, [(0, rows), (0, columns)], "symmetric"))
    bands = Steerable(orientations=orientations).apply_bands(image, 0)
    for band, (scale, orientation) in zip(bands, np.ndindex(3, orientations), strict=True):
        radial = np.cos(np.pi / 2 * np.clip(np.log2(np.hypot(down, along) + 1e-30) + scale + 1, -1, 1))
        angular = (-1j * np.cos(np.arctan2(down, along) - np.pi * orientation / orientations)) ** (orientations - 1)
        np.testing.assert_allclose(band, np.fft.ifft2(spectrum * radial * angular).real[:rows, :columns], atol=1e-12)


def test_the_bank_agrees_with_the_gammatone_package_and_is_aligned(rng):
    bank, noise = Gammatone(frequency={"low": 100, "high": 12000, "count": 32}), rng.normal(size=40_000)
    np.testing.assert_allclose(bank.frequency[:-1], slaney.erb_space(100, 12000, 31)[::-1], rtol=1e-4)
    theirs = slaney.erb_filterbank(noise, slaney.make_erb_filters(44_100, np.array(bank.frequency)))
    click = np.zeros((20_000, 1))
    click[9000] = 1
    responses = zip(bank.apply_bands(noise[:, None], 44_100)[..., 0], bank.apply_bands(click, 44_100), strict=True)
    for channel, other, (ours, ringing) in zip(bank.bands(44_100).values(), theirs, responses, strict=True):
        lead, taps = channel.lead(44_100), impulse_response(channel.frequency, 44_100)
        np.testing.assert_allclose(ours[:-lead], np.convolve(noise, taps)[lead : len(noise)], atol=1e-8)
        assert np.corrcoef(ours[:-lead], other[lead:])[0, 1] > 0.97  # theirs rises three samples sooner
        assert ours[:-lead].std() == pytest.approx(other[lead:].std(), rel=0.02)
        assert abs(np.abs(signal.hilbert(ringing[:, 0])).argmax() - 9000) <= 1 + 0.01 * lead


def test_an_array_gives_an_array_that_get_item_and_patchify_take():
    image, sound = picture(), modulated_noise(seconds=0.2)
    filtered = bandpass(image)
    assert filtered.shape == image.shape
    np.testing.assert_array_equal(get_item(filtered, 0), filtered)
    np.testing.assert_array_equal(get_item(bandpass(np.stack([picture(1), image])), "1"), filtered)
    np.testing.assert_array_equal(patchify(filtered, 2)[0], filtered[:2, :2].values.ravel())
    heard, taps = bandpass(sound, rate=44_100), impulse_response(3078, 44_100)
    np.testing.assert_allclose(heard[len(taps) - 1 :], np.convolve(sound, taps, "valid"), atol=1e-9)
    np.testing.assert_array_equal(patchify(heard, lag=4), np.column_stack([heard[:-4], heard[4:]]))
    assert get_item(heard, 0).shape == (len(sound), 1)
    np.testing.assert_allclose(bandpass(np.column_stack([sound, -sound]), rate=44_100), heard, atol=1e-15)
    with pytest.raises(InputError, match="rate=44100"):
        bandpass(sound)


def test_vectors_go_in_each_bands_own_step(rng):
    bands = bandpass(rng.lognormal(size=(40, 48)), filter="steerable", scales=2, orientations=2)
    (s0o0, s0o1, s1o0, _), coarse = bands.values, bands.sel(band="s1o0")
    np.testing.assert_array_equal(patchify(coarse, 3), patchify(s1o0[::2, ::2], 3))
    diagonal = patchify(coarse, lag=1, direction="diagonal")
    np.testing.assert_array_equal(diagonal.T, [s1o0[:-2:2, :-2:2].ravel(), s1o0[2::2, 2::2].ravel()])
    np.testing.assert_array_equal(patchify(bands.sel(band=["s0o0", "s1o0"]), 1).T, [s0o0.ravel(), s1o0.ravel()])
    np.testing.assert_array_equal(patchify(bands, 3, family="s0o0")[0], [*s0o0[:3, :3].ravel(), s0o1[1, 1], s1o0[1, 1]])


def test_flat_and_missing_regions_are_left_out_as_far_as_each_band_reaches(rng):
    image = rng.lognormal(size=(80, 80))
    image[40, 40], image[:6] = np.nan, 1
    dead = bandpass(image, filter="steerable", scales=2, orientations=1).isnull().values
    assert dead.sum(axis=(1, 2)).tolist() == [10 * 80 + 9 * 9, 14 * 80 + 17 * 17]
    sound = modulated_noise(seconds=1)
    sound[20_000] = np.nan
    dead = bandpass(sound, rate=44_100, frequency=[500, 4000]).isnull().sum("time")
    assert dead.values.tolist() == [2 * len(impulse_response(own, 44_100)) - 1 for own in (500, 4000)]


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 2))
def test_unpatchify_undoes_patchify(size, stride, channels):
    images = np.random.default_rng(size).normal(size=(2, 9, 11, channels + 1))
    corpus = bandpass(images, filter="none", log=False, channels="together")
    back = unpatchify(patchify(corpus, size, stride=stride), corpus, size, stride)
    covered = [np.isin(np.arange(n), np.add.outer(np.arange(0, n - size + 1, stride), range(size))) for n in (9, 11)]
    np.testing.assert_allclose(back, np.where(np.outer(*covered), corpus, np.nan), atol=1e-12)


def test_one_number_for_each_patch_is_averaged_across_tiles(tmp_path, monkeypatch, rng):
    np.save(tmp_path / "a.npy", rng.normal(size=(2, 300, 12)))
    monkeypatch.setattr("rgdask.pipeline.tiles.TILE_VALUES", 1600)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 1000)
    numbers = rng.normal(size=(2, 298, 10))
    back = unpatchify(xr.DataArray(numbers.ravel()).chunk(777), rgdask.open_corpus(tmp_path / "a.npy"), 3)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(numbers[1], 2, constant_values=np.nan), (3, 3))
    np.testing.assert_allclose(get_item(back, 1), np.nanmean(windows, axis=(2, 3)), atol=1e-12)
    with pytest.raises(InputError, match="stride that they were cut with"):
        unpatchify(numbers.ravel(), back, 3, 2)


def test_a_corpus_keeps_its_channels_as_bands(tmp_path, rng):
    cube = rng.lognormal(size=(2, 5, 20, 24))
    zarr.create_array(tmp_path / "a.zarr", data=cube, dimension_names=["item", "band", "y", "x"])
    corpus = rgdask.open_corpus(tmp_path / "a.zarr", channels="together", columns=[3, 1])
    np.testing.assert_array_equal(get_item(corpus, 1), cube[1, [3, 1]])
    filtered = bandpass(corpus, filter="steerable", scales=1, orientations=2, floor=1e-9)
    assert filtered["band"].values.tolist() == ["3_s0o0", "3_s0o1", "1_s0o0", "1_s0o1"]
    alone = bandpass(cube[1, 1], filter="steerable", scales=1, orientations=2, floor=1e-9)
    np.testing.assert_allclose(get_item(filtered.sel(band="1_s0o1"), 1), alone[1], atol=1e-12)
