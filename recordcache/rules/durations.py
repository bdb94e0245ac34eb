"""Durations from audio headers."""

import numpy as np

from recordcache import storage, utf8
from recordcache.batch import Batch
from recordcache.manifests.limits import refuse_pointer
from recordcache.options import BuildOptions
from recordcache.rules.audio_files import NO_FILE, may_open, state_of
from recordcache.utf8 import Floats, Mask
from recordcache.work import runs

# A segment may overrun its file by this much, as manifests round. Beyond it, its text is not all there.
_OVERRUN_SECONDS = 0.1


def probe(batch: Batch, asked: Mask, options: BuildOptions) -> tuple[Batch, Mask]:
    """Fills in or checks the durations of the `asked` rows that need it. Also gives those that are unreadable."""
    seconds: Floats = batch.rows["duration"].to_numpy(zero_copy_only=False)
    is_segment, has_bytes = utf8.is_valid(batch.rows["offset"]), utf8.is_valid(batch.rows["audio_bytes"])
    needed = asked & (is_segment | (np.isnan(seconds) & bool(batch.probes or options.probe_durations)))
    if not (needed.any() or options.probe_durations == "all"):
        return batch, needed
    openable = may_open(batch)
    if options.probe_durations == "all":
        needed |= asked & (openable | has_bytes)  # A URL keeps its manifest's duration.
    always_blob = has_bytes & (options.require_audio_bytes or options.embed_audio)
    batch, heard = _header_seconds(batch, needed & openable & ~always_blob, needed & has_bytes)
    offsets = batch.rows["offset"].fill_null(0).to_numpy()
    left = heard - offsets
    fits = (offsets >= 0) & (left > 0) & ~(seconds > left + _OVERRUN_SECONDS)
    probed = np.where(is_segment, np.where(fits, np.fmin(seconds, left), np.nan), heard)
    return batch.with_columns(duration=utf8.floats(np.where(needed, probed, seconds))), needed & np.isnan(probed)


def _header_seconds(batch: Batch, from_file: Mask, from_bytes: Mask) -> tuple[Batch, Floats]:
    """The file decides if there is one, as it is what the trainer will read."""
    from recordcache import audio

    keep_going = runs.alive_check(batch.unit.run)

    def examine(path: str) -> tuple[str, float]:
        keep_going()
        state = state_of(path, batch.unit.run)
        if state == NO_FILE:
            return state, np.nan
        info = audio.probe(audio.AudioRef.file(path))
        if info is None:
            with audio.AudioRef.file(path).open() as stream:
                refuse_pointer(path, stream)
        return state, info.seconds if info else np.nan

    paths = batch.rows["audio_path"].filter(from_file).dictionary_encode()
    names, places = paths.dictionary.to_pylist(), paths.indices.to_numpy()
    results = list(storage.at(batch.unit.manifest.base).map(examine, names))
    seconds, has_file = np.full(len(from_file), np.nan), np.zeros(len(from_file), bool)
    seconds[from_file] = np.array([found for _, found in results])[places]
    has_file[from_file] = np.array([state != NO_FILE for state, _ in results], bool)[places]
    for row in np.flatnonzero(from_bytes & ~has_file).tolist():
        if info := audio.probe(
            audio.AudioRef.embedded(batch.rows["audio_bytes"][row].as_py(), f"in {batch.unit.manifest.path}")
        ):
            seconds[row] = info.seconds
    return batch.having_seen(names, [state for state, _ in results]), seconds
