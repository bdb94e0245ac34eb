"""Streams shards into the staged files of the cache."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordcache import compression, json_lines, offsets, storage, utf8
from recordcache.cache import blobs, layout
from recordcache.checksums import Checksum, ChecksumSink
from recordcache.options import BuildOptions
from recordcache.publishing import journal
from recordcache.seekable import SeekableWriter
from recordcache.work import receipts, runs
from recordcache.work.combine import Piece
from recordcache.work.last_build import AUDIO_STATES, audio_state_lines
from recordcache.work.ordering import Part, parts_path, read_parts
from recordcache.work.shard_audio import blob_home
from recordcache.work.shards import counted_in

_WINDOW_SAMPLES, _HOP_SAMPLES = 400, 160
_LISTS_LEVEL = 1
_BLOBS_AT_ONCE = 64


def write_piece(piece: Piece, options: BuildOptions) -> dict[str, Checksum]:
    """The checksums of what was written, by file. A second attempt writes the same bytes to the same places."""
    staged = journal.staging_folder(options.cache_dir, piece.run.id)
    if piece.subject == layout.REJECTS:
        lines = (_reject_lines(part) for part in _parts(piece) if receipts.DROPPED in part.receipt.files)
        return {layout.REJECTS: _write_compressed(f"{staged}/{layout.REJECTS}", lines)}
    if piece.subject == AUDIO_STATES:
        _write_compressed(
            f"{staged}/{AUDIO_STATES}", (lines for part in _parts(piece) for lines in audio_state_lines(part))
        )
        return {}
    return _write_split(piece, piece.subject, staged, options)


def _write_split(piece: Piece, split: str, staged: str, options: BuildOptions) -> dict[str, Checksum]:
    records = layout.records_name(split, options.compressed)
    starts = {records: piece.first_byte}
    for sidecar in layout.SIDECAR_TYPES:
        starts[layout.sidecar_name(records, sidecar)] = piece.first_record * layout.item_size(sidecar)
    with contextlib.ExitStack() as stack:
        sinks = {}
        for name, start in starts.items():
            path = f"{staged}/{name}"
            opened = storage.LOCAL.write_at(path, start) if piece.in_place else storage.at(path).create(path)
            sinks[name] = ChecksumSink(stack.enter_context(opened))
        position, frames = piece.first_byte, SeekableWriter(sinks[records]) if options.compressed else None
        for part in _parts(piece):
            take = part.takes.get(split)
            if take is None or not take.written.records:
                continue
            shard = part.receipt.read(receipts.records_kind(split))
            if frames:
                frames.add(shard, part.receipt.read(receipts.frames_kind(split)), take.written.size)
            else:
                sinks[records].write(memoryview(compression.decompress_frame(shard))[: take.written.size])
            table = part.receipt.table(receipts.sidecars_kind(split))[: take.written.records]
            for sidecar, values in _sidecars(table, position).items():
                sinks[layout.sidecar_name(records, sidecar)].write(values.astype(layout.SIDECAR_TYPES[sidecar]).data)
            position += take.written.size
            if take.written.blobs and split in options.sample_limits:
                _copy_kept_blobs(part, split, options)
        if frames:
            frames.finish()
    return {name: sink.checksum for name, sink in sinks.items()}


def _parts(piece: Piece) -> Iterator[Part]:
    for part in read_parts(parts_path(piece.run), *piece.parts):
        runs.check_alive(piece.run)
        yield part


def _sidecars(table: pa.Table, first_byte: int) -> dict[str, NDArray[Any]]:
    samples = table["num_samples"].to_numpy()
    return {
        "offsets": offsets.starts(table["line_bytes"].to_numpy(), first_byte),
        "estimated_frames": np.maximum(samples, _WINDOW_SAMPLES) // _HOP_SAMPLES + 1,
        "num_samples": samples,
        "sample_rates": np.full(len(samples), layout.SAMPLE_RATE),
        "transcript_lengths": table["transcript_lengths"].to_numpy(),
        "token_lengths": table["token_lengths"].to_numpy() if "token_lengths" in table.column_names else 0 * samples,
    }


def _copy_kept_blobs(part: Part, split: str, options: BuildOptions) -> None:
    home = blob_home(part.receipt.folder, split, options)
    names = part.receipt.blobs(split, part.takes[split].written.records)["blob"].to_pylist()
    for first in range(0, len(names), _BLOBS_AT_ONCE):
        contents = {name: storage.at(home).read(f"{home}/{name}") for name in names[first : first + _BLOBS_AT_ONCE]}
        blobs.store_blobs(f"{options.cache_dir}/{layout.blob_folder(split)}", contents)


def _write_compressed(path: str, chunks: Iterable[memoryview]) -> Checksum:
    with storage.at(path).create(path) as file:
        sink = ChecksumSink(file)
        frames = compression.FrameWriter(sink, _LISTS_LEVEL)
        for chunk in chunks:
            frames.write(chunk)
        frames.finish()
    return sink.checksum


def _reject_lines(part: Part) -> memoryview:
    dropped = part.receipt.table(receipts.DROPPED)
    counted = np.zeros(dropped.num_rows, bool)
    for split, take in part.takes.items():
        counted |= pc.and_(counted_in(dropped, split), pc.less(dropped["position"], take.scanned)).to_numpy()
    rows = dropped.filter(counted)
    columns = {name: rows[name].combine_chunks() for name in rows.column_names}
    lines = json_lines.encode(
        {
            "manifest": json.dumps(part.manifest, ensure_ascii=False),
            "row": pc.add(columns["row"], part.lines_before),
            **{name: columns[name] for name in ("reason", "value", "limit", "transcript", "audio_path", "split")},
            "source": str(part.source),
        }
    )
    return utf8.unpack(lines)[0].data
