"""Whole runs on large corpora, with two workers. Needs RGDASK_DATA, and 12 GB in the temporary folder.

python benchmarks/scale.py [growth] [many-images] [large-image] [long-sound] [added-files] [chunks] [wide] [lazy-graph]

`growth` draws docs/figures/scaling.svg.
"""

import shutil
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from unittest.mock import patch

import harness
import numpy as np
import soundfile
import tifffile
import zarr
from harness import data, run
from matplotlib.figure import Figure
from PIL import Image

import rgdask
from rgdask.corpus import zarr_stores
from rgdask.study import session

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
    rng, images, runs = np.random.default_rng(0), [image.astype("u2") for image in photographs()], []
    with tempfile.TemporaryDirectory() as folder:
        for index, (row, column) in enumerate(rng.integers(4, 990, (1_000_000, 2))):
            crop = images[index % len(images)][row : row + 32, column : column + 32]
            (path := Path(folder, f"in/{index % 10}/{index % 1000}/{index}.png")).parent.mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(crop).save(path, compress_level=1)
        for count, source in ((100_000, "in/0"), (1_000_000, "in")):
            runs.append(run(folder, f"n{count}", f"{folder}/{source}", **LIGHT))
            page = Path(folder, f"n{count}.html").stat().st_size
            print(f"{count:,} files of 32×32: {runs[-1]}; a report of {page / 1e6:.1f} MB")
    print(f"ten times the items: {runs[1].seconds / runs[0].seconds:.1f} times the time")


def added_files():
    rng, images = np.random.default_rng(1), photographs()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").mkdir()
        runs = []
        for count in (100, 10):
            for row, column, which in rng.integers(0, 700, (count, 3)):
                crop = images[which % len(images)][row : row + 256, column : column + 256].astype("u2")
                Image.fromarray(crop).save(f"{folder}/in/{row}-{column}-{which}.png")
            runs.append(run(folder, "out", f"{folder}/in", fit="item"))
            print(f"{count} new images of 256², each with its own fit and all defaults: {runs[-1]}")
    print(f"the ten cost {runs[1].seconds / runs[0].seconds:.2f} of the hundred")


def chunks():
    table = np.random.default_rng(0).laplace(size=(1_000_000, 24))
    for shape in (table.shape, (1_000_000, 1), (123_457, 5), (20_000, 24)):
        with tempfile.TemporaryDirectory() as folder:
            zarr.create_array(f"{folder}/a.zarr", data=table, chunks=shape)
            size = sum(path.stat().st_size for path in Path(folder, "a.zarr/c").rglob("*") if path.is_file())
            counted, checked = [], zarr_stores._NoEmptyFiles._checked

            def counting(store, key, content, counted=counted, checked=checked):
                counted.append(len(content or b""))
                return checked(store, key, content)

            config = {"corpus": {"kind": "vectors", "source": f"{folder}/a.zarr"}, "output": f"{folder}/out.zarr"}
            with (
                patch.object(zarr_stores._NoEmptyFiles, "_checked", counting),
                patch.object(session, "SMALL_WORK_SECONDS", np.inf),
            ):
                seconds, _ = harness.timed(partial(rgdask.run_study, config, quiet=True))
            readings = sum(counted) / size
            print(
                f"{size / 1e6:.0f} MB in chunks of {shape}: read {readings:.2f} times in 4 passes, in {seconds:.0f} s"
            )


def wide():
    for d in (1024, 2048):
        with tempfile.TemporaryDirectory() as folder:
            rng, rows = np.random.default_rng(0), 120 * d
            table = np.lib.format.open_memmap(f"{folder}/x.npy", "w+", "f4", (rows, d))
            for part in np.array_split(table, 100):
                part[:] = rng.normal(size=part.shape) * rng.lognormal(0, 0.3, (len(part), 1))
            table.flush()
            print(f"{rows:,} vectors of {d} features, defaults: {run(folder, 'out', f'{folder}/x.npy', 'vectors')}")


def lazy_graph():
    with tempfile.TemporaryDirectory() as folder:
        zarr.create_array(f"{folder}/a.zarr", shape=(4167, 1024, 1536), chunks=(1, 1024, 1536), dtype="u2")

        def build(size):
            return rgdask.patchify(rgdask.bandpass(rgdask.open_corpus(f"{folder}/a.zarr")), size)

        rgdask.patchify  # noqa: B018 (importing is not building)
        for size in (3, 15, 45):
            seconds, x = harness.timed(partial(build, size))
            tracemalloc.start()
            build(size)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"4,167 images, {size}×{size}: {x.data.npartitions:,} chunks in {seconds:.2f} s and {peak / 1e6:.0f} MB"
            )


def large_image():
    squares = [image[:, 256:1280].astype("u2") for image in photographs()]
    with tempfile.TemporaryDirectory() as folder:
        mosaic = np.block([[squares[(3 * row + column) % len(squares)] for column in range(16)] for row in range(16)])
        tifffile.imwrite(f"{folder}/large.tif", mosaic)
        settings = {"patches": {"sizes": [3, 7, 15], "samples": 1_000_000}, "pairs": None}
        print(f"one image of 16,384²: {run(folder, 'out', f'{folder}/large.tif', **settings)}")


def hour_of_sound(folder):
    clips = [soundfile.read(path, always_2d=True)[0].mean(axis=1) for path in sorted(data().glob("sounds/*.wav"))]
    rng = np.random.default_rng(0)
    with soundfile.SoundFile(f"{folder}/hour.wav", "w", 44_100, 1) as file:
        while (left := 3600 * 44_100 - file.frames) > 0:
            clip = clips[rng.integers(len(clips))][:left]
            file.write(rng.uniform(0.3, 0.9) * clip + 1e-4 * rng.normal(size=len(clip)))  # no exact repeats
    return f"{folder}/hour.wav"


def long_sound():
    with tempfile.TemporaryDirectory() as folder:
        print(f"one hour of sound, all defaults: {run(folder, 'out', hour_of_sound(folder), 'sounds')}")


CASES = growth, many_images, large_image, long_sound, added_files, chunks, wide, lazy_graph

if __name__ == "__main__":
    harness.main({case.__name__.replace("_", "-"): case for case in CASES})
