"""Transforms from batch to batch. Each counts the rows that it drops, as `skipped_<reason>`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa

from recordcache.batch import Batch, check_reason
from recordcache.options import BuildOptions
from recordcache.rules.filters import filter_batch
from recordcache.rules.splits import assign_splits
from recordcache.transforms.elements import count, count_drops


class FilterRecords(beam.PTransform):
    """Normalises transcripts, and drops the rows that fail a filter of `options`."""

    def __init__(self, options: BuildOptions) -> None:
        super().__init__()
        self._options = options

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | "Filter" >> beam.ParDo(_DropRowsFn(functools.partial(filter_batch, options=self._options)))


class KeepRows(beam.PTransform):
    """Your own filter. `predicate` takes a `pyarrow.RecordBatch` and gives one boolean a row; null drops it too."""

    def __init__(self, predicate: Callable[[pa.RecordBatch], Any], reason: str) -> None:
        check_reason(reason)
        super().__init__(f"KeepRows({reason})")
        self._predicate, self._reason = predicate, reason

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | "Keep" >> beam.ParDo(_DropRowsFn(functools.partial(_keep, self._predicate, self._reason)))


class AssignSplits(beam.PTransform):
    """Adds a `split` column, by speaker, and counts each split's rows as `selected_<split>`."""

    def __init__(self, options: BuildOptions) -> None:
        super().__init__()
        self._options = options

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | "Assign" >> beam.ParDo(_AssignSplitsFn(self._options))


def _keep(predicate: Callable[[pa.RecordBatch], Any], reason: str, batch: Batch) -> Batch:
    return batch.keep(predicate(batch.rows), reason) if batch.rows.num_rows else batch


class _DropRowsFn(beam.DoFn):
    def __init__(self, rule: Callable[[Batch], Batch]) -> None:
        self._rule = rule

    def process(self, batch: Batch) -> Iterator[Batch]:
        result = self._rule(batch)
        count_drops(batch, result)
        yield result


class _AssignSplitsFn(beam.DoFn):
    def __init__(self, options: BuildOptions) -> None:
        self._options = options

    def process(self, batch: Batch) -> Iterator[Batch]:
        result = assign_splits(batch, self._options)
        count_drops(batch, result)
        for each in result.rows["split"].value_counts().to_pylist():
            written = each["values"] in batch.unit.splits
            count(f"selected_{each['values']}" if written else "skipped_split", each["counts"])
        yield result
