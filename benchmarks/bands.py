"""Filterbanks beside their peers, and whole runs with them. Needs RGDASK_DATA and the test extra.

python benchmarks/bands.py [filters] [many-bands] [memory]
"""

import tempfile
from functools import partial

import harness
import numpy as np
import pyrtools
from gammatone import filters as slaney
from harness import data, run, timed
from scale import hour_of_sound
from threadpoolctl import threadpool_limits

import rgdask
from rgdask.filters import Gammatone, Steerable

BANK = {"low": 100, "high": 12000, "count": 32}


def filters():
    rng = np.random.default_rng(0)
    for shape in ((200, 300), (1024, 1536)):
        image = rng.normal(size=shape)
        ours = timed(partial(Steerable().apply_bands, image, 0), 3)[0] / 12
        lazy = timed(lambda image=image: rgdask.bandpass(image, filter="steerable", log=False).values, 3)[0] / 12
        # Its pyramid of one scale has four bands of this size, and two residuals that count as bands here.
        theirs = timed(partial(pyrtools.pyramids.SteerablePyramidFreq, image, height=1), 3)[0] / 6
        print(
            f"a band of {shape}: {ours * 1e3:.1f} ms, and {lazy * 1e3:.1f} through bandpass with its masks; pyrtools "
            f"{theirs * 1e3:.1f} ms, {theirs / ours:.1f} and {theirs / lazy:.1f} times as long"
        )
    bank = Gammatone(frequency=BANK)
    coefficients = slaney.make_erb_filters(44_100, np.array(bank.frequency))
    for seconds in (1, 30):
        sound = rng.normal(size=44_100 * seconds)
        ours = timed(partial(bank.apply_bands, sound[:, None], 44_100), 3)[0]
        lazy = timed(lambda sound=sound: rgdask.bandpass(sound, rate=44_100, frequency=BANK).values, 3)[0]
        theirs = timed(partial(slaney.erb_filterbank, sound, coefficients), 3)[0]
        print(
            f"32 channels of {seconds} s: {ours:.3f} s, and {lazy:.3f} through bandpass with its masks; gammatone "
            f"{theirs:.3f} s, {theirs / ours:.1f} and {theirs / lazy:.1f} times as long"
        )


def many_bands():
    """All bands are of one size here, since a coarser one has fewer vectors."""
    image, sound = data() / "vanhateren/imk00152.iml", data() / "sounds/env_ocean.wav"
    pyramids = [{"kind": "steerable", "scales": 1, "orientations": count} for count in (1, 8)]
    banks = [{"frequency": 5000}, {"frequency": {"low": 4000, "high": 8000, "count": 8}}]
    for kind, source, filters, more in (
        ("images", image, pyramids, {"corpus": {"crop": 512}, "patches": {"sizes": [3, 5]}}),
        ("sounds", sound, banks, {}),
    ):
        with tempfile.TemporaryDirectory() as folder:
            settings = {"pairs": {"lags": [1, 4]}, "methods": ["pca", "rg"], **more}
            one, eight = (
                run(folder, f"n{at}", source, kind, 1, filter=own, **settings).core_seconds
                for at, own in enumerate(filters)
            )
            print(
                f"{kind}: one band {one:.1f} core-seconds, eight {eight:.1f}: {eight / one / 8:.2f} times "
                "as much a band"
            )


def memory():
    with tempfile.TemporaryDirectory() as folder:
        filter, source = {"kind": "steerable", "scales": 4}, data() / "vanhateren/imk00152.iml"
        print(f"16 bands of a van Hateren image: {run(folder, 'a', source, filter=filter, pairs={'lags': 1})}")
        source, pairs = hour_of_sound(folder), {"lags": 11}
        print(
            "32 channels of an hour of sound: "
            f"{run(folder, 'b', source, 'sounds', filter={'frequency': BANK}, pairs=pairs)}"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        harness.main({"filters": filters, "many-bands": many_bands, "memory": memory})
