from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal, stats

from rgdask.filters import annulus, gammatone
from rgdask.neighborhoods.moments import moments_of
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.sampling import Population
from rgdask.neighborhoods.vectors import Vectors
from rgdask.signals.masks import flat_mask


@pytest.mark.parametrize(("frequency", "gain"), [(0.125, 0), (0.25, 0.5**0.5), (0.5, 1), (63 / 64, 0.7319)])
def test_annulus_scales_a_grating_by_its_stated_gain(frequency, gain):
    grating = np.cos(np.pi * frequency * (np.arange(64) + 0.5)) * np.ones((48, 1))
    np.testing.assert_allclose(annulus.annulus(grating, (0.25, 1.0), 1.0), gain * grating, atol=1e-3)


@pytest.mark.parametrize("rate", [8000, 44_100, 96_000])
@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.98])
def test_gammatone_has_unit_gain_and_dies_away(rate, share):
    frequency = max(50, share * rate / 2)
    taps, times = gammatone.impulse_response(frequency, rate), np.arange(2 * rate) / rate
    response = gammatone.Gammatone(frequency=frequency).apply(np.cos(2 * np.pi * frequency * times)[:, None], rate)[
        rate:, 0
    ]
    assert response.std() * np.sqrt(2) == pytest.approx(1, abs=0.01)
    assert abs(taps[-1]) < 1e-7 * np.abs(taps).max()


def test_gammatone_matches_scipys_where_that_is_sound():
    ours = gammatone.impulse_response(3078, 44_100)
    theirs, _ = signal.gammatone(3078, "fir", numtaps=len(ours), fs=44_100)
    np.testing.assert_allclose(ours, theirs, atol=2e-3 * ours.max())


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_default_lags_miss_the_carrier(rate):
    lags, taps = gammatone.carrier_zeros(3078, rate), gammatone.impulse_response(3078, rate)
    assert len(lags) == 22
    assert max(abs(taps[lag:] @ taps[:-lag]) for lag in lags) / (taps @ taps) < 0.22


@given(st.integers(0, 999))
def test_flat_pixels_are_those_in_any_constant_window(seed):
    image = ndimage.zoom(np.random.default_rng(seed).integers(2, size=(7, 9)), 3, order=0).astype(float)
    expected = np.zeros(image.shape, bool)
    for row, column in np.argwhere(np.ptp(sliding_window_view(image, (5, 5)), axis=(2, 3)) == 0):
        expected[row : row + 5, column : column + 5] = True
    np.testing.assert_array_equal(flat_mask(image, 5, 5), expected)


@given(
    height=st.integers(1, 6),
    width=st.integers(1, 6),
    holes=st.sampled_from([0, 3, 300]),
    seed=st.integers(0, 99),
)
def test_moments_of_windows_match_numpy_and_merge(height, width, holes, seed):
    rng = np.random.default_rng(seed)
    image, dead, cut = 1e6 + rng.normal(size=(90, 130)), np.zeros((90, 130), bool), Neighborhood.patch(height, width)
    dead.flat[rng.choice(dead.size, holes)] = True
    windows = Vectors(image[None], cut, np.flatnonzero(cut.clear_of(dead[None])))
    clear = ~sliding_window_view(dead, (height, width)).any(axis=(2, 3))
    patches = sliding_window_view(image, (height, width))[clear].reshape(-1, height * width)
    np.testing.assert_array_equal(windows.array().T, patches)
    for moments in (
        moments_of(windows),
        moments_of(windows.pick(slice(700))) + moments_of(windows.pick(slice(700, None))),
    ):
        np.testing.assert_allclose(moments.mean, patches.mean(axis=0), rtol=1e-13)
        np.testing.assert_allclose(moments.covariance, np.atleast_2d(np.cov(patches.T, bias=True)), atol=1e-9)


@given(st.lists(st.integers(0, 9000), min_size=1, max_size=9), st.integers(0, 40_000), st.integers(0, 99))
def test_a_draw_is_the_same_however_its_population_is_cut(lengths, count, seed):
    edges = np.cumsum([0, *lengths]).tolist()
    whole = Population("a", edges[-1]).draw(count, edges[-1], seed)[0]
    assert len(np.unique(whole)) == len(whole) == min(count, edges[-1])
    for start, stop in pairwise(edges):
        drawn, before = Population("a", edges[-1], start).draw(count, stop - start, seed)
        np.testing.assert_array_equal(start + drawn, whole[(start <= whole) & (whole < stop)])
        assert before == np.count_nonzero(whole < start) or start == stop


@pytest.mark.parametrize("count", [2, 600, 6000])
def test_every_vector_is_as_likely_to_be_drawn(count):
    drawn = np.concatenate([Population("a", 9000).draw(count, 9000, seed)[0] for seed in range(2000)])
    for counts in (np.bincount(drawn // 300), np.bincount(drawn % 30)):
        assert stats.chisquare(counts).pvalue > 0.001
