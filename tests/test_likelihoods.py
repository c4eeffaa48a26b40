"""Likelihoods of quantised and of impossible data, and what a fit says of its own search."""

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from synthetic import picture, pictures, spherical_t

import rgdask
from rgdask import InputError
from rgdask.report import findings
from rgdask.report.fit_tables import parameter_tables


def entropy_of(integers):
    return stats.entropy(np.unique(integers, return_counts=True)[1], base=2)


@pytest.mark.parametrize("method", ["pca", "ica", "rg", "rbig"])
def test_no_model_of_eight_bit_noise_beats_its_entropy(method, study, rng):
    images = np.round(128 + 0.6 * rng.normal(size=(4, 128, 128))).astype(np.uint8)
    options = "filter.kind=none", "corpus.log=false", "corpus.flat=keep", "corpus.test=0.25", "patches.sizes=2"
    result = study(images, *options, f"methods={method}")
    held_out = images[result["corpus"]["held_out"].values][0]
    from_study = np.log2(255) - result["summary/patches"]["log_likelihood"].item()
    from_score = np.log2(255) - rgdask.load_model(result, method).score(held_out) / 4 / np.log(2)
    # A Gaussian is 0.12 bits from dithered noise of so few levels, and ICA's marginals can follow those.
    assert 0 < from_study - entropy_of(held_out) < (0.05 if method == "ica" else 0.13)
    assert from_score == pytest.approx(from_study, abs=0.015)


@pytest.mark.parametrize(
    "estimator",
    [rgdask.ICA, rgdask.RadialGaussianization, rgdask.IterativeGaussianization, rgdask.LpRadialFactorization],
)
def test_no_estimator_of_whole_numbers_beats_their_entropy(estimator, rng):
    train, test = np.round(0.6 * rng.normal(size=(2, 20_000, 3)))
    bits = -estimator().fit(train).score(test) / 3 / np.log(2)
    assert -0.01 < bits - entropy_of(test) < 0.13


def test_score_of_a_photograph_is_the_studys_likelihood(study, data):
    files = sorted((data / "kodak-grey/train").iterdir())[:2]
    options = "filter.kind=none", "corpus.log=false", "corpus.crop=200", "corpus.test=0.5", "methods=ica"
    result = study(files, *options)
    (held_out,) = np.array(files)[result["corpus"]["held_out"].values]
    image = np.asarray(Image.open(held_out))
    top, left = (np.array(image.shape) - 200) // 2
    score = rgdask.load_model(result, "ica").score(image[top : top + 200, left : left + 200]) / 9 / np.log(2)
    assert score == pytest.approx(result["summary/patches"]["log_likelihood"].item(), abs=0.005)


@pytest.mark.parametrize("third", [lambda x: np.full(len(x), 7.0), lambda x: x.sum(axis=1)], ids=["constant", "sum"])
def test_rows_that_break_a_relation_of_the_fit_are_ruled_out(third, study, tmp_path, rng):
    train, test = (np.column_stack([x, third(x)]) for x in rng.normal(size=(2, 3000, 2)))
    strayed = test.copy()
    strayed[::2, 2] += 3
    result = study(train, kind="vectors")
    for model in (rgdask.RadialGaussianization().fit(train), rgdask.load_model(result)):
        assert np.isfinite(model.score(test))
        assert np.isneginf(model.score_samples(strayed)).tolist() == [True, False] * 1500
        with pytest.raises(InputError, match="were constant in the fit, or followed from the others"):
            model.score(strayed)
    scored = study([test, strayed], f"model={tmp_path}/out.zarr", kind="vectors", name="scored")["patches"]
    assert scored["log_likelihood"].notnull().all(["patch_size", "transform"]).values.tolist() == [True, False]
    assert "constant or redundant in the fit" in scored["reason"].values[1, 0]
    np.save(tmp_path / "strayed.npy", strayed)
    applied = rgdask.apply_model(
        tmp_path / "out.zarr", tmp_path / "y.zarr", source=tmp_path / "strayed.npy", quiet=True
    )
    assert np.isneginf(applied["log_density"]).values.tolist() == [True, False] * 1500


def two_clusters(rng):
    return spherical_t(rng, 6000, 3) + 6 * rng.integers(2, size=(6000, 1))


@pytest.mark.parametrize("draw", [two_clusters, lambda rng: rng.normal(size=(6000, 3))])
def test_a_mixture_that_was_cut_short_has_not_converged(draw, rng):
    x = draw(rng)
    assert not rgdask.RadialMixture(4, max_iter=1).fit(x).converged_
    assert rgdask.RadialMixture(4).fit(x).converged_


def test_a_fit_keeps_its_history_and_the_report_its_parameters(study, rng):
    x = rng.laplace(size=(20_000, 3)) @ rng.normal(size=(3, 3))
    methods = "methods=[pca, ica, lp, rbig, {method: rg, radial: student}, {method: mixture, n_components: 4}]"
    result = study(x, methods, kind="vectors")
    removed = result["patches"]["delta_i"].squeeze()
    for method in ("ica", "rbig", "mixture"):
        steps, gained = rgdask.load_model(result, method).history_.T
        assert (steps[0], gained[0]) == (0, 0)
        assert (np.diff(steps) > 0).all()
    # ICA's search begins at ZCA, so it should have gained what ICA removes beyond that.
    beyond_zca = removed.sel(transform="ica") - rgdask.delta_i(rgdask.Whitening("zca").fit(x), x)
    assert rgdask.load_model(result, "ica").history_[:, 1].max() == pytest.approx(beyond_zca.item(), abs=0.03)

    (table,) = parameter_tables(result)
    shown = table.data.squeeze()
    assert shown["p"].sel(transform="lp") == pytest.approx(rgdask.load_model(result, "lp").p_)
    assert shown["nu"].sel(transform="rg") == pytest.approx(rgdask.load_model(result, "rg").nu_)
    assert shown["components"].sel(transform="mixture") == len(rgdask.load_model(result, "mixture").weights_)


def test_a_renamed_method_gives_the_same_result(study, tmp_path):
    folder = pictures(tmp_path / "in", rows=64, columns=64)
    plain = study(folder)
    renamed = study(folder, "methods=[{method: pca, name: white}, {method: rg, name: radial}]", name="renamed")
    for name in ("gain", "gain_own", "gain_interval", "worse_than_pca"):
        np.testing.assert_array_equal(renamed["summary/patches"][name], plain["summary/patches"][name])
    assert findings.headline(renamed).replace("white", "PCA").replace("radial", "RG") == findings.headline(plain)
    assert rgdask.load_model(renamed).score(picture()) == rgdask.load_model(plain).score(picture())
