"""Plans the cache's files as pieces that workers write, and seals the staged result."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from recordcache import storage
from recordcache.cache import layout
from recordcache.cache.summary import BuildSummary, SourceSummary, SplitSummary, as_json_values
from recordcache.checksums import Checksum
from recordcache.declare import Affects
from recordcache.errors import CacheError, InputError
from recordcache.manifests.sources import Source
from recordcache.options import BuildOptions
from recordcache.publishing import journal
from recordcache.rules import reasons
from recordcache.units import Run
from recordcache.work.last_build import AUDIO_STATES
from recordcache.work.ordering import Ordering, Totals, parts_path

_PIECE_BYTES = 32 << 20


@dataclass(frozen=True)
class Piece:
    """A stretch of one split's files, or a whole file of another kind."""

    run: Run
    subject: str  # a split, REJECTS or AUDIO_STATES
    parts: tuple[int, int | None]  # a byte range of the run's list of parts
    first_record: int = 0
    first_byte: int = 0
    in_place: bool = False  # other pieces write into the same files
    number: int = 0
    count: int = 0
    draft: BuildSummary | None = None  # The first piece carries it to the last step.


def plan_pieces(ordering: Ordering, run: Run, sources: list[Source], options: BuildOptions) -> list[Piece]:
    """Writes the run's list of parts. Gives no pieces while a split needs more input."""
    # Object stores cannot write in place, and network filesystems may lose writes that share a page.
    in_place = run.one_machine and not storage.is_remote(options.cache_dir) and not options.compressed
    pieces = [Piece(run, subject, (0, None)) for subject in [AUDIO_STATES, *[layout.REJECTS] * options.rejects]]
    open_pieces = {split: Piece(run, split, (0, None), in_place=in_place) for split in options.splits}
    position = 0
    with storage.at(run.work_dir).create(parts_path(run), durable=False) as sink:
        for part in ordering.parts():
            line = part.to_line()
            sink.write(line)
            position += len(line)
            for split in part.takes:
                piece, written = open_pieces[split], ordering.totals.written[split]
                if in_place and written.size - piece.first_byte >= min(_PIECE_BYTES, options.unit_bytes):
                    pieces.append(dataclasses.replace(piece, parts=(piece.parts[0], position)))
                    open_pieces[split] = Piece(run, split, (position, None), written.records, written.size, in_place)
    if ordering.totals.unsatisfied:
        return []
    draft = _draft(ordering.totals, sources, options)
    for split, summary in draft.splits.items():
        if not summary.records:
            raise InputError(_why_empty(split, summary.counters, options))
    pieces += open_pieces.values()
    return [
        dataclasses.replace(piece, number=number, count=len(pieces), draft=None if number else draft)
        for number, piece in enumerate(pieces)
    ]


def _draft(totals: Totals, sources: list[Source], options: BuildOptions) -> BuildSummary:
    def in_fixed_order(counters: dict[str, int]) -> dict[str, int]:
        return {**reasons.zero_counters(), **dict(sorted(counters.items()))}

    by_source = [
        SourceSummary(source.path, {split: in_fixed_order(totals.counters[number, split]) for split in source.splits})
        for number, source in enumerate(sources)
    ]
    splits = {}
    for split, written in totals.written.items():
        counters: dict[str, int] = {}
        for source in by_source:
            for name, count in source.counters.get(split, {}).items():
                counters[name] = counters.get(name, 0) + count
        splits[split] = SplitSummary(written.records, written.num_samples, in_fixed_order(counters))
    warnings = totals.notes + [f"and {totals.more_notes} more notes like these"] * bool(totals.more_notes)
    if remote := sum(written.remote_paths for written in totals.written.values()):
        warnings.append(
            f"{remote:,} record(s) name their audio by a URL, and the trainer opens only local files. Mount the"
            " store and give --audio-path-prefix URL=MOUNT, or copy the audio with --embed-audio"
        )
    stored_options = as_json_values(options.affecting(Affects.OUTPUT))
    return BuildSummary(stored_options, by_source, splits, warnings, reused_units=totals.reused_units)


def _why_empty(split: str, counters: dict[str, int], options: BuildOptions) -> str:
    start = f"the {split} split is empty, so nothing was published"
    if not counters["scanned"]:
        return f"{start}: its sources have no rows"
    taken = ", ".join(f"{count:,} by {reasons.with_flag(name)}" for name, count in reasons.drops(counters).items())
    if not counters["skipped_split"]:
        return f"{start}: of {counters['scanned']:,} rows, all were dropped: {taken}"
    advice = (
        f"{counters['skipped_split']:,} of {counters['scanned']:,} rows passed the filters, but went to other splits."
        f" Splits are by speaker, or else by id or path, and there are too few speakers for"
        f" --val-fraction {options.val_fraction} and"
        f" --test-fraction {options.test_fraction}; change those or --seed, name a placeholder such as N/A with"
        " --no-speaker, or give a --validation-dataset-source"
    )
    if counters["skipped_unreadable_audio"]:
        return f"{start}: its rows were all dropped: {taken}"
    return f"{start}: {advice}" + (f". Dropped: {taken}" if taken else "")


def summarise(written: Iterable[tuple[Piece, dict[str, Checksum]]]) -> BuildSummary:
    """Adds up the pieces' checksums into the summary."""
    by_number = {piece.number: (piece, checksums) for piece, checksums in written}
    first = by_number[min(by_number)][0]
    if len(by_number) != first.count or first.draft is None:
        raise CacheError(f"only {len(by_number)} of the cache's {first.count} pieces were written; run the build again")
    files: dict[str, Checksum] = {}
    for _, (_, checksums) in sorted(by_number.items()):
        for name, checksum in checksums.items():
            files[name] = files.get(name, Checksum()) + checksum
    return dataclasses.replace(first.draft, files=dict(sorted(files.items())))


def finish_staging(run: Run, summary: BuildSummary, cache_dir: str) -> None:
    """Syncs all that the new cache consists of, and stages its summary last."""
    files, staged = storage.at(cache_dir), journal.staging_folder(cache_dir, run.id)
    for name, checksum in summary.files.items():
        info = files.stat(f"{staged}/{name}")
        if info is None or info.size != checksum.size:
            raise CacheError(f"{staged}/{name} was removed or changed by another process; run one build at a time")
        files.sync(f"{staged}/{name}")
    for folder in (f"{cache_dir}/{layout.blob_folder(split)}" for split in summary.splits):
        if files.is_folder(folder):
            files.sync(folder)
    files.write(f"{staged}/{layout.SUMMARY}", summary.to_bytes())
