"""Some consecutive records of a split, on their way to another format."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from recordcache import audio
from recordcache.cache.reader import Record, Split
from recordcache.errors import InputError
from recordcache.manifests.choosing import OTHER_PATHS, SPEAKERS, TRANSCRIPTS
from recordcache.model.schema import EXPORTED_FIELDS

_OWN_NAMES = {*(each.exported_as for each in EXPORTED_FIELDS), *TRANSCRIPTS, *SPEAKERS, *OTHER_PATHS, "path", "offset"}


@dataclass(frozen=True)
class ExportRecords:
    split: Split
    first: int  # the first record's place in its split
    output_dir: str
    overwrite: bool

    def numbered(self) -> Iterator[tuple[int, Record]]:
        return enumerate(self.split, self.first)

    def audio_of(self, number: int, record: Record) -> bytes:
        place = f"{self.split.cache_dir}, {self.split.name} record {number}: its audio {record.audio_path}"
        clip = audio.AudioRef.of_record(record.audio_path, record.audio_bytes)
        if clip is None:
            raise InputError(f"{place} is a URL, and those are never fetched; download it and build again")
        try:
            return clip.read()
        except audio.NoAudioFile:
            raise InputError(f"{place} does not exist; restore it, or build with --require-readable-audio") from None

    def seconds(self, number: int, record: Record) -> float | None:
        if record.num_samples and record.sample_rate:
            return record.num_samples / record.sample_rate
        # The cache is too old to say.
        info = audio.probe(audio.AudioRef.embedded(self.audio_of(number, record), record.utterance_id))
        return info.seconds if info else None

    def facts(self, number: int, record: Record) -> dict[str, Any]:
        """All but the transcript, under the names that a build reads, so that an export can be a source again."""
        return {
            str(each.exported_as): self.seconds(number, record)
            if each.name == "duration"
            else getattr(record, each.name)
            for each in EXPORTED_FIELDS
            if each.name != "transcript"
        }

    @functools.cached_property
    def extra_types(self) -> dict[str, Any]:
        """The Arrow type of each kept column, by the name that it has in an export."""
        columns = self.split.extra_columns
        return {_export_name(each.name): each.type for each in columns.schema} if columns else {}

    def extra(self, record: Record) -> dict[str, Any]:
        return {_export_name(name): value for name, value in record.extra.items()}

    def json_facts(self, number: int, record: Record) -> dict[str, Any]:
        """`facts` and the kept columns, as values that JSON can hold."""
        extra = orjson.loads(orjson.dumps(self.extra(record), default=str)) if self.extra_types else {}
        return self.facts(number, record) | extra


def _export_name(name: str) -> str:
    """A kept column must not take the place of one of the export's own, nor be read back as one."""
    return f"extra_{name}" if name.lower() in _OWN_NAMES else name
