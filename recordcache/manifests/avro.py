"""Avro, split by block. fastavro decodes the records; blocks are inflated here, so that their size is bounded."""

import contextlib
import io
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import fastavro
import numpy as np
import pyarrow as pa

from recordcache import compression, storage
from recordcache.errors import InputError
from recordcache.manifests.columns import Columns, choose_columns
from recordcache.manifests.formats import Chunk, batch_bytes, span_bytes
from recordcache.manifests.limits import MAX_AUDIO_BYTES, MAX_LINE_BYTES, refuse_pointer, too_large
from recordcache.manifests.objects import to_columns
from recordcache.options import BuildOptions
from recordcache.units import Manifest, Span, Unit

_MAGIC, _SYNC_BYTES = b"Obj\x01", 16
_CODECS = ("null", "deflate", "snappy", "zstandard")
_VALUE_TYPES = {"string", "int", "long", "float", "double", "enum", "null", "decimal"}
_MOST_ROWS = 1 << 14  # Records are Python objects until their chunk is complete.


@dataclass(frozen=True)
class Layout:
    columns: Columns
    rows_before: int  # in the file
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Header:
    schema: Any
    codec: str
    sync: bytes


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tuple[BinaryIO, _Header]]:
    with storage.at(path).open(path) as stream:
        refuse_pointer(path, stream)
        try:
            yield stream, _read_header(stream, path)
        except (InputError, OSError):
            raise
        except Exception as error:  # fastavro raises whatever a damaged byte leads to.
            raise InputError(
                f"{path} is cut short (truncated), corrupt or not Avro, near byte {stream.tell()} ({error!r:.200});"
                " copy or download it again"
            ) from None


def _read_header(stream: BinaryIO, path: str) -> _Header:
    head = io.BytesIO(stream.read(1 << 16))
    with contextlib.suppress(EOFError):
        return _parse_header(head, stream, path)
    stream.seek(0)
    return _parse_header(io.BytesIO(stream.read(MAX_LINE_BYTES)), stream, path)


def _parse_header(head: BinaryIO, stream: BinaryIO, path: str) -> _Header:
    if head.read(4) != _MAGIC:
        raise ValueError("its first bytes are not Avro's")
    meta: Any = fastavro.schemaless_reader(head, {"type": "map", "values": "bytes"})
    stream.seek(head.tell())
    codec = meta.get("avro.codec", b"null").decode()
    if codec not in _CODECS:
        raise InputError(f"{path} uses the codec {codec!r}; write it again with one of {', '.join(_CODECS)}")
    # Dates and the like are never used, and converting them can fail.
    schema = json.loads(meta["avro.schema"], object_hook=_without_logical_type)
    if len(sync := stream.read(_SYNC_BYTES)) < _SYNC_BYTES:
        raise EOFError
    return _Header(schema, codec, sync)


def _without_logical_type(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key != "logicalType" or value == "decimal"}


def _leaves(schema: Any, name: str, named: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each dotted name with each type that it can have."""
    if isinstance(schema, list):
        for branch in schema:
            yield from _leaves(branch, name, named) if branch != "null" else ()
    elif isinstance(schema, str):
        inner = {key: value for key, value in named.items() if key != schema}  # A type may contain itself.
        yield from _leaves(named[schema], name, inner) if schema in named else [(name, schema)]
    elif schema["type"] == "record":
        for field in schema["fields"]:
            yield from _leaves(field["type"], f"{name}.{field['name']}".lstrip("."), named)
    else:
        yield name, schema.get("logicalType", schema["type"])


def _long(stream: BinaryIO) -> int:
    value: Any = fastavro.schemaless_reader(stream, "long")
    return int(value)


def _next_block(stream: BinaryIO, header: _Header, file_size: int) -> tuple[int, int, int]:
    """Its number of records, and where its data starts and stops. Leaves the stream at the next block."""
    count, size = _long(stream), _long(stream)
    start = stream.tell()
    if count < 0 or not 0 <= size <= file_size - start - _SYNC_BYTES:
        raise EOFError("a block is incomplete")
    stream.seek(start + size)
    if stream.read(_SYNC_BYTES) != header.sync:
        raise ValueError("a block does not end in the file's marker")
    return count, start, start + size


def plan(manifest: Manifest, options: BuildOptions) -> list[Span]:
    spans = []
    with _opened(manifest.path) as (stream, header):
        named: dict[str, Any] = {}
        types = list(_leaves(fastavro.parse_schema(header.schema, named), "", named))
        values = dict.fromkeys(name for name, kind in types if kind in _VALUE_TYPES)
        binaries = [name for name, kind in types if kind in ("bytes", "fixed")]
        columns = choose_columns(manifest.path, options, values, binaries, typed=True)
        start, rows_before, rows = stream.tell(), 0, 0
        while start < manifest.size:
            try:
                rows += _next_block(stream, header, manifest.size)[0]
            except (EOFError, ValueError, IndexError):
                stream.seek(manifest.size)  # Reading meets the fault again, if that part is needed.
            if (stop := stream.tell()) - start >= span_bytes(options, manifest, columns) or stop == manifest.size:
                spans.append(Span(start, stop, stop - start, Layout(columns, rows_before), rows))
                start, rows_before, rows = stop, rows_before + rows, 0
    return spans


def _inflated(data: bytes, codec: str, place: str) -> bytes:
    if codec == "deflate":
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        data = inflater.decompress(data, MAX_AUDIO_BYTES + 1)
    elif codec == "zstandard":
        data = compression.plain_stream(io.BytesIO(data), place).read(MAX_AUDIO_BYTES + 1)
    elif codec == "snappy":
        digits = next(count for count, byte in enumerate(data, 1) if byte < 0x80)
        size = sum((byte & 0x7F) << 7 * digit for digit, byte in enumerate(data[:digits]))
        if size > MAX_AUDIO_BYTES:
            raise too_large(place)
        data, checksum = pa.decompress(data[:-4], size, "snappy", asbytes=True), data[-4:]
        if zlib.crc32(data) != int.from_bytes(checksum):
            raise ValueError("a block does not match its checksum")
    if len(data) > MAX_AUDIO_BYTES:
        raise too_large(place)
    return data


def read(unit: Unit, options: BuildOptions) -> Iterator[Chunk]:
    manifest, span, columns = unit.manifest, unit.span, unit.span.layout.columns
    records: list[Any] = []

    def chunk(stored_bytes: int, *, last: bool) -> Chunk:
        return Chunk(to_columns(records, columns), np.arange(1, len(records) + 1), len(records), stored_bytes, last)

    with _opened(manifest.path) as (stream, header):
        schema = fastavro.parse_schema(header.schema)
        position = reported = span.start
        held_bytes = 0
        while position < span.stop:
            stream.seek(position)
            try:
                count, start, stop = _next_block(stream, header, manifest.size)
            except (EOFError, ValueError, IndexError):
                yield chunk(position - reported, last=False)
                raise
            place = f"{manifest.path}, in the block at byte {position},"
            if stop - start > MAX_AUDIO_BYTES:
                raise too_large(place)
            stream.seek(start)
            block = io.BytesIO(data := _inflated(stream.read(stop - start), header.codec, place))
            for _ in range(count):
                records.append(fastavro.schemaless_reader(block, schema))
                if len(records) == _MOST_ROWS:
                    yield chunk(0, last=False)
                    records = []
            if block.tell() != len(data):
                raise ValueError("a block has more data than records")
            position, held_bytes = stop + _SYNC_BYTES, held_bytes + len(data)
            if held_bytes >= batch_bytes(options, manifest, columns) or position >= span.stop:
                yield chunk(position - reported, last=position >= span.stop)
                records, reported, held_bytes = [], position, 0


def locate(unit: Unit, row: int) -> str:
    return f"row {unit.span.layout.rows_before + row}"
