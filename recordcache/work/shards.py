"""Writes a batch as a shard: JSONL.zst and sidecars for each split, the dropped rows, and a receipt."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordcache import compression, json_lines, seekable, storage, utf8
from recordcache.batch import Batch, to_ipc
from recordcache.cache import layout
from recordcache.checksums import Checksum
from recordcache.errors import UsageError
from recordcache.options import BuildOptions
from recordcache.rules.paths import is_url, move_paths
from recordcache.rules.tokens import token_lengths
from recordcache.storage import Bytes
from recordcache.utf8 import Floats, Integers
from recordcache.work import receipts
from recordcache.work.receipts import Receipt, Written
from recordcache.work.shard_audio import store_audio

_SHARD_LEVEL = -7  # Shards are read once, so speed matters more than size.
_LARGEST_COUNT = 2**63 - 1


def write_shard(batch: Batch, options: BuildOptions) -> Receipt:
    batch = _in_input_order(batch)
    folder = receipts.unit_folder(batch.unit, options)
    batch = move_paths(store_audio(batch, folder, options), options.moved_folders)
    contents: dict[str, Bytes] = {}
    splits = dict.fromkeys(batch.unit.splits, Written())
    for split, lines, sidecars in _records(batch, options):
        contents |= split_contents(lines, sidecars, split, options)
        splits[split] = describe(sidecars)
    for kind, table in ((receipts.DROPPED, batch.dropped.sort_by("position")), (receipts.SEEN, batch.seen)):
        if table.num_rows:
            contents[kind] = memoryview(to_ipc(table))
    receipt = Receipt(
        folder,
        batch.number,
        batch.last,
        batch.scanned,
        batch.lines,
        batch.size,
        splits,
        drops={split: count_drops(batch.dropped, split) for split in splits},
        files={kind: Checksum.of(content) for kind, content in contents.items()},
        rows_before=batch.unit.rows_before if batch.numbered else None,
    )
    write_files(receipt, contents)
    if not batch.fault:
        receipts.write_receipt(receipt)
    return receipt


def split_contents(lines: pa.Array, sidecars: pa.Table, split: str, options: BuildOptions) -> dict[str, Bytes]:
    """A shard's files for one split, by kind."""
    data, offsets = utf8.unpack(lines)
    contents: dict[str, Bytes] = {receipts.sidecars_kind(split): memoryview(to_ipc(sidecars))}
    if options.compressed:
        frames, sizes = seekable.compress_lines(data.data, offsets)
        return contents | {receipts.records_kind(split): frames, receipts.frames_kind(split): sizes}
    return contents | {receipts.records_kind(split): compression.compress(data.data, _SHARD_LEVEL)}


def write_files(receipt: Receipt, contents: dict[str, Bytes]) -> None:
    # Checksums make syncing needless: a shard that a power cut damages is made again.
    for kind, content in contents.items():
        storage.at(receipt.folder).write(receipt.path(kind), content, durable=False)


def describe(sidecars: pa.Table) -> Written:
    samples = sidecars["num_samples"].to_numpy()
    total_samples = (int((samples >> 32).sum()) << 32) + int((samples & 0xFFFFFFFF).sum())  # cannot overflow
    size = int(sidecars["line_bytes"].to_numpy().sum())
    with_blob, remote = sidecars.num_rows - sidecars["blob"].null_count, int(sidecars["remote"].to_numpy().sum())
    return Written(sidecars.num_rows, size, total_samples, with_blob, remote)


def counted_in(dropped: pa.Table, split: str) -> pa.ChunkedArray:
    """A row dropped after it was given to another split counts as `skipped_split` here."""
    return pc.equal(dropped["split"], split).fill_null(True)


def count_drops(dropped: pa.Table, split: str) -> dict[str, int]:
    counts = dropped["reason"].filter(counted_in(dropped, split)).value_counts().to_pylist()
    return {each["values"]: each["counts"] for each in counts}


def _in_input_order(batch: Batch) -> Batch:
    """Also holds a user's own steps to the rule that no row goes missing without a reason."""
    if "split" not in batch.rows.schema.names:
        raise UsageError("WriteShards needs rows that have a split; put AssignSplits before it")
    for name in ("transcript", "duration", "utterance_id", "split"):
        if batch.rows[name].null_count:
            raise UsageError(
                f"WriteShards met a row with no {name}; put FilterRecords after any step that can cause that"
            )
    if unknown := set(batch.rows["split"].dictionary.to_pylist()) - set(layout.SPLITS):
        raise UsageError(f"a row's split must be one of {', '.join(layout.SPLITS)}, not {unknown.pop()!r}")
    positions = batch.rows["position"].to_numpy()
    everything = np.concatenate([positions, batch.dropped["position"].to_numpy()])
    if len(everything) != batch.scanned or (np.bincount(everything, minlength=batch.scanned) != 1).any():
        raise UsageError(
            f"a step added or removed rows of {batch.unit.manifest.path} without counting them;"
            " drop rows with KeepRows or Batch.keep"
        )
    if (np.diff(positions) > 0).all():
        return batch
    ordered = batch.rows.sort_by("position")
    return batch.with_columns(**{name: ordered[name] for name in ordered.schema.names})


def _records(batch: Batch, options: BuildOptions) -> Iterator[tuple[str, pa.Array, pa.Table]]:
    """For each split that has records, their JSON Lines and the values that their sidecars are made from."""
    members = {split: np.flatnonzero(batch.in_split(split)) for split in batch.unit.splits}
    chosen = np.concatenate(list(members.values()))
    lines, sidecars = _lines(batch.rows, chosen), _sidecars(batch.rows, chosen, options)
    sidecars = sidecars.append_column("line_bytes", pa.array(np.diff(utf8.unpack(lines)[1]).astype(np.uint32)))
    start = 0
    for split, rows in members.items():
        if len(rows):
            yield split, lines.slice(start, len(rows)), sidecars.slice(start, len(rows))
        start += len(rows)


def _lines(rows: pa.RecordBatch, chosen: Integers) -> pa.Array:
    speakers, blob_paths = rows["speaker_id"], rows["blob"]
    if blob_paths.null_count < len(blob_paths):
        folders = pa.array(map(layout.blob_folder, rows["split"].dictionary.to_pylist()), utf8.TEXT)
        blob_paths = utf8.join(folders.take(rows["split"].indices), "/", blob_paths)
    columns = {
        "audio_blob_path": blob_paths,
        "audio_path": rows["audio_path"],
        "has_speaker_id": {0: "true", len(speakers): "false"}.get(speakers.null_count) or speakers.is_valid(),
        "speaker_id": speakers,
        "transcript": rows["transcript"],
        "utterance_id": rows["utterance_id"],
    }
    return json_lines.encode(columns, chosen)


def _sidecars(rows: pa.RecordBatch, chosen: Integers, options: BuildOptions) -> pa.Table:
    sidecars = {
        "position": rows["position"].take(chosen).cast(pa.uint32()),
        "num_samples": sample_counts(rows["duration"].to_numpy()[chosen]),
        "transcript_lengths": utf8.lengths(rows["transcript"])[chosen].astype(np.uint32),
        "remote": (is_url(rows["audio_path"]) & ~utf8.is_valid(rows["blob"]))[chosen],
        "blob": rows["blob"].take(chosen),
        "blob_bytes": rows["blob_bytes"].take(chosen),
    }
    if options.tokenizer_model:
        sidecars["token_lengths"] = token_lengths(rows["transcript"].take(chosen), options)
    if options.unique_ids:
        sidecars |= id_keys(rows["utterance_id"].take(chosen))
    return pa.table(sidecars)


def id_keys(ids: pa.Array) -> dict[str, NDArray[Any]]:
    """Each id's hash. An id that already ends like a renamed repeat also says which name it has taken."""
    stem_hashes = np.zeros(len(ids), np.uint64)
    numbers = np.zeros(len(ids), np.uint32)
    rows = np.flatnonzero(utf8.as_mask(pc.match_substring(ids, "#repeat-")))
    parts = pc.extract_regex(ids.take(rows), r"(?s)^(?P<stem>.*)#repeat-(?P<number>[1-9][0-9]{0,8})$")
    rows = rows[utf8.is_valid(parts)]
    stem_hashes[rows] = utf8.hashes(parts.drop_null().field("stem"))
    numbers[rows] = parts.drop_null().field("number").cast(pa.uint32()).to_numpy()
    return {"id_hash": utf8.hashes(ids), "stem_hash": stem_hashes, "taken_number": numbers}


def sample_counts(seconds: Floats) -> NDArray[np.uint64]:
    with np.errstate(over="ignore"):
        rounded = np.rint(seconds * layout.SAMPLE_RATE)
    counts: NDArray[np.uint64] = np.minimum(rounded.clip(1, 2.0**63).astype(np.uint64), _LARGEST_COUNT)
    return counts
