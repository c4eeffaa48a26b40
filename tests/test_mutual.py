"""Mutual information between groups, its test and its matrices, against closed forms and other packages."""

import os
import pickle
from itertools import combinations
from unittest.mock import patch

import beyond_normal
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from mutual import NULLS, causal, correlated, disguise, heavy, null_tests, slow
from scipy import special, stats
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.metrics import mutual_info_score

from rgdask import InputError, independence_test, multi_information, mutual_information, pairwise_information

LN2 = np.log(2)
TASKS = beyond_normal.tasks()
QUICK = ["pair wiggly", "pair rolled", "additive 0.1", "dense 25", "sparse 3 spiral", "student 2, 1 asinh"]


def gaussian_bits(rho):
    return -np.log2(1 - rho**2) / 2


@pytest.mark.parametrize("name", [pytest.param(own, marks=[pytest.mark.slow] * (own not in QUICK)) for own in TASKS])
def test_the_tasks_of_beyond_normal(name, rng):
    source, nats = TASKS[name]
    x, y = (disguise(own, rng) for own in source(rng, 10_000))
    assert mutual_information(x, y) * LN2 == pytest.approx(nats, rel=0.11, abs=0.04)


def test_only_ranks_matter_and_not_the_order_of_columns_or_groups(rng):
    x, y = TASKS["sparse 3 spiral"][0](rng, 600)
    x[:, 0] = x[:, 0].round(1)
    assert mutual_information(x, y) == mutual_information(np.exp(y[:, ::-1]), disguise(x, rng)) > 0.5


@pytest.mark.parametrize(("n", "d"), [(300, 1), (1000, 4), (2000, 50)])
def test_independent_groups_share_nothing(n, d, rng):
    assert mutual_information(heavy(rng, n, d), heavy(rng, n, d)) < 0.02


def test_functions_of_a_column_are_not_counted_again(rng):
    x, y = ([own, np.abs(own), np.sin(3 * own), own**2 - own] for own in correlated(rng, 3000, 0.8).T)
    assert mutual_information(np.transpose(x), np.transpose(y)) == pytest.approx(gaussian_bits(0.8), abs=0.08)


def test_much_information_is_neither_capped_nor_overstated(rng):
    x = rng.normal(size=(3000, 10))
    y = (0.9 * x + np.sqrt(0.19) * rng.normal(size=x.shape)) @ stats.ortho_group.rvs(10, random_state=rng)
    assert mutual_information(x, y) == pytest.approx(10 * gaussian_bits(0.9), abs=0.3)


@pytest.mark.parametrize("noise", [0.1, 0.03])
@pytest.mark.slow
def test_functions_of_a_column_are_not_counted_again_above_ten_bits(noise, rng):
    causes = rng.normal(size=(3000, 3))
    x, y = (
        np.hstack([seen, np.abs(seen), np.sin(2 * seen), seen**2 - seen])
        for seen in (causes, causes + noise * rng.normal(size=causes.shape))
    )
    bits = 3 * np.log2(1 + noise**-2) / 2
    assert 0.75 * bits < mutual_information(x, y) < 1.02 * bits


def test_classes_however_they_are_named_ordered_or_hidden(rng):
    labels = np.sort(rng.integers(0, 10, 2000))
    x, y = (4 * rng.normal(size=(10, 20))[labels] + rng.normal(size=(2000, 20)) for _ in range(2))
    names = [labels, rng.permutation(99)[labels] * 1.0, [f"class {own}" for own in labels], pd.Categorical(-labels)]
    (found,) = {mutual_information(x, own) for own in names}
    assert found == pytest.approx(np.log2(10), abs=0.05)
    assert (found.method, pickle.loads(pickle.dumps(found)).rows) == ("classifier", 2000)
    order = rng.permutation(2000)
    assert mutual_information(x[order], y[order]) == pytest.approx(np.log2(10), abs=0.1)
    assert mutual_information(x, (x[:, 0] > np.median(x[:, 0])) ^ (rng.random(2000) < 0.5)) < 0.01


def test_labels_and_mixtures_of_kinds(rng):
    (a, b), (u, v) = correlated(rng, 3000, 0.8).T, rng.random((2, 3000)) < 0.5
    assert mutual_information(u, v, given=u ^ v) == pytest.approx(1, abs=0.01)
    assert mutual_information(u, u & v) == pytest.approx(mutual_info_score(u, u & v) / LN2, abs=0.002)
    assert mutual_information(*rng.integers(0, 500, (2, 3000)).astype(str)) < 0.01  # the plain estimate is 6 bits
    x, y = pd.DataFrame({"a": a, "u": np.where(u, "yes", "no")}), {"b": b, "u": u}
    assert mutual_information(x, y) == pytest.approx(1 + gaussian_bits(0.8), abs=0.08)
    counts = rng.poisson(np.where(u, 6, 2))
    each = stats.poisson([[2], [6]]).pmf(np.arange(40))
    bits = stats.entropy(each.mean(axis=0), base=2) - stats.entropy(each, base=2, axis=1).mean()
    assert mutual_information(counts, u) == pytest.approx(bits, abs=0.05)


def test_every_container_gives_the_same_and_missing_rows_go_together(rng):
    x, y, z, _ = causal("cause", rng, 140, 2, 0.6)
    expected = mutual_information(x[3:], y[3:], z[3:])
    x[0], z[2, 1] = np.nan, np.inf
    y = np.ma.masked_array(y, np.arange(140) == 1)
    assert mutual_information(x, y, z) == expected > 0.1
    y = y.filled(np.nan)
    lazy = da.from_array(z, 50)
    for arguments in [
        (pd.Series(x).astype("Float64"), [None if np.isnan(own) else own for own in y], pd.DataFrame(z)),
        (xr.DataArray(x, dims="time"), da.from_array(y, 30), xr.DataArray(lazy.T, dims=("channel", "time"))),
        (x[:, None], xr.Dataset({"y": ("t", y)}), z.tolist()),
    ]:
        assert mutual_information(*arguments) == expected


@pytest.mark.parametrize("method", ["gaussian", "student", "knn", "canonical", "mixture", "blocks"])
def test_each_estimator_can_be_named(method, rng):
    found = mutual_information(*TASKS["sparse 2"][0](rng, 2000), method=method)
    assert (found, found.method) == (pytest.approx(2 * gaussian_bits(0.8), abs=0.15), method)


@pytest.mark.parametrize("d", [1, pytest.param(5, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("kind", "link"), [("chain", 0), ("curved cause", 0), ("curved cause", 0.3), ("collider", 0)])
def test_conditional_information(kind, link, d, rng):
    x, y, z, bits = causal(kind, rng, 10_000, d, link)
    assert mutual_information(x, y, z) == pytest.approx(bits, abs=0.03)


def test_a_third_group_that_sets_the_sign_or_the_scale(rng):
    (a, b), z = correlated(rng, 2000, 0.8).T, rng.normal(size=2000)
    flipped = independence_test(a, b * np.sign(z), z, permutations=99)
    assert (flipped.bits, flipped.p_value) == (pytest.approx(gaussian_bits(0.8), abs=0.12), 0.01)
    assert mutual_information(a * np.exp(z), b[::-1] * np.exp(z), z) < 0.02
    assert mutual_information(rng.random(2000) < special.expit(2 * z**2 - 2), z**2 + a, z) < 0.02
    assert mutual_information(a, b, given=np.exp(a)) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", NULLS)
def test_the_test_keeps_its_level(name):
    tests = null_tests(NULLS[name], 500, 200, permutations=99, method="gaussian")
    assert len(tests) >= 196
    assert np.mean([test.p_value < 0.05 for test in tests]) <= 0.08


def test_slow_series_are_not_taken_for_dependent_and_intervals_cover(rng):
    unrelated = [independence_test(*NULLS["AR(0.9)"](rng, 500), permutations=39, method="gaussian") for _ in range(40)]
    assert sum(own.p_value <= 0.05 for own in unrelated) <= 5
    related = [independence_test(*slow(correlated(rng, 1100, 0.7)).T, permutations=39) for _ in range(20)]
    assert sum(own.interval[0] < gaussian_bits(0.7) < own.interval[1] for own in related) >= 16
    assert max(own.p_value for own in related) <= 0.05


def test_the_test_finds_curves_and_labels_that_take_turns(rng):
    x, turns = rng.normal(size=(300, 3)), np.arange(300) % 2
    for a, b in [
        (x[:, 0], np.cos(4 * x[:, 0]) + x[:, 1] / 2),
        (x[:, :2], x.prod(axis=1) / x[:, 2] + x[:, 2]),
        (x[:, 0] + turns, turns),
    ]:
        assert independence_test(a, b, permutations=199).p_value <= 0.01


def test_the_test_hears_the_estimate(rng):
    bits, codes = rng.integers(2, size=(1000, 6)), rng.integers(1500, size=5000)
    classes = rng.integers(2, size=1500)[codes] ^ (rng.random(5000) < 0.05)
    parity, by_code = independence_test(bits, bits.sum(axis=1) % 2), independence_test(codes, classes)
    assert (parity.bits, parity.p_value, by_code.p_value) == (pytest.approx(1, abs=0.02), 0.001, 0.001)
    assert by_code.bits.rows == 5000


@pytest.mark.parametrize("name", [name for name in NULLS if "determine" in name])
def test_what_the_third_group_determines_shares_nothing(name):
    tests = null_tests(NULLS[name], 500, 10, permutations=99, method="gaussian")
    assert sum(test.p_value < 0.05 for test in tests) <= 1


@pytest.mark.slow
def test_noise_in_a_small_table_is_not_taken_for_the_error_of_a_fit(rng):
    draws = ((correlated(rng, 80, 0.95), rng.normal(size=80)) for _ in range(100))
    assert min(mutual_information(*(x.T + z), z) for x, z in draws) > 0.8


def test_rows_that_occur_twice_add_nothing_even_if_they_are_rounded(rng):
    x, y = rng.normal(size=(2, 500)).round(2)[:, rng.integers(0, 500, 1000)]
    assert mutual_information(x, y) < 0.02
    assert abs(pairwise_information(x, y).iloc[0, 0]) < 0.1 > abs(multi_information(np.column_stack([x, y])))
    assert mutual_information(*correlated(rng, 1000).round(1).T).rows == 1000


def test_a_shared_count_holds_its_entropy(rng):
    counts, (u, v) = rng.poisson(50, 2000), rng.normal(size=(2, 2000))
    for x, y in [(counts, counts), (np.column_stack([counts, u]), np.column_stack([counts, v]))]:
        assert mutual_information(x, y) == pytest.approx(stats.poisson(50).entropy() / LN2, abs=0.15)


@pytest.mark.parametrize("name", ["100 sites", "30 causes of 100 rows", "slow series under noise"])
def test_nulls_that_look_dependent(name, rng):
    found = [independence_test(*NULLS[name](rng, 1000), permutations=99) for _ in range(2)]
    assert min(own.bits for own in found) < 0.02 < max(own.p_value for own in found)


def test_a_slow_series_tells_nothing_of_long_blocks(rng):
    found = [mutual_information(slow(rng.normal(size=(2100, 4)), 0.95), np.arange(2000) // 200) for _ in range(6)]
    assert np.mean(found) < 0.02


def test_a_matrix_is_labelled_and_agrees_with_scikit_learn(rng):
    table = pd.DataFrame(rng.normal(size=(3000, 9)) + rng.normal(size=(3000, 1)) * np.arange(9), columns=[*"abcdefghi"])
    labels = pd.Series(np.digitize(table["e"] + table["a"], [-2, 0, 3]), name="class")
    matrix, against = pairwise_information(table), pairwise_information(table, labels)
    np.testing.assert_array_equal(matrix, matrix.T)
    assert np.isnan(np.diag(matrix)).all()
    assert matrix.loc["c", "h"] == pytest.approx(multi_information(table[["c", "h"]]), abs=1e-3)
    np.testing.assert_allclose(
        matrix["i"][:-1], mutual_info_regression(table.iloc[:, :-1], table["i"]) / LN2, atol=0.04
    )
    np.testing.assert_allclose(against["class"], mutual_info_classif(table, labels) / LN2, atol=0.02)


def test_a_matrix_of_untidy_columns(rng):
    (a, b), u = correlated(rng, 2000, 0.8).T, rng.integers(0, 3, 2000)
    table = pd.DataFrame(
        {"a": a, "b": b.round(1), "copy": np.exp(a), "flat": 1.5, "none": np.nan, "u": u, "name": u.astype(str)}
    )
    table.loc[:200, "a"] = table.loc[100:500, "b"] = np.nan
    table["id"] = [f"row {at}" for at in range(2000)]
    with (
        pytest.warns(UserWarning, match="column id are NaN.*identifier"),
        pytest.warns(UserWarning, match="no value: none"),
    ):
        matrix = pairwise_information(table)
    assert matrix["id"].isna().all() and list(matrix.assumptions.unusable) == ["id"]
    assert matrix.loc["a", "b"] == pytest.approx(multi_information(table[["a", "b"]]), abs=0.04)
    assert (matrix.loc["a", "copy"], matrix.loc["b", "flat"]) == (np.inf, 0)
    assert matrix.loc["u", "name"] == pytest.approx(np.log2(3), abs=0.01)
    assert matrix["none"].isna().all()
    assert pairwise_information(slow(rng.normal(size=(20_100, 3)), 0.995)).max(axis=None) < 0.08


@pytest.mark.slow
def test_a_matrix_takes_a_third_group_and_corrects_its_p_values(rng):
    cause = rng.normal(size=600)
    table = pd.DataFrame(cause[:, None] + rng.normal(size=(600, 5)), columns=[*"abcde"])
    table["b"] += table["a"] / 2
    matrix = pairwise_information(table, given=cause, p_values=True, permutations=199)
    assert matrix.loc["a", "b"] == mutual_information(table["a"], table["b"], cause)
    assert np.argwhere(matrix.p_values < 0.05).tolist() == [[0, 1], [1, 0]]
    others = list(combinations("abcde", 2))[1:]
    plain = [0, *(independence_test(table[x], table[y], cause, permutations=199).p_value for x, y in others)]
    np.testing.assert_allclose([matrix.p_values.loc[pair] for pair in others], stats.false_discovery_control(plain)[1:])
    assert (pairwise_information(table, p_values=True).p_values < 0.01).sum(axis=None) == 20


def test_results_say_what_was_assumed(rng):
    table = pd.DataFrame({"size": rng.normal(size=300), "site": rng.integers(40, size=300), "sex": ["f", "m"] * 150})
    table.loc[:9, "size"] = np.nan
    bits = mutual_information(table[["site", "sex"]], table["size"], labels=["site"])
    assumed = bits.assumptions
    assert (assumed.rows, assumed.dropped, assumed.series, assumed.independent_rows) == (
        290,
        {"incomplete": 10},
        False,
        290,
    )
    assert assumed.columns == {"site": "label", "sex": "label", "size": "number"}
    assert str(bits).endswith("(290 independent rows; left out: 10 incomplete; labels: site, sex)")
    assert (f"{bits}", pickle.loads(pickle.dumps(bits)).assumptions) == (str(float(bits)), assumed)
    for result in (
        independence_test(table["sex"], table["size"]),
        multi_information(table),
        pairwise_information(table),
    ):
        assert str(result.assumptions) in repr(result) and "labels: sex" in str(result.assumptions)
    codes = table[["site", "site"]].to_numpy()
    for labels, expected in [([1], "1 of x"), (["y"], "0 of y"), ([("x", 0)], "0 of x")]:
        assert str(mutual_information(codes, table.index % 7, labels=labels)).endswith(f"labels: {expected})")
    by_position = mutual_information(table[["size", "site"]], codes[:, 0] % 3, labels=("x", np.int64(1)))
    assert str(by_position).endswith("labels: site)")
    with pytest.raises(InputError, match="own labels as y"):
        mutual_information(table["size"], table["site"], labels=table["site"].to_numpy())
    with pytest.raises(InputError, match="labels names 'town'"):
        mutual_information(table["site"], table["size"], labels=["town"])


def test_dates_in_any_form_are_numbers(rng):
    days = rng.integers(700, size=1500)
    dates, values = (
        pd.Series(pd.Timestamp("2020") + pd.to_timedelta(days, "D")),
        np.sin(days / 58) + rng.normal(size=1500) / 2,
    )
    text = dates.astype(str)
    forms = [
        text,
        text.astype(object),
        text.astype("category"),
        text + "T00:00:00Z",
        dates.dt.to_period("D"),
        dates.dt.date,
    ]
    assert {mutual_information(form, values) for form in [dates, *forms]} == {mutual_information(days, values)}


def test_whole_numbers_keep_their_order(rng):
    draws = [np.round(3 * correlated(rng, 120, 0.6)) for _ in range(30)]
    found = [(mutual_information(*x.T), pairwise_information(x).loc[0, 1]) for x in draws]
    assert np.mean(found, axis=0) == pytest.approx([0.31, 0.31], abs=0.04)


def test_coarse_numbers_are_also_tried_as_labels(rng):
    codes, (other, noise) = rng.integers(20, size=1500), rng.normal(size=(2, 1500))
    x, y = np.column_stack([codes, other]), rng.normal(size=20)[codes] + other + noise / 2
    assert mutual_information(x, y) == pytest.approx(mutual_information(x, y, labels=[0]), abs=0.02)


def test_a_matrix_says_which_series_are_too_slow(rng):
    x = np.column_stack([rng.normal(size=(2000, 2)).cumsum(axis=0), rng.normal(size=2000)])
    with pytest.warns(UserWarning, match="2 of the entries are NaN"):
        matrix = pairwise_information(x)
    np.testing.assert_array_equal(matrix.isna(), [[1, 1, 0], [1, 1, 0], [0, 0, 1]])


@pytest.mark.slow
def test_a_matrix_runs_on_the_current_client(rng):
    from distributed import Client, get_task_stream

    x = rng.normal(size=(2000, 12)) + rng.normal(size=(2000, 1))
    # Dask's nannies change this process's environment, which later tests' workers would inherit.
    with (
        patch.dict(os.environ),
        Client(n_workers=2, host="127.0.0.1", dashboard_address=None),
        get_task_stream() as stream,
    ):
        found = pairwise_information(da.from_array(x, 500))
    assert any(str(task["key"]).startswith("tile") for task in stream.data)
    np.testing.assert_array_equal(found, pairwise_information(x))


def test_mistakes_are_named(rng):
    x, z = rng.normal(size=(2, 500, 3))
    shuffled = pd.Series(z[:, 0]).sample(frac=1, random_state=0)
    for arguments, message in [
        ((x, z[1:]), "x has 500, y has 499"),
        ((x, np.exp(x[:, 1])), "column 1 of x and column 0 of y are copies"),
        ((x, x.sum(axis=1) + z[:, 0], z), "0 of given, 0 of x, 0 of y, .* are linear combinations"),
        ((x[:10], z[:10]), "10 rows are too few"),
        ((x, z[:, 0].astype(str)), "numbers as text"),
        ((x, [f"row {at}" for at in range(500)]), "nearly every row has its own"),
        ((x, pd.Series(z.tolist())), "holds lists"),
        ((x[:30], z[:30], rng.normal(size=(30, 25))), "too many for 30"),
        ((pd.DataFrame(x)[1:], pd.DataFrame(z)[:-1]), "different indexes"),
        ((x, z * 1j), "complex"),
        ((x[None], z), "shape"),
        ((pd.DataFrame(x), shuffled), "different orders"),
        ((pd.DataFrame(x), {"z": shuffled}), "different orders"),
        ((pd.DataFrame(x), xr.Dataset({"z": shuffled})), "different orders"),
        ((x, z, "subject"), "a value for each row"),
        ((x.cumsum(axis=0), z.cumsum(axis=0)), "slow series"),
    ]:
        with pytest.raises(InputError, match=message):
            mutual_information(*arguments)
    with pytest.raises(InputError, match="does not suit"):
        mutual_information(x, z, method="table")
    with pytest.raises(InputError, match="use mutual_information"):
        multi_information(x, z)
