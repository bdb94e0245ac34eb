"""The manifest formats. Each is one module that plans spans and reads them into chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Protocol, cast

import pyarrow as pa

from recordcache import compression
from recordcache.manifests.columns import Columns
from recordcache.options import BuildOptions
from recordcache.units import Manifest, Span, Unit
from recordcache.utf8 import Integers

_BATCH_BYTES, _AUDIO_BATCH_BYTES = 8 << 20, 32 << 20


@dataclass(frozen=True)
class Format:
    module: str
    suffixes: tuple[str, ...]
    only_if_named: tuple[str, ...] = ()  # suffixes that do not count inside a folder
    source_is_base: bool = False  # Otherwise relative paths start from the manifest's own folder.


def _compressed(*suffixes: str) -> tuple[str, ...]:
    return tuple(suffix + packing for suffix in suffixes for packing in compression.SUFFIXES)


# A folder gives the first of these kinds that it has.
FORMATS = {
    "TSV": Format("tables", (".tsv",), source_is_base=True),
    "Parquet": Format("parquet", (".parquet",), source_is_base=True),
    "compressed TSV": Format("tables", _compressed(".tsv"), source_is_base=True),
    "Avro": Format("avro", (".avro",)),
    "WebDataset": Format("webdataset", (".tar",)),
    "JSON Lines": Format("jsonl", (".jsonl", *_compressed(".jsonl")), (".json", *_compressed(".json"))),
    "CSV": Format("tables", (".csv", *_compressed(".csv"))),
    "LibriSpeech": Format("librispeech", (".trans.txt", *_compressed(".trans.txt"))),
}


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows as the manifest has them. Rows count from 1 at the chunk's start."""

    columns: dict[str, pa.Array]
    rows: Integers  # of the values in `columns`
    lines: int
    size: int  # its share of the file's bytes
    last: bool = False
    malformed: Sequence[tuple[int, str]] = field(default=())  # row and cause, in order


class Reader(Protocol):
    """What a format's module defines. Both steps raise `InputError` for a file that cannot be read."""

    def plan(self, manifest: Manifest, options: BuildOptions) -> Sequence[Span]:
        """Spans that cover the file. Their layout has `columns` and `notes`."""

    def read(self, unit: Unit, options: BuildOptions) -> Iterator[Chunk]: ...

    def locate(self, unit: Unit, row: int) -> str:
        """How to call the unit's `row` in a message, such as "line 8"."""


def reader_of(manifest: Manifest) -> Reader:
    return cast(Reader, import_module(f"recordcache.manifests.{FORMATS[manifest.format].module}"))


def format_of(name: str, *, named: bool = False) -> str | None:
    for kind, each in FORMATS.items():
        if name.lower().endswith(each.suffixes + each.only_if_named * named):
            return kind
    return None


def span_bytes(options: BuildOptions, manifest: Manifest, columns: Columns) -> int:
    """Rows whose audio files must be opened are hundreds of times more work, so their units are smaller."""
    probes = (columns.probes and not manifest.joined) or options.probe_durations == "all"
    opens_files = not columns.audio and (probes or columns.offset or options.embed_audio)
    return max(1, options.unit_bytes // 256) if opens_files else options.unit_bytes


def batch_bytes(options: BuildOptions, manifest: Manifest, columns: Columns) -> int:
    return min(span_bytes(options, manifest, columns), _AUDIO_BATCH_BYTES if columns.audio else _BATCH_BYTES)
