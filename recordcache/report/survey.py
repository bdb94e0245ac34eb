"""One pass over a split's records. It keeps a few numbers for each, and no text."""

import posixpath
import sys
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json
from numpy.typing import NDArray

from recordcache.cache.opened import seconds_of
from recordcache.cache.scan import line_blocks
from recordcache.cache.split_files import SplitFiles
from recordcache.columnar import utf8
from recordcache.columnar.characters import count_spaces
from recordcache.errors import CacheError

KINDS = ("speakers", "transcripts", "audio", "ids")

_TEXTS = ("speaker_id", "transcript", "utterance_id", "audio_path", "audio_blob_path", "audio_bytes")
_SCHEMA = pa.schema(dict.fromkeys(_TEXTS, utf8.TEXT))


@dataclass(frozen=True)
class Survey:
    seconds: utf8.Floats
    lengths: NDArray[np.uint32]
    chars_per_second: NDArray[np.float32]
    hashes: dict[str, NDArray[np.uint64]]  # by kind; 0 where a record has no such value
    characters: utf8.Integers  # by code point


def _audio_keys(columns: dict[str, pa.Array]) -> pa.Array:
    """Embedded audio is known by its content, and a file by its path."""
    paths = columns["audio_path"]
    untidy = utf8.as_mask(pc.or_(pc.match_substring(paths, "/."), pc.match_substring(paths, "//")))
    if untidy.any():
        tidied = pa.array(map(posixpath.normpath, paths.filter(untidy).to_pylist()), utf8.TEXT)
        paths = pc.replace_with_mask(paths, pa.array(untidy), tidied)
    return pc.coalesce(
        pc.replace_substring_regex(columns["audio_blob_path"], "^.*/", ""), columns["audio_bytes"], paths
    )


def _hashes(text: pa.Array) -> NDArray[np.uint64]:
    distinct = text.dictionary_encode()
    places: utf8.Integers = distinct.indices.fill_null(-1).to_numpy()
    return np.append(utf8.hashes(distinct.dictionary), np.uint64(0))[places]


def survey(files: SplitFiles) -> Survey:
    seconds = seconds_of(files)
    count = len(seconds)
    done = 0
    hashes = {kind: np.zeros(count, np.uint64) for kind in KINDS}
    result = Survey(
        seconds, np.zeros(count, np.uint32), np.zeros(count, np.float32), hashes, np.zeros(sys.maxunicode + 1, np.int64)
    )
    damaged = CacheError(f"{files.path} is damaged, or disagrees with its sidecars; see `recordcache verify`")
    for block in line_blocks(files):
        try:
            settings = arrow_json.ParseOptions(_SCHEMA, unexpected_field_behavior="ignore")
            table = arrow_json.read_json(pa.py_buffer(block), arrow_json.ReadOptions(block_size=4 << 20), settings)
            columns = {name: table[name].combine_chunks() for name in _TEXTS}
            found = np.bincount(utf8.code_points(utf8.unpack(columns["transcript"])[0]))
        except (pa.ArrowInvalid, UnicodeError):
            raise damaged from None
        rows = slice(done, done + table.num_rows)
        done = done + table.num_rows
        if done > count:
            raise damaged
        result.characters[: len(found)] += found
        lengths = utf8.lengths(columns["transcript"])
        result.lengths[rows] = lengths
        result.chars_per_second[rows] = (lengths - count_spaces(columns["transcript"])) / seconds[rows].clip(min=1e-6)
        values = (columns["speaker_id"], columns["transcript"], _audio_keys(columns), columns["utterance_id"])
        for kind, text in zip(KINDS, values, strict=True):
            hashes[kind][rows] = _hashes(text)
    if done != count:
        raise damaged
    return result
