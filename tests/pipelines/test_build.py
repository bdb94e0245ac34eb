import json
import random

import pytest

from recordcache import InputError, UsageError, open_split
from recordcache.pipelines import build_cache
from tests import row_by_row
from tests.support import audio_rows, build, contents, options, records, rows, write_parquet, write_tsv


def counted(summary, split):
    return {name: count for name, count in summary.splits[split].counters.items() if count}


@pytest.mark.parametrize("limits", [(None, None), (1, 1), (100, None), (None, 3), (150, 20), (10_000, 10_000)])
def test_a_build_equals_the_rules_applied_row_by_row(tmp_path, limits):
    table = [{**row, "client_id": "" if n % 3 else row["client_id"]} for n, row in enumerate(rows(400))]
    sources = [
        write_tsv(tmp_path / "a.tsv", table[:150]),
        write_parquet(tmp_path / "b.parquet", table[150:], row_group_size=40),
    ]
    chosen = options(
        sources, tmp_path / "cache", max_train_samples=limits[0], max_val_samples=limits[1], unit_bytes=2000
    )
    summary = build_cache(chosen)
    for split, limit in zip(("train", "validation"), limits, strict=True):
        lines, counters = row_by_row.build_split(table, tmp_path, split, limit, chosen)
        assert (tmp_path / f"cache/{split}.jsonl").read_bytes() == lines
        assert counted(summary, split) == counters
        assert sum(source.counters[split]["scanned"] for source in summary.sources) == counters["scanned"]


def test_the_output_is_the_same_for_any_worker_count_and_unit_size(tmp_path):
    write_tsv(tmp_path / "a.tsv", rows(60, sentence='"two\nlines, ""世界""\ttoo"'))
    write_parquet(tmp_path / "b.parquet", audio_rows(60), row_group_size=7)
    results = []
    for threads, unit_bytes in [(1, 1 << 25), (2, 61), (5, 700)]:
        cache = tmp_path / f"cache{threads}"
        build([tmp_path / "a.tsv", tmp_path / "b.parquet"], cache, threads=threads, unit_bytes=unit_bytes)
        results.append(contents(cache))
    assert len(results[0]) > 16
    assert results[0] == results[1] == results[2]


def test_limits_stop_the_reading_and_excuse_later_faults(tmp_path):
    manifest = write_tsv(tmp_path / "m.tsv", rows(2000))
    manifest.write_bytes(manifest.read_bytes() + b"broken\n")
    (tmp_path / "empty").mkdir()
    build([manifest, tmp_path / "empty"], tmp_path / "cache", max_train_samples=50, max_val_samples=5, unit_bytes=1000)
    assert len(list(tmp_path.glob("cache/.recordcache/work/shards/*"))) < 20
    assert len(records(tmp_path / "cache")) == 50
    build(manifest, tmp_path / "one-unit", max_train_samples=50, max_val_samples=5)
    with pytest.raises(InputError, match="line 2002"):
        build(manifest, tmp_path / "cache", max_train_samples=50, unit_bytes=20_000)


def test_the_first_fault_is_the_one_reported_and_the_old_cache_stays(tmp_path):
    manifest = write_tsv(tmp_path / "m.tsv", rows(100))
    build(manifest, tmp_path / "cache")
    before = contents(tmp_path / "cache")
    manifest.write_bytes(manifest.read_bytes().replace(b"\tclips/5", b" clips/5"))
    with pytest.raises(InputError, match=r"m\.tsv, line 7: it has 3 field"):
        build(manifest, tmp_path / "cache", unit_bytes=100)
    assert contents(tmp_path / "cache") == before


@pytest.mark.parametrize(
    ("table", "settings", "cause"),
    [
        (rows(20), {"max_transcript_chars": 5}, r"train split is empty.*18 by too_long \(--max-transcript-chars\)"),
        (rows(20, client_id="s3"), {}, "too few speakers"),
        (rows(20), {"require_audio_bytes": True}, "train split is empty.*unreadable_audio"),
    ],
)
def test_an_empty_split_says_why(tmp_path, table, settings, cause):
    with pytest.raises(InputError, match=cause):
        build(write_tsv(tmp_path / "m.tsv", table), tmp_path / "cache", **settings)
    assert contents(tmp_path / "cache") == {}


def test_a_train_only_build_removes_the_stale_validation_split(tmp_path):
    manifest = write_tsv(tmp_path / "m.tsv", rows(40))
    build(manifest, tmp_path / "cache")
    summary = build(manifest, tmp_path / "cache", val_fraction=0)
    assert not list(tmp_path.glob("cache/validation*"))
    assert any("needs both" in warning for warning in summary.warnings)


def test_bytes_become_a_blob_unless_their_file_exists(tmp_path):
    (tmp_path / "here.wav").touch()
    table = [{"text": "a", "duration": 1, "path": path, "audio": b"sound"} for path in ("here.wav", "gone.wav")]
    manifest = write_parquet(tmp_path / "m.parquet", table)
    for required, expected in [(False, [None, b"sound"]), (True, [b"sound", b"sound"])]:
        build(manifest, tmp_path / "cache", val_fraction=0, test_fraction=0, require_audio_bytes=required)
        assert [record.audio_bytes for record in open_split(tmp_path / "cache")] == expected


def test_the_summary_file_has_what_was_asked_and_counted(tmp_path):
    manifest = write_tsv(tmp_path / "m.tsv", rows(40))
    build(manifest, tmp_path / "cache", seed=5)
    summary = json.loads((tmp_path / "cache/recordcache.json").read_text(), parse_constant=pytest.fail)
    assert (summary["format_version"], summary["options"]["seed"]) == (1, 5)
    assert summary["sources"] == [
        {"path": str(manifest), "counters": {name: each["counters"] for name, each in summary["splits"].items()}}
    ]
    assert summary["splits"]["train"]["counters"]["skipped_no_alnum"] == 0


@pytest.mark.parametrize("name", ["train.jsonl", "recordcache.json"])
def test_a_file_of_the_users_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text('{"text": "mine"}\n')
    with pytest.raises(UsageError, match="is in the way"):
        build(write_tsv(tmp_path / "m.tsv", rows(40)), tmp_path)
    assert (tmp_path / name).read_text() == '{"text": "mine"}\n'


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ({"seed": -1}, "--seed"),
        ({"seed": 2**64}, "--seed"),
        ({"seed": "1"}, "--seed"),
        ({"val_fraction": -0.1}, "--val-fraction"),
        ({"val_fraction": float("nan")}, "--val-fraction"),
        ({"val_fraction": 0.9}, "--test-fraction"),
        ({"min_transcript_chars": 0}, "--min-transcript-chars"),
        ({"min_audio_duration_sec": 0}, "--min-audio-duration-sec"),
        ({"min_words_per_second": 2, "max_words_per_second": 1}, "--max-words-per-second"),
        ({"max_val_samples": 0}, "--max-val-samples"),
        ({"tokenizer": "bpe"}, "--tokenizer"),
        ({"columns": ["words=x"]}, "--column"),
    ],
)
def test_wrong_options_name_their_flag(settings, flag):
    with pytest.raises(UsageError, match=flag):
        options("unused", **settings)


@pytest.mark.parametrize("seed", range(3))
def test_unique_ids_never_take_a_name_that_a_record_has(tmp_path, seed):
    chance = random.Random(seed)
    endings = ["", "", "", "#repeat-1", "#repeat-2", "#repeat-3", "#repeat-5", "#repeat-02", "#repeat-2#repeat-2"]
    ids = ["a", "a#repeat-2", "a", *(chance.choice("abcdef") + chance.choice(endings) for _ in range(60))]
    expected = []
    for each in ids:
        names = (f"{each}#repeat-{number}" for number in range(2, 100))
        expected.append(each if each not in expected else next(n for n in names if n not in ids + expected))
    source = write_tsv(tmp_path / "m.tsv", [{"id": each, "path": "a.wav", "text": "a", "duration": 1} for each in ids])
    build(source, tmp_path / "cache", unique_ids=True, val_fraction=0, test_fraction=0, unit_bytes=300)
    assert [record["utterance_id"] for record in records(tmp_path / "cache")] == expected
