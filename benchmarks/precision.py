"""How far `samples: auto` is from `samples: all`, item by item. Needs RGDASK_DATA.

python benchmarks/precision.py [van-hateren] [photos] [jpegs] [sounds] [sparse-sounds] [textures] [tones]
"""

from functools import partial

import harness
import numpy as np

import rgdask

RATE = 44_100


def differences(corpus, patches, pairs, **settings):
    """Return by variable the differences between the two studies, and the share of the vectors that `auto` took."""
    auto, exact = (
        rgdask.run_study(
            {
                "corpus": corpus,
                "patches": patches and patches | samples,
                "pairs": pairs and pairs | samples,
                **settings,
            },
            quiet=True,
        )
        for samples in ({"samples": "auto"}, {"samples": "all"})
    )
    found = {}
    for group, measure in (("patches", "delta_i"), ("pairs", "mi")):
        for name in (measure, f"{measure}_own", f"{measure}_pooled") if group in auto.children else ():
            if name in auto[group]:
                assert (auto[group][name].isnull() == exact[group][name].isnull()).all()
                gaps = (auto[group][name] - exact[group][name]).values
                found[name] = (
                    gaps[np.isfinite(gaps)],
                    float(auto[group]["n_vectors"].sum() / auto[group]["n_usable"].sum()),
                )
    return found


def report(corpus, patches, pairs, **settings):
    for name, (gaps, share) in differences(corpus, patches, pairs, **settings).items():
        rms, most = np.sqrt(np.mean(gaps**2)), np.abs(gaps).max()
        print(f"{name:15} {len(gaps):4} estimates: rms {rms:.4f}, largest {most:.4f}; {share:.0%} of the vectors")


def images(folder, **corpus):
    report({"kind": "images", "source": harness.data() / folder, **corpus}, {"sizes": [3, 7, 15]}, {"neighbors": 3})


def sounds(folder):
    report({"kind": "sounds", "source": harness.data() / folder}, {"sizes": [2, 3]}, {"neighbors": 3})


def periodic_textures(side=900):
    rng = np.random.default_rng(0)
    tiles = [np.tile(rng.uniform(50, 200, (period, period)), (side // period + 1,) * 2) for period in (6, 16, 29)]
    return [tile[:side, :side] + noise * rng.normal(size=(side, side)) for tile in tiles for noise in (1, 6)]


def tones_and_clicks(seconds=12):
    rng, time = np.random.default_rng(0), np.arange(seconds * RATE) / RATE
    tone, noise = np.sin(2 * np.pi * 3190.6 * time), rng.normal(size=len(time))
    clicks = rng.random(len(time)) < 1e-4
    return [tone + 0.01 * noise, tone + 0.1 * noise, tone * (time < 0.7) + 0.01 * noise, clicks + 1e-4 * noise]


def textures():
    report({"kind": "images", "source": periodic_textures()}, {"sizes": [3, 7, 15]}, {"lags": [1, 8]})


def tones():
    report({"kind": "sounds", "source": tones_and_clicks(), "rate": RATE}, {"sizes": [2]}, {"lags": [4, 32, 75]})


if __name__ == "__main__":
    harness.main(
        {
            "van-hateren": partial(images, "vanhateren"),
            "photos": partial(images, "photos"),
            "jpegs": partial(images, "bsds300/test", limit=10),
            "sounds": partial(sounds, "sounds"),
            "sparse-sounds": partial(sounds, "sounds-silent"),
            "textures": textures,
            "tones": tones,
        }
    )
