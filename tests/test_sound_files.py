"""A recording's content decides its length, whatever its header states."""

import io
import struct
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from rgdask.corpus.kinds import Sounds, Tables
from rgdask.errors import StorageError
from rgdask.storage import reading

RATE = 48_000
NOISE = np.random.default_rng(0).integers(-8000, 8000, (30_000, 2)) / 2**15
ID3 = b"ID3\3\0\0\0\0\1\0" + bytes(128)
ID3_V1 = b"TAG" + b"title".ljust(125)


def by_libsndfile(form, subtype=None, samples=NOISE, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=form, **options)
    return file.getvalue()


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def by_ffmpeg(form, codec, samples=NOISE, rate=RATE, file=None, bits=16, **options):
    file = file or io.BytesIO()
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[samples.shape[1]]
    with av.open(file, "w", form, options=options) as container:
        track = container.add_stream(codec, rate, layout=layout)
        encoder = track.codec_context
        if codec == "aac":  # at a low bit rate, it replaces noise with other noise
            encoder.bit_rate, encoder.options = 256_000, {"aac_pns": "0"}
        if bits == 32:
            encoder.format, encoder.options = "s32", {"strict": "-2", "bits_per_raw_sample": "32"}
        integers = (samples * 2 ** (bits - 1)).astype(f"i{bits // 8}").reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(integers, f"s{bits}", layout)
        frame.rate, frame.pts = rate, 0
        container.mux([*track.encode(frame), *track.encode(None)])
    return Path(file).read_bytes() if isinstance(file, str) else file.getvalue()


def with_size(content, chunk, size, code="<I", skip=0):
    at = content.index(chunk) + 4 + skip
    return content[:at] + struct.pack(code, size) + content[at + struct.calcsize(code) :]


@pytest.fixture
def hear(tmp_path, capfd):
    def decode(content, suffix="wav"):
        (path := tmp_path / f"a.{suffix}").write_bytes(content)
        reader = Tables().reader_for(str(path))
        capfd.readouterr()
        (estimate,) = reader.probe(str(path))
        assert 0 < estimate.rows <= 1000 * len(content)
        header = reader.scan(str(path), estimate)
        samples = np.concatenate(list(reader.read(str(path), header)))
        assert samples.shape == (header.rows, header.columns)
        return samples, header

    yield decode
    assert not capfd.readouterr().err


LOSSLESS = {
    "wav": lambda: by_libsndfile("WAV"),
    "rifx": lambda: by_libsndfile("WAV", endian="BIG"),
    "rf64": lambda: by_libsndfile("RF64"),
    "w64": lambda: by_libsndfile("W64"),
    "aiff": lambda: by_libsndfile("AIFF"),
    "flac": lambda: by_libsndfile("FLAC", "PCM_24"),
    "piped flac": lambda: by_ffmpeg("flac", "flac", file=Pipe()),
    "flac in ogg": lambda: by_ffmpeg("ogg", "flac"),
    "alac": lambda: by_ffmpeg("ipod", "alac"),
}
LOSSY = {
    "vorbis": lambda: by_libsndfile("OGG"),
    "opus": lambda: by_libsndfile("OGG", "OPUS"),
    "mp3": lambda: by_libsndfile("MP3"),
    "ffmpeg's mp3": lambda: by_ffmpeg("mp3", "libmp3lame"),
    "aac": lambda: by_ffmpeg("ipod", "aac"),
}
FORMS = LOSSLESS | LOSSY


@pytest.mark.parametrize("form", FORMS)
def test_the_content_says_what_a_file_is(form, hear):
    samples, header = hear(FORMS[form](), "m4a")
    assert (header.lossy, header.wide, header.rate) == (form in LOSSY, False, RATE)
    assert samples.shape == NOISE.shape
    assert np.corrcoef(samples.ravel(), NOISE.ravel())[0, 1] > 0.5 if header.lossy else (samples == NOISE).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("share", [0.31, 0.6, 0.995])
def test_a_cut_file_is_refused(form, share, hear):
    content = FORMS[form]()
    with pytest.raises(ValueError, match="truncated"):
        hear(content[: int(len(content) * share)])


@pytest.mark.parametrize("options", [{"movflags": "faststart"}, {"movflags": "empty_moov", "frag_duration": "100000"}])
def test_an_m4a_whose_index_comes_first(options, hear, tmp_path):
    # FFmpeg moves the index only in a file that it opened.
    content = by_ffmpeg("ipod", "alac", file=str(tmp_path / "made"), **options)
    np.testing.assert_array_equal(hear(content)[0], NOISE)
    with pytest.raises(ValueError, match="truncated"):
        hear(content[: len(content) * 2 // 3])


@pytest.mark.parametrize("form", ["flac", "piped flac", "flac in ogg", "vorbis", "opus", "mp3"])
@pytest.mark.parametrize("harm", ["lost", "overwritten"])
def test_damage_in_the_middle_is_refused(form, harm, hear):
    content = FORMS[form]()
    middle = len(content) * 2 // 3
    with pytest.raises(ValueError, match="damaged"):
        hear(content[:middle] + b"\x55" * 1500 * (harm == "overwritten") + content[middle + 1500 :])


@pytest.mark.parametrize("form", [form for form in FORMS if form not in ("aac", "alac")])
@pytest.mark.parametrize("tags", [b"", ID3_V1 + ID3], ids=["bare", "tagged"])
def test_joined_files_are_read_to_the_end(form, tags, hear):
    one = hear(FORMS[form]())[0]
    np.testing.assert_array_equal(hear(tags.join(FORMS[form]() for _ in range(3)))[0], np.tile(one, (3, 1)))


@pytest.mark.parametrize("form", ["WAV", "FLAC", "OGG", "MP3", "bare mp3", "m4a"])
@pytest.mark.parametrize("other", [{"rate": 44_100}, {"samples": NOISE[:, :1]}], ids=["rate", "channels"])
def test_joined_files_that_differ_are_refused(form, other, hear):
    def made(**options):
        if form == "bare mp3":
            return by_ffmpeg("mp3", "libmp3lame", write_xing="0", id3v2_version="0", **options)
        return by_ffmpeg("ipod", "aac", **options) if form == "m4a" else by_libsndfile(form, **options)

    with pytest.raises(ValueError, match="it joins"):
        hear(made() + made(**other))


@pytest.mark.parametrize(("rate", "frame"), [(48_000, 1152), (22_050, 576), (8000, 576)])
def test_an_mp3_without_an_index_is_read_whole(rate, frame, hear):
    content = by_ffmpeg("mp3", "libmp3lame", rate=rate, write_xing="0")
    length = -(-(len(NOISE) + 1105) // frame) * frame  # nothing says how much of it is the encoder's delay
    assert len(hear(content)[0]) == length
    assert len(hear(content + ID3_V1 + content + b"junk")[0]) == 2 * length
    assert len(hear(by_libsndfile("MP3", rate=rate) + content)[0]) == len(NOISE) + length


def test_a_capture_that_starts_and_stops_within_frames(hear):
    content = by_ffmpeg("mp3", "libmp3lame", write_xing="0", id3v2_version="0")
    assert len(hear(content[100:-100])[0]) == len(hear(content)[0]) - 2 * 1152


def test_tags_need_not_be_utf_8(hear):
    content = FORMS["piped flac"]()
    assert b"encoder=Lavf" in content
    np.testing.assert_array_equal(hear(content.replace(b"encoder=Lavf", b"encoder=caf\xe9"))[0], NOISE)


def test_mp3_inside_a_wav(hear):
    samples, header = hear(by_ffmpeg("wav", "libmp3lame"))
    assert header.lossy
    assert len(NOISE) <= len(samples) < len(NOISE) + 2304


@pytest.mark.parametrize("form", ["wav", "rifx", "aiff"])
@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000])
def test_an_unfinished_or_streamed_header_is_read_past(form, size, hear):
    content, code = FORMS[form](), "<I" if form == "wav" else ">I"
    content = with_size(with_size(content, b"SSND" if form == "aiff" else b"data", size, code), content[:4], size, code)
    np.testing.assert_array_equal(hear(content)[0], NOISE)


@pytest.mark.parametrize(
    ("form", "codec", "options"),
    [
        ("wav", "pcm_s24le", {}),
        ("wav", "pcm_f32le", {"rf64": "always"}),
        ("w64", "pcm_s16le", {}),
        ("aiff", "pcm_s16be", {}),
        ("aiff", "pcm_s16le", {}),
    ],
)
def test_what_was_written_to_a_pipe_is_read_whole(form, codec, options, hear):
    np.testing.assert_array_equal(hear(by_ffmpeg(form, codec, file=Pipe(), **options))[0], NOISE)


@pytest.mark.parametrize(
    ("form", "chunk", "code", "skip"),
    [("wav", b"data", "<I", 0), ("aiff", b"SSND", ">I", 0), ("rf64", b"ds64", "<Q", 12), ("w64", b"data", "<Q", 12)],
)
def test_a_stale_header_is_named(form, chunk, code, skip, hear):
    for size in range(40_000, 40_200, 8):
        with pytest.raises(ValueError, match="header is stale"):
            hear(with_size(FORMS[form](), chunk, size, code, skip))


def test_a_long_recording_that_was_cut_is_not_taken_for_a_streamed_one(hear):
    with pytest.raises(ValueError, match="truncated"):
        hear(with_size(by_libsndfile("WAV"), b"data", 3_000_000_000))


@pytest.mark.parametrize("padding", [b"", b"\0"])
@pytest.mark.parametrize(
    "tail",
    [
        b"",
        b"LIST\4\0\0\0INFO",
        b"cue \4\0\0\0\0\0\0\0id3 \x8a\0\0\0" + ID3,
        b"_PMX\3\0\0\0abc",
        ID3,
        ID3_V1,
        bytes(500),
    ],
    ids=range(7),
)
def test_metadata_after_the_samples_is_not_sound(tail, padding, hear):
    odd = NOISE[:1001, :1]
    content = by_libsndfile("WAV", "PCM_24", odd)[: 44 + 3 * len(odd)]
    np.testing.assert_array_equal(hear(content + padding + tail)[0], odd)


@pytest.mark.parametrize("form", ["wav", "flac", "vorbis", "mp3"])
def test_tags_around_a_file_change_nothing(form, hear):
    np.testing.assert_array_equal(hear(ID3 + FORMS[form]() + ID3_V1)[0], hear(FORMS[form]())[0])


def test_a_w64s_later_chunks_are_not_sound(hear):
    np.testing.assert_array_equal(hear(FORMS["w64"]() + b"levl".ljust(16) + struct.pack("<QQ", 32, 1))[0], NOISE)


def test_many_channels_and_many_bits(hear):
    many = np.hstack([NOISE, -NOISE, NOISE[::-1], -NOISE[::-1]])
    np.testing.assert_array_equal(hear(by_libsndfile("FLAC", samples=many))[0], many)
    assert hear(by_ffmpeg("ipod", "aac", many))[0].shape == many.shape
    samples, header = hear(by_ffmpeg("flac", "flac", NOISE + 2.0**-31, bits=32))
    np.testing.assert_array_equal(samples, NOISE + 2.0**-31)
    assert header.wide


def test_joined_streams_are_resampled_as_one(tmp_path):
    (path := tmp_path / "a.ogg").write_bytes(by_libsndfile("OGG") * 2)
    reader = Sounds().reader_for(str(path))
    header = replace(reader.scan(str(path), *reader.probe(str(path))), rate=16_000)
    assert sum(map(len, reader.read(str(path), header))) == header.rows * 16_000 / header.own_rate == 20_000


@pytest.mark.parametrize("suffix", ["m4a", "mp3", "flac", "ogg", "wav"])
@pytest.mark.parametrize("text", ["ffconcat version 1.0\nfile '{}'\n", "#EXTM3U\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"])
def test_a_playlist_opens_nothing(suffix, text, hear, tmp_path):
    (tmp_path / "other.wav").write_bytes(by_libsndfile("WAV"))
    with pytest.raises(ValueError, match="it is not WAV"):
        hear(text.format(tmp_path / "other.wav").encode(), suffix)


def test_an_absurd_rate_is_refused_from_the_header(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(with_size(by_libsndfile("WAV"), b"fmt ", 2 * 10**9, skip=8))
    with pytest.raises(ValueError, match="claims a rate"):
        Sounds().reader_for(str(path)).probe(str(path))


@pytest.mark.parametrize("form", FORMS)
def test_a_failing_disk_is_not_blamed_on_the_file(form, hear, monkeypatch):
    def read_once(self, count, whole=reading._Source._read_once):
        if self._position > self._size // 2:
            raise StorageError("the disk is gone")
        return whole(self, min(count, 1000))

    monkeypatch.setattr(reading._Source, "_read_once", read_once)
    with pytest.raises(StorageError):
        hear(FORMS[form]())
