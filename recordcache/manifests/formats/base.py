"""What a format has to say about itself."""

import abc
import dataclasses
import posixpath
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from recordcache.codec import compression
from recordcache.columnar.utf8 import Floats, Integers
from recordcache.manifests.columns import Columns
from recordcache.manifests.settings import ReadSettings
from recordcache.model.units import Companion, Manifest, Unit, UnitRange
from recordcache.storage import FileInfo


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows, with the columns as the manifest has them.

    Attributes:
        columns: The values of the rows that could be parsed, by column.
        rows: The line or row of each of those, from 1 at the batch's start.
        lines: How many lines or rows the batch covers, blank ones included.
        size: Its share of the file's bytes.
        last: Whether it is known to be its unit's last.
        malformed: The rows that could not be parsed, in order, each with a sentence that says why.
    """

    columns: dict[str, pa.Array]
    rows: Integers
    lines: int
    size: int
    last: bool = False
    malformed: Sequence[tuple[int, str]] = ()


@dataclass(frozen=True)
class Layout:
    """What a format learns about a file when it plans its units. A format that needs more makes a subclass.

    Attributes:
        columns: The columns that hold each field.
        notes: What to tell the user about the file.
        lacks_speakers: Whether the speaker columns are only looked for, and the file's first rows have none.
        rows_before: How many rows the file has before the unit, where that is known.
    """

    columns: Columns
    notes: tuple[str, ...] = dataclasses.field(default=(), kw_only=True)
    lacks_speakers: bool = dataclasses.field(default=False, kw_only=True)
    rows_before: int = dataclasses.field(default=0, kw_only=True)


class Format(abc.ABC):
    """A kind of manifest, or a corpus layout. It says which files it claims, what they need, and how to read them.

    Attributes:
        name: What messages and fingerprints call it.
        suffixes: How the names of its files end, in lower case.
        suffixes_if_named: Further endings, which do not count inside a folder.
        row_noun: What to call a row in a message.
    """

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    suffixes_if_named: ClassVar[tuple[str, ...]] = ()
    row_noun: ClassVar[str] = "row"

    @property
    def kind(self) -> str:
        """Of the files below a source folder, those of one kind are read together."""
        return self.name

    def claims_file(self, path: str, *, named: bool) -> bool:
        name = path.lower()
        return name.endswith(self.suffixes) or (named and name.endswith(self.suffixes_if_named))

    def claims_folder(self, names: Collection[str]) -> list[str]:
        """If a folder with these names in it is a corpus of this layout, its manifests. Nothing else in it is read."""
        return []

    def companions(self, path: str, stat: Callable[[str], FileInfo | None]) -> tuple[Companion, ...]:
        """The other files that the manifest is read with. A change to one of them has it read again.

        Args:
            path: The manifest.
            stat: Looks a file up, and gives None if it is not there.
        """
        return ()

    def audio_folder(self, path: str, source_folder: str) -> str:
        """The folder that the manifest's relative audio paths start from."""
        return posixpath.dirname(path)

    def complete_audio(
        self, paths: pa.Array, seconds: Floats, unit: Unit, settings: ReadSettings
    ) -> tuple[pa.Array, Floats]:
        """Lets a layout turn what its rows say into audio paths and durations. Paths may stay relative."""
        return paths, seconds

    @abc.abstractmethod
    def plan(self, manifest: Manifest, settings: ReadSettings) -> Sequence[UnitRange]:
        """Chooses the columns, and cuts the file into ranges that can be read on their own, each with a `Layout`.

        Raises:
            InputError: If the file cannot be read, or lacks a column that is needed.
        """

    @abc.abstractmethod
    def read(self, unit: Unit, settings: ReadSettings) -> Iterator[RawBatch]:
        """Reads one of those ranges, in batches of bounded size.

        Raises:
            InputError: If the file is damaged.
        """

    def row_number(self, unit: Unit, row: int) -> int:
        """Turns a row that counts from the start of the unit into one that counts from the start of the file."""
        rows_before: int = unit.range.layout.rows_before
        return rows_before + row


def compressed(*suffixes: str) -> tuple[str, ...]:
    """The endings of such files once they are compressed."""
    return tuple(suffix + packing for suffix in suffixes for packing in compression.SUFFIXES)
