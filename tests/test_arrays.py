"""A user's arrays are read as they were meant, and what was never written is missing."""

import errno
import itertools
import os
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from synthetic import assert_same_numbers, picture

import rgdask
from rgdask import InputError
from rgdask.corpus.arrays import array_items, chunk_names
from rgdask.corpus.catalog import Item
from rgdask.corpus.kinds import KINDS, Images
from rgdask.corpus.walking import File
from rgdask.errors import StorageError
from rgdask.storage import stores

STACK = np.stack([picture(seed, 24, 30) for seed in range(6)])


def items_of(url, kind="images", variable=None):
    file = File(str(url), "a", "", is_store=not str(url).endswith(".npy"))
    return list(array_items(file, KINDS[kind](), variable, True)[0].rows(Item))


def values_of(url, kind="images", variable=None, low=0):
    items = items_of(url, kind, variable)
    return np.array(items[0].source.read([(item, low, item.rows) for item in items]))


@pytest.mark.parametrize("name", ["unsigned.zarr", "five-axes.zarr"])
def test_odd_stores(name, data):
    corpus = rgdask.open_corpus(data / "odd/stores" / name)
    np.testing.assert_array_equal(corpus["samples"], np.load(data / f"odd/expected/{name}.npy").ravel())
    assert (corpus["full_scale"] == 65535).all()


LAYOUTS = {
    "v2": {"zarr_format": 2},
    "v2 without a fill value": {"zarr_format": 2, "fill_value": None, "order": "F"},
    "v3": {},
    "v3 filled with ones": {"fill_value": 1},
    "shards": {"shards": (2, 16, 20)},
    "nested shards": {
        "chunks": (2, 16, 20),
        "compressors": None,
        "serializer": zarr.codecs.ShardingCodec(
            chunk_shape=(1, 16, 20), codecs=[zarr.codecs.ShardingCodec(chunk_shape=(1, 8, 10))]
        ),
    },
}


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", "?"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_was_never_written_is_missing_and_written_zeros_are_data(dtype, layout, tmp_path):
    options = {"chunks": (1, 8, 10), "config": {"write_empty_chunks": True}} | LAYOUTS[layout]
    array = zarr.create_array(tmp_path, shape=(3, 24, 30), dtype=dtype, **options)
    expected = np.full(array.shape, np.nan)
    for place, values in ((np.s_[0, :8], STACK[0, :8] % 2), (np.s_[0, 16:, 10:20], 0), (np.s_[1, 8:16], 1)):
        array[place] = expected[place] = values
    np.testing.assert_array_equal(values_of(tmp_path), expected)
    np.testing.assert_array_equal(values_of(tmp_path, low=13), expected[:, 13:])


def test_a_study_leaves_out_and_counts_unwritten_vectors(study, tmp_path, rng):
    array = zarr.create_array(tmp_path / "a.zarr", shape=(8000, 3), chunks=(1000, 3), dtype="f8")
    array[:4000] = rng.normal(size=(4000, 3))
    marked = np.vstack([array[:4000], np.full((4000, 3), np.nan)])
    zarr.create_array(tmp_path / "marked/a.zarr", data=marked, chunks=(1000, 3))
    assert rgdask.open_corpus(tmp_path / "a.zarr", "vectors")["samples"].isnull().sum() == 12_000
    assert_same_numbers(*(study(tmp_path / at / "a.zarr", kind="vectors", name=f"out{at}") for at in ("", "marked")))


@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {"compressors": zarr.codecs.GzipCodec()}, LAYOUTS["shards"]])
@pytest.mark.parametrize("kept", [0, 20])
def test_a_damaged_chunk_is_refused(layout, kept, tmp_path):
    zarr.create_array(tmp_path, data=STACK, chunks=(1, 8, 10), **layout)
    chunk = tmp_path / chunk_names(str(tmp_path), Images(), None)[2]
    chunk.write_bytes(chunk.read_bytes()[:kept])
    with pytest.raises(InputError, match="cannot be read at item"):
        values_of(tmp_path)


def test_a_failing_store_is_not_blamed_on_the_array(tmp_path, monkeypatch):
    zarr.create_array(tmp_path, data=STACK)
    item = items_of(tmp_path)[0]

    def fail(*_, **__):
        raise StorageError("the disk is gone")

    monkeypatch.setattr(zarr.Array, "__getitem__", fail)
    with pytest.raises(StorageError):
        item.source.read([(item, 0, 1)])


@pytest.mark.parametrize(
    ("dtype", "options", "attributes", "expected", "white", "step"),
    [
        ("i2", {"zarr_format": 2, "fill_value": -1}, {}, [0, np.nan, -2, 7], 32767, 1),
        ("f4", {"zarr_format": 2, "fill_value": 7}, {}, [0, -1, -2, np.nan], 1, 0),
        ("i2", {"zarr_format": 2, "fill_value": 0}, {}, [0, -1, -2, 7], 32767, 1),
        ("i2", {"fill_value": 7}, {}, [0, -1, -2, 7], 32767, 1),
        ("i1", {}, {"_Unsigned": "true"}, [0, 255, 254, 7], 255, 1),
        ("i1", {}, {"_Unsigned": "true", "_FillValue": -1, "missing_value": 254}, [0, np.nan, np.nan, 7], 255, 1),
        ("u1", {}, {"_Unsigned": "false"}, [0, -1, -2, 7], 127, 1),
        ("i1", {}, {"_Unsigned": "true", "scale_factor": 2, "add_offset": 0.5}, [0.5, 510.5, 508.5, 14.5], 1, 2),
        (
            "i2",
            {},
            {"missing_value": [-1, 7, 1e20], "units": "days since 2000-01-01"},
            [0, np.nan, -2, np.nan],
            32767,
            1,
        ),
    ],
)
def test_cf_attributes_and_fill_values(dtype, options, attributes, expected, white, step, tmp_path):
    zarr.create_array(tmp_path, data=np.array([[0, -1, -2, 7]]).astype(dtype), attributes=attributes, **options)
    np.testing.assert_array_equal(values_of(tmp_path), [[expected]])
    assert (items_of(tmp_path)[0].full_scale, items_of(tmp_path)[0].step) == (white, step)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding", [{}, {"_FillValue": -9999.9, "dtype": "f4"}, {"_FillValue": -1, "dtype": "i2", "scale_factor": 0.1}]
)
def test_what_xarray_packed_comes_back(version, encoding, tmp_path):
    images = xr.DataArray(np.where(STACK > 150, np.nan, STACK / 7), dims=("item", "y", "x"), name="a")
    images.to_zarr(tmp_path, zarr_format=version, encoding={"a": encoding}, consolidated=False)
    np.testing.assert_array_equal(values_of(tmp_path), xr.open_zarr(tmp_path, consolidated=False)["a"])


def pyramid(path, version, axes, shape=(1, 3, 2, 24, 30), group="", names=("0", "1"), **options):
    root = zarr.open_group(path, zarr_format=version)
    image = root.create_group(group) if group else root
    for level, name in enumerate(names):
        image.create_array(name, data=STACK.reshape(shape)[..., :: 2**level, :: 2**level], **options)
    if axes is not None:
        described = {
            "multiscales": [{"datasets": [{"path": name} for name in names]} | ({"axes": axes} if axes else {})]
        }
        image.attrs.update({"ome": described} if version == 3 else described)
        image.create_group("labels").create_array("cells", data=STACK)
    return path


TYPED = [{"name": "when", "type": "time"}, {"name": "channel", "type": "channel"}, *({"name": name} for name in "zyx")]


@pytest.mark.parametrize(
    "options",
    [
        {"version": 3, "axes": TYPED, "names": ("fine", "coarse")},
        {"version": 2, "axes": TYPED, "group": "B/3/0"},
        {"version": 2, "axes": list("zcyx"), "shape": (2, 3, 24, 30)},
        {"version": 2, "axes": []},
        {"version": 2, "axes": None},
        {"version": 3, "axes": None, "dimension_names": list("tczyx")},
    ],
    ids=range(6),
)
def test_ome_zarr_gives_each_stain_and_depth_at_the_finest_level(options, tmp_path):
    np.testing.assert_array_equal(values_of(pyramid(tmp_path, **options)), STACK)
    assert len({item.origin for item in items_of(tmp_path)}) == 1


def test_one_image_of_a_plate_or_one_level_can_be_named(tmp_path):
    for well in ("A", "B"):
        pyramid(tmp_path, 2, TYPED, group=well)
    with pytest.raises(InputError, match=r"It holds A/0, B/0$"):
        items_of(tmp_path)
    np.testing.assert_array_equal(values_of(tmp_path, variable="B"), STACK)
    np.testing.assert_array_equal(values_of(tmp_path, variable="B/1"), STACK[:, ::2, ::2])


class Handler(SimpleHTTPRequestHandler):
    """The first part of a path says what the server can do."""

    def translate_path(self, path):
        return super().translate_path("/" + path.split("/", 2)[2])

    def list_directory(self, path):
        return super().list_directory(path) if self.path.startswith("/lists") else self.send_error(403)

    def do_GET(self):
        asked, path = re.match(r"bytes=(\d*)-(\d*)", self.headers["Range"] or ""), Path(self.translate_path(self.path))
        if not (asked and self.path.startswith("/ranges") and path.is_file()):
            return super().do_GET()
        content = path.read_bytes()
        part = content[int(asked[1]) : int(asked[2]) + 1] if asked[1] else content[-int(asked[2]) :]
        self.send_response(206)
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_a_store_over_http(version, server, tmp_path):
    expected = np.where(np.arange(6)[:, None, None] == 2, np.nan, STACK)
    images = xr.DataArray(np.nan_to_num(expected).astype("u1"), dims=("item", "y", "x"), name="a b")
    for name in ("consolidated", "plain"):
        encoding = {"a b": {"chunks": (1, 24, 30)}}
        images.to_zarr(tmp_path / name, zarr_format=version, consolidated=name != "plain", encoding=encoding)
        (tmp_path / name / "a b" / ("2.0.0" if version == 2 else "c/2/0/0")).unlink(missing_ok=True)
    np.testing.assert_array_equal(values_of(f"{server}/bare/consolidated"), expected)
    np.testing.assert_array_equal(values_of(f"{server}/lists/plain"), expected)
    np.testing.assert_array_equal(values_of(f"{server}/bare/plain", variable="a b"), expected)
    with pytest.raises(InputError, match=r"corpus\.variable: .* does not list"):
        items_of(f"{server}/bare/plain")
    pyramid(tmp_path / "ome", version, TYPED)
    np.testing.assert_array_equal(values_of(f"{server}/bare/ome"), STACK)


@pytest.mark.parametrize("name", ["a.npy", "a.zarr"])
def test_parts_of_files_need_range_requests(name, server, tmp_path):
    np.save(tmp_path / "a.npy", STACK)
    zarr.create_array(tmp_path / "a.zarr", data=STACK, chunks=(1, 8, 10), shards=(3, 24, 30))
    np.testing.assert_array_equal(values_of(f"{server}/ranges/{name}", low=9), STACK[:, 9:])
    with pytest.raises(InputError, match=r"range requests.*Download"):
        items_of(f"{server}/bare/{name}")


@pytest.mark.parametrize("layout", ["v2", "v3", "shards"])
def test_chunk_names_are_the_files_of_the_array(layout, tmp_path):
    options = dict(LAYOUTS[layout])
    root = zarr.open_group(tmp_path, zarr_format=options.pop("zarr_format", 3))
    root.create_group("in").create_array("a", data=STACK, chunks=(1, 8, 10), **options)
    files = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    assert {name for name in chunk_names(str(tmp_path), Images(), None) if ".zmetadata" not in name} == files


@pytest.mark.parametrize(
    ("kind", "shape", "rate"),
    [
        ("images", (10**9, 9, 9), 0),
        ("images", (2 * 10**9,) * 2, 0),
        ("sounds", (99,), 2e9),
        ("vectors", (10**9, 9, 9), 0),
    ],
)
def test_absurd_claims_are_refused_at_once(kind, shape, rate, tmp_path):
    zarr.create_array(tmp_path, shape=shape, chunks=(9,) * len(shape), dtype="u1", attributes={"rate": rate})
    with pytest.raises(ValueError, match="it claims"):
        items_of(tmp_path, kind)


def test_npy_files_that_cannot_be_read(tmp_path):
    np.save(path := tmp_path / "a.npy", np.asfortranarray(STACK.astype(">i2")))
    np.testing.assert_array_equal(values_of(path), STACK)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="truncated"):
        items_of(path)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"shape": (10**9, 9, 9), "fortran_order": False, "descr": "u1"})
    with pytest.raises(ValueError, match="it claims"):
        items_of(path)
    os.mkfifo(tmp_path / "pipe.npy")
    with pytest.raises(ValueError, match="not a regular file"):
        items_of(tmp_path / "pipe.npy")


def test_a_store_over_http_is_studied_and_seen_to_change(server, study, tmp_path):
    array = zarr.create_array(tmp_path / "a.zarr", data=np.stack([picture(0), picture(1)]), chunks=(1, 128, 160))
    url = f"{server}/bare/a.zarr"
    assert_same_numbers(study(url), study(tmp_path / "a.zarr", name="local"))
    array[1] = picture(2)
    with pytest.raises(InputError, match="other source files"):
        study(url)


def test_colours_stored_as_floats_keep_their_step(tmp_path, rng):
    np.save(tmp_path / "a.npy", np.round(128 + 0.25 * rng.normal(size=(128, 128, 3))) / 255)
    assert rgdask.bandpass(rgdask.open_corpus(tmp_path / "a.npy"))["samples"].isnull().all()


def test_a_part_of_a_shard_is_read_again_when_the_disk_fails(tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "a.zarr", data=STACK, chunks=(1, 8, 10), shards=(3, 24, 30))
    get, attempts = zarr.storage.LocalStore.get, itertools.count()

    async def failing(self, key, prototype=None, byte_range=None):
        if hasattr(byte_range, "start") and next(attempts) % 2 == 0:
            raise OSError(errno.EIO, "Input/output error")
        return await get(self, key, prototype, byte_range)

    monkeypatch.setattr("rgdask.storage.retries.FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(zarr.storage.LocalStore, "get", failing)
    array = zarr.open_array(stores.store_at(str(tmp_path / "a.zarr")))
    np.testing.assert_array_equal(array[1, :8, :10], STACK[1, :8, :10])
    assert next(attempts) > 1
