"""The README's run, the pipelines and the Python in the docs, as users run them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from processes import finished
from synthetic import modulated_noise, pictures, record

import rgdask

ROOT = Path(__file__).parents[1]


def script(name, *arguments):
    run = subprocess.run([sys.executable, ROOT / "pipelines" / name, *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["images", "sounds", "vectors"])
def test_the_sample_configs_run_without_a_warning(kind, tmp_path):
    fewer = ["--set", "pairs.samples=20000"] * (kind != "vectors")
    run = finished("rgdask.run", ROOT / f"configs/{kind}.yaml", *fewer, cwd=tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
    gain = rgdask.open_result(tmp_path / f"results/{kind}.zarr")["summary"]["pairs" if kind == "sounds" else "patches"][
        "gain"
    ]
    gain = gain.sel(transform="rg").values[0, 0]
    assert gain > 0.03
    assert f"+{gain:.3f}" in run.stdout
    for text in (run.stdout, (tmp_path / f"results/{kind}.html").read_text()):
        assert ("synthetic" in text) == (kind != "images")


def test_a_mistake_is_a_line_and_status_2_and_a_dry_run_writes_nothing(tmp_path):
    run = finished("rgdask.run", ROOT / "configs/images.yaml", "--set", "method=rg", cwd=tmp_path)
    assert (run.returncode, run.stderr) == (2, "rgdask: method: unknown key. Did you mean methods?\n")
    run = finished("rgdask.run", ROOT / "configs/images.yaml", "--dry-run", cwd=tmp_path)
    assert run.stdout.startswith("6 items, 12,514,542 vectors")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_paper_and_the_analysis_pipelines(tmp_path):
    printed = script(
        "reproduce_paper.py",
        "--images",
        pictures(tmp_path / "in", 2, rows=180),
        "--sounds",
        record(tmp_path / "a.wav", modulated_noise(seconds=1)),
        "--out",
        tmp_path,
    )
    assert all(words in printed for words in ("log intensity", "linear intensity", "share of raw"))
    gain = rgdask.open_result(tmp_path / "paper-images-log.zarr")["summary/patches"]["gain"].sel(
        patch_size=15, transform="rg"
    )
    assert gain.item() > 0.05
    assert f"mean over 2 items: {gain.item():.3f}" in script("analyse_result.py", tmp_path / "paper-images-log.zarr")
    gains = re.findall(r"RG removes (\S+) bits", script("custom_study.py", tmp_path / "paper-images.corpus.zarr"))
    assert [float(gain) > 0.05 for gain in gains] == [True, True]


@pytest.mark.slow
def test_the_separation_pipeline(data, tmp_path):
    recordings = [data / f"sounds/{name}.wav" for name in ("speech_male", "animal_spinetail", "human_crowd")]
    correlations = re.findall(r"correlation (\S+)", script("separate_sources.py", *recordings, "--out", tmp_path))
    assert [float(value) > 0.99 for value in correlations] == [True] * 3
    assert len(list(tmp_path.glob("fastica/source-?.wav"))) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()],
    ids=lambda page: page.name,
)
def test_the_examples_in_the_docs_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    run = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "example.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr


@pytest.mark.slow
def test_the_factor_analysis_pipeline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zca, few, many = map(float, re.findall(r"removes (\S+) bits", script("factor_analysis.py")))
    assert 0 < few < many < zca + 0.02
