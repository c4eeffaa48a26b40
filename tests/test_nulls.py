"""Findings where there is nothing to find, and the surrogates that show it."""

import re

import nulls
import numpy as np
import pytest
from scipy import ndimage, signal, stats
from synthetic import assert_same_numbers, modulated_noise, picture, pictures, save

import rgdask
from rgdask.report import findings
from rgdask.signals import srgb
from rgdask.signals.surrogate import with_random_phases


def noise_in_two_classes(folder, rng, count=8):
    for name, deviation in (("forest", 0.05), ("city", 0.2)):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            np.save(folder / name / f"{number}.npy", deviation * rng.normal(size=(96, 96)))
    return folder


def test_classes_that_differ_in_contrast_do_not_differ_in_dependence(study, tmp_path, rng):
    result = study(noise_in_two_classes(tmp_path / "in", rng), "corpus.test=0.5", "corpus.log=false")
    text = findings.headline(result)
    assert "the groups show no difference in dependence" in text
    ratio = re.search(r"They differ in contrast: the RMS of city is (\S+) times that of forest", text)[1]
    assert float(ratio) == pytest.approx(4, abs=0.1)
    tests = result["comparisons/patches/groups"].to_dataset().sel(transform="rg", group="city", other_group="forest")
    assert abs(tests["difference"].sel(quantity="gain_own")) < 0.005 < abs(tests["difference"].sel(quantity="gain"))


def test_nor_do_they_where_the_log_gives_the_stronger_noise_a_tail(study, tmp_path, rng):
    for name, deviation in (("forest", 0.05), ("city", 0.2)):
        for number in range(6):
            noise = np.clip(0.5 + deviation * rng.normal(size=(96, 96)), 0, 1)
            save(tmp_path / f"in/{name}/{number}.png", np.round(255 * noise).astype(np.uint8))
    text = findings.headline(study(tmp_path / "in", "corpus.test=0.5", "patches.sizes=5"))
    assert "the groups show no difference in dependence" in text
    assert "They differ in contrast" in text


@pytest.mark.parametrize("fit", ["global", "group"])
def test_a_planted_difference_in_dependence_is_found(fit, in_this_process):
    assert nulls.claims_a_difference(0, fit, dependences=(0.1, 0.7))


@pytest.mark.slow
@pytest.mark.parametrize(("fit", "first_seed"), [("global", 0), ("group", 100)])
def test_few_null_studies_claim_a_difference(fit, first_seed, in_this_process):
    """`benchmarks/nulls.py` runs 100 of each."""
    assert sum(nulls.claims_a_difference(first_seed + number, fit) for number in range(25)) <= 2


def test_a_pyramid_of_white_noise_has_nothing_beyond_its_filters_overlap(study, rng):
    options = "filter={kind: steerable, scales: 1}", "patches=null", "pairs={lags: [], across: true}"
    text = findings.headline(study(rng.normal(size=(2, 128, 128)), "corpus.log=false", *options))
    opening, shared = (
        text.removeprefix("Pairs of the 4 bands have ").split()[0],
        text.split("on average ")[1].split()[0],
    )
    assert abs(float(opening)) < 0.01
    assert float(shared) > 0.15


def test_each_comparison_has_one_interval_which_agrees_with_its_p(study, tmp_path):
    for seed in range(8):
        save(tmp_path / "in" / "ab"[seed % 2] / f"{seed}.png", picture(seed, 56, 56))
    result = study(tmp_path / "in", "methods=[pca, zca, dn, rg]", "patches.sizes=[2, 3]")
    for between in ("methods", "groups"):
        tests = result[f"comparisons/patches/{between}"].to_dataset()
        np.testing.assert_array_equal(tests["p_value"] < 0.05, abs(tests["difference"]) > tests["interval"])
    tests = result["comparisons/patches/methods"].to_dataset().sel(group="(all)", patch_size=3, quantity="delta_i")
    lead = tests.sel(transform="rg", other_transform="dn")
    assert f"DN ({lead['difference']:.3f} ± {lead['interval']:.3f})" in findings.headline(result)


def test_a_surrogate_keeps_the_spectrum_and_the_correlation_of_channels(rng):
    left = signal.lfilter([1], [1, -0.9], modulated_noise(seconds=4))
    sound = np.stack([left, 0.5 * left + left.std() * rng.laplace(size=len(left))]) + 3
    surrogate = with_random_phases(sound, (1,), seed=0)
    np.testing.assert_allclose(*(signal.welch(x, nperseg=64)[1] for x in (surrogate, sound)), rtol=0.06)
    np.testing.assert_allclose(np.cov(surrogate), np.cov(sound), rtol=0.01)
    np.testing.assert_allclose(surrogate.mean(axis=1), sound.mean(axis=1))
    assert abs(stats.kurtosis(surrogate, axis=1)).max() < 0.1 < stats.kurtosis(sound, axis=1).min()


def test_the_borders_of_an_image_add_no_power_to_its_surrogate(rng):
    image = np.linspace(0, 50, 200) + ndimage.gaussian_filter(rng.normal(size=(160, 200)), 1)
    surrogate = with_random_phases(image, (0, 1), seed=0)
    assert np.diff(surrogate, 2).std() == pytest.approx(np.diff(image, 2).std(), rel=0.05)


@pytest.mark.slow
def test_a_sweep_sets_a_result_beside_its_surrogate(study, tmp_path):
    folder = pictures(tmp_path / "in", 5)
    result = study(folder, "sweep={corpus.surrogate: [none, phases]}")
    delta_i = result["patches"]["delta_i_own"].squeeze()
    real, null = (delta_i.sel(transform="rg") - delta_i.sel(transform="pca")).transpose("corpus_surrogate", "item")
    assert abs(null).max() < 0.005 < real.min()

    tests = result["comparisons/patches/corpus_surrogate"].to_dataset().sel(quantity="gain_own", transform="rg")
    found = tests.sel(corpus_surrogate="none", other_corpus_surrogate="phases")
    assert found["p_uncorrected"].item() == pytest.approx(stats.ttest_rel(real, null).pvalue)
    assert "show an effect of corpus.surrogate on patches" in findings.headline(result)

    alone = study(folder, "corpus.surrogate=phases", name="alone")
    assert_same_numbers(rgdask.select_point(result, {"corpus.surrogate": "phases"}), alone)
    redrawn = study(folder, "corpus.surrogate=phases", "seed=1", name="redrawn")
    assert (redrawn["patches"]["delta_i"] != alone["patches"]["delta_i"]).all()


@pytest.mark.parametrize(("decimals", "dtype"), [(1, "f8"), (2, "f4"), (3, "f4")])
def test_a_rounded_table_and_its_surrogate_lose_the_same_column(decimals, dtype, study, rng):
    x = 30 * rng.laplace(size=(2, 5000, 6))
    x = (x - x.mean(axis=2, keepdims=True)).round(decimals).astype(dtype)
    result = study(x, "sweep={corpus.surrogate: [none, phases]}", "methods=pca", kind="vectors")
    assert result["patches"]["redundant"].values.ravel().tolist() == ["5"] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("corpus", "experiments"),
    [
        ({"kind": "images", "source": "vanhateren", "crop": 400, "limit": 4}, {"patches": {"sizes": 5}, "pairs": None}),
        ({"kind": "sounds", "source": "sounds"}, {"patches": {"sizes": 3}, "pairs": None}),
    ],
)
def test_no_method_gains_on_a_surrogate_of_real_data(corpus, experiments, data, in_this_process):
    corpus = corpus | {"source": data / corpus["source"]}
    gains = nulls.gains_of_a_surrogate(corpus, ["pca", "zca", "ica", "rg", "lp", "dn", "rbig"], **experiments)
    assert len(gains["patches"]) == 6
    assert gains["patches"].max() < 0.005


def test_srgbs_curve_has_its_published_values_and_slope():
    codes = np.array([0, 10, 11, 128, 188, 255]) / 255
    np.testing.assert_allclose(srgb.to_light(codes), [0, 0.003035, 0.003347, 0.215861, 0.502886, 1], atol=1e-6)
    np.testing.assert_allclose(srgb.to_codes(srgb.to_light(codes)), codes, atol=1e-12)
    slopes = (srgb.to_light(codes + 1e-7) - srgb.to_light(codes)) / 1e-7
    np.testing.assert_allclose(srgb.light_per_code(codes), slopes, rtol=1e-4)


@pytest.mark.parametrize("channels", ["mix", "together"])
def test_linear_studies_the_light_that_a_file_codes(channels, study, tmp_path):
    codes = np.stack([picture(seed) for seed in range(3)], axis=-1)
    light = np.where(codes <= 10, codes / 255 / 12.92, ((codes / 255 + 0.055) / 1.055) ** 2.4)
    options = f"corpus.channels={channels}", "corpus.flat=keep"
    coded = study(save(tmp_path / "in/a.png", codes), "corpus.linear=true", *options)
    expected = study([light], *options, name="light")
    np.testing.assert_allclose(coded["patches"]["delta_i"], expected["patches"]["delta_i"], atol=1e-4)
    assert rgdask.load_model(coded, band="red" if channels == "together" else None).score(codes) == pytest.approx(
        rgdask.load_model(expected, band="red" if channels == "together" else None).score(light), abs=1e-3
    )
