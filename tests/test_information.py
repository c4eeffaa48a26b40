import numpy as np
import pandas as pd
import pytest
import sources
from scipy import signal, stats

from rgdask import InputError, RadialGaussianization, Whitening, delta_i, multi_information, run_study
from rgdask.information import entropy
from rgdask.information.uncertainty import standard_error
from rgdask.measures.chains.flattest import flattest_rotation
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.vectors import Vectors

LAWS = [stats.norm(), stats.laplace(), stats.t(3), stats.uniform(-2, 4)]


@pytest.mark.parametrize("law", LAWS)
def test_both_entropies_match_the_closed_form(law, rng):
    values = law.rvs((1, 400_000), rng)
    counts = np.zeros((1, entropy.BINS), np.int64)
    entropy.add_to_histograms(counts, values, 1.0)
    assert entropy.histogram_entropy(counts)[0] == pytest.approx(law.entropy(), abs=0.005)
    assert entropy.spacing_entropy(1e-9 * values)[0] == pytest.approx(law.entropy() + np.log(1e-9), abs=0.005)


@pytest.mark.parametrize("law", LAWS)
def test_spacings_are_nearly_unbiased_on_a_thousand_values(law, rng):
    assert entropy.spacing_entropy(law.rvs((1000, 1000), rng)).mean() == pytest.approx(law.entropy(), abs=0.008)


def test_standard_error_of_an_autoregression_and_of_a_draw_from_it(rng):
    series = signal.lfilter([1], [1, -0.9], rng.normal(size=(60, 20_000)))
    truth = 10 / np.sqrt(20_000)
    assert np.mean([standard_error(one) for one in series]) == pytest.approx(truth, rel=0.15)
    drawn = np.sort(rng.choice(20_000, 2000, replace=False))
    assert np.mean([standard_error(one[drawn], 20_000) for one in series]) == pytest.approx(truth, rel=0.15)


@pytest.mark.parametrize(
    ("source", "tolerance"),
    [
        (sources.gaussian, 0.02),
        (sources.rotated_uniform, 0.03),
        (lambda *shape: sources.student_t(*shape, nu=5), 0.06),
        (sources.gaussian_copula, 0.1),
        (sources.clayton_copula, 0.1),
        (lambda *shape: sources.clayton_copula(*shape, theta=0.5), 0.1),
    ],
)
def test_gaussianization_finds_the_information_of_ten_columns(source, tolerance, rng):
    rows, bits = source(rng, 10_000, 10)
    assert multi_information(rows) == pytest.approx(bits, rel=tolerance)


@pytest.mark.parametrize("d", [3, 30, pytest.param(100, marks=pytest.mark.slow)])
def test_gaussianization_is_not_credited_with_its_overfit(d, rng):
    assert abs(multi_information(sources.independent(rng, 10_000, d)[0])) / d < 0.002
    assert abs(multi_information(rng.integers(5, size=(10_000, d)))) / d < 0.002


def correlated(rng, n, d):
    """Normal columns, of which the first two have ρ = 0.8."""
    x = rng.normal(size=(n, d))
    x[:, 1] = 0.8 * x[:, 0] + 0.6 * x[:, 1]
    return x


def curve(rng, n, a=None):
    a = rng.normal(size=n) if a is None else a
    return np.column_stack([a, np.sin(4 * a) + 0.1 * rng.normal(size=n)])


def radial(rng, n, d=8):
    return rng.normal(size=(n, d)) * rng.lognormal(0, 0.5, (n, 1))


def xor(rng, n):
    first, second = rng.integers(2, size=(2, n))
    return np.column_stack([first, second, first ^ second])


BLOCKS = {
    "pair": lambda rng, n: correlated(rng, n, 2),
    "curve": curve,
    "radial": radial,
    "xor": xor,
    "student": lambda rng, n: sources.student_t(rng, n, 4, nu=3)[0],
    "levels": lambda rng, n: np.round(correlated(rng, n, 2)),
    "mixture": lambda rng, n: rng.random((n, 3)) @ (np.eye(3) + 0.5),
}


@pytest.mark.parametrize("d", [2, 3])
def test_a_skewed_column_or_one_far_value_changes_nothing(d, rng):
    x = correlated(rng, 20_000, d)
    skewed, spoiled = x.copy(), x.copy()
    skewed[:, 0], spoiled[7, 0] = np.exp(4 * x[:, 0]), 1e6
    assert [multi_information(skewed), multi_information(spoiled)] == pytest.approx([0.737, 0.737], abs=0.035)


@pytest.mark.parametrize("name", BLOCKS)
def test_monotone_maps_and_the_order_of_columns_change_nothing(name, rng):
    x = BLOCKS[name](rng, 3000)
    bits = multi_information(x)
    maps = [lambda v: -np.exp(2 * v), lambda v: v**3, lambda v: -v, np.arctan]
    warped = np.column_stack([maps[at % 4](column / column.std()) for at, column in enumerate(x.T)])
    assert multi_information(x[:, ::-1]) == bits
    # Only a linear mixture gains from its values, and the maps are undone only nearly.
    assert multi_information(warped[:, ::-1]) == pytest.approx(bits, rel=0.12 if name == "mixture" else 1e-12)


@pytest.mark.parametrize("warp", [np.exp, np.arctan, np.sinh])
@pytest.mark.parametrize("law", ["normal", "uniform"])
def test_a_narrow_mixture_is_found_behind_monotone_maps(law, warp, rng):
    mixing = np.array([[1, 0, 1], [0, 1, 1], [0, 0, 0.01]])
    if law == "normal":
        x, bits = rng.normal(size=(5000, 3)) @ mixing, sources.gaussian_bits(mixing.T @ mixing)
    else:
        x, bits = rng.uniform(-1, 1, (5000, 3)) @ mixing, 0.5 / np.log(2) + np.log2(100)  # a triangle's entropy is 1/2
    assert multi_information(warp(x)) == pytest.approx(bits, rel=0.02)


def test_many_light_tailed_uniformare_found_from_few_rows(rng):
    uniform = rng.uniform(-np.sqrt(3), np.sqrt(3), (50, 3000))
    mixing = stats.ortho_group.rvs(50, random_state=rng)
    assert np.abs(flattest_rotation(mixing @ uniform) @ mixing).max(axis=1).min() > 0.97


@pytest.mark.parametrize("noise", [1e-4, 1e-6])
def test_columns_whose_ranks_nearly_agree_get_their_closed_form(noise, rng):
    x = rng.normal(size=(3000, 1)) + noise * rng.normal(size=(3000, 3))
    assert multi_information(x) == pytest.approx(-np.log2(3 * noise**4) / 2, rel=0.01)


@pytest.mark.parametrize("name", BLOCKS)
def test_another_column_never_lowers_the_estimate(name, rng):
    x = BLOCKS[name](rng, 3000)
    bits, noise = multi_information(x), rng.normal(size=3000)
    assert multi_information(np.column_stack([noise, x])) == pytest.approx(bits, rel=0.03, abs=0.08)
    assert multi_information(np.column_stack([x, np.abs(x[:, 0]) + noise])) > 0.97 * bits - 0.08


@pytest.mark.parametrize(
    "names", [("radial", "radial"), ("curve", "radial"), ("xor", "student", "pair"), ("mixture", "curve", "levels")]
)
def test_independent_blocks_add_up(names, rng):
    blocks = [BLOCKS[name](rng, 5000) for name in names]
    assert multi_information(np.hstack(blocks)) == pytest.approx(sum(map(multi_information, blocks)), rel=0.05)


def test_a_curve_counts_beside_a_column_and_when_it_hangs_on_a_block(rng):
    assert multi_information(np.column_stack([curve(rng, 20_000), rng.normal(size=20_000)])) == pytest.approx(
        2.49, abs=0.05
    )
    block = radial(rng, 5000)
    pair = curve(rng, 5000, block[:, 0])
    parts = multi_information(block) + multi_information(pair)
    assert multi_information(np.column_stack([block, pair[:, 1]])) == pytest.approx(parts, rel=0.05)


def test_discrete_columns_that_determine_one_another_share_a_finite_amount(rng):
    x = rng.integers(9, size=(5000, 3))
    assert multi_information(x[:, [0, 0]]) == pytest.approx(np.log2(9), abs=0.05)
    assert multi_information(x[:, [0, 1, 2, 1]]) == pytest.approx(np.log2(9), abs=0.05)
    entropy_of_sum = stats.entropy(np.convolve(np.ones(9), np.ones(9)), base=2)
    assert multi_information(np.column_stack([x[:, :2], x[:, 0] + x[:, 1]])) == pytest.approx(entropy_of_sum, abs=0.1)
    assert multi_information(xor(rng, 5000)) == pytest.approx(1, abs=0.05)
    values = rng.normal(size=5000)
    assert multi_information(np.column_stack([values, values > 0])) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("function", [np.positive, lambda v: np.exp(-v), lambda v: np.maximum(v, 0)])
def test_a_monotone_function_of_a_continuous_column_is_refused_by_name(function, rng):
    a, b = rng.normal(size=(2, 1000))
    with pytest.raises(InputError, match="columns 0, 1 are copies or monotone"):
        multi_information(np.column_stack([a, function(a)]))
    with pytest.raises(InputError, match=r"columns a, c are .* Drop 1"):
        multi_information(pd.DataFrame({"a": a, "b": b, "c": function(a)}))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_average_reference_is_refused_until_a_column_is_dropped(dtype, rng):
    x = (rng.normal(size=(3000, 8)) + 5 * rng.normal(size=8)).astype(dtype)
    x -= x.mean(axis=1, keepdims=True)
    with pytest.raises(InputError, match=r"linear combinations .* Drop 1"):
        multi_information(x)
    assert multi_information(x[:, 1:]) == pytest.approx(sources.gaussian_bits(np.eye(7) - 1 / 8), abs=0.05)


def test_one_far_row_is_not_taken_for_a_linear_relation(rng):
    x = correlated(rng, 5000, 3)
    x[3] = 1e12
    assert multi_information(x) == pytest.approx(0.737, abs=0.06)


def test_the_benchmarks_closed_form_matches_the_reference():
    assert [sources.student_t_bits(d, 5) for d in (2, 9, 225)] == pytest.approx([0.0247, 0.5207, 30.2540], abs=1e-4)


@pytest.mark.parametrize("d", [2, 4])
def test_repeated_rows_add_no_information(d, rng):
    covariance = 0.6 + 0.4 * np.eye(d)
    rows = rng.multivariate_normal(np.zeros(d), covariance, 3000)
    for picks in (rng.integers(3000, size=3000), rng.permutation(np.arange(12_000) // 4)):
        assert multi_information(rows[picks]) == pytest.approx(multi_information(rows[np.unique(picks)]), abs=0.01)


@pytest.mark.parametrize("share", [1, 0.98, 0.1])
def test_overlapping_taps_are_counted_as_one_by_one(share, rng):
    band, patch = rng.laplace(size=(1, 40, 50)), Neighborhood.patch(3, 4)
    positions = np.flatnonzero(patch.clear_of(np.zeros(band.shape, bool)) & (rng.random((40, 50)) < share))
    shifted, plain = np.zeros((2, 12, entropy.BINS), np.int64)
    entropy.add_taps_to_histograms(shifted, band.ravel(), positions, patch.offsets(band.shape), 0.0, 1.0)
    entropy.add_to_histograms(plain, Vectors(band, patch, positions).array(), 1.0)
    np.testing.assert_array_equal(shifted, plain)


@pytest.mark.parametrize("decimals", [2, 12])
def test_repeated_rows_add_no_information_to_a_study(decimals, rng):
    def raw(x):
        config = {"corpus": {"kind": "vectors", "source": x}, "pairs": {"across": True}, "methods": "pca"}
        return run_study(config, quiet=True)["band_pairs"].to_dataset().sel(transform="raw").isel(band=0, other_band=1)

    rows = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 2000).round(decimals)
    assert raw(np.repeat(rows, 4, axis=0))["mi"].item() == pytest.approx(multi_information(rows), abs=0.05)
    assert "rows are repeated" in raw(np.tile(rows[:200], (4, 1)))["reason"].item()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("law", [stats.cauchy(), stats.t(2), stats.lognorm(4)], ids=["cauchy", "t", "lognormal"])
def test_far_tails_do_not_blur_the_middle(law, dtype, rng):
    values = law.rvs((1, 300_000), rng).astype(dtype)
    assert entropy.spacing_entropy(values)[0] == pytest.approx(law.entropy(), abs=0.03)
    assert entropy.surprisal(values).mean() == pytest.approx(law.entropy(), abs=0.05)


@pytest.mark.parametrize("estimator", [Whitening, RadialGaussianization])
@pytest.mark.parametrize("shape", ["student", "lognormal", "clusters", "a cluster off centre", "softplus"])
def test_float32_has_the_delta_i_of_the_same_values_in_float64(estimator, shape, rng):
    z = rng.normal(size=(200_000, 3))
    x = {
        "student": z / np.sqrt(rng.chisquare(1.5, (len(z), 1))),
        "lognormal": np.exp(4 * z),
        "clusters": z * np.where(rng.random((len(z), 1)) < 0.5, 1, 1e-8),
        "a cluster off centre": np.abs(z) * np.where(rng.random((len(z), 1)) < 0.25, 1e-6, 1),
        "softplus": np.logaddexp(0, 4 * (z + z[:, :1])),
    }[shape].astype("f4")
    fitted = estimator().fit(x)
    assert delta_i(fitted, x) == pytest.approx(delta_i(fitted, x.astype("f8")), abs=0.002)


@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (1e4, 1), (1, 1e-9), (0, 1e-60), (0, 1e38), (0, 1e60)])
def test_a_quick_sort_leaves_an_entropy_as_it_is(centre, scale, rng):
    values = centre + scale * rng.laplace(size=(3, 5000))
    quick = entropy.spacing_entropy(values, sort=entropy.sorted_quickly)
    np.testing.assert_allclose(quick, entropy.spacing_entropy(values), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("skew", "dtype"), [(0.5, "f4"), (6, "f8")])
def test_float32_is_given_only_where_it_keeps_the_bulk_of_the_values(skew, dtype, rng):
    x = np.exp(skew * rng.normal(size=(12_000, 5))).astype("f4")
    fitted = RadialGaussianization().fit(x)
    y = fitted.transform(x)
    assert y.dtype == dtype
    assert np.median(np.abs(fitted.inverse_transform(y) / x - 1)) < 1e-5
