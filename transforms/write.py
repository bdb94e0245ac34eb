"""From batches to shards."""

from collections.abc import Iterator

import apache_beam as beam

from recordcache.batch import Batch
from recordcache.errors import CacheError
from recordcache.options import BuildOptions
from recordcache.transforms.elements import StorageFn, count
from recordcache.work import receipts, runs
from recordcache.work.receipts import Shard
from recordcache.work.shards import write_shard


class WriteShards(beam.PTransform):
    """Writes each batch as a JSONL.zst shard with sidecars, and its blobs. Gives a small receipt for each."""

    def __init__(self, options: BuildOptions) -> None:
        super().__init__()
        self._options = options

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | "Write" >> beam.ParDo(_WriteShardFn(self._options))


class _WriteShardFn(StorageFn):
    def __init__(self, options: BuildOptions) -> None:
        super().__init__()
        self._options = options

    def process(self, batch: Batch) -> Iterator[Shard]:
        unit = batch.unit
        with runs.working(unit.run):
            folder = receipts.unit_folder(unit, self._options)
            found = receipts.read_receipts(folder) if batch.reused else [write_shard(batch, self._options)]
            if found is None:
                raise CacheError(f"the shards in {folder} went missing during the build; run it again")
            for receipt in found:
                count("shards")
                for split, written in receipt.splits.items():
                    count(f"records_{split}", written.records)
                if self._options.progress_interval:
                    key = f"{unit.manifest.splits[0]}-{unit.index}-{receipt.number}"
                    runs.report_progress(unit.run, key, receipt.scanned, receipt.size)
        yield from (Shard(unit, receipt, batch.fault, batch.reused) for receipt in found)
