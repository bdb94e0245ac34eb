"""What the transforms share: the coder of batches, metrics, and ways to move small elements."""

import pickle
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from recordcache.batch import Batch

METRICS_NAMESPACE = "recordcache"


def count(name: str, amount: int = 1) -> None:
    Metrics.counter(METRICS_NAMESPACE, name).inc(amount)


def count_drops(before: Batch | None, after: Batch) -> None:
    for each in after.dropped["reason"][before.dropped.num_rows if before else 0 :].value_counts().to_pylist():
        count(f"skipped_{each['values']}", each["counts"])


class BatchCoder(beam.coders.Coder):
    """Rows travel as Arrow IPC. Beam samples elements' sizes even between fused steps, which must not encode them."""

    def encode(self, value: Batch) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def decode(self, encoded: bytes) -> Batch:
        batch: Batch = pickle.loads(encoded)
        return batch

    def estimate_size(self, value: Batch) -> int:
        return int(value.rows.nbytes + value.dropped.nbytes)

    def to_type_hint(self) -> type:
        return Batch


beam.coders.registry.register_coder(Batch, BatchCoder)


class Gather(beam.PTransform):
    """All elements as one lazy iterable, on one worker. Gives nothing for no elements."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        keyed = elements | beam.Map(_under_one_key).with_output_types(tuple[int, Any])
        return keyed | beam.GroupByKey() | beam.Values()


def _under_one_key(element: Any) -> tuple[int, Any]:
    return 0, element
