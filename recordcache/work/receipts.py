"""A receipt says what one batch became. Totals, resuming and progress all rest on receipts."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from recordcache import storage
from recordcache.batch import from_ipc
from recordcache.checksums import Checksum, fingerprint, read_sealed, seal
from recordcache.declare import Affects
from recordcache.errors import CacheError
from recordcache.options import BuildOptions
from recordcache.rules import RULES_VERSION
from recordcache.rules.tokens import model_digest
from recordcache.units import Unit
from recordcache.work.runs import run_path

DROPPED, SEEN = "dropped.arrow", "seen.arrow"


def records_kind(split: str) -> str:
    return f"{split}.jsonl.zst"


def frames_kind(split: str) -> str:
    return f"{split}.frames"


def sidecars_kind(split: str) -> str:
    return f"{split}.sidecars.arrow"


@dataclass(frozen=True)
class Written:
    """A shard's part of one split."""

    records: int = 0
    size: int = 0  # of its JSON Lines, uncompressed
    num_samples: int = 0
    blobs: int = 0
    remote_paths: int = 0  # records whose only audio is a URL


@dataclass(frozen=True)
class Receipt:
    folder: str
    number: int
    last: bool
    scanned: int
    lines: int
    size: int  # its share of the manifest's bytes
    splits: dict[str, Written]
    drops: dict[str, dict[str, int]]  # for each split, its rows by reason
    files: dict[str, Checksum]  # by kind
    rows_before: int | None  # set if ids depend on it

    def path(self, kind: str) -> str:
        return shard_path(self.folder, self.number, kind, self.files[kind])

    def read(self, kind: str) -> bytes:
        path = self.path(kind)
        try:
            data = storage.at(path).read(path)
        except FileNotFoundError:
            data = None
        if data is None or Checksum.of(data) != self.files[kind]:
            raise CacheError(f"the shard {path} is missing or damaged; run the build again, which redoes it")
        return data

    def table(self, kind: str) -> pa.Table:
        return from_ipc(self.read(kind))

    def blobs(self, split: str, records: int | None = None) -> pa.Table:
        """The names and sizes of the blobs of the split's first `records`."""
        return self.table(sidecars_kind(split))[:records].select(["blob", "blob_bytes"]).drop_null()

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Receipt":
        splits = {split: Written(**written) for split, written in document["splits"].items()}
        files = {kind: Checksum(**checksum) for kind, checksum in document["files"].items()}
        return cls(**{**document, "splits": splits, "files": files})


@dataclass(frozen=True)
class Shard:
    """What `WriteShards` gives for each batch."""

    unit: Unit
    receipt: Receipt
    fault: str | None = None
    reused: bool = False


def shard_path(folder: str, number: int, kind: str, checksum: Checksum) -> str:
    # With the checksum in the name, two attempts that differ cannot overwrite each other's files.
    return f"{folder}/{number:05d}-{checksum.crc32:08x}.{kind}"


def receipt_path(folder: str, number: int) -> str:
    return f"{folder}/{number:05d}.receipt.json"


def shards_folder(work_dir: str) -> str:
    return f"{work_dir}/shards"


def unit_folder(unit: Unit, options: BuildOptions) -> str:
    """Named after all that decides the unit's shards and is known before it is read."""
    decided_by = fingerprint(
        RULES_VERSION,
        unit.run.version,
        options.affecting(Affects.SHARDS),
        model_digest(options),
        options.unit_bytes,
        bool(options.validation_dataset_sources),
        [split in options.sample_limits for split in unit.splits],
        (unit.manifest, unit.span, unit.splits),
    )
    return (
        f"{run_path(unit.run, 'shards') if unit.run.version is None else shards_folder(unit.run.work_dir)}/{decided_by}"
    )


def write_receipt(receipt: Receipt) -> None:
    path = receipt_path(receipt.folder, receipt.number)
    storage.at(path).write(path, seal(receipt.to_json()), durable=False)


def read_receipts(folder: str) -> list[Receipt] | None:
    """All of a unit's receipts, or None if one is missing or damaged."""
    receipts: list[Receipt] = []
    while not receipts or not receipts[-1].last:
        document = read_sealed(receipt_path(folder, len(receipts)))
        if document is None:
            return None
        receipts.append(Receipt.from_json({**document, "folder": folder}))  # The cache may have been moved.
    return receipts
