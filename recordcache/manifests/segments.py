"""Tells whether a manifest's start and end are stretches of its audio files, and what they count.

Many corpora keep such columns beside audio that has been cut already. They apply only if rows give one file
different starts, or if the user says so.
"""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordcache.columnar import cells, utf8
from recordcache.columnar.utf8 import Floats
from recordcache.errors import InputError
from recordcache.manifests.choosing import unit_in
from recordcache.manifests.columns import Columns
from recordcache.manifests.formats.base import RawBatch
from recordcache.manifests.settings import ReadSettings
from recordcache.manifests.times import times

# No utterance is as short as this in milliseconds or samples, and few are as long in seconds.
_MOST_SECONDS = 120
_LOWEST_SAMPLE_RATE = 7000


def audio_names(raw: RawBatch, columns: Columns) -> pa.Array:
    names = [cells.as_text(raw.columns[name], trimmed=not columns.typed) for name in columns.path]
    return pc.coalesce(*names) if names else pa.nulls(len(raw.rows), utf8.TEXT)


def _steps(paths: pa.Array, starts: Floats) -> Floats:
    """The distances between neighbouring starts in one file."""
    known = utf8.is_valid(paths) & ~np.isnan(starts)
    files = paths.filter(known).dictionary_encode().indices.to_numpy()
    order = np.lexsort([starts[known], files])
    steps: Floats = np.diff(starts[known][order])[np.diff(files[order]) == 0]
    return steps[steps > 0]


def gives_stretches(raw: RawBatch, columns: Columns) -> bool:
    """Whether some of these rows start at different places of one file."""
    return bool(len(_steps(audio_names(raw, columns), times(raw.columns[columns.start[0]], "s"))))


def settled(columns: Columns, first: RawBatch, path: str, settings: ReadSettings) -> tuple[Columns, tuple[str, ...]]:
    """The columns with `cuts` and `time_unit` decided by the manifest's first rows, and what to tell the user.

    Raises:
        InputError: If the times apply, but their unit is in doubt.
    """
    [start] = columns.start
    if columns.cuts or gives_stretches(first, columns):
        unit = unit_in(start) or settings.time_unit or _likely_unit(first, columns)
        if unit is None:
            raise InputError(
                f"{path} gives stretches of its audio files in {start!r}, but not what they count."
                " Say it with --time-unit s, ms or samples, or give --whole-files to ignore them",
                path=path,
            )
        return dataclasses.replace(columns, cuts=True, time_unit=unit), ()
    if not (times(first.columns[start], "s") > 0).any():
        return columns, ()
    note = (
        f"{path} has a column {start!r}, but no two of its first rows share a file, so the audio is taken to be cut"
        f" already. If it is not, give --column start={start}; if it is, --whole-files says so"
    )
    return columns, (note,)


def _likely_unit(first: RawBatch, columns: Columns) -> str | None:
    start_cells = first.columns[columns.start[0]]
    starts = times(start_cells, "s")
    if np.isnan(cells.as_numbers(start_cells, trimmed=True)[starts > 0]).any():
        return "s"  # They are written like a clock, or with their unit.
    lengths = times(first.columns[columns.end[0]], "s") - starts if columns.end else np.empty(0)
    if columns.end and columns.duration:
        [duration, *_] = columns.duration
        seconds = times(first.columns[duration], unit_in(duration) or "s")
        comparable = (lengths > 0) & (seconds > 0) & (seconds < _MOST_SECONDS)
        rate = np.median(lengths[comparable] / seconds[comparable]) if comparable.any() else 0
        if rate > _LOWEST_SAMPLE_RATE:
            return "samples"
        if 900 < rate < 1100:
            return "ms"
    spans = lengths[lengths > 0] if (lengths > 0).any() else _steps(audio_names(first, columns), starts)
    if not len(spans):
        spans = starts[~np.isnan(starts)]
    return "s" if not len(spans) or np.median(spans) <= _MOST_SECONDS else None


def stretches(raw: RawBatch, columns: Columns, durations: Floats) -> tuple[pa.Array, Floats]:
    """Each row's start and length. They are in seconds, unless the manifest counts samples.

    A row with no start is a whole file. A start or an end that is no time makes the start negative, so that the
    row is dropped, and its text does not go with the wrong audio. A negative end is the file's end, as in Kaldi.
    """
    start_cells = raw.columns[columns.start[0]]
    is_segment = _is_filled(start_cells)
    starts = times(start_cells, columns.time_unit)
    if columns.end:
        end_cells = raw.columns[columns.end[0]]
        ends = times(end_cells, columns.time_unit)
        starts = np.where(_is_filled(end_cells) & np.isnan(ends), np.nan, starts)
        lengths = np.where(ends < 0, np.nan, ends - starts)
        if columns.time_unit != "samples":
            lengths = np.where(np.isnan(ends), durations, lengths.round(9))
        durations = np.where(is_segment, lengths, durations)
    return pa.array(np.nan_to_num(starts, nan=-1), mask=~is_segment), durations


def _is_filled(column: pa.Array) -> utf8.Mask:
    return utf8.is_valid(cells.as_text(column, trimmed=True) if cells.is_text(column.type) else column)
