"""Chooses the columns that hold each field."""

import dataclasses
from collections.abc import Collection, Sequence

from recordcache.errors import Cause, InputError
from recordcache.manifests.columns import Columns
from recordcache.manifests.settings import ReadSettings
from recordcache.options.build import COLUMN_FIELDS

TRANSCRIPTS = ("sentence", "transcript", "transcription", "text", "normalized_text")
SPEAKERS = ("client_id", "speaker_id", "speaker")
DURATIONS = ("duration", "duration_seconds", "audio_duration")
MILLISECONDS = ("duration_ms", "duration[ms]")
OTHER_PATHS = ("audio_filepath", "file_name", "audio_path", "audio_file", "audio")
_MOST_NAMES_SHOWN = 40


def missing_column(message: str) -> InputError:
    """The error for a file that can be read, but lacks a transcript or audio column."""
    return InputError(message, cause=Cause.MISSING_COLUMN)


def _folded(name: str) -> str:
    return "_".join(name.lower().split()).replace("_[", "[")


def in_milliseconds(name: str) -> bool:
    return _folded(name).endswith(("_ms", "[ms]"))


def matching(wanted: Sequence[str], found: Collection[str]) -> tuple[str, ...]:
    """The exact names or, if there is none, those that differ in letter case or spaces."""
    exact = [name for name in wanted if name in found]
    return tuple(dict.fromkeys(exact or (each for name in wanted for each in found if _folded(each) == _folded(name))))


def choose_columns(
    path: str,
    settings: ReadSettings,
    values: Collection[str],
    binaries: Collection[str] = (),
    others: Collection[str] = (),
    *,
    typed: bool,
) -> Columns:
    """`values` are the columns of text or numbers, `binaries` those of bytes, and `others` the rest."""

    def pick(field: str, *defaults: str) -> tuple[str, ...]:
        return matching(settings.mapped_columns(field) or defaults, values)

    audio_names = settings.mapped_columns("audio") or ("audio",)
    audio = matching([each for name in audio_names for each in (f"{name}.bytes", name)], binaries)
    inner_paths = [f"{name}.path" for name in audio_names] if typed else []
    paths = matching([*(settings.mapped_columns("path") or ["path"]), *inner_paths], values)
    if not (paths or audio or settings.mapped_columns("path")):
        paths = pick("audio", *OTHER_PATHS)
    durations = pick("duration", *DURATIONS) or pick("duration", *MILLISECONDS)
    default_ids = ("id", "utterance_id") if typed else ("id",)
    columns = Columns(
        transcript=pick("transcript", *TRANSCRIPTS),
        speaker=pick("speaker", *SPEAKERS),
        duration=durations,
        id=pick("id") if settings.mapped_columns("id") else pick("id", *default_ids)[:1],
        path=paths,
        audio=audio,
        typed=typed,
        probes=not durations,
        # Beside a column that the reference reads, `offset` means nothing to it.
        offset=matching(["offset"], values) if matching(["audio_filepath"], paths) else (),
    )
    columns = with_extra(columns, settings, [*values, *others, *binaries])
    if settings.is_lenient:
        return columns
    found = [*values, *(f"{name} (bytes)" for name in binaries)]
    if not columns.transcript:
        raise _lacking(path, "transcript", "transcript", found, typed=typed)
    if not (paths or audio):
        raise _lacking(path, "audio", "path", found, typed=typed)
    return columns


def with_extra(columns: Columns, settings: ReadSettings, available: Sequence[str]) -> Columns:
    extra = tuple((each.name, name) for each in settings.extra_columns for name in matching([each.name], available)[:1])
    unused = tuple(name for name in available if name.strip() and name not in columns.of_fields)
    return dataclasses.replace(columns, extra=extra, unused=unused[:_MOST_NAMES_SHOWN])


def _lacking(path: str, what: str, field: str, found: Sequence[str], *, typed: bool) -> InputError:
    names = ", ".join(repr(name[:60]) for name in found[:_MOST_NAMES_SHOWN]) or "none"
    hint = "" if typed else ", or add a header line if these are data"
    return missing_column(
        f"{path} has no {what} column. The columns found are: {names}."
        f" Name the right one with --column {field}=NAME{hint}"
    )


def named_columns(columns: Columns, settings: ReadSettings) -> dict[tuple[str, str], bool]:
    """Whether the file has each column that the settings name, by the flag and the names that it gives."""

    def is_matched(field: str) -> bool:
        names = settings.mapped_columns(field)
        if field != "audio":
            return bool(matching(names, getattr(columns, field)))
        spellings = [name + part for name in names for part in ("", ".bytes", ".path")]
        return bool(matching(spellings, columns.audio + columns.path))

    found = {
        (f"--column {field}=NAME", " or ".join(map(repr, settings.mapped_columns(field)))): is_matched(field)
        for field in COLUMN_FIELDS
        if settings.mapped_columns(field)
    }
    return found | {(each.flag, repr(each.name)): each.name in dict(columns.extra) for each in settings.extra_columns}
