import numpy as np
import pytest
import soundfile
from scipy import stats
from sklearn.decomposition import PCA
from sources import student_t_bits
from synthetic import spherical_t

import rgdask
from rgdask import ICA, InputError, RadialGaussianization, Whitening, delta_i

ESTIMATORS = {
    "pca": Whitening,
    "zca": lambda: Whitening("zca"),
    "ica": ICA,
    "rg": RadialGaussianization,
    "ica+rg": lambda: RadialGaussianization("ica"),
    "lp": rgdask.LpRadialFactorization,
    "dn": rgdask.DivisiveNormalization,
    "rbig": rgdask.IterativeGaussianization,
}
every_method = pytest.mark.parametrize("make", ESTIMATORS.values(), ids=ESTIMATORS)


def removed(estimator, x):
    return delta_i(estimator.fit(x), x)


def worst_match(found, sources):
    d = sources.shape[1]
    return np.abs(np.corrcoef(sources.T, found.T)[:d, d:]).max(axis=1).min()


@pytest.mark.parametrize("d", [9, 49, 225])
def test_rg_removes_the_information_of_a_student_t(d, rng):
    x = spherical_t(rng, 200_000, d)
    assert removed(RadialGaussianization(), x) == pytest.approx(student_t_bits(d, 5) / d, abs=0.002)


@every_method
@pytest.mark.parametrize("d", [9, 49, pytest.param(225, marks=pytest.mark.slow)])
def test_white_noise_has_nothing_to_remove(make, d, rng):
    assert removed(make(), rng.normal(size=(200_000, d))) == pytest.approx(0, abs=0.005)


@every_method
def test_jacobian_agrees_with_finite_differences(make, rng):
    x = spherical_t(rng, 20_000, 3) @ rng.normal(size=(3, 3)) + 5
    estimator, points, step = make().fit(x), np.vstack([x[:20], 30 * x[:3]]), 1e-7
    columns = [
        (estimator.transform(points + e) - estimator.transform(points - e)) / (2 * step) for e in step * np.eye(3)
    ]
    numeric = np.linalg.slogdet(np.stack(columns, axis=2))[1]
    np.testing.assert_allclose(estimator.log_det_jacobian(points), numeric, atol=2e-3)


@every_method
@pytest.mark.parametrize("law", ["heavy", "light"])
def test_inverse_returns_the_input_at_the_centre_and_far_outside(make, law, rng):
    x = spherical_t(rng, 20_000, 4) if law == "heavy" else rng.uniform(size=(20_000, 4))
    estimator = make().fit(x)
    farthest = x[np.argmax(np.linalg.norm(x - estimator.mean_, axis=1))] - estimator.mean_
    points = np.vstack([x[:200], estimator.mean_ + np.outer([0, 1e-12, 1000], farthest)])
    np.testing.assert_allclose(estimator.inverse_transform(estimator.transform(points)), points, rtol=1e-5, atol=1e-9)
    assert np.isfinite(estimator.log_det_jacobian(points)).all()


@every_method
def test_density_integrates_to_one_and_samples_follow_it(make, rng):
    estimator = make().fit(spherical_t(rng, 50_000, 2) @ [[1, 0.5], [0, 1]])
    axis, step = np.linspace(-6, 6, 700, retstep=True)
    grid = np.stack(np.meshgrid(np.sinh(axis), np.sinh(axis)), axis=-1).reshape(-1, 2)
    mass = np.exp(estimator.score_samples(grid)) * np.sqrt(1 + grid**2).prod(axis=1) * step**2
    assert mass.sum() == pytest.approx(1, abs=0.005)
    drawn = estimator.sample(50_000, random_state=1)
    assert np.mean(np.hypot(*drawn.T) < 1) == pytest.approx(mass[np.hypot(*grid.T) < 1].sum(), abs=0.01)


def test_rg_density_is_the_student_t(rng):
    x = spherical_t(rng, 200_000, 2)
    errors = RadialGaussianization().fit(x).score_samples(x[:5000]) - stats.multivariate_t(np.zeros(2), df=5).logpdf(
        x[:5000]
    )
    assert np.abs(errors).mean() < 0.03


def test_pca_is_scikit_learns_and_zca_is_symmetric(rng):
    x = rng.normal(size=(5000, 5)) @ rng.normal(size=(5, 5))
    np.testing.assert_allclose(
        np.abs(Whitening().fit_transform(x)), np.abs(PCA(whiten=True).fit_transform(x)), rtol=2e-4, atol=1e-9
    )
    matrix = Whitening("zca").fit(x).components_
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-10)


def test_whitening_is_exact_with_large_means_and_scales_far_apart(rng):
    scales = np.array([1e-9, 1e8, 1, 1e-3])
    x = (rng.normal(size=(20_000, 4)) @ rng.normal(size=(4, 4)) + 1e6) * scales
    estimator = Whitening().fit(x)
    y = estimator.transform(x)
    np.testing.assert_allclose(np.cov(y.T, bias=True), np.eye(4), atol=1e-6)
    np.testing.assert_allclose(estimator.inverse_transform(y), x, rtol=1e-12)
    # Scales this far apart make PCA a regression: of each column on all the larger ones.
    expected = np.linalg.qr((x - x.mean(axis=0))[:, [1, 2, 3, 0]] / scales[[1, 2, 3, 0]])[0]
    np.testing.assert_allclose(np.abs(expected.T @ y) / np.sqrt(len(x)), np.eye(4), atol=1e-4)


@every_method
@pytest.mark.parametrize("law", ["integer", "uniform", "bimodal"])
def test_independent_columns_have_nothing_to_remove_at_any_scale(make, law, rng):
    shape = 30_000, 4
    x = {
        "integer": rng.integers(6, size=shape),
        "uniform": rng.uniform(size=shape),
        "bimodal": rng.choice([-1, 1], shape) + 0.05 * rng.normal(size=shape),
    }[law]
    assert removed(make(), x * [1e-9, 1e-2, 1e3, 1e8]) < 0.01
    assert removed(make(), x) < 0.01


def test_rounded_gaussians_give_zero(rng):
    assert removed(Whitening(), np.round(10 * rng.normal(size=(100_000, 6))).astype(int)) == pytest.approx(0, abs=0.01)


SEARCHES = [
    *(
        {"contrast": contrast, "deflation": deflation}
        for contrast in ("exp", "logcosh", "kurtosis")
        for deflation in (False, True)
    ),
    *({"algorithm": algorithm} for algorithm in ("infomax", "jade", "radical")),
]


@pytest.mark.parametrize("search", SEARCHES, ids=str)
def test_ica_recovers_laplace_and_uniform_sources(search, rng):
    sources = np.column_stack([rng.laplace(size=(20_000, 2)), rng.uniform(size=(20_000, 2))])
    x = sources @ rng.normal(size=(4, 4))
    estimator = ICA(**search).fit(x)
    assert worst_match(estimator.transform(x), sources) > 0.995
    assert estimator.converged_
    np.testing.assert_allclose(estimator.components_ @ estimator.mixing_, np.eye(4), atol=1e-9)


@pytest.mark.parametrize("n", [4000, 60_000])
def test_ica_recovers_forty_sources(n, rng):
    sources = np.column_stack([rng.laplace(size=(n, 20)), rng.uniform(size=(n, 20))])
    assert worst_match(ICA().fit_transform(sources @ rng.normal(size=(40, 40))), sources) > (
        0.97 if n < 5000 else 0.998
    )


def test_the_skewness_contrast_recovers_skewed_sources(rng):
    sources = rng.exponential(size=(20_000, 4))
    assert worst_match(ICA(contrast="skewness").fit_transform(sources @ rng.normal(size=(4, 4))), sources) > 0.995


def test_ica_does_not_wander_off_where_the_structure_is_weak(rng):
    x = stats.t(30).rvs((60_000, 100), rng)
    assert removed(ICA(), x) > removed(Whitening("zca"), x) - 0.001


def test_ica_reduces_more_channels_than_sources(rng):
    sources = rng.laplace(size=(20_000, 3))
    x = sources @ rng.normal(size=(3, 8))
    estimator = ICA(n_components=3).fit(x)
    assert worst_match(estimator.transform(x), sources) > 0.995
    np.testing.assert_allclose(estimator.inverse_transform(estimator.transform(x)), x, atol=1e-8)
    with pytest.raises(InputError, match="reduces the dimension"):
        delta_i(ICA(n_components=2).fit(x), x)


@pytest.mark.parametrize("algorithm", ["fastica", "infomax", "jade"])
def test_ica_separates_three_recordings(algorithm, data, rng):
    names = ["speech_female", "env_rain_1", "animal_birds"]
    sources = np.column_stack(
        [soundfile.read(data / f"sounds/{n}.wav", 170_000, always_2d=True)[0].mean(axis=1) for n in names]
    )
    assert worst_match(ICA(algorithm).fit_transform(sources @ rng.normal(size=(3, 3))), sources) > 0.99


def test_jade_states_its_limit(rng):
    with pytest.raises(InputError, match="at most 64"):
        ICA("jade").fit(rng.normal(size=(500, 65)))


def test_each_method_wins_where_its_model_is_true(rng):
    mixing = rng.normal(size=(8, 8))
    independent, elliptical = rng.laplace(size=(100_000, 8)) @ mixing, spherical_t(rng, 100_000, 8) @ mixing
    on_independent, on_elliptical = (
        {name: removed(make(), x) for name, make in ESTIMATORS.items()} for x in (independent, elliptical)
    )
    assert on_independent["ica"] > on_independent["rg"] + 0.03
    assert on_elliptical["ica"] == pytest.approx(on_elliptical["pca"], abs=0.005)
    assert on_elliptical["rg"] > on_elliptical["pca"] + 0.05
    assert on_elliptical["dn"] == pytest.approx(on_elliptical["rg"], abs=0.01)
    assert on_elliptical["rbig"] > on_elliptical["pca"] + 0.02


def test_lp_recovers_p_and_beats_rg(rng):
    sources = stats.gennorm(1.3).rvs((100_000, 8), rng) * rng.lognormal(0, 0.5, (100_000, 1))
    x = sources @ rng.normal(size=(8, 8))
    estimator = rgdask.LpRadialFactorization().fit(x)
    assert estimator.p_ == pytest.approx(1.3, abs=0.05)
    assert delta_i(estimator, x) > removed(RadialGaussianization("ica"), x)


def test_dn_has_no_inverse_outside_its_range(rng):
    estimator = rgdask.DivisiveNormalization().fit(spherical_t(rng, 20_000, 2))
    outputs = np.outer([0.99, 1.01], [estimator.c_**-0.5, 0])
    assert np.isnan(estimator.inverse_transform(outputs)).all(axis=1).tolist() == [False, True]
