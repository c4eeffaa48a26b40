"""Whole runs on large corpora, with two workers. Needs RGDASK_DATA, and 8 GB in the temporary folder.

python benchmarks/scale.py [growth] [many-images] [large-image] [long-sound]

`growth` draws docs/figures/scaling.svg.
"""

import shutil
import tempfile
from pathlib import Path

import harness
import numpy as np
import soundfile
import tifffile
from harness import data, run
from matplotlib.figure import Figure
from PIL import Image

LIGHT = {"patches": {"sizes": [3], "samples": 20_000}, "pairs": None, "methods": ["pca", "rg"]}
IMAGE_BYTES = 1024 * 1536 * 4


def photographs():
    return [np.fromfile(path, ">u2").reshape(1024, 1536) for path in sorted(data().glob("vanhateren/*.iml"))]


def growth():
    originals, counts, runs = sorted(data().glob("vanhateren/*.iml")), (8, 64, 640), []
    with tempfile.TemporaryDirectory() as folder:
        for count in counts:
            Path(folder, str(count)).mkdir()
            for index in range(count):
                shutil.copy(
                    originals[index % len(originals)], f"{folder}/{count}/{index}.iml"
                )  # links would count once
            runs.append(run(folder, f"n{count}", f"{folder}/{count}", cluster={"memory_limit": "500MB"}, **LIGHT))
            print(f"{count} images, {count * IMAGE_BYTES / 1e9:.2f} times the workers' 1 GB: {runs[-1]}")
    ratios = [getattr(runs[2], name) / getattr(runs[1], name) for name in ("seconds", "worker_bytes", "client_bytes")]
    print(
        "ten times the corpus: {:.1f} times the time, {:.2f} the workers' memory, {:.2f} the client's".format(*ratios)
    )

    figure, sizes = Figure(figsize=(7.2, 2.8), layout="constrained"), np.array(counts) * IMAGE_BYTES / 1e9
    time, memory = figure.subplots(1, 2)
    time.loglog(sizes, [one.seconds for one in runs], "o-", color="black")
    memory.semilogx(sizes, [one.worker_bytes / 1e6 for one in runs], "o-", color="#D55E00", label="largest worker")
    memory.semilogx(
        sizes, [one.client_bytes / 1e6 for one in runs], "s-", color="#0072B2", label="client and scheduler"
    )
    time.set(xlabel="corpus (GB as float32)", ylabel="whole run (s)")
    memory.set(xlabel="corpus (GB as float32)", ylabel="peak memory (MB)", ylim=(0, 600))
    memory.legend(frameon=False, loc="lower right")
    figure.savefig(Path(__file__).parents[1] / "docs/figures/scaling.svg", metadata={"Date": None})


def many_images():
    rng, images = np.random.default_rng(0), photographs()
    with tempfile.TemporaryDirectory() as folder:
        for group in range(100):
            Path(folder, f"in/{group}").mkdir(parents=True)
        for index, (row, column) in enumerate(rng.integers(4, 990, (100_000, 2))):
            crop = images[index % len(images)][row : row + 32, column : column + 32].astype("u2")
            Image.fromarray(crop).save(f"{folder}/in/{index % 100}/{index}.png", compress_level=1)
        print(f"100,000 files of 32×32: {run(folder, 'out', f'{folder}/in', **LIGHT)}")
        print(f"its report: {Path(folder, 'out.html').stat().st_size / 1e6:.1f} MB")


def large_image():
    squares = [image[:, 256:1280].astype("u2") for image in photographs()]
    with tempfile.TemporaryDirectory() as folder:
        mosaic = np.block([[squares[(3 * row + column) % len(squares)] for column in range(16)] for row in range(16)])
        tifffile.imwrite(f"{folder}/large.tif", mosaic)
        settings = {"patches": {"sizes": [3, 7, 15], "samples": 1_000_000}, "pairs": None}
        print(f"one image of 16,384²: {run(folder, 'out', f'{folder}/large.tif', **settings)}")


def long_sound():
    clips = [soundfile.read(path, always_2d=True)[0].mean(axis=1) for path in sorted(data().glob("sounds/*.wav"))]
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        with soundfile.SoundFile(f"{folder}/hour.wav", "w", 44_100, 1) as file:
            while (left := 3600 * 44_100 - file.frames) > 0:
                clip = clips[rng.integers(len(clips))][:left]
                file.write(rng.uniform(0.3, 0.9) * clip + 1e-4 * rng.normal(size=len(clip)))  # no exact repeats
        print(f"one hour of sound, all defaults: {run(folder, 'out', f'{folder}/hour.wav', 'sounds')}")


if __name__ == "__main__":
    harness.main({case.__name__.replace("_", "-"): case for case in (growth, many_images, large_image, long_sound)})
