"""The pipelines of `reshard` and `export`. Each stages its files, and the launcher publishes them."""

import collections
import contextlib
import dataclasses
import json
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from recordcache import storage
from recordcache.codec.checksums import Checksum, ChecksumSink
from recordcache.coordination import runs
from recordcache.coordination.outcome import Outcome, write_outcome
from recordcache.exports import FORMATS, Layout, dataset_card, resharding, tars
from recordcache.exports.parts import FilePart, OutputFile, join_parts, part_path
from recordcache.exports.planning import PlannedFile
from recordcache.exports.records import ExportRecords, extra_types
from recordcache.exports.resharding import PlacedInput
from recordcache.exports.utterances import UtteranceTable, read_utterances
from recordcache.model.units import Run
from recordcache.options.outputs import ExportOptions, ReshardOptions
from recordcache.publishing import journal
from recordcache.publishing.ledger import Output
from recordcache.publishing.ownership import Permission
from recordcache.stores import index_files
from recordcache.stores.tars import Sample
from recordcache.transforms.elements import TOGETHER, Keyed, Step, count

_RECORDS_PER_PART = 50_000
_OPENED_PER_PART = 2000  # where every record's audio is opened, which takes far longer


class _JoinFileParts(beam.PTransform):
    """From keyed `FilePart`s to staged files. `name_of(number, count)` names each.

    Tars are indexed and described too. `tar_splits` has the pickled splits that they hold.
    """

    def __init__(
        self, folder: str, run: Run, name_of: Callable[[int, int], str], tar_splits: dict[str, bytes] | None = None
    ) -> None:
        super().__init__()
        self._folder = folder
        self._run = run
        self._name_of = name_of
        self._tar_splits = tar_splits

    def expand(self, keyed: beam.PCollection) -> beam.PCollection:
        return (
            keyed
            | "Name" >> Step(_name, self._name_of, self._run)
            | "Join" >> Step(_join, self._folder, self._run, self._tar_splits is not None)
            | "Finish" >> Step(_finish, self._folder, self._run, self._tar_splits)
        )


def _name(found: Iterable[FilePart | None], name_of: Callable[[int, int], str], run: Run) -> Iterator[Keyed]:
    files: dict[int, dict[int, FilePart]] = collections.defaultdict(dict)
    for part in filter(None, found):
        files[part.file].setdefault(part.order, part)  # A repeated attempt counts once.
    if not files:
        write_outcome(run, Outcome())
    for number, parts in files.items():
        yield number, (number, name_of(number, len(files)), [parts[order] for order in sorted(parts)])


def _index_path(run: Run, name: str) -> str:
    return runs.run_path(run, f"indexes/{name}.json")


def _warning_path(run: Run) -> str:
    return runs.run_path(run, "warning.txt")


def _planning_warnings(run: Run) -> list[str]:
    files = storage.at(run.work_dir)
    return [files.read(_warning_path(run)).decode()] if files.exists(_warning_path(run)) else []


def _join(
    files: Iterable[tuple[int, str, list[FilePart]]], folder: str, run: Run, is_webdataset: bool
) -> Iterator[Keyed]:
    for number, name, parts in files:
        with runs.working(run):
            joined = join_parts(name, parts, folder, run)
            if is_webdataset:
                index = dataclasses.asdict(index_files.index_shard(journal.staging_folder(folder, run.id), name))
                storage.at(run.work_dir).write(_index_path(run, name), json.dumps(index).encode(), durable=False)
        count("rows_written", joined.rows)
        yield TOGETHER, (number, joined)


def _finish(
    joined: Iterable[tuple[int, OutputFile]], folder: str, run: Run, tar_splits: dict[str, bytes] | None
) -> Iterator[Keyed]:
    suffixes: set[str] = set()

    def stored_index(name: str) -> index_files.ShardIndex:
        index = json.loads(storage.at(run.work_dir).read(_index_path(run, name)))
        suffixes.update(suffix for sample in index["samples"] for suffix in sample["parts"])
        return index_files.ShardIndex(name, [Sample(**sample) for sample in index["samples"]], index["media"])

    files = [file for _, file in sorted(dict(joined).items())]
    names = [file.name for file in files]
    indexes = list[str]()
    with runs.working(run):
        if tar_splits is not None:
            splits = {split: [name for name in names if name.startswith(split)] for split in ("train", "val", "test")}
            staged = journal.staging_folder(folder, run.id)
            indexes, _ = index_files.write_dataset_index(staged, map(stored_index, names), splits)
            kept = extra_types(pickle.loads(next(iter(tar_splits.values()))))  # All splits have the same columns.
            card = dataset_card.dataset_card(tar_splits, suffixes, kept)
            storage.at(staged).write(f"{staged}/{dataset_card.NAME}", card)
            indexes.insert(0, dataset_card.NAME)
        written = [dataclasses.asdict(file) for file in files]
        write_outcome(run, Outcome(files=written, indexes=indexes, warnings=_planning_warnings(run)))
    return iter(())


class Reshard(beam.PTransform):
    """A single input is read once. Several are first counted, so that they can then be cut side by side."""

    def __init__(self, options: ReshardOptions, run: Run) -> None:
        super().__init__()
        self._options = options
        self._run = run

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        options = self._options
        run = self._run
        return (
            pipeline
            | beam.Create([(TOGETHER, None)], reshuffle=False).with_output_types(Keyed)
            | "List" >> Step(_list_inputs, options)
            | "Count" >> Step(_count, run)
            | "Place" >> Step(_place)
            | "Cut" >> Step(_cut, options, run)
            | _JoinFileParts(
                options.folder, run, lambda number, total: resharding.shard_name(options.prefix, number, total)
            )
        )


def _list_inputs(_: Any, options: ReshardOptions) -> Iterator[Keyed]:
    paths = list(resharding.find_inputs(options))
    for number, path in enumerate(paths):
        yield number, PlacedInput(number, path, first_line=0, lines=None, inputs=len(paths))


def _count(inputs: Iterable[PlacedInput], run: Run) -> Iterator[Keyed]:
    for each in inputs:
        is_last = each.number + 1 == each.inputs  # Nothing is placed after it, so its length does not matter.
        yield TOGETHER, each if is_last else dataclasses.replace(each, lines=resharding.count_lines(each.path, run))


def _place(counted: Iterable[PlacedInput]) -> Iterator[Keyed]:
    first_line = 0
    for each in sorted(set(counted), key=lambda each: each.number):
        yield each.number, dataclasses.replace(each, first_line=first_line)
        first_line += each.lines or 0


def _cut(inputs: Iterable[PlacedInput], options: ReshardOptions, run: Run) -> Iterator[Keyed]:
    for placed in inputs:
        with runs.working(run):
            written = resharding.cut_input(placed, options, run)
        yield from ((TOGETHER, part) for part in [None, *written])  # None: the next step runs even with no lines.


class Export(beam.PTransform):
    """Writes the planned files of an export.

    Args:
        options: Those of the export.
        run: The launcher's run.
        splits: Each `Split`, pickled, so that a worker opens the build that the launcher saw, or fails.
        files: What to write.
        doubtful: Names that foreign files hold. The export stops at the first that turns out to differ.
    """

    def __init__(
        self, options: ExportOptions, run: Run, splits: dict[str, bytes], files: list[PlannedFile], doubtful: list[str]
    ) -> None:
        super().__init__()
        self._options = options
        self._run = run
        self._splits = splits
        self._files = files
        self._doubtful = frozenset(() if options.overwrite else doubtful)

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        options = self._options
        files = self._files
        run = self._run
        start = pipeline | beam.Create([(TOGETHER, None)], reshuffle=False).with_output_types(Keyed)
        if options.to == "webdataset" and options.audio_format == "auto":
            portions = (
                start
                | "List" >> Step(lambda _: enumerate(files))
                | "Survey" >> Step(_survey_audio, self._splits, options, run)
                | "Plan" >> Step(_plan_tars, files, options, run)
            )
        else:
            portions = start | "Plan" >> Step(lambda _: enumerate(_portions(files, options, options.convert_to)))
        parts = portions | "Write" >> Step(_write_records, self._splits, self._doubtful, options, run)

        chosen = FORMATS[options.to]
        if isinstance(chosen, Layout):
            return parts | "Assemble" >> Step(_assemble, chosen, files, options.folder, run)
        tar_splits = self._splits if options.to == "webdataset" else None
        return parts | _JoinFileParts(options.folder, run, lambda number, _: files[number].name, tar_splits)


@dataclasses.dataclass(frozen=True)
class _Portion:
    """The records that one worker writes as a part of the file with this `number`."""

    number: int
    records: PlannedFile
    convert_to: str | None


def _open_records(
    splits: dict[str, bytes], planned: PlannedFile, options: ExportOptions, convert_to: str | None = None
) -> ExportRecords:
    split = pickle.loads(splits[planned.split])[planned.start : planned.stop]
    return ExportRecords(split, planned.start, options.folder, options.overwrite, convert_to)


def _survey_audio(
    files: Iterable[PlannedFile], splits: dict[str, bytes], options: ExportOptions, run: Run
) -> Iterator[Keyed]:
    for planned in files:
        with runs.working(run):
            suffixes = tars.audio_suffixes(_open_records(splits, planned, options))
        yield from ((TOGETHER, suffix) for suffix in suffixes)


def _plan_tars(found: Iterable[str], files: list[PlannedFile], options: ExportOptions, run: Run) -> Iterator[Keyed]:
    """`datasets` makes a column of each suffix in the first samples, and drops audio that has another."""
    suffixes = set(found)
    if len(suffixes) == 1:
        return enumerate(_portions(files, options, None))
    with runs.working(run):
        storage.at(run.work_dir).write(_warning_path(run), tars.mixed_audio_warning(suffixes).encode(), durable=False)
    return enumerate(_portions(files, options, "flac"))


def _portions(files: list[PlannedFile], options: ExportOptions, convert_to: str | None) -> Iterator[_Portion]:
    """Only files of lines can be written in parts."""
    chosen = FORMATS[options.to]
    opens_audio = isinstance(chosen, Layout) or convert_to is not None
    per_part = _OPENED_PER_PART if opens_audio else _RECORDS_PER_PART
    for number, file in enumerate(files):
        step = file.stop - file.start if chosen.sharded else per_part
        for start in range(file.start, file.stop, step):
            yield _Portion(
                number, dataclasses.replace(file, start=start, stop=min(start + step, file.stop)), convert_to
            )


def _write_records(
    portions: Iterable[_Portion], splits: dict[str, bytes], doubtful: frozenset[str], options: ExportOptions, run: Run
) -> Iterator[Keyed]:
    chosen = FORMATS[options.to]
    for portion in portions:
        planned = portion.records
        path = part_path(options.folder, run)
        records = _open_records(splits, planned, options, portion.convert_to)
        rows = len(records.split)
        with runs.working(run):
            with storage.at(path).create(path) as file:
                sink = ChecksumSink(file)
                chosen.write(records, sink)
            if chosen.sharded and planned.name in doubtful:
                Output(options.folder, Permission()).check_equal(planned.name, sink.checksum)
            runs.report_progress(run, f"{planned.split}-{planned.start}", rows, rows)
        yield TOGETHER, FilePart(portion.number, planned.start, path, rows, sink.checksum)


def _assemble(
    found: Iterable[FilePart], layout: Layout, files: list[PlannedFile], folder: str, run: Run
) -> Iterator[Keyed]:
    """Stages all files of a layout. One worker does it, because ids must be unique across the parts."""
    paths = {(part.file, part.order): part.path for part in found}  # A repeated attempt counts once.
    splits = [file.split for file in files]
    staged = journal.staging_folder(folder, run.id)
    written = []
    with runs.working(run):
        utterances = read_utterances(paths[place] for place in sorted(paths))
        with contextlib.closing(UtteranceTable(utterances)) as table:
            warnings = layout.assemble(table, splits, staged)
        for file in files:
            checksum = Checksum.of_file(f"{staged}/{file.name}")
            rows = file.stop - file.start
            written.append(dataclasses.asdict(OutputFile(file.name, rows, checksum.size, checksum.crc32)))
            count("rows_written", rows)
        write_outcome(run, Outcome(files=written, companions=layout.companions(splits), warnings=warnings))
    return iter(())
