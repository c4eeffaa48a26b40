"""Small items are filtered in stacks, and no number of one depends on those beside it."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from synthetic import modulated_noise, picture, record, save

from rgdask.pipeline import tiles
from rgdask.signals.levels import extremes


@pytest.fixture
def mixed_bag(tmp_path):
    """Of one shape, but for one; with a flat corner, a faint half, a constant and a darker one."""
    images = [np.dstack([picture(3 * seed + colour, 56, 60) for colour in range(3)]) for seed in range(9)]
    images[1][:12, :20] = 255
    images[2][:28] = 120 + images[2][:28] // 128
    images[3][:] = 7
    images[4] //= 3
    images[6] = images[6][:50]
    for at, image in enumerate(images):
        save(tmp_path / f"in/{at}.png", image)
    return tmp_path / "in"


def assert_same_when_unstacked(run, name, monkeypatch):
    together = run(name="together")
    monkeypatch.setattr(tiles, "_LARGEST_STACKED", 0)
    apart = run(name="apart")
    ours, theirs = together[name].to_dataset(), apart[name].to_dataset()
    xr.testing.assert_identical(together["corpus"].to_dataset(), apart["corpus"].to_dataset())
    own = [variable for variable in ours if variable.endswith("_own") or variable in ("n_vectors", "excluded")]
    xr.testing.assert_identical(ours[own], theirs[own])
    xr.testing.assert_allclose(ours, theirs, atol=1e-4)  # a shared fit's sums are added in another order
    return ours


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["filter.kind=none", "corpus.normalize=rms", "patches.samples=1500"],
        pytest.param(["corpus.channels=together", "filter.kind=dc"], marks=pytest.mark.slow),
        pytest.param(["filter={kind: steerable, scales: 1, orientations: 2}"], marks=pytest.mark.slow),
    ],
    ids=["annulus", "dithered", "colours", "pyramid"],
)
def test_images(overrides, mixed_bag, study, monkeypatch):
    found = assert_same_when_unstacked(lambda name: study(mixed_bag, *overrides, name=name), "patches", monkeypatch)
    assert np.isfinite(found["delta_i_own"][[0, 8]]).all()
    assert np.isnan(found["delta_i"][3]).all()
    assert (found["excluded"][1] > 0).all()


@pytest.mark.slow
def test_sounds(listen, tmp_path, monkeypatch):
    for seed in range(4):
        record(tmp_path / f"in/{seed}.wav", modulated_noise(seed, 0.36) * (np.arange(15_876) > 2000 * (seed % 2)))

    def run(name):
        return listen(tmp_path / "in", "pairs.lags=[4]", "filter.frequency=14000", name=name)

    assert np.isfinite(assert_same_when_unstacked(run, "pairs", monkeypatch)["mi"][0]).all()


@given(st.lists(st.tuples(st.sampled_from([-2, -1, 0, 1, 3, np.nan, np.inf]), st.integers(1, 12)), max_size=8))
def test_values_that_pile_up_at_the_ends_are_counted(runs):
    values = np.array([value for value, count in runs for _ in range(count)], float)
    for (highest, piled), own in zip(extremes(values), (values, -values), strict=True):
        levels, counts = np.unique(own[np.isfinite(own)], return_counts=True)
        levels, counts = np.append(-np.inf, levels), np.append([0, 0], counts)
        assert highest == levels[-1]
        assert piled == (counts[-1] if counts[-1] > 2 * counts[-2] + 4 and highest else 0)
