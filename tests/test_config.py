from pathlib import Path

import pytest

from rgdask import InputError
from rgdask.cli import main
from rgdask.config import load_config

CONFIGS = Path(__file__).parents[1] / "configs"
CLEAN = "corpus:\n  kind: images\n  source: a\npairs:\n  samples: 1000000\nmethods: [pca]\noutput: b.zarr\n"


def load(tmp_path, text, *overrides, encoding="utf-8"):
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "c.yaml", overrides)


@pytest.mark.parametrize("kind", ["images", "sounds", "vectors"])
def test_init_prints_the_shipped_config_which_holds_the_defaults(kind, capsys):
    assert main(["init", kind]) == 0
    assert capsys.readouterr().out == (CONFIGS / f"{kind}.yaml").read_text()
    bare = {"corpus": {"kind": kind, "source": "sample"}, "output": f"results/{kind}.zarr"}
    assert load_config(CONFIGS / f"{kind}.yaml").resolved() == load_config(bare).resolved()


@pytest.mark.parametrize("path", sorted(CONFIGS.iterdir()), ids=lambda path: path.name)
def test_a_resolved_config_loads_as_itself(path):
    resolved = load_config(path).resolved()
    assert load_config(resolved).resolved() == resolved


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("[pca]", "PCA").replace("images", "Images"),
        CLEAN.replace("source: a", "source: [a]\n  rate: null\n  normalize: None\n  log: yes"),
    ],
)
def test_configs_as_people_type_them(typed, tmp_path):
    assert load(tmp_path, typed).resolved() == load(tmp_path, CLEAN).resolved()


def test_a_config_saved_as_utf16(tmp_path):
    assert load(tmp_path, CLEAN, encoding="utf-16") == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("patches.size=3", r"patches\.size: unknown key\. Did you mean patches\.sizes"),
        ("workers=3", r"Did you mean cluster\.workers"),
        ("seed=many", "seed: should be a valid integer"),
        ("corpus.crop=true", "corpus.crop: should be a number"),
        ("methods=[pca,rgg]", "methods: should be .*'rg'.*got 'rgg'"),
        ("corpus.segment=10", "corpus.segment applies to sounds"),
        ("filter.kind=gammatone", "does not apply to images"),
        ("filter.band=[0.5,0.25]", "filter.band"),
        ("patches.sizes=100", "the limit for images is 45"),
        ("cluster.memory_limit=2", "with its unit"),
        ("cluster.memory_limit=1e308GB", "with its unit"),
        ("corpus.floor=1e308", "corpus.floor: should be less"),
        ("filter.band=[1e-300,1]", "filter.band: should be greater"),
        ("seed", "key.path=value"),
    ],
)
def test_mistakes_are_named(override, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, CLEAN, override)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "output: c.zarr\n", 'line 8.*duplicate key "output"'),
        (CLEAN.replace("  kind", "\tkind"), "line 2.*tab"),
        ("", "keys and values"),
        (CLEAN + "#" * 300_000, "limit for a config"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)),
            "50,000 values",
        ),
        ("seed: !!bool x", "not valid YAML"),
        ("seed: 0x" + "f" * 5000, "too large"),
        ("a: &a [*a]", "refers to itself"),
        ("a: &a {<<: *a}", "refers to itself"),
        ("a0: &a0 {k: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [{f'*a{i}, ' * 9}]}}\n" for i in range(9)), "50,000"),
        (CLEAN.replace("kind: ", "kind:\u00a0"), "line 2: a no-break space"),
        (CLEAN.replace("  source", "\u00a0 source"), "line 3: a no-break space"),
        (CLEAN.replace("b.zarr", "b.zarr\u00a0"), "line 7: a no-break space"),
    ],
    ids=[
        "duplicate",
        "tab",
        "empty",
        "large",
        "aliases",
        "tag",
        "huge",
        "loop",
        "merged loop",
        "merges",
        "space 1",
        "space 2",
        "space 3",
    ],
)
def test_broken_files_are_refused_with_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_a_no_break_space_within_a_path_or_a_comment_is_text(tmp_path):
    assert load(tmp_path, "# note:\u00a0x\n" + CLEAN.replace("b.zarr", "9\u202fPM.zarr")).output == "9\u202fPM.zarr"


def test_a_path_given_to_set_is_taken_as_typed(tmp_path):
    for path in ("take #2: final", "*.png", "007", "[old] photos"):
        assert load(tmp_path, CLEAN, f"corpus.source={path}").corpus.source == [path]


def test_credentials_are_neither_accepted_in_urls_nor_stored(tmp_path):
    with pytest.raises(InputError, match="environment") as refusal:
        load(tmp_path, CLEAN, "corpus.source=s3://key:hunter2@bucket/images")
    config = load(tmp_path, CLEAN, "cluster.jobqueue={kind: slurm, job_script_prologue: [export KEY=hunter2]}")
    assert "hunter2" not in f"{refusal.value}{config.resolved()}"
