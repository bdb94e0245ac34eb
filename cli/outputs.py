"""`recordcache reshard`, `export` and `index`."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from recordcache.cli.arguments import Commands, add_command, add_options, options_from
from recordcache.cli.terminal import human_size, say, say_table
from recordcache.output_options import ExportOptions, ReshardOptions

if TYPE_CHECKING:
    from recordcache.fragments import OutputFile


def add_parsers(commands: Commands) -> None:
    export = add_command(commands, "export", "write a cache in another trainer's format", _export)
    export.add_argument("cache", metavar="CACHE")
    add_options(export, ExportOptions, "CACHE")
    add_options(add_command(commands, "reshard", "cut files of lines into JSONL.zst shards", _reshard), ReshardOptions)
    index = add_command(commands, "index", "index tar shards, JSON Lines or audio for the file stores", _index)
    index.add_argument("path", metavar="PATH", help="a folder of tar shards or of audio, or a JSON Lines file")
    index.add_argument("--overwrite", action="store_true", help="also replace an index that recordcache did not write")


def _export(args: argparse.Namespace) -> int:
    options = options_from(args, ExportOptions)
    from recordcache.cli.progress import progress_display
    from recordcache.pipelines import export_cache

    with progress_display("records") as show:
        files = export_cache(options, on_progress=show)
    return _say_files(files, "records", options.folder)


def _reshard(args: argparse.Namespace) -> int:
    options = options_from(args, ReshardOptions)
    from recordcache.cli.progress import progress_display
    from recordcache.pipelines import reshard

    with progress_display("lines") as show:
        files = reshard(options, on_progress=show)
    return _say_files(files, "lines", options.folder)


def _say_files(files: Sequence["OutputFile"], noun: str, folder: str) -> int:
    say_table([["file", noun, "size"], *([file.name, f"{file.rows:,}", human_size(file.size)] for file in files)])
    say(f"\nWrote {sum(file.rows for file in files):,} {noun} to {folder}.")
    return 0


def _index(args: argparse.Namespace) -> int:
    from recordcache.stores import write_index

    result = write_index(args.path, overwrite=args.overwrite)
    say(f"Indexed {result.count:,} {result.noun} of {args.path}.")
    if result.unreadable:
        say(f"warning: {result.unreadable:,} file(s) are empty or not audio, and have no metadata", sys.stderr)
    return 0
