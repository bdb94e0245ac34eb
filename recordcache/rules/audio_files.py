"""The rules that look at audio files. A batch notes what it saw, and its shard is reused only while that holds."""

import os
from collections.abc import Sequence

import numpy as np

from recordcache import storage, utf8
from recordcache.batch import Batch, Verdicts
from recordcache.options import BuildOptions
from recordcache.rules.paths import is_url
from recordcache.utf8 import Mask

# The states of a file whose content was not read. Otherwise its state is its version.
PRESENT, ABSENT = "present", "absent"


def are_unchanged(states: Sequence[tuple[str, str]]) -> bool:
    return not states or all(storage.at(states[-1][0]).map(_is_unchanged, states))


def _is_unchanged(seen: tuple[str, str]) -> bool:
    path, state = seen
    if state in (PRESENT, ABSENT):
        return os.path.exists(path) == (state == PRESENT)
    info = storage.at(path).stat(path)
    return info is not None and info.version == state


def _check_existence(batch: Batch, asked: Mask) -> tuple[Batch, Mask]:
    """Of the `asked` rows, those whose audio is a local file that exists."""
    paths = batch.rows["audio_path"]
    local = np.flatnonzero(asked & utf8.is_valid(paths) & ~is_url(paths))
    names = paths.take(local).to_pylist()
    exists = np.zeros(len(paths), bool)
    exists[local] = [os.path.exists(name) for name in names]
    return batch.having_seen(names, [PRESENT if found else ABSENT for found in exists[local]]), exists


def drop_unreadable(batch: Batch, written: Mask, options: BuildOptions) -> Batch:
    unreadable = written & ~utf8.is_valid(batch.rows["audio_bytes"])
    if not options.require_audio_bytes:
        if not options.require_readable_audio:
            return batch
        batch, exists = _check_existence(batch, unreadable)
        unreadable &= ~exists & ~is_url(batch.rows["audio_path"])
    verdicts = Verdicts(batch.rows.num_rows)
    verdicts.reject("unreadable_audio", unreadable)
    return batch.without(verdicts)


def choose_blobs(batch: Batch, written: Mask, options: BuildOptions) -> tuple[Batch, Mask]:
    """The rows whose embedded audio becomes a blob: those that have no local file to stand in for it."""
    embedded = written & utf8.is_valid(batch.rows["audio_bytes"])
    if options.require_audio_bytes or not embedded.any():
        return batch, embedded
    batch, exists = _check_existence(batch, embedded)
    return batch, embedded & ~exists
