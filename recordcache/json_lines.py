"""Writes Arrow columns as compact JSON Lines, a column at a time."""

import itertools
import json
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from recordcache import utf8

_ESCAPES = pa.array([json.dumps(chr(byte))[1:-1] for byte in range(128)], utf8.TEXT)


def _escape(text: pa.Array) -> pa.Array:
    data, _ = utf8.unpack(text)
    special = utf8.find(data, lambda part: (part < 0x20) | (part == ord('"')) | (part == ord("\\")))
    return utf8.splice(text, special, special + 1, _ESCAPES.take(data[special]))


def _value_parts(column: pa.Array) -> list[pa.Array | str]:
    if column.null_count == len(column):
        return ["null"]
    if pa.types.is_dictionary(column.type):
        parts = ['"', _escape(column.dictionary).take(column.indices), '"']
    elif column.type == utf8.TEXT:
        parts = ['"', _escape(column), '"']
    elif pa.types.is_floating(column.type):
        # JSON has no infinity, so that one is written as text.
        digits = column.cast(utf8.TEXT)
        parts = [pc.if_else(pc.is_finite(column), digits, utf8.join('"', digits, '"'))]
    else:
        parts = [column.cast(utf8.TEXT)]
    return [utf8.join(*parts).fill_null("null")] if column.null_count else parts


def encode(columns: Mapping[str, pa.Array | str]) -> pa.Array:
    """One line per row, newline included, with keys in the order given. A `str` is the same JSON in every row."""
    arrays = {utf8.identity(column): column for column in columns.values() if not isinstance(column, str)}
    encoded = {identity: _value_parts(column) for identity, column in arrays.items()}
    pieces: list[pa.Array | str] = []
    for key, column in columns.items():
        value = [column] if isinstance(column, str) else encoded[utf8.identity(column)]
        pieces += ["," if pieces else "{", json.dumps(key), ":", *value]
    parts: list[pa.Array | str] = []
    for is_constant, run in itertools.groupby([*pieces, "}\n"], key=lambda piece: isinstance(piece, str)):
        members = list(run)
        parts += ["".join(members)] if is_constant else members
    return utf8.join(*parts) if len(parts) > 1 else pa.repeat(utf8.scalar(parts[0]), len(next(iter(arrays.values()))))
