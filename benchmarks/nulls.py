"""How often a study's finding claims what is not there. `surrogates` needs RGDASK_DATA.

python benchmarks/nulls.py [groups] [surrogates]
"""

import harness
import numpy as np
import pandas as pd
from scipy import ndimage

import rgdask
from rgdask.report.findings import headline

SIDE, FRAMES, CLIPS_IN_A_GROUP = 40, 3, 5
CLAIM = "Groups differ in the dependence"


def clip(rng, contrast, dependence):
    """Return frames that are nearly one texture. `dependence` is how far its variance changes from place to place."""
    field = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), 3, mode="wrap")
    texture = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), 0.6) * np.exp(dependence * field / field.std())
    return contrast * (texture + 0.02 * rng.normal(size=(FRAMES, SIDE, SIDE)))


def claims_a_difference(seed, fit, dependences=(0.5, 0.5)):
    """Run a whole study of two groups of clips, of which the second has four times the contrast."""
    rng = np.random.default_rng(seed)
    groups = np.repeat([0, 1], CLIPS_IN_A_GROUP)
    corpus = {
        "kind": "images",
        "source": [clip(rng, (0.05, 0.2)[group], dependences[group]) for group in groups],
        "dims": ["frame", "y", "x"],
        "metadata": pd.DataFrame({"file": range(len(groups)), "group": np.array(["faint", "strong"])[groups]}),
        "log": False,
    }
    config = {"corpus": corpus, "patches": {"sizes": [2, 3]}, "pairs": None, "methods": ["pca", "rg"], "fit": fit}
    return CLAIM in headline(rgdask.run_study(config, quiet=True))


def groups():
    for fit, first_seed in (("global", 1000), ("group", 2000)):
        false = sum(claims_a_difference(first_seed + number, fit) for number in range(100))
        found = sum(claims_a_difference(first_seed + number, fit, (0.3, 0.7)) for number in range(20))
        print(f"fit: {fit}. Claimed in {false} of 100 null studies, and in {found} of 20 with a planted difference")


def gains_of_a_surrogate(corpus, methods, **experiments):
    """Return each method's largest mean gain, over the sizes or the lags, with every item fitted alone."""
    config = {"corpus": corpus | {"surrogate": "phases"}, "methods": methods, "fit": "item", **experiments}
    result = rgdask.run_study(config, quiet=True)
    return {
        name: summary["gain"].sel(group="(all)").to_series().groupby("transform").max().dropna().drop("pca")
        for name, summary in result["summary"].children.items()
    }


def surrogates():
    methods = ["pca", "zca", "ica", "rg", "ica+rg", "lp", "dn", "rbig"]
    for kind, folder, experiments in (
        ("images", "vanhateren", {"patches": {"sizes": [3, 7], "samples": 200_000}, "pairs": {"lags": [1, 8]}}),
        ("images", "photos", {"patches": {"sizes": [3, 7], "samples": 200_000}, "pairs": {"lags": [1, 8]}}),
        ("sounds", "sounds", {"patches": {"sizes": [2, 3]}, "pairs": {"lags": [4, 32, 147]}}),
    ):
        corpus = {"kind": kind, "source": harness.data() / folder}
        for name, gains in gains_of_a_surrogate(corpus, methods, **experiments).items():
            print(f"{folder}, {name}:", ", ".join(f"{method} {gain:+.4f}" for method, gain in gains.items()))


if __name__ == "__main__":
    harness.main({"groups": groups, "surrogates": surrogates})
