"""Parquet, split by row group. Only the chosen columns are read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recordcache import utf8
from recordcache.errors import InputError
from recordcache.manifests import cells
from recordcache.manifests.columns import Columns, choose_columns
from recordcache.manifests.formats import Chunk, batch_bytes
from recordcache.manifests.lines import invalid_utf8
from recordcache.manifests.parquet_batches import read_batches, stored_columns
from recordcache.manifests.parquet_file import ParquetFile, open_parquet
from recordcache.options import BuildOptions
from recordcache.units import Manifest, Span, Unit


@dataclass(frozen=True)
class Layout:
    columns: Columns
    rows_before: int  # in the file
    notes: tuple[str, ...] = ()


def plan(manifest: Manifest, options: BuildOptions) -> list[Span]:
    """Chooses the columns, and cuts the file into spans of whole row groups.

    Args:
        manifest: The Parquet file.
        options: The build's options.

    Returns:
        Spans that cover every row, measured in row groups.

    Raises:
        InputError: The footer is damaged or encrypted, or a needed column is missing or encrypted.
        OSError: The storage failed, or memory ran out.
    """
    with open_parquet(manifest.path) as file:
        columns = _choose_columns(file, options)
        file.check_columns(columns.names)
        groups = range(file.metadata.num_row_groups)
        group_rows = [file.metadata.row_group(group).num_rows for group in groups]
        group_bytes = [_stored_bytes(file, group, columns) for group in groups]
    total_rows = sum(group_rows)
    spans: list[Span] = []
    start = 0
    rows_before = 0
    span_rows = 0
    span_bytes = 0
    for group in groups:
        span_rows += group_rows[group]
        span_bytes += group_bytes[group]
        if span_rows and (span_bytes >= options.unit_bytes or group == groups[-1]):
            share = manifest.size * span_rows // total_rows
            spans.append(Span(start, group + 1, share, Layout(columns, rows_before), span_rows))
            start = group + 1
            rows_before += span_rows
            span_rows = 0
            span_bytes = 0
    return spans


def _choose_columns(file: ParquetFile, options: BuildOptions) -> Columns:
    values = [name for name, kind in file.types.items() if cells.is_value(kind)]
    binaries = [name for name, kind in file.types.items() if cells.is_binary(kind)]
    if "id" in file.schema.names and not options.mapped_columns("id"):  # Its type does not matter.
        values = [name for name in values if name != "utterance_id"]
    return choose_columns(file.path, options, values, binaries, typed=True)


def _stored_bytes(file: ParquetFile, group: int, columns: Columns) -> int:
    return sum(column.total_uncompressed_size for column in stored_columns(file, group, columns.names))


def read(unit: Unit, options: BuildOptions) -> Iterator[Chunk]:
    """Reads the row groups of one span.

    Args:
        unit: A span that `plan` gave, with its manifest.
        options: The build's options.

    Yields:
        The span's rows, in order.

    Raises:
        InputError: The file is damaged, uses a feature that pyarrow lacks, or has a value over the size limit.
        OSError: The storage failed, or memory ran out.
    """
    span = unit.span
    columns = span.layout.columns
    remaining = span.rows
    with open_parquet(unit.manifest.path) as file:
        file.check_columns(columns.names)  # The file may have been replaced since it was planned.
        for group in range(span.start, span.stop):
            for batch in read_batches(file, group, columns, batch_bytes(options, unit.manifest, columns)):
                remaining -= batch.num_rows
                yield _chunk(batch, span.size * batch.num_rows // span.rows, last=remaining == 0)
    if remaining:
        raise InputError(f"{unit.manifest.path} is corrupt: it has fewer rows than its footer says; download it again")


def _chunk(batch: pa.RecordBatch, size: int, *, last: bool) -> Chunk:
    """Sets aside as malformed the rows whose text is not UTF-8, which Parquet writers do not always check."""
    values = cells.flattened(pa.Table.from_batches([batch]))
    rows = np.arange(1, batch.num_rows + 1)
    bad = {index: name for name, column in values.items() for index in _not_utf8(column)}
    if bad:
        good = np.delete(np.arange(batch.num_rows), list(bad))
        values = {name: _taken(column, good) for name, column in values.items()}
        rows = rows[good]
    malformed = [(index + 1, f"its {name!r} is not valid UTF-8") for index, name in sorted(bad.items())]
    return Chunk(values, rows, batch.num_rows, size, last, malformed)


def _not_utf8(column: pa.Array) -> list[int]:
    if not cells.is_text(column.type):
        return []
    if not pa.types.is_dictionary(column.type):
        return invalid_utf8(*utf8.unpack(column.cast(utf8.TEXT)))
    bad_entries = _not_utf8(column.dictionary)
    if not bad_entries:
        return []
    entries = column.indices.fill_null(-1).to_numpy()
    return np.flatnonzero(np.isin(entries, bad_entries)).tolist()


def _taken(column: pa.Array, rows: utf8.Integers) -> pa.Array:
    if cells.is_text(column.type):
        column = cells.as_text(column)
    return column.take(rows)


def locate(unit: Unit, row: int) -> str:
    """Names the unit's `row` for a message, counting from the start of the file."""
    return f"row {unit.span.layout.rows_before + row}"
