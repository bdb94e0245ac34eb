"""Makes repeated utterance ids distinct. It is the one step that shuffles anything per row: 20 bytes."""

from collections.abc import Iterable, Iterator

import apache_beam as beam

from recordcache.coordination import runs
from recordcache.shards import repeats
from recordcache.shards.receipts import Shard
from recordcache.transforms.elements import Keyed, Step


class MakeIdsUnique(beam.PTransform):
    """From shards to shards."""

    def __init__(self, compressed: bool) -> None:
        super().__init__()
        self._compressed = compressed

    def expand(self, shards: beam.PCollection) -> beam.PCollection:
        keyed = shards | "Key" >> beam.Map(lambda shard: (repeats.shard_key(shard), shard)).with_output_types(Keyed)
        found = keyed | "Hash" >> Step(_hash) | "Compare" >> Step(repeats.repeats_by_shard)
        return (keyed, found) | beam.Flatten() | "Rename" >> Step(_rename, self._compressed, gives=Shard)


def _hash(attempts: Iterable[Shard]) -> Iterator[Keyed]:
    return repeats.hashes_by_bucket(next(iter(attempts)))


def _rename(group: Iterable[Shard | bytes], compressed: bool) -> Iterator[Shard]:
    values = list(group)
    shard = next(value for value in values if isinstance(value, Shard))
    with runs.working(shard.unit.run):
        renamed = repeats.with_suffixes(
            shard, [value for value in values if isinstance(value, bytes)], compressed=compressed
        )
    yield renamed
