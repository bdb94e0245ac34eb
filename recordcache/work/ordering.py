"""Puts shards in input order, checks that none is missing, and applies the sample limits."""

import collections
import contextlib
import dataclasses
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow.compute as pc

from recordcache import storage
from recordcache.cache.summary import Counters
from recordcache.errors import InputError, UsageError
from recordcache.options import BuildOptions
from recordcache.rules.reasons import zero_counters
from recordcache.spool import SortedSpool
from recordcache.units import Run
from recordcache.work import receipts
from recordcache.work.receipts import Receipt, Shard, Written
from recordcache.work.runs import run_path
from recordcache.work.shards import count_drops, describe

_MOST_NOTES = 20
LOST_BATCH = "a step between ReadManifests and CombineShards must pass on every batch, empty ones too"


@dataclass(frozen=True)
class Take:
    """How much of a shard a split takes: all of it, unless a sample limit falls inside."""

    written: Written
    scanned: int


@dataclass(frozen=True)
class Part:
    """A shard in its place in the cache."""

    receipt: Receipt
    takes: dict[str, Take]
    manifest: str
    source: int
    lines_before: int  # in the manifest

    def to_line(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode() + b"\n"

    @classmethod
    def from_line(cls, line: bytes) -> "Part":
        document = json.loads(line)
        takes = {split: Take(Written(**take["written"]), take["scanned"]) for split, take in document["takes"].items()}
        return cls(**{**document, "receipt": Receipt.from_json(document["receipt"]), "takes": takes})


def parts_path(run: Run) -> str:
    return run_path(run, "parts.jsonl")


def read_parts(path: str, start: int = 0, stop: int | None = None) -> Iterator[Part]:
    with storage.at(path).open(path) as stream:
        stream.seek(start)
        while (stop is None or start < stop) and (line := stream.readline()):
            start += len(line)
            yield Part.from_line(line)


@dataclass
class Totals:
    """Grows with the number of sources, not of shards."""

    written: dict[str, Written]
    counters: dict[tuple[int, str], Counters] = field(default_factory=lambda: collections.defaultdict(zero_counters))
    notes: list[str] = field(default_factory=list)
    more_notes: int = 0
    reused_units: int = 0
    unsatisfied: list[str] = field(default_factory=list)  # splits that need units beyond this run's reach

    def add(self, shard: Shard, split: str, take: Take, drops: dict[str, int]) -> None:
        before, counters = dataclasses.astuple(self.written[split]), self.counters[shard.unit.manifest.source, split]
        self.written[split] = Written(*map(sum, zip(before, dataclasses.astuple(take.written), strict=True)))
        counters["scanned"] += take.scanned
        counters["selected"] += take.written.records
        counters["skipped_split"] += take.scanned - take.written.records - sum(drops.values())
        for reason, count in drops.items():
            counters[f"skipped_{reason}"] = counters.get(f"skipped_{reason}", 0) + count

    def add_unit(self, shard: Shard) -> None:
        self.reused_units += shard.reused
        room = _MOST_NOTES - len(self.notes)
        self.notes += shard.unit.notes[:room]
        self.more_notes += len(shard.unit.notes[room:])


class Ordering:
    """Takes shards in any order, with repeats, and gives the parts of the cache. They wait on disk meanwhile."""

    def __init__(self, shards: Iterable[Shard], options: BuildOptions) -> None:
        self._options = options
        self._spool = SortedSpool[Shard]()
        self.totals = Totals(dict.fromkeys(options.splits, Written()))
        run = None
        for shard in shards:
            self._spool.add(shard, shard.unit.index, shard.receipt.number, shard.unit.manifest.splits[0])
            run = shard.unit.run
        self.run: Run | None = run

    def parts(self) -> Iterator[Part]:
        """Fills `totals` as it goes."""
        options = self._options
        groups = [("train",), ("validation",)] if options.validation_dataset_sources else [options.splits]
        with contextlib.closing(self._spool):
            for splits in groups:
                yield from self._walk(splits)

    def _walk(self, splits: tuple[str, ...]) -> Iterator[Part]:
        limits, reach = self._options.sample_limits, dict(self.run.reach if self.run else ())
        wanting = list(splits)
        expected, count, manifest, lines = (0, 0), 1, -1, 0
        for shard in self._spool.in_order(splits[0]):
            unit, receipt = shard.unit, shard.receipt
            self._retire_beyond_reach(wanting, reach, expected[0])
            if not wanting or (unit.index, receipt.number) != expected:
                break
            if shard.fault:
                raise InputError(shard.fault)
            if not receipt.number:
                self.totals.add_unit(shard)
            if unit.manifest.number != manifest:
                manifest, lines = unit.manifest.number, 0
            takes = {}
            for split in list(wanting):
                room = limits[split] - self.totals.written[split].records if split in limits else None
                takes[split], drops = _take(receipt, split, room)
                self.totals.add(shard, split, takes[split], drops)
                if takes[split].written.records == room:
                    wanting.remove(split)
            yield Part(receipt, takes, unit.manifest.path, unit.manifest.source, lines)
            lines, count = lines + receipt.lines, unit.count
            expected = (unit.index + 1, 0) if receipt.last else (unit.index, receipt.number + 1)
        if expected[0] < count:
            self._retire_beyond_reach(wanting, reach, expected[0])
            if wanting:
                raise UsageError(
                    f"batch {expected[1]} of unit {expected[0]} of {wanting[0]} never arrived: {LOST_BATCH}"
                )

    def _retire_beyond_reach(self, wanting: list[str], reach: dict[str, int], index: int) -> None:
        for split in [split for split in wanting if index >= reach.get(split, index + 1)]:
            wanting.remove(split)
            self.totals.unsatisfied.append(split)


def _take(receipt: Receipt, split: str, room: int | None) -> tuple[Take, dict[str, int]]:
    if room is None or receipt.splits[split].records < room:
        return Take(receipt.splits[split], receipt.scanned), receipt.drops[split]
    # The split's counters stop at its last record.
    sidecars = receipt.table(receipts.sidecars_kind(split))[:room]
    take = Take(describe(sidecars), sidecars["position"][-1].as_py() + 1)
    if receipts.DROPPED not in receipt.files:
        return take, {}
    dropped = receipt.table(receipts.DROPPED)
    return take, count_drops(dropped.filter(pc.less(dropped["position"], take.scanned)), split)
