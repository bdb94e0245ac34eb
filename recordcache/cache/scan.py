"""Reads a split's records in bulk."""

from collections.abc import Iterator
from typing import Any

import orjson

from recordcache.cache.split_files import SplitFiles
from recordcache.offsets import OffsetIndex

_BLOCK_BYTES = 8 << 20


def line_blocks(files: SplitFiles) -> Iterator[bytes]:
    """Blocks of whole lines, found without the offsets. The last lacks its newline if the file does."""
    rest = b""
    for start in range(0, files.size, _BLOCK_BYTES):
        block = rest + files.records.read(start, min(_BLOCK_BYTES, files.size - start))
        end = block.rfind(b"\n") + 1
        rest = block[end:]
        if end:
            yield block[:end]
    if rest:
        yield rest


def sample_records(files: SplitFiles, windows: int = 50, window_records: int = 100) -> list[dict[str, Any]]:
    """Runs of records from all over the split, or all of a small one. Each run costs one read."""
    offsets, records = files.sidecars["offsets"], list[dict[str, Any]]()
    index = OffsetIndex(offsets.items, offsets.count, files.size)
    for first in range(0, len(index), max(len(index) // windows, window_records)):
        start, stop = index.span(first)[0], index.span(min(first + window_records, len(index)) - 1)[1]
        records += map(orjson.loads, files.records.read(start, stop - start).split(b"\n")[:-1])
    return records
