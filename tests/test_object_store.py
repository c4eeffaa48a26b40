"""S3, served by moto behind a proxy that can be made to fail."""

import itertools
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import DEVNULL

import numpy as np
import pytest
import s3fs
import xarray as xr
from processes import free_port, listening, started, wait_until
from synthetic import assert_same_numbers, modulated_noise, picture, record

import rgdask
from rgdask import InputError
from rgdask.errors import RunError, StorageError
from rgdask.storage import locations, replacing
from rgdask.storage.workspace import Workspace

pytestmark = pytest.mark.slow


class Proxy(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.fails(self):
            return  # the connection just closes
        upstream = HTTPConnection("127.0.0.1", self.server.upstream)
        upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
        answer = upstream.getresponse()
        self.send_response_only(answer.status)
        for header in answer.getheaders():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer.read())

    do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = forward
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.handle_one_request()


@pytest.fixture(scope="module")
def server():
    port = free_port()
    with (
        started("moto.server", "-H", "127.0.0.1", "-p", port, stdout=DEVNULL, stderr=DEVNULL),
        ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy,
    ):
        wait_until(lambda: listening(port))
        proxy.upstream = port
        proxy.socket.listen(128)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    server.fails = lambda request: False
    environment = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}
    environment |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}", "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in (environment | {"AWS_MAX_ATTEMPTS": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    monkeypatch.setattr("rgdask.storage.retries.FIRST_WAIT_SECONDS", 0.01)
    monkeypatch.setattr("rgdask.storage.lock.BEAT_SECONDS", 0.2)
    s3fs.S3FileSystem.clear_instance_cache()
    name = tmp_path.name.replace("_", "-").lower().strip("-")
    s3fs.S3FileSystem().mkdir(name)
    yield f"s3://{name}"
    s3fs.S3FileSystem.clear_instance_cache()


def test_brackets_and_stars_in_a_path_are_only_letters(bucket, study, tmp_path):
    np.save(tmp_path / "a.npy", picture())
    precious = [
        f"{bucket}/{name}" for name in ("run1/a", "run1/out.zarr/zarr.json", "run[1]x/a", "run1/out.zarr.work/moving")
    ]
    locations.write_many(dict.fromkeys(precious, b"mine"))
    for folder, sizes in (("run[1]", [3, 5]), ("run*", [3])):
        for size in sizes:
            result = study(
                tmp_path / "a.npy", f"output={bucket}/{folder}/out.zarr", f"patches.sizes={size}", overwrite=True
            )
            assert result["patches"]["patch_size"].item() == size
        locations.remove(f"{bucket}/{folder}")
    assert sorted(f"{bucket}/{name}" for name in locations.files_below(bucket)) == sorted(precious)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3"])
def test_an_outage_stops_the_run_and_neither_condemns_nor_shortens_a_file(suffix, bucket, server, listen, tmp_path):
    path = record(tmp_path / f"a.{suffix}", modulated_noise(seconds=60), subtype=None)
    locations.write(f"{bucket}/in/a.{suffix}", [path.read_bytes()])
    options = "corpus.unreadable=skip", "pairs.lags=4", "pairs.samples=5000"
    expected = listen(path, *options, name="local")
    for good in range(4):  # the outage begins ever later, while there are reads left to fail
        reads = iter(range(good))
        server.fails = lambda request, reads=reads: "Range" in request.headers and next(reads, None) is None
        with suppress(StorageError):
            assert_same_numbers(listen(f"{bucket}/in", *options), expected)
    flaky = itertools.count()
    server.fails = lambda request: "Range" in request.headers and next(flaky) % 3 < 2
    assert_same_numbers(listen(f"{bucket}/in", *options, name="flaky"), expected)
    assert_same_numbers(listen(f"{bucket}/in", *options), expected)


def test_the_lease_outlives_an_outage_and_its_loss_is_noticed(bucket, server):
    first = Workspace(f"{bucket}/out.zarr", "result")
    with first.claimed():
        server.fails = lambda request: True
        time.sleep(2)
        server.fails = lambda request: False
        with pytest.raises(InputError, match="another run"), Workspace(first.output, "result").claimed():
            pass
        first.lock.check(now=True)
        wait_until(lambda: locations.write(first.lock.url, [b"another's"]) or time.sleep(0.5) or first.lock.lost)
        with pytest.raises(RunError, match="lost its lock"):
            first.lock.check()
    assert locations.read(first.lock.url) == b"another's"


def test_a_result_is_old_or_new_wherever_replacing_it_stops(bucket, study, tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", picture())
    output, options = f"{bucket}/out.zarr", (tmp_path / "a.npy", "methods=pca")
    versions = {size: study(*options, f"patches.sizes={size}", name=str(size)) for size in (3, 5)}
    files, copy, held = len(locations.files_below(str(tmp_path / "3.zarr"))), locations.copy, []
    study(*options, f"output={output}")
    for share in (0.5, 1.5, 1.99, 3):
        left = iter(range(int(share * files)))

        def dying(*urls, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            copy(*urls)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(locations, "copy", dying)
            study(*options, f"output={output}", "patches.sizes=5", overwrite=True)
        locations.remove(f"{output}.work")
        held.append(rgdask.open_result(output)["patches"]["patch_size"].item())
        assert_same_numbers(xr.open_datatree(output, engine="zarr"), versions[held[-1]])
        replacing.discard_scratch(output)  # only the work folder could vouch that a half-made copy is ours
    assert held == [3, 3, 3, 5]
