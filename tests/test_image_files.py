"""An image file's values are read as they were meant, in any compression and layout."""

import io
import re
import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from synthetic import picture

from rgdask.corpus.kinds import Images
from rgdask.corpus.readers import pictures, thumbnails, tiff, tiff_pages
from rgdask.corpus.readers.base import luminance

GREY = picture(rows=70, columns=90)
STACK = np.stack([picture(seed, 70, 90).astype("u2") * 251 for seed in range(6)])
COLOUR = np.dstack(STACK[:3])


def as_tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def by_pillow(pixels, form, mode=None, **options):
    file, image = io.BytesIO(), Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file, form, **options)
    return file.getvalue()


def retagged(content, **values):
    file = io.BytesIO(content)
    with tifffile.TiffFile(file) as opened:
        for name, value in values.items():
            opened.pages.first.tags[name].overwrite(value)
    return file.getvalue()


@pytest.fixture
def see(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(tiff_pages, "STRIP_VALUES", 2000)  # so that small pages take several strips
    monkeypatch.setattr(tiff, "_TURNED_VALUES", 2000)

    def decode(content, suffix="tif"):
        (path := tmp_path / f"a.{suffix}").write_bytes(content)
        reader = Images().reader_for(str(path))
        headers = reader.probe(str(path))
        images = [np.concatenate(list(reader.read(str(path), header)))[..., 0] for header in headers]
        assert [image.shape for image in images] == [(header.rows, header.columns) for header in headers]
        return np.array(images), headers[0]

    yield decode
    assert not capfd.readouterr().err


LAYOUTS = [{}, {"rowsperstrip": 9}, {"tile": (32, 48)}, {"byteorder": ">", "bigtiff": True}]


@pytest.mark.parametrize("compression", [None, "zstd", "lzma", "lerc", "jpeg2000", "lzw", "zlib", "packbits", "png"])
@pytest.mark.parametrize("layout", LAYOUTS, ids=range(4))
def test_every_lossless_codec_and_layout(compression, layout, see):
    if compression in ("lerc", "jpeg2000", "png") and "byteorder" in layout:
        layout = {"bigtiff": True}  # tifffile writes these only as little-endian
    options = {"compression": compression, "photometric": "rgb", **layout}
    for content in (as_tiff(COLOUR, **options), as_tiff(STACK[:3], planarconfig="separate", **options)):
        images, header = see(content)
        np.testing.assert_array_equal(images, [luminance(COLOUR)])
        assert (header.full_scale, header.lossy) == (65535, False)


@pytest.mark.parametrize(("bits", "stretch"), [(1, 255), (2, 85), (4, 17), (6, 1), (10, 1), (12, 1), (14, 1)])
def test_packed_samples_have_their_own_white(bits, stretch, see):
    values = STACK[0] % 2**bits
    stored = values.astype(bool if bits == 1 else "u1" if bits < 8 else "u2")
    rows = np.packbits(np.unpackbits(stored.astype(">u2")[..., None].view("u1"), 2)[..., -bits:].reshape(70, -1), 1)
    content = retagged(as_tiff(rows, metadata=None), ImageWidth=90, BitsPerSample=bits)
    images, header = see(content)
    np.testing.assert_array_equal(images, [values * stretch])
    assert header.full_scale == (2**bits - 1) * stretch


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("u4", 2**32 - 1), ("f4", 1), ("f8", 1)])
def test_min_is_white(dtype, white, see):
    values = (GREY / 256 * white).astype(dtype)
    images, header = see(as_tiff(values, photometric="miniswhite"))
    np.testing.assert_array_equal(images, [white - values.astype(float)])
    assert header.full_scale == white


@pytest.mark.parametrize("indices", [GREY, STACK[0]], ids=["8", "16"])
@pytest.mark.parametrize(("white", "factor"), [(65535, 1), (255, 257), (255, 256), (255, 1)])
def test_palettes_keep_their_depth(indices, white, factor, see, rng):
    colours = rng.integers(white + 1, size=(3, 256**indices.itemsize), dtype="u2")
    images, header = see(as_tiff(indices, photometric="palette", colormap=colours * factor))
    np.testing.assert_array_equal(images, [luminance(colours.T[indices])])
    assert header.full_scale == white


def test_how_imagej_displayed_the_values_is_ignored(see, rng):
    stack = (STACK >> 8).astype("u1")
    table = rng.integers(2**16, size=(3, 256), dtype="u2")
    np.testing.assert_array_equal(see(as_tiff(stack, imagej=True, colormap=table))[0], stack)
    np.testing.assert_array_equal(see(retagged(as_tiff(GREY, imagej=True), PhotometricInterpretation=0))[0], [GREY])


@pytest.mark.parametrize(
    ("dtype", "mark", "text"),
    [
        ("u1", 0, "0"),
        ("i2", -9999, "-9999"),
        ("i4", -9999, "-9999.0"),
        ("f4", -9999.9, "-9999.9"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", np.nan, "nan"),
    ],
)
def test_nodata_is_missing(dtype, mark, text, see):
    content = as_tiff(np.where(GREY > 150, mark, GREY.astype(float)).astype(dtype), extratags=[(42113, "s", 0, text)])
    np.testing.assert_array_equal(see(content)[0], [np.where(GREY > 150, np.nan, GREY)])


def test_a_colour_is_missing_only_if_all_of_it_is(see):
    pixels = COLOUR.copy()
    pixels[0], pixels[1, :, 0] = 0, 0
    (image,), _ = see(as_tiff(pixels, extratags=[(42113, "s", 0, "0")]))
    assert np.isnan(image).sum() == np.isnan(image[0]).sum() == 90


def test_unwritten_tiles_and_lercs_mask_are_missing(see):
    tiles = [GREY[:32, :32], None, GREY[32:64, :32], GREY[32:64, 32:64]]
    expected = GREY[:64, :64].astype("f4")
    expected[:32, 32:] = np.nan
    np.testing.assert_array_equal(see(as_tiff(iter(tiles), shape=(64, 64), dtype="u1", tile=(32, 32)))[0], [expected])
    masked = imagecodecs.lerc_encode(np.nan_to_num(expected), masks=~np.isnan(expected))
    content = as_tiff(iter([masked]), shape=(64, 64), dtype="f4", tile=(64, 64), compression="lerc")
    np.testing.assert_array_equal(see(content)[0], [expected])


@pytest.mark.parametrize("count", [2, 3, 4, 6])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_bands_that_are_not_colour_are_items(count, compression, see):
    options = {"photometric": "minisblack", "compression": compression, "extrasamples": [0] * (count - 1)}
    for stored, planar in ((np.dstack(STACK[:count]), "contig"), (STACK[:count], "separate")):
        np.testing.assert_array_equal(see(as_tiff(stored, planarconfig=planar, **options))[0], STACK[:count])


def test_alpha_is_ignored_and_infrared_is_an_item(see):
    grey = as_tiff(np.dstack(STACK[:2]), photometric="minisblack", extrasamples=[2])
    np.testing.assert_array_equal(see(grey)[0], STACK[:1])
    five = as_tiff(np.dstack(STACK[:5]), photometric="rgb", planarconfig="contig", extrasamples=[2, 0])
    np.testing.assert_array_equal(see(five)[0], [luminance(COLOUR), STACK[4]])
    premultiplied = as_tiff(np.dstack([COLOUR / 2, np.full(GREY.shape, 0.5)]), photometric="rgb", extrasamples=[1])
    np.testing.assert_allclose(see(premultiplied)[0], [luminance(COLOUR)])


@pytest.mark.parametrize(
    "options",
    [
        {"truncate": True},
        {"truncate": True, "imagej": True, "byteorder": ">"},
        {"volumetric": True},
        {"volumetric": True, "tile": (4, 32, 32), "compression": "zlib"},
        {"imagej": True},
        {"ome": True},
    ],
    ids=range(6),
)
def test_every_plane_of_a_stack_is_an_item_and_a_cut_stack_is_refused(options, see):
    content = as_tiff(STACK, **options)
    np.testing.assert_array_equal(see(content)[0], STACK)
    for share in (0.001, 0.3, 0.9, 0.99):
        with pytest.raises(ValueError, match="truncated"):
            see(content[: int(share * len(content))])


def test_a_metamorph_stack(see):
    tags = [(33628, "I", 2, (0, 0)), (33629, "2I", 6, (1,) * 12)]
    content = as_tiff(STACK[0], metadata=None, extratags=tags) + STACK[1:].tobytes()
    np.testing.assert_array_equal(see(content)[0], STACK)


def test_thumbnails_and_masks_are_passed_over(see):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(GREY[::2, ::2], subfiletype=1)
        writer.write(GREY)
        writer.write(GREY > 9, subfiletype=4, photometric="mask")
    np.testing.assert_array_equal(see(file.getvalue())[0], [GREY])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("layout", [{}, {"tile": (32, 32)}, {"compression": "zlib"}], ids=range(3))
def test_pages_are_turned_upright(orientation, layout, see):
    image = Image.fromarray(GREY)
    image.getexif()[274] = orientation
    content = as_tiff(GREY, extratags=[(274, "H", 1, orientation)], **layout)
    np.testing.assert_array_equal(see(content)[0], [ImageOps.exif_transpose(image)])


@pytest.mark.parametrize(
    ("mode", "compression"), [("CMYK", "zstd"), ("LAB", None), ("YCbCr", None), ("YCbCr", "jpeg"), ("RGB", "jpeg")]
)
def test_other_colour_spaces(mode, compression, see):
    pixels = (COLOUR >> 8).astype("u1")
    content = by_pillow(pixels, "TIFF", mode, compression=compression)
    assert np.corrcoef(see(content)[0].ravel(), luminance(pixels).ravel())[0, 1] > 0.9


def test_uncompressed_ycbcr(see):
    red = as_tiff(np.full((4, 4, 3), [76, 85, 255], "u1"), photometric="ycbcr", subsampling=(1, 1))
    np.testing.assert_allclose(see(red)[0], 0.2126 * 255, atol=0.5)
    blocks = as_tiff(np.full((2, 4, 3), [[90] * 3, [90, 128, 128]] * 2, "u1"), photometric="ycbcr", subsampling=(1, 1))
    subsampled = retagged(blocks, ImageLength=4, RowsPerStrip=4, YCbCrSubSampling=(2, 2))
    np.testing.assert_array_equal(see(subsampled)[0], np.full((1, 4, 4), 90))
    pixels = np.dstack([GREY, *[np.full_like(GREY, 128)] * 2])
    np.testing.assert_array_equal(see(as_tiff(pixels, photometric="ycbcr", subsampling=(1, 1)))[0], [GREY])


RGB = np.dstack([GREY] * 3)
NOISY_ALPHA = np.random.default_rng(0).integers(256, size=(400, 400, 4), dtype="u1")
LOSSES = {
    "jpeg": (True, lambda: by_pillow(GREY, "JPEG")),
    "png": (False, lambda: by_pillow(GREY, "PNG")),
    "bmp": (False, lambda: by_pillow(GREY, "BMP")),
    "webp": (True, lambda: by_pillow(GREY, "WEBP", exif=b"VP8L")),
    "webp with alpha": (True, lambda: by_pillow(NOISY_ALPHA, "WEBP")),
    "lossless webp": (False, lambda: by_pillow(GREY, "WEBP", lossless=True, icc_profile=bytes(70_000))),
    "jpeg tiff": (True, lambda: as_tiff(RGB, compression="jpeg", tile=(32, 32))),
    "lossless jpeg tiff": (False, lambda: as_tiff(GREY, compression="jpeg", compressionargs={"lossless": True})),
    "webp tiff": (True, lambda: as_tiff(RGB, compression="webp", compressionargs={"lossless": False, "level": 70})),
    "lossless webp tiff": (False, lambda: as_tiff(RGB, compression="webp", compressionargs={"lossless": True})),
    "jpeg 2000": (True, lambda: as_tiff(GREY, compression="jpeg2000", compressionargs={"reversible": False})),
    "lerc": (True, lambda: as_tiff(GREY, compression="lerc", compressionargs={"level": 2})),
    "float lerc": (True, lambda: as_tiff(GREY / 7, compression="lerc", compressionargs={"level": 0.1})),
    "lerc in zstd": (False, lambda: as_tiff(GREY, compression="lerc", compressionargs={"compression": "zstd"})),
}


@pytest.mark.parametrize("form", LOSSES)
@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_lossy_follows_the_content(form, suffix, see):
    lossy, made = LOSSES[form]
    images, header = see(made(), suffix)
    assert header.lossy == lossy
    assert lossy or (images == GREY).all()


@pytest.mark.parametrize("pixels", [GREY, COLOUR, (GREY / 7).astype("f4")], ids=range(3))
def test_a_page_in_one_huge_strip_has_the_same_values(pixels, see, monkeypatch):
    content = as_tiff(np.stack([pixels, pixels[::-1]]), compression="lzw", extratags=[(274, "H", 1, 6)])
    expected = see(content)[0]
    monkeypatch.setattr(tiff, "_HUGE_STRIP_VALUES", 100)
    np.testing.assert_array_equal(see(content)[0], expected)


def test_absurd_claims_and_loops_are_refused(see):
    for content in (
        retagged(as_tiff(GREY), ImageWidth=2 * 10**9, ImageLength=2 * 10**9),
        as_tiff(GREY, description="ImageJ=1.54\nimages=1000000000\n", metadata=None),
        as_tiff(GREY, description='{"shape": [1000000000, 70, 90], "truncated": true}', metadata=None),
        b"P5\n2000000000 2000000000\n255\n" + bytes(99),
    ):
        with pytest.raises(ValueError, match="it claims"):
            see(content)
    content = as_tiff(GREY)
    link = 10 + 12 * content[8]
    with pytest.raises(ValueError, match="damaged"):
        see(content[:link] + struct.pack("<I", 8) + content[link + 4 :])


def test_a_late_page_is_reached_without_passing_the_others(tmp_path, monkeypatch):
    tifffile.imwrite(path := tmp_path / "a.tif", np.arange(500 * 25, dtype="u2").reshape(500, 5, 5), ome=True)
    with path.open("rb") as file:
        header, reads = tiff.probe(file)[-1], []

    class Counted(io.BytesIO):
        def read(self, count):
            reads.append(count)
            return super().read(count)

    assert next(tiff.read(Counted(path.read_bytes()), header))[-1, -1] == 500 * 25 - 1
    assert len(reads) < 50


@pytest.mark.parametrize("layout", [{}, {"tile": (256, 256), "compression": "zstd"}], ids=range(2))
def test_a_large_page_is_streamed(layout, tmp_path):
    tifffile.imwrite(path := str(tmp_path / "a.tif"), np.ones((4096, 4096), "f4"), **layout)
    reader = Images().reader_for(path)
    tracemalloc.start()
    total = sum(band.sum(dtype=float) for band in reader.read(path, *reader.probe(path)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 4096**2
    assert peak < 2**25


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("samples", [1, 2, 3, 4])
def test_a_small_png_is_read_as_a_large_one_is(dtype, samples, rng):
    pixels = rng.integers(0, np.iinfo(dtype).max, (10, 13, samples), dtype)
    content = imagecodecs.png_encode(pixels.squeeze())
    assert re.match(thumbnails.MARK, content, re.DOTALL)
    ((header,), (expected,)) = (reader.probe(io.BytesIO(content)) for reader in (thumbnails, pictures))
    assert repr(header) == repr(expected)
    ours, theirs = (np.vstack(list(reader.read(io.BytesIO(content), header))) for reader in (thumbnails, pictures))
    np.testing.assert_array_equal(ours, theirs)


def test_a_small_png_keeps_its_orientation_and_its_values(see):
    exif = Image.Exif()
    exif[274] = 6
    np.testing.assert_array_equal(see(by_pillow(GREY, "PNG", exif=exif), "png")[0], [np.rot90(GREY, -1)])
    np.testing.assert_array_equal(see(by_pillow(GREY, "PNG", transparency=120), "png")[0], [GREY])
    for extra in (b"gAMA" + struct.pack(">I", 30_000), b"sBIT\4", b"sRGB\x09", b"iCCPa\0\0damaged"):
        content, chunk = by_pillow(GREY, "PNG"), struct.pack(">I", len(extra) - 4) + extra
        content = content[:33] + chunk + struct.pack(">I", zlib.crc32(extra)) + content[33:]
        np.testing.assert_array_equal(see(content, "png")[0], [GREY])


def test_a_damaged_small_png_is_refused(see):
    content = bytearray(by_pillow(GREY, "PNG"))
    content[len(content) // 2] ^= 16
    with pytest.raises(imagecodecs.PngError):
        see(content, "png")
