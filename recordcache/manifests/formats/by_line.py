"""The simplest way to write a format: one function that parses one line."""

import abc
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from recordcache.manifests.columns import Columns
from recordcache.manifests.formats.base import Format, Layout, RawBatch, compressed
from recordcache.manifests.parsing import lines
from recordcache.manifests.parsing.objects import Malformed, to_columns
from recordcache.manifests.settings import ReadSettings
from recordcache.model.units import Manifest, Unit, UnitRange

_COLUMNS = Columns(
    transcript=("transcript",), speaker=("speaker",), duration=("duration",), id=("id",), path=("path",), probes=True
)


@dataclass(frozen=True)
class TextLayout(Layout):
    encoding: lines.Encoding


class LineFormat(Format):
    """A text format with one row on each line and no header. Encodings, compression and blank lines are seen to."""

    row_noun = "line"

    @abc.abstractmethod
    def parse_line(self, line: str) -> dict[str, Any] | None:
        """Parses a line, which is not blank and has been trimmed.

        Returns:
            The row's `transcript` and audio `path` and, where the line has them, its `speaker`, `id` and `duration`
            in seconds. A row with no duration gets it from its audio. None if the line holds no row.

        Raises:
            ValueError: If the line is malformed. The message goes to the user, after the file and the line.
        """

    def claims_file(self, path: str, *, named: bool) -> bool:
        return super().claims_file(path, named=named) or path.lower().endswith(compressed(*self.suffixes))

    def plan(self, manifest: Manifest, settings: ReadSettings) -> list[UnitRange]:
        encoding, _ = lines.sniff(manifest, settings.encoding)
        return [UnitRange(0, manifest.size, manifest.size, TextLayout(_COLUMNS, encoding))]

    def read(self, unit: Unit, settings: ReadSettings) -> Iterator[RawBatch]:
        size = settings.bytes_per_batch(unit.manifest, _COLUMNS)
        for block in lines.blocks(unit.manifest, unit.range, unit.range.layout.encoding, size, bool):
            yield parse_lines(block, self._parsed, _COLUMNS)

    def _parsed(self, line: bytes) -> list[dict[str, Any]]:
        try:
            text = line.decode("utf-8-sig").strip()
            row = self.parse_line(text) if text else None
        except UnicodeDecodeError:
            raise Malformed(lines.NOT_UTF8) from None
        except ValueError as error:
            raise Malformed(str(error)) from None
        if row is None:
            return []
        if "transcript" not in row or "path" not in row:
            raise TypeError(f"{type(self).__name__}.parse_line must give 'transcript' and 'path', but gave {list(row)}")
        return [row]


def parse_lines(block: lines.Block, parse: Callable[[bytes], list[dict[str, Any]]], columns: Columns) -> RawBatch:
    """`parse` gives a line's rows, and raises `Malformed` for a broken line."""
    records = []
    rows = []
    malformed = []
    number = 0
    for number, line in enumerate(io.BytesIO(block.data), 1):
        try:
            found = parse(line)
        except Malformed as error:
            malformed.append((number, str(error)))
            continue
        for record in found:
            records.append(record)
            rows.append(number)
    return RawBatch(to_columns(records, columns), np.array(rows, np.int64), number, block.size, block.last, malformed)
