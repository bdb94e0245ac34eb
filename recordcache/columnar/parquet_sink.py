"""Writes Parquet to a sink."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recordcache.storage import Sink


class _File:
    """A sink as Arrow expects one."""

    closed = False

    def __init__(self, sink: Sink) -> None:
        self.write = sink.write


def parquet_writer(sink: Sink, columns: pa.Schema, **settings: Any) -> pq.ParquetWriter:
    return pq.ParquetWriter(pa.PythonFile(_File(sink), "w"), columns, write_page_checksum=True, **settings)
