"""Parquet in Hugging Face's audio layout."""

import json
import posixpath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recordcache import audio
from recordcache.exports.stretch import Stretch
from recordcache.storage import Sink

_GROUP_ROWS, _GROUP_BYTES = 100, 32 << 20
_VALUES = {"id": "string", "text": "string", "speaker_id": "string", "duration": "float64"}
_FEATURES = {**{name: {"dtype": kind, "_type": "Value"} for name, kind in _VALUES.items()}, "audio": {"_type": "Audio"}}
_SCHEMA = pa.schema(
    {**_VALUES, "audio": pa.struct({"bytes": pa.binary(), "path": pa.string()})},
    metadata={"huggingface": json.dumps({"info": {"features": _FEATURES}})},
)


class _File:
    """A sink as Arrow expects one."""

    closed = False

    def __init__(self, sink: Sink) -> None:
        self.write = sink.write


def write_parquet(stretch: Stretch, sink: Sink) -> None:
    rows: list[dict[str, Any]] = []
    size = 0
    with pq.ParquetWriter(
        pa.PythonFile(_File(sink), "w"), _SCHEMA, use_dictionary=["speaker_id"], write_page_checksum=True
    ) as writer:
        for number, record in stretch.numbered():
            content = stretch.audio_of(number, record)
            name = posixpath.basename(record.audio_path or f"{number}{audio.suffix_of(content)}")
            rows.append(
                {**stretch.facts(number, record), "text": record.transcript, "audio": {"bytes": content, "path": name}}
            )
            size += len(content)
            if len(rows) == _GROUP_ROWS or size >= _GROUP_BYTES or number + 1 == stretch.first + len(stretch.records):
                writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))
                rows, size = [], 0
