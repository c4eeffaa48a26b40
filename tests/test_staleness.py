"""Work that is stale, damaged or another run's is never trusted."""

import errno
import itertools
import os
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from synthetic import assert_same_numbers, modulated_noise, picture, pictures, record, save

import rgdask
from rgdask import InputError
from rgdask.cli import main
from rgdask.corpus import probing
from rgdask.errors import RunError
from rgdask.storage import stores
from rgdask.storage.reading import _Source
from rgdask.study import sources, stages


def delta_i(result):
    return result["patches"]["delta_i"].values


def once_before(monkeypatch, owner, name, action):
    """Do something in the middle of a run."""
    original = getattr(owner, name)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)


def stop():
    raise KeyboardInterrupt


def test_a_study_whose_corpus_is_replaced_under_it_stops_and_keeps_nothing_wrong(study, tmp_path, monkeypatch):
    ours, store = pictures(tmp_path / "ours"), f"corpus.store={tmp_path}/shared.zarr"
    for seed in range(3):
        save(tmp_path / f"theirs/{seed}.png", picture(10 + seed))
    once_before(monkeypatch, stages, "surveyed", lambda: study(tmp_path / "theirs", store, name="b", overwrite=True))
    with pytest.raises(RunError, match="replaced"):
        study(ours, store)
    lazy = rgdask.open_corpus(tmp_path / "shared.zarr")
    assert_same_numbers(study(ours, store, overwrite=True), study(ours, name="fresh"))
    with pytest.raises(RunError, match="replaced"):
        lazy.compute()


def test_an_array_that_is_written_during_a_study_stops_it(study, tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", picture())
    once_before(monkeypatch, stores, "finish", lambda: np.save(tmp_path / "a.npy", picture(1)))
    with pytest.raises(RunError, match="changed while"):
        study(tmp_path / "a.npy")


def test_two_studies_that_start_together_share_one_ingest(study, tmp_path, monkeypatch):
    folder, both_planned, ingested = pictures(tmp_path / "in"), threading.Barrier(2), sources.Sources.write
    monkeypatch.setattr(sources.Sources, "write", lambda *arguments: (both_planned.wait(30), ingested(*arguments))[1])
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda name: study(folder, f"corpus.store={tmp_path}/shared.zarr", name=name), "ab"))
    assert_same_numbers(*results)
    assert sum("ingest" in result["run"]["stage"] for result in results) == 1


def test_studies_that_took_turns_with_a_store_each_apply_their_own_files(listen, tmp_path):
    store = f"corpus.store={tmp_path}/shared.zarr"
    for seed, name in enumerate("ab"):
        listen(
            record(tmp_path / f"{name}.wav", modulated_noise(seed)), store, "pairs.lags=4", name=name, overwrite=True
        )
    held = (tmp_path / "shared.zarr/zarr.json").read_bytes()
    for name in "abab":
        applied = rgdask.apply_model(tmp_path / f"{name}.zarr", tmp_path / f"y{name}.zarr", lag=4, quiet=True)
        assert applied["item"][0].values == f"{name}.wav"
    listen(tmp_path / "b.wav", store, "pairs.lags=4", "corpus.rate=44100", name="same rate")
    assert (tmp_path / "shared.zarr/zarr.json").read_bytes() == held


@pytest.mark.parametrize("origin", ["applied", "corpus"])
def test_a_store_that_a_user_saved_from_ours_is_the_users(origin, study, tmp_path):
    study(pictures(tmp_path / "in"))
    rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", quiet=True)
    path, name, kind = (
        ("y.zarr", "vectors", "vectors") if origin == "applied" else ("out.corpus.zarr", "samples", "images")
    )
    dataset, results = xr.open_zarr(tmp_path / path).load(), []
    for power in (1, 3):
        with pytest.warns(UserWarning, match="Consolidated"):
            dataset.assign({name: dataset[name] ** power}).drop_encoding().to_zarr(tmp_path / "mine.zarr", mode="w")
        if results:
            with pytest.raises(InputError, match="other source files"):
                study(tmp_path / "mine.zarr", "corpus.normalize=rms", kind=kind, name="b")
        results.append(study(tmp_path / "mine.zarr", "corpus.normalize=rms", kind=kind, name="b", overwrite=True))
    assert not np.array_equal(*map(delta_i, results))
    with pytest.raises(InputError, match="never replaced"):
        rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "mine.zarr", overwrite=True, quiet=True)


def test_an_array_that_is_linked_into_its_group_is_seen_to_change(study, tmp_path):
    zarr.create_group(tmp_path / "group.zarr")
    array = zarr.create_array(tmp_path / "elsewhere", data=picture())
    (tmp_path / "group.zarr/photo").symlink_to(tmp_path / "elsewhere")
    before = study(tmp_path / "group.zarr")
    array[:] = picture(1)
    assert not np.array_equal(delta_i(study(tmp_path / "group.zarr", overwrite=True)), delta_i(before))


@pytest.mark.slow
def test_kept_fits_keep_their_items_when_other_lags_change_which_are_kept(study, tmp_path):
    for at in range(40):  # the narrow ones hold no patch, and pairs only at the short lag
        save(tmp_path / f"in/{at:02}.png", picture(at, 300, 2 if at % 8 == 0 else 24))
    options = tmp_path / "in", "fit=item", "methods=pca"
    study(*options, "pairs.lags=1")
    assert_same_numbers(study(*options, "pairs.lags=4", overwrite=True), study(*options, "pairs.lags=4", name="fresh"))


HARMS = {
    "lost": Path.unlink,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:9]),
    "litter": lambda path: shutil.copy(path, f"{path}.f00d.partial"),
}


@pytest.mark.parametrize("harm", HARMS.values(), ids=HARMS)
@pytest.mark.slow
def test_a_resumed_ingest_or_apply_publishes_only_whole_chunks(harm, study, tmp_path, monkeypatch):
    folder = pictures(tmp_path / "in")
    expected = study(folder, name="fresh")

    def apply(name):
        return rgdask.apply_model(tmp_path / "fresh.zarr", tmp_path / name, quiet=True)

    for command, work in ((lambda: study(folder), "out.corpus.zarr.work"), (lambda: apply("y.zarr"), "y.zarr.work")):
        once_before(monkeypatch, stores, "finish", stop)
        with pytest.raises(KeyboardInterrupt):
            command()
        chunks = [path for path in (tmp_path / work).glob("draft-*/*/c/**/*") if path.is_file()]
        harm(max(chunks))
        command()
    assert_same_numbers(study(folder), expected)
    assert apply("y.zarr").identical(apply("z.zarr"))
    assert not list(tmp_path.rglob("*.partial"))


def test_an_applied_dataset_that_loses_a_chunk_does_not_pass_for_whole(study, tmp_path):
    study(pictures(tmp_path / "in"))
    applied = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", quiet=True)
    expected = applied.compute()
    (tmp_path / "y.zarr/vectors/c/0/0").unlink()
    with pytest.raises(InputError, match="missing"):
        applied.compute()
    assert rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", quiet=True).identical(expected)


def test_all_damaged_checkpoints_are_redone_in_one_run(study, tmp_path, monkeypatch):
    options = pictures(tmp_path / "in"), "pairs.lags=[1,2]", "methods=[pca,ica,rg]", f"corpus.store={tmp_path}/c.zarr"
    expected = study(*options, name="fresh")
    once_before(monkeypatch, stores, "finish", stop)
    with pytest.raises(KeyboardInterrupt):
        study(*options)
    parts = list((tmp_path / "out.zarr.work/parts").iterdir())
    assert len(parts) > 10
    for part in parts:
        HARMS["cut"](part)
    assert_same_numbers(study(*options), expected)


def test_a_run_whose_lock_is_taken_from_it_stops(study, tmp_path, monkeypatch):
    once_before(monkeypatch, stores, "check_whole", lambda: (tmp_path / "out.zarr.work/lock.holder").write_text("{}"))
    np.save(tmp_path / "a.npy", picture())
    with pytest.raises(RunError, match="lost its lock"):
        study(tmp_path / "a.npy")
    assert not (tmp_path / "out.zarr").exists()


@pytest.mark.parametrize("command", ["open", "run", "apply", "model", "report"])
@pytest.mark.slow
def test_any_command_restores_a_result_that_a_kill_left_between_two_renames(command, study, tmp_path, monkeypatch):
    folder, rename = pictures(tmp_path / "in"), os.rename
    old = study(folder)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            os, "rename", lambda source, target: stop() if target.endswith("out.zarr") else rename(source, target)
        )
        study(folder, "patches.sizes=5", overwrite=True)
    shutil.rmtree(tmp_path / "out.zarr.work")  # as its note allows
    assert not (tmp_path / "out.zarr").exists()
    {
        "open": lambda: rgdask.open_result(tmp_path / "out.zarr"),
        "run": lambda: study(folder),
        "apply": lambda: rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", quiet=True),
        "model": lambda: study(folder, f"model={tmp_path}/out.zarr", name="test"),
        "report": lambda: main(["report", str(tmp_path / "out.zarr")]),
    }[command]()
    assert_same_numbers(xr.open_datatree(tmp_path / "out.zarr", engine="zarr"), old)
    assert not list(tmp_path.glob("*.rgdask-*"))


def test_data_reaches_the_disk_before_the_store_takes_its_place(study, tmp_path, monkeypatch):
    flushed, fsync, rename, unflushed = set(), os.fsync, os.rename, []

    def renaming(source, target):
        if str(target).endswith(".zarr"):
            unflushed.append([path for path in Path(source).rglob("*") if path.stat().st_ino not in flushed])
        rename(source, target)

    monkeypatch.setattr(os, "fsync", lambda file: (flushed.add(os.fstat(file).st_ino), fsync(file)))
    monkeypatch.setattr(os, "rename", renaming)
    study(pictures(tmp_path / "in"))
    assert unflushed == [[], []]


@pytest.mark.parametrize("linked", ["out.zarr", "out.corpus.zarr", "out.zarr.work"])
def test_an_output_may_be_a_link_to_another_disk(linked, study, tmp_path):
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("needs a second filesystem")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        Path(other, "there").mkdir()
        (tmp_path / linked).symlink_to(Path(other, "there"))
        study(pictures(tmp_path / "in", 2))
        result = study(pictures(tmp_path / "in", 3), overwrite=True)
        assert result["patches"].sizes["item"] == 3
        assert (tmp_path / linked).is_symlink() and any(Path(other, "there").iterdir())


def test_a_disk_that_fails_for_a_moment_condemns_no_file(study, tmp_path, monkeypatch):
    folder, read, calls = pictures(tmp_path / "in"), _Source._read_once, itertools.count()
    expected = study(folder, name="fresh")

    def failing(fails):
        def read_once(self, count):
            if count and fails():
                raise OSError(errno.ESTALE, "Stale file handle")
            return read(self, count)

        return read_once

    monkeypatch.setattr("rgdask.storage.retries.FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(_Source, "_read_once", failing(lambda: next(calls) > 4))
    with pytest.raises(RunError, match="keeps failing"):
        study(folder, "corpus.unreadable=skip")
    monkeypatch.setattr(_Source, "_read_once", failing(lambda: next(calls) % 3))
    assert_same_numbers(study(folder, "corpus.unreadable=skip"), expected)


@pytest.mark.parametrize("unreadable", ["stop", "skip"])
def test_a_file_that_was_out_of_reach_is_read_once_it_is_back(unreadable, study, tmp_path, monkeypatch):
    folder, option = pictures(tmp_path / "in"), f"corpus.unreadable={unreadable}"
    once_before(monkeypatch, stores, "create_arrays", lambda: folder.rename(tmp_path / "away"))
    with pytest.raises(RunError, match="has gone"):
        study(folder, option)
    (tmp_path / "away").rename(folder)
    with monkeypatch.context() as patch, suppress(InputError):
        patch.setattr(os, "access", lambda path, *_, **__: not str(path).endswith("1.png"))
        assert study(folder, option)["skipped"]["file"].values.tolist() == ["1.png"]
    assert_same_numbers(study(folder, option, overwrite=True), study(folder, name="fresh"))


def test_a_draft_of_another_layout_is_not_resumed(study, tmp_path, monkeypatch):
    folder, probe = pictures(tmp_path / "in"), probing._probe
    once_before(monkeypatch, stores, "finish", stop)
    with pytest.raises(KeyboardInterrupt):
        study(folder, "corpus.unreadable=skip")
    monkeypatch.setattr(probing, "_probe", lambda *own: "no" if own[-1].name == "1.png" else probe(*own))
    study(folder, "corpus.unreadable=skip")
    np.testing.assert_array_equal(
        rgdask.get_item(rgdask.open_corpus(tmp_path / "out.corpus.zarr"), "2.png"), picture(2)
    )


@pytest.mark.parametrize("harm", ["lost", "cut"])
@pytest.mark.slow
def test_finished_stores_that_were_harmed_are_written_again_or_named(harm, study, tmp_path):
    folder = pictures(tmp_path / "in")
    study(folder)
    expected = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", quiet=True).compute()
    HARMS[harm](tmp_path / "y.zarr/vectors/c/0/0")
    assert rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", quiet=True).equals(expected)
    for seed, chunk in enumerate(["samples/c/0", "item/c/0"], 1):
        HARMS[harm](tmp_path / "out.corpus.zarr" / chunk)
        assert study(folder, f"seed={seed}", overwrite=True)["patches"]["delta_i"].notnull().all()
    zarr.open_group(tmp_path / "out.zarr").attrs["mine"] = 1
    HARMS[harm](tmp_path / "out.zarr/patches/item/c/0")
    with pytest.raises(InputError, match=r"missing|damaged"):
        rgdask.open_result(tmp_path / "out.zarr")


@pytest.mark.slow
def test_an_edited_corpus_and_a_link_that_is_turned_are_seen(study, tmp_path):
    study(pictures(tmp_path / "in", 1))
    group = zarr.create_group(tmp_path / "g.zarr", attributes=xr.open_zarr(tmp_path / "out.corpus.zarr").attrs)
    for seed, name in enumerate("ab"):
        group.create_array(name, data=picture(seed))
    for seed, name in enumerate("ab"):
        (tmp_path / "g.zarr/latest").unlink(missing_ok=True)
        zarr.open_array(tmp_path / "out.corpus.zarr/samples", mode="r+")[:] = picture(seed).ravel()
        edited = study(tmp_path / "out.corpus.zarr", name="edited", overwrite=True)
        (tmp_path / "g.zarr/latest").symlink_to(name)
        linked = study(tmp_path / "g.zarr", "corpus.variable=latest", name="linked", overwrite=True)
        np.testing.assert_array_equal(delta_i(edited), delta_i(linked))
