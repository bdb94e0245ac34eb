"""Durations from audio headers."""

import numpy as np

from recordcache import audio, storage
from recordcache.columnar import utf8
from recordcache.columnar.utf8 import Floats, Mask
from recordcache.common.limits import refuse_pointer
from recordcache.coordination import runs
from recordcache.measures.audio_files import NO_FILE, may_open, state_of
from recordcache.measures.settings import AudioSettings
from recordcache.model.batch import Batch

# A segment may overrun its file by this much, as manifests round. Beyond it, its text is not all there.
_TOLERANCE_SECONDS = 0.1


def probe_durations(batch: Batch, settings: AudioSettings) -> Batch:
    """Fills in or checks the durations of the rows that need it, and drops those whose audio cannot be read."""
    seconds: Floats = batch.rows["duration"].to_numpy(zero_copy_only=False)
    is_segment = utf8.is_valid(batch.rows["offset"])
    needed = is_segment.copy()
    if batch.probes or settings.probe_durations:
        needed |= np.isnan(seconds)
    if not (needed.any() or settings.probe_durations == "all"):
        return batch
    has_bytes = utf8.is_valid(batch.rows["audio_bytes"])
    openable = may_open(batch)
    if settings.probe_durations == "all":
        needed |= openable | has_bytes  # A URL keeps its manifest's duration.
    needed &= batch.has_transcript() & batch.has_audio()  # The rules drop the others, for those reasons.

    from_file = needed & openable
    if settings.always_stores_bytes:
        from_file &= ~has_bytes
    batch, heard = _header_seconds(batch, from_file, needed & has_bytes)
    probed = np.where(is_segment, _segment_seconds(batch, seconds, heard), heard)
    unreadable = needed & np.isnan(probed)
    batch = batch.replacing(duration=utf8.floats(np.where(needed & ~unreadable, probed, seconds)))
    return batch.dropping("unreadable_audio", unreadable)


def _segment_seconds(batch: Batch, stated: Floats, recording: Floats) -> Floats:
    """NaN for a segment that does not fit into its recording."""
    offsets = batch.rows["offset"].fill_null(0).to_numpy()
    left = recording - offsets
    fits = (offsets >= 0) & (left > 0) & ~(stated > left + _TOLERANCE_SECONDS)
    return np.where(fits, np.fmin(stated, left), np.nan)


def _header_seconds(batch: Batch, from_file: Mask, from_bytes: Mask) -> tuple[Batch, Floats]:
    """The file decides if there is one, as it is what the trainer will read."""
    keep_going = runs.alive_check(batch.unit.run)

    def examine(path: str) -> tuple[str, float]:
        keep_going()
        state = state_of(path, batch.unit.run)
        return state, np.nan if state == NO_FILE else _file_seconds(path)

    paths = batch.rows["audio_path"].filter(from_file).dictionary_encode()
    names = paths.dictionary.to_pylist()
    places = paths.indices.to_numpy()
    results = list(storage.at(batch.unit.manifest.base).map(examine, names))
    seconds = np.full(len(from_file), np.nan)
    seconds[from_file] = np.array([found for _, found in results])[places]
    has_file = np.zeros(len(from_file), bool)
    has_file[from_file] = np.array([state != NO_FILE for state, _ in results], bool)[places]
    for row in np.flatnonzero(from_bytes & ~has_file).tolist():
        seconds[row] = _embedded_seconds(batch, row)
    return batch.having_seen(names, [state for state, _ in results]), seconds


def _file_seconds(path: str) -> float:
    clip = audio.AudioRef.file(path)
    if info := audio.probe(clip):
        return info.seconds
    with clip.open() as stream:
        refuse_pointer(path, stream)
    return np.nan


def _embedded_seconds(batch: Batch, row: int) -> float:
    info = audio.probe(
        audio.AudioRef.embedded(batch.rows["audio_bytes"][row].as_py(), f"in {batch.unit.manifest.path}")
    )
    return info.seconds if info else np.nan


def follow_new_audio(batch: Batch) -> Batch:
    """Corrects the durations of rows whose audio a user's step has replaced, unless it set those too."""
    replaced = batch.is_edited("audio_bytes") & ~batch.is_edited("duration") & utf8.is_valid(batch.rows["audio_bytes"])
    if not replaced.any():
        return batch
    seconds = batch.rows["duration"].to_numpy(zero_copy_only=False, writable=True)
    for row in np.flatnonzero(replaced).tolist():
        heard = _embedded_seconds(batch, row)
        if not (np.isnan(heard) or abs(heard - seconds[row]) <= _TOLERANCE_SECONDS):
            seconds[row] = heard
    return batch.replacing(duration=utf8.floats(seconds))
