"""Finds utterance ids that repeat, by their hashes, and gives each repeat a suffix."""

import dataclasses
import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordcache.codec import compression
from recordcache.codec.checksums import Checksum
from recordcache.columnar import utf8
from recordcache.shards import receipts
from recordcache.shards.receipts import Shard
from recordcache.shards.writing import describe, split_contents, write_files
from recordcache.storage import Bytes

_BUCKETS = 64
_RECORD = np.dtype([("hash", "<u8"), ("shard", "<i8"), ("position", "<u4")])
_TAKEN = (
    -1
)  # In place of a shard: the id with this hash may not get the number in `position`, as a record has that name.
_REPEAT = np.dtype([("position", "<u4"), ("occurrence", "<u4")])
_LINE_END = len(b'"}\n')  # The id is a record's last value.


def shard_key(shard: Shard) -> int:
    """Keys are in input order."""
    return shard.unit.index << 28 | shard.receipt.number


def _grouped(values: NDArray[Any], keys: NDArray[Any]) -> Iterator[tuple[int, bytes]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), (part.tobytes() for part in np.split(values[order], starts[1:])), strict=False)


def hashes_by_bucket(shard: Shard) -> Iterator[tuple[int, bytes]]:
    for split in (split for split, written in shard.receipt.splits.items() if written.records):
        sidecars = shard.receipt.table(receipts.sidecars_kind(split))
        records = np.empty(sidecars.num_rows, _RECORD)
        records["hash"] = sidecars["id_hash"].to_numpy()
        records["position"] = sidecars["position"].to_numpy()
        records["shard"] = shard_key(shard)
        numbers = sidecars["taken_number"].to_numpy()
        taken = np.empty(np.count_nonzero(numbers), _RECORD)
        taken["hash"] = sidecars["stem_hash"].to_numpy()[numbers > 0]
        taken["shard"] = _TAKEN
        taken["position"] = numbers[numbers > 0]
        records = np.concatenate([records, taken])
        yield from _grouped(records, records["hash"] % _BUCKETS)


def repeats_by_shard(bucket: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Two ids with one hash cost a needless suffix, and no more."""
    records = np.frombuffer(b"".join(set(bucket)), _RECORD)  # A shard that a runner repeats counts once.
    records = records[np.lexsort([records[name] for name in ("position", "shard", "hash")])]
    taken = np.unique(records[(records["shard"] == _TAKEN) & (records["position"] > 1)])
    records = records[records["shard"] != _TAKEN]
    occurrences = np.arange(len(records)) - np.searchsorted(records["hash"], records["hash"]) + 1
    _skip_taken(occurrences, records["hash"], taken)
    later = occurrences > 1
    repeats = np.empty(later.sum(), _REPEAT)
    repeats["position"] = records["position"][later]
    repeats["occurrence"] = occurrences[later]
    return _grouped(repeats, records["shard"][later])


def _skip_taken(occurrences: NDArray[np.int64], hashes: NDArray[np.uint64], taken: NDArray[Any]) -> None:
    """Raises each repeat's number past those that are taken. All three are sorted by hash, then by number."""
    stems, firsts = np.unique(taken["hash"], return_index=True)
    for stem, numbers in zip(stems, np.split(taken["position"].astype(np.int64), firsts[1:]), strict=False):
        own = occurrences[np.searchsorted(hashes, stem) : np.searchsorted(hashes, stem, "right")]
        free_below = numbers - 1 - np.arange(len(numbers))
        own += np.searchsorted(free_below, own)


def with_suffixes(shard: Shard, found: Iterable[bytes], *, compressed: bool) -> Shard:
    """Writes changed files beside the shard's own, which stay as they are for later builds."""
    repeats = np.unique(np.frombuffer(b"".join(found), _REPEAT))
    receipt = shard.receipt
    contents = dict[str, Bytes]()
    splits = dict(shard.receipt.splits)
    for split in (split for split, written in receipt.splits.items() if written.records and len(repeats)):
        sidecars = receipt.table(receipts.sidecars_kind(split))
        _, rows, chosen = np.intersect1d(sidecars["position"].to_numpy(), repeats["position"], return_indices=True)
        if len(rows):
            kind = receipts.records_kind(split)
            data = b"".join(compression.decompress(io.BytesIO(receipt.read(kind)), receipt.path(kind)))
            offsets = np.append(0, sidecars["line_bytes"].to_numpy().cumsum(dtype=np.int64))
            suffixes = utf8.join("#repeat-", pa.array(repeats["occurrence"][chosen]).cast(utf8.TEXT))
            ends = offsets[rows + 1] - _LINE_END
            lines = utf8.splice(utf8.pack(np.frombuffer(data, np.uint8), offsets), ends, ends, suffixes)
            sizes = pa.array(np.diff(utf8.unpack(lines)[1]).astype(np.uint32))
            sidecars = sidecars.drop_columns("line_bytes").append_column("line_bytes", sizes)
            contents |= split_contents(lines, sidecars, split, compressed=compressed)
            splits[split] = describe(sidecars)
    files = receipt.files | {kind: Checksum.of(content) for kind, content in contents.items()}
    receipt = dataclasses.replace(receipt, splits=splits, files=files)
    write_files(receipt, contents)
    return dataclasses.replace(shard, receipt=receipt)
