import collections
import dataclasses
import pickle
import subprocess
import sys

import apache_beam as beam
import pyarrow.compute as pc
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.test_pipeline import TestPipeline
from apache_beam.testing.util import assert_that, equal_to

from recordcache import InputError, UsageError
from recordcache.pipelines import build_cache
from recordcache.transforms import (
    AssignSplits,
    BuildRecordCache,
    CombineShards,
    FilterRecords,
    KeepRows,
    ReadManifests,
    WriteShards,
)
from tests import row_by_row
from tests.support import ROOT, build, contents, options, read_batches, records, rows, write_tsv

TABLE = rows(70)
KEPT = [row for row in TABLE if row["duration"] < 30]


@pytest.fixture
def chosen(tmp_path):
    return options(write_tsv(tmp_path / "m.tsv", TABLE), tmp_path / "cache", unit_bytes=500)


def run(transform, view=None, expected=None, flags=()):
    """Checks the elements, as `view` shows them, and returns the counters."""
    pipeline = TestPipeline(runner="FnApiRunner", options=PipelineOptions(["--direct_num_workers=2", *flags]))
    result = pipeline | transform
    if view:
        assert_that(result | beam.FlatMap(view), equal_to(expected))
    counters = collections.Counter()
    for counter in (
        pipeline.run().metrics().query(beam.metrics.MetricsFilter().with_namespace("recordcache"))["counters"]
    ):
        counters[counter.key.metric.name] += counter.result
    return counters


def values(name):
    return lambda batch: batch.rows[name].to_pylist()


def splits(chosen):
    return [row_by_row.split_of(row["client_id"], chosen) for row in KEPT]


def composed(chosen, step, version=None):
    head = ReadManifests(chosen, version=version) | FilterRecords(chosen) | step
    return head | AssignSplits(chosen) | WriteShards(chosen) | CombineShards(chosen)


def is_short(rows):
    return pc.less(rows["duration"], 1.6)


def test_read_manifests(chosen, tmp_path):
    assert run(ReadManifests(chosen), values("transcript"), [row["sentence"] for row in TABLE]) == {"scanned": 70}
    assert not (tmp_path / "cache").exists()


def test_read_manifests_alone_does_not_hide_a_fault(chosen, tmp_path):
    (tmp_path / "m.tsv").write_bytes((tmp_path / "m.tsv").read_bytes() + b"broken\n")
    with pytest.raises(InputError, match="line 72"):
        run(ReadManifests(chosen))
    assert run(ReadManifests(dataclasses.replace(chosen, skip_malformed_rows=True))) == {
        "scanned": 71,
        "skipped_malformed": 1,
    }


def test_filter_records(chosen):
    expected = [row_by_row.normalise(row["sentence"]) for row in KEPT]
    counters = run(ReadManifests(chosen) | FilterRecords(chosen), values("transcript"), expected)
    assert counters == {"scanned": 70, "skipped_audio_too_long": 10}


def test_keep_rows(chosen):
    expected = [row["duration"] for row in TABLE if row["duration"] < 1.6]
    counters = run(ReadManifests(chosen) | KeepRows(is_short, "long"), values("duration"), expected)
    assert counters == {"scanned": 70, "skipped_long": 70 - len(expected)}


def test_assign_splits(chosen):
    counters = run(
        ReadManifests(chosen) | FilterRecords(chosen) | AssignSplits(chosen), values("split"), splits(chosen)
    )
    got = [counters[name] for name in ("selected_train", "selected_validation", "skipped_split")]
    assert got == [splits(chosen).count(split) for split in ("train", "validation", "test")]


def test_write_shards(chosen, tmp_path):
    def train_lines(shard):
        if "train.jsonl.zst" in shard.receipt.files:
            import zstandard

            yield from zstandard.decompress(shard.receipt.read("train.jsonl.zst")).splitlines()

    expected = row_by_row.build_split(TABLE, tmp_path, "train", None, chosen)[0].splitlines()
    transform = ReadManifests(chosen) | FilterRecords(chosen) | AssignSplits(chosen) | WriteShards(chosen)
    counters = run(transform, train_lines, expected)
    assert counters["records_train"] == len(expected)
    assert counters["shards"] == len(list(tmp_path.rglob("*.receipt.json"))) > 5


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--direct_runner_bundle_repeat=1",)], ids=["once", "every bundle twice"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_combine_shards_and_the_composite_give_the_commands_cache(chosen, tmp_path, shuffled, flags):
    train = splits(chosen).count("train")
    transform = composed(chosen, beam.Reshuffle()) if shuffled else BuildRecordCache(chosen)
    counters = run(transform, lambda summary: [summary.splits["train"].records], [train], flags)
    assert counters["published_train"] == train
    build(tmp_path / "m.tsv", tmp_path / "plain")
    assert contents(tmp_path / "cache") == contents(tmp_path / "plain")


def test_a_duplicated_batch_counts_once(chosen, tmp_path):
    run(composed(chosen, beam.FlatMap(lambda batch: [batch, batch]) | beam.Reshuffle()))
    build(tmp_path / "m.tsv", tmp_path / "plain")
    assert contents(tmp_path / "cache") == contents(tmp_path / "plain")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (beam.Filter(lambda batch: batch.unit.index != 2), "unit 2 of train never arrived"),
        (beam.Filter(lambda batch: batch.unit.index + 1 < batch.unit.count), "never arrived"),
        (beam.Filter(lambda batch: False), "no batch arrived"),
        (beam.Map(lambda batch: dataclasses.replace(batch, rows=batch.rows[1:])), "without counting them"),
        (KeepRows(lambda rows: True, "all"), "one boolean for each row"),
    ],
)
def test_a_step_cannot_lose_rows_silently(chosen, tmp_path, step, cause):
    with pytest.raises(UsageError, match=cause):
        run(composed(chosen, step))
    assert contents(tmp_path / "cache") == {}


@pytest.mark.slow
def test_own_steps_reuse_shards_only_under_a_version(chosen):
    reused = [
        run(composed(chosen, KeepRows(is_short, "long"), version))["reused_units"]
        for version in (None, None, "1", "1", "2")
    ]
    assert [bool(count) for count in reused] == [False, False, False, True, False]


def test_build_cache_takes_steps(chosen, tmp_path):
    shout = beam.Map(lambda batch: batch.with_columns(transcript=pc.utf8_upper(batch.rows["transcript"])))
    summary = build_cache(chosen, steps=KeepRows(is_short, "long") | shout)
    assert summary.splits["train"].counters["skipped_long"] == sum(row["duration"] > 1.6 for row in KEPT)
    assert all(record["transcript"].isupper() for record in records(tmp_path / "cache"))
    assert not build_cache(chosen, steps=shout).up_to_date
    build_cache(chosen, steps=shout, version="1")
    assert build_cache(chosen, steps=shout, version="1").up_to_date


def test_a_slice_travels_without_the_rest_of_its_buffers(tmp_path):
    (batch,) = read_batches(write_tsv(tmp_path / "m.tsv", rows(5000)))
    small = dataclasses.replace(batch, rows=batch.rows[10:12])
    encoded = beam.coders.registry.get_coder(type(small)).encode(small)
    assert len(encoded) < batch.rows.nbytes / 20
    assert pickle.loads(encoded).rows == small.rows


def test_the_example_with_a_reshuffle(tmp_path):
    example = [sys.executable, ROOT / "examples/custom_filter.py", ROOT / "examples/corpus", tmp_path]
    assert subprocess.run(example, capture_output=True, text=True, check=True).stdout == "3 questions dropped\n"
    assert not any(record["transcript"].endswith("?") for record in records(tmp_path))
