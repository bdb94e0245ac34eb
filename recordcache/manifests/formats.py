"""The manifest formats. Each is one module that plans spans and reads them into chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Protocol, cast

import pyarrow as pa

from recordcache.options import BuildOptions
from recordcache.units import Manifest, Span, Unit
from recordcache.utf8 import Integers

BATCH_BYTES = 8 << 20


@dataclass(frozen=True)
class Format:
    module: str
    suffixes: tuple[str, ...]


# A folder gives the first of these kinds that it has.
FORMATS = {
    "TSV": Format("tables", (".tsv",)),
    "Parquet": Format("parquet", (".parquet",)),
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


def format_of(name: str) -> str | None:
    lowered = name.lower()
    return next((kind for kind, each in FORMATS.items() if lowered.endswith(each.suffixes)), None)


def batch_bytes(options: BuildOptions) -> int:
    return min(options.unit_bytes, BATCH_BYTES)
