"""rgdask beside its peers, in one run and with one thread each. Needs the `peers` extra and RGDASK_DATA.

python benchmarks/speed.py [pairs] [hard-pairs] [columns] [patches] [ica] [whole] [sample]
"""

import tempfile
import tracemalloc
from functools import partial
from types import SimpleNamespace

import harness
import numpy as np
import peers
import soundfile
from harness import data, timed
from threadpoolctl import threadpool_limits

import rgdask
from rgdask.filters.gammatone import Gammatone
from rgdask.information.entropy import spacing_entropy
from rgdask.measures.delta_i import Histograms
from rgdask.methods.pca import PCA
from rgdask.methods.rg import RG
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.sampling import Population
from rgdask.neighborhoods.vectors import Vectors
from rgdask.pipeline.fitting import Data, fit
from rgdask.runtime.tasks import InMemory

MILLION = 1_000_000


def compare(label, x, rivals):
    ours, bits = timed(lambda: rgdask.multi_information(x, "knn"), 5)
    times = {}
    for rival in rivals:
        rival(x[:1000])
        times[rival.__name__], theirs = timed(partial(rival, x), 2 if rival is peers.tuned_ckdtree else 1)
        assert abs(theirs - bits) < 0.003, (rival.__name__, theirs, bits)
    others = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items())
    print(f"{label}: {min(times.values()) / ours:.1f} times the fastest ({ours:.3f} s; {others})")


def million_pairs():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(MILLION, 2))
    clips = [soundfile.read(path, always_2d=True)[0].mean(axis=1) for path in sorted(data().glob("sounds/*.wav"))]
    response = Gammatone().apply(np.concatenate(clips)[:, None], 44_100)[1000:, 0]
    return {
        "Gaussian": z,
        "curved": np.column_stack([z[:, 0], np.sin(3 * z[:, 0]) + z[:, 1] / 5]),
        "heavy-tailed": z / np.sqrt(rng.chisquare(3, (MILLION, 1))),
        "ρ = 0.999": z @ np.linalg.cholesky([[1, 0.999], [0.999, 1]]).T,
        "gammatone": np.column_stack([response[:MILLION], response[4 : MILLION + 4]]),
    }


def pairs():
    for label, x in million_pairs().items():
        compare(label, x, [peers.tuned_ckdtree, peers.scikit_learn, peers.ennemi, peers.infomeasure])


def hard_pairs():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(MILLION, 2))
    gaussian, _ = timed(lambda: rgdask.multi_information(z), 5)
    for label, x in {
        "ties, a dozen levels": np.round(z),
        "ties, half of each column zero": z * (rng.random(z.shape) < 0.5),
        "two tight clusters": 1e-6 * z + (rng.random((MILLION, 1)) < 0.5),
        "nearly a line": z[:, :1] * [1, 2] + 1e-5 * z,
    }.items():
        print(f"{label}: {timed(partial(rgdask.multi_information, x), 3)[0] / gaussian:.1f} times the Gaussian's time")


def columns():
    for d in (3, 4, 9):
        compare(f"{d} columns", np.random.default_rng(d).normal(size=(100_000, d)), [peers.tuned_ckdtree])


def filtered(path):
    image = np.fromfile(path, ">u2").reshape(1024, 1536).astype(float)
    return rgdask.get_item(rgdask.bandpass(image, crop=1024, flat="keep"), 0).values


def every_patch(image, size):
    patch = Neighborhood.patch(size, size)
    positions = np.flatnonzero(patch.clear_of(np.isnan(image)[None]))
    return Vectors(image[None], patch, positions, Population("", len(positions)))


def fitted(vectors, *methods):
    data, runner = Data([SimpleNamespace(vectors=lambda *_: [vectors])], vectors.neighborhood), InMemory()
    tasks = fit(runner, [(data, method) for method in methods])
    return runner.results([tasks[data, method] for method in methods])


def streamed_pca_and_rg(image, size):
    """The three passes of a study's tasks."""
    vectors = every_patch(image, size)
    models = fitted(vectors, PCA(), RG())
    histograms = Histograms.empty(models)
    histograms.count(vectors, models)
    return histograms.delta_i()


def peak_bytes(call):
    tracemalloc.start()
    seconds, result = timed(call)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, result, peak


def patches():
    image = filtered(min(data().glob("vanhateren/*.iml")))
    ours, removed = timed(lambda: streamed_pca_and_rg(image, 15), 3)
    *_, our_bytes = peak_bytes(lambda: streamed_pca_and_rg(image, 15))
    matrix, vectors = np.ones((225, 225), "f4"), every_patch(image, 15).array(dtype="f4").T.copy()
    product, _ = timed(partial(np.matmul, vectors, matrix, out=np.empty_like(vectors)), 3)
    del vectors
    plain, theirs, their_bytes = peak_bytes(lambda: peers.plain_pca_and_rg(image, 15))
    assert np.abs(removed - theirs).max() < 0.003, (removed, theirs)
    print(f"{ours / product:.1f} times one float32 product ({ours:.2f} s; {product:.2f} s)")
    print(
        f"{plain / ours:.0f} times a plain script ({plain:.0f} s), in {our_bytes >> 20} of its {their_bytes >> 20} MiB"
    )


def ica():
    rng, images = np.random.default_rng(0), [filtered(path) for path in sorted(data().glob("vanhateren/*.iml"))]
    rgdask.ICA().fit(rng.laplace(size=(1000, 2)))
    for size in (7, 15):
        windows = [every_patch(image, size) for image in images]
        x = rng.permutation(np.vstack([w.pick(rng.choice(len(w), 150_000 // len(images))).array().T for w in windows]))
        race(f"{size}×{size}", x[:100_000], x[100_000:])


def race(label, x, held):
    """The peers run, from ZCA as we do, until they are within 0.002 bits of us on held-out patches."""

    def removed(y, rotation=((1,),)):
        log_det = np.linalg.slogdet(rotation)[1] / y.shape[1]
        return (log_det - spacing_entropy(np.ascontiguousarray(y.T)).mean()) / np.log(2)

    ours, fitted = timed(lambda: rgdask.ICA().fit(x))
    goal = removed(fitted.transform(held)) - 0.002
    whitening, zca = timed(lambda: rgdask.Whitening("zca").fit(x))
    z, white_held = zca.transform(x).T.astype("f4", order="C"), zca.transform(held)
    fastest, reports = 15 * ours, []
    for steps in (peers.fastica_steps, peers.picard_steps):
        rotation, seconds = np.eye(len(z), dtype="f4"), whitening
        while (short := removed(white_held @ rotation.T, rotation) < goal) and seconds < fastest:
            more, rotation = timed(partial(steps, z, rotation))
            seconds += more
        fastest = min(fastest, seconds)
        reports.append(f"{steps.__name__.removesuffix('_steps')} {'not there after ' * int(short)}{seconds:.1f} s")
    print(f"{label}: {fastest / ours:.1f} times the faster ({ours:.2f} s; {', '.join(reports)})")


def whole():
    with tempfile.TemporaryDirectory() as folder:
        two, one = (harness.run(folder, f"w{workers}", data() / "vanhateren", workers=workers) for workers in (2, 1))
        assert one.result["patches"].equals(two.result["patches"])
        print(f"{two.seconds / (two.core_seconds / 2):.2f} times its tasks' time over the cores: {two}")
        print(f"two workers are {one.seconds / two.seconds:.2f} times as fast as one ({one.seconds:.1f} s)")
        print(two.result["run"].to_dataset().to_pandas().round(1).to_string())


def sample():
    with tempfile.TemporaryDirectory() as folder:
        for name in ("compiling", "again"):
            print(f"{name}: {harness.run(folder, name, 'sample', environment={'NUMBA_CACHE_DIR': f'{folder}/cache'})}")


if __name__ == "__main__":
    with threadpool_limits(1):
        harness.main(
            {
                case.__name__.replace("_", "-"): case
                for case in (pairs, hard_pairs, columns, patches, ica, whole, sample)
            }
        )
