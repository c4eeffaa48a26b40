"""Sweeps, and studies of arrays in memory."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from synthetic import assert_same_numbers, modulated_noise, picture, pictures, record

import rgdask
from rgdask import InputError
from rgdask.cli import main
from rgdask.config import load_config
from rgdask.filters import Annulus
from rgdask.measures import DeltaI
from rgdask.report import plots, tables


@pytest.mark.slow
def test_each_point_is_the_study_alone(study, tmp_path):
    source = pictures(tmp_path / "in", 2, rows=64, columns=64)
    result = study(source, "sweep={corpus.log: [true, false], fit: [global, item]}")
    assert result["patches"]["delta_i"].dims == ("corpus_log", "fit", "item", "patch_size", "transform")
    alone = study(source, "corpus.log=false", "fit=item", name="alone")
    assert_same_numbers(rgdask.select_point(result, point := {"corpus.log": False, "fit": "item"}), alone)
    for group in ("patches", "summary/patches"):
        np.testing.assert_array_equal(
            result[group]["delta_i"].sel(corpus_log=False, fit="item"), alone[group]["delta_i"]
        )
    assert_same_numbers(xr.open_datatree(tmp_path / "out.zarr", engine="zarr"), result)
    with pytest.raises(InputError, match=r"Choose corpus\.log among true, false"):
        rgdask.load_model(result)
    assert (
        main(["apply", f"{tmp_path}/out.zarr", f"{tmp_path}/y.zarr", "--point=corpus.log=false", "--point=fit=item"])
        == 0
    )
    model = rgdask.load_model(result, item="0.png", point=point)
    assert xr.open_zarr(tmp_path / "y.zarr")["log_density"][0] == pytest.approx(
        model.score_samples(source / "0.png")[0], abs=1e-4
    )
    assert main(["report", f"{tmp_path}/out.zarr"]) == 0
    assert {"sweep_corpus_log.pdf", "sweep_fit.svg"} <= {path.name for path in (tmp_path / "out.figures").iterdir()}
    assert len(pd.read_csv(tmp_path / "out.tables/patches_items.csv")) == result["patches"]["delta_i"].size


@pytest.mark.slow
def test_points_may_differ_in_their_bands_and_their_corpus(study, tmp_path):
    source = pictures(tmp_path / "in", 3, rows=64, columns=64)
    result = study(
        source,
        "filter={scales: 1, orientations: 2}",
        "sweep.filter.kind=[annulus, steerable]",
        "sweep.corpus.columns=[null, [0]]",
        "corpus.limit=2",
        "methods=pca",
    )
    measured = result["patches"]["delta_i"].notnull().all(["corpus_columns", "item", "patch_size", "transform"])
    assert measured.transpose("filter_kind", "band").values.tolist() == [[True, False, False], [False, True, True]]
    rgdask.write_report(result, tmp_path / "out.zarr")


@pytest.mark.slow
def test_a_sweep_of_a_methods_setting_filters_and_measures_the_rest_once(study, tmp_path, monkeypatch):
    source, filtered, measured = pictures(tmp_path / "in", 2, rows=64, columns=64), [], []
    apply, estimate = Annulus.apply, DeltaI.estimate
    monkeypatch.setattr(Annulus, "apply", lambda *own: filtered.append(1) or apply(*own))
    monkeypatch.setattr(DeltaI, "estimate", lambda *own: measured.append(len(own[2])) or estimate(*own))
    alone = study(source, "methods=[pca, rg, {method: lp, p: 2}]", name="alone")
    once, estimates = len(filtered), sum(measured)
    result = study(source, "methods=[pca, rg, lp]", "sweep.methods.lp.p=[1, 1.5, 2]")
    assert (len(filtered), sum(measured)) == (2 * once, 2 * estimates + 2 * 3)  # two more, on two items and their pool
    assert_same_numbers(rgdask.select_point(result, {"methods_lp_p": 2}), alone)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("{patches.sizes: [3, 5]}", "dimension of every result"),
        ("{cluster: {workers: [1, 2]}}", "not a setting of the analysis"),
        ("{corpus.lgo: [true]}", "Did you mean corpus.log"),
        ("{seed: [1, 1]}", "each once"),
        ("{methods.lp.p: [1]}", "one of pca, ica, rg"),
        ("{filter.edge: [1, -1]}", "filter"),
        ("[seed]", "give each key its values"),
        (f"{{seed: {list(range(300))}}}", "limit is 256"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_in_a_sweep_are_named(sweep, message):
    with pytest.raises(InputError, match=message):
        load_config({"corpus": {"kind": "images", "source": "a"}, "output": "b"}, [f"sweep={sweep}"])


def test_arrays_in_memory_need_no_output(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stack, settings = (
        np.stack([picture(seed, 64, 64) for seed in range(2)]),
        {"methods": ["pca", "rg"], "patches": {"sizes": 3}, "pairs": None},
    )
    given = [stack, list(stack), da.from_array(stack, 20), xr.DataArray(stack.T, dims=("x", "y", "image"))]
    results = [rgdask.run_study({"corpus": {"kind": "images", "source": own}, **settings}, quiet=True) for own in given]
    assert list(tmp_path.iterdir()) == []
    np.save(tmp_path / "a.npy", stack)
    for result in results:
        np.testing.assert_allclose(
            result["patches"]["delta_i"], study(tmp_path / "a.npy")["patches"]["delta_i"], atol=1e-12
        )
    assert plots.basis_functions(results[0], Figure().subplots(), method="pca").images
    assert np.isfinite(rgdask.load_model(results[0]).score(stack[0]))


def test_data_frames_as_source_and_metadata_with_an_output(study, tmp_path, rng, capsys):
    frames = [pd.DataFrame(rng.normal(size=(500, 2)), columns=["a", "b"]).assign(label="x") for _ in range(2)]
    corpus = {"kind": "vectors", "source": frames, "metadata": pd.DataFrame({"file": [0, 1], "age": [30, 40]})}
    for _ in range(2):
        result = rgdask.run_study({"corpus": corpus, "output": tmp_path / "a.zarr"})
    assert "finished already" in capsys.readouterr().err
    assert result["corpus"]["age"].values.tolist() == [30, 40]
    applied = rgdask.apply_model(tmp_path / "a.zarr", tmp_path / "y.zarr", quiet=True)
    np.testing.assert_allclose(
        applied["vectors"][:500], rgdask.load_model(result).transform(frames[0][["a", "b"]]), atol=1e-5
    )


def test_metadata_finds_items_in_memory_by_position_or_label(in_this_process, rng):
    x, settings = rng.normal(size=(12, 300, 2)), {"methods": "pca"}
    metadata = pd.DataFrame({"file": range(12), "group": [2020.0] * 11 + [None]})
    labelled = xr.DataArray(x, {"item": np.arange(12)[::-1]}, ("item", "sample", "feature"))
    frames = [pd.DataFrame(own).rename_axis(columns="name") for own in x]
    for source, unlisted in ((list(x), 11), (frames, 11), (labelled, 0)):
        result = rgdask.run_study(
            {"corpus": {"kind": "vectors", "source": source, "metadata": metadata}, **settings}, quiet=True
        )
        assert result["corpus"]["group"].values.tolist() == [
            "(unlisted)" if at == unlisted else "2020" for at in range(12)
        ]


@pytest.mark.slow
def test_each_point_shows_its_own_lags_and_items(listen, tmp_path):
    for seed in range(2):
        record(tmp_path / f"in/{seed}.wav", modulated_noise(seed, 1))
    result = listen(
        tmp_path / "in",
        "sweep={filter.frequency: [3000, 6000], corpus.test: [null, 0.5]}",
        "fit=global",
        "methods=pca",
        "pairs.samples=500",
    )
    assert result["pairs"].indexes["lag"].is_monotonic_increasing
    assert result["pairs"]["held_out"].sum("item").values.tolist() == [[0, 1], [0, 1]]
    assert not any("n/a" in row[4] for row in tables.summary_table(result, "pairs").rows)
    assert sum(map(len, tables.item_table(result, "pairs").frames())) == result["pairs"]["mi"].count()
