"""Commands killed at seeded random moments, then run again. Each must end with the same bits, and lose nothing.

python benchmarks/kills.py [KILLS]

A moment is drawn evenly over the work itself, from a command's first write to its end. One kill in three comes
right as a finished store is about to take its place. The whole process group gets SIGKILL.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image
from scipy import ndimage

import rgdask

# For each: the command, the store that it writes, and what is there at its start.
CASES = {
    "ingest": (["ingest", "c.yaml"], "out.corpus.zarr", None),
    "run": (["run", "c.yaml"], "out.zarr", None),
    "--overwrite": (["run", "c.yaml", "--overwrite", "--set", "seed=1"], "out.zarr", "run"),
    "apply": (["apply", "out.zarr", "y.zarr", "--stride", "1", "--overwrite"], "y.zarr", "run"),
}


def prepare(folder, rng):
    (folder / "in").mkdir()
    for index in range(6):
        contrast, texture = (ndimage.gaussian_filter(rng.normal(size=(900, 900)), width) for width in (4, 0.8))
        pixels = np.clip(120 + 40 * texture * np.exp(7 * contrast), 1, 255).astype("u1")
        Image.fromarray(pixels).save(folder / f"in/{index}.png")
    return {
        "corpus": {"kind": "images", "source": str(folder / "in")},
        "patches": {"sizes": [3], "samples": 200_000},
        "pairs": None,
        "methods": ["pca", "rg"],
        "output": "out.zarr",
    }


def start(here, command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-m", "rgdask", *command], cwd=here, start_new_session=True, **quiet)


def wait_for(process, here, pattern):
    """Until something matches, or the process ends."""
    while process.poll() is None:
        with suppress(FileNotFoundError):
            if any(here.glob(pattern)):
                return
        time.sleep(0.002)


def complete(here, command):
    """The seconds from the first write to the end."""
    with start(here, command) as process:
        wait_for(process, here, "*.work/parts")
        began, errors = time.perf_counter(), process.communicate()[1]
    assert process.returncode == 0, errors.decode()
    return time.perf_counter() - began


def same(store, other):
    first, second = (xr.open_datatree(path, engine="zarr") for path in (store, other))
    groups = set(first.groups) - {"/run"}
    return set(first.groups) == set(second.groups) and all(
        first[group].to_dataset().equals(second[group].to_dataset()) for group in groups
    )


def lay_out(folder, here, config, before):
    shutil.rmtree(here, ignore_errors=True)
    shutil.copytree(folder / before, here, ignore=shutil.ignore_patterns("*.work")) if before else here.mkdir()
    (here / "c.yaml").write_text(json.dumps(config))


def main(kills=100):
    rng, landed = np.random.default_rng(0), Counter()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        config, here, seconds = prepare(folder, rng), folder / "here", {}
        for name, (command, _, before) in CASES.items():
            lay_out(folder, here, config, before)
            seconds[name] = complete(here, command)
            here.rename(folder / name)
        attempt = 0
        while landed.total() < kills:
            name = list(CASES)[landed.total() % len(CASES)]
            command, store, before = CASES[name]
            lay_out(folder, here, config, before)
            publishing = (attempt := attempt + 1) % 3 == 0
            with start(here, command) as process:
                wait_for(process, here, f"{store}.work/draft*/zarr.json" if publishing else "*.work/parts")
                time.sleep(rng.uniform(0, 0.25 if publishing else seconds[name]))
                if process.poll() is not None:
                    continue  # too late: it does not count
                os.killpg(process.pid, signal.SIGKILL)
            landed[name] += 1
            if before:
                rgdask.open_result(here / "out.zarr")
                assert any(same(here / "out.zarr", folder / state / "out.zarr") for state in (before, name))
            was_there = (here / store).exists()
            complete(here, command)
            assert same(here / store, folder / name / store), name
            assert not [*(here / store).rglob("*.partial"), *here.glob("*.rgdask-*")]
            print(f"{landed.total()}: {name}, killed {'with' if was_there else 'without'} a store in place", flush=True)
    print(f"{dict(landed)}: every one resumed to the same bits, and no old result was lost")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
