"""Vectors from CSV, Parquet, .npz, HDF5, NetCDF and EDF."""

import json
import sys
from functools import partial

import edfio
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rgdask
from rgdask import InputError
from rgdask.config import load_config
from rgdask.corpus.readers.tables import columns, delimited
from rgdask.corpus.readers.text_tables import parsed
from rgdask.study.plan import with_absolute_paths
from rgdask.study.run import ingest_only
from rgdask.study.session import console_for

X = np.random.default_rng(0).laplace(size=(600, 3))
NAMES = ["Fz", "côté", "x y"]
FRAME = pd.DataFrame(X, columns=NAMES)
LABELLED = FRAME.assign(label="a, b")


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "STRIP_VALUES", 700)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 5001)

    def ingested(name, *overrides):
        config = {"corpus": {"kind": "vectors", "source": tmp_path / name}, "output": tmp_path / "out.zarr"}
        store = ingest_only(with_absolute_paths(load_config(config, overrides)), True, False, console_for(quiet=True))
        return rgdask.open_corpus(store)["samples"].values.reshape(-1, 3)

    return ingested


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


SAVERS = {
    "plain.csv": lambda path: FRAME.to_csv(path, index=False),
    "indexed.csv": lambda path: LABELLED.to_csv(path, encoding="utf-8-sig", lineterminator="\r\n"),
    "german.csv": lambda path: LABELLED.to_csv(path, sep=";", decimal=",", index=False, encoding="cp1252"),
    "unicode.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "titled.csv": lambda path: path.write_text("My data\n\n" + FRAME.to_csv(index=False) + ",,\n\n", "utf-8"),
    "units.csv": lambda path: path.write_text("Fz,CÔTÉ,c\nV,-,s\n" + FRAME.to_csv(index=False, header=False), "utf-8"),
    "wavelengths.csv": lambda path: pd.DataFrame(X, [f"s{at}" for at in range(600)], [400, 410, 420]).to_csv(
        path, index_label="id"
    ),
    **{
        f"head{at}.csv": partial(np.savetxt, X=X, delimiter=",", header=head, comments="")
        for at, head in enumerate(["400.5,410.5,420.5", "4000,3998,3990", "-10,0,10", "# made, by, us\na,b,c"])
    },
    "bounded.nc": lambda path: xr.Dataset(
        {**{name: ("t", own) for name, own in zip("abc", X.T, strict=True)}, "edges": (("t", "n"), X[:, :2])},
        {"t": ("t", np.arange(600), {"bounds": "edges"})},
    ).to_netcdf(path, engine="netcdf4"),
    "numbered.csv": lambda path: pd.DataFrame(X).to_csv(path),
    "bare.csv": lambda path: np.savetxt(path, X),
    "commented.csv": lambda path: np.savetxt(path, X, delimiter=",", header="a,b,c"),
    "a.parquet": lambda path: LABELLED.set_index(np.arange(600)[::-1] ** 2).to_parquet(path, row_group_size=100),
    "lists.parquet": lambda path: pd.DataFrame({"id": "x", "embedding": list(X)}).to_parquet(path),
    "a.npz": lambda path: np.savez_compressed(path, x=X.reshape(2, -1, 3), labels=np.arange(600)),
    "a.h5": lambda path: hdf5(path, **{"run/x": X}),
    "records.hdf5": lambda path: hdf5(path, x=FRAME.to_records(index=False)),
    "a.nc": lambda path: xr.DataArray(X.T, {"channel": NAMES}, ("channel", "time")).to_netcdf(path, engine="netcdf4"),
    "series.nc": lambda path: xr.Dataset({name: ("time", own) for name, own in zip("abc", X.T, strict=True)}).to_netcdf(
        path, engine="scipy"
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_form_reads_alike(name, read, tmp_path):
    SAVERS[name](tmp_path / name)
    np.testing.assert_allclose(read(name), X, rtol=1e-12)


def test_an_edf_recording_in_its_own_units(read, tmp_path):
    signals = [edfio.EdfSignal(own, 100, label=f"EEG {at}") for at, own in enumerate(X.T)]
    edfio.Edf([*signals, edfio.EdfSignal(np.arange(6.0), 1, label="Temp")]).write(tmp_path / "a.edf")
    np.testing.assert_allclose(read("a.edf"), X, atol=2e-4)


def test_columns_go_by_their_names_in_any_order(study, tmp_path):
    (tmp_path / "in").mkdir()
    LABELLED.to_csv(tmp_path / "in/a.csv")
    FRAME[NAMES[::-1]].to_parquet(tmp_path / "in/b.parquet")
    result = study(tmp_path / "in", "fit=item", kind="vectors")
    np.testing.assert_allclose(*result["patches"]["delta_i"], atol=1e-12)
    assert json.loads(result.attrs["features"]) == NAMES
    assert result["remarks"]["about"].values.tolist() == ["0", "label", "b.parquet (of a.csv)"]
    applied = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", quiet=True)
    np.testing.assert_allclose(
        applied["vectors"][600:], rgdask.load_model(result, item="a.csv").transform(FRAME), atol=1e-5
    )
    assert study(tmp_path / "in", "corpus.columns=[x y, fz]", kind="vectors", name="b")["patches"]["patch_size"] == 2
    np.save(tmp_path / "in/c.npy", X)  # beside which tables only describe the data
    assert study(tmp_path / "in", kind="vectors", name="c")["patches"]["item"].values.tolist() == ["c.npy"]


def test_what_is_ambiguous_is_refused_with_its_cause(read, study, tmp_path, monkeypatch):
    np.savez(tmp_path / "a.npz", x=X, y=-X)
    with pytest.raises(InputError, match=r"x, y\. Name one as corpus.variable"):
        read("a.npz")
    for name, sign in (("x", 1), ("y", -1)):
        np.testing.assert_array_equal(read("a.npz", f"corpus.variable={name}"), sign * X)
    for text, message in [
        ("a,b,c\n" + "1.5,2,3\n" * 900 + "1.5,oops,3\n", "line 902 has 'oops' in the column b"),
        ("a,b\n#DIV/0!,2\n" + "1,2\n" * 9, "line 2 has '#DIV/0!' in the column a"),
        ("a;b\n1,234;5\n2,500;6", "thousands"),
    ]:
        (tmp_path / "a.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            read("a.csv")
    np.save(tmp_path / "t.npy", X.T)
    with pytest.raises(InputError, match="looks transposed"):
        study(tmp_path / "t.npy", kind="vectors")
    FRAME.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r'pip install "rgdask\[parquet\]"'):
        read("a.parquet", "corpus.unreadable=skip")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_accents_survive_in_every_encoding(encoding):
    assert parsed("FZ,CÔTÉ,X Y\n1.5,2,3\n".encode(encoding)).rows[0] == ["FZ", "CÔTÉ", "X Y"]


def test_sparse_columns_are_kept_and_empty_and_rising_ones_are_named(read, study, tmp_path):
    frame = FRAME.assign(late=np.where(np.arange(600) < 200, np.nan, X[::-1, 0]), notes="", time=np.arange(600))
    frame.to_csv(tmp_path / "a.csv", index=False)
    result = study(tmp_path / "a.csv", kind="vectors")
    assert json.loads(result.attrs["features"]) == [*NAMES, "late"]
    assert result["remarks"]["about"].values.tolist() == ["notes", "time"]
    np.savetxt(tmp_path / "b.csv", X, header="a b c")
    assert json.loads(study(tmp_path / "b.csv", kind="vectors", name="b").attrs["features"]) == ["a", "b", "c"]
    np.savetxt(tmp_path / "c.csv", X.T)
    with pytest.raises(InputError, match="looks transposed"):
        read("c.csv")
