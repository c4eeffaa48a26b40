"""Estimates from rows that depend on each other, or only seem to."""

import numpy as np
import pytest
import row_orders
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from mutual import subjects
from row_orders import described
from scipy import ndimage, signal

import rgdask
from rgdask import InputError, multi_information
from rgdask.information.rows import RowStructure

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
    assert described(x).inflation > 5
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
def test_a_series_errs_neither_high_nor_low(name, n, rho, tolerance, rng):
    mixing = np.linalg.cholesky([[1, rho], [rho, 1]]).T
    found = [multi_information(SERIES[name](rng, n, 2) @ mixing) for _ in range(min(30, 1_000_000 // n))]
    assert np.mean(found) == pytest.approx(-np.log2(1 - rho**2) / 2, abs=tolerance)


def test_many_unrelated_series_share_nothing(rng):
    assert multi_information(filtered(rng, 5000, 8, 0.9)) == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("d", [2, 8])
def test_too_few_independent_rows_are_refused(d, rng):
    x = filtered(rng, 1000, d, 0.99)
    with pytest.raises(InputError, match=r"neighbouring rows are dependent.*series=False"):
        multi_information(x)
    assert multi_information(x, series=False) > 0.1
    with pytest.raises(InputError, match="neighbouring rows"):
        multi_information(x, "knn", series=True)


@pytest.mark.parametrize(
    ("poles", "n", "inflation"),
    [([0.9], 300_000, 1.81 / 0.19), ([0.997], 1_000_000, 333), ([0.997j, -0.997j], 1_000_000, 167)],
)
def test_rows_are_worth_what_bartletts_formula_says(poles, n, inflation, rng):
    x = filtered(rng, n, 2, *poles)
    assert described(x).inflation == pytest.approx(inflation, rel=0.2)
    assert described(x, series=False).inflation == 1


def test_one_slow_column_does_no_harm(rng):
    x = np.hstack([filtered(rng, 2000, 1, 0.99), rng.normal(size=(2000, 2))])
    assert described(x).kind == "independent"
    assert multi_information(x) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("classes", [3, 10])
def test_rows_grouped_by_class_are_not_a_series(classes, rng):
    x = 3 * rng.normal(size=(classes, 3))[np.sort(rng.integers(classes, size=5000))] + rng.normal(size=(5000, 3))
    assert (described(x).kind, described(x, series=True).kind) == ("sorted", "series")
    assert multi_information(x[:, :2]) == pytest.approx(multi_information(rng.permutation(x[:, :2])), abs=0.01)


def test_sorted_rows_are_not_a_series(rng):
    key = np.sort(rng.normal(size=5000))
    x = np.column_stack([key, np.sin(4 * key), key, -key]) + [0, 0.1, 0.3, 0.3] * rng.normal(size=(5000, 4))
    assert described(x).kind == described(x[:, 2:]).kind == "sorted"
    assert multi_information(x) == pytest.approx(multi_information(rng.permutation(x)), rel=0.03)


@pytest.mark.parametrize("name", row_orders.ORDERED)
def test_ordered_rows_of_any_shape_are_not_a_series(name, rng):
    assert not described(row_orders.ORDERED[name](rng)).are_dependent


@pytest.mark.parametrize("name", row_orders.DEPENDENT)
def test_subjects_and_short_or_noisy_series_are_dependent(name, rng):
    assert described(row_orders.DEPENDENT[name](rng)).are_dependent


@pytest.mark.parametrize("drift", [0, 0.05])
def test_an_oscillation_keeps_its_information_through_every_function(drift, rng):
    phase = np.cumsum(2 * np.pi / 173 + drift * rng.normal(size=20_000))
    x = np.column_stack([np.cos(phase), np.sin(phase)]) + 0.1 * rng.normal(size=(20_000, 2))
    config = {"corpus": {"kind": "vectors", "source": x}, "pairs": {"across": True}, "methods": "pca"}
    in_a_study = rgdask.run_study(config, quiet=True)["band_pairs"]["mi"].sel(transform="raw").max().item()
    found = [
        multi_information(x),
        rgdask.mutual_information(*x.T),
        rgdask.pairwise_information(x).loc[0, 1],
        in_a_study,
    ]
    assert found == pytest.approx([0.97] * 4, abs=0.04)
    assert found[0].assumptions.series and found[1].assumptions.series


def test_a_long_series_is_searched_in_parts_that_each_see_every_phase(rng):
    phase = 2 * np.pi * np.arange(12 * 8192) / 12  # The period is the number of parts.
    x = np.column_stack([np.cos(phase), np.sin(phase)]) + 0.1 * rng.normal(size=(len(phase), 2))
    parts = described(x).interleaved(8192)
    np.testing.assert_array_equal(np.sort(np.concatenate(parts)), np.arange(len(x)))
    assert multi_information(x) == pytest.approx(multi_information(rng.permutation(x)), abs=0.03)


def test_all_pairs_of_random_walks_are_withheld(rng):
    walks = rng.normal(size=(2000, 12)).cumsum(axis=0)
    with pytest.warns(UserWarning, match="132 of the entries are NaN.*differences.*series=False"):
        assert rgdask.pairwise_information(walks).isna().all(axis=None)


@pytest.mark.slow
def test_pixels_in_the_order_of_their_image_are_not_withheld():
    image = skimage.data.camera() + np.random.default_rng(0).random((512, 512))
    pairs = np.column_stack([image[:, :-1].ravel(), image[:, 1:].ravel()])
    assert multi_information(pairs) == pytest.approx(multi_information(pairs, series=False), rel=0.05)


@pytest.mark.parametrize("stated", [False, True])
def test_unrelated_measures_of_the_same_subjects_share_nothing(stated, rng):
    tests = []
    for _ in range(60):
        x, order = subjects(rng, 20, 10), rng.permutation(200) if stated else np.arange(200)
        tests.append(rgdask.independence_test(*x[order].T, groups=order // 10 if stated else None, permutations=99))
    assert np.mean([test.bits for test in tests]) < 0.03
    assert np.mean([test.interval[0] > 0 for test in tests]) <= np.mean([test.p_value < 0.05 for test in tests]) < 0.12


@pytest.mark.slow
def test_groups_reach_every_measure(rng):
    order = rng.permutation(3000)
    x, groups = np.hstack([subjects(rng, 100, 30, 6), subjects(rng, 100, 30, 6)])[order], (order // 30).astype(str)
    for measure in [
        lambda **stated: multi_information(x[:, :2], **stated),
        lambda **stated: multi_information(x, **stated) / 3,
        lambda **stated: rgdask.mutual_information(x[:, :2], x[:, 2:], **stated),
        lambda **stated: rgdask.pairwise_information(x, **stated).mean(axis=None),
    ]:
        assert measure(groups=groups) < 0.05 < 0.1 < measure()
    related = x @ (np.eye(4) + 1)
    removed = rgdask.delta_i(rgdask.Whitening().fit(related), related, groups=groups)
    assert (removed.assumptions.groups, removed.assumptions.independent_rows) == (100, pytest.approx(105, abs=10))


@pytest.mark.parametrize("visits", [2, 4])
def test_dependence_within_subjects_however_they_are_named(visits, rng):
    subject = np.repeat(np.arange(120), visits)
    x = 3 * rng.normal(size=(120, 1))[subject] + rng.normal(size=(len(subject), 2))
    for names in (subject, subject.astype(str), {"site": subject // 10, "number": subject % 10}):
        unrelated, related = (
            rgdask.independence_test(*rows.T, names, groups=names, permutations=99) for rows in (x, x @ MIXING)
        )
        assert unrelated.bits < 0.02 < unrelated.p_value
        assert (related.bits, related.p_value) == (pytest.approx(0.737, abs=0.2), 0.01)


@pytest.mark.parametrize(
    "sizes", [[60] + [5] * 29, [100] * 5, [80, 40, 20] + [6] * 20], ids=["one large", "few", "mixed"]
)
@pytest.mark.slow
def test_few_or_unequal_groups_keep_the_level_of_the_test(sizes, rng):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    draws = (0.4 * rng.normal(size=(2, len(sizes)))[:, groups] + rng.normal(size=(2, len(groups))) for _ in range(60))
    tests = [rgdask.independence_test(*x, groups=groups, permutations=99, method="gaussian") for x in draws]
    assert sum(test.p_value < 0.05 for test in tests) <= 5


def test_one_group_that_holds_most_rows_is_refused(rng):
    groups = np.repeat(np.arange(30), [300] + [5] * 29)
    with pytest.raises(InputError, match="more equal ones"):
        rgdask.mutual_information(*(2 * rng.normal(size=(2, 30))[:, groups] + rng.normal(size=(2, 445))), groups=groups)


def test_short_random_walks_are_not_taken_for_sorted_rows(rng):
    assert sum(described(rng.normal(size=(50, 2)).cumsum(axis=0)).kind == "sorted" for _ in range(50)) <= 4


def test_a_shared_trend_does_not_raise_a_copula(rng):
    x = np.arange(2000) + 20 * rng.normal(size=(2, 2000))
    assert rgdask.mutual_information(*x, series=True) == pytest.approx(
        rgdask.mutual_information(*x, series=False), abs=0.1
    )


def test_a_few_groups_are_refused_only_if_their_rows_are_alike(rng):
    groups, within = np.arange(1200) // 300, rng.normal(size=(1200, 2)) @ MIXING
    assert rgdask.mutual_information(*within.T, groups=groups) == pytest.approx(0.737, abs=0.1)
    x = within + 3 * rng.normal(size=(4, 2))[groups]
    with pytest.raises(InputError, match=r"4 groups are worth .* pass them as `given`"):
        rgdask.mutual_information(*x.T, groups=groups)
    assert rgdask.mutual_information(*x.T, given=groups, groups=groups) == pytest.approx(0.737, abs=0.1)


@given(n=st.integers(60, 900), width=st.integers(1, 12), in_groups=st.booleans())
def test_folds_hold_each_row_once_and_fit_to_none_that_depends_on_those(n, width, in_groups):
    places = np.arange(n)
    rows = (
        RowStructure(n, kind="groups", groups=places // width)
        if in_groups
        else RowStructure(n, kind="series", window=min(width, n // 20))
    )
    folds = list(rows.folds())
    np.testing.assert_array_equal(np.sort(np.concatenate([held for _, held in folds])), places)
    for fitted, held in folds:
        assert len(fitted) > n / 3 and not rows.related(places)[np.ix_(fitted, held)].any()
    np.testing.assert_array_equal(np.sort(rows.permutation(np.random.default_rng(n))), places)


@pytest.mark.slow
@pytest.mark.parametrize("channels", [[0, 4], [3, 20], [10, 11]], ids=str)
def test_two_channels_are_not_raised_by_neighbours_in_time(channels, data):
    eeg = np.fromfile(data / "eeg/eeglab_data.fdt", "<f4").reshape(-1, 32)[:, channels]
    apart = np.mean([multi_information(eeg[start::32], series=False) for start in range(32)])
    bits = multi_information(eeg)
    assert apart - 0.04 < bits < apart + 0.02  # Rows that are 32 apart still share the slowest drifts.
    config = {"corpus": {"kind": "vectors", "source": eeg}, "pairs": {"across": True}, "methods": "pca"}
    found = rgdask.run_study(config, quiet=True)["band_pairs"]["mi"].sel(transform="raw").max()
    assert found == pytest.approx(bits, abs=0.005)
    assert rgdask.pairwise_information(eeg).loc[0, 1] == pytest.approx(bits, abs=0.005)
