"""Whole runs, arrays in memory and small jobs, as users call them. Needs RGDASK_DATA, and the git history.

python benchmarks/doors.py [pairs] [arrays] [lazy] [measuring] [features] [apply]
python benchmarks/doors.py [studies] [small] [items] [groups] [sweep] [one-more] [one-more-default]

Arrays have one thread on either side, and runs two workers. "0.1" and "0.2" are the releases, from their commits.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import dask.array as da
import harness
import numpy as np
import peers
import speed
import zarr
from harness import data, run, timed
from PIL import Image
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import rgdask

RELEASES = {"0.1": "cd7c47c", "0.2": "437b07d"}
SHAPES = [(1_000_000, 16, "f8"), (500_000, 64, "f4"), (100_000, 768, "f4"), (5000, 8, "f8"), (200_000, 150, "f8")]
_SCRATCH = tempfile.TemporaryDirectory()
_COMPILED = set()
PCA_AND_RG = {"patches": {"sizes": [3]}, "pairs": None, "methods": ["pca", "rg"]}


@cache
def released(version):
    """Return the environment in which `rgdask` is that release."""
    archive = subprocess.check_output(["git", "archive", RELEASES[version], "rgdask"], cwd=Path(__file__).parents[1])
    (folder := Path(_SCRATCH.name, version)).mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}


def table(n, d, dtype):
    """Heavy-tailed, with correlations whose eigenvalues span a factor of 100."""
    rng = np.random.default_rng(d)
    mixing = np.linalg.qr(rng.normal(size=(d, d)))[0] * np.geomspace(1, 10, d)
    return rng.standard_normal((n, d), dtype) * rng.lognormal(0, 0.4, (n, 1)).astype(dtype) @ mixing.T.astype(dtype)


def pairs():
    for label, x in speed.million_pairs().items():
        ours, bits = timed(partial(rgdask.multi_information, x, series=False), 5)
        by_default, _ = timed(partial(rgdask.multi_information, x), 3)
        theirs, their_bits = timed(partial(peers.tuned_ckdtree, x), 2)
        print(
            f"{label}: {by_default:.3f} s, {theirs / by_default:.1f} times the cKDTree ({ours:.3f} s if "
            f"told that it is no series); {bits:.3f} and {their_bits:.3f} bits"
        )


def arrays():
    for shape in SHAPES:
        x, estimators = (
            table(*shape),
            [PCA(whiten=True, svd_solver="covariance_eigh"), rgdask.Whitening(), rgdask.RadialGaussianization()],
        )
        theirs, *ours = (timed(lambda own=own, x=x: own.fit(x).transform(x), 4)[0] for own in estimators)
        print(
            f"{shape}: scikit-learn {theirs:.3f} s; Whitening takes {ours[0] / theirs:.2f} times that, RG "
            f"{ours[1] / theirs:.2f}"
        )


def lazy():
    for shape in SHAPES[:3]:
        x = table(*shape)
        chunked = da.from_array(x, (len(x) // 8, -1), name=False).persist()
        for estimator in (rgdask.Whitening(), rgdask.RadialGaussianization()):
            whole, parted = (timed(partial(estimator.fit, own), 4)[0] for own in (x, chunked))
            print(
                f"{shape}, {type(estimator).__name__}: {whole:.3f} s; {whole / parted:.2f} times as fast "
                "on two of Dask's threads"
            )


_MEASURING = """
import sys, time, numpy as np, rgdask
x = np.load(sys.argv[1])
fitted = (rgdask.IterativeGaussianization(10) if sys.argv[2] == "rbig" else rgdask.RadialGaussianization()).fit(x)
call = fitted.transform if sys.argv[2] == "rbig" else lambda x: rgdask.delta_i(fitted, x)
call(x[:5000])
began = time.perf_counter()
found = call(x)
print(time.perf_counter() - began, getattr(fitted, "n_layers_", found))
"""


def measuring():
    def seconds(what, environment):
        command = [sys.executable, "-c", _MEASURING, f"{_SCRATCH.name}/x.npy", what]
        return map(
            float, subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"} | environment).split()
        )

    sources = np.random.default_rng(0).laplace(size=(500_000, 49))
    for what, x in [
        *(("delta_i", table(*own)) for own in SHAPES[:3]),
        ("rbig", table(500_000, 49, "f8") + 9 * sources**3 @ table(49, 49, "f8")),
    ]:
        np.save(f"{_SCRATCH.name}/x.npy", x)
        (ours, found), (theirs, before) = seconds(what, {}), seconds(what, released("0.1"))
        print(
            f"{what} of {x.shape}: {ours:.2f} s, {theirs / ours:.1f} times as fast as 0.1; {found:.4f} and {before:.4f}"
        )


def features():
    """Every estimator and measure, on a small and a large table, in memory and as a Dask array."""
    names = (
        "Whitening RadialGaussianization ICA LpRadialFactorization DivisiveNormalization "
        "IterativeGaussianization RadialMixture"
    )
    calls = {name: lambda x, name=name: np.asarray(getattr(rgdask, name)().fit_transform(x)) for name in names.split()}
    calls |= {own.__name__: own for own in (rgdask.multi_information, rgdask.pairwise_information)}
    calls |= {
        own.__name__: lambda x, own=own: own(x[:, :3], x[:, 3:6])
        for own in (rgdask.mutual_information, rgdask.independence_test)
    }
    tables = [table(2000, 6, "f8"), table(300_000, 12, "f4")]
    print("seconds for 2,000 × 6 and 300,000 × 12, each in memory and lazy")
    for name, call in calls.items():
        call(tables[0])
        print(
            f"{name:26}",
            *(
                f"{timed(partial(call, own))[0]:7.3f}"
                for x in tables
                for own in (x, da.from_array(x, (len(x) // 4, -1)))
            ),
        )


def race(label, source, kind, repeats=1, **settings):
    with tempfile.TemporaryDirectory() as folder:
        runs = []
        for name, environment in (("ours", {}), ("released", released("0.2"))):
            compile_kernels(folder, name, kind, environment)
            each = (run(folder, f"{name}{at}", source, kind, None, environment, **settings) for at in range(repeats))
            runs.append(min(each, key=lambda one: one.seconds))
    ours, theirs = (one.seconds for one in runs)
    print(f"{label}: {ours:.1f} s, {theirs / ours:.2f} times as fast as 0.2 ({theirs:.1f} s)")
    print(runs[0].printed.splitlines()[0], runs[0], runs[0].stages.to_dataset().to_pandas().round(1), sep="\n")


def compile_kernels(folder, name, kind, environment):
    """Run a little of everything once, so that no timed run waits for numba."""
    if (name, kind) not in _COMPILED:
        _COMPILED.add((name, kind))
        settings = {"corpus": {"limit": 1}, "pairs": None if kind == "vectors" else {"lags": [1]}}
        run(folder, f"{name}-compiling", "sample", kind, None, environment, **settings)


def studies():
    race("eight van Hateren images", data() / "vanhateren", "images")
    race("ten sounds", data() / "sounds", "sounds")


def small():
    np.save(f"{_SCRATCH.name}/small.npy", table(5000, 4, "f8"))
    race("5,000 × 4 vectors", f"{_SCRATCH.name}/small.npy", "vectors", repeats=3)


def thumbnails(count, groups):
    """Return a folder of 32×32 crops, in so many subfolders."""
    rng, image = np.random.default_rng(0), np.fromfile(max(data().glob("vanhateren/*.iml")), ">u2").reshape(1024, 1536)
    folder = Path(_SCRATCH.name, f"{count}-in-{groups}")
    for index, (row, column) in enumerate(rng.integers(4, 990, (count, 2))):
        (path := folder / f"{index % groups}/{index}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[row : row + 32, column : column + 32].astype("u2")).save(path, compress_level=1)
    return folder


def items():
    race("100,000 images of 32×32, pca and rg at 3×3", thumbnails(100_000, 10), "images", **PCA_AND_RG)


def groups():
    race("2,000 groups of two such images", thumbnails(4000, 2000), "images", fit="group", **PCA_AND_RG)


def sweep():
    points = {"seed": [0, 1, 2], "filter.edge": [0.25, 0.5, 0.75, 1.0]}
    race("a sweep of 12 points on eight such images", thumbnails(8, 2), "images", sweep=points, **PCA_AND_RG)


def one_more_default():
    with tempfile.TemporaryDirectory() as folder:
        for name, environment in (("ours", {}), ("released", released("0.2"))):
            compile_kernels(folder, name, "images", environment)
            few, more = (
                run(folder, f"{name}{count}", data() / "vanhateren", "images", 2, environment, corpus={"limit": count})
                for count in (2, 8)
            )
            print(f"{name}: a van Hateren image adds {(more.core_seconds - few.core_seconds) / 6:.2f} core-seconds")


def one_more():
    settings = {"corpus": {"crop": 1024}, "patches": {"sizes": [15]}, "pairs": None, "methods": ["pca", "rg"]}
    paths = sorted(data().glob("vanhateren/*.iml"))
    batch, matrix, output = (np.ones(own, "f4") for own in ((225, 1168), (225, 225), (225, 1168)))
    product = timed(lambda: [np.matmul(matrix, batch, out=output) for _ in range(1010**2 // 1168)], 3)[0]
    for fit in ("global", "item"):
        with tempfile.TemporaryDirectory() as folder:
            seconds = []
            for count in (4, 8):
                Path(folder, str(count)).mkdir()
                for path in paths[:count]:
                    shutil.copy(path, f"{folder}/{count}")
                seconds.append(run(folder, f"n{count}", f"{folder}/{count}", workers=1, fit=fit, **settings).seconds)
            more = (seconds[1] - seconds[0]) / 4
            print(f"fit: {fit}: an image adds {more:.2f} s, {more / product:.1f} times a product ({product:.2f} s)")


def apply():
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", table(2_000_000, 64, "f4"))
        cases = {
            "images": (data() / "vanhateren", {"patches": {"sizes": [7], "samples": 50_000}}),
            "vectors": (f"{folder}/x.npy", {}),
        }
        for kind, (source, settings) in cases.items():
            run(folder, kind, source, kind, pairs=None, methods=["rg"], **settings)
            ours, applied = timed(
                partial(
                    rgdask.apply_model,
                    f"{folder}/{kind}.zarr",
                    f"{folder}/y.zarr",
                    stride=2 if kind == "images" else 1,
                    overwrite=True,
                    quiet=True,
                ),
                2,
            )
            held = {
                name: (zarr.open_array(f"{folder}/y.zarr/{name}"), own.values)
                for name, own in applied.variables.items()
            }

            def write(held=held):
                for name, (like, values) in held.items():
                    layout = {
                        "shape": like.shape,
                        "chunks": like.chunks,
                        "dtype": like.dtype,
                        "compressors": like.compressors,
                    }
                    zarr.create_array(f"{folder}/plain/{name}", overwrite=True, **layout)[:] = values

            theirs = timed(write, 2)[0]
            print(
                f"{applied['vectors'].shape} from {kind}: {ours:.1f} s, {ours / theirs:.2f} times what "
                f"writing them takes ({theirs:.1f} s)"
            )


if __name__ == "__main__":
    cases = (
        pairs,
        arrays,
        lazy,
        measuring,
        features,
        studies,
        small,
        items,
        groups,
        sweep,
        one_more,
        one_more_default,
        apply,
    )
    with threadpool_limits(1):
        harness.main({case.__name__.replace("_", "-"): case for case in cases})
