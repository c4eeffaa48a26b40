"""The 40 tasks of Czyż et al., "Beyond Normal" (NeurIPS 2023), written from their definitions."""

from functools import partial

import numpy as np
from scipy import special, stats


def normal(covariance, rng, n):
    return np.hsplit(rng.multivariate_normal(np.zeros(len(covariance)), covariance, n, method="cholesky"), 2)


def normal_nats(covariance):
    d = len(covariance) // 2
    return np.linalg.slogdet(covariance[:d, :d])[1] - np.linalg.slogdet(covariance)[1] / 2


def student(d, nu, rng, n):
    return np.hsplit(rng.normal(size=(n, 2 * d)) / np.sqrt(rng.chisquare(nu, (n, 1)) / nu), 2)


def student_nats(d, nu):
    def part(k):
        return special.gammaln(k / 2) - k / 2 * special.digamma(k / 2)

    return part(nu) + part(nu + 2 * d) - 2 * part(nu + d)


def additive(width, rng, n):
    x = rng.random((n, 1))
    return x, x + rng.uniform(-width, width, (n, 1))


def each(function):
    return lambda x, y: (function(x), function(y))


def bimodal(x, y):
    grid = np.linspace(-9, 13, 20_001)
    first = 0.3 * stats.norm.cdf(grid) + 0.7 * stats.norm.cdf(grid, 5)
    second = 0.5 * stats.norm.cdf(grid, -1) + 0.5 * stats.norm.cdf(grid, 3)
    return np.interp(special.ndtr(x), first, grid), np.interp(special.ndtr(y), second, grid)


def wiggly(x, y):
    return (
        x + 0.4 * np.sin(x) + 0.2 * np.sin(1.7 * x + 1) + 0.03 * np.sin(3.3 * x - 2.5),
        y - 0.4 * np.sin(0.4 * y) + 0.17 * np.sin(1.3 * y + 3.5) + 0.02 * np.sin(4.3 * y - 2.5),
    )


def rolled(x, y):
    t = 1.5 * np.pi * (1 + 2 * x)
    return np.hstack([t * np.cos(t), t * np.sin(t)]) / 21, y


def spiral(x, y):
    def turned(values, first):
        plane = (values[:, first] + 1j * values[:, first + 1]) * np.exp(1j * np.mean(values**2, axis=1))
        return np.column_stack([values[:, :first], plane.real, plane.imag, values[:, first + 2 :]])

    return turned(x, 0), turned(y, 1)


def mapped(source, maps, rng, n):
    x, y = source(rng, n)
    for own in maps:
        x, y = own(x, y)
    return x, y


def tasks():
    """By name: what draws x and y from a generator and a number of rows, and their information in nats."""
    found, cdf, half_cube = {}, each(special.ndtr), each(lambda values: values * np.sqrt(np.abs(values)))

    def add(name, source, nats, **variants):
        for variant, maps in {"": [], **variants}.items():
            found[f"{name} {variant.replace('_', ' ')}".strip()] = partial(mapped, source, maps), nats

    pair = np.array([[1, 0.75], [0.75, 1]])
    maps = {"cdf": [cdf], "half_cube": [half_cube], "bimodal": [bimodal], "wiggly": [wiggly], "rolled": [cdf, rolled]}
    add("pair", partial(normal, pair), normal_nats(pair), **maps)
    add("additive 0.1", partial(additive, 0.1), 0.1 - np.log(0.2))
    add("additive 0.75", partial(additive, 0.75), 1 / 3)
    for d in (2, 3, 5, 25, 50):
        dense = (np.eye(2 * d) + 1) / 2
        add(f"dense {d}", partial(normal, dense), normal_nats(dense))
    maps = {"cdf": [cdf], "half_cube": [half_cube], "spiral": [spiral], "spiral_of_cdf": [cdf, spiral]}
    for d in (2, 3, 5, 25):
        sparse = np.eye(2 * d)
        sparse[[0, 1, d, d + 1], [d, d + 1, 0, 1]] = 0.8
        add(f"sparse {d}", partial(normal, sparse), normal_nats(sparse), **(maps if d > 2 else {}))
    for at, (d, nu) in enumerate([(1, 1), (2, 1), (2, 2), (3, 2), (3, 3), (5, 2), (5, 3)]):
        maps = {"asinh": [each(np.arcsinh)]} if at in (0, 1, 3, 5) else {}
        add(f"student {d}, {nu}", partial(student, d, nu), student_nats(d, nu), **maps)
    return found
