"""Which split a row belongs to."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordcache import utf8
from recordcache.batch import Batch
from recordcache.cache.layout import SPLITS
from recordcache.options import BuildOptions
from recordcache.rules import audio_files
from recordcache.utf8 import Floats

_SPLIT_NAMES = pa.array(SPLITS, utf8.TEXT)
_KNOWN_PER_SPEAKER = 4  # With more than this, searching them costs more than it saves.


def scores(keys: pa.Array, seed: int) -> Floats:
    """Each key's place between 0 and 1."""
    salted = utf8.join(f"{seed}:", keys).cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    sha256 = hashlib.sha256
    digests = b"".join([sha256(key).digest() for key in salted])
    return np.frombuffer(digests, ">u8")[::4].astype(np.float64) / 2.0**64


_known_speakers: dict[int, tuple[pa.Array, Floats]] = {}  # by seed, with their scores


def _speaker_scores(speakers: pa.Array, seed: int) -> Floats:
    """The same speakers turn up in batch after batch, and finding one is quicker than hashing it."""
    known, known_scores = _known_speakers.get(seed) or (speakers[:0], np.empty(0))
    if len(known) > _KNOWN_PER_SPEAKER * len(speakers):
        known, known_scores = speakers[:0], np.empty(0)
    places = pc.index_in(speakers, known).fill_null(-1).to_numpy(zero_copy_only=False, writable=True)
    if len(new := np.flatnonzero(places < 0)):
        places[new] = len(known) + np.arange(len(new))
        known = pa.concat_arrays([known, speakers.take(new)])
        known_scores = np.concatenate([known_scores, scores(speakers.take(new), seed)])
        _known_speakers[seed] = known, known_scores
    result: Floats = known_scores[places]
    return result


def _row_scores(rows: pa.RecordBatch, seed: int) -> Floats:
    speakers = rows["speaker_id"]
    has_speaker = utf8.is_valid(speakers)
    result = np.empty(rows.num_rows)
    result[has_speaker] = _speaker_scores(speakers.dictionary, seed)[speakers.indices.drop_null().to_numpy()]
    if speakers.null_count:
        result[~has_speaker] = scores(rows["utterance_id"].filter(~has_speaker), seed)
    return result


def assign_splits(batch: Batch, options: BuildOptions) -> Batch:
    """Adds the `split` column, then drops the rows of written splits whose audio is not as required."""
    if options.validation_dataset_sources:
        codes = np.full(batch.rows.num_rows, SPLITS.index(batch.unit.manifest.splits[0]), np.int8)
    else:
        train_end = max(0.0, 1.0 - options.val_fraction - options.test_fraction)
        bounds = [train_end, train_end + options.val_fraction]
        codes = np.searchsorted(bounds, _row_scores(batch.rows, options.seed), side="right").astype(np.int8)
    batch = batch.with_columns(split=pa.DictionaryArray.from_arrays(codes, _SPLIT_NAMES))
    written = np.isin(codes, [SPLITS.index(split) for split in batch.unit.splits])
    return audio_files.drop_unreadable(batch, written, options)
