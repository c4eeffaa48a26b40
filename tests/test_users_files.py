"""No file of the user's is lost, and no copy of their arrays is stale."""

import csv
import shutil

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import rgdask
from rgdask import InputError
from rgdask.cli import main

X = np.random.default_rng(0).laplace(size=(2, 500, 2))


def config_for(output, source=X, **corpus):
    return {"corpus": {"kind": "vectors", "source": source, **corpus}, "methods": "pca", "output": output}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reported")
    np.save(folder / "x.npy", X)
    rgdask.run_study(config_for(folder / "results/r.zarr", folder / "x.npy"), quiet=True)
    return folder


@pytest.fixture
def results(reported, tmp_path):
    """A copy of a finished study with its report."""
    return shutil.copytree(reported / "results", tmp_path / "results")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_report_leaves_the_users_copies_and_refuses_to_replace_their_edits(results, capsys):
    shutil.copy(results / "r.figures/radial.pdf", results / "r.figures/sweep_seed_final.pdf")
    shutil.copy(results / "r.tables/patches_summary.tex", results / "r.tables/mine.tex")
    before = contents(results)
    assert main(["report", str(results / "r.zarr")]) == 0
    assert contents(results).keys() == before.keys()

    (results / "r.tables/patches_summary.tex").write_text("edited")
    before = contents(results)
    assert main(["report", str(results / "r.zarr")]) == 2
    assert "patches_summary.tex has been changed" in capsys.readouterr().err
    with pytest.raises(InputError, match="has been changed"):
        rgdask.run_study(config_for(results / "r.zarr"), overwrite=True, quiet=True)
    assert contents(results) == before


def test_a_report_without_its_list_is_kept_as_a_copy(results):
    (results / "r.written.json").unlink()
    original = (results / "r.tables/patches_summary.tex").read_text()
    (results / "r.tables/patches_summary.tex").write_text("edited")
    assert main(["report", str(results / "r.zarr")]) == 0
    assert (results / "r.earlier/patches_summary.tex").read_text() == "edited"
    assert (results / "r.tables/patches_summary.tex").read_text() == original


def test_a_new_report_removes_only_its_own_old_files(results):
    assert (results / "r.figures/bases.pdf").exists()
    rgdask.run_study(config_for(results / "r.zarr") | {"methods": "rg"}, overwrite=True, quiet=True)
    assert not (results / "r.figures/bases.pdf").exists()


@pytest.mark.parametrize("scratch", ["r.zarr.rgdask-previous", "r.zarr.rgdask-incoming", "y.csv.rgdask.work"])
def test_a_folder_with_one_of_our_scratch_names_is_not_ours(scratch, results, reported):
    (results / scratch).mkdir()
    (results / scratch / "lock and key.txt").write_text("mine")
    with pytest.raises(InputError, match="is needed"):
        if scratch.startswith("y"):
            rgdask.apply_model(results / "r.zarr", results / "y.csv", method="pca", quiet=True)
        else:
            rgdask.run_study(config_for(results / "r.zarr", reported / "x.npy"), overwrite=True, quiet=True)
    assert (results / scratch / "lock and key.txt").read_text() == "mine"


def test_nothing_is_written_inside_a_result_or_over_its_report(results):
    result, before = results / "r.zarr", contents(results)
    for attempt, cause in [
        (lambda: rgdask.apply_model(result, result / "y.zarr", method="pca"), "inside the finished store"),
        (lambda: rgdask.apply_model(result, result / "y.csv", method="pca"), "inside the finished store"),
        (lambda: rgdask.run_study(config_for(result / "inner.zarr")), "inside the finished store"),
        (lambda: rgdask.write_report(rgdask.open_result(result), result / "page"), "inside the finished store"),
        (lambda: rgdask.run_study(config_for(results / "r")), "would share the report"),
    ]:
        with pytest.raises(InputError, match=cause):
            attempt()
    assert contents(results) == before


@pytest.mark.parametrize(
    "opened",
    [
        lambda path: da.from_zarr(path, "x"),
        lambda path: xr.open_zarr(path, consolidated=False)["x"],
        lambda path: xr.open_zarr(path, consolidated=False, chunks=None)["x"],
        lambda path: [da.from_zarr(path, "x")[:250], da.from_zarr(path, "x")[250:]],
    ],
)
def test_a_lazy_source_is_known_by_its_values(opened, study, tmp_path):
    stored = zarr.open_group(tmp_path / "x.zarr").create_array("x", data=X[0], dimension_names=["time", "channel"])
    first = study(opened(tmp_path / "x.zarr"), kind="vectors")
    assert study(opened(tmp_path / "x.zarr"), kind="vectors")["run"].identical(first["run"])
    stored[:] = X[0] @ [[1, 0.9], [0, 0.3]]
    with pytest.raises(InputError, match="overwrite"):
        study(opened(tmp_path / "x.zarr"), kind="vectors")
    (tmp_path / "out.arrays/mine.txt").touch()
    changed = study(opened(tmp_path / "x.zarr"), kind="vectors", overwrite=True)
    assert (changed["patches"]["delta_i"] > first["patches"]["delta_i"] + 0.5).all()
    assert sorted(path.suffix for path in (tmp_path / "out.arrays").iterdir()) == ["", ".saved", ".txt"]


def test_a_carriage_return_in_the_metadata_stays_in_its_cell(in_this_process, tmp_path):
    metadata = pd.DataFrame({"file": [0, 1], "note": ["a\r=1+1", "b"]})
    rgdask.run_study(config_for(tmp_path / "r.zarr", metadata=metadata), quiet=True)
    with open(tmp_path / "r.tables/patches_items.csv", newline="", encoding="utf-8") as file:
        assert [row["note"] for row in csv.DictReader(file)] == ["a\r=1+1", "b"]


@pytest.mark.parametrize("cell", ["x" * 200_000, "word " * 40_000])
def test_a_huge_cell_of_metadata_is_refused(cell, study, tmp_path):
    (tmp_path / "meta.csv").write_text(f"file,note\n0,{cell}\n1,b")
    with pytest.raises(InputError, match="a cell has over 131,072 characters"):
        study(X, f"corpus.metadata={tmp_path}/meta.csv", kind="vectors")
