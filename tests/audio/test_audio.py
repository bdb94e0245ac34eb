"""Durations from headers, segments, and embedding."""

import contextlib
import io
import os
import struct

import av
import numpy as np
import pytest
import soundfile

from recordcache import InputError, audio, open_split, verify_cache
from tests.support import build, sound, write_jsonl, write_parquet, write_tsv

SECONDS = 6
ONE_SPLIT = {"val_fraction": 0, "test_fraction": 0}


class Pipe(io.BytesIO):
    """FFmpeg cannot go back to fill in a length."""

    def seekable(self):
        return False


def encoded(container, codec, rate, *, piped=False, settings=None):
    """Silence and then noise, so that a guess from the first frame's bit rate is far off."""
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, (1, SECONDS * rate)).astype(np.float32)
    samples[:, :rate] = 0
    file = Pipe() if piped else io.BytesIO()
    with av.open(file, "w", format=container, options=settings) as output:
        # The default AAC coder of PyAV 19 never finishes on this signal.
        options = {"libmp3lame": {"flags": "+qscale"}, "aac": {"aac_coder": "fast"}}
        stream = output.add_stream(codec, rate, layout="mono", options=options.get(codec, {}))
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
        frame.rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def with_sizes(wav, size):
    return wav[:4] + struct.pack("<I", size) + wav[8:40] + struct.pack("<I", size) + wav[44:]


CLIPS = {
    "wav": lambda: sound(SECONDS, "WAV"),
    "streamed wav": lambda: with_sizes(sound(SECONDS, "WAV"), 0xFFFFFFFF),
    "streamed wav, size 0": lambda: with_sizes(sound(SECONDS, "WAV"), 0),
    "flac": lambda: sound(SECONDS),
    "streamed flac": lambda: encoded("flac", "flac", 16000, piped=True),
    "vorbis": lambda: sound(SECONDS, "OGG"),
    "opus": lambda: encoded("ogg", "libopus", 48000),
    "mp3": lambda: encoded("mp3", "libmp3lame", 16000),
    "variable-rate mp3 with no length header": lambda: encoded(
        "mp3", "libmp3lame", 16000, settings={"write_xing": "0"}
    ),
    "cut-off mp3": lambda: encoded("mp3", "libmp3lame", 16000)[:-900],
    "padded mp3": lambda: (
        bytes(100) + encoded("mp3", "libmp3lame", 16000, settings={"write_xing": "0", "id3v2_version": "0"})
    ),
    "m4a": lambda: encoded("mp4", "aac", 16000),
    "m4a at 44.1 kHz": lambda: encoded("mp4", "aac", 44100),
    "webm": lambda: encoded("webm", "libopus", 48000),
}


@pytest.mark.parametrize("kind", CLIPS)
def test_a_header_is_within_50_ms_of_the_decoded_length(tmp_path, kind):
    content = CLIPS[kind]()
    decoded = 0
    with contextlib.suppress(av.InvalidDataError), av.open(io.BytesIO(content)) as opened:
        for frame in opened.decode(audio=0):
            decoded += frame.samples / frame.rate
    assert decoded == pytest.approx(SECONDS, abs=0.5)
    (tmp_path / "clip").write_bytes(content)
    for info in (
        audio.probe(audio.AudioRef.file(f"{tmp_path}/clip")),
        audio.probe(audio.AudioRef.embedded(content, "clip")),
    ):
        assert info.seconds == pytest.approx(decoded, abs=0.05)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"text",
        sound(0, "WAV"),
        b"\xff\xfb" + bytes(99),
        b"\0\0\0\x20ftypM4A ",
        b"ID3" + b"\x7f" * 9,
        b"#EXTM3U\nclip.wav",
    ],
    ids=len,
)
def test_what_is_not_audio_has_no_duration(content):
    assert audio.probe(audio.AudioRef.embedded(content, "clip")) is None


@pytest.mark.parametrize(
    ("mode", "with_column", "kept", "unreadable"),
    [
        (None, False, {"good.wav": 0.5, "blank.wav": 0.5}, 4),
        (None, True, {"good.wav": 9, "junk.wav": 9, "gone.wav": 9, "pipe.wav": 9, "url.wav": 9}, 0),
        (
            "missing",
            True,
            {"good.wav": 9, "blank.wav": 0.5, "junk.wav": 9, "gone.wav": 9, "pipe.wav": 9, "url.wav": 9},
            0,
        ),
        ("all", True, {"good.wav": 0.5, "blank.wav": 0.5, "url.wav": 9}, 3),
    ],
)
def test_which_rows_are_probed(tmp_path, mode, with_column, kept, unreadable):
    for name, content in {"good.wav": sound(0.5), "blank.wav": sound(0.5), "junk.wav": b"junk"}.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe.wav")
    paths = ["good.wav", "blank.wav", "junk.wav", "gone.wav", "pipe.wav", "http://127.0.0.1:9/url.wav"]
    table = [
        {"path": path, "text": "a", "duration" if with_column else "x": "" if path == "blank.wav" else 9}
        for path in paths
    ]
    summary = build(write_tsv(tmp_path / "m.tsv", table), tmp_path / "cache", probe_durations=mode, **ONE_SPLIT)
    assert {
        each.audio_path.rpartition("/")[2]: each.num_samples / 16000 for each in open_split(tmp_path / "cache")
    } == kept
    assert summary.splits["train"].counters["skipped_unreadable_audio"] == unreadable


def test_a_probed_file_that_changes_is_probed_again(tmp_path):
    manifest = write_tsv(tmp_path / "m.tsv", [{"path": "a.wav", "text": "a"}, {"path": ".", "text": "a"}])
    for seconds in (0.5, 0.25):
        (tmp_path / "a.wav").write_bytes(sound(seconds, "WAV"))
        build(manifest, tmp_path / "cache", **ONE_SPLIT)
        assert open_split(tmp_path / "cache")[0].num_samples == seconds * 16000
        assert build(manifest, tmp_path / "cache", **ONE_SPLIT).up_to_date


def test_segments_are_cut_exactly_and_never_name_the_whole_file(tmp_path):
    (tmp_path / "long.wav").write_bytes(sound(3, "WAV"))
    (tmp_path / "long.m4a").write_bytes(CLIPS["m4a"]())
    table = [{"duration": 3}, {"offset": 0, "duration": 1}, {"offset": 1.5, "duration": 0.5}, {"offset": 2.5}]
    table += [{"offset": offset, "duration": 1} for offset in (2.5, 7, -1, "soon")]
    table += [
        {"offset": 2, "duration": 1, "audio_filepath": "long.m4a"},
        {"offset": 0, "duration": 1, "audio_filepath": "http://127.0.0.1:9/a"},
    ]
    manifest = write_jsonl(tmp_path / "m.json", [{"audio_filepath": "long.wav", "text": "a", **row} for row in table])
    summary = build(manifest, tmp_path / "cache", **ONE_SPLIT)
    whole, *segments = open_split(tmp_path / "cache")
    assert (whole.audio_path, whole.audio_bytes) == (f"{tmp_path}/long.wav", None)
    names = ["long.wav@0", "long.wav@1.5", "long.wav@2.5", "long.m4a@2"]
    assert [(each.utterance_id, each.audio_path, each.audio_bytes[:4]) for each in segments] == [
        (f"{tmp_path}/{name}", None, b"fLaC") for name in names
    ]
    original = soundfile.read(tmp_path / "long.wav", dtype="int16")[0]
    for segment, (start, stop) in zip(segments, [(0, 8000), (12000, 16000), (20000, 24000)], strict=False):
        assert (
            soundfile.read(io.BytesIO(segment.audio_bytes), dtype="int16")[0].tolist() == original[start:stop].tolist()
        )
    assert summary.splits["train"].counters["skipped_unreadable_audio"] == 5
    assert verify_cache(tmp_path / "cache", audio=True).ok


def test_embedded_audio_lets_the_cache_move(tmp_path):
    (tmp_path / "a.flac").write_bytes(sound(1))
    table = [
        {"path": path, "text": "a", "duration": 1, "audio": own}
        for path, own in [("a.flac", None), ("a.flac", b"own"), ("gone", None)]
    ]
    summary = build(write_parquet(tmp_path / "m.parquet", table), tmp_path / "cache", embed_audio=True, **ONE_SPLIT)
    (tmp_path / "a.flac").unlink()
    assert [each.audio_bytes for each in open_split((tmp_path / "cache").rename(tmp_path / "moved"))] == [
        sound(1),
        b"own",
    ]
    assert summary.splits["train"].counters["skipped_unreadable_audio"] == 1


@pytest.mark.parametrize("kind", ["streamed flac", "mp3"])
def test_segments_in_a_table_are_cut_in_any_order_and_quietly(tmp_path, kind, capfd):
    (tmp_path / "long").write_bytes(CLIPS[kind]())
    table = [{"audio_filepath": "long", "text": "a", "offset": offset, "duration": 1} for offset in (0, 5, 1, 2.5)]
    build(write_tsv(tmp_path / "m.tsv", table), tmp_path / "cache", **ONE_SPLIT)
    assert [
        audio.probe(audio.AudioRef.embedded(each.audio_bytes, "")).seconds for each in open_split(tmp_path / "cache")
    ] == [1] * 4
    assert capfd.readouterr().err == ""


def test_a_pointer_in_place_of_audio_is_named(tmp_path):
    (tmp_path / "a.wav").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=r"a\.wav is a Git LFS pointer.*repository$"):
        build(write_tsv(tmp_path / "m.tsv", [{"path": "a.wav", "text": "a"}]), tmp_path / "cache")
