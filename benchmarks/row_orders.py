"""How often sorted rows are taken for dependent ones, and a series or subjects for independent rows.

python benchmarks/row_orders.py [TRIALS [FIRST_SEED]]
"""

import sys
from functools import partial

import numpy as np
from scipy import ndimage, signal
from sklearn import datasets

from rgdask.information.columns import columns_of
from rgdask.information.memory import describe_rows


def classes(rng, count, size, d, spread=1):
    return rng.normal(size=(count * size, d)) + spread * np.repeat(rng.normal(size=(count, d)), size, axis=0)


def uneven_classes(rng, count, n, d):
    """Of unequal sizes and scatters, with correlated columns."""
    labels = np.sort(rng.choice(count, n, p=rng.dirichlet(np.full(count, 2))))
    scatter = rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) / np.sqrt(d) * rng.lognormal(0, 0.4, (count, d))[labels]
    return scatter + 2 * rng.normal(size=(count, d))[labels]


def followers(rng, n, noise, bent=False, key=True):
    values = np.sort(rng.normal(size=n))
    rows = np.column_stack([np.sin(4 * values), values**2] if bent else [values, -values])
    rows += noise * rng.normal(size=rows.shape)
    return np.column_stack([values, rows]) if key else rows


def shipped(rng, name, dither=0):
    rows, target = getattr(datasets, f"load_{name}")(return_X_y=True)
    return rows[np.argsort(target, kind="stable")] + dither * rng.random(rows.shape)


def autoregression(rng, n, d, pole, noise=0, nu=1000):
    rows = signal.lfilter([1], [1, -pole], rng.standard_t(nu, (n + 1000, d)), axis=0)[1000:]
    return rows * np.sqrt(1 - pole**2) + noise * rng.normal(size=(n, d))


def smoothed(rng, n, d, width, noise=0):
    rows = ndimage.gaussian_filter1d(rng.normal(size=(n + 8 * width, d)), width, axis=0)[4 * width : -4 * width]
    return rows / rows.std() + noise * rng.normal(size=(n, d))


ORDERED = {
    "10 classes of 100, d = 16": partial(classes, count=10, size=100, d=16),
    "10 classes of 30, d = 8": partial(classes, count=10, size=30, d=8),
    "3 classes of 50, d = 2": partial(classes, count=3, size=50, d=2, spread=2),
    "8 uneven classes, d = 8": partial(uneven_classes, count=8, n=2000, d=8),
    "5 classes of 20,000, d = 3": partial(classes, count=5, size=20_000, d=3),
    "sorted, noise 0.01": partial(followers, n=2000, noise=0.01),
    "sorted, noise 0.01, no key": partial(followers, n=2000, noise=0.01, key=False),
    "sorted, noise 0.3, no key": partial(followers, n=20_000, noise=0.3, key=False),
    "sorted, bent, noise 0.1": partial(followers, n=2000, noise=0.1, bent=True),
    "sorted, bent, noise 0.01": partial(followers, n=2000, noise=0.01, bent=True),
    "digits, dithered": partial(shipped, name="digits", dither=1),
    "iris": partial(shipped, name="iris"),
    "wine": partial(shipped, name="wine"),
}
DEPENDENT = {
    "30 subjects of 30, d = 8": partial(classes, count=30, size=30, d=8),
    "200 subjects of 10, d = 32": partial(classes, count=200, size=10, d=32),
    "400 subjects of 4, d = 8": partial(classes, count=400, size=4, d=8, spread=2),
    "20 subjects of 10, d = 2": partial(classes, count=20, size=10, d=2, spread=2),
    "AR(0.99), 2,000 × 8": partial(autoregression, n=2000, d=8, pole=0.99),
    "AR(0.99) + 0.3, 2,000 × 2": partial(autoregression, n=2000, d=2, pole=0.99, noise=0.3),
    "AR(0.99) + 0.3, 2,000 × 8": partial(autoregression, n=2000, d=8, pole=0.99, noise=0.3),
    "AR(0.99) + 1, 2,000 × 2": partial(autoregression, n=2000, d=2, pole=0.99, noise=1),
    "AR(0.99) + 0.3, 300 × 2": partial(autoregression, n=300, d=2, pole=0.99, noise=0.3),
    "AR(0.99) + 0.3, 300 × 8": partial(autoregression, n=300, d=8, pole=0.99, noise=0.3),
    "AR(0.9) + 0.5, 200 × 3": partial(autoregression, n=200, d=3, pole=0.9, noise=0.5),
    "AR(0.5), 1,000 × 4": partial(autoregression, n=1000, d=4, pole=0.5),
    "AR(0.999) + 0.3, 50,000 × 2": partial(autoregression, n=50_000, d=2, pole=0.999, noise=0.3),
    "AR(0.99), t(3) steps, 2,000 × 2": partial(autoregression, n=2000, d=2, pole=0.99, noise=0.3, nu=3),
    "random walk, 1,000 × 2": lambda rng: rng.normal(size=(1000, 2)).cumsum(axis=0),
    "smoothed + 0.3, 2,000 × 2": partial(smoothed, n=2000, d=2, width=50, noise=0.3),
    "few swings, 2,000 × 2": partial(smoothed, n=2000, d=2, width=200),
    "time and AR(0.99) + 0.3": lambda rng: np.column_stack([np.arange(2000), autoregression(rng, 2000, 2, 0.99, 0.3)]),
    "time and smoothed": lambda rng: np.column_stack([np.arange(2000), smoothed(rng, 2000, 2, 50)]),
}


def described(rows, series="auto"):
    return describe_rows([[column] for column in columns_of(np.ascontiguousarray(rows.T))], series)


def main(trials=20, first_seed=0):
    for cases, are_dependent in ((ORDERED, False), (DEPENDENT, True)):
        total = 0
        for name, source in cases.items():
            samples = (source(np.random.default_rng(first_seed + seed)) for seed in range(trials))
            wrong = sum(described(rows).are_dependent != are_dependent for rows in samples)
            total += wrong
            print(f"{name:34}{wrong:3} of {trials}")
        print(f"{'dependent' if are_dependent else 'sorted'} rows mistaken: {total} of {trials * len(cases)}\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
