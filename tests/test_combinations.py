"""Whatever a config combines, it gives a result with its report, or is refused before any work."""

import numpy as np
import pandas as pd
import pytest
from synthetic import modulated_noise, picture, record, save, spherical_t

import rgdask
from rgdask import InputError
from rgdask.report import findings

FILTERS = {
    "images": [
        {"kind": "annulus"},
        {"kind": "none"},
        {"kind": "dc"},
        {"kind": "steerable", "scales": 1, "orientations": 2},
    ],
    "sounds": [{"frequency": 2000}, {"kind": "none"}, {"kind": "dc"}, {"frequency": [1500, 2500]}],
    "vectors": [{"kind": "none"}],
}
METHODS = [
    *("pca", "zca", "ica", "rg", "ica+rg", "lp", "dn"),
    {"method": "rbig", "max_layers": 2},
    {"method": "mixture", "n_components": 2, "max_iter": 3},
    {"method": "pca", "name": "white"},
    {"method": "rg", "name": "student", "radial": "student"},
    {"method": "pca", "name": "reduced", "n_components": 1},
]
SWEEPS = [
    {"corpus.channels": ["mix", "each", "together"]},
    {"corpus.surrogate": ["none", "phases"]},
    {"corpus.test": [None, 0.5]},
    {"corpus.limit": [1, 3]},
    {"corpus.linear": [False, True]},
    {"fit": ["global", "group", "item"]},
    {"filter.kind": ["none", "dc"], "seed": [0, 1]},
    {"methods.pca.name": ["a", "b"]},
    {"pairs.across": [False, True]},
]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A folder for each kind, with two groups of two small files."""
    root, rng = tmp_path_factory.mktemp("sources"), np.random.default_rng(0)
    for number in range(4):
        name = f"{'ab'[number % 2]}/{number}"
        save(root / f"images/{name}.png", np.stack([picture(3 * number + at, 48, 48) for at in range(3)], axis=-1))
        channels = [modulated_noise(2 * number + at, seconds=1, rate=8000) for at in range(2)]
        record(root / f"sounds/{name}.wav", np.column_stack(channels), 8000, "PCM_16")
        (root / f"vectors/{name}").parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(spherical_t(rng, 1500, 3), columns=list("xyz")).to_csv(root / f"vectors/{name}.csv", index=False)
    return root


def drawn_config(seed, sources):
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    kind = one_of("images", "images", "sounds", "sounds", "vectors")
    corpus = {"kind": kind, "source": sources / kind, "test": one_of(None, None, 0.5, ["b"])}
    patches, pairs = {}, {"lags": [], "across": True}
    if kind != "vectors":
        corpus["channels"] = one_of("mix", "mix", "each", "together")
        patches = {"sizes": one_of([2], [2, 3]), "bands": one_of("each", "each", "each", "together", "family")}
        pairs = {"lags": [1], "across": one_of(False, False, True)}
    return {
        "corpus": corpus,
        "filter": one_of(*FILTERS[kind]),
        **one_of(
            {"patches": patches, "pairs": None}, {"patches": None, "pairs": pairs}, {"patches": patches, "pairs": pairs}
        ),
        "methods": [METHODS[at] for at in rng.choice(len(METHODS), one_of(1, 2, 3), replace=False)],
        "fit": one_of("global", "global", "group", "item"),
        "sweep": one_of({}, one_of(*SWEEPS)),
    }


def is_reported_or_refused(config, folder):
    """Return whether the config ran. A refused one must have left nothing behind."""
    try:
        result = rgdask.run_study(config | {"output": folder / "out.zarr"}, quiet=True)
    except InputError:
        assert [path for path in folder.rglob("*") if path.is_file()] == []
        return False
    assert findings.headline(result).splitlines()[0][:20] in (folder / "out.html").read_text()
    return True


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 40))])
def test_a_drawn_config_is_reported_or_refused_at_once(seed, sources, in_this_process, tmp_path):
    is_reported_or_refused(drawn_config(seed, sources), tmp_path)


@pytest.mark.parametrize(
    ("settings", "runs"),
    [
        ({"methods": [METHODS[8]], "pairs": {"lags": [1]}}, True),
        pytest.param({"sweep": SWEEPS[0]}, True, marks=pytest.mark.slow),
        ({"sweep": {"methods.pca.name": ["a", "b"]}}, False),
        ({"methods": ["ica"], "ica": {"passes": 3}}, False),
        ({"methods": [{"method": "ica", "algorithm": "jade", "passes": 3}]}, False),
    ],
)
def test_combinations_that_users_try(settings, runs, sources, in_this_process, tmp_path):
    corpus = {"kind": "images", "source": sources / "images"}
    config = {"corpus": corpus, "patches": {"sizes": 2}, "pairs": None, "methods": ["pca", "rg"]}
    assert is_reported_or_refused(config | settings, tmp_path) == runs


def test_an_estimator_refuses_a_setting_of_another_algorithm(rng):
    with pytest.raises(InputError, match="`passes` applies to the algorithm adaptive"):
        rgdask.ICA(passes=3).fit(rng.laplace(size=(500, 2)))


def test_apply_writes_the_format_that_it_is_given_or_refuses(sources, study, tmp_path):
    study(sources / "vectors", "methods=[pca, ica]", kind="vectors")

    def apply(name, **options):
        return rgdask.apply_model(tmp_path / "out.zarr", tmp_path / name, method="ica", quiet=True, **options)

    returned, stored, table = apply("x.csv"), apply("x.zarr"), pd.read_csv(tmp_path / "x.csv")
    assert table.columns.tolist() == ["item", "position", "component_0", "component_1", "component_2"]
    assert table["item"].tolist() == stored["item"].values.tolist()
    np.testing.assert_array_equal(table.iloc[:, 2:].astype(np.float32), stored["vectors"])
    np.testing.assert_array_equal(returned["vectors"], stored["vectors"])

    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    for name, options, message in [
        ("x.csv", {}, "--overwrite"),
        ("mine.csv", {"overwrite": True}, "never replaced"),
        ("x.edf", {}, "cannot write .edf"),
        ("y.zarr", {"group": "a"}, "`fit: global`"),
    ]:
        with pytest.raises(InputError, match=message):
            apply(name, **options)
    assert sorted(path.name for path in tmp_path.glob("[xy].*")) == ["x.csv", "x.zarr"]
