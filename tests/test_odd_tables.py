"""Tables with missing values, columns and rows that are no data, and the odd corners of their formats."""

import functools
import http.server
import json
import threading
import zipfile

import edfio
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
import zarr

import rgdask
from rgdask import InputError
from rgdask.config import load_config
from rgdask.signals.markers import suspected_markers
from rgdask.study.plan import with_absolute_paths
from rgdask.study.run import ingest_only
from rgdask.study.session import console_for

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = np.random.default_rng(0).laplace(size=(600, 3)).round(4)
FRAME = pd.DataFrame(X, columns=list("abc"))
GAPS = np.arange(600) % 97 == 5
WITH_GAPS = np.where(GAPS[:, None], np.nan, X)
WITH_A_HOLE = np.where((np.arange(600) // 100 == 2)[:, None], np.nan, X)


@pytest.fixture
def read(tmp_path):
    """Return the rows and columns that a study of a source would take."""

    def studied(source, *overrides, **options):
        config = {"corpus": {"kind": "vectors", "source": source}, "output": tmp_path / "out.zarr"}
        store = ingest_only(with_absolute_paths(load_config(config, overrides)), True, False, console_for(quiet=True))
        corpus = rgdask.open_corpus(store, "vectors", **options)
        return corpus["samples"].values.reshape(-1, int(corpus["columns"][0]))

    return studied


@pytest.mark.parametrize(
    "name",
    [
        *("clock.csv", "time-column.csv", "totals.csv", "quote.tsv", "null-embedding.parquet", "with-names.npz"),
        *("default-fill.nc", "valid-range.nc", "in-a-group.nc", "fill-value.h5"),
        *("trigger.edf", "two-rates.edf", "two-units"),
    ],
)
def test_each_odd_table_gives_its_clean_rows(name, data, read):
    expected = np.load(data / f"odd-tables/expected/{name}.npy")
    if name == "two-units":  # whose files are studied in the order of their names
        expected = np.concatenate(expected[::-1])
    is_edf = name.endswith((".edf", "units"))
    tolerance = np.ptp(expected) / 2**13 if is_edf else 1e-6
    np.testing.assert_allclose(read(data / "odd-tables" / name), expected, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "cause"), [("cut-short.edf", "truncated"), ("marked-missing.csv", r"corpus\.missing: \[-200\]")]
)
def test_the_other_odd_tables_are_refused_with_their_cause(name, cause, data, study):
    with pytest.raises(InputError, match=cause):
        study(data / "odd-tables" / name, kind="vectors")


def netcdf(path, values, form="NETCDF4", group=None, dtype="f8", rows=(slice(None),), **attributes):
    with netCDF4.Dataset(path, "w", format=form) as root:
        root.createDimension("time", 600)
        root.createDimension("channel", 3)
        variable = (root.createGroup(group) if group else root).createVariable("v", dtype, ("time", "channel"))
        variable.setncatts(attributes)
        for part in rows:
            variable[part] = values[part]


def hdf5(path, values, rows=(slice(None),), attributes=(), **options):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("run/v", values.shape, values.dtype, **options)
        dataset.attrs.update(attributes)
        for part in rows:
            dataset[part] = values[part]


def signals(unit="uV", scale=1, kind=edfio.EdfSignal):
    return [kind(x * scale, 100, label=name, physical_dimension=unit) for name, x in zip("abc", X.T, strict=True)]


def parquet_parts(folder):
    (folder / "_temporary/0").mkdir(parents=True)
    for name, rows in {"0": FRAME[:250], "1": FRAME[:0], "2": FRAME[250:], "_temporary/0/2": FRAME[250:]}.items():
        rows.to_parquet(folder / f"{name}.parquet", index=False)


def with_annotations_apart(folder):
    folder.mkdir()
    edfio.Edf(signals()).write(folder / "psg.edf")
    edfio.Edf([], annotations=[edfio.EdfAnnotation(0, 30, "Sleep stage W")]).write(folder / "hypnogram.edf")


AROUND_THE_HOLE = (slice(200), slice(300, None))
MASKED = np.ma.masked_invalid(WITH_GAPS)
TEXTS = np.where(np.arange(600) >= 500, '"open', "plain")
SAVERS = {
    "masked.nc": (lambda path: netcdf(path, MASKED), WITH_GAPS),
    "netcdf-named.h5": (lambda path: netcdf(path, MASKED, group="a"), WITH_GAPS),
    "cdf5.nc": (lambda path: netcdf(path, X, "NETCDF3_64BIT_DATA", rows=AROUND_THE_HOLE), WITH_A_HOLE),
    "packed.nc": (
        lambda path: netcdf(path, np.ma.array(X, mask=MASKED.mask), "NETCDF3_CLASSIC", dtype="i4", scale_factor=1e-4),
        WITH_GAPS,
    ),
    "valid.nc": (lambda path: netcdf(path, MASKED.filled(500), valid_max=99.0), WITH_GAPS),
    "valid.h5": (lambda path: hdf5(path, MASKED.filled(-500), attributes={"valid_range": [-99, 99]}), WITH_GAPS),
    "hdf5-named.nc": (
        lambda path: hdf5(
            path,
            np.round(1e4 * MASKED.filled(50)).astype("i4"),
            attributes={"scale_factor": 1e-4, "missing_value": 500_000},
        ),
        WITH_GAPS,
    ),
    "unwritten.h5": (lambda path: hdf5(path, X, AROUND_THE_HOLE, chunks=(100, 2), compression="gzip"), WITH_A_HOLE),
    "filled.h5": (lambda path: hdf5(path, X, AROUND_THE_HOLE, fillvalue=-1e30), WITH_A_HOLE),
    "valid.zarr": (
        lambda path: zarr.create_array(path, data=MASKED.filled(500), attributes={"valid_max": 99}),
        WITH_GAPS,
    ),
    "names.npz": (lambda path: np.savez(path, x=np.asfortranarray(X), names=np.array(["a", 1, None])), X),
    "time.npy": (lambda path: np.save(path, np.column_stack([np.arange(600) / 256, X])), X),
    "jittered.csv": (lambda path: FRAME.assign(t=(np.arange(600) / 256).round(3)).to_csv(path, index=False), X),
    "index.parquet": (lambda path: FRAME.reset_index().to_parquet(path), X),
    "totals.parquet": (lambda path: pd.concat([FRAME, FRAME.sum().to_frame().T]).to_parquet(path, index=False), X),
    "totals.csv": (lambda path: pd.concat([FRAME, FRAME.sum().round(2).to_frame("Sum").T]).to_csv(path), X),
    "centred.csv": (lambda path: (FRAME - FRAME.mean()).to_csv(path), X - X.mean(axis=0)),
    "sorted.csv": (lambda path: FRAME.sort_values("a").to_csv(path, index=False), FRAME.sort_values("a").to_numpy()),
    "stations.csv": (
        lambda path: pd.DataFrame(X, pd.date_range("2020", periods=600, name="date"), [104, 101, 108]).to_csv(path),
        X,
    ),
    "empty-rows.csv": (lambda path: pd.DataFrame(WITH_GAPS).to_csv(path, index=False), WITH_GAPS),
    "two-indexes.csv": (lambda path: FRAME.set_index([np.arange(600) // 6, np.arange(600) % 6]).to_csv(path), X),
    "gappy-time.csv": (lambda path: FRAME.assign(t=np.where(GAPS, np.nan, np.arange(600))).to_csv(path), X),
    "records.h5": (lambda path: hdf5(path, FRAME.to_records(index=False), AROUND_THE_HOLE, chunks=(100,)), WITH_A_HOLE),
    "line-of-spaces.csv": (lambda path: path.write_text(FRAME.to_csv(index=False).replace("\n", "\n  \n", 3)), X),
    "mac.csv": (lambda path: FRAME.to_csv(path, index=False, lineterminator="\r"), X),
    "dated.csv": (lambda path: FRAME.assign(day="01.02.24").to_csv(path, sep=";", decimal=",", index=False), X),
    "late-quote.tsv": (lambda path: FRAME.assign(note=TEXTS).to_csv(path, sep="\t", index=False, quoting=3), X),
    "quoted.tsv": (lambda path: FRAME.assign(note="a\tb\nc").iloc[:, [3, 0, 1, 2]].to_csv(path, sep="\t"), X),
    "null-first.parquet": (
        lambda path: pq.write_table(
            pa.table({"e": [None if gap else x for gap, x in zip(np.roll(GAPS, -5), X, strict=True)]}), path
        ),
        np.where(np.roll(GAPS, -5)[:, None], np.nan, X),
    ),
    "ragged.parquet": (lambda path: FRAME.assign(tokens=[[1] * (1 + at % 5) for at in range(600)]).to_parquet(path), X),
    "parts": (parquet_parts, X),
    "volts.edf": (lambda path: edfio.Edf(signals("mV", 1e-3)).write(path), X),
    "bdf-named.edf": (lambda path: edfio.Bdf(signals(kind=edfio.BdfSignal)).write(path), X),
    "status.bdf": (
        lambda path: edfio.Bdf(
            [*signals(kind=edfio.BdfSignal), edfio.BdfSignal(GAPS * 1.0, 100, label="Status")]
        ).write(path),
        X,
    ),
    "sleep": (with_annotations_apart, X),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_from_its_formats_usual_writer_gives_its_clean_rows(name, read, tmp_path):
    save, expected = SAVERS[name]
    save(tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name), expected, atol=1e-3 if name.endswith(("df", "sleep")) else 1e-9)


def test_columns_that_are_left_out_can_be_asked_for(read, tmp_path):
    slow = [edfio.EdfSignal(X[:6, at], 1, label=f"slow {at}") for at in range(3)]
    edfio.Edf([*slow, *signals()[:2], edfio.EdfSignal(GAPS * 1.0, 100, label="TRIGGER")]).write(
        path := tmp_path / "a.edf"
    )
    np.testing.assert_allclose(read(path), X[:, :2], atol=1e-3)
    np.testing.assert_allclose(read(path, columns=["slow 0", "slow 2"]), X[:6, ::2], atol=1e-3)
    np.testing.assert_allclose(read(path, columns=["trigger", "a"])[:, 0], GAPS, atol=1e-3)
    with pytest.raises(InputError, match="differ in rate"):
        read(path, columns=["slow 0", "a"])
    pd.DataFrame({"t": np.arange(600), "embedding": list(X)}).to_parquet(path := tmp_path / "a.parquet")
    np.testing.assert_array_equal(read(path, columns=["Embedding", "t"]), np.column_stack([X, np.arange(600)]))


def test_a_column_that_is_not_studied_is_not_validated(read, tmp_path):
    odd = FRAME.assign(price=["1,234"] * 599 + ["oops"], lists=[[1, 2]] * 599 + [[1]])
    odd.drop(columns="lists").to_csv(tmp_path / "a.csv", index=False)
    odd.drop(columns="price").to_parquet(tmp_path / "a.parquet")
    for name, cause in (("a.csv", "line 2 has '1,234' in the column price"), ("a.parquet", "lists differ in length")):
        np.testing.assert_array_equal(read(tmp_path / name, "corpus.columns=[a, b, c]", columns=list("abc")), X)
        with pytest.raises(InputError, match=cause):
            read(tmp_path / name)


def test_a_marker_stops_the_study_until_the_user_says_what_it_is(study, tmp_path):
    marked = WITH_GAPS.astype(np.float32)
    marked[GAPS] = [-999.9, 9999, 9999]
    np.save(tmp_path / "a.npy", marked)
    with pytest.raises(InputError, match=r"set corpus\.missing: \[-999\.9, 9999\]"):
        study(tmp_path / "a.npy", kind="vectors")
    stated = study(tmp_path / "a.npy", "corpus.missing=[-999.9, 9999]", kind="vectors")
    clean = study(WITH_GAPS.astype(np.float32), kind="vectors", name="clean")
    np.testing.assert_allclose(stated["patches"]["delta_i"], clean["patches"]["delta_i"])
    assert study(tmp_path / "a.npy", "corpus.missing=[]", kind="vectors", name="data")["corpus"]["missing"] == 0


def test_heavy_tails_flags_and_counts_are_no_markers(rng):
    n = 5000
    ordinary = [rng.standard_cauchy(n), rng.integers(2, size=n), rng.poisson(0.2, n), np.maximum(rng.normal(size=n), 0)]
    assert suspected_markers(np.column_stack(ordinary)) == {}
    answers = np.where(np.arange(n) < 5, 99, rng.integers(1, 6, n))
    assert suspected_markers(np.column_stack([*ordinary, answers])) == {4: [99]}


def test_remarks_are_warnings_and_a_model_keeps_the_columns_that_it_was_fitted_to(study, tmp_path):
    FRAME.assign(t=np.arange(600)).to_csv(tmp_path / "even.csv", index=False)
    with pytest.warns(UserWarning, match="by even steps.*: t"):
        study(tmp_path / "even.csv", kind="vectors", name="warned")
    FRAME.assign(t=np.random.default_rng(1).permutation(600)).to_csv(tmp_path / "shuffled.csv", index=False)
    study(tmp_path / "shuffled.csv", kind="vectors")
    applied = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", source=tmp_path / "even.csv", quiet=True)
    assert applied["vectors"].shape == (600, 4)
    FRAME.assign(t=np.arange(600), more=X[::-1, 0]).iloc[:, ::-1].to_csv(tmp_path / "other.csv", index=False)
    again = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "z.zarr", source=tmp_path / "other.csv", quiet=True)
    np.testing.assert_array_equal(again["vectors"], applied["vectors"])


def test_what_cannot_be_read_is_refused_with_its_true_reason(read, study, tmp_path):
    edfio.Edf(signals()).write(tmp_path / "cut.edf")
    netcdf(tmp_path / "cut.nc", X, "NETCDF3_CLASSIC")
    for path in (tmp_path / "cut.edf", tmp_path / "cut.nc"):
        path.write_bytes(path.read_bytes()[:-1200])
    with h5py.File(tmp_path / "pandas.h5", "w") as file:
        file.create_group("df").attrs["pandas_type"] = "frame"
        file["df/block0_values"] = X
    with h5py.File(tmp_path / "many.h5", "w") as file:
        file.create_dataset("x", (10**7, 4, 3), "f4", chunks=True)
    FRAME.assign(note=TEXTS).to_csv(tmp_path / "quote.csv", index=False, quoting=3)
    (tmp_path / "units").mkdir()
    for unit in ("fT", "pT"):
        edfio.Edf(signals(unit)).write(tmp_path / f"units/{unit}.edf")
    for name, cause in {
        "cut.edf": "truncated",
        "cut.nc": "truncated",
        "pandas.h5": "pandas' own HDF store",
        "many.h5": "10,000,000 items",
        "quote.csv": "line 502 opens a quote",
        "units": r"a is in fT in fT\.edf, and in pT in pT\.edf",
    }.items():
        with pytest.raises(InputError, match=cause):
            read(tmp_path / name)
    for name in ("a.dng", "a.tif"):
        tifffile.imwrite(tmp_path / name, np.ones((64, 64), "u2"), photometric="cfa")
        with pytest.raises(InputError, match="camera raw"):
            study(tmp_path / name, name="raw")


@pytest.mark.parametrize("shape", [(4000, 30, 3), (3, 40_000, 3)])
def test_a_three_dimensional_archive_is_decoded_once(shape, read, tmp_path, monkeypatch, rng):
    x, opened = rng.normal(size=shape), []
    np.savez_compressed(tmp_path / "a.npz", x=x)
    monkeypatch.setattr("rgdask.corpus.readers.tables.columns.STRIP_VALUES", 10_000)
    original = zipfile.ZipFile.open
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *arguments: opened.append(1) or original(*arguments))
    np.testing.assert_array_equal(read(tmp_path / "a.npz"), x.reshape(-1, 3))
    assert len(opened) == 2  # for its header, and for its values


def test_dims_name_the_axes_of_an_archive(read, tmp_path):
    np.savez(tmp_path / "a.npz", X.reshape(2, 300, 3).swapaxes(1, 2).copy())
    np.testing.assert_array_equal(read(tmp_path / "a.npz", "corpus.dims=[trial, channel, time]"), X)


def test_the_metadata_and_earlier_studies_may_lie_among_the_tables(in_this_process, tmp_path):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    config = {"corpus": {"kind": "vectors", "source": tmp_path}, "methods": "pca"}
    rgdask.run_study(config | {"corpus": {"kind": "vectors", "source": X}, "output": tmp_path / "one.zarr"}, quiet=True)
    (tmp_path / "meta.csv").write_text("file,age\na.csv,31")
    result = rgdask.run_study(config, [f"corpus.metadata={tmp_path}/meta.csv"], quiet=True)
    assert result["patches"]["item"].values.tolist() == ["a.csv"]
    assert json.loads(result.attrs["features"]) == list("abc")


@pytest.mark.parametrize("states_length", [True, False])
def test_a_plain_web_server_serves_a_csv_and_its_changes(states_length, read, tmp_path, monkeypatch):
    class Plain(http.server.SimpleHTTPRequestHandler):
        def send_header(self, keyword, value):
            if states_length or keyword not in ("Content-Length", "Last-Modified"):
                super().send_header(keyword, value)

        def log_message(self, *_):
            pass

    monkeypatch.setattr("rgdask.storage.reading._BLOCK_BYTES", 1000)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Plain, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for rows in (600, 500):
            FRAME[:rows].to_csv(tmp_path / "a.csv", index=False)
            np.testing.assert_array_equal(read(f"http://127.0.0.1:{server.server_port}/a.csv"), X[:rows])
        server.shutdown()
