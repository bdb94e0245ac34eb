"""The rules that look at audio files. A batch notes what it saw, and its shard is reused only while that holds."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from recordcache import storage, utf8
from recordcache.audio.ref import file_info, is_present
from recordcache.batch import Batch, Verdicts
from recordcache.options import BuildOptions
from recordcache.rules.paths import is_url
from recordcache.units import Run
from recordcache.utf8 import Mask

# The states of a file of which only the existence mattered. Otherwise its state is its version, or NO_FILE.
PRESENT, ABSENT, NO_FILE = "present", "absent", "no file"


def state_of(path: str, run: Run) -> str:
    info = file_info(path)
    if info is None:
        return NO_FILE
    # Another machine may be the one to look at it next.
    return info.version if run.one_machine else storage.at(path).portable_version(info.version)


def are_unchanged(states: Sequence[tuple[str, str]]) -> bool:
    return not states or all(storage.at(states[-1][0]).map(_is_unchanged, states))


def _is_unchanged(seen: tuple[str, str]) -> bool:
    path, state = seen
    if state in (PRESENT, ABSENT):
        return is_present(path) == (state == PRESENT)
    info = file_info(path)
    if info is None:
        return state == NO_FILE
    return state in (info.version, storage.at(path).portable_version(info.version))


def may_open(batch: Batch) -> Mask:
    """Local paths, and those below a folder that the user named. Other URLs in a manifest are never fetched."""
    paths, base = batch.rows["audio_path"], batch.unit.manifest.base
    foreign = is_url(paths)
    if foreign.any() and storage.is_remote(base):
        foreign &= ~utf8.as_mask(pc.starts_with(paths, f"{base}/"))
    return utf8.is_valid(paths) & ~foreign


def _check_existence(batch: Batch, asked: Mask) -> tuple[Batch, Mask]:
    """Of the `asked` rows, those whose audio is a local file that exists."""
    paths = batch.rows["audio_path"]
    local = np.flatnonzero(asked & utf8.is_valid(paths) & ~is_url(paths))
    names = paths.take(local).to_pylist()
    exists = np.zeros(len(paths), bool)
    exists[local] = [is_present(name) for name in names]
    return batch.having_seen(names, [PRESENT if found else ABSENT for found in exists[local]]), exists


def to_be_copied(batch: Batch, options: BuildOptions) -> Mask:
    """The rows whose blob is made from their file: segments and, with --embed-audio, all."""
    wanted = utf8.is_valid(batch.rows["offset"]) | options.embed_audio
    return wanted & ~utf8.is_valid(batch.rows["audio_bytes"]) & may_open(batch) if wanted.any() else wanted


def drop_unreadable(batch: Batch, written: Mask, options: BuildOptions) -> Batch:
    if not (options.require_audio_bytes or options.require_readable_audio):
        return batch
    unreadable = written & ~utf8.is_valid(batch.rows["audio_bytes"]) & ~to_be_copied(batch, options)
    if not options.require_audio_bytes:
        batch, exists = _check_existence(batch, unreadable)
        unreadable &= ~exists & ~is_url(batch.rows["audio_path"])
    verdicts = Verdicts(batch.rows.num_rows)
    verdicts.reject("unreadable_audio", unreadable)
    return batch.without(verdicts)


def choose_blobs(batch: Batch, written: Mask, options: BuildOptions) -> tuple[Batch, Mask]:
    """The rows whose embedded audio becomes a blob: those that have no local file to stand in for it."""
    embedded = written & utf8.is_valid(batch.rows["audio_bytes"])
    if options.require_audio_bytes or options.embed_audio or not embedded.any():
        return batch, embedded
    batch, exists = _check_existence(batch, embedded)
    return batch, embedded & ~exists
