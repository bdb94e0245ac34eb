"""TSV and CSV."""

import codecs
import collections
import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np

from recordcache import utf8
from recordcache.errors import InputError
from recordcache.manifests import cells, lines
from recordcache.manifests.columns import Columns, NotAManifest, choose_columns
from recordcache.manifests.fields import SplitBlock, split_block
from recordcache.manifests.formats import Chunk, batch_bytes, span_bytes
from recordcache.manifests.quoting import Dialect, field_text
from recordcache.options import BuildOptions
from recordcache.units import Manifest, Span, Unit

_MOST_TITLE_LINES = 10
_SAMPLE_LINES = 50


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    dialect: Dialect
    lines: int  # up to and including the header
    end: int  # in bytes


@dataclass(frozen=True)
class Layout:
    columns: Columns
    encoding: lines.Encoding
    header: Header
    notes: tuple[str, ...] = ()


def headers(head: bytes, separators: str) -> Iterator[Header]:
    """What the header may be, likeliest first: each of the first lines, cut at each separator."""
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    tried = 0
    for number in itertools.count(1):
        end = head.find(b"\n", start) + 1
        if not end or tried > _MOST_TITLE_LINES:
            return
        if head[start:end].strip(b" \r\n" + separators.encode()):
            tried += 1
            for separator in sorted(separators.encode(), key=lambda each: each not in head[start:end]):
                fields = Dialect(bytes([separator]), 0).split_line(head, start)
                names = tuple(field_text(head, field).rstrip("\r") for field in fields)
                yield Header(names, Dialect(bytes([separator]), len(names)), number, end)
        start = end


def _named_width(header: Header) -> int:
    return max(place for place, name in enumerate(header.names, 1) if name.strip())


def _with_rows_width(header: Header, head: bytes) -> Header:
    """Allows for trailing separators on the header alone, or on every row but the header."""
    separator, named = header.dialect.separator, _named_width(header)
    widths: collections.Counter[int] = collections.Counter()
    for line in itertools.islice(filter(bytes.strip, head[header.end :].split(b"\n")), _SAMPLE_LINES):
        fields = header.dialect.split_line(line + b"\n")
        if len(fields) < named or any(line[field.start : field.stop].strip() for field in fields[named:]):
            return header
        widths[len(fields)] += 1
    if len(widths) != 1:
        return header
    (width,) = widths
    return Header(header.names[:width], Dialect(separator, width), header.lines, header.end)


def _separators(manifest: Manifest) -> str:
    return "\t,;|" if "TSV" in manifest.format else ",;|\t"


def find_header(manifest: Manifest, choose: Callable[[Collection[str]], Columns]) -> Layout:
    """Takes for the header the first line in which `choose` finds its columns."""
    encoding, head = lines.sniff(manifest)
    refusal, widest = None, 0
    for header in headers(head, _separators(manifest)):
        try:
            columns = choose(dict.fromkeys(header.names))
        except NotAManifest as error:
            if header.dialect.width > widest:
                refusal, widest = error, header.dialect.width
            continue
        above = head[: header.end].removeprefix(codecs.BOM_UTF8).strip().splitlines()[:-1]
        notes = (f"{manifest.path}: took line {header.lines} for the header, and passed over what is above it",)
        return Layout(columns, encoding, _with_rows_width(header, head), notes if above else ())
    if refusal and "\ufffd" in head[: head.index(b"\n")].decode(errors="replace"):
        raise InputError(f"{manifest.path}, line 1: {lines.NOT_UTF8}")
    raise refusal or NotAManifest(f"{manifest.path} is empty: it has no header line. Copy or download it again")


def plan(manifest: Manifest, options: BuildOptions) -> list[Span]:
    layout = find_header(manifest, lambda names: choose_columns(manifest.path, options, names, typed=False))
    return lines.spans(
        manifest, layout.encoding, layout.header.end, span_bytes(options, manifest, layout.columns), layout
    )


def _without_spills(split: SplitBlock, spare: list[str]) -> SplitBlock:
    spilled = np.logical_or.reduce([utf8.is_valid(cells.as_text(split.columns[name], trimmed=True)) for name in spare])
    faults = [(row, "it has text after the header's last column") for row in split.rows[spilled].tolist()]
    columns = {name: column.filter(~spilled) for name, column in split.columns.items()}
    return dataclasses.replace(
        split, columns=columns, rows=split.rows[~spilled], malformed=sorted(split.malformed + faults)
    )


def read(unit: Unit, options: BuildOptions) -> Iterator[Chunk]:
    layout: Layout = unit.span.layout
    header = layout.header
    wanted = {name: header.names.index(name) for name in layout.columns.names}
    # The reference reads a TSV's unnamed columns like any other. Elsewhere, text there has spilled out of its cell.
    named = len(header.names) if "TSV" in unit.manifest.format else _named_width(header)
    spare = {f"\n{place}": place for place in range(named, header.dialect.width)}
    header_bytes, header_lines = (0, 0) if unit.span.start else (header.end, header.lines)
    rest = b""
    for block in lines.blocks(
        unit.manifest,
        unit.span,
        layout.encoding,
        batch_bytes(options, unit.manifest, layout.columns),
        header.dialect.starts_record,
    ):
        data, header_bytes = rest + block.data[header_bytes:], max(header_bytes - len(block.data), 0)
        split = split_block(data, header.dialect, wanted | spare, final=block.last, repeating=layout.columns.speaker)
        split = _without_spills(split, list(spare)) if spare else split
        malformed = [(line + header_lines, cause) for line, cause in split.malformed]
        yield Chunk(
            split.columns, split.rows + header_lines, split.lines + header_lines, block.size, block.last, malformed
        )
        rest, header_lines = split.rest, 0


def locate(unit: Unit, row: int) -> str:
    layout: Layout = unit.span.layout
    return lines.locate(unit, layout.encoding, row, layout.header.dialect.starts_record)
