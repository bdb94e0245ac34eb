"""The columns that rows have besides the record's fields. They go to the cache's `S.columns.parquet`."""

import base64
import functools

import pyarrow as pa
import pyarrow.parquet as pq

from recordcache.columnar import cells
from recordcache.errors import InputError, UsageError
from recordcache.model import schema
from recordcache.model.batch import Batch


def extra_columns(batch: Batch) -> pa.Table | None:
    """With each row's source first. None if there are none."""
    names = [name for name in batch.rows.schema.names if name not in schema.BY_NAME]
    if not names and "source" not in batch.edited:
        return None
    table = pa.table({name: _plain(batch.rows[name]) for name in ["source", *names]})
    _check_storable(table.schema)
    return table


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.string()) if cells.is_text(column.type) else column


@functools.lru_cache(maxsize=16)
def _check_storable(columns: pa.Schema) -> None:
    for column in columns:
        try:
            pq.write_table(pa.table({column.name: pa.nulls(0, column.type)}), pa.BufferOutputStream())
        except pa.ArrowException:
            raise UsageError(
                f"the column {column.name!r} has the type {column.type}, which Parquet cannot hold; give it another"
            ) from None


def schema_as_text(columns: pa.Schema) -> str:
    return base64.b64encode(columns.serialize()).decode()


@functools.lru_cache(maxsize=16)
def schema_from_text(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def merged_schema(first: pa.Schema, second: pa.Schema) -> pa.Schema:
    """The columns of both. Where their types differ it takes the wider, and text if there is no such type."""
    types = dict(zip(first.names, first.types, strict=True))
    for column in second:
        types[column.name] = _wider(column.name, types.get(column.name, column.type), column.type)
    return pa.schema(types)


def _wider(name: str, first: pa.DataType, second: pa.DataType) -> pa.DataType:
    try:
        both = [pa.schema({name: kind}) for kind in (first, second)]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except pa.ArrowException:
        if pa.types.is_nested(first) or pa.types.is_nested(second):
            raise InputError(
                f"the column {name!r} is {first} in some rows and {second} in others; give it one type, or leave it out"
            ) from None
        return pa.string()
