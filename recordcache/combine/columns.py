"""Writes a split's extra columns as Parquet, with one row for each record."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from recordcache.columnar.parquet_sink import parquet_writer
from recordcache.combine.ordering import PlacedShard
from recordcache.shards import receipts
from recordcache.storage import Sink

_GROUP_ROWS = 1 << 14  # A reader decodes one group for a record.


def write_columns(
    shards: Iterable[PlacedShard], split: str, columns: pa.Schema, source_labels: Sequence[str], sink: Sink
) -> None:
    """Row groups have a fixed number of rows, so that the bytes do not depend on where shards end."""
    held = columns.empty_table()
    with parquet_writer(sink, columns, compression="zstd") as writer:
        for shard in shards:
            if records := shard.written(split).records:
                held = pa.concat_tables([held, _table(shard, split, records, columns, source_labels[shard.source])])
            while held.num_rows >= _GROUP_ROWS:
                writer.write_table(held[:_GROUP_ROWS].combine_chunks())
                held = held[_GROUP_ROWS:]
        if held.num_rows:
            writer.write_table(held.combine_chunks())


def _table(shard: PlacedShard, split: str, records: int, columns: pa.Schema, source: str) -> pa.Table:
    """A shard may lack some of the columns, or all."""
    if receipts.columns_kind(split) in shard.receipt.files:
        table = shard.receipt.table(receipts.columns_kind(split))[:records]
    else:
        table = pa.table({"source": pa.repeat(source, records)})
    values = [
        table[each.name].cast(each.type, safe=False)
        if each.name in table.column_names
        else pa.nulls(records, each.type)
        for each in columns
    ]
    return pa.table(values, schema=columns)
