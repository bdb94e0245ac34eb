"""Which columns of a manifest hold each field."""

import dataclasses
from dataclasses import dataclass

from recordcache.options.build import COLUMN_FIELDS


@dataclass(frozen=True)
class Columns:
    """For each field, the columns to try in each row, in order. A dotted name is inside a struct.

    Attributes:
        transcript: The text.
        speaker: Who speaks.
        duration: Seconds or, if the name says so, milliseconds.
        id: The utterance id.
        path: The audio file.
        audio: Embedded audio.
        typed: False for a table of text, whose cells are trimmed.
        probes: Whether rows with no duration get it from their audio.
        offset: Where a segment starts in its file.
        extra: The further columns that were asked for and found, each as it was asked for and as it is spelt.
        unused: Some of the columns that are not read, to show to the user.
    """

    transcript: tuple[str, ...] = ()
    speaker: tuple[str, ...] = ()
    duration: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    audio: tuple[str, ...] = ()
    typed: bool = False
    probes: bool = False
    offset: tuple[str, ...] = ()
    extra: tuple[tuple[str, str], ...] = ()
    unused: tuple[str, ...] = dataclasses.field(default=(), compare=False)

    @property
    def of_fields(self) -> list[str]:
        """The columns that hold the record's fields."""
        return list(dict.fromkeys(name for field in (*COLUMN_FIELDS, "offset") for name in getattr(self, field)))

    @property
    def names(self) -> list[str]:
        """Every column that has to be read."""
        return list(dict.fromkeys([*self.of_fields, *(name for _, name in self.extra)]))
