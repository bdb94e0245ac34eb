"""LibriSpeech's `.trans.txt`: lines of `ID TEXT`, beside `ID.flac`."""

import io
from collections.abc import Iterator

import numpy as np

from recordcache.manifests import jsonl, lines
from recordcache.manifests.columns import Columns
from recordcache.manifests.formats import Chunk, batch_bytes
from recordcache.manifests.objects import to_columns
from recordcache.options import BuildOptions
from recordcache.units import Manifest, Span, Unit

_COLUMNS = Columns(("text",), ("speaker",), (), ("id",), ("path",), (), typed=False, probes=True)


def plan(manifest: Manifest, options: BuildOptions) -> list[Span]:
    return [Span(0, manifest.size, manifest.size, jsonl.Layout(_COLUMNS, lines.sniff(manifest)[0]))]


def read(unit: Unit, options: BuildOptions) -> Iterator[Chunk]:
    size = batch_bytes(options, unit.manifest, _COLUMNS)
    for block in lines.blocks(unit.manifest, unit.span, unit.span.layout.encoding, size, bool):
        records, rows, malformed, number = [], [], [], 0
        for number, line in enumerate(io.BytesIO(block.data), 1):
            try:
                if words := line.decode("utf-8-sig").split(maxsplit=1):
                    name, text = words[0], "".join(words[1:])
                    records.append(
                        {"id": name, "text": text, "speaker": name.partition("-")[0], "path": f"{name}.flac"}
                    )
                    rows.append(number)
            except UnicodeDecodeError:
                malformed.append((number, lines.NOT_UTF8))
        yield Chunk(to_columns(records, _COLUMNS), np.array(rows, np.int64), number, block.size, block.last, malformed)


def locate(unit: Unit, row: int) -> str:
    return f"line {row}"
