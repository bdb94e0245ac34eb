"""Divides the cache's files into parts that workers write side by side, and seals the staged result."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from recordcache import storage
from recordcache.cache import layout
from recordcache.cache.summary import BuildSummary
from recordcache.codec.checksums import Checksum
from recordcache.combine.drafting import draft_summary
from recordcache.combine.last_build import AUDIO_STATES
from recordcache.combine.ordering import Ordering, order_path
from recordcache.combine.settings import CacheSettings
from recordcache.errors import CacheError
from recordcache.model.units import Run
from recordcache.publishing import journal


@dataclass(frozen=True)
class Part:
    """One worker's task: some consecutive records of a split with their sidecars, or a whole file of another kind.

    Attributes:
        run: The run that stages it.
        subject: A split, or the name of such a file.
        shards: Which shards it is made from, as a byte range of the run's list of them.
        first_record: How many records the split has before it.
        first_byte: How many bytes those have.
        in_place: Whether other parts write into the same files.
        columns: For a file of extra columns, their schema.
        number: Its place among the parts.
        count: How many parts there are.
        draft: The summary without its checksums. The first part carries it to the last step.
    """

    run: Run
    subject: str
    shards: tuple[int, int | None] = (0, None)
    first_record: int = 0
    first_byte: int = 0
    in_place: bool = False
    columns: pa.Schema | None = None
    number: int = 0
    count: int = 0
    draft: BuildSummary | None = None


def plan_parts(ordering: Ordering, settings: CacheSettings) -> list[Part]:
    """Writes the run's list of shards. Gives no parts while a split needs more input."""
    run = ordering.run
    totals = ordering.totals
    split_parts = _split_parts(ordering, settings)
    if totals.unsatisfied:
        return []
    draft = draft_summary(totals, run, settings)
    parts = [Part(run, AUDIO_STATES)]
    if settings.rejects:
        parts.append(Part(run, layout.REJECTS))
    if settings.originals:
        parts.append(Part(run, layout.ORIGINALS))
    if totals.columns is not None:
        parts += [Part(run, layout.columns_name(split), columns=totals.columns) for split in settings.splits]
    parts += split_parts
    return [
        dataclasses.replace(part, number=number, count=len(parts), draft=None if number else draft)
        for number, part in enumerate(parts)
    ]


def _split_parts(ordering: Ordering, settings: CacheSettings) -> list[Part]:
    run = ordering.run
    # Object stores cannot write in place, and network filesystems may lose writes that share a page.
    in_place = run.one_machine and not storage.is_remote(settings.cache_dir) and not settings.shards.compressed
    finished = []
    growing = {split: Part(run, split, in_place=in_place) for split in settings.splits}
    position = 0
    with storage.at(run.work_dir).create(order_path(run), durable=False) as sink:
        for shard in ordering.placed_shards():
            line = shard.to_line()
            sink.write(line)
            position += len(line)
            for split in shard.taken:
                part = growing[split]
                written = ordering.totals.written[split]
                if in_place and written.size - part.first_byte >= settings.part_bytes:
                    finished.append(dataclasses.replace(part, shards=(part.shards[0], position)))
                    growing[split] = Part(run, split, (position, None), written.records, written.size, in_place)
    return [*finished, *growing.values()]


def summarise(written: Iterable[tuple[Part, dict[str, Checksum]]]) -> BuildSummary:
    """Adds up the parts' checksums into the summary."""
    by_number = {part.number: (part, checksums) for part, checksums in written}
    first = by_number[min(by_number)][0]
    if len(by_number) != first.count or first.draft is None:
        raise CacheError(f"only {len(by_number)} of the cache's {first.count} parts were written; run the build again")
    files: dict[str, Checksum] = {}
    for _, (_, checksums) in sorted(by_number.items()):
        for name, checksum in checksums.items():
            files[name] = files.get(name, Checksum()) + checksum
    return dataclasses.replace(first.draft, files=dict(sorted(files.items())))


def finish_staging(run: Run, summary: BuildSummary, cache_dir: str) -> None:
    """Syncs all that the new cache consists of, and stages its summary last."""
    files = storage.at(cache_dir)
    staged = journal.staging_folder(cache_dir, run.id)
    for name, checksum in summary.files.items():
        info = files.stat(f"{staged}/{name}")
        if info is None or info.size != checksum.size:
            raise CacheError(f"{staged}/{name} was removed or changed by another process; run one build at a time")
        files.sync(f"{staged}/{name}")
    for folder in (f"{cache_dir}/{layout.blob_folder(split)}" for split in summary.splits):
        if files.is_folder(folder):
            files.sync(folder)
    files.write(f"{staged}/{layout.SUMMARY}", summary.to_bytes())
