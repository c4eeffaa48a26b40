"""However a user's array is chunked, it is read about once a pass, and gives the same numbers."""

import numpy as np
import pytest
import zarr
from synthetic import assert_same_numbers, modulated_noise, picture

import rgdask
from rgdask.corpus import zarr_stores

PASSES = 5  # the survey, the moments, the radii, measuring, and each item's own fit
STACK = np.stack([picture(seed, 40, 40) for seed in range(48)])
TABLE = np.random.default_rng(0).laplace(size=(30_000, 6))
STEREO = np.column_stack([modulated_noise(0, 6), -modulated_noise(0, 6) + modulated_noise(1, 6) / 9])


@pytest.fixture
def bytes_read(monkeypatch):
    monkeypatch.setattr("rgdask.pipeline.tiles.TILE_VALUES", 30_000)
    monkeypatch.setattr("rgdask.pipeline.tiles.BLOCK_VALUES", 10_000)
    monkeypatch.setattr("rgdask.corpus.rechunking._REGION_VALUES", 40_000)
    counted, checked = [], zarr_stores._NoEmptyFiles._checked

    def counting(self, key, content):
        counted.append(len(content) if content is not None and key.startswith("c") else 0)
        return checked(self, key, content)

    monkeypatch.setattr(zarr_stores._NoEmptyFiles, "_checked", counting)
    return counted


@pytest.mark.parametrize(
    ("kind", "values", "chunks"),
    [
        ("images", STACK, STACK.shape),
        ("images", STACK, (48, 1, 40)),
        ("images", STACK, (7, 40, 40)),
        ("images", STACK, (1, 13, 40)),
        ("vectors", TABLE, TABLE.shape),
        ("vectors", TABLE, (30_000, 1)),
        ("vectors", TABLE, (4999, 4)),
        ("sounds", STEREO, (100_000, 1)),
    ],
    ids=lambda value: str(getattr(value, "shape", value)),
)
def test_a_store_is_read_about_once_a_pass(kind, values, chunks, study, bytes_read, tmp_path):
    zarr.create_array(
        tmp_path / "plain/a.zarr", data=values, chunks=(500, *values.shape[1:]) if values.ndim < 3 else (1, 40, 40)
    )
    zarr.create_array(tmp_path / "a.zarr", data=values, chunks=chunks, compressors=None)
    size = sum(path.stat().st_size for path in (tmp_path / "a.zarr/c").rglob("*") if path.is_file())
    options = ["corpus.rate=44100", "pairs.lags=4", "pairs.samples=9000"] * (kind == "sounds")
    result = study(tmp_path / "a.zarr", *options, kind=kind)
    assert values.nbytes <= sum(bytes_read) <= 1.5 * PASSES * size
    assert_same_numbers(result, study(tmp_path / "plain/a.zarr", *options, kind=kind, name="b"))
    assert [path for path in (tmp_path / "out.zarr.work/parts").iterdir() if path.name.count("-") > 1] == []

    bytes_read.clear()
    samples = rgdask.open_corpus(tmp_path / "a.zarr", kind, rate=44_100 if kind == "sounds" else None)["samples"]
    np.testing.assert_allclose(samples, values @ [0.5, -0.5] if kind == "sounds" else values.ravel())
    assert sum(bytes_read) <= (2 if kind == "vectors" else 1.5) * size  # a table's top is first looked at for a time


def test_the_lazy_graph_of_a_large_corpus_is_made_as_it_is_needed(tmp_path):
    array = zarr.create_array(tmp_path / "a.zarr", shape=(4167, 1024, 1536), chunks=(1, 1024, 1536), dtype="u1")
    array[4166] = last = picture(0, 1024, 1536)
    x = rgdask.patchify(rgdask.bandpass(rgdask.open_corpus(tmp_path / "a.zarr")), 7)
    assert x.shape == (4167 * 1018 * 1530, 49)
    np.testing.assert_array_equal(x[-9:], rgdask.patchify(rgdask.bandpass(last), 7)[-9:])
