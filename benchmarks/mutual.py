"""Mutual information between groups: accuracy, validity, and speed beside the peers.

python benchmarks/mutual.py [tasks] [disguised] [nulls] [conditional] [validity] [coverage]
    [matrix] [screening] [test] [transfer] [eeg]
"""

import time
from contextlib import suppress
from functools import partial
from itertools import product

import beyond_normal
import harness
import numpy as np
from harness import timed
from scipy import linalg, signal
from threadpoolctl import threadpool_limits

from rgdask import (
    InputError,
    independence_test,
    mutual_information,
    pairwise_information,
    pairwise_transfer_entropy,
    transfer_entropy,
)

LN2 = np.log(2)


def disguise(values, rng):
    return (values * rng.choice([-1, 1], values.shape[1]) * rng.lognormal(0, 3, values.shape[1]))[
        :, rng.permutation(values.shape[1])
    ]


def tasks(disguised=False):
    methods, within, solved, seconds = ["auto", *["knn", "gaussian"] * (not disguised)], [], [], []
    for name, (source, truth) in beyond_normal.tasks().items():
        found = []
        for rng in map(np.random.default_rng, range(5)):
            x, y = (disguise(own, rng) if disguised else own for own in source(rng, 10_000))
            began = time.process_time()
            chosen = mutual_information(x, y)
            seconds.append(time.process_time() - began)
            found.append([chosen, *(mutual_information(x, y, method=own) for own in methods[1:])])
        nats = np.mean(found, axis=0) * LN2
        within.append(np.abs(nats - truth) <= max(0.1 * truth, 0.03))
        solved.append((truth / 1.5 <= nats) & (nats <= 1.5 * truth))
        print(
            f"{name:24} true {truth:.3f}  "
            f"{'  '.join(f'{m} {v:.3f}' for m, v in zip(methods, nats, strict=True))}  by {chosen.method}"
        )
    for method, near, right in zip(methods, np.sum(within, axis=0), np.sum(solved, axis=0), strict=True):
        print(f"{method}: {near} of 40 within 10% or 0.03 nats, and {right} within a factor of 1.5")
    print(f"median {np.median(seconds):.2f} core-seconds, most {max(seconds):.2f}")


def heavy(rng, n, d):
    return rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) / np.abs(rng.normal(size=(n, 1)))


def nulls():
    rng = np.random.default_rng(0)
    for n in (1000, 10_000):
        for d in (1, 3, 10, 50):
            found = [
                mutual_information(draw(), draw())
                for draw in (partial(rng.normal, size=(n, d)), partial(heavy, rng, n, d))
                for _ in range(3)
            ]
            print(f"{d} + {d} independent columns of {n:,} rows: at most {max(found):.4f} bits")
    labels = rng.integers(0, 10, 10_000)
    x = 4 * rng.normal(size=(10, 20))[labels] + rng.normal(size=(10_000, 20))
    found = [mutual_information(x, own) for own in (labels, rng.permutation(100)[labels], labels.astype(str))]
    print(f"ten classes in 20 columns, numbered in three ways: {np.round(found, 4)} bits of {np.log2(10):.4f}")


def curved(z):
    """Two effects of one cause, which no line explains."""
    s = z.sum(axis=1) / np.sqrt(z.shape[1])
    return np.sin(2 * s) + z[:, 0] ** 2 / 2, 2 * np.abs(s) + np.tanh(2 * z[:, -1])


def causal(kind, rng, n, d, link=0.0):
    """x, y, the conditions, and the bits that x and y share given those. `link` correlates their own noises."""
    e, f, z = rng.normal(size=n), rng.normal(size=n), rng.normal(size=(n, d))
    if kind == "collider":
        return e, f, (e + f)[:, None] + z, -np.log2(1 - (d / (d + 1)) ** 2) / 2
    if kind == "chain":
        z += e[:, None]
        return e, z.sum(axis=1) + link * np.sqrt(1 + d) * e + np.sqrt(1 - link**2) * f, z, -np.log2(1 - link**2) / 2
    a, b = curved(z) if kind == "curved cause" else (z.sum(axis=1),) * 2
    return a + e / 2, b + (link * e + np.sqrt(1 - link**2) * f) / 2, z, -np.log2(1 - link**2) / 2


def conditional():
    for kind, link in [
        *((own, link) for own in ("chain", "cause", "curved cause") for link in (0, 0.6)),
        ("collider", 0),
    ]:
        for d in (1, 5):
            cases = [causal(kind, np.random.default_rng(seed), 10_000, d, link) for seed in range(3)]
            seconds, found = timed(lambda cases=cases: [mutual_information(*own[:3]) for own in cases])
            print(f"{kind}, {d} condition(s): {np.round(found, 3)} bits of {cases[0][3]:.3f}, in {seconds / 3:.1f} s")


def slow(values, rho=0.9):
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], values, axis=0)[100:]


def subjects(rng, count, size, spread=2):
    """Two unrelated columns, in which each subject has a level of its own."""
    return np.repeat(spread * rng.normal(size=(count, 2)), size, axis=0) + rng.normal(size=(count * size, 2))


NULLS = {
    "independent rows": lambda rng, n: rng.normal(size=(2, n)),
    "independent heavy-tailed groups": lambda rng, n: (heavy(rng, n, 3), heavy(rng, n, 2)),
    "AR(0.9)": lambda rng, n: slow(rng.normal(size=(n + 100, 2))).T,
    "AR(0.9) with an AR(0.9) cause": lambda rng, n: (
        (slow(rng.normal(size=(n + 100, 3))) @ [[1, 0, 0], [0, 1, 0], [1, 1, 1]]).T
    ),
    "a random walk as the cause": lambda rng, n: (*((z := rng.normal(size=n).cumsum()) + rng.normal(size=(2, n))), z),
    "a curved cause": lambda rng, n: causal("curved cause", rng, n, 1)[:3],
    "five curved causes": lambda rng, n: causal("curved cause", rng, n, 5)[:3],
    "slow series under noise": lambda rng, n: np.hsplit(
        slow(rng.normal(size=(n + 100, 10)), 0.98) + 2 * rng.normal(size=(n, 10)), 2
    ),
    "runs of 10 rows": lambda rng, n: rng.normal(size=(2, n // 10)).repeat(10, axis=1) + rng.normal(size=(2, n)) / 2,
    "100 sites": lambda rng, n: (*(rng.normal(size=100)[z := rng.integers(0, 100, n)] + rng.normal(size=(2, n))), z),
    "30 causes of 100 rows": lambda rng, n: causal("cause", rng, 100, 30)[:3],
    "two thresholds of one cause": lambda rng, n: (*((z := rng.normal(size=n)) + rng.normal(size=(2, n)) / 10 > 0), z),
    "20 subjects of 10 rows": lambda rng, n: subjects(rng, 20, 10).T,
    "one cause determines both": lambda rng, n: (*curved(z := rng.normal(size=(n, 1))), z),
    "three causes determine both": lambda rng, n: (*curved(z := rng.normal(size=(n, 3))), z),
    "one cause determines two labels": lambda rng, n: ((z := rng.normal(size=n)) > 0, z > 0, z),
    "a cause of both variances": lambda rng, n: (*(rng.normal(size=(2, n)) * np.exp(z := rng.normal(size=n))), z),
}


def null_tests(source, n, count, **options):
    """Return the tests of so many draws. The rare draw that is refused as too slow is left out."""
    found = []
    for seed in range(count):
        with suppress(InputError):
            found.append(independence_test(*source(np.random.default_rng(seed), n), **options))
    return found


def validity(count=200):
    cases = [(name, source, None) for name, source in NULLS.items()]
    cases.append(("20 subjects, stated", NULLS["20 subjects of 10 rows"], np.arange(200) // 10))
    cases.append(("8 trials of AR(0.9), stated", NULLS["AR(0.9)"], np.arange(1000) // 125))
    for name, source, groups in cases:
        found = null_tests(source, 1000, count, groups=groups, permutations=199)
        rejected, bits = np.mean([test.p_value < 0.05 for test in found]), np.mean([test.bits for test in found])
        print(f"{name}: {rejected:.1%} of {len(found)} rejected, with a mean of {bits:.4f} bits")


def correlated(rng, n, rho=0.5):
    return rng.normal(size=(n, 2)) @ [[1, rho], [0, np.sqrt(1 - rho**2)]]


def coverage(count=200):
    sources = {
        f"Gaussian, ρ = {rho}": (lambda rng, n, rho=rho: correlated(rng, n, rho).T, -np.log(1 - rho**2) / 2)
        for rho in (0, 0.1, 0.5, 0.95)
    }
    sources["AR(0.9), ρ = 0.5"] = lambda rng, n: slow(correlated(rng, n + 100)).T, -np.log(0.75) / 2
    for d, nu in ((1, 3), (1, 5), (2, 3)):
        sources[f"Student, {d} + {d}, ν = {nu}"] = (
            partial(beyond_normal.student, d, nu),
            beyond_normal.student_nats(d, nu),
        )
    sources["Gaussian, 3 + 3"] = beyond_normal.tasks()["dense 3"]
    for name, (source, nats) in sources.items():
        found = np.array(
            [
                independence_test(*source(np.random.default_rng(seed), 1000), permutations=19).interval
                for seed in range(count)
            ]
        )
        print(f"{name}: covered {np.mean((found[:, 0] <= nats / LN2) & (nats / LN2 <= found[:, 1])):.1%} of the time")


def features(d, n=100_000):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) + rng.normal(size=(n, 1)) * rng.random(d), rng


def matrix():
    from ennemi import pairwise_mi

    x, _ = features(64)
    pairwise_information(x[:1000, :3])
    ours, found = timed(partial(pairwise_information, x))
    theirs, some = timed(partial(pairwise_mi, x[:, :12]))
    theirs *= 64 * 63 / (12 * 11)  # its time is that of its pairs
    print(f"64 columns: {ours:.1f} s, ennemi {theirs:.0f} s, {theirs / ours:.0f} times as fast")
    print(f"they differ by at most {np.nanmax(np.abs(some / LN2 - found.values[:12, :12])):.4f} bits")


def screening():
    from sklearn.feature_selection import mutual_info_classif

    x, rng = features(256)
    x += rng.normal(size=(10, 256))[labels := rng.integers(0, 10, len(x))] * rng.random(256)
    pairwise_information(x[:1000, :3], labels[:1000])
    ours, found = timed(partial(pairwise_information, x, labels))
    theirs, nats = timed(partial(mutual_info_classif, x, labels, random_state=0, n_jobs=-1))
    print(f"256 columns: {ours:.1f} s, scikit-learn {theirs:.0f} s, {theirs / ours:.0f} times as fast")
    print(f"they differ by at most {np.abs(nats / LN2 - found[0]).max():.4f} bits")


def test(count=12):
    from tigramite.independence_tests.cmiknn import CMIknn

    peer = CMIknn(sig_samples=500, workers=1, seed=0)
    for d in (1, 5):
        results = []
        for seed in range(-1, count):
            x, y, z, _ = causal("curved cause", np.random.default_rng(seed + 1), 500, d, 0.2)
            ours, found = timed(partial(independence_test, x, y, z, permutations=500))
            theirs, (_, p_value) = timed(partial(peer.run_test_raw, x[:, None], y[:, None], z))
            results.append([ours, theirs, found.p_value < 0.05, p_value < 0.05])
        ours, theirs, power, their_power = np.mean(results[1:], axis=0)
        print(
            f"{d} condition(s): {ours:.2f} s with a power of {power:.0%}; CMIknn {theirs:.1f} s with "
            f"{their_power:.0%}; {theirs / ours:.0f} times as fast"
        )


def coupled(rng, n, coupling, delay):
    """Return a Gaussian autoregression, and another that it drives after a delay."""
    source = signal.lfilter([1], [1, -0.8], rng.normal(size=n + 200))
    target = signal.lfilter([1], [1, -0.5], coupling * np.roll(source, delay) + rng.normal(size=n + 200))
    return source[200:], target[200:]


def coupled_bits(coupling, true_delay, history, delay):
    """Return their transfer entropy in closed form, from the covariance of the present and the past of both."""
    lags = max(true_delay, delay + history) + 1
    step, noise = linalg.block_diag(*[np.eye(lags, k=-1)] * 2), np.zeros((2 * lags, 2 * lags))
    step[0, 0], step[lags, lags], step[lags, true_delay - 1], noise[0, 0], noise[lags, lags] = 0.8, 0.5, coupling, 1, 1
    covariance = linalg.solve_discrete_lyapunov(step, noise)

    def variance_left(known):
        return 1 / np.linalg.inv(covariance[np.ix_([lags, *known], [lags, *known])])[0, 0]

    own_past = list(range(lags + 1, lags + 1 + history))
    return np.log2(variance_left(own_past) / variance_left([*own_past, *range(delay, delay + history)])) / 2


def transfer(n=100_000):
    errors = []
    for coupling, history, seed in product((0, 0.1, 0.3, 1), (1, 2), range(3)):
        source, target = coupled(np.random.default_rng(seed), n, coupling, 3)
        found = [transfer_entropy(source, target, history=history, delay=delay) for delay in range(1, 6)]
        truth = [coupled_bits(coupling, 3, history, delay) for delay in range(1, 6)]
        errors += list(np.subtract(found, truth))
        if history == 1 and seed == 0:
            print(f"coupling {coupling}, delays 1 to 5: {np.round(found, 3)} bits of {np.round(truth, 3)}")
    errors = np.abs(errors)
    print(f"{np.sum(errors < 0.01)} of {len(errors)} within 0.01 bits; the largest error is {errors.max():.4f}")


def eeg():
    from infomeasure import transfer_entropy as peer

    x = np.fromfile(harness.data() / "eeg/eeglab_data.fdt", "<f4").reshape(-1, 32).astype(float)
    pairwise_transfer_entropy(x[:2000, :2])
    ours, found = timed(partial(pairwise_transfer_entropy, x))
    single, _ = timed(lambda: [transfer_entropy(x[:, at], x[:, at + 9]) for at in range(5)])
    theirs, _ = timed(lambda: [peer(x[:, at], x[:, at + 9], approach="ksg", k=5, base=2) for at in range(5)])
    print(f"992 directed pairs: {ours:.0f} s, from {found.min(axis=None):.3f} to {found.max(axis=None):.3f} bits")
    print(f"one pair: {single / 5:.3f} s, infomeasure {theirs / 5:.2f} s, {theirs / single:.1f} times as fast")


CASES = {"tasks": tasks, "disguised": partial(tasks, True)}
CASES |= {
    case.__name__: case for case in (nulls, conditional, validity, coverage, matrix, screening, test, transfer, eeg)
}

if __name__ == "__main__":
    with threadpool_limits(1):
        harness.main(CASES)
