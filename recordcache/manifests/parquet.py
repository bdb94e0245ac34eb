"""Parquet, split by row group. Only the chosen columns are read."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recordcache import storage, utf8
from recordcache.errors import InputError
from recordcache.manifests import cells
from recordcache.manifests.columns import Columns, choose_columns
from recordcache.manifests.formats import Chunk, batch_bytes
from recordcache.manifests.limits import MAX_AUDIO_BYTES, refuse_pointer, too_large
from recordcache.manifests.lines import invalid_utf8
from recordcache.options import BuildOptions
from recordcache.units import Manifest, Span, Unit

# Dictionary encoding hides how large rows are, so their number is bounded too.
_MOST_ROWS, _MOST_ROWS_WITH_AUDIO = 1 << 16, 512


@dataclass(frozen=True)
class Layout:
    columns: Columns
    rows_before: int  # in the file
    notes: tuple[str, ...] = ()


@contextlib.contextmanager
def _opened(path: str, dictionaries: Iterable[str] = ()) -> Iterator[pq.ParquetFile]:
    with storage.at(path).open(path) as stream:
        refuse_pointer(path, stream)
        try:
            yield pq.ParquetFile(
                stream if storage.is_remote(path) else pa.OSFile(path),
                read_dictionary=list(dictionaries),
                buffer_size=1 << 20,
                pre_buffer=False,
                page_checksum_verification=True,
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None):  # the storage failed, not the file
                raise
            raise InputError(
                f"{path} is cut short (truncated), corrupt or not Parquet: {str(error).strip()}"
                "; copy or download it again"
            ) from None


def _leaves(fields: Iterable[pa.Field], prefix: str = "") -> dict[str, pa.DataType]:
    leaves: dict[str, pa.DataType] = {}
    for field in fields:
        name = prefix + field.name
        inner = _leaves(field.type, name + ".") if pa.types.is_struct(field.type) else {name: field.type}
        leaves = {**leaves, **{name: kind for name, kind in inner.items() if name not in leaves}}
    return leaves


def _bytes_read(group: pq.RowGroupMetaData, names: list[str]) -> int:
    chunks = map(group.column, range(group.num_columns))
    return sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema in names)


def plan(manifest: Manifest, options: BuildOptions) -> list[Span]:
    with _opened(manifest.path) as file:
        leaves = _leaves(file.schema_arrow)
        values = [name for name, kind in leaves.items() if cells.is_value(kind)]
        binaries = [name for name, kind in leaves.items() if cells.is_binary(kind)]
        if "id" in file.schema_arrow.names and not options.mapped_columns("id"):  # Its type does not matter.
            values = [name for name in values if name != "utterance_id"]
        columns = choose_columns(manifest.path, options, values, binaries, typed=True)
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        sizes = [(group.num_rows, _bytes_read(group, columns.names)) for group in groups]
    total_rows = sum(rows for rows, _ in sizes)
    spans: list[Span] = []
    start = rows_before = span_rows = span_bytes = 0
    for stop, (rows, size) in enumerate(sizes, 1):
        span_rows, span_bytes = span_rows + rows, span_bytes + size
        if span_rows and (span_bytes >= options.unit_bytes or stop == len(sizes)):
            share = manifest.size * span_rows // total_rows
            spans.append(Span(start, stop, share, Layout(columns, rows_before), span_rows))
            start, rows_before, span_rows, span_bytes = stop, rows_before + span_rows, 0, 0
    return spans


def _rows_per_batch(group: pq.RowGroupMetaData, columns: Columns, size: int) -> int:
    """Cuts a row group into equal batches."""
    by_size = _bytes_read(group, columns.names) // size
    by_count = group.num_rows // (_MOST_ROWS_WITH_AUDIO if columns.audio else _MOST_ROWS)
    return max(1, -(-int(group.num_rows) // int(max(by_size, by_count) + 1)))


def _check_sizes(group: pq.RowGroupMetaData, columns: Columns, place: str) -> None:
    """Refuses, before it is decompressed, a row group that must hold too large a value."""
    if any(_bytes_read(group, [name]) > MAX_AUDIO_BYTES * max(group.num_rows, 1) for name in columns.names):
        raise too_large(place)


def _not_utf8(column: pa.Array) -> list[int]:
    if not cells.is_text(column.type):
        return []
    if pa.types.is_dictionary(column.type):
        bad = _not_utf8(column.dictionary)
        return np.flatnonzero(np.isin(column.indices.fill_null(-1).to_numpy(), bad)).tolist() if bad else []
    return invalid_utf8(*utf8.unpack(column.cast(utf8.TEXT)))


def read(unit: Unit, options: BuildOptions) -> Iterator[Chunk]:
    span, columns = unit.span, unit.span.layout.columns
    remaining = span.rows
    # Speakers repeat, and are nearly always stored as a dictionary already.
    with _opened(unit.manifest.path, set(columns.speaker) - set(columns.transcript)) as file:
        for group in range(span.start, span.stop):
            _check_sizes(file.metadata.row_group(group), columns, f"{unit.manifest.path}, row group {group}")
            batch_rows = _rows_per_batch(
                file.metadata.row_group(group), columns, batch_bytes(options, unit.manifest, columns)
            )
            for batch in file.iter_batches(batch_rows, [group], columns.names, use_threads=False):
                values, rows = cells.flattened(pa.Table.from_batches([batch])), np.arange(1, batch.num_rows + 1)
                bad = {index: name for name, column in values.items() for index in _not_utf8(column)}
                if bad:
                    good = np.delete(np.arange(batch.num_rows), list(bad))
                    values, rows = {name: _taken(column, good) for name, column in values.items()}, rows[good]
                malformed = [(index + 1, f"its {name!r} is not valid UTF-8") for index, name in sorted(bad.items())]
                remaining -= batch.num_rows
                size = span.size * batch.num_rows // span.rows
                yield Chunk(values, rows, batch.num_rows, size, remaining == 0, malformed)
    if remaining:
        raise InputError(f"{unit.manifest.path} is corrupt: it has fewer rows than its footer says; download it again")


def _taken(column: pa.Array, rows: utf8.Integers) -> pa.Array:
    return (cells.as_text(column) if cells.is_text(column.type) else column).take(rows)


def locate(unit: Unit, row: int) -> str:
    return f"row {unit.span.layout.rows_before + row}"
