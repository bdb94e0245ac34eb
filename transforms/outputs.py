"""The pipelines of `reshard` and `export`. Each stages its files, and the launcher publishes them."""

import collections
import dataclasses
import itertools
import json
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from recordcache import fragments, publishing, resharding, storage
from recordcache.exports import FORMATS
from recordcache.exports.stretch import Stretch
from recordcache.fragments import Fragment, OutputFile
from recordcache.output_options import ExportOptions, ReshardOptions
from recordcache.resharding import PlacedInput
from recordcache.stores import index_files
from recordcache.stores.tars import Sample
from recordcache.transforms.elements import TOGETHER, Keyed, Step, count
from recordcache.units import Run
from recordcache.work import runs
from recordcache.work.outcome import Outcome, write_outcome

_RECORDS_PER_FRAGMENT = 50_000


class _JoinFragments(beam.PTransform):
    """From keyed `Fragment`s to staged files. `name_of(number, count)` names each."""

    def __init__(self, folder: str, run: Run, name_of: Callable[[int, int], str], is_webdataset: bool = False) -> None:
        super().__init__()
        self._folder, self._run, self._name_of, self._is_webdataset = folder, run, name_of, is_webdataset

    def expand(self, keyed: beam.PCollection) -> beam.PCollection:
        return (
            keyed
            | "Name" >> Step(_name, self._name_of, self._run)
            | "Join" >> Step(_join, self._folder, self._run, self._is_webdataset)
            | "Finish" >> Step(_finish, self._folder, self._run, self._is_webdataset)
        )


def _name(found: Iterable[Fragment | None], name_of: Callable[[int, int], str], run: Run) -> Iterator[Keyed]:
    files: dict[int, dict[int, Fragment]] = collections.defaultdict(dict)
    for fragment in filter(None, found):
        files[fragment.file].setdefault(fragment.order, fragment)  # A repeated attempt counts once.
    if not files:
        write_outcome(run, Outcome())
    for number, parts in files.items():
        yield number, (number, name_of(number, len(files)), [parts[order] for order in sorted(parts)])


def _index_path(run: Run, name: str) -> str:
    return runs.run_path(run, f"indexes/{name}.json")


def _join(
    files: Iterable[tuple[int, str, list[Fragment]]], folder: str, run: Run, is_webdataset: bool
) -> Iterator[Keyed]:
    for number, name, parts in files:
        with runs.working(run):
            joined = fragments.join(name, parts, folder, run)
            if is_webdataset:
                index = dataclasses.asdict(index_files.index_shard(publishing.staging_folder(folder, run.id), name))
                storage.at(run.work_dir).write(_index_path(run, name), json.dumps(index).encode(), durable=False)
        count("rows_written", joined.rows)
        yield TOGETHER, (number, joined)


def _finish(joined: Iterable[tuple[int, OutputFile]], folder: str, run: Run, is_webdataset: bool) -> Iterator[Keyed]:
    def stored_index(name: str) -> index_files.ShardIndex:
        index = json.loads(storage.at(run.work_dir).read(_index_path(run, name)))
        return index_files.ShardIndex(name, [Sample(**sample) for sample in index["samples"]], index["media"])

    files = [file for _, file in sorted(dict(joined).items())]
    names, indexes = [file.name for file in files], list[str]()
    with runs.working(run):
        if is_webdataset:
            splits = {split: [name for name in names if name.startswith(split)] for split in ("train", "val", "test")}
            staged = publishing.staging_folder(folder, run.id)
            indexes, _ = index_files.write_dataset_index(staged, map(stored_index, names), splits)
        write_outcome(run, Outcome(files=[dataclasses.asdict(file) for file in files], indexes=indexes))
    return iter(())


class Reshard(beam.PTransform):
    """A single input is read once. Several are first counted, so that they can then be cut side by side."""

    def __init__(self, options: ReshardOptions, run: Run) -> None:
        super().__init__()
        self._options, self._run = options, run

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        options, run = self._options, self._run
        return (
            pipeline
            | beam.Create([(TOGETHER, None)], reshuffle=False).with_output_types(Keyed)
            | "List" >> Step(_list_inputs, options)
            | "Count" >> Step(_count, run)
            | "Place" >> Step(_place, options)
            | "Cut" >> Step(_cut, options, run)
            | _JoinFragments(
                options.folder, run, lambda number, total: resharding.shard_name(options.prefix, number, total)
            )
        )


def _list_inputs(_: Any, options: ReshardOptions) -> Iterator[Keyed]:
    paths = list(resharding.find_inputs(options))
    return ((number, (number, path, number + 1 < len(paths))) for number, path in enumerate(paths))


def _count(inputs: Iterable[tuple[int, str, bool]], run: Run) -> Iterator[Keyed]:
    for number, path, others_follow in inputs:
        yield TOGETHER, (number, path, resharding.count_lines(path, run) if others_follow else None)


def _place(counted: Iterable[tuple[int, str, int | None]], options: ReshardOptions) -> Iterator[Keyed]:
    inputs, first_line = sorted(set(counted)), 0
    for number, path, lines in inputs:
        yield number, PlacedInput(number, path, first_line, lines, len(inputs))
        first_line += lines or 0


def _cut(inputs: Iterable[PlacedInput], options: ReshardOptions, run: Run) -> Iterator[Keyed]:
    for placed in inputs:
        with runs.working(run):
            written = resharding.cut_input(placed, options, run)
        yield from (
            (TOGETHER, fragment) for fragment in [None, *written]
        )  # None: the next step runs even with no lines.


class Export(beam.PTransform):
    """`splits` are pickled, so that each worker opens the build that the launcher saw, or fails."""

    def __init__(self, options: ExportOptions, run: Run, splits: dict[str, bytes], lengths: dict[str, int]) -> None:
        super().__init__()
        self._options, self._run, self._splits, self._lengths = options, run, splits, lengths

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        options, run, lengths = self._options, self._run, self._lengths
        return (
            pipeline
            | beam.Create([(TOGETHER, None)], reshuffle=False).with_output_types(Keyed)
            | "Plan" >> Step(lambda _: enumerate(_stretches(options, lengths)))
            | "Write" >> Step(_write_stretches, self._splits, options, run)
            | _JoinFragments(options.folder, run, _ExportNames(options, lengths), options.to == "webdataset")
        )


def _stretches(options: ExportOptions, lengths: dict[str, int]) -> Iterator[tuple[int, str, int, int]]:
    """For each fragment: its file's number, its split, and its range of records."""
    sharded = FORMATS[options.to].sharded
    step, files = options.records_per_shard if sharded else _RECORDS_PER_FRAGMENT, itertools.count()
    for number, (split, length) in enumerate(lengths.items()):
        for start in range(0, length, step):
            yield next(files) if sharded else number, split, start, min(start + step, length)


class _ExportNames:
    def __init__(self, options: ExportOptions, lengths: dict[str, int]) -> None:
        self._format = FORMATS[options.to]
        step = options.records_per_shard
        self._counts = {split: -(-length // step) if self._format.sharded else 1 for split, length in lengths.items()}

    def __call__(self, number: int, _: int) -> str:
        for split, files in self._counts.items():
            if number < files:
                return self._format.file_name(split, number, files)
            number -= files
        raise IndexError(number)


def _write_stretches(
    stretches: Iterable[tuple[int, str, int, int]], splits: dict[str, bytes], options: ExportOptions, run: Run
) -> Iterator[Keyed]:
    for file, split, start, stop in stretches:
        path = fragments.fragment_path(options.folder, run)
        with runs.working(run):
            with storage.at(path).create(path) as sink:
                FORMATS[options.to].write(Stretch(pickle.loads(splits[split])[start:stop], start, options.folder), sink)
            runs.report_progress(run, f"{split}-{start}", stop - start, stop - start)
        yield TOGETHER, Fragment(file, start, path, stop - start)
