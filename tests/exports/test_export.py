"""tests/interop loads these exports with the libraries that they are for."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from recordcache import open_split
from recordcache.archive import Reader
from recordcache.cli import main
from recordcache.stores import WebdatasetFileStore
from tests.support import build, contents, mixed_corpus, rows, write_tsv

SPLITS = ("train", "validation")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    build(mixed_corpus(folder), folder / "cache")
    return folder / "cache"


def export(cache, to, folder, *flags):
    return main(["export", str(cache), f"--to={to}", f"--output-dir={folder}", *flags])


def expected(cache, split):
    return [
        (each.utterance_id, each.transcript, each.audio_bytes or Path(each.audio_path).read_bytes())
        for each in open_split(cache, split)
    ]


def test_webdataset_replaces_an_earlier_export(cache, tmp_path):
    assert export(cache, "webdataset", tmp_path, "--records-per-shard=2") == 0
    assert export(cache, "webdataset", tmp_path, "--records-per-shard=10", "--audio-format=keep") == 0
    store = WebdatasetFileStore(tmp_path)
    got = []
    for key, _, _ in store.list_all_samples():
        audio = next(store.list_sample_parts(key))[0]
        facts = json.loads(store.get(f"{key}.json"))
        assert audio == ("ogg" if facts["id"].endswith(".ogg") else "flac")
        assert store.get_media_metadata(f"{key}.{audio}").audio_duration == pytest.approx(facts["duration"], abs=0.001)
        got.append((facts["id"], store.get(f"{key}.txt").decode(), store.get(f"{key}.{audio}")))
    assert got == expected(cache, "train") + expected(cache, "validation")
    parts = json.loads((tmp_path / ".nv-meta/split.yaml").read_text())["split_parts"]
    assert parts == {
        "train": [f"train-0000{n}-of-00003.tar" for n in range(3)],
        "val": ["validation-00000-of-00001.tar"],
        "test": [],
    }
    assert len(contents(tmp_path)) == 8


def test_parquet_is_a_source_again(cache, tmp_path):
    assert export(cache, "parquet", tmp_path / "out", "--records-per-shard=10") == 0
    table = [row for path in sorted(tmp_path.glob("out/train-*")) for row in pq.read_table(path).to_pylist()]
    assert [(row["id"], row["text"], row["audio"]["bytes"]) for row in table] == expected(cache, "train")
    build(tmp_path / "out", tmp_path / "again")
    assert expected(tmp_path / "again", "validation") == expected(cache, "validation")


def test_nemo(cache, tmp_path, monkeypatch):
    monkeypatch.setattr("recordcache.transforms.export._RECORDS_PER_PART", 4)
    assert export(cache, "nemo", tmp_path) == 0
    for split in SPLITS:
        table = list(map(json.loads, (tmp_path / f"{split}_manifest.json").read_bytes().splitlines()))
        assert [(row["id"], row["text"], Path(row["audio_filepath"]).read_bytes()) for row in table] == expected(
            cache, split
        )
        assert all(row["audio_filepath"].endswith((".ogg", ".flac")) and row["duration"] for row in table)


def test_archive(cache, tmp_path):
    assert export(cache, "archive", tmp_path) == 0
    for split in SPLITS:
        documents = Reader().read_jsonl(tmp_path / f"{split}.jsonl.zst", get_meta=True)
        assert [(text, meta["speaker_id"]) for text, meta in documents] == [
            (each.transcript, each.speaker_id) for each in open_split(cache, split)
        ]


def test_missing_audio_or_a_cache_as_the_target_is_refused(cache, tmp_path, capsys):
    assert export(cache, "archive", cache) == 2
    build(mixed_corpus(tmp_path), tmp_path / "cache", audio_path_prefixes=["/=/nowhere"])
    assert export(tmp_path / "cache", "parquet", tmp_path / "out") == 1
    assert "record 0: its audio /nowhere/" in capsys.readouterr().err
    assert contents(tmp_path / "out") == {}


@pytest.mark.parametrize("to", ["webdataset", "parquet"])
def test_oversized_audio_is_refused_without_being_read(tmp_path, capsys, to):
    with open(tmp_path / "huge.wav", "wb") as file:
        file.truncate(1 << 40)
    build(write_tsv(tmp_path / "m.tsv", rows(20, path="huge.wav")), tmp_path / "cache")
    assert export(tmp_path / "cache", to, tmp_path / "out") == 1
    assert "huge.wav holds a value over the limit of 256 MiB" in capsys.readouterr().err
