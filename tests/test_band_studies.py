"""Studies of filterbanks and channels."""

import numpy as np
import pytest
import soundfile
import tifffile
from synthetic import assert_same_numbers, modulated_noise, picture, pictures, record, save

import rgdask
from rgdask import InputError, bandpass, delta_i, multi_information, patchify
from rgdask.cli import main
from rgdask.filters import Steerable
from rgdask.report import findings
from rgdask.report.page import write_report

PYRAMID = "filter={kind: steerable, scales: 2, orientations: 2}"


def colour(seed=0, **shape):
    return np.dstack([picture(seed, **shape) // 2 + picture(10 * seed + own, **shape) // 2 for own in (1, 2, 3)])


@pytest.mark.parametrize("fit", ["global", "item"])
def test_families_and_pairs_are_those_of_the_lazy_api(fit, study, tmp_path):
    image = picture(0, 160, 200)
    save(tmp_path / "a.png", image)
    options = PYRAMID, "patches.bands=family", "pairs={lags: 2, direction: column, across: true}"
    result = study(tmp_path / "a.png", *options, f"fit={fit}")
    bands = bandpass(image, filter="steerable", scales=2, orientations=2)
    assert result["patches"]["delta_i"].dims == ("item", "band", "patch_size", "transform")
    assert result["pairs"]["scale"].values.tolist() == [0, 0, 1, 1]
    for band, d in (("s0o1", 11), ("s1o0", 10)):
        x, model = patchify(bands, 3, family=band), rgdask.load_model(result, band=band)
        assert model.n_features_in_ == d
        assert result["patches"]["delta_i"].sel(band=band, transform="rg").item() == pytest.approx(
            delta_i(model, x), abs=0.002
        )
        applied = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / f"{band}.zarr", band=band, stride=1, quiet=True)
        np.testing.assert_allclose(applied["vectors"].dropna("sample")[:50], model.transform(x)[:50], atol=1e-4)
    pairs = patchify(bands.sel(band="s1o1"), lag=2, direction="column")
    assert result["pairs"]["mi"].sel(band="s1o1", transform="raw").item() == pytest.approx(
        multi_information(pairs, series=False), abs=1e-3
    )
    across, pair = result["band_pairs"]["mi"].isel(item=0), patchify(bands.sel(band=["s0o0", "s1o0"]), 1)
    np.testing.assert_array_equal(across.values, across.values.swapaxes(0, 1))
    np.testing.assert_array_equal(across.isnull().all("transform"), np.eye(4))
    left = multi_information(rgdask.load_model(result, band=["s1o0", "s0o0"]).transform(pair), series=False)
    assert across.sel(band="s1o0", other_band="s0o0", transform="rg") == pytest.approx(left, abs=1e-3)
    if fit == "global":
        again = study(tmp_path / "a.png", *options, f"model={tmp_path}/out.zarr", name="again")
        np.testing.assert_allclose(again["band_pairs"]["mi"], result["band_pairs"]["mi"], atol=1e-4)
        with pytest.raises(InputError, match=r"fitted with patches\.bands family"):
            study(tmp_path / "a.png", PYRAMID, f"model={tmp_path}/out.zarr", name="other")
    with pytest.raises(InputError, match="band: choose one of s0o0"):
        rgdask.load_model(result)


@pytest.mark.parametrize("kind", ["images", "sounds"])
def test_tiled_and_whole_agree(kind, study, tmp_path, monkeypatch):
    if kind == "images":
        source, options = (
            save(tmp_path / "a.png", picture(0, 900, 120)),
            [PYRAMID, "pairs={lags: 70, direction: diagonal}"],
        )
    else:
        source = record(tmp_path / "a.wav", modulated_noise(seconds=5))
        options = [
            "filter.frequency=[900, 3000]",
            "pairs={lags: 4, across: true, samples: 30000}",
            "patches={sizes: 2, bands: together}",
        ]
    whole = study(source, *options, "corpus.normalize=rms", kind=kind)
    monkeypatch.setattr("rgdask.pipeline.tiles.TILE_VALUES", 60_000 if kind == "images" else 150_000)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 10_000)
    tiled = study(source, *options, "corpus.normalize=rms", kind=kind, name="tiled")
    for group, name in [("patches", "delta_i"), ("pairs", "mi"), *[("band_pairs", "mi")] * (kind == "sounds")]:
        np.testing.assert_array_equal(tiled[group]["n_vectors"], whole[group]["n_vectors"])
        np.testing.assert_allclose(tiled[group][name], whole[group][name], atol=0.002)


def test_a_corpus_is_filtered_once_a_pass(study, tmp_path, monkeypatch):
    calls, apply_bands = [], Steerable.apply_bands
    monkeypatch.setattr(Steerable, "apply_bands", lambda *own: calls.append(1) or apply_bands(*own))
    study(pictures(tmp_path / "in", 2, rows=64, columns=64), PYRAMID, "patches.sizes=[2, 3]", "pairs={lags: [1, 2]}")
    assert len(calls) <= 2 * 6  # the survey, the moments, the radii, measuring, own fits, and the example


def test_channels_are_read_at_full_depth_and_studied_apart_or_together(study, tmp_path, rng):
    deep = colour().astype(np.uint16) * 200 + rng.integers(0, 200, (128, 160, 3), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", deep)
    each = study(tmp_path / "a.tif", "corpus.channels=each", "fit=item")
    np.testing.assert_array_equal(
        rgdask.get_item(rgdask.open_corpus(tmp_path / "out.corpus.zarr"), 0), np.moveaxis(deep, -1, 0)
    )
    assert each["patches"]["item"].values.tolist() == ["a.tif#red", "a.tif#green", "a.tif#blue"]
    together = study(tmp_path / "out.corpus.zarr", "corpus.channels=together", "corpus.columns=[Blue, 0]", name="b")
    assert together["patches"]["channel"].values.tolist() == ["blue", "red"]
    np.save(tmp_path / "blue.npy", deep[..., 2])
    alone = study(tmp_path / "blue.npy", name="c")["patches"]["delta_i"][0]
    for values in (each["patches"]["delta_i"][2], together["patches"]["delta_i"][0, 0]):
        np.testing.assert_allclose(values, alone, atol=1e-3)
    mixed = [
        study(tmp_path / source, name=name)["patches"]["delta_i"]
        for source, name in (("a.tif", "d"), ("out.corpus.zarr", "e"))
    ]
    np.testing.assert_allclose(*mixed, atol=1e-4)
    with pytest.raises(InputError, match="were mixed"):
        study(tmp_path / "d.corpus.zarr", "corpus.channels=each", name="f")
    save(tmp_path / "grey.png", picture())
    with pytest.raises(InputError, match=r"differ in their channels: grey.png \(grey\)"):
        study([tmp_path / "a.tif", tmp_path / "grey.png"], "corpus.channels=together", name="g")


def test_a_tiffs_further_bands_and_a_recordings_ears_are_channels(study, listen, tmp_path, rng):
    cube = rng.integers(1, 4000, (40, 48, 6), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", cube, photometric="minisblack", planarconfig="contig")
    study(tmp_path / "a.tif", "corpus.channels=together", "patches={sizes: 1, bands: together}")
    np.testing.assert_array_equal(
        rgdask.get_item(rgdask.open_corpus(tmp_path / "out.corpus.zarr"), 0), np.moveaxis(cube, -1, 0)
    )
    ears = rng.normal(size=(96_000, 2)) @ np.linalg.cholesky([[1, 0.8], [0.8, 1]]).T / 10
    result = listen(
        record(tmp_path / "a.wav", ears, 48_000),
        "corpus={kind: sounds, channels: together, rate: 32000}",
        f"corpus.source={tmp_path}/a.wav",
        "pairs={lags: [], across: true}",
        name="b",
    )
    left = result["band_pairs"]["mi"].sel(band="left", other_band="right").values[0]
    np.testing.assert_allclose(left, [-np.log2(0.36) / 2, 0, 0], atol=0.04)
    assert "pairs" not in result.children
    write_report(result, tmp_path / "b.zarr")


def test_patches_without_their_means_have_the_closed_form(study, tmp_path, rng):
    np.save(tmp_path / "a.npy", rng.normal(size=(300, 300, 3)))
    result = study(
        tmp_path / "a.npy",
        "filter.kind=dc",
        "corpus.log=false",
        "corpus.channels=together",
        "patches={sizes: 2, bands: together}",
    )
    kept = np.eye(3) - 1 / 4  # the covariance of three of four values that have lost their mean
    np.testing.assert_allclose(result["patches"]["delta_i"], -np.log2(np.linalg.det(kept / 0.75)) / 6, atol=0.004)
    assert result["patches"]["redundant"].item() == "3, 7, 11"
    x = patchify(bandpass(np.load(tmp_path / "a.npy"), filter="dc", log=False, channels="together"), 2)
    np.testing.assert_allclose(np.cov(rgdask.load_model(result, "pca").transform(x).T), np.eye(9), atol=1e-4)


def test_rg_in_the_zca_basis_looks_like_the_picture(rng):
    filtered = bandpass(picture())
    x = patchify(filtered, 5)
    pca, zca = (rgdask.RadialGaussianization(basis).fit(x) for basis in ("pca", "zca"))
    np.testing.assert_allclose(zca.score_samples(x), pca.score_samples(x), atol=1e-8)
    back = rgdask.unpatchify(zca.transform(x), filtered, 5)
    assert back.to_series().corr(filtered.to_series()) > 0.5


def test_apply_writes_a_wav_file(listen, study, tmp_path, rng, capsys):
    for seed in range(2):
        record(tmp_path / f"in/{seed}.wav", modulated_noise(seed, 1))
    result = listen(tmp_path / "in", "pairs={lags: 4, samples: 5000}", "corpus.segment=0.5")
    command = ["apply", f"{tmp_path}/out.zarr", f"{tmp_path}/y.wav", "--lag=4"]
    mine = record(tmp_path / "y.wav.work/mine.wav", np.zeros(9))
    assert main(command) == 2
    assert "with --item" in capsys.readouterr().err
    assert [main([*command, "--item=1.wav", *more]) for more in ([], [], ["--overwrite"])] == [0, 2, 0]
    sound, rate = soundfile.read(tmp_path / "y.wav")
    expected = rgdask.load_model(result, lag=4, item="1.wav#1").transform_item(modulated_noise(1, 1)[22_050:]).fillna(0)
    assert (len(sound), rate, round(np.abs(sound).max(), 4)) == (44_100, 44_100, 0.99)
    assert np.corrcoef(sound[22_050:], expected)[0, 1] > 0.9999
    assert mine.exists()
    assert sorted(path.name for path in tmp_path.glob("y.wav*")) == ["y.wav", "y.wav.work"]
    assert main([*command[:2], f"{tmp_path}/in/0.wav", "--lag=4", "--item=1.wav", "--overwrite"]) == 2
    sources = rng.laplace(size=(20_000, 2)) / 20
    study(record(tmp_path / "mixed.wav", sources @ [[1, 0.5], [0.4, 1]]), "methods=ica", kind="vectors", name="b")
    separated = rgdask.apply_model(tmp_path / "b.zarr", tmp_path / "s.WAV", method="ica", quiet=True)["samples"]
    assert np.abs(np.corrcoef(separated.T, sources.T)[:2, 2:]).max(axis=0).min() > 0.99


def test_columns_of_a_table_are_chosen_and_paired(study, tmp_path, rng):
    x = rng.normal(size=(20_000, 4))
    x[:, 3] += x[:, 0]
    np.save(tmp_path / "x.npy", x)
    result = study(tmp_path / "x.npy", "corpus.columns=[3, 0, 1]", "pairs.across=true", kind="vectors")
    np.testing.assert_allclose(
        result["band_pairs"]["mi"].sel(band="3", transform="raw")[0], [np.nan, 0.5, 0], atol=0.03
    )
    np.save(tmp_path / "y.npy", x[:, [3, 0, 1]])
    alone = study(tmp_path / "y.npy", kind="vectors", name="b")
    np.testing.assert_allclose(result["patches"]["delta_i"], alone["patches"]["delta_i"], atol=1e-9)
    applied = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "z.zarr", method="pca", band=["0", "3"], quiet=True)
    np.testing.assert_allclose(np.cov(applied["vectors"].T), np.eye(2), atol=1e-3)


@pytest.mark.slow
def test_a_client_gives_the_same_bits_and_the_report_has_its_figures(study, tmp_path, request):
    for seed in range(2):
        save(tmp_path / f"in/{seed}.png", colour(seed, rows=64, columns=80))
    options = "corpus.channels=together", "patches={sizes: 2, bands: together}", "pairs={lags: 1, across: true}"
    here = study(tmp_path / "in", *options)
    request.getfixturevalue("client")
    assert_same_numbers(here, study(tmp_path / "in", *options, name="b"))
    write_report(here, tmp_path / "out.zarr")
    assert {"bands", "band_pairs", "example", "bases"} <= {path.stem for path in (tmp_path / "out.figures").iterdir()}


@pytest.mark.slow
def test_white_noise_leaves_nothing_after_pca(study, listen, tmp_path, rng):
    np.save(tmp_path / "a.npy", rng.normal(size=(1536, 1536)))
    seen = study(
        tmp_path / "a.npy",
        "filter={kind: steerable, orientations: 2}",
        "corpus.log=false",
        "methods=pca",
        "patches=null",
        "pairs={lags: 1, across: true, samples: 150000}",
    )
    bank = (
        "filter.frequency={low: 100, high: 12000, count: 6}",
        "methods=pca",
        "pairs={lags: [11, 176], across: true, samples: 150000}",
    )
    heard = listen(record(tmp_path / "a.wav", rng.normal(size=44_100 * 90) / 10), *bank, name="b")
    for left in (
        result[group]["mi"].sel(transform="pca") for result in (seen, heard) for group in ("pairs", "band_pairs")
    ):
        assert left.count() >= 6
        assert np.abs(left).max() < 0.015


def test_rg_removes_a_shared_envelope_and_too_few_samples_are_withheld(listen, tmp_path, rng):
    envelope = np.exp(np.repeat(rng.normal(size=16), 11_025))
    record(tmp_path / "a.wav", envelope * rng.normal(size=len(envelope)) / 100)
    result = listen(tmp_path / "a.wav", "filter.frequency=[20, 2000, 9000]", "pairs={lags: [], across: true}")
    raw, _, rg = result["band_pairs"]["mi"].sel(band="2000Hz", other_band="9000Hz").values[0]
    assert raw > 0.15
    assert rg < 0.1 * raw
    assert result["band_pairs"]["reason"].sel(band="20Hz", other_band="9000Hz").item() == "too few independent samples"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cousins", "parents", "alone", "family"),
    [
        ("imk00152", [0.040, 0.040, 0.002], [0.143, 0.065, 0.017], [1.176, 1.290], [1.152, 1.258]),
        ("imk00405", [0.009, 0.003, 0.012], [0.103, 0.003, 0.001], [1.485, 1.494], [1.430, 1.442]),
        ("imk01769", [0.064, 0.064, 0.010], [0.194, 0.169, 0.020], [1.076, 1.306], [1.022, 1.253]),
        ("imk03584", [0.003, 0.003, 0.022], [0.085, 0.054, 0.007], [1.048, 1.122], [1.000, 1.061]),
    ],
)
def test_real_bands_match_a_plain_implementation(name, cousins, parents, alone, family, study, data):
    options = data / f"vanhateren/{name}.iml", "corpus.crop=512", "filter={kind: steerable, scales: 2}", "fit=item"
    result = study(*options, "pairs={lags: [], across: true}")
    across = result["band_pairs"]["mi"].sel(band="s0o0", other_band=["s0o2", "s1o0"])
    np.testing.assert_allclose(across[0], [cousins, parents], atol=0.01)
    for own, expected in ((result, alone), (study(*options, "patches.bands=family", name="b"), family)):
        np.testing.assert_allclose(own["patches"]["delta_i"].sel(band="s0o0")[0, 0], expected, atol=0.01)


def test_own_and_shared_fits_are_compared_in_the_same_bands(study, tmp_path):
    result = study(
        pictures(tmp_path / "in", 3, rows=96, columns=96), "filter={kind: steerable, scales: 4, orientations: 1}"
    )
    own, shared = (
        result["patches"][name].squeeze("patch_size").diff("transform") for name in ("delta_i_own", "delta_i")
    )
    assert own.count() < shared.count()
    assert f"{(shared - own).mean().item():+z.3f} comes from" in findings.headline(result)
    assert "3 images and 3 bands" in findings.headline(result)
