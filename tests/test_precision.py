"""`samples: auto` measures a part of the vectors, and gives nearly what all of them give."""

import numpy as np
import precision
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import picture

from rgdask import InputError
from rgdask.neighborhoods.sampling import one_from_each_cell


@given(st.tuples(st.integers(1, 40), st.integers(1, 40)), st.tuples(st.integers(1, 7), st.integers(1, 7)))
def test_a_draw_takes_one_place_from_every_whole_cell_and_at_most_one_from_the_others(shape, cell):
    rows, columns = one_from_each_cell(shape, cell, 0)
    assert (rows < shape[0]).all() and (columns < shape[1]).all()
    counts = np.zeros((shape[0] // cell[0] + 1, shape[1] // cell[1] + 1), int)
    np.add.at(counts, (rows // cell[0], columns // cell[1]), 1)
    assert (counts[:-1, :-1] == 1).all() and counts.max() <= 1


def test_every_place_is_as_likely_to_be_drawn():
    counts = np.zeros((7, 8))
    for seed in range(3000):
        counts[tuple(one_from_each_cell((7, 8), (3, 3), seed))] += 1
    np.testing.assert_allclose(counts / 3000, 1 / 9, atol=0.022)


def test_items_that_are_thinned_unequally_keep_their_weights_in_the_pool(study, rng, monkeypatch):
    monkeypatch.setattr("rgdask.measures.DeltaI.enough", lambda self, d: 60_000)
    images = [picture(0, 700, 700), rng.uniform(20, 200, (260, 260))]
    auto, exact = (study(images, f"patches.samples={word}", name=word)["patches"] for word in ("auto", "all"))
    np.testing.assert_array_equal(exact["n_vectors"], auto["n_usable"])
    assert auto["n_vectors"][0] < auto["n_usable"][0] / 5 and auto["n_vectors"][1] == auto["n_usable"][1]
    # Equal weights for the measured vectors would move the pool by many times the tolerance.
    assert abs(exact["delta_i"][0] - exact["delta_i"][1]).min() > 0.05
    np.testing.assert_allclose(auto["delta_i_pooled"], exact["delta_i_pooled"], atol=0.003)


def test_a_model_that_has_only_a_density_is_measured_from_histograms(study):
    images = [picture(0, 240, 240)]
    removed = study(images, "methods=[pca,{method: mixture, n_components: 2}]", "patches.sizes=2")["patches"]["delta_i"]
    assert removed.sel(transform="mixture").item() > removed.sel(transform="pca").item()


@pytest.mark.parametrize("setting", ["patches.samples=most", "pairs.samples=0", "pairs.samples=30000000"])
def test_other_words_and_counts_are_refused(setting, study):
    with pytest.raises(InputError, match="auto, all, or a whole number"):
        study("sample", setting)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["photographs", "tones"])
def test_auto_is_within_the_stated_precision_of_all(case, data, in_this_process):
    if case == "photographs":
        found = precision.differences({"kind": "images", "source": data / "photos"}, {"sizes": [7]}, {"lags": [1]})
    else:
        corpus = {"kind": "sounds", "source": precision.tones_and_clicks(), "rate": precision.RATE}
        found = precision.differences(corpus, None, {"lags": [32]}, methods=["rg"])
    for name, (gaps, share) in found.items():
        assert share < 1 or case == "tones"
        assert np.abs(gaps).max() < (0.003 if name.startswith("delta_i") else 0.015)
