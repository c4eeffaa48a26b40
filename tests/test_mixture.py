"""The mixture, RG with Student's law, and the further algorithms of ICA."""

import dask.array as da
import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator
from synthetic import assert_same_numbers, picture, pictures, spherical_t
from test_transforms import worst_match

import rgdask
from rgdask import ICA, RadialGaussianization, RadialMixture, delta_i
from rgdask.methods.mixture import Mixture
from rgdask.methods.student import StudentRadial


def known_mixture(rng, n, d, apart):
    laws = []
    for nu in (3, 6, 20):
        mixing = rng.normal(size=(d, d)) * rng.lognormal(0, 0.7)
        laws.append(
            stats.multivariate_t(apart * rng.normal(size=d), mixing @ mixing.T + 0.05 * np.eye(d), nu, seed=rng)
        )
    x = rng.permutation(np.vstack([law.rvs(n // 3) for law in laws]))
    return x, special.logsumexp([law.logpdf(x) for law in laws], axis=0) - np.log(3)


@pytest.mark.parametrize("apart", [0, 5])
def test_a_known_mixture_is_recovered(apart, rng):
    x, truth = known_mixture(rng, 90_000, 5, apart)
    found = RadialMixture(8, max_iter=30).fit(x[:60_000]).score_samples(x[60_000:])
    assert abs(np.mean(found - truth[60_000:])) / 5 / np.log(2) < 0.01


def test_the_density_integrates_to_one_and_the_transform_inverts(rng):
    x, _ = known_mixture(rng, 30_000, 2, 2)
    mixture = RadialMixture(4, max_iter=20).fit(x)
    axis, step = np.linspace(-7, 7, 600, retstep=True)
    grid = np.stack(np.meshgrid(np.sinh(axis), np.sinh(axis)), axis=-1).reshape(-1, 2)
    assert (np.exp(mixture.score_samples(grid)) * np.sqrt(1 + grid**2).prod(axis=1)).sum() * step**2 == pytest.approx(
        1, abs=0.005
    )
    assert stats.ks_2samp(mixture.sample(20_000, 0)[:, 0], x[:, 0]).statistic < 0.02
    y, components, chances = mixture.transform(x), mixture.predict(x), mixture.predict_proba(x)
    np.testing.assert_allclose(mixture.inverse_transform(y, components), x, rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(chances.mean(axis=0), mixture.weights_, atol=0.01)
    joint = stats.norm.logpdf(y).sum(axis=1) + mixture.log_det_jacobian(x) + np.log(mixture.weights_[components])
    np.testing.assert_allclose(joint - np.log(chances.max(axis=1)), mixture.score_samples(x), atol=1e-6)
    lazy = da.from_array(x, (7000, 2))
    lazy = lazy[lazy[:, 0] < np.inf]  # of unknown length
    np.testing.assert_allclose(
        mixture.inverse_transform(mixture.transform(lazy), mixture.predict(lazy)), x, rtol=1e-6, atol=1e-8
    )
    assert mixture.predict([[np.nan, 1]]).tolist() == [-1]


@pytest.mark.parametrize("n", [3000, 60_000])
def test_it_gains_nothing_on_one_student_t_or_on_noise(n, rng):
    x, noise = spherical_t(rng, n, 6) @ rng.normal(size=(6, 6)), rng.normal(size=(n, 6))
    assert RadialMixture().fit(x).score(x) - RadialGaussianization().fit(x).score(x) < 0.005 * 6 * np.log(2)
    assert RadialMixture().fit(noise).n_components_ == 1
    assert abs(delta_i(RadialMixture().fit(noise), noise)) < (0.005 if n > 10_000 else 0.015)


@pytest.mark.parametrize(("n", "d", "apart", "classes"), [(400, 2, 20, 3), (6000, 2, 1000, 3), (4000, 32, 60, 4)])
def test_clusters_are_fitted_as_they_are_however_few_or_far(n, d, apart, classes, rng):
    centres, labels = apart * rng.normal(size=(classes, d)), rng.integers(0, classes, n + 3000)
    x = centres[labels] + rng.normal(size=(n + 3000, d))
    truth = special.logsumexp([stats.norm.logpdf(x[n:] - own).sum(axis=1) for own in centres], axis=0) - np.log(classes)
    mixture = RadialMixture(max_iter=10).fit(x[:n])
    assert (truth.mean() - mixture.score(x[n:])) / d < 0.04
    assert classes <= mixture.n_components_ <= 2 * classes
    assert mixture.n_iter_ <= 10


@pytest.mark.parametrize("length", [10, 100])
@pytest.mark.parametrize("d", [2, 6])
def test_two_thin_parallel_clusters_are_found_however_they_are_scaled_or_turned(d, length, rng):
    x, cluster = rng.normal(size=(1000, d)), rng.integers(2, size=1000)
    x[:, 0], x[:, 1] = length * x[:, 0], x[:, 1] + 8 * cluster
    turned = x @ stats.ortho_group.rvs(d, random_state=rng)
    for rows in (x, turned, x * rng.lognormal(0, 2, d), turned * rng.lognormal(0, 2, d)):
        mixture = RadialMixture().fit(rows)
        assert (mixture.n_components_, adjusted_rand_score(cluster, mixture.predict(rows))) == (
            2,
            pytest.approx(1, abs=0.01),
        )


def test_neither_the_order_of_rows_nor_one_wild_row_spoils_a_fit(rng):
    labels = np.sort(rng.integers(0, 160, 16_000))
    x = 8 * rng.normal(size=(160, 8))[labels] + rng.normal(size=(16_000, 8))
    in_order, shuffled = (RadialMixture(max_iter=5).fit(own).score(x) for own in (x, rng.permutation(x)))
    assert in_order == pytest.approx(shuffled, abs=0.5)
    x = rng.normal(size=(6000, 4))
    x[5] = 1e6
    assert RadialMixture(max_iter=5).fit(x).score(x[6:]) > stats.norm.logpdf(x[6:]).sum(axis=1).mean() - 0.2


def test_students_map_inverts_for_every_dimension_and_nu(rng):
    for d in range(1, 9):
        y = rng.normal(size=(d, 4)) * [1e-9, 1, 4, 8]
        for nu in np.geomspace(2, 1000, 120):
            np.testing.assert_allclose(StudentRadial(nu).forward(StudentRadial(nu).inverse(y))[0], y, rtol=1e-6)


def test_clusters_in_many_dimensions_are_found(rng):
    labels = np.sort(rng.integers(0, 10, 20_000))
    x = rng.normal(size=(20_000, 30)) + 3 * rng.normal(size=(10, 30))[labels]
    assert adjusted_rand_score(labels, RadialMixture(10, max_iter=10).fit(x).predict(x)) > 0.99


@pytest.mark.parametrize("harm", ["zeros", "copies", "rounded", "relu"])
def test_no_component_collapses(harm, rng):
    x = spherical_t(rng, 20_000, 4)
    x[::5] = {"zeros": 0, "copies": x[rng.integers(1, 5, 4000)]}.get(harm, x[::5])
    x = {"rounded": x.round(), "relu": x.clip(0)}.get(harm, x)
    assert RadialMixture(16, max_iter=20).fit(x).score_samples(x).max() < 8  # a width of 0.1 in each column gives 9


def test_tied_components_are_flips_and_turns_of_one_another():
    x = rgdask.patchify(rgdask.bandpass(picture(0, 200, 200), filter="dc"), 3).values
    mixture = RadialMixture(16, tie=True, max_iter=10).fit(x)
    terms = np.log(mixture.predict_proba(x[:50]) / mixture.weights_) + mixture.score_samples(x[:50])[:, None]
    turned = np.rot90(x[:50].reshape(-1, 3, 3), 1, (1, 2)).reshape(-1, 9)
    others = np.log(mixture.predict_proba(turned) / mixture.weights_) + mixture.score_samples(turned)[:, None]
    np.testing.assert_allclose(np.sort(terms), np.sort(others), atol=1e-6)
    assert RadialMixture(16, tie=True, max_iter=10).fit(x[:, :-1]).score(x[:, :-1]) == pytest.approx(
        mixture.score(x), abs=0.1
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass():
    results = check_estimator(RadialMixture(max_iter=3), on_fail=None)
    assert [(own["check_name"], own["exception"]) for own in results if own["status"] == "failed"] == []


@pytest.mark.slow
def test_a_study_trains_resumes_stores_applies_and_draws_it(study, tmp_path, monkeypatch):
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 10_000)
    monkeypatch.setattr(Mixture, "most_blocks", 2)
    source = pictures(tmp_path / "in", 4)
    options = source, "methods=[pca, {method: mixture, n_components: 16, tie: true, max_iter: 8}]", "corpus.test=0.25"
    result = study(*options)
    assert result["summary/patches"]["log_likelihood"].diff("transform").item() > 0.1
    update, calls = Mixture.update, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) in (4, 8):
            raise KeyboardInterrupt
        return update(*arguments)

    monkeypatch.setattr(Mixture, "update", interrupted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            study(*options, name="b")
    assert_same_numbers(result, study(*options, name="b"))
    assert len(calls) <= 10 + 2
    applied = rgdask.apply_model(tmp_path / "out.zarr", tmp_path / "y.zarr", method="mixture", item="0.png", quiet=True)
    back = rgdask.load_model(result, "mixture").inverse_transform(applied["vectors"], applied["mixture_component"])
    np.testing.assert_allclose(back, rgdask.patchify(rgdask.bandpass(picture(0)), 3, stride=3), atol=1e-5)
    rgdask.write_report(result, tmp_path / "out")
    assert (tmp_path / "out.figures/mixture.pdf").exists()


@pytest.mark.slow
def test_any_workers_give_the_same_bits_and_lost_states_are_made_again(study, tmp_path, monkeypatch):
    options = (
        pictures(tmp_path / "in", 3, rows=500, columns=600),
        "methods={method: mixture, n_components: 8, max_iter: 8}",
    )
    result = study(*options, "cluster.workers=2")
    update, calls = Mixture.update, []
    monkeypatch.setattr(Mixture, "update", lambda *own: calls.append(1) or (1 / (len(calls) - 7) and update(*own)))
    with pytest.raises(ZeroDivisionError):
        study(*options, name="b")
    for path in (tmp_path / "b.zarr.work/parts").iterdir():
        if b"Training" in path.read_bytes():
            path.write_bytes(b"damaged")
    assert_same_numbers(result, study(*options, name="b"))


@pytest.mark.parametrize(("d", "nu"), [(2, 3), (30, 8)])
def test_rg_with_students_law(d, nu, rng):
    x = spherical_t(rng, 100_000, d, nu) @ (mixing := rng.normal(size=(d, d)))
    rg = RadialGaussianization(radial="student").fit(x)
    assert rg.nu_ == pytest.approx(nu, rel=0.05)
    assert rg.score(x) == pytest.approx(stats.multivariate_t(shape=mixing.T @ mixing, df=nu).logpdf(x).mean(), abs=0.01)
    assert stats.kstest(np.square(rg.transform(x)).sum(axis=1), stats.chi2(d).cdf).statistic < 0.01
    points = np.vstack([x[:50], rg.mean_ + np.outer([0, 1e-12, 1e6], x[0])])
    np.testing.assert_allclose(rg.inverse_transform(rg.transform(points)), points, rtol=1e-6, atol=1e-9)


def test_adaptive_ica_separates_skewed_and_multimodal_sources_from_every_row(rng):
    n = 60_000
    lumps = rng.choice([-1.0, 0, 1], n, p=[1 / 6, 2 / 3, 1 / 6]) + rng.normal(0, 0.15, n)  # of a Gaussian's kurtosis
    sources = np.column_stack(
        [lumps, rng.gamma(6, size=n), rng.laplace(size=n), rng.uniform(size=n), rng.normal(size=n)]
    )
    x = sources @ rng.normal(size=(5, 5))
    assert worst_match(ICA("adaptive").fit_transform(x), sources) > 0.999
    few, every = (ICA("adaptive", max_samples=1000, passes=own).fit(da.from_array(x, (25_000, 5))) for own in (0, 15))
    assert worst_match(few.transform(x), sources) < 0.999 < worst_match(every.transform(x), sources)


@pytest.mark.parametrize("algorithm", ["herault-jutten", "nonlinear-pca"])
def test_the_early_algorithms_separate_sources_of_one_sort(algorithm, rng):
    heavy, light, mixing = rng.laplace(size=(10_000, 3)), rng.uniform(-2, 2, size=(10_000, 3)), rng.normal(size=(3, 3))
    for sources in (heavy, light):
        assert worst_match(ICA(algorithm).fit_transform(sources @ mixing), sources) > 0.99
    both = np.column_stack([heavy[:, 0] ** 3, light[:, :2]])
    assert worst_match(ICA(algorithm).fit_transform(both @ mixing), both) < 0.9
