"""The mixture on the field's benchmark for image patches, and ICA on EEG. Needs RGDASK_DATA, with bsds300/ and eeg/.

python benchmarks/mixtures.py [minute] [ten-minutes] [half-hour] [scikit-learn] [images] [workers] [eeg] [ica-patches]

A patch is 8×8 of Pillow's grey, as (pixel + U(0, 1)) / 256, less its mean and its last pixel. Settings follow from
the time allowed, and nothing was chosen on the test images. Each fit has one core.
"""

import tempfile
import time
from functools import partial

import harness
import numpy as np
from harness import data, run, timed
from PIL import Image
from scipy import stats
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import rgdask
from rgdask.information.entropy import spacing_entropy


def patches(paths, count, seed):
    rng, x = np.random.default_rng(seed), np.empty((count, 63), np.float32)
    for path, part in zip(paths, np.array_split(x, len(paths)), strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(np.asarray(Image.open(path).convert("L")), (8, 8))
        pixels = windows[tuple(rng.integers(0, side, len(part)) for side in windows.shape[:2])].reshape(-1, 64)
        pixels = (pixels + rng.random(pixels.shape, np.float32)) / 256
        part[:] = (pixels - pixels.mean(axis=1, keepdims=True))[:, :-1]
    return x


def bsds300(training):
    train, test = (
        patches(sorted(data().glob(f"bsds300/{name}/*.jpg")), count, seed)
        for seed, (name, count) in enumerate([("train", training), ("test", 250_000)])
    )
    return (
        train,
        test,
        stats.multivariate_normal(train.mean(axis=0), np.cov(train[:: -(-training // 10**6)].T)).logpdf(test).mean(),
    )


def gain(training, **settings):
    train, test, gaussian = bsds300(training)
    rgdask.RadialMixture(8, tie=True, max_iter=2).fit(train[::200])  # compiling is not training
    began = time.process_time()
    seconds, model = timed(partial(rgdask.RadialMixture(**settings).fit, train))
    used = time.process_time() - began
    score = model.score(test)
    print(
        f"{settings}: {score:.2f} nats, {score - gaussian:.2f} over a Gaussian, in {seconds:.0f} s "
        f"({used:.0f} core-seconds)"
    )


def scikit_learn():
    train, test, _ = bsds300(200_000)
    began = time.process_time()
    theirs = GaussianMixture(64, random_state=0).fit(train.astype(float))
    seconds, target = time.process_time() - began, theirs.score(test.astype(float))
    print(f"GaussianMixture(64) on 200,000 patches: {target:.2f} nats in {seconds:.0f} core-seconds")
    for steps in (2, 4, 8, 16, 32):
        began = time.process_time()
        model = rgdask.RadialMixture(64, max_iter=steps).fit(train)
        ours, score = time.process_time() - began, model.score(test)
        print(
            f"ours, {steps} minibatches: {score:.2f} nats in {ours:.1f} core-seconds, {seconds / ours:.0f} "
            "times as fast"
        )
        if score >= target:
            break


def images():
    methods = ["pca", "ica", "rg", "ica+rg", "lp", "dn", "rbig", "mixture"]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"patches": {"sizes": 7, "samples": 200_000}, "pairs": None, "methods": methods}
        result = run(folder, "out", data() / "vanhateren", corpus={"test": 0.5}, **settings)
        patches = result.result["patches"].to_dataset()
        print(
            result, patches["log_likelihood"][patches["held_out"].values, 0].to_pandas().round(3).to_string(), sep="\n"
        )


def workers():
    settings = {
        "patches": {"sizes": 7},
        "pairs": None,
        "methods": {"method": "mixture", "n_components": 256, "max_iter": 20},
    }
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            run(folder, f"n{count}", data() / "vanhateren", workers=count, corpus={"crop": 512}, **settings)
            for count in (1, 2)
        ]
        one, two = (
            float(own.result["run"]["seconds"].values[own.result["run"]["stage"].values == "training"][0])
            for own in runs
        )
        print(
            f"training takes {one:.0f} s with one worker and {two:.0f} s with two: {one / two:.2f} times "
            f"as fast. {runs[1]}"
        )


def eeg():
    x = np.fromfile(data() / "eeg/eeglab_data.fdt", "<f4").reshape(-1, 32).astype(float)

    def removed(matrix):
        before, after = (spacing_entropy(np.ascontiguousarray(own), 30).sum() for own in (x.T, matrix @ x.T))
        return (before - after + np.linalg.slogdet(matrix)[1]) / np.log(2)

    print(f"AMICA's own output: {removed(np.load(data() / 'eeg/amica_unmixing.npy')):.3f} bits")
    for algorithm in ("fastica", "infomax", "adaptive"):
        seconds, ica = timed(partial(rgdask.ICA(algorithm).fit, x), 2)
        print(f"{algorithm}: {removed(ica.components_):.3f} bits in {seconds:.2f} s")


def ica_patches():
    images = [
        np.fromfile(path, ">u2").reshape(1024, 1536)[256:768, 512:1024]
        for path in sorted(data().glob("vanhateren/*.iml"))
    ]
    train, test = (
        rgdask.patchify(rgdask.bandpass(np.array(own)), 7, stride=3).values for own in (images[::2], images[1::2])
    )
    for algorithm in ("fastica", "adaptive"):
        print(
            f"{algorithm} removes {rgdask.delta_i(rgdask.ICA(algorithm).fit(train), test):.4f} bits from other images"
        )


CASES = {
    "minute": partial(gain, 2_000_000, n_components=256, tie=True, max_iter=80),
    "ten-minutes": partial(gain, 6_000_000, n_components=1024, tie=True),
    "half-hour": partial(gain, 16_000_000, n_components=4096, tie=True, max_samples=2**17),
    **{case.__name__.replace("_", "-"): case for case in (scikit_learn, images, workers, eeg, ica_patches)},
}

if __name__ == "__main__":
    with threadpool_limits(1):
        harness.main(CASES)
