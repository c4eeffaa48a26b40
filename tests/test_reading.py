import shutil

import imagecodecs
import numpy as np
import pytest
import soundfile
import tifffile
from PIL import Image, ImageOps
from synthetic import modulated_noise, picture, pictures, record, save

import rgdask
from rgdask import InputError
from rgdask.config import load_config
from rgdask.corpus.discover import discover
from rgdask.corpus.kinds import Images
from rgdask.study.plan import with_absolute_paths
from rgdask.study.run import ingest_only
from rgdask.study.session import console_for

WEIGHTS = [0.2126, 0.7152, 0.0722]


@pytest.fixture
def ingest(in_this_process, tmp_path):
    def run(source, *overrides, kind="images"):
        config = load_config({"corpus": {"kind": kind, "source": source}, "output": tmp_path / "out.zarr"}, overrides)
        return rgdask.open_corpus(ingest_only(with_absolute_paths(config), False, False, console_for(quiet=True)))

    return run


def decoded_elsewhere(path, page):
    """Luminance as a share of white, by other libraries than ours, and how far they may differ."""
    if path.suffix == ".png":
        pixels = imagecodecs.png_decode(path.read_bytes())
    elif "palette" in path.name:  # Pillow cuts its 16 bits to 8
        with tifffile.TiffFile(path) as tiff:
            pixels = tiff.pages[page].colormap.T[tiff.asarray(page)]
    elif path.suffix.startswith(".tif") and not any(word in path.name for word in ("white", "cmyk")):
        pixels = tifffile.imread(path, key=page)
        pixels = np.moveaxis(pixels, 0, -1) if "planar" in path.name else pixels
    else:
        pixels = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    pixels = np.atleast_3d(pixels) / (np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1)
    return pixels[..., :3] @ WEIGHTS if pixels.shape[2] > 2 else pixels[..., 0], 0.01 if path.suffix == ".jpg" else 1e-7


def test_every_image_format_reads_at_full_depth(data, ingest):
    corpus = ingest(data / "formats")
    assert corpus.sizes["item"] == 17 + 13 + 2 + 1 + 6
    for name in corpus["item"].values:
        file, _, page = name.partition("#")
        expected, tolerance = decoded_elsewhere(data / "formats" / file, int(page or 0))
        ours = rgdask.get_item(corpus, name).values / float(corpus["full_scale"].sel(item=name))
        if "cmyk" in name:  # ours goes through a colour profile, and Pillow's does not
            assert np.corrcoef(ours.ravel(), expected.ravel())[0, 1] > 0.97
        else:
            np.testing.assert_allclose(ours, expected, atol=tolerance, err_msg=name)


def test_every_sound_format_reads_at_full_depth(data, ingest):
    corpus = ingest(data / "formats/audio", kind="sounds")
    assert corpus.sizes["item"] == 15
    for name in corpus["item"].values:
        expected, rate = soundfile.read(data / "formats/audio" / name, always_2d=True)
        ours = rgdask.get_item(corpus, name).values[:, 0]
        assert len(ours) == round(len(expected) * 44_100 / rate)
        if rate == 44_100:
            np.testing.assert_allclose(
                ours,
                expected.mean(axis=1),
                atol=2e-6 * name.endswith("mp3"),
                rtol=2**-24 * name.endswith("ogg"),
                err_msg=name,
            )


def test_odd_images_hold_what_they_were_made_from(data, ingest):
    corpus = ingest(data / "odd/images")
    for path in (data / "odd/images").iterdir():
        items = [rgdask.get_item(corpus, int(at)) for at in np.flatnonzero(corpus["file"] == path.name)]
        np.testing.assert_allclose(items, np.load(data / f"odd/expected/{path.name}.npy"), 1e-6, err_msg=path.name)
    assert corpus["full_scale"].sel(item="packed-12.tif") == 4095


def test_odd_sounds_are_laid_out_by_their_content(data, ingest):
    with pytest.raises(InputError, match=r"(?s)2 file.*cut-short.wav: .*truncated.*header-stale.wav: its header"):
        ingest(data / "odd/sounds", kind="sounds")
    corpus = ingest(data / "odd/sounds", "corpus.unreadable=skip", kind="sounds")
    assert dict(zip(corpus["item"].values, corpus["rows"].values, strict=True)) == {
        "chained.ogg": 96_000,
        "header-never-finished.wav": 72_000,
        "length-unknown.flac": 48_000,
        "variable-rate-no-index.mp3": 169_344,
    }
    assert corpus["samples"].notnull().all()
    assert corpus["lossy"].values.tolist() == [True, False, False, True]


def test_resampling_keeps_a_tone_its_silence_and_its_gaps(ingest, tmp_path):
    record(
        tmp_path / "in/a.wav",
        np.append(0.5 * np.sin(2 * np.pi * 1000 * np.arange(48_000) / 48_000), np.repeat([0, np.nan], 24_000)),
        48_000,
    )
    ours = rgdask.get_item(ingest(tmp_path / "in", "corpus.rate=16000", kind="sounds"), 0).values[:, 0]
    np.testing.assert_allclose(ours[500:15_000], 0.5 * np.sin(2 * np.pi * np.arange(500, 15_000) / 16), atol=1e-5)
    assert not ours[16_010:23_990].any()
    assert np.isnan(ours[24_001:]).all()


def test_files_that_span_chunks_and_tasks_come_back_whole(ingest, tmp_path, rng):
    images = [
        rng.integers(2**16, size=shape, dtype="u2")
        for shape in [(30, 40), (2300, 2100), (700, 900), (9, 9), (1500, 3000), (500, 20)]
    ]
    for index, image in enumerate(images):
        (tmp_path / "in").mkdir(exist_ok=True)
        tifffile.imwrite(tmp_path / f"in/{index}.tif", image)
    corpus = ingest(tmp_path / "in")
    for index, image in enumerate(images):
        np.testing.assert_array_equal(rgdask.get_item(corpus, index), image)


def test_other_image_files(ingest, tmp_path):
    grey, deep = picture(), picture().astype("u2") * 200
    Image.fromarray(grey).save(tmp_path / "a.bmp")
    Image.fromarray(grey).save(tmp_path / "b.webp", lossless=True)
    (tmp_path / "c.pgm").write_bytes(b"P5\n# a remark\n160 128\n65535\n" + deep.astype(">u2").tobytes())
    tifffile.imwrite(tmp_path / "d.tif", np.rot90(deep), extratags=[(274, "H", 1, 6)])
    tifffile.imwrite(tmp_path / "e.tif", np.rot90(deep / 7), extratags=[(274, "H", 1, 6)])
    corpus = ingest(tmp_path)
    for index, expected in enumerate([grey, grey, deep, deep, deep / 7]):
        np.testing.assert_array_equal(rgdask.get_item(corpus, index), expected)
    assert not corpus["lossy"].any()


def test_folders_as_they_really_are(study, tmp_path):
    folder = tmp_path / "photos [2024]"
    names = ["a/IMG 1.PNG", "b/IMG 1.PNG", "b/deep/café (2) [x].png"]
    for seed, name in enumerate(names):
        save(folder / name, picture(seed))
    for clutter in ("README", ".DS_Store", "a/._IMG 1.PNG", "__MACOSX/a/x.png"):
        (folder / clutter).parent.mkdir(parents=True, exist_ok=True)
        (folder / clutter).write_text("not a picture")
    result = study(folder)
    assert result["patches"]["item"].values.tolist() == names
    assert result["summary/patches"]["group"].values.tolist() == ["(all)", "a", "b"]
    assert result.attrs["passed_over"] == 4
    for sources in ([f"{folder}/*/IMG*.PNG"], [str(folder / name) for name in names[:2]]):
        assert [file.name for file in discover(Images(), sources, []).files()] == names[:2]


def test_unreadable_files_are_all_named_or_skipped(study, tmp_path):
    folder = pictures(tmp_path / "in", 2)
    Image.fromarray(picture()).save(folder / "cut.jpg")
    shutil.copy(folder / "0.png", folder / "cut.png")
    tifffile.imwrite(folder / "cut.tif", np.stack([picture()] * 5))
    for name in ("cut.jpg", "cut.png", "cut.tif"):
        (folder / name).write_bytes((folder / name).read_bytes()[:3000])
    (folder / "empty.png").touch()
    tifffile.imwrite(folder / "imagej.tif", np.stack([picture()] * 5), imagej=True, truncate=True)
    (folder / "imagej.tif").write_bytes((folder / "imagej.tif").read_bytes()[:50_000])
    (folder / "short.iml").write_bytes(b"\0" * 100)
    broken = ["cut.jpg", "cut.png", "cut.tif", "empty.png", "imagej.tif", "short.iml"]
    with pytest.raises(InputError, match="(?s)" + ".*".join(broken) + ".*unreadable=skip"):
        study(folder)
    result = study(folder, "corpus.unreadable=skip")
    assert sorted(result["skipped"]["file"].values) == broken
    clean = study([folder / "0.png", folder / "1.png"], name="clean")
    assert result["patches"].to_dataset().equals(clean["patches"].to_dataset())


def test_truncated_recordings_are_named(study, tmp_path):
    names = [f"cut.{suffix}" for suffix in ("aiff", "flac", "mp3", "ogg", "wav")]
    record(tmp_path / "in/whole.wav", modulated_noise())
    for name in names:
        path = record(tmp_path / "in" / name, modulated_noise(), subtype=None)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="(?s)5 file.*" + ".*".join(names)):
        study(tmp_path / "in", kind="sounds")


@pytest.mark.parametrize(
    ("source", "message"), [("nowhere", "no files found"), ("in", r"no sounds found.*holds \.png")]
)
def test_a_source_without_files_is_refused(source, message, study, tmp_path):
    pictures(tmp_path / "in", 1)
    with pytest.raises(InputError, match=message):
        study(tmp_path / source, kind="sounds")
