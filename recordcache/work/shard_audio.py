"""Stores the blobs of a batch: its embedded audio, its segments, and the files that it is to embed."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordcache import audio, utf8
from recordcache.batch import Batch, Verdicts
from recordcache.cache import blobs, layout
from recordcache.options import BuildOptions
from recordcache.rules import audio_files
from recordcache.storage import Bytes
from recordcache.utf8 import TEXT, Integers, Mask
from recordcache.work import runs

_BYTES_AT_ONCE = 32 << 20


def blob_home(unit_folder: str, split: str, options: BuildOptions) -> str:
    """Under a sample limit it is not yet known which blobs are kept, so they wait beside their shard."""
    return f"{unit_folder if split in options.sample_limits else options.cache_dir}/{layout.blob_folder(split)}"


def store_audio(batch: Batch, unit_folder: str, options: BuildOptions) -> Batch:
    """Adds the columns `blob` and `blob_bytes`, and drops the rows whose file could not be copied."""
    count, members = batch.rows.num_rows, {split: batch.in_split(split) for split in batch.unit.splits}
    written: Mask = np.logical_or.reduce(list(members.values()))
    batch, embedded = audio_files.choose_blobs(batch, written, options)
    copied = written & audio_files.to_be_copied(batch, options)
    if not (embedded | copied).any():
        return batch.with_columns(blob=pa.nulls(count), blob_bytes=pa.nulls(count))
    names: list[str | None] = [None] * count
    sizes, states = np.zeros(count, np.int64), dict[str, str]()
    for split, member in members.items():
        waiting: dict[str, Bytes] = {}
        waiting_bytes = 0
        from_files = _from_files(batch, np.flatnonzero(member & copied), states.__setitem__)
        for row, content in itertools.chain(_embedded(batch, np.flatnonzero(member & embedded)), from_files):
            names[row] = name = blobs.blob_name(content)
            waiting[name], sizes[row] = content, len(content)
            waiting_bytes += len(content)
            if waiting_bytes >= _BYTES_AT_ONCE:
                blobs.store_blobs(blob_home(unit_folder, split, options), waiting)
                waiting, waiting_bytes = {}, 0
        blobs.store_blobs(blob_home(unit_folder, split, options), waiting)
    verdicts = Verdicts(count)
    verdicts.reject("unreadable_audio", copied & (sizes == 0))
    batch = batch.having_seen(list(states), list(states.values()))
    batch = batch.with_columns(blob=pa.array(names, TEXT), blob_bytes=sizes).without(verdicts)
    # With its file's path, a segment could be paired with the whole recording.
    return batch.with_columns(audio_path=pc.if_else(batch.rows["offset"].is_valid(), None, batch.rows["audio_path"]))


def _embedded(batch: Batch, rows: Integers) -> Iterator[tuple[int, Bytes]]:
    data, offsets = utf8.unpack(batch.rows["audio_bytes"])
    return ((row, data[offsets[row] : offsets[row + 1]].data) for row in rows.tolist())


def _from_files(batch: Batch, rows: Integers, note_state: Callable[[str, str], None]) -> Iterator[tuple[int, Bytes]]:
    """Opens each file once, however many segments it has."""
    keep_going = runs.alive_check(batch.unit.run)
    wanted = batch.rows.select(["audio_path", "offset", "duration"]).take(rows).to_pylist()
    in_order = sorted(zip(rows.tolist(), wanted, strict=True), key=lambda each: each[1]["audio_path"])
    for path, group in itertools.groupby(in_order, key=lambda each: each[1]["audio_path"]):
        state = audio_files.state_of(path, batch.unit.run)
        note_state(path, state)
        if state == audio_files.NO_FILE:
            continue
        clip = audio.AudioRef.file(path)
        with audio.Recording() as recording:
            for row, values in group:
                keep_going()
                if values["offset"] is None:
                    yield row, clip.read()
                elif flac := recording.cut(clip.segment(values["offset"], values["duration"])):
                    yield row, flac
