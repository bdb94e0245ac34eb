"""The pipelines of `reshard` and `export`. Each stages its files, and the launcher publishes them."""

import collections
import dataclasses
import json
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from recordcache import storage
from recordcache.codec.checksums import ChecksumSink
from recordcache.coordination import runs
from recordcache.coordination.outcome import Outcome, write_outcome
from recordcache.exports import FORMATS, resharding
from recordcache.exports.parts import FilePart, OutputFile, join_parts, part_path
from recordcache.exports.planning import PlannedFile
from recordcache.exports.records import ExportRecords
from recordcache.exports.resharding import PlacedInput
from recordcache.model.units import Run
from recordcache.options.outputs import ExportOptions, ReshardOptions
from recordcache.publishing import journal
from recordcache.publishing.ledger import Output
from recordcache.publishing.ownership import Permission
from recordcache.stores import index_files
from recordcache.stores.tars import Sample
from recordcache.transforms.elements import TOGETHER, Keyed, Step, count

_RECORDS_PER_PART = 50_000


class _JoinFileParts(beam.PTransform):
    """From keyed `FilePart`s to staged files. `name_of(number, count)` names each."""

    def __init__(self, folder: str, run: Run, name_of: Callable[[int, int], str], is_webdataset: bool = False) -> None:
        super().__init__()
        self._folder = folder
        self._run = run
        self._name_of = name_of
        self._is_webdataset = is_webdataset

    def expand(self, keyed: beam.PCollection) -> beam.PCollection:
        return (
            keyed
            | "Name" >> Step(_name, self._name_of, self._run)
            | "Join" >> Step(_join, self._folder, self._run, self._is_webdataset)
            | "Finish" >> Step(_finish, self._folder, self._run, self._is_webdataset)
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


def _finish(joined: Iterable[tuple[int, OutputFile]], folder: str, run: Run, is_webdataset: bool) -> Iterator[Keyed]:
    def stored_index(name: str) -> index_files.ShardIndex:
        index = json.loads(storage.at(run.work_dir).read(_index_path(run, name)))
        return index_files.ShardIndex(name, [Sample(**sample) for sample in index["samples"]], index["media"])

    files = [file for _, file in sorted(dict(joined).items())]
    names = [file.name for file in files]
    indexes = list[str]()
    with runs.working(run):
        if is_webdataset:
            splits = {split: [name for name in names if name.startswith(split)] for split in ("train", "val", "test")}
            staged = journal.staging_folder(folder, run.id)
            indexes, _ = index_files.write_dataset_index(staged, map(stored_index, names), splits)
        write_outcome(run, Outcome(files=[dataclasses.asdict(file) for file in files], indexes=indexes))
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
        return (
            pipeline
            | beam.Create([(TOGETHER, None)], reshuffle=False).with_output_types(Keyed)
            | "Plan" >> Step(lambda _: enumerate(_portions(files, FORMATS[options.to].sharded)))
            | "Write" >> Step(_write_records, self._splits, self._doubtful, options, self._run)
            | _JoinFileParts(
                options.folder, self._run, lambda number, _: files[number].name, options.to == "webdataset"
            )
        )


def _portions(files: list[PlannedFile], sharded: bool) -> Iterator[tuple[int, PlannedFile]]:
    """For each part, its file's number and its records. Only files of lines can be written in parts."""
    for number, file in enumerate(files):
        step = file.stop - file.start if sharded else _RECORDS_PER_PART
        for start in range(file.start, file.stop, step):
            yield number, dataclasses.replace(file, start=start, stop=min(start + step, file.stop))


def _write_records(
    planned_parts: Iterable[tuple[int, PlannedFile]],
    splits: dict[str, bytes],
    doubtful: frozenset[str],
    options: ExportOptions,
    run: Run,
) -> Iterator[Keyed]:
    chosen = FORMATS[options.to]
    for number, planned in planned_parts:
        path = part_path(options.folder, run)
        records = pickle.loads(splits[planned.split])[planned.start : planned.stop]
        with runs.working(run):
            with storage.at(path).create(path) as file:
                sink = ChecksumSink(file)
                chosen.write(ExportRecords(records, planned.start, options.folder, options.overwrite), sink)
            if chosen.sharded and planned.name in doubtful:
                Output(options.folder, Permission()).check_equal(planned.name, sink.checksum)
            runs.report_progress(run, f"{planned.split}-{planned.start}", len(records), len(records))
        yield TOGETHER, FilePart(number, planned.start, path, len(records), sink.checksum)
