"""Metadata, groups, held-out items and comparisons."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats
from synthetic import modulated_noise, picture, pictures, record, save, spherical_t

import rgdask
from rgdask import InputError
from rgdask.report import findings
from rgdask.report.comparisons import comparisons_of
from rgdask.report.page import write_report


@pytest.fixture
def tables(study, tmp_path, rng):
    """Six files in two folders, of which the second's are more dependent."""
    for at in range(6):
        (folder := tmp_path / "in" / "ab"[at // 3]).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"é{at}.npy", spherical_t(rng, 3000, 3, 30 if at < 3 else 2))
    return lambda *overrides, **options: study(tmp_path / "in", *overrides, kind="vectors", **options)


ROWS = [
    ["file", "Site name", "rms", "code"],
    *([f"é{at}.npy", "côte" if at % 2 else "=bois", f"{at}.5", f"00{at}"] for at in range(6)),
]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(",".join, ROWS)).encode(),
        "\r\n".join(";".join(row).replace(".5", ",5") + ";;" for row in [*ROWS, [""] * 4]).encode("cp1252"),
        "\r\n".join("\t".join(row).replace(".npy", "") for row in [["My sites"], [], *ROWS]).encode("utf-16"),
        "\n".join(", ".join(f'"{cell} "' for cell in row) for row in ROWS).replace("é", "e\u0301").encode("utf-8-sig"),
    ],
)
def test_metadata_as_spreadsheets_save_it(content, tables, tmp_path):
    (tmp_path / "in/meta.csv").write_bytes(content)
    items = tables(f"corpus.metadata={tmp_path}/in/meta.csv", "corpus.group_by=site NAME", "methods=pca")["patches"]
    assert items["group"].values.tolist() == items["Site_name"].values.tolist() == ["=bois", "côte"] * 3
    assert (items["metadata_rms"].values.tolist(), items["code"][1]) == ([at + 0.5 for at in range(6)], "001")


def test_what_does_not_match_is_named_and_an_edit_is_noticed(tables, tmp_path):
    options = f"corpus.metadata={tmp_path}/meta.csv", "methods=pca"
    (tmp_path / "meta.csv").write_text(
        "file,group\na/é0.npy,x\nC:\\data\\a\\é1.npy,x\nb/é2.npy,y\nb/é3,y\nb/é4,y", "utf-8"
    )
    result = tables(*options)
    assert result["patches"]["group"].values.tolist() == ["x", "x", "(unlisted)", "y", "y", "(unlisted)"]
    assert result["remarks"]["about"].values.tolist() == ["a/é2.npy", "b/é5.npy", "b/é2.npy"]
    assert result["comparisons/patches/groups"]["group"].values.tolist() == ["x", "y"]
    for text, message in [
        ("file,group\né0,z", "overwrite"),
        ("name,group\né0,z", "no column `file`"),
        ("file,a\nx,1", "no row names"),
    ]:
        (tmp_path / "meta.csv").write_text(text, "utf-8")
        with pytest.raises(InputError, match=message):
            tables(*options, name="out" if message == "overwrite" else "other")


def test_a_sharp_in_a_files_name_does_not_make_it_a_part_of_another(study, tmp_path, rng):
    (tmp_path / "in").mkdir()
    for note in ("C", "C#"):
        np.save(tmp_path / f"in/{note}.npy", rng.normal(size=(1000, 2)))
    np.save(tmp_path / "in/D#.npy", rng.normal(size=(2, 1000, 2)))
    (tmp_path / "meta.csv").write_text("file,hz\nC,262\nC#,277\nD,294\nD#,311")
    hz = study(tmp_path / "in", f"corpus.metadata={tmp_path}/meta.csv", "methods=pca", kind="vectors")["patches"]["hz"]
    assert hz.to_series().to_dict() == {"C.npy": 262, "C#.npy": 277, "D#.npy#0": 311, "D#.npy#1": 311}


@pytest.mark.parametrize("held_out", [[], ["corpus.test=0.3"]])
def test_groups_give_the_same_bits_within_a_task_as_across_tasks(held_out, study, tmp_path, monkeypatch):
    for at in range(12):
        (folder := tmp_path / "in" / "abc"[at % 3]).mkdir(parents=True, exist_ok=True)
        save(folder / f"{at}.png", picture(at, 40, 40))
    options = tmp_path / "in", "fit=group", "methods=[pca,ica,rg]", "patches.sizes=2", "pairs.lags=1", *held_out
    within = study(*options)
    monkeypatch.setattr("rgdask.study.shared_fit.small_groups_of", lambda survey: [])
    across = study(*options, name="across")
    assert within["patches"]["delta_i"].notnull().all()
    assert within["run"]["tasks"].sum() < across["run"]["tasks"].sum() / 3
    for group in ("patches", "pairs", "models/patches_2/rg", "diagnostics/patches"):
        xr.testing.assert_identical(within[group].to_dataset(), across[group].to_dataset())


def test_small_large_and_tiled_groups_in_one_study(study, tmp_path, monkeypatch):
    monkeypatch.setattr("rgdask.pipeline.tiles.TILE_VALUES", 10_000)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 5000)
    rows_by_group = {"large": [40] * 5, "small": [40, 41], "tiled": [400, 40], "tiled too": [40, 400]}
    for group, heights in rows_by_group.items():
        (tmp_path / "in" / group).mkdir(parents=True)
        for at, rows in enumerate(heights):
            save(tmp_path / f"in/{group}/{at}.png", picture(ord(group[-1]) * 10 + at, rows, 40))
    together = study(tmp_path / "in", "fit=group")["patches"]
    for group in rows_by_group:
        alone = study(tmp_path / "in" / group, name=group)["patches"]["delta_i"]
        np.testing.assert_allclose(together["delta_i"][(together["group"] == group).values], alone, equal_nan=False)


def test_each_group_has_the_fit_of_its_own_files(tables, study, tmp_path):
    result = tables("fit=group")
    alone = study(tmp_path / "in/b", kind="vectors", name="b")
    np.testing.assert_array_equal(result["patches"]["delta_i"][3:], alone["patches"]["delta_i"])
    x, applied = (
        np.load(tmp_path / "in/b/é5.npy"),
        rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", quiet=True),
    )
    for model in (
        rgdask.load_model(alone),
        rgdask.load_model(result, group="b"),
        rgdask.load_model(result, item="b/é5.npy"),
    ):
        np.testing.assert_allclose(applied["log_density"][-3000:], model.score_samples(x), atol=1e-4)
    with pytest.raises(InputError, match="a fit for each group"):
        rgdask.load_model(result)
    found = (
        result["comparisons/patches/groups"]
        .to_dataset()
        .sel(group="b", other_group="a", quantity="gain", transform="rg")
    )
    assert found["difference"].item() > found["interval"].item() > 0
    assert "Groups differ in" in findings.headline(result)
    write_report(result, tmp_path / "out.zarr")


def test_held_out_items_never_touch_the_fit(tables, study, tmp_path):
    result = tables("corpus.test=0.34")
    held = result["patches"]["held_out"].values
    assert [held[:3].sum(), held[3:].sum()] == [1, 1]
    files = [tmp_path / "in" / name for name in result["patches"]["item"].values]
    study([file for file, own in zip(files, held, strict=True) if not own], kind="vectors", name="train")
    tested = study(
        [file for file, own in zip(files, held, strict=True) if own],
        f"model={tmp_path}/train.zarr",
        kind="vectors",
        name="test",
    )
    for name in ("delta_i", "log_likelihood"):
        np.testing.assert_array_equal(result["patches"][name][held], tested["patches"][name])
        np.testing.assert_array_equal(result["patches"][f"{name}_pooled"], tested["patches"][f"{name}_pooled"])
        np.testing.assert_allclose(result["summary/patches"][name][0], tested["patches"][name].mean("item"))
    assert tables("corpus.test=[b]", name="c")["corpus"]["held_out"].values.tolist() == [False] * 3 + [True] * 3


def test_no_file_is_split(listen, tmp_path, rng):
    for at in range(3):
        np.save(tmp_path / f"{at}.npy", rng.normal(size=12_000))
    options = "corpus.rate=8000", "corpus.segment=0.5", "corpus.test=0.5", "pairs.lags=1", "methods=pca"
    pairs = listen(f"{tmp_path}/*.npy", *options)["pairs"]
    assert sorted(pairs["held_out"].values.reshape(3, 3).sum(axis=1)) == [0, 3, 3]
    assert pairs["log_likelihood"].notnull().all()
    with pytest.raises(InputError, match="never split"):
        listen(tmp_path / "0.npy", *options, name="b")


@pytest.mark.parametrize("nu", [np.inf, 4])
def test_held_out_likelihood_has_its_closed_form(nu, in_this_process, rng):
    d, mixing = 6, rng.normal(size=(6, 6))
    x = rng.normal(size=(400_000, d)) if nu == np.inf else spherical_t(rng, 400_000, d, nu)
    result = rgdask.run_study(
        {"corpus": {"kind": "vectors", "source": (x @ mixing).reshape(4, -1, d), "test": 0.5}}, quiet=True
    )
    entropy = d / 2 * np.log(2 * np.pi * np.e)
    if nu < np.inf:
        entropy = special.gammaln(nu / 2) - special.gammaln((nu + d) / 2) + d / 2 * np.log(nu * np.pi)
        entropy += (nu + d) / 2 * (special.digamma((nu + d) / 2) - special.digamma(nu / 2))
    found = result["summary/patches"]["log_likelihood"].sel(transform="rg").item()
    assert found == pytest.approx(-(entropy + np.linalg.slogdet(mixing)[1]) / d / np.log(2), abs=0.005)


def measures(values, groups, origins):
    coordinates = {
        "group": ("item", groups),
        "origin": ("item", origins),
        "transform": ["ica", "rg"],
        "patch_size": [3],
    }
    return xr.Dataset({"delta_i": (("item", "patch_size", "transform"), values[:, None])}, coordinates)


def compared(values, groups, origins):
    found = comparisons_of({"patches": measures(values, groups, origins)})
    return {path.removeprefix("comparisons/patches/"): tests for path, tests in found.items()}


def test_comparisons_are_welchs_and_students_with_bonferronis_correction(rng):
    values, groups = rng.normal(size=(14, 2)) + np.arange(14)[:, None] / 5, np.array(["a"] * 4 + ["b"] * 10)
    found = compared(values, groups, np.arange(14))
    between, theirs = (
        found["groups"].sel(group="a", other_group="b").squeeze(),
        stats.ttest_ind(values[:4], values[4:], equal_var=False),
    )
    np.testing.assert_allclose(between["p_uncorrected"], theirs.pvalue)
    np.testing.assert_allclose(between["difference"] + between["interval"], theirs.confidence_interval(0.975).high)
    paired = found["methods"].sel(group="(all)", transform="rg", other_transform="ica")
    np.testing.assert_allclose(
        [paired["p_value"].item(), paired["difference"].item()],
        [stats.ttest_rel(*values.T).pvalue, np.diff(values).mean()],
    )
    np.testing.assert_allclose(between["p_value"], 2 * theirs.pvalue)


@pytest.mark.slow
def test_nulls_with_segments_and_unequal_groups_are_rejected_at_the_stated_rate():
    rejected = []
    for rng in map(np.random.default_rng, range(400)):
        origins = np.repeat(np.arange(20), rng.integers(1, 9, 20))
        values = rng.normal(size=(20, 2))[origins] * np.where(origins < 6, 2, 1)[:, None] + rng.normal(
            0, 0.4, (len(origins), 2)
        )
        found = compared(values, np.where(origins < 6, "a", "b"), origins)
        rejected.append([found["groups"]["p_value"].min() < 0.05, found["methods"]["p_value"][0, 0].min() < 0.05])
    np.testing.assert_allclose(np.mean(rejected, axis=0), 0.05, atol=0.03)


def test_the_error_of_a_gain_is_its_spread_over_items(in_this_process, rng):
    x = (spherical_t(rng, 200_000, 3) @ rng.normal(size=(3, 3))).reshape(40, -1, 3)
    patches = rgdask.run_study({"corpus": {"kind": "vectors", "source": x}, "fit": "item"}, quiet=True)["patches"]
    gain, error = (patches[name].sel(transform="rg") for name in ("gain", "gain_se"))
    assert 0.7 < error.mean() / gain.std() < 1.4


def test_a_loaded_model_takes_an_image_or_a_recording(study, listen, tmp_path):
    result = study(pictures(tmp_path / "in", 2), "corpus.test=0.5")
    name = result["patches"]["item"].values[result["patches"]["held_out"].values][0]
    model, image = rgdask.load_model(result), picture(int(name[0]))
    bits = result["patches"]["log_likelihood"].sel(item=name, transform="rg").item()
    for given in (image, tmp_path / "in" / name):
        assert model.score(given) / 9 / np.log(2) == pytest.approx(bits, abs=1e-6)
    assert model.transform(image).shape == (126 * 158, 9)
    assert model.score_item(image).shape == model.transform_item(image).shape == image.shape
    for raw in (rgdask.patchify(image, 3), rgdask.patchify(image / 255, 3).values):
        with pytest.raises(InputError, match="raw pixels"):
            model.score(raw)
    with pytest.raises(InputError, match="cannot be read"):
        model.score(tmp_path / "out.zarr/zarr.json")


def test_tables_are_complete_and_users_text_stays_text(study, tmp_path, monkeypatch):
    names = ["=1+1", "a_b & $c$ 50%", "\\input{x}"]
    for at, name in enumerate(names * 2):
        save(tmp_path / "in" / name / f"{at}.png", picture(at, 48, 48))
    monkeypatch.setattr("rgdask.report.table._ROWS_AT_ONCE", 10)
    result = study(tmp_path / "in", "patches.sizes=[2, 3]")
    (tmp_path / "out.tables").mkdir()
    (tmp_path / "out.tables/patches_items.csv").touch()
    with pytest.raises(InputError, match="never replaced"):
        write_report(result, tmp_path / "out.html")
    assert write_report(result, tmp_path / "page") == f"{tmp_path}/page.html"
    items = pd.read_csv(tmp_path / "page.tables/patches_items.csv")
    np.testing.assert_allclose(items["delta_i"], result["patches"]["delta_i"].values.ravel())
    assert set(items["group"]) == {"'=1+1", *names[1:]}
    assert (
        len(pd.read_csv(tmp_path / "page.tables/patches_groups_compared.csv")) == 3 * 2 * 4
    )  # ΔI twice, and two gains
    latex = (tmp_path / "page.tables/patches_groups.tex").read_text()
    assert r"a\_b \& \$c\$ 50\%" in latex
    assert r"\textbackslash{}input\{x\}" in latex
    assert "We analysed 6 images" in (tmp_path / "page.html").read_text()


def test_a_loaded_model_of_sound_scales_integers_and_warns_of_what_is_far(listen, tmp_path):
    sound = (modulated_noise(seconds=1) * 2**15).astype(np.int16)
    model = rgdask.load_model(listen(record(tmp_path / "a.wav", sound, subtype="PCM_16"), "pairs.lags=1"), lag=1)
    assert model.score(sound) == pytest.approx(model.score(tmp_path / "a.wav"), abs=1e-6)
    with pytest.warns(UserWarning, match="times as far out"):
        model.score(np.column_stack([sound, sound[::-1]]) / 2**15)
