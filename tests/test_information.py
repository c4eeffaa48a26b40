import numpy as np
import pytest
import sources
from scipy import signal, stats

from rgdask import InputError, multi_information
from rgdask.information import entropy
from rgdask.information.uncertainty import standard_error

LAWS = [stats.norm(), stats.laplace(), stats.t(3), stats.uniform(-2, 4)]


@pytest.mark.parametrize("law", LAWS)
def test_both_entropies_match_the_closed_form(law, rng):
    values = law.rvs((1, 400_000), rng)
    counts = np.zeros((1, entropy.BINS), np.int64)
    entropy.add_to_histograms(counts, values, 1.0)
    assert entropy.histogram_entropy(counts)[0] == pytest.approx(law.entropy(), abs=0.005)
    assert entropy.spacing_entropy(1e-9 * values)[0] == pytest.approx(law.entropy() + np.log(1e-9), abs=0.005)


@pytest.mark.parametrize("law", LAWS)
def test_spacings_are_nearly_unbiased_on_a_thousand_values(law, rng):
    assert entropy.spacing_entropy(law.rvs((1000, 1000), rng)).mean() == pytest.approx(law.entropy(), abs=0.008)


def test_standard_error_of_an_autoregression_and_of_a_draw_from_it(rng):
    series = signal.lfilter([1], [1, -0.9], rng.normal(size=(60, 20_000)))
    truth = 10 / np.sqrt(20_000)
    assert np.mean([standard_error(one) for one in series]) == pytest.approx(truth, rel=0.15)
    drawn = np.sort(rng.choice(20_000, 2000, replace=False))
    assert np.mean([standard_error(one[drawn], 20_000) for one in series]) == pytest.approx(truth, rel=0.15)


@pytest.mark.parametrize(
    ("source", "tolerance"),
    [
        (sources.gaussian, 0.02),
        (sources.rotated_uniform, 0.03),
        (lambda *shape: sources.student_t(*shape, nu=5), 0.06),
        (sources.gaussian_copula, 0.1),
        (sources.clayton_copula, 0.1),
        (lambda *shape: sources.clayton_copula(*shape, theta=0.5), 0.1),
    ],
)
def test_gaussianization_finds_the_information_of_ten_columns(source, tolerance, rng):
    rows, bits = source(rng, 10_000, 10)
    assert multi_information(rows) == pytest.approx(bits, rel=tolerance)


@pytest.mark.parametrize("d", [3, 30])
def test_gaussianization_is_not_credited_with_its_overfit(d, rng):
    assert abs(multi_information(sources.independent(rng, 10_000, d)[0])) / d < 0.002
    assert abs(multi_information(rng.integers(5, size=(10_000, d)))) / d < 0.002


def test_gaussianization_names_copied_columns(rng):
    x = rng.integers(9, size=(1000, 4))
    with pytest.raises(InputError, match="columns 1, 3 are copies"):
        multi_information(x[:, [0, 1, 2, 1]])


def test_the_benchmarks_closed_form_matches_the_reference():
    assert [sources.student_t_bits(d, 5) for d in (2, 9, 225)] == pytest.approx([0.0247, 0.5207, 30.2540], abs=1e-4)
