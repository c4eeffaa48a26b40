"""`multi_information` with its defaults beside the published errors of RBIG.

python benchmarks/information.py [TRIALS]

The published figures are table I of Laparra et al., "Information Theory Measures via Multidimensional
Gaussianization" (arXiv 2010.03807): the mean relative error in %, at N = 10,000.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import sources
from threadpoolctl import threadpool_limits

from rgdask import multi_information

DIMENSIONS = (3, 10, 50, 100)
PUBLISHED = {
    "Gaussian": (sources.gaussian, (0.87, 0.97, 1.45, 1.55)),
    "rotated uniform": (sources.rotated_uniform, (1.70, 8.30, 7.70, 7.50)),
    "t, ν = 3": (partial(sources.student_t, nu=3), (7.01, 32.93, 18.18, 12.71)),
    "t, ν = 5": (partial(sources.student_t, nu=5), (26.61, 23.94, 10.10, 7.10)),
    "t, ν = 20": (partial(sources.student_t, nu=20), (88.27, 3.05, 3.07, 1.31)),
}
COPULAS = {
    "Gaussian copula": sources.gaussian_copula,
    "Clayton copula, θ = 0.5": partial(sources.clayton_copula, theta=0.5),
    "Clayton copula, θ = 2": sources.clayton_copula,
    "Clayton copula, θ = 5": partial(sources.clayton_copula, theta=5),
}
WARPS = {
    "arctan": np.arctan,
    "sinh": np.sinh,
    "exp(-x)": lambda x: np.exp(-x),
    "cube": lambda x: x**3,
}


def trial(source, d, seed):
    with threadpool_limits(1):
        rows, truth = source(np.random.default_rng([d, seed]), 10_000, d)
        return multi_information(rows), truth


def change_when_warped(source, seed):
    """In %, for each of `WARPS`, when every standardised column goes through it and their order is reversed."""
    with threadpool_limits(1):
        rows, _ = source(np.random.default_rng([10, seed]), 10_000, 10)
        bits, standard = multi_information(rows), ((rows - rows.mean(axis=0)) / rows.std(axis=0))[:, ::-1]
        return [100 * abs(multi_information(warp(standard)) / bits - 1) for warp in WARPS.values()]


def main(trials=20):
    with ProcessPoolExecutor() as pool:

        def run(source, d):
            return np.array(list(pool.map(partial(trial, source, d), range(trials)))).T

        def error(source, d):
            estimate, truth = run(source, d)
            return 100 * np.mean(np.abs(estimate / truth - 1))

        print(f"mean relative error in %, ours / RBIG, at d = {DIMENSIONS}, over {trials} trials")
        ratios = []
        for name, (source, theirs) in PUBLISHED.items():
            ours = [error(source, d) for d in DIMENSIONS]
            ratios += list(np.divide(ours, theirs))
            print(f"{name:16}", *(f"{a:6.2f} / {b:5.2f}" for a, b in zip(ours, theirs, strict=True)), flush=True)
        print(f"lower in {sum(r < 1 for r in ratios)} of 20 cells, at most half in {sum(r <= 0.5 for r in ratios)}")
        for name, source in COPULAS.items():
            print(f"{name}, warped marginals, d = 10: {error(source, 10):.1f}%", flush=True)
        for d in DIMENSIONS:
            print(f"independent, d = {d}: at most {run(sources.independent, d)[0].max() / d:.4f} bits per component")
        print(f"largest change in % at d = 10 under {', '.join(WARPS)}")
        for name, (source, _) in PUBLISHED.items():
            changes = list(pool.map(partial(change_when_warped, source), range(min(trials, 5))))
            print(f"{name:16}", *(f"{change:5.1f}" for change in np.max(changes, axis=0)), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
