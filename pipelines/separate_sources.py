"""Mix three recordings, separate them again without knowing the mixture, and write WAV files of both."""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import soundfile
import soxr

import rgdask

parser = ArgumentParser(description=__doc__)
parser.add_argument("recordings", nargs=3)
parser.add_argument("--out", default="results/separation", type=Path, help="a folder for what this writes")
parser.add_argument("--algorithm", default="fastica", choices=["fastica", "infomax", "jade"])
arguments = parser.parse_args()
out = arguments.out / arguments.algorithm
out.mkdir(parents=True, exist_ok=True)

sounds = [soundfile.read(path, always_2d=True) for path in arguments.recordings]
rate = max(own_rate for _, own_rate in sounds)
sounds = [soxr.resample(samples.mean(axis=1), own_rate, rate) for samples, own_rate in sounds]
sources = np.column_stack([sound[: min(map(len, sounds))] for sound in sounds])
mixture = sources / sources.std(axis=0) @ np.array([[1.0, 0.6, 0.4], [0.5, 1.0, 0.7], [0.3, 0.6, 1.0]])
soundfile.write(out / "mixture.wav", 0.9 * mixture / np.abs(mixture).max(), rate, "FLOAT")

# The same as `rgdask run` with this config, and then `rgdask apply fit.zarr sources.zarr --method ica`.
config = {
    "corpus": {"kind": "vectors", "source": out / "mixture.wav"},
    "methods": ["pca", "ica"],
    "ica": {"algorithm": arguments.algorithm},
    "output": out / "fit.zarr",
}
rgdask.run_study(config, overwrite=True)
separated = rgdask.apply_model(out / "fit.zarr", out / "sources.zarr", method="ica", overwrite=True)["vectors"].values

for index, signal in enumerate(separated.T):
    soundfile.write(out / f"source-{index}.wav", 0.9 * signal / np.abs(signal).max(), rate)
    matches = np.abs(np.corrcoef(signal, sources.T)[0, 1:])
    print(f"{out}/source-{index}.wav is {arguments.recordings[matches.argmax()]}: correlation {matches.max():.4f}")
