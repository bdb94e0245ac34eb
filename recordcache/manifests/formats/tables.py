"""TSV and CSV."""

import codecs
import collections
import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from recordcache.columnar import cells, utf8
from recordcache.errors import InputError
from recordcache.manifests.choosing import choose_columns, missing_column
from recordcache.manifests.columns import Columns
from recordcache.manifests.formats.base import Format, RawBatch, compressed
from recordcache.manifests.formats.by_line import TextLayout
from recordcache.manifests.parsing import lines
from recordcache.manifests.parsing.fields import SplitBlock, split_block
from recordcache.manifests.parsing.quoting import Dialect, field_text
from recordcache.manifests.settings import ReadSettings
from recordcache.model.units import Manifest, Unit, UnitRange

_MOST_TITLE_LINES = 10
_SAMPLE_LINES = 50


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    dialect: Dialect
    lines: int  # up to and including the header
    end: int  # in bytes


@dataclass(frozen=True)
class TableLayout(TextLayout):
    header: Header


class Table(Format):
    """A text table with a header.

    Attributes:
        separators: Those to try, likeliest first.
        allows_unnamed_columns: If not, text beyond the header's last name has spilled out of its cell.
    """

    separators: ClassVar[str]
    allows_unnamed_columns: ClassVar[bool]
    row_noun = "line"

    def plan(self, manifest: Manifest, settings: ReadSettings) -> list[UnitRange]:
        layout = find_header(
            manifest, self.separators, lambda names: choose_columns(manifest.path, settings, names, typed=False)
        )
        return lines.ranges(
            manifest, layout.encoding, layout.header.end, settings.bytes_per_unit(manifest, layout.columns), layout
        )

    def read(self, unit: Unit, settings: ReadSettings) -> Iterator[RawBatch]:
        layout: TableLayout = unit.range.layout
        header = layout.header
        wanted = {name: header.names.index(name) for name in layout.columns.names}
        named = len(header.names) if self.allows_unnamed_columns else _named_width(header)
        spare = {f"\n{place}": place for place in range(named, header.dialect.width)}
        header_bytes, header_lines = (0, 0) if unit.range.start else (header.end, header.lines)
        rest = b""
        for block in lines.blocks(
            unit.manifest,
            unit.range,
            layout.encoding,
            settings.bytes_per_batch(unit.manifest, layout.columns),
            header.dialect.starts_record,
        ):
            data = rest + block.data[header_bytes:]
            header_bytes = max(header_bytes - len(block.data), 0)
            split = split_block(
                data, header.dialect, wanted | spare, final=block.last, repeating=layout.columns.speaker
            )
            split = _without_spills(split, list(spare)) if spare else split
            malformed = [(line + header_lines, cause) for line, cause in split.malformed]
            yield RawBatch(
                split.columns, split.rows + header_lines, split.lines + header_lines, block.size, block.last, malformed
            )
            rest = split.rest
            header_lines = 0

    def row_number(self, unit: Unit, row: int) -> int:
        layout: TableLayout = unit.range.layout
        return lines.line_number(unit, layout.encoding, row, layout.header.dialect.starts_record)


class Tsv(Table):
    name = "TSV"
    suffixes: ClassVar[tuple[str, ...]] = (".tsv",)
    separators = "\t,;|"
    allows_unnamed_columns = True  # The reference reads them like any other.

    def audio_folder(self, path: str, source_folder: str) -> str:
        return source_folder


class CompressedTsv(Tsv):
    """A kind of its own, so that a folder with Parquet beside it gives the Parquet, as it does to the reference."""

    name = "compressed TSV"
    suffixes = compressed(".tsv")


class Csv(Table):
    name = "CSV"
    suffixes = (".csv", *compressed(".csv"))
    separators = ",;|\t"
    allows_unnamed_columns = False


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
    separator = header.dialect.separator
    named = _named_width(header)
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


def find_header(manifest: Manifest, separators: str, choose: Callable[[Collection[str]], Columns]) -> TableLayout:
    """Takes for the header the first line in which `choose` finds its columns."""
    encoding, head = lines.sniff(manifest)
    refusal = None
    widest = 0
    for header in headers(head, separators):
        try:
            columns = choose(dict.fromkeys(header.names))
        except InputError as error:
            if header.dialect.width > widest:
                refusal = error
                widest = header.dialect.width
            continue
        above = head[: header.end].removeprefix(codecs.BOM_UTF8).strip().splitlines()[:-1]
        notes = (f"{manifest.path}: took line {header.lines} for the header, and passed over what is above it",)
        return TableLayout(columns, encoding, _with_rows_width(header, head), notes=notes if above else ())
    if refusal and "\ufffd" in head[: head.index(b"\n")].decode(errors="replace"):
        raise InputError(f"{manifest.path}, line 1: {lines.NOT_UTF8}")
    raise refusal or missing_column(f"{manifest.path} is empty: it has no header line. Copy or download it again")


def _without_spills(split: SplitBlock, spare: list[str]) -> SplitBlock:
    spilled = np.logical_or.reduce([utf8.is_valid(cells.as_text(split.columns[name], trimmed=True)) for name in spare])
    faults = [(row, "it has text after the header's last column") for row in split.rows[spilled].tolist()]
    columns = {name: column.filter(~spilled) for name, column in split.columns.items()}
    return dataclasses.replace(
        split, columns=columns, rows=split.rows[~spilled], malformed=sorted(split.malformed + faults)
    )
