"""Runs `reshard` and `export`."""

import os
import pickle
import re
from collections.abc import Callable
from typing import Any

from recordcache import publishing, storage
from recordcache.errors import InputError, UsageError
from recordcache.fragments import OutputFile
from recordcache.output_options import ExportOptions, OutputOptions, ReshardOptions
from recordcache.pipelines.launch import OnProgress, launch, progress_poll, supervising
from recordcache.pipelines.preflight import checked_runner
from recordcache.pipelines.runners import Runner
from recordcache.units import Run
from recordcache.work import runs
from recordcache.work.outcome import take_outcome


def reshard(options: ReshardOptions, *, on_progress: OnProgress = None) -> list[OutputFile]:
    """Does what `recordcache reshard` does, and returns each shard's name, lines and size."""
    from recordcache.resharding import find_inputs, shard_pattern

    runner = _checked(options)
    with publishing.writing(options.folder, "recordcache reshard"):
        sizes = find_inputs(options)
        from recordcache.transforms.outputs import Reshard

        shards = _write(
            lambda run: Reshard(options, run),
            options,
            runner,
            shard_pattern(options.prefix),
            sum(sizes.values()),
            on_progress,
        )
    if not shards:
        raise InputError(
            f"{', '.join(list(sizes)[:3])}: the input is empty, or has only blank lines; nothing was written"
        )
    return shards


def shard_jsonl_zst(
    input_path: str | os.PathLike[str],
    output_dir: str | os.PathLike[str],
    lines_per_shard: int = 10_000_000,
    compression_level: int = 3,
) -> list[str]:
    """Cuts a file of lines, or those that a glob matches, into zstd shards, and returns their paths."""
    options = ReshardOptions(
        inputs=[input_path], output_dir=output_dir, lines_per_shard=lines_per_shard, compression_level=compression_level
    )
    return [f"{options.folder}/{shard.name}" for shard in reshard(options)]


def export_cache(options: ExportOptions, *, on_progress: OnProgress = None) -> list[OutputFile]:
    """Does what `recordcache export` does, and returns each data file's name, records and size."""
    from recordcache.cache.layout import SUMMARY
    from recordcache.cache.reader import open_split
    from recordcache.cache.split_files import splits_in
    from recordcache.exports import FORMATS

    runner, cache, files = _checked(options), str(options.cache), storage.at(options.folder)
    splits = {name: split for name in splits_in(cache) if len(split := open_split(cache, name))}
    if files.exists(f"{options.folder}/{SUMMARY}") or files.resolve(options.folder) == storage.at(cache).resolve(cache):
        raise UsageError(f"--output-dir {options.folder} holds a cache; export into a folder of its own")
    pickled = {name: pickle.dumps(split) for name, split in splits.items()}
    lengths = {name: len(split) for name, split in splits.items()}
    with publishing.writing(options.folder, "recordcache export"):
        from recordcache.transforms.outputs import Export

        total = sum(map(len, splits.values()))
        return _write(
            lambda run: Export(options, run, pickled, lengths),
            options,
            runner,
            FORMATS[options.to].pattern,
            total,
            on_progress,
        )


def _checked(options: OutputOptions) -> Runner:
    runner = checked_runner(options)
    publishing.refuse_file("--output-dir", options.folder)
    return runner


def _write(
    transform: Callable[[Run], Any],
    options: OutputOptions,
    runner: Runner,
    earlier_names: re.Pattern[str],
    total_size: int,
    on_progress: OnProgress,
) -> list[OutputFile]:
    run = Run(runs.new_run_id(), runs.work_folder(options.folder, None), None, supervised=True)
    with supervising(options.folder, run):
        launch(transform(run), runner, run, progress_poll(run, options, total_size, on_progress))
        outcome = take_outcome(run)
        files = [OutputFile(**file) for file in outcome.files]
        if files:
            publishing.publish_set(
                options.folder, run.id, [file.name for file in files], earlier_names, outcome.indexes
            )
    return files
