"""`recordcache build`."""

import argparse
import os
import shlex
import sys
import time
from typing import TYPE_CHECKING

from recordcache.cli.arguments import Commands, add_command, add_options, options_from
from recordcache.cli.terminal import say, say_table
from recordcache.model import reasons
from recordcache.options import BuildOptions

if TYPE_CHECKING:
    from recordcache.cache.summary import BuildSummary

_MANY_WORKERS = 8
_LONG_BUILD_SECONDS = 30


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "build", "build a record cache from corpus manifests", _build)
    parser.add_argument(
        "--dry-run", action="store_true", help="show the files, columns and a sample's drop rates; write nothing"
    )
    add_options(parser, BuildOptions, "--dataset-source PATH")


def _build(args: argparse.Namespace) -> int:
    if args.dry_run and "record_cache_dir" not in args:
        args.record_cache_dir = os.devnull
    options = options_from(args, BuildOptions)
    began = time.monotonic()
    if args.dry_run:
        from recordcache.cli.dry_run import say_preview

        say_preview(options)
        return 0
    from recordcache.cli.progress import progress_display
    from recordcache.pipelines import build_cache

    with progress_display("rows") as show:
        summary = build_cache(options, on_progress=show)
    seconds = time.monotonic() - began
    if summary.up_to_date:
        say(f"Nothing changed: {args.record_cache_dir} is up to date.")
    else:
        reused = f", reusing {summary.reused_units:,} finished unit(s)" if summary.reused_units else ""
        say(f"Built {args.record_cache_dir} in {seconds:.1f} s{reused}.")
        if tip := speed_tip(options, seconds):
            say(tip)
    say()
    _say_counts(summary)
    sys.stdout.flush()
    for warning in summary.warnings:
        say(f"\nwarning: {warning}", sys.stderr)
    _say_usage(options)
    return 0


def speed_tip(options: BuildOptions, seconds: float) -> str | None:
    if options.workers < _MANY_WORKERS or seconds < _LONG_BUILD_SECONDS or options.runner_config or options.beam_args:
        return None
    return f"Python's global lock holds back {options.workers} threads; --runner-config processes should be faster."


def _say_counts(summary: "BuildSummary") -> None:
    from recordcache.rules import with_flag

    splits = summary.splits.values()
    taken = dict.fromkeys(reason for split in splits for reason in reasons.drops(split.counters))

    def counter_row(title: str, name: str) -> list[str]:
        return [title, *(f"{split.counters.get(name, 0):,}" for split in splits)]

    say_table(
        [
            ["", *summary.splits],
            counter_row("records", "selected"),
            ["hours", *(f"{split.hours:,.2f}" for split in splits)],
            counter_row("rows scanned", "scanned"),
            counter_row("  in another split", "skipped_split"),
            *(counter_row(f"  {with_flag(reason)}", f"skipped_{reason}") for reason in taken),
        ]
    )


def _say_usage(options: BuildOptions) -> None:
    say("\nRead it from Python:")
    say(f"  recordcache.open_split({options.cache_dir!r}, 'train')[0]")
    if options.compressed:
        say("The trainer needs a plain cache; build one without --compression for it.")
        return
    if "validation" not in options.splits:
        return  # A warning has said what the trainer would do with it.
    say("Train on it, in the trainer's folder (on a GPU, give --device cuda and leave out --dtype):")
    say(f"  {trainer_command(options)}")


def trainer_command(options: BuildOptions) -> str:
    """The trainer refuses to start without a device and a Parquet feature cache, whose folder may be new."""
    words = ["python", "train.py", "--record-cache", "--record-cache-dir", options.cache_dir]
    words += ["--tokenizer", options.tokenizer]
    if options.tokenizer_model:
        words += ["--tokenizer-path", str(options.tokenizer_model)]
    words += ["--feature-cache-dir", f"{options.cache_dir}-features", "--feature-cache-format", "parquet"]
    words += ["--device", "cpu", "--dtype", "float32"]
    return shlex.join(words)
