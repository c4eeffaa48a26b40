import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.special import digamma
from sources import gaussian_bits

from rgdask import InputError, multi_information
from rgdask.information.knn import local_information, neighbour_terms, standardize
from rgdask.information.pairs import pair_information
from rgdask.information.rows import RowStructure

SHAPES = {
    "gaussian": lambda z, rng: z,
    "heavy tails": lambda z, rng: z / np.abs(rng.normal(size=z.shape[1])),
    "ties": lambda z, rng: np.round(2 * z),
    "half zeros": lambda z, rng: z * (rng.random(z.shape) < 0.5),
    "clusters": lambda z, rng: 1e-5 * z + (rng.random(z.shape[1]) < 0.5),
    "line": lambda z, rng: z[:1] * np.arange(1, len(z) + 1)[:, None],
}


def brute_force(columns, k, estimator, related=None):
    """Return Kraskov's terms in nats. Rows that are `related` are neither neighbours nor counted."""
    d, n = columns.shape
    related = np.eye(n, dtype=bool) if related is None else related
    gaps = np.where(related, np.inf, np.abs(columns[:, :, None] - columns[:, None, :]))
    neighbors = np.argsort(gaps.max(axis=0), axis=1)[:, :k]
    extents = np.take_along_axis(gaps, neighbors[None], axis=2).max(axis=2, keepdims=True)
    constant = digamma(k) + (d - 1) * digamma(n - related.sum(axis=1) + 1)
    if estimator == 1:
        return constant - digamma((gaps < extents.max(axis=0)).sum(axis=2) + 1).sum(axis=0)
    return constant - (d - 1) / k - digamma((gaps <= extents).sum(axis=2)).sum(axis=0)


@pytest.mark.parametrize(("d", "estimator"), [(2, 1), (2, 2), (3, 1), (4, 2), (7, 1)])
@given(
    shape=st.sampled_from(list(SHAPES)),
    n=st.integers(45, 700),
    k=st.sampled_from([1, 3, 5, 40]),
    seed=st.integers(0, 99),
)
def test_every_term_equals_a_brute_force_count(d, estimator, shape, n, k, seed):
    rng = np.random.default_rng(seed)
    columns = SHAPES[shape](rng.normal(size=(d, n)), rng)
    ours, theirs = (
        local_information(columns, RowStructure(n), k, estimator),
        brute_force(standardize(columns, 0), k, estimator),
    )
    # Estimator 2 may take either of two neighbours that are exactly as far.
    assert np.mean(np.abs(ours - theirs) > 1e-9) <= (0.02 if estimator == 2 and shape in ("ties", "half zeros") else 0)


@pytest.mark.parametrize("shape", SHAPES)
def test_many_strips_equal_a_brute_force_count(shape, rng):
    columns = SHAPES[shape](rng.normal(size=(2, 3000)), rng)
    np.testing.assert_allclose(
        local_information(columns, RowStructure(3000)), brute_force(standardize(columns, 0), 3, 1), atol=1e-9
    )


@pytest.mark.parametrize(("d", "estimator"), [(2, 1), (2, 2), (4, 1)])
@given(n=st.integers(100, 500), width=st.integers(1, 20), in_groups=st.booleans(), seed=st.integers(0, 99))
def test_dependent_rows_are_passed_over_as_by_brute_force(d, estimator, n, width, in_groups, seed):
    columns, places = np.random.default_rng(seed).normal(size=(d, n)).cumsum(axis=1), np.arange(n)
    if in_groups:
        rows, related = (
            RowStructure(n, kind="groups", groups=places // width),
            places // width == places[:, None] // width,
        )
    else:
        rows, related = RowStructure(n, kind="series", window=width), np.abs(places - places[:, None]) <= width
    expected = brute_force(columns, 3, estimator, related)
    np.testing.assert_allclose(neighbour_terms(columns[:, None], rows, 3, estimator), expected, atol=1e-9)


@pytest.mark.parametrize("estimator", [1, 2])
@pytest.mark.parametrize(("d", "rho"), [(2, 0), (2, 0.5), (2, 0.9), (2, 0.999), (3, 0.5)])
def test_correlated_gaussians(d, rho, estimator, rng):
    covariance = rho + (1 - rho) * np.eye(d)
    x = rng.multivariate_normal(np.zeros(d), covariance, 200_000)
    assert multi_information(x, "knn", estimator=estimator) == pytest.approx(gaussian_bits(covariance), abs=0.01)


def test_knn_by_name_is_kraskovs_whatever_the_marginals_and_the_order_of_rows(rng):
    walk = np.exp(rng.normal(size=(2, 600)).cumsum(axis=1) / 10)
    assert multi_information(walk.T, "knn") == pytest.approx(
        brute_force(standardize(walk, 0), 3, 1).mean() / np.log(2), abs=1e-12
    )


@pytest.mark.parametrize("rho", [0, 0.8, 0.999])
def test_the_default_for_a_pair_matches_the_gaussians_closed_form(rho, rng):
    covariance = rho + (1 - rho) * np.eye(2)
    x = rng.multivariate_normal(np.zeros(2), covariance, 200_000)
    assert (
        multi_information(x)
        == pair_information(x.T, RowStructure(len(x))).mean() / np.log(2)
        == pytest.approx(gaussian_bits(covariance), abs=0.015)
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_no_term_of_the_default_changes_with_monotone_maps_or_a_swap(shape, rng):
    x, y = SHAPES[shape](rng.normal(size=(2, 3001)), rng)
    terms = pair_information(np.array([x, y]), RowStructure(len(x)))
    np.testing.assert_array_equal(pair_information(np.array([-np.arcsinh(y), x**3]), RowStructure(len(x))), terms)


def test_the_second_estimator_needs_no_method_and_is_unchanged_by_monotone_maps(rng):
    covariance = 0.8 + 0.2 * np.eye(2)
    x = rng.multivariate_normal(np.zeros(2), covariance, 20_000)
    bits = multi_information(x, estimator=2)
    assert multi_information(x) != bits == pytest.approx(gaussian_bits(covariance), abs=0.03)
    assert multi_information(-np.exp(4 * x[:, ::-1]), estimator=2) == bits
    more = np.column_stack([x, rng.normal(size=len(x))])[:1000]
    assert multi_information(more, estimator=2) == multi_information(more)


def test_ties_far_from_zero_give_the_discrete_information(rng):
    first, second = rng.integers(4, size=(2, 40_000))
    assert multi_information(1e12 + np.column_stack([first, first // 2])) == pytest.approx(1, abs=0.02)
    assert multi_information(1e12 + np.column_stack([first, second])) == pytest.approx(0, abs=0.02)


def test_a_constant_column_shares_nothing(rng):
    assert multi_information(np.column_stack([rng.normal(size=500), np.full(500, 0.1)])) == 0


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 100}, {"estimator": 3}, {"method": "ksg"}, {"series": "yes"}])
def test_mistaken_options_are_named(options, rng):
    with pytest.raises(InputError, match=next(iter(options))):
        multi_information(rng.normal(size=(100, 2)), **options)


@pytest.mark.parametrize("n", [5, 40, 1500])
@pytest.mark.parametrize("noise", [0.01, 1])
def test_counts_by_arithmetic_are_those_of_a_search(n, noise, rng):
    pair = rng.normal(size=n) + noise * rng.normal(size=(2, n))
    scores = special.ndtri((pair.argsort().argsort() + 0.5) / n)
    gaps = np.abs(scores[:, :, None] - scores[:, None])
    inside = (gaps < np.sort(gaps.max(axis=0))[:, [3]] - 1e-12).sum(axis=2)
    expected = special.digamma(3) + special.digamma(n) - special.digamma(inside).sum(axis=0)
    np.testing.assert_allclose(pair_information(pair, RowStructure(pair.shape[1])), expected, atol=1e-9)
