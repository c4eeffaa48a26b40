import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from synthetic import assert_same_numbers, picture, pictures, save

import rgdask
from rgdask import InputError
from rgdask.errors import RunError
from rgdask.neighborhoods.moments import Moments
from rgdask.report.figures import exhibits
from rgdask.report.findings import headline
from rgdask.runtime.checkpoints import Checkpoints
from rgdask.storage import stores
from rgdask.storage.workspace import Workspace


def tasks(result):
    return result["run"]["tasks"].to_series().to_dict()


def test_a_finished_run_returns_at_once_and_other_work_needs_overwrite(study, tmp_path):
    folder = pictures(tmp_path / "in")
    first, stamp = study(folder), (tmp_path / "out.zarr/zarr.json").stat().st_mtime_ns
    assert_same_numbers(study(folder, "cluster.workers=7"), first)
    with pytest.raises(InputError, match="--overwrite"):
        study(folder, "seed=1")
    assert (tmp_path / "out.zarr/zarr.json").stat().st_mtime_ns == stamp


def test_a_source_changed_behind_its_size_and_time_is_noticed(study, tmp_path):
    path = tmp_path / "a.pgm"
    path.write_bytes(b"P5 160 128 255\n" + picture(0).tobytes())
    before, stat = study(path), path.stat()
    path.write_bytes(b"P5 160 128 255\n" + picture(1).tobytes())
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    with pytest.raises(InputError, match="other source files"):
        study(path)
    assert not study(path, overwrite=True)["patches"]["delta_i"].equals(before["patches"]["delta_i"])


@pytest.mark.parametrize(
    "precious",
    [
        "out.zarr/thesis.txt",
        "out.zarr",
        "out.corpus.zarr/a.txt",
        "out.zarr.work/a.txt",
        "out.html",
        "out.figures/radial.pdf",
    ],
)
def test_what_is_not_ours_is_never_replaced(precious, study, tmp_path):
    (tmp_path / precious).parent.mkdir(exist_ok=True)
    (tmp_path / precious).write_text("years of work")
    with pytest.raises(InputError, match="rgdask"):
        study(pictures(tmp_path / "in"), overwrite=True)
    assert (tmp_path / precious).read_text() == "years of work"


@pytest.mark.parametrize("name", ["notes.txt", ".notes.txt", "patches/notes.txt"])
def test_files_put_into_our_result_are_not_lost_with_it(name, study, tmp_path):
    study(pictures(tmp_path / "in"))
    (tmp_path / "out.zarr" / name).write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt, which would be lost"):
        study(tmp_path / "in", overwrite=True)


def test_the_source_is_never_the_output(study, tmp_path):
    with pytest.raises(InputError, match="overlaps"):
        study(save(tmp_path / "out.zarr/a.png", picture()), overwrite=True)


@pytest.mark.parametrize("harm", ["missing", "damaged"])
def test_a_lost_or_damaged_chunk_is_named(harm, study, tmp_path):
    study(pictures(tmp_path / "in"))
    for chunk in (tmp_path / "out.corpus.zarr/samples/c/0", tmp_path / "out.zarr/patches/delta_i/c/0/0/0"):
        content = bytearray(chunk.read_bytes())
        content[len(content) // 2] ^= 1
        chunk.unlink() if harm == "missing" else chunk.write_bytes(content)
    with pytest.raises(InputError, match=f"samples/c/0 .* is {harm}"):
        study(tmp_path / "out.corpus.zarr", name="again")
    with pytest.raises(InputError, match=harm):
        rgdask.open_result(tmp_path / "out.zarr")


def test_a_full_disk_leaves_the_old_result_whole_and_the_run_resumable(study, tmp_path, monkeypatch):
    folder = pictures(tmp_path / "in")
    old = study(folder)

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("zarr.consolidate_metadata", full)
        with pytest.raises(RunError, match="disk is full"):
            study(folder, "patches.sizes=5", overwrite=True)
    assert_same_numbers(rgdask.open_result(tmp_path / "out.zarr"), old)
    resumed = study(folder, "patches.sizes=5", overwrite=True)
    assert (tasks(resumed), resumed["patches"]["patch_size"].item()) == ({"write": 1}, 5)


def test_an_unfinished_store_does_not_open(tmp_path):
    workspace = Workspace(str(tmp_path / "a.zarr"), "corpus")
    stores.create_arrays(
        draft := workspace.begin("x"), {"samples": {"shape": (9,), "rows_per_chunk": 3, "dtype": "f4"}}
    )
    for path in (workspace.output, draft):
        with pytest.raises((FileNotFoundError, ValueError)):
            xr.open_zarr(path, consolidated=False)


def test_a_second_run_on_one_output_is_refused(study, tmp_path):
    with (
        Workspace(str(tmp_path / "out.zarr"), "result").claimed(),
        pytest.raises(InputError, match="another run"),
    ):
        study(pictures(tmp_path / "in"))


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "zarr.json").write_text(
        json.dumps({"attributes": {"rgdask": "result", "format_version": stores.FORMAT_VERSION + 1}})
    )
    with pytest.raises(InputError, match="Upgrade"):
        rgdask.open_result(tmp_path)


def test_parts_come_back_whole_or_not_at_all(tmp_path, rng):
    parts, counts = Checkpoints(str(tmp_path)), rng.integers(9, size=(50, 50))
    parts.save("a", {3: Moments(2, np.arange(2.0), counts), "why": [None, "text", np.empty((2, 0))]})
    loaded, content = parts.load("a"), (tmp_path / "a").read_bytes()
    np.testing.assert_array_equal(loaded[3].scatter, counts)
    assert loaded["why"][:2] == [None, "text"]
    for at in rng.choice(len(content), 60):
        (tmp_path / "a").write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        with pytest.raises(RunError, match="damaged"):
            parts.load("a")
        assert not parts.has("a")


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("stores/*.tar.xz")), ids=lambda path: path.name)
def test_stores_of_every_format_version_open_whole(archive, study, tmp_path):
    """Each holds a study of every method on `picture(0, 48, 48)`."""
    shutil.unpack_archive(archive, tmp_path, filter="data")
    corpus, result = rgdask.open_corpus(tmp_path / "out.corpus.zarr"), rgdask.open_result(tmp_path / "out.zarr")
    np.testing.assert_array_equal(rgdask.get_item(corpus, 0), picture(0, 48, 48))
    x = rgdask.patchify(rgdask.bandpass(corpus), 2).values
    for stored in result["patches"]["delta_i"][0, 0]:
        model = rgdask.load_model(result, stored["transform"].item())
        assert rgdask.delta_i(model, x) == pytest.approx(stored.item(), abs=0.01)
    assert len(list(exhibits(result))) == {1: 6, 2: 6, 3: 9}[result.attrs["format_version"]]
    assert "In 1 image" in headline(result)
    applied = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", stride=1, quiet=True)
    np.testing.assert_allclose(applied["vectors"], rgdask.load_model(result).transform(x), atol=1e-5)
    again = study(tmp_path / "out.corpus.zarr", "patches.sizes=2", name="again")["patches"]["delta_i"]
    np.testing.assert_allclose(again, result["patches"]["delta_i"].sel(transform=["pca", "rg"]), atol=1e-6)


def test_text_is_stored_whatever_its_order_in_memory(tmp_path):
    text = np.asfortranarray(np.array([["a", "b", "c"], ["d", "e", "f"]], object))
    written = stores.write_region(url := str(tmp_path), {"x": stores.Variable(["p", "q"], text, {})}, 0, 2, 2)
    stores.finish(url, "result", {"": xr.Dataset({"y": (("p", "q"), text)})}, written)
    assert stores.read_rows(url, "x").tolist() == stores.read_rows(url, "y").tolist() == text.tolist()
