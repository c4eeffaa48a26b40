import numpy as np
import pytest
import row_orders
from scipy import ndimage, signal

import rgdask
from rgdask import InputError, multi_information
from rgdask.information.series import rows_per_independent

MIXING = np.array([[1, 0.8], [0, 0.6]])  # gives ρ = 0.8, which is 0.737 bits


def filtered(rng, n, d, *poles):
    x = signal.lfilter([1], np.poly(poles).real, rng.normal(size=(n + 1000, d)), axis=0)[1000:]
    return x / x.std()


def smoothed(rng, n, d):
    x = ndimage.gaussian_filter1d(rng.normal(size=(n, d)), 20, axis=0, mode="wrap")
    return x / x.std()


SERIES = {
    "AR(0.9)": lambda rng, n, d: filtered(rng, n, d, 0.9),
    "AR(0.99)": lambda rng, n, d: filtered(rng, n, d, 0.99),
    "smoothed": smoothed,
    "narrow band": lambda rng, n, d: filtered(rng, n, d, 0.98j, -0.98j),
}


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("name", SERIES)
def test_unrelated_series_share_nothing(name, noise, rng):
    x = SERIES[name](rng, 40_000, 3) + noise * rng.normal(size=(40_000, 3))
    assert rows_per_independent(x.T) > 10
    assert multi_information(x[:, :2]) == pytest.approx(0, abs=0.08)


@pytest.mark.parametrize("name", SERIES)
def test_related_series_keep_their_information(name, rng):
    assert multi_information(SERIES[name](rng, 200_000, 2) @ MIXING) == pytest.approx(0.737, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "n", "rho", "tolerance"),
    [
        ("AR(0.9)", 40_000, 0.5, 0.015),
        ("AR(0.99)", 15_000, 0.5, 0.05),
        ("AR(0.99)", 15_000, 0.99, 0.07),
        ("AR(0.99)", 200_000, 0.8, 0.025),
        ("smoothed", 10_000, 0.8, 0.06),
        ("smoothed", 10_000, 0.9999, 0.1),
        ("smoothed", 100_000, 0.5, 0.015),
    ],
)
def test_thinning_errs_neither_high_nor_low(name, n, rho, tolerance, rng):
    mixing = np.linalg.cholesky([[1, rho], [rho, 1]]).T
    found = [multi_information(SERIES[name](rng, n, 2) @ mixing) for _ in range(min(30, 1_000_000 // n))]
    assert np.mean(found) == pytest.approx(-np.log2(1 - rho**2) / 2, abs=tolerance)


def test_many_unrelated_series_share_nothing(rng):
    assert multi_information(filtered(rng, 5000, 8, 0.9)) == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("d", [2, 8])
def test_too_few_independent_rows_are_refused(d, rng):
    x = filtered(rng, 2000, d, 0.99)
    with pytest.raises(InputError, match=r"neighbouring rows are dependent.*series=False"):
        multi_information(x)
    assert multi_information(x, series=False) > 0.1
    with pytest.raises(InputError, match="neighbouring rows"):
        multi_information(x, "knn", series=True)


def test_a_long_memory_is_measured_on_every_few_rows(rng):
    for poles in ([0.997], [0.997j, -0.997j]):
        x = filtered(rng, 1_000_000, 2, *poles).T
        assert rows_per_independent(x) == pytest.approx(np.log(0.25) / np.log(0.997), rel=0.15)


def test_the_spacing_is_the_lag_at_which_an_autoregression_forgets(rng):
    x = filtered(rng, 300_000, 2, 0.9).T
    assert rows_per_independent(x) == pytest.approx(np.log(0.25) / np.log(0.9), abs=2)
    assert rows_per_independent(x, series=False) == 1


def test_one_slow_column_does_no_harm(rng):
    x = np.hstack([filtered(rng, 2000, 1, 0.99), rng.normal(size=(2000, 2))])
    assert rows_per_independent(x.T) == 1
    assert multi_information(x) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("classes", [3, 10, 100])
def test_rows_grouped_by_class_are_not_a_series(classes, rng):
    x = 3 * rng.normal(size=(classes, 3))[np.sort(rng.integers(classes, size=5000))] + rng.normal(size=(5000, 3))
    assert rows_per_independent(x.T) == 1 < rows_per_independent(x.T, series=True)
    assert multi_information(x[:, :2]) == pytest.approx(multi_information(rng.permutation(x[:, :2])), abs=0.01)


def test_sorted_rows_are_not_a_series(rng):
    key = np.sort(rng.normal(size=5000))
    x = np.column_stack([key, np.sin(4 * key), key, -key]) + [0, 0.1, 0.3, 0.3] * rng.normal(size=(5000, 4))
    assert rows_per_independent(x.T) == rows_per_independent(x.T[2:]) == 1
    assert multi_information(x) == pytest.approx(multi_information(rng.permutation(x)), rel=0.03)


@pytest.mark.parametrize("name", [name for name in row_orders.ORDERED if "faint" not in name])
def test_ordered_rows_of_any_shape_are_not_a_series(name, rng):
    assert rows_per_independent(row_orders.ORDERED[name](rng).T) == 1


@pytest.mark.parametrize("name", row_orders.SERIES)
def test_short_and_noisy_series_are_series(name, rng):
    assert rows_per_independent(row_orders.SERIES[name](rng).T) > 1


@pytest.mark.slow
@pytest.mark.parametrize("channels", [[0, 4], [3, 20], [10, 11]], ids=str)
def test_two_channels_are_not_raised_by_neighbours_in_time(channels, data):
    eeg = np.fromfile(data / "eeg/eeglab_data.fdt", "<f4").reshape(-1, 32)[:, channels]
    apart = np.mean([multi_information(eeg[start::32], series=False) for start in range(32)])
    assert multi_information(eeg) == pytest.approx(apart, abs=0.02)
    config = {"corpus": {"kind": "vectors", "source": eeg}, "pairs": {"across": True}, "methods": "pca"}
    found = rgdask.run_study(config, quiet=True)["band_pairs"]["mi"].sel(transform="raw").max()
    assert found == pytest.approx(apart, abs=0.02)
    assert rgdask.pairwise_information(eeg).loc[0, 1] == pytest.approx(apart, abs=0.04)
