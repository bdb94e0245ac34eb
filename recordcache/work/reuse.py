"""Decides whether earlier work is still what a fresh build would give."""

import dataclasses
from collections.abc import Iterator

from recordcache import storage
from recordcache.cache import blobs, layout
from recordcache.cache.summary import BuildSummary, read_summary
from recordcache.checksums import Checksum, fingerprint, read_sealed, seal
from recordcache.declare import Affects
from recordcache.errors import CacheError
from recordcache.manifests.sources import Listing
from recordcache.options import BuildOptions
from recordcache.rules import RULES_VERSION, audio_files
from recordcache.units import Run, Unit
from recordcache.work import ordering, receipts
from recordcache.work.receipts import Receipt
from recordcache.work.shards import blob_home


def is_finished(unit: Unit, options: BuildOptions) -> bool:
    """Whether the unit's shards are all there, undamaged, and made from the audio files as they are now."""
    if unit.run.version is None or unit.fault:
        return False
    found = receipts.read_receipts(receipts.unit_folder(unit, options))
    try:
        return found is not None and all(_holds(receipt, unit, options) for receipt in found)
    except CacheError:
        return False


def _holds(receipt: Receipt, unit: Unit, options: BuildOptions) -> bool:
    if receipt.rows_before not in (None, unit.rows_before):
        return False
    for kind in receipt.files:
        receipt.read(kind)
    written = storage.at(receipt.folder).stat(receipts.receipt_path(receipt.folder, receipt.number))
    return (
        written is not None
        and _audio_is_unchanged(receipt)
        and all(
            blobs.are_intact(
                blob_home(receipt.folder, split, options), blobs_of(receipt, split, each.records), written.modified_ns
            )
            for split, each in receipt.splits.items()
        )
    )


def _audio_is_unchanged(receipt: Receipt) -> bool:
    if receipts.SEEN not in receipt.files:
        return True
    seen = receipt.table(receipts.SEEN)
    return all(map(audio_files.is_unchanged, seen["path"].to_pylist(), seen["state"].to_pylist()))


def blobs_of(receipt: Receipt, split: str, records: int) -> Iterator[tuple[str, int]]:
    """The names and sizes of the blobs of a shard's first `records`."""
    if receipt.splits[split].blobs:
        sidecars = receipt.table(receipts.sidecars_kind(split))[:records].select(["blob", "blob_bytes"]).drop_null()
        yield from zip(sidecars["blob"].to_pylist(), sidecars["blob_bytes"].to_pylist(), strict=True)


def inputs_fingerprint(options: BuildOptions, listing: Listing, version: str | None) -> str:
    manifests = [(manifest, manifest.source, manifest.fault) for manifest in listing.manifests]
    return fingerprint(RULES_VERSION, version, options.affecting(Affects.OUTPUT), listing.sources, manifests)


def _state_path(work_dir: str) -> str:
    return f"{work_dir}/last-build.json"


def _parts_path(work_dir: str) -> str:
    return f"{work_dir}/last-build.parts.jsonl"


def remember_build(run: Run, inputs: str, summary: BuildSummary) -> None:
    """Notes what the staged cache was made from. Called before it is published, so that a stop in between loses nothing."""
    files, parts = storage.at(run.work_dir), _parts_path(run.work_dir)
    files.move(ordering.parts_path(run), parts)
    state = {"inputs": inputs, "summary": fingerprint(summary.to_bytes()), "parts": repr(Checksum.of_file(parts))}
    files.write(_state_path(run.work_dir), seal({**state, "versions": {}}), durable=False)


def remember_published(run: Run, cache_dir: str, summary: BuildSummary) -> None:
    """Adds the published files' versions, which spare the next run their checksums."""
    if state := read_sealed(_state_path(run.work_dir)):
        infos = {name: storage.at(cache_dir).stat(f"{cache_dir}/{name}") for name in summary.files}
        state["versions"] = {name: info.version for name, info in infos.items() if info}
        storage.at(run.work_dir).write(_state_path(run.work_dir), seal(state), durable=False)


def current_summary(cache_dir: str, work_dir: str, inputs: str) -> BuildSummary | None:
    """The published summary, if building again would give the same cache."""
    files = storage.at(work_dir)
    state, remembered = read_sealed(_state_path(work_dir)), files.stat(_state_path(work_dir))
    summary = read_summary(cache_dir)
    if not (state and remembered and summary and files.exists(_parts_path(work_dir))):
        return None
    now = (inputs, fingerprint(summary.to_bytes()), repr(Checksum.of_file(_parts_path(work_dir))))
    if now != (state["inputs"], state["summary"], state["parts"]):
        return None
    if not _files_are_intact(cache_dir, summary, state["versions"]):
        return None
    try:
        for part in ordering.read_parts(_parts_path(work_dir)):
            if not _audio_is_unchanged(part.receipt):
                return None
            for split, take in part.takes.items():
                named = blobs_of(part.receipt, split, take.written.records)
                if not blobs.are_intact(f"{cache_dir}/{layout.blob_folder(split)}", named, remembered.modified_ns):
                    return None
    except CacheError:
        return None
    return dataclasses.replace(summary, up_to_date=True)


def _files_are_intact(cache_dir: str, summary: BuildSummary, versions: dict[str, str]) -> bool:
    files = storage.at(cache_dir)
    if {entry.name for entry in files.list(cache_dir)}.intersection(layout.FILES) != {*summary.files, layout.SUMMARY}:
        return False
    for name, checksum in summary.files.items():
        info = files.stat(f"{cache_dir}/{name}")
        if info is None or info.size != checksum.size:
            return False
        touched = info.version != versions.get(name) and not layout.is_rewritten_by_trainer(name)
        if touched and Checksum.of_file(f"{cache_dir}/{name}") != checksum:
            return False
    return True


def drop_unused_shards(work_dir: str) -> None:
    """Keeps the work folder from growing with every change of input or options."""
    used = {part.receipt.folder for part in ordering.read_parts(_parts_path(work_dir))}
    files, folder = storage.at(work_dir), receipts.shards_folder(work_dir)
    for entry in list(files.list(folder)):
        if f"{folder}/{entry.name}" not in used:
            files.remove_tree(f"{folder}/{entry.name}")
