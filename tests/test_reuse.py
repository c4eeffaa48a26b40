"""Work is done once: item by item, method by method, and across a stop."""

import ast
import importlib
import io
import itertools
import shutil
import sys
import tokenize

import numpy as np
import pytest
import xarray as xr
import zarr
from synthetic import assert_same_numbers, modulated_noise, picture, pictures, record, save

import rgdask
from rgdask import InputError
from rgdask.config import load_config
from rgdask.corpus import ingest
from rgdask.measures import DeltaI, PairInformation
from rgdask.methods.ica import ICA
from rgdask.runtime import keys
from rgdask.runtime.jobs import Job
from rgdask.runtime.keys import key_of


@pytest.fixture
def calls(monkeypatch):
    """Notes the arguments of each call of a method from now on."""

    def watch(owner, name):
        seen, original = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: (seen.append(arguments), original(*arguments))[1])
        return seen

    return watch


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr("rgdask.pipeline.tiles.TILE_VALUES", 15_000)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 10_000)


def decoded(calls):
    return sorted({entry.file for _, entry, _ in calls})


@pytest.mark.parametrize("fit", ["item", "global"])
def test_new_files_are_ingested_alone_and_own_fits_are_kept(fit, study, calls, tmp_path):
    folder = pictures(tmp_path / "in", 6, rows=48, columns=48)
    study(folder, f"fit={fit}")
    save(folder / "2b.png", picture(9, 40, 56))
    save(folder / "4.png", picture(8, 48, 48))
    (folder / "0.png").unlink()
    decoding, estimating = calls(ingest._Share, "_decoded"), calls(DeltaI, "estimate")
    result = study(folder, f"fit={fit}", overwrite=True)
    assert decoded(decoding) == ["2b.png", "4.png"]
    assert len(estimating) == (2 if fit == "item" else 2 + 6 + 1)
    assert result["run"].attrs["estimates_kept"] == 4 * 2
    assert_same_numbers(result, study(folder, f"fit={fit}", name="fresh"))
    assert xr.open_zarr(tmp_path / "out.corpus.zarr").equals(xr.open_zarr(tmp_path / "fresh.corpus.zarr"))


def test_the_run_says_what_it_kept(in_this_process, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("rgdask.study.run.write_report", lambda *_: None)
    config = {
        "corpus": {"kind": "sounds", "source": tmp_path / "in"},
        "pairs": {"lags": 4},
        "output": tmp_path / "o.zarr",
    }
    for seed in range(3):
        record(tmp_path / f"in/{seed}.wav", modulated_noise(seed, 1), subtype=["PCM_16", "PCM_24", "DOUBLE"][seed])
        result = rgdask.run_study(config, overwrite=True)
    printed = capsys.readouterr().err
    assert "Kept 2 item(s) of the corpus, and ingested 1." in printed
    assert "8 of 12 estimates, and all those of 2 of 3 items" in printed
    assert_same_numbers(result, rgdask.run_study(config | {"output": tmp_path / "fresh.zarr"}, quiet=True))


@pytest.mark.parametrize("fit", ["item", "global"])
@pytest.mark.slow
def test_a_new_method_or_lag_costs_only_itself(fit, study, calls, small_tiles, tmp_path):
    save(tmp_path / "in/tiled.png", picture(5, 400, 60))
    options = pictures(tmp_path / "in", 2, rows=60, columns=60), f"fit={fit}"
    study(*options, "methods=[pca,ica]", "pairs.lags=1")
    searches, patches, pairs = calls(ICA, "update"), calls(DeltaI, "estimate"), calls(PairInformation, "estimate")
    study(*options, "methods=[pca,ica,lp]", "pairs.lags=1", overwrite=True)
    assert (searches, {len(models) for _, _, models, _ in patches + pairs}) == ([], {1})
    patches.clear()
    result = study(*options, "methods=[lp,pca,ica]", "pairs.lags=[1,3]", overwrite=True)
    assert (len(searches), patches) == (3 if fit == "item" else 1, [])
    assert_same_numbers(result, study(*options, "methods=[lp,pca,ica]", "pairs.lags=[1,3]", name="fresh"))


@pytest.mark.parametrize("fit", ["item", "global"])
@pytest.mark.slow
def test_a_run_that_is_stopped_again_and_again_goes_on_to_the_same_bits(fit, study, small_tiles, tmp_path, monkeypatch):
    save(tmp_path / "in/1b.png", picture(5, 400, 60))
    options = pictures(tmp_path / "in", 4, rows=70, columns=70), f"fit={fit}", "pairs.lags=1"
    expected, run, done = study(*options, name="fresh"), Job.__call__, []

    def stopping(job):
        if len(done) % 8 == 7 and done[-1]:
            done.append(None)
            raise KeyboardInterrupt
        done.append(job.stage)
        return run(job)

    monkeypatch.setattr(Job, "__call__", stopping)
    for attempt in itertools.count():
        assert attempt < 40, "it does not get on"
        try:
            result = study(*options)
            break
        except KeyboardInterrupt:
            pass
    assert attempt > 2
    assert_same_numbers(result, expected)
    assert len(list(filter(None, done))) <= expected["run"]["tasks"].sum() + 2 * attempt


IMAGES = {
    "corpus.missing": 120,
    "corpus.surrogate": "phases",
    "corpus.limit": 1,
    "corpus.flat": "keep",
    "corpus.normalize": "rms",
    "corpus.crop": 60,
    "corpus.log": "false",
    "corpus.floor": 0.9,
    "filter.kind": "none",
    "filter.band": "[0.3,0.9]",
    "filter.edge": 0.5,
    "patches.sizes": 2,
    "patches.samples": 2500,
    "patches.measures": "'outsiders:Kurtosis'",
    "pairs.lags": 2,
    "pairs.samples": 2000,
    "pairs.neighbors": 5,
    "pairs.measures": "'outsiders:Kurtosis'",
    "methods": "{method: ica, random_state: 4}",
    "ica.algorithm": "jade",
    "ica.contrast": "kurtosis",
    "ica.deflation": "true",
    "ica.samples": 2000,
    "seed": 1,
}

IN_COLOUR = {
    "corpus.linear": "true",
    "corpus.unit": "other",
    "corpus.channels": "each",
    "corpus.columns": "[2, 0]",
    "corpus.metadata": "b.csv",
    "corpus.group_by": "other",
    "corpus.test": 0.5,
    "filter.scales": 2,
    "patches.bands": "together",
    "pairs.direction": "column",
    "pairs.across": "true",
}


def test_the_settings_that_are_changed_below_are_all_there_are():
    config = load_config({"corpus": {"kind": "images", "source": "a"}, "output": "b"})
    sections = {name: dict(own) for name, own in config if name in ("corpus", "filter", "patches", "pairs", "ica")}
    sections["corpus"] |= dict(config.corpus.kind)
    paths = {f"{name}.{key}" for name, own in sections.items() for key in own} | dict(config).keys() - sections.keys()
    where = {
        "corpus.kind",
        "corpus.source",
        "corpus.variable",
        "corpus.dims",
        "corpus.store",
        "corpus.unreadable",
        "cluster",
        "output",
    }
    of_whole_studies = {"fit", "model", "sweep", "points", "ica.passes"}
    assert paths - where - of_whole_studies == (IMAGES.keys() | IN_COLOUR.keys()) - {"filter.kind", "filter.scales"}


@pytest.fixture(scope="module")
def two_pictures(tmp_path_factory):
    folder = pictures(tmp_path_factory.mktemp("two"), 1, rows=64, columns=64)
    save(folder / "barred.png", np.pad(picture(1, 56, 64), [(8, 0), (0, 0)], constant_values=9))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("key", IN_COLOUR)
def test_nor_does_changing_a_setting_of_bands_or_groups(key, study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for at in range(4):
        save(tmp_path / f"in/{at}.png", np.dstack([picture(3 * at + own, 64, 64) for own in range(3)]))
    (tmp_path / "a.csv").write_text("file,one,other\n0,x,x\n1,x,y\n2,y,x\n3,y,y")
    (tmp_path / "b.csv").write_text("file,one\n0,x\n1,y\n2,y\n3,x")
    corpus = "corpus={kind: images, source: in, channels: together, metadata: a.csv, group_by: one}"
    options = "in", corpus, "filter={kind: steerable, scales: 1, orientations: 1}", "pairs.lags=1", "fit=group"
    study(*options)
    change = f"{key}={IN_COLOUR[key]}"
    assert_same_numbers(study(*options, change, overwrite=True), study(*options, change, name="fresh"))


@pytest.mark.parametrize(
    ("key", "fit"),
    [
        pytest.param(key, fit, marks=[pytest.mark.slow] * (at % 4 > 1))
        for at, (key, fit) in enumerate(zip(IMAGES, itertools.cycle(["global", "item"])))
    ],
)
def test_changing_any_one_setting_never_gives_a_stale_result(key, fit, study, two_pictures):
    options = two_pictures, "methods=ica", "pairs.lags=1", f"fit={fit}"
    before, after = study(*options), study(*options, f"{key}={IMAGES[key]}", overwrite=True)
    assert not (after["patches"].equals(before["patches"]) and after["pairs"].equals(before["pairs"]))
    assert_same_numbers(after, study(*options, f"{key}={IMAGES[key]}", name="fresh"))


@pytest.mark.parametrize("change", ["corpus.rate=32000", "corpus.segment=0.6", "filter.frequency=2000"])
def test_nor_does_changing_a_setting_of_sounds(change, listen, tmp_path):
    options = record(tmp_path / "a.wav", modulated_noise(seconds=1)), "pairs.lags=4"
    listen(*options)
    assert_same_numbers(listen(*options, change, overwrite=True), listen(*options, change, name="fresh"))


METHOD = """
import numpy as np, rgdask, {helper}
from outsiders import Shuffle
TURN = {turn}
def order(d):
    return np.roll(np.arange(d), TURN + {helper}.MORE + {more})
class Mine(rgdask.Method):
    def start(self, frame):
        return frame.model(Shuffle(order(len(frame.mean))))
"""


def test_a_users_edited_method_is_never_taken_for_the_old_one(study, tmp_path, monkeypatch, rng):
    np.save(tmp_path / "x.npy", rng.normal(size=(1000, 5)))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def order_with(turn, more, in_helper, **options):
        (tmp_path / "edited.py").write_text(METHOD.format(helper="its_helper", turn=turn, more=more))
        (tmp_path / "its_helper.py").write_text(f"MORE = {in_helper}")
        for module in ("edited", "its_helper"):
            monkeypatch.delitem(sys.modules, module, raising=False)
        importlib.invalidate_caches()
        result = study(tmp_path / "x.npy", "methods='edited:Mine'", kind="vectors", **options)
        return rgdask.load_model(result, "Mine").model_.steps[-1].order.argmin()

    assert order_with(0, 0, 0) == order_with(0, 0, 0) == 0
    with pytest.raises(InputError, match="--overwrite"):
        order_with(1, 0, 0)
    assert [order_with(*edit, overwrite=True) for edit in ((1, 0, 0), (1, 1, 0), (1, 1, 1))] == [1, 2, 3]


def test_keys_cover_the_numerical_libraries_and_not_the_report(tmp_path, monkeypatch):
    shutil.copytree(keys._PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(keys, "_PACKAGE", tmp_path / "copy")
    version = keys.code_version.__wrapped__
    (tmp_path / "copy/report/plots.py").write_text("")
    assert version() == keys.code_version()
    with monkeypatch.context() as patch:
        patch.setattr(
            keys.metadata, "version", lambda name, real=keys.metadata.version: real(name) + "1" * (name == "scipy")
        )
        assert version() != keys.code_version()
    (tmp_path / "copy/methods/radial.py").write_text("")
    assert version() != keys.code_version()
    assert len({key_of(value) for value in (1, 1.0, "1", [1], np.ones(1), np.ones(1, "f4"), np.ones((1, 1)))}) == 7


def test_keys_outlast_changes_to_docstrings_and_comments(tmp_path, monkeypatch):
    shutil.copytree(keys._PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(keys, "_PACKAGE", tmp_path / "copy")
    path = tmp_path / "copy/methods/radial.py"
    path.write_text("# A comment.\n\n" + path.read_text().replace('    """', '    """Reworded.\n\n    ', 1))
    assert keys.code_version.__wrapped__() == keys.code_version()


def test_only_prose_is_left_out_of_the_keys():
    def tokens(source):
        return [token.string for token in tokenize.generate_tokens(io.StringIO(source).readline) if is_code(token)]

    def is_code(token):
        is_docstring = token.type == tokenize.STRING and token.line.lstrip().startswith(('"""', 'r"""'))
        return token.string.strip() and token.type != tokenize.COMMENT and not is_docstring

    for path in keys._PACKAGE.rglob("*.py"):
        source = path.read_text()
        assert tokens(keys.without_prose(source) + "\n") == tokens(source), path
        # Every string that is taken for a docstring is a statement of its own, and so computes nothing.
        statements = {node.lineno for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Expr)}
        docstrings = keys._DOCSTRING.finditer(text := f"\n{source}")
        assert {text.count("\n", 0, found.start()) + 1 for found in docstrings} <= statements


def test_limit_ingests_only_what_it_draws_and_studies_can_share_the_store(study, calls, tmp_path):
    folder, store = pictures(tmp_path / "in", 12, rows=40, columns=40), f"corpus.store={tmp_path}/c.zarr"
    decoding = calls(ingest._Share, "_decoded")
    first = study(folder, store, "corpus.limit=3")
    assert decoded(decoding) == first["patches"]["item"].values.tolist()
    held = rgdask.open_corpus(tmp_path / "c.zarr")
    other = study(folder, store, "corpus.limit=3", "seed=5", name="other")
    assert len(decoding) == len({*first["patches"]["item"].values, *other["patches"]["item"].values}) > 3
    for name in held["item"].values:  # a reader of the smaller store is not disturbed
        np.testing.assert_array_equal(rgdask.get_item(held, name), picture(int(name[:-4]), 40, 40))
    assert_same_numbers(study(folder, store, name="all"), study(folder, name="fresh"))
    assert_same_numbers(study(tmp_path / "c.zarr", "corpus.limit=3", name="from store"), first)
    applied = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", quiet=True)
    assert set(applied["item"].values) == set(first["patches"]["item"].values)


def test_a_drawn_file_that_cannot_be_decoded_has_another_drawn(study, tmp_path):
    folder = pictures(tmp_path / "in", 6, rows=40, columns=40)
    drawn = study(folder, "corpus.limit=2", name="whole")["patches"]["item"].values[0]
    (folder / drawn).write_bytes((folder / drawn).read_bytes()[:300])
    result = study(folder, "corpus.limit=2", "corpus.unreadable=skip")
    assert (result["patches"].sizes["item"], result["skipped"]["file"].item()) == (2, drawn)


def test_a_moved_result_finds_its_corpus(study, tmp_path):
    study(pictures(tmp_path / "in"), f"corpus.store={tmp_path}/old/stores/c.zarr", name="old/results/out")
    expected = rgdask.apply_model(tmp_path / "old/results/out.zarr", tmp_path / "a.zarr", quiet=True)
    shutil.rmtree(tmp_path / "in")
    result = (tmp_path / "old").rename(tmp_path / "new") / "results/out.zarr"
    assert rgdask.apply_model(result, tmp_path / "b.zarr", quiet=True).equals(expected)
    store = (tmp_path / "new/stores/c.zarr").rename(tmp_path / "elsewhere.zarr")
    assert rgdask.apply_model(result, tmp_path / "c.zarr", overrides=[f"corpus.store={store}"], quiet=True).equals(
        expected
    )


def test_every_items_fit_is_kept_in_regions_and_applied(study, tmp_path, monkeypatch, rng):
    x = rng.normal(size=(70, 400, 3)) * rng.lognormal(size=(70, 1, 3))
    x[:30, :, 2], x[50] = x[:30, :, 0], 0
    np.save(tmp_path / "x.npy", x)
    whole = study(tmp_path / "x.npy", "fit=item", kind="vectors", name="whole")
    monkeypatch.setattr("rgdask.study.result.MOST_ROWS_PER_REGION", 16)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_ITEMS", 9)
    monkeypatch.setattr("rgdask.results.opening._MOST_LOADED_MODEL_BYTES", 0)
    result = study(tmp_path / "x.npy", "fit=item", kind="vectors")
    assert zarr.open(tmp_path / "out.zarr/patches/delta_i").chunks[0] == 16
    assert result["diagnostics/patches"].sizes["fit"] == 32
    for group in set(whole.groups) - {"/", "/run"}:
        for name, own in whole[group].variables.items():
            np.testing.assert_array_equal(result[group][name], own)
    np.testing.assert_allclose(rgdask.load_model(result, item=69).mean_, x[69].mean(axis=0))
    y = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", method="pca", quiet=True)["vectors"].values
    deviations = np.ones((70, 3))
    deviations[:30, 2] = deviations[50] = np.nan
    np.testing.assert_allclose(y.reshape(x.shape).std(axis=1), deviations, atol=1e-4)


def test_small_work_starts_no_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr("rgdask.study.run.write_report", lambda *_: None)
    monkeypatch.delattr("rgdask.runtime.cluster.connect.on_cluster")
    result = rgdask.run_study(
        {"corpus": {"kind": "vectors", "source": "sample"}, "output": tmp_path / "o.zarr"}, quiet=True
    )
    assert result["patches"]["delta_i"].notnull().all()


@pytest.mark.slow
def test_a_client_gives_the_same_bits_as_this_process(study, small_tiles, tmp_path, request):
    save(tmp_path / "in/1b.png", picture(5, 400, 60))
    options = pictures(tmp_path / "in", 3, rows=70, columns=70), "pairs.lags=1", "methods=[pca,ica,rg]"
    here, client = study(*options, name="here"), request.getfixturevalue("client")
    assert_same_numbers(study(*options), here)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 20
