"""Chooses the columns that hold each field."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from recordcache.errors import InputError
from recordcache.options import FIELDS, BuildOptions

TRANSCRIPTS = ("sentence", "transcript", "transcription", "text", "normalized_text")
SPEAKERS = ("client_id", "speaker_id", "speaker")
DURATIONS = ("duration", "duration_seconds", "audio_duration")
MILLISECONDS = ("duration_ms", "duration[ms]")
OTHER_PATHS = ("audio_filepath", "file_name", "audio_path", "audio_file", "audio")


class NotAManifest(InputError):
    """The file can be read, but lacks a transcript or audio column."""


@dataclass(frozen=True)
class Columns:
    """For each field, the columns to try in each row, in order. A dotted name is inside a struct."""

    transcript: tuple[str, ...]
    speaker: tuple[str, ...]
    duration: tuple[str, ...]
    id: tuple[str, ...]
    path: tuple[str, ...]
    audio: tuple[str, ...]  # embedded bytes
    typed: bool  # False for a table of text, whose cells are trimmed
    probes: bool  # Rows with no duration get it from their audio.
    offset: tuple[str, ...] = ()  # where a segment starts in its file

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for field in (*FIELDS, "offset") for name in getattr(self, field)))


def _folded(name: str) -> str:
    return "_".join(name.lower().split()).replace("_[", "[")


def in_milliseconds(name: str) -> bool:
    return _folded(name).endswith(("_ms", "[ms]"))


def matching(wanted: Sequence[str], found: Collection[str]) -> tuple[str, ...]:
    """The exact names or, if there is none, those that differ in letter case or spaces."""
    exact = [name for name in wanted if name in found]
    return tuple(dict.fromkeys(exact or (each for name in wanted for each in found if _folded(each) == _folded(name))))


def choose_columns(
    path: str, options: BuildOptions, values: Collection[str], binaries: Collection[str] = (), *, typed: bool
) -> Columns:
    """`values` are the columns of text or numbers, `binaries` those of bytes."""

    def pick(field: str, *defaults: str) -> tuple[str, ...]:
        return matching(options.mapped_columns(field) or defaults, values)

    audio_names = options.mapped_columns("audio") or ("audio",)
    audio = matching([each for name in audio_names for each in (f"{name}.bytes", name)], binaries)
    inner_paths = [f"{name}.path" for name in audio_names] * typed
    paths = matching([*(options.mapped_columns("path") or ["path"]), *inner_paths], values)
    if not (paths or audio or options.mapped_columns("path")):
        paths = pick("audio", *OTHER_PATHS)
    durations = pick("duration", *DURATIONS) or pick("duration", *MILLISECONDS)
    columns = Columns(
        transcript=pick("transcript", *TRANSCRIPTS),
        speaker=pick("speaker", *SPEAKERS),
        duration=durations,
        id=pick("id") if options.mapped_columns("id") else pick("id", "id", *["utterance_id"] * typed)[:1],
        path=paths,
        audio=audio,
        typed=typed,
        probes=not durations,
        # Beside a column that the reference reads, `offset` means nothing to it.
        offset=matching(["offset"], values) if matching(["audio_filepath"], paths) else (),
    )
    lacking = "transcript" if not columns.transcript else "path" if not paths + audio else None
    if lacking:
        found = (
            ", ".join(repr(name[:60]) for name in [*values, *(f"{name} (bytes)" for name in binaries)][:40]) or "none"
        )
        hint = "" if typed else ", or add a header line if these are data"
        raise NotAManifest(
            f"{path} has no {'audio' if lacking == 'path' else lacking} column. The columns found are: {found}."
            f" Name the right one with --column {lacking}=NAME{hint}"
        )
    return columns


def unmatched_mappings(columns: Columns, options: BuildOptions) -> list[str]:
    """The fields that `--column` maps to columns which the file lacks."""

    def is_matched(field: str) -> bool:
        names = options.mapped_columns(field)
        if field != "audio":
            return bool(matching(names, getattr(columns, field)))
        spellings = [name + part for name in names for part in ("", ".bytes", ".path")]
        return bool(matching(spellings, columns.audio + columns.path))

    return [field for field in FIELDS if options.mapped_columns(field) and not is_matched(field)]
