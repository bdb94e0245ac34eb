"""Splits one record of a table into fields. This defines the quoting rules; `fields` applies them in bulk.

A well-formed quoted field is unquoted, and may hold separators and line breaks. Any other quote is
text. A quote never swallows a line that has the header's number of fields, so such a line always
starts a record, and a file can be entered there.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from recordcache.common.limits import MAX_LINE_BYTES

QUOTE = ord('"')
_QUOTED = re.compile(rb'"[^"]*+(?:""[^"]*+)*+"')
_LINE_END = re.compile(rb"\r*\n")  # Python's csv module writes CR CR LF on Windows, unless it is told not to.


class Field(NamedTuple):
    start: int
    stop: int
    quoted: bool


class QuoteStillOpen(Exception):
    """The record goes on past the end of the block."""


@dataclass(frozen=True)
class Dialect:
    separator: bytes
    width: int

    def starts_record(self, line: bytes) -> bool:
        if line.count(self.separator) + 1 == self.width:
            return True
        return b'"' in line and len(self.split_line(line.rstrip(b"\n") + b"\n")) == self.width

    def split_line(self, block: bytes, start: int = 0) -> list[Field]:
        """The fields of one line, whatever their number."""
        return self._split(block, start, block.index(b"\n", start), final=True)

    def split_record(self, block: bytes, start: int, *, final: bool) -> list[Field]:
        """The fields of the record at `start`. If they are not `width` many, that line is malformed."""
        fields = self._split(block, start, min(len(block), start + MAX_LINE_BYTES), final=final)
        if len(fields) != self.width:
            fields = self.split_line(block, start)
        if len(fields) != self.width and self.separator == b"\t":
            # Stray quotes in two columns are likelier than a quoted tab in a row that also lacks a field.
            literal = self._split(block, start, start, final=True)
            return literal if len(literal) == self.width else fields
        return fields

    def _split(self, block: bytes, position: int, quotes_end: int, *, final: bool) -> list[Field]:
        fields = []
        line_end = -1
        while True:
            if line_end < position:
                line_end = block.index(b"\n", position)
            stop = self._quoted_end(block, position, line_end, quotes_end, final) if block[position] == QUOTE else None
            if stop is not None:
                fields.append(Field(position, stop, True))
            else:
                found = block.find(self.separator, position, line_end)
                stop = line_end if found < 0 else found
                fields.append(Field(position, stop, False))
            if block[stop] != self.separator[0]:
                return fields
            position = stop + 1

    def _quoted_end(self, block: bytes, start: int, line_end: int, quotes_end: int, final: bool) -> int | None:
        match = _QUOTED.match(block, start, quotes_end)
        if match and not (block.startswith(self.separator, match.end()) or _LINE_END.match(block, match.end())):
            return None
        if not match and (final or quotes_end < len(block)):
            return None
        while line_end + 1 < (match.end() if match else len(block)):
            line_start = line_end + 1
            line_end = block.index(b"\n", line_end + 1)
            if self.starts_record(block[line_start : line_end + 1]):
                return None
        if not match:
            raise QuoteStillOpen
        return match.end()


def field_text(block: bytes, field: Field) -> str:
    raw = block[field.start : field.stop]
    return (raw[1:-1].replace(b'""', b'"') if field.quoted else raw).decode(errors="replace")
