"""Transfer entropy against closed forms, and on real series."""

import doctest

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from mutual import coupled, coupled_bits
from scipy import stats

from rgdask import InputError, independence_test, mutual_information, pairwise_transfer_entropy, transfer_entropy
from rgdask.api import matrices, mutual


@pytest.mark.parametrize(("coupling", "history"), [(0.2, 1), (0.5, 1), (0.5, 2)])
@pytest.mark.slow
def test_coupled_autoregressions_give_the_closed_form_and_their_delay(coupling, history, rng):
    source, target = coupled(rng, 30_000, coupling, 3)
    found = [transfer_entropy(source, target, history=history, delay=delay) for delay in (1, 2, 3, 4)]
    assert found == pytest.approx([coupled_bits(coupling, 3, history, delay) for delay in (1, 2, 3, 4)], abs=0.01)
    assert history > 1 or np.argmax(found) == 2
    assert transfer_entropy(target, source, history=history) < 0.002


def test_it_is_the_conditional_information_of_the_lagged_columns(rng):
    source, target = coupled(rng, 1000, 0.5, 2)
    past = [
        np.column_stack([series[3 - lag : -lag] for lag in lags])
        for series, lags in ((source, (2, 3)), (target, (1, 2)))
    ]
    expected = mutual_information(past[0], target[3:], past[1])
    assert transfer_entropy(da.from_array(source, 300), pd.Series(target), history=2, delay=2) == expected > 0.1


def test_a_curved_coupling_and_spike_trains(rng):
    source, noise = rng.normal(size=(2, 5000))
    assert transfer_entropy(source, np.roll(np.abs(source), 1) + noise / 4) > 0.8
    spikes = rng.random(5000) < 0.5
    copied = np.roll(spikes, 1) ^ (rng.random(5000) < 0.1)
    for dtype in (bool, int):
        bits = transfer_entropy(spikes.astype(dtype), copied.astype(dtype))
        assert bits == pytest.approx(1 - stats.entropy([0.1, 0.9], base=2), abs=0.04)


@pytest.mark.slow
def test_a_common_cause_is_allowed_for(rng):
    cause, first, second = rng.normal(size=(3, 3000))
    early, late = np.roll(cause, 1) + first, np.roll(cause, 2) + second
    assert (
        transfer_entropy(early, late, history=2, given=cause) < 0.02 < 0.15 < transfer_entropy(early, late, history=2)
    )


def test_lags_never_cross_from_one_trial_to_the_next(rng):
    source, trials = rng.normal(size=3000), np.arange(3000) // 3
    # Only the first value of each trial follows the source, and that follows the trial before.
    target = np.where(np.arange(3000) % 3 == 0, 3 * np.roll(source, 1), 0) + rng.normal(size=3000)
    within = transfer_entropy(source, target, groups=trials)
    assert (within.rows, within.assumptions.groups) == (2000, 1000)
    assert within < 0.02 < 0.1 < transfer_entropy(source, target)
    by_time = np.argsort(np.arange(3000) % 3, kind="stable")  # The trials are interleaved, as in a panel.
    assert transfer_entropy(source[by_time], target[by_time], groups=trials[by_time]) == within


def test_a_matrix_has_sources_as_rows(rng):
    source, target = coupled(rng, 1500, 0.4, 1)
    table = pd.DataFrame({"source": source, "target": target, "other": rng.normal(size=1500)})
    matrix = pairwise_transfer_entropy(table, p_values=True, permutations=199)
    assert matrix.loc["source", "target"] == transfer_entropy(source, target) > 0.1
    assert np.argwhere(matrix.p_values < 0.01).tolist() == [[0, 1]]


def test_mistakes_are_named(rng):
    source, target = rng.normal(size=(2, 100))
    for options, message in [({"history": 0}, "history"), ({"delay": 0.5}, "delay"), ({"delay": 95}, "leaves 5 rows")]:
        with pytest.raises(InputError, match=message):
            transfer_entropy(source, target, **options)
    newest_first = pd.Series(source, pd.date_range("2020", periods=100)[::-1])
    with pytest.raises(InputError, match="backwards in time"):
        transfer_entropy(newest_first, target)


def check_seeds_agree(source, target):
    x, y, given = np.column_stack([source[1:-1], source[:-2]]), target[2:], np.column_stack([target[1:-1], target[:-2]])
    tests = [independence_test(x, y, given, permutations=99, random_state=seed) for seed in range(8)]
    lows, highs = np.transpose([test.interval for test in tests])
    assert lows.max() < highs.min()
    assert np.ptp([test.bits for test in tests]) < 0.01
    return transfer_entropy(source, target, history=2)


def test_seeds_agree_on_eeg(data):
    eeg = np.fromfile(data / "eeg/eeglab_data.fdt", "<f4").reshape(-1, 32)[:3000]
    assert check_seeds_agree(eeg[:, 20], eeg[:, 3]) > 0.01


def test_seeds_agree_on_schreibers_breath_and_heart_rate(data):
    """The file holds heart rate and chest volume, in rows 2,350 to 3,550 of the Santa Fe Institute's data set B."""
    if not (path := data / "santa-fe/heart-breath.txt").exists():
        pytest.skip("RGDASK_DATA has no santa-fe/heart-breath.txt")
    heart, breath = np.loadtxt(path, usecols=(0, 1), comments="%").T
    assert check_seeds_agree(breath, heart) == pytest.approx(0.07, abs=0.015)


@pytest.mark.parametrize("module", [mutual, matrices])
def test_the_examples_in_the_help(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed
