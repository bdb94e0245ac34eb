"""Reduces records and rejects to 64-bit hashes, so that two large caches can be compared in little memory.

A value is hashed as JSON spells it, without its quotes. Our own records therefore need no parsing.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json
from numpy.typing import NDArray

from recordcache.answers import blocks
from recordcache.cache import layout
from recordcache.cache.opened import OpenCache
from recordcache.cache.split_files import SplitFiles
from recordcache.columnar import json_lines, utf8
from recordcache.model.schema import SPLITS

Hashes = NDArray[np.uint64]

# Keys are sorted, so these two end each line. Inside a value their quotes would be escaped.
_BEFORE_TEXT = b',"transcript":"'
_BEFORE_ID = b'","utterance_id":"'
_AFTER_ID = b'"}\n'


@dataclass(frozen=True)
class HashedRecords:
    """A cache's records, one split after another."""

    ids: Hashes
    texts: Hashes
    splits: NDArray[np.uint8]  # places in `SPLITS`


@dataclass(frozen=True)
class HashedRejects:
    ids: Hashes
    sources: utf8.Integers
    reasons: pa.Array  # of dictionary type


def read_columns(data: bytes, path: str, texts: Sequence[str], integers: Sequence[str] = ()) -> dict[str, pa.Array]:
    """Some keys of JSON Lines as columns. A key that a line lacks is null."""
    schema = pa.schema(dict.fromkeys(texts, utf8.TEXT) | dict.fromkeys(integers, pa.int64()))
    reading = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    parsing = arrow_json.ParseOptions(schema, unexpected_field_behavior="ignore")
    try:
        table = arrow_json.read_json(pa.py_buffer(data), reading, parsing)
    except pa.ArrowInvalid:
        raise blocks.damaged(path) from None
    return {name: table[name].combine_chunks() for name in schema.names}


def _hash_parsed(values: pa.Array) -> Hashes:
    data, bounds = utf8.unpack(json_lines.encode({"": values.fill_null("")}))
    return utf8.hashes(utf8.gather(data, bounds[:-1] + len('{"":"'), bounds[1:] - len('"}\n')))


def _hash_block(files: SplitFiles, block: blocks.Block) -> tuple[Hashes, Hashes]:
    count = len(block.bounds) - 1
    if files.build.checksum is None:  # Another program wrote it, and may spell JSON in its own way.
        columns = read_columns(block.data, files.path, ["utterance_id", "transcript"])
        if len(columns["utterance_id"]) != count:
            raise blocks.damaged(files.path)
        return _hash_parsed(columns["utterance_id"]), _hash_parsed(columns["transcript"])
    text_starts = blocks.find_all(block.data, _BEFORE_TEXT) + len(_BEFORE_TEXT)
    text_stops = blocks.find_all(block.data, _BEFORE_ID)
    if not len(text_starts) == len(text_stops) == count:
        raise blocks.damaged(files.path)
    id_starts = text_stops + len(_BEFORE_ID)
    id_stops = block.bounds[1:] - len(_AFTER_ID)
    if not ((block.bounds[:-1] < text_starts) & (text_starts <= text_stops) & (id_starts <= id_stops)).all():
        raise blocks.damaged(files.path)
    data = np.frombuffer(block.data, np.uint8)
    return utf8.hashes(utf8.gather(data, id_starts, id_stops)), utf8.hashes(utf8.gather(data, text_starts, text_stops))


def hash_records(cache: OpenCache) -> HashedRecords:
    counts = [files.sidecars["offsets"].count for files in cache.splits.values()]
    splits = np.repeat(np.array([SPLITS.index(split) for split in cache.splits], np.uint8), counts)
    result = HashedRecords(np.empty(len(splits), np.uint64), np.empty(len(splits), np.uint64), splits)
    done = 0
    for files in cache.splits.values():
        for ids, texts in blocks.map_blocks(files, functools.partial(_hash_block, files)):
            result.ids[done : done + len(ids)] = ids
            result.texts[done : done + len(ids)] = texts
            done += len(ids)
    return result


def hash_rejects(cache: OpenCache) -> HashedRejects | None:
    """None if there are none. A reject of release 0.1 has no id, so its audio path, the usual id, stands in."""
    path = f"{cache.folder}/{layout.REJECTS}"
    ids = []
    sources = []
    reasons = []
    for data in blocks.compressed_blocks(cache, layout.REJECTS):
        columns = read_columns(data, path, ["utterance_id", "audio_path", "reason"], ["source"])
        ids.append(_hash_parsed(pc.coalesce(columns["utterance_id"], columns["audio_path"])))
        sources.append(columns["source"].to_numpy())
        reasons.append(columns["reason"].dictionary_encode())
    if not ids:
        return None
    return HashedRejects(np.concatenate(ids), np.concatenate(sources), pa.chunked_array(reasons).combine_chunks())
