"""Composes the transforms with a filter of your own: python examples/custom_filter.py SOURCE CACHE"""

import sys

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from recordcache import BuildOptions
from recordcache.transforms import AssignSplits, CombineShards, FilterRecords, KeepRows, ReadManifests, WriteShards


def is_no_question(rows: pa.RecordBatch) -> pa.Array:
    return pc.invert(pc.ends_with(rows["transcript"], "?"))


def main(source: str, cache: str) -> None:
    options = BuildOptions(dataset_sources=[source], record_cache_dir=cache)
    # Beam's default runner would download Prism.
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = (
            pipeline
            | ReadManifests(options, version="no questions 1")
            | FilterRecords(options)
            | KeepRows(is_no_question, "question")
            | beam.Reshuffle()
            | AssignSplits(options)
            | WriteShards(options)
            | CombineShards(options)
            | beam.Map(lambda summary: print(summary.splits["train"].counters["skipped_question"], "questions dropped"))
        )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
