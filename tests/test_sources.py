"""Finding files: links, patterns, URLs and odd names."""

import ntpath
import os

import numpy as np
import pytest
import xarray as xr
import zarr
from PIL import Image
from processes import finished
from synthetic import picture, pictures, save

import rgdask
from rgdask import InputError
from rgdask.cli import main
from rgdask.config import load_config
from rgdask.corpus.discover import discover
from rgdask.corpus.kinds import Images
from rgdask.storage import locations


def names(*sources):
    return [file.name for file in discover(Images(), [locations.absolute(source) for source in sources], []).files()]


@pytest.mark.parametrize("pattern", ["", "/**", "/**/*.png", "/*", "/**/**/*.png"])
def test_a_file_counts_once_however_many_links_lead_to_it(pattern, tmp_path):
    folder = pictures(tmp_path / "in/photos", 3).parent
    (folder / "a-shortcut").symlink_to(folder / "photos")
    (folder / "a-favourite.png").symlink_to(folder / "photos/1.png")
    (folder / "photos/z-hard.png").hardlink_to(folder / "photos/2.png")
    for name in ("up", "up-again"):
        (folder / "photos" / name).symlink_to(folder)
    (folder / "self").symlink_to(folder / "self")
    assert names(f"{folder}{pattern}") == [f"photos/{at}.png" for at in range(3)]


def test_links_to_hidden_or_outside_files_are_followed(tmp_path):
    pictures(tmp_path / "in/.annex", 2)
    (tmp_path / "in/a.png").symlink_to(tmp_path / "in/.annex/0.png")
    (tmp_path / "in/more").symlink_to(pictures(tmp_path / "elsewhere", 1))
    assert names(tmp_path / "in") == ["a.png", "more/0.png"]
    assert names(tmp_path / "in/more", tmp_path / "elsewhere") == ["in/more/0.png"]


def test_urls_as_other_programs_write_them(tmp_path):
    folder = pictures(tmp_path / "my photos [100%] é", 1)
    assert names(folder.as_uri()) == names(folder.as_uri().replace("://", "://localhost")) == ["0.png"]
    azure = "abfss://data@account.dfs.core.windows.net/images"
    assert load_config({"corpus": {"kind": "images", "source": azure}, "output": "a.zarr"}).corpus.source == [azure]
    with pytest.raises(InputError, match="password"):
        load_config({"corpus": {"kind": "images", "source": azure.replace("data", "me:secret")}, "output": "a.zarr"})


def test_the_guard_against_writing_into_a_source_holds_for_windows_paths(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "path", ntpath)
        verdicts = [locations.contains(r"C:\Data\a.zarr", inner) for inner in (r"c:/data\A.zarr\x", r"C:\Data\a.zarr2")]
    assert verdicts == [True, False]


def test_fifos_are_refused_and_never_waited_for(study, tmp_path):
    for name in ("in/pipe.png", "pipe.npy", "pipe.yaml", "store.zarr/zarr.json", "taken.html"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        os.mkfifo(tmp_path / name)
    folder = pictures(tmp_path / "in", 1)
    for attempt in (
        lambda: study(folder),
        lambda: study(tmp_path / "pipe.npy"),
        lambda: study(tmp_path / "store.zarr"),
        lambda: study(folder / "0.png", name="taken"),
        lambda: rgdask.run_study(tmp_path / "pipe.yaml"),
        lambda: rgdask.open_result(tmp_path / "store.zarr"),
    ):
        with pytest.raises(InputError, match="not a regular file"):
            attempt()


@pytest.mark.parametrize("pattern", ["", "/**/*.png"])
def test_folders_too_deep_are_refused(pattern, tmp_path):
    folders = [tmp_path.joinpath("in", *"d" * depth) for depth in range(1101)]
    for folder in folders:
        folder.mkdir()
    try:
        with pytest.raises(InputError, match="100 deep"):
            names(f"{folders[0]}{pattern}")
    finally:
        for folder in reversed(folders):  # too deep for pytest's own tidying
            folder.rmdir()


@pytest.mark.parametrize("command", ["run", "ingest"])
def test_absurd_claims_are_refused_before_anything_is_laid_out(command, tmp_path, capsys):
    (tmp_path / "a.pgm").write_bytes(b"P5 2000000000 2000000000 255\n" + bytes(99))
    (tmp_path / "b.pgm").write_bytes(b"P5 70000 70000 255\n" + bytes(99))
    fields = [b"RIFF", 136, b"WAVEfmt ", 16, b"\1\0\1\0", 2_000_000_000, 4_000_000_000, b"\2\0\x10\0data", 100]
    (tmp_path / "a.wav").write_bytes(
        b"".join(f if isinstance(f, bytes) else f.to_bytes(4, "little") for f in fields) + bytes(100)
    )
    zarr.create_array(tmp_path / "many.zarr", shape=(10**9, 32, 32), chunks=(1, 32, 32), dtype="u1")
    zarr.create_array(tmp_path / "long.zarr", shape=(10**11,), chunks=(10**6,), dtype="i2", attributes={"rate": 44_100})
    for kind, source, *more in [
        ("images", "a.pgm"),
        ("images", "b.pgm"),
        ("images", "many.zarr"),
        ("sounds", "a.wav"),
        ("sounds", "long.zarr", "--set=corpus.segment=0.01"),
    ]:
        (tmp_path / "c.yaml").write_text(
            f"corpus: {{kind: {kind}, source: {tmp_path / source}}}\noutput: {tmp_path}/out/o.zarr"
        )
        assert main([command, str(tmp_path / "c.yaml"), *more]) == 2
        assert "limit" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_ingest_names_and_counts_what_it_skips(tmp_path, capsys):
    folder = pictures(tmp_path / "in", 2)
    (folder / "cut.png").write_bytes((folder / "0.png").read_bytes()[:3000])
    (folder / "gone.png").symlink_to(tmp_path / "nowhere")
    (tmp_path / "c.yaml").write_text(
        f"corpus: {{kind: images, source: {folder}, unreadable: skip}}\noutput: {tmp_path}/o.zarr"
    )
    for _ in ("ingesting", "finished"):
        assert main(["ingest", str(tmp_path / "c.yaml")]) == 0
        assert "Skipped 2 unreadable file(s):\n  cut.png: " in capsys.readouterr().out


@pytest.mark.slow
def test_odd_bytes_in_names_and_in_the_working_folder_stay_text(tmp_path):
    here = tmp_path / os.fsdecode(b"caf\xe9 \x1b[31m")
    for seed, name in enumerate(["a\nb/c\n.png", "\x1b]0;title\x07/d.png", os.fsdecode(b"\xff.png")]):
        save(here / "in" / name, picture(seed))
    (here / "in/bad\x1b[2J.png").touch()
    (here / "c.yaml").write_text(
        "corpus: {kind: images, source: in}\npatches: {sizes: 3}\npairs: null\nfit: item\noutput: o.zarr"
    )
    skip = "--set=corpus.unreadable=skip"
    commands = [["run", "c.yaml"], ["ingest", "c.yaml", skip], ["run", "c.yaml", skip], ["report", "o.zarr"]]
    commands += [
        ["apply", "o.zarr", "y\x1b.zarr"],
        ["run", "c.yaml", "--set=\x1b[0m=1"],
        ["report", "--\x1b", "o.zarr"],
    ]
    runs = [
        finished("rgdask", *command, cwd=here, environment={"PYTHONIOENCODING": "utf-8:strict"}) for command in commands
    ]
    assert [run.returncode for run in runs] == [2, 0, 0, 0, 0, 2, 2], [run.stderr for run in runs]
    assert not any(bad in run.stdout + run.stderr for run in runs for bad in ("\x1b", "\x07", "Traceback"))
    assert "a\\nb/c\\n.png" in rgdask.open_result(here / "o.zarr")["patches"]["item"].values


def test_labels_with_control_characters_stay_on_their_line(study, tmp_path, capsys, rng):
    x = xr.DataArray(
        rng.normal(size=(999, 3)) * [1, 1, 0],
        {"feature": np.array(["a", "b", "c\n\x1b[2J"], object)},
        ("sample", "feature"),
        "x",
    )
    x.to_zarr(tmp_path / "x.zarr", consolidated=False)
    study((tmp_path / "x.zarr").rename(tmp_path / "x\n.zarr"), kind="vectors")
    assert main(["report", str(tmp_path / "out.zarr")]) == 0
    assert "c\\n\\x1b[2J" in capsys.readouterr().out


def test_a_link_to_a_disk_that_is_not_mounted_and_a_jpeg_padded_with_zeros_are_named(study, tmp_path):
    folder = pictures(tmp_path / "in", 1)
    (folder / "2019").symlink_to(tmp_path / "unmounted")
    Image.fromarray(picture()).save(folder / "padded.jpg")
    whole = (folder / "padded.jpg").read_bytes()
    (folder / "padded.jpg").write_bytes(whole + bytes(99))
    (folder / "copied.jpg").write_bytes(whole[: len(whole) * 2 // 3].ljust(2 * len(whole), b"\0"))
    assert study(folder, "corpus.unreadable=skip")["skipped"]["file"].values.tolist() == ["2019", "copied.jpg"]
