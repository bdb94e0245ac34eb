"""Reads a unit into batches, the same way for every format."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordcache import utf8
from recordcache.batch import DROPPED, ROWS, Batch
from recordcache.errors import InputError
from recordcache.manifests import cells, common_voice
from recordcache.manifests.columns import Columns, in_milliseconds
from recordcache.manifests.formats import Chunk, reader_of
from recordcache.manifests.limits import MAX_AUDIO_BYTES, too_large
from recordcache.manifests.sources import check_unchanged
from recordcache.options import BuildOptions
from recordcache.rules.paths import resolved
from recordcache.storage import FileReplaced
from recordcache.units import Unit
from recordcache.utf8 import TEXT, Floats


def read_unit(unit: Unit, options: BuildOptions) -> Iterator[Batch]:
    """At least one batch, the last one marked. Bad input ends the unit with a batch that has a `fault`."""
    number = lines = scanned = 0
    try:
        if unit.fault:
            raise InputError(unit.fault)
        if unit.span.layout is not None:
            reader = reader_of(unit.manifest)
            for chunk in reader.read(unit, options):
                fatal = None if options.skip_malformed_rows else next(iter(chunk.malformed), None)
                if fatal:
                    chunk = _before(chunk, fatal[0])
                elif chunk.last:
                    check_unchanged(unit.manifest)
                batch = _batch(chunk, unit, number, unit.rows_before + scanned, options)
                _check_audio_sizes(batch, lines)
                yield batch
                if batch.last:
                    return
                number += 1
                if fatal:
                    raise InputError(
                        f"{unit.manifest.path}, {reader.locate(unit, lines + fatal[0])}: {fatal[1]}."
                        " Mend it, or pass --skip-malformed-rows to count such rows and go on"
                    )
                lines, scanned = lines + chunk.lines, scanned + batch.scanned
            check_unchanged(unit.manifest)
        yield Batch(unit, number, last=True)
    except (InputError, FileReplaced, FileNotFoundError) as error:
        yield Batch(unit, number, last=True, fault=_cause(unit, error))


def _check_audio_sizes(batch: Batch, lines_before: int) -> None:
    audio = batch.rows["audio_bytes"]
    if audio.null_count < len(audio) and (sizes := np.diff(utf8.unpack(audio)[1])).max() > MAX_AUDIO_BYTES:
        row = lines_before + batch.rows["row"][int(sizes.argmax())].as_py()
        raise too_large(f"{batch.unit.manifest.path}, {reader_of(batch.unit.manifest).locate(batch.unit, row)}")


def _cause(unit: Unit, error: Exception) -> str:
    """A file that is rewritten while we read it looks damaged, but is not."""
    try:
        check_unchanged(unit.manifest)
    except InputError as change:
        return str(change)
    return str(error)


def _before(chunk: Chunk, row: int) -> Chunk:
    count = int(np.searchsorted(chunk.rows, row))
    columns = {name: column[:count] for name, column in chunk.columns.items()}
    return dataclasses.replace(chunk, columns=columns, rows=chunk.rows[:count], malformed=(), last=False)


def _batch(chunk: Chunk, unit: Unit, number: int, rows_before: int, options: BuildOptions) -> Batch:
    columns: Columns = unit.span.layout.columns
    manifest, count = unit.manifest, len(chunk.rows)
    malformed = np.array([row for row, _ in chunk.malformed], np.int64)
    positions = np.arange(count) + np.searchsorted(malformed, chunk.rows)

    def first_text(names: Sequence[str]) -> pa.Array:
        return _first([cells.as_text(chunk.columns[name], trimmed=not columns.typed) for name in names], count)

    paths, seconds = first_text(columns.path), _durations(chunk, columns)
    if manifest.clips:
        paths = common_voice.file_names(paths)
        if manifest.joined and columns.probes:
            seconds = common_voice.joined_seconds(paths, unit, options)
        paths = common_voice.in_clips_folder(paths, manifest.clips)
    paths = resolved(paths, manifest.base)
    audio = _first([cells.as_bytes(chunk.columns[name]) for name in columns.audio], count, pa.large_binary())
    ids = _first([first_text(columns.id), paths], count)
    numbered = bool(ids.null_count) and bool((~utf8.is_valid(ids) & utf8.is_valid(audio)).any())
    if numbered:
        ids = pc.coalesce(ids, pa.array(rows_before + positions + 1).cast(TEXT))
    offsets = first_text(columns.offset)
    if offsets.null_count < count:
        ids = pc.coalesce(utf8.join(ids, "@", offsets), ids)
    rows = {
        "position": positions,
        "row": chunk.rows,
        "transcript": _first_not_blank([chunk.columns[name] for name in columns.transcript]),
        "speaker_id": _speakers(chunk, columns, options.no_speaker),
        "utterance_id": ids,
        "duration": utf8.floats(seconds),
        "audio_path": paths,
        "audio_bytes": audio,
        # One that does not parse must not pass for none, or its text would go with the whole file.
        "offset": pa.array(np.nan_to_num(cells.as_numbers(offsets), nan=-1), mask=~utf8.is_valid(offsets)),
    }
    dropped = [
        {"position": index + int(np.searchsorted(chunk.rows, row)), "row": row, "reason": "malformed"}
        for index, row in enumerate(malformed.tolist())
    ]
    return Batch(
        unit,
        number,
        chunk.last,
        rows=pa.RecordBatch.from_pydict(rows, ROWS),
        scanned=count + len(malformed),
        dropped=pa.Table.from_pylist(dropped, DROPPED),
        lines=chunk.lines,
        size=chunk.size,
        numbered=numbered,
        probes=columns.probes,
    )


def _speakers(chunk: Chunk, columns: Columns, placeholders: Sequence[str]) -> pa.Array:
    named = [
        cells.as_category(chunk.columns[name], placeholders, trimmed=not columns.typed) for name in columns.speaker
    ]
    if len(named) == 1:
        return named[0]
    return cells.as_category(_first([column.dictionary_decode() for column in named], len(chunk.rows)))


def _first(candidates: Sequence[pa.Array], count: int, kind: pa.DataType = TEXT) -> pa.Array:
    """Each row's first value that is not null."""
    filled = [column for column in candidates if column.null_count < count]
    if not filled:
        return pa.nulls(count, kind)
    return filled[0] if len(filled) == 1 or not filled[0].null_count else pc.coalesce(*filled)


def _first_not_blank(candidates: Sequence[pa.Array]) -> pa.Array:
    # Normalising trims anyway, so a single column needs no look at its blanks.
    return _first([cells.as_text(column, trimmed=len(candidates) > 1) for column in candidates], len(candidates[0]))


def _durations(chunk: Chunk, columns: Columns) -> Floats:
    seconds = np.full(len(chunk.rows), np.nan)
    candidates = {name: chunk.columns[name] for name in columns.duration}
    for name, column in candidates.items():
        numbers = cells.as_numbers(column, trimmed=not columns.typed)
        seconds = np.where(np.isnan(seconds), numbers / 1000 if in_milliseconds(name) else numbers, seconds)
    for name, column in candidates.items():
        # In milliseconds, a comma is as likely to mark thousands.
        if cells.is_text(column.type) and not in_milliseconds(name) and np.isnan(seconds).any():
            seconds = np.where(np.isnan(seconds), cells.decimal_comma_numbers(column), seconds)
    return seconds
