"""What the finding may claim."""

import numpy as np
import pytest
from scipy import stats
from synthetic import modulated_noise, pictures, record

from rgdask.report import findings, tables
from rgdask.report.means import mean_and_interval
from rgdask.report.summary import summarize


@pytest.fixture
def with_values(study, tmp_path):
    """A real result whose estimates are replaced, by method."""

    def make(group, **values):
        methods = ",".join(method for method in values if method != "raw")
        folder = pictures(tmp_path / "in", 4, rows=64, columns=64)
        result = study(
            folder, "fit=item", f"methods=[{methods}]", *["pairs.lags=1", "patches=null"] * (group == "pairs")
        )
        measures = result[group].to_dataset()
        measures["mi" if group == "pairs" else "delta_i"][:, 0] = np.transpose(list(values.values()))
        result[group], result[f"summary/{group}"] = measures, summarize(measures)
        return result

    return make


def test_undoing_pcas_harm_is_no_gain_and_worse_means_worse_than_raw(with_values):
    raw = np.array([0.1, 0.2, 0.3, 0.4])
    result = with_values("pairs", raw=raw, pca=raw + 0.1, zca=raw, rg=raw + 0.05)
    summary = result["summary/pairs"].to_dataset().isel(group=0, lag=0)
    np.testing.assert_allclose(summary["gain"].sel(transform=["zca", "rg"]), [0, -0.05], atol=1e-12)
    assert [row[-1] for row in tables.summary_table(result, "pairs").rows] == ["", "4/4", "0/4", "4/4"]
    assert "share on average 0.250 bits, of which ZCA leaves 0.250 (100%)" in findings.headline(result)
    assert "does best" not in findings.headline(result)


@pytest.mark.parametrize(
    ("lead", "verdict"), [([0.05, -0.04, 0.06, -0.02], "or ICA (0.013 ±"), ([0.012, 0.013] * 2, "RG does best")]
)
def test_a_winner_needs_a_paired_interval_that_excludes_zero(lead, verdict, with_values):
    ica = np.array([0.6, 0.7, 0.8, 0.9])
    assert verdict in findings.headline(with_values("patches", pca=ica - 0.1, ica=ica, rg=ica + lead))


def test_a_global_fit_that_stalled_is_listed_though_the_first_item_has_no_estimate(study, tmp_path, rng):
    np.save(tmp_path / "x.npy", rng.normal(size=(2, 64, 64)) * np.array([0, 1])[:, None, None])
    result = study(tmp_path / "x.npy", "corpus.log=false")
    result["patches"]["converged"].loc[{"transform": "rg"}] = False
    flat, stalled = tables.problem_table(result).rows
    assert (flat[0], stalled) == ("0", ["(global fit)", "patches: all", "rg did not converge"])


def test_the_finding_states_its_conditions(study, tmp_path):
    text = findings.headline(study(pictures(tmp_path / "in"), "pairs.lags=1", "corpus.log=false"))
    assert all(words in text for words in ("global fit", "annulus", "no log", "along rows"))


def test_noise_of_different_contrasts_is_judged_within_items(study, tmp_path, rng):
    np.save(tmp_path / "noise.npy", rng.normal(size=(4, 256, 256)) * np.array([1, 2, 4, 8])[:, None, None])
    options = tmp_path / "noise.npy", "corpus.log=false", "pairs.lags=1", "methods=[pca,ica,rg]"
    shared, own = study(*options), study(*options, "fit=item", name="own")
    for group, name, same in (("patches", "delta_i", ["pca", "rg"]), ("pairs", "mi", ["raw", "pca", "rg"])):
        stored = shared[group][f"{name}_own"]
        np.testing.assert_array_equal(stored.sel(transform=same), own[group][name].sel(transform=same))
        assert stored.sel(transform="ica").isnull().all()
    summary = shared["summary/patches"].to_dataset().sel(transform="rg")
    assert summary["gain"].item() < -0.02
    assert summary["gain_own"].item() == pytest.approx(0, abs=0.002)
    assert f"{(summary['gain_own'] - summary['gain']).item():.3f} is lost to differences" in findings.headline(shared)
    assert "no dependence of RG's kind" in findings.suitability(shared, 3)
    np.testing.assert_allclose(shared["diagnostics/patches"]["kurtosis"].median("projection"), 3, atol=0.05)


def test_rg_suits_a_shared_variance_and_ica_independent_sources(study, tmp_path, rng):
    assert "so RG suits them" in findings.suitability(study(pictures(tmp_path / "in")), 3)
    np.save(tmp_path / "x.npy", rng.laplace(size=(3, 20_000, 4)) @ rng.normal(size=(4, 4)))
    result = study(tmp_path / "x.npy", "methods=[pca,ica,rg]", kind="vectors", name="sources")
    assert "ICA suits them better" in findings.suitability(result, 4)


def test_segments_of_one_recording_are_not_independent(study, tmp_path):
    for seed in range(3):
        record(tmp_path / f"in/{seed}.wav", modulated_noise(seed, seconds=3))
    options = "corpus.segment=1", "pairs.lags=4"
    result = study(tmp_path / "in", *options, kind="sounds")
    low, high = stats.ttest_1samp(result["pairs"]["mi"][:, 0, 0].groupby("file").mean(), 0).confidence_interval()
    assert result["summary/pairs"]["mi_interval"][0, 0, 0].item() == pytest.approx((high - low) / 2)
    alone = study(tmp_path / "in/0.wav", *options, kind="sounds", name="alone")
    assert alone["summary/pairs"]["mi_interval"].isnull().all()
    assert "no method is named best" in findings.headline(alone)


def test_intervals_cover_with_files_of_unequal_length(rng):
    origins = np.repeat(np.arange(8), [1, 1, 2, 3, 5, 8, 13, 21])
    values = rng.normal(size=(8, 4000))[origins] + 0.5 * rng.normal(size=(len(origins), 4000))
    mean, interval = mean_and_interval(values, origins)
    assert 0.92 < np.mean(np.abs(mean) < interval) < 0.98
