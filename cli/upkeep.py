"""`recordcache verify` and `recordcache clean`."""

import argparse
import dataclasses
import json
import sys

from recordcache.cli.arguments import Commands, add_command
from recordcache.cli.terminal import human_size, say, say_table

_AUDIO_REMEDY = (
    ". For missing audio, first restore it or give --audio-root; --probe-durations all drops audio that cannot be read,"
    " and corrects durations"
)


def add_parsers(commands: Commands) -> None:
    verify = add_command(commands, "verify", "check a cache's sizes, checksums, offsets, records and blobs", _verify)
    verify.add_argument("cache", metavar="CACHE")
    verify.add_argument("--audio", action="store_true", help="also check audio paths, and compare header durations")
    verify.add_argument("--json", action="store_true", help="print the result as JSON")

    clean = add_command(commands, "clean", "remove blobs that no record names, kept shards and leftovers", _clean)
    clean.add_argument("cache", metavar="CACHE")
    clean.add_argument("--work-dir", metavar="PATH", help="the --work-dir that the builds used")
    clean.add_argument("--dry-run", action="store_true", help="say what would go, and remove nothing")


def _verify(args: argparse.Namespace) -> int:
    from recordcache.cache.verify import verify_cache

    result = verify_cache(args.cache, audio=args.audio)
    if args.json:
        print(json.dumps({"ok": result.ok, **dataclasses.asdict(result)}, indent=1))
    elif result.ok:
        counts = ", ".join(f"{count:,} {split} records" for split, count in result.records.items())
        limit = "" if result.has_checksums else " It has no recordcache.json, so there were no checksums to compare."
        say(f"{args.cache} is sound: {counts}.{limit}")
    else:
        for problem in result.problems:
            say(problem, sys.stderr)
        shown = f", of which the first {len(result.problems)} are above" * (result.problem_count > len(result.problems))
        remedy = "Build it again with --fresh" + _AUDIO_REMEDY * args.audio
        say(f"error: {args.cache} has {result.problem_count:,} problem(s){shown}. {remedy}", sys.stderr)
    return 0 if result.ok else 1


def _clean(args: argparse.Namespace) -> int:
    from recordcache.cache.clean import clean_cache

    result = clean_cache(args.cache, work_dir=args.work_dir, dry_run=args.dry_run)
    rows = {"blobs that no record names": result.blobs, "kept shards": result.shards, "leftovers": result.leftovers}
    heading = ["would remove" if args.dry_run else "removed", "files", "size"]
    say_table([heading, *([title, f"{each.files:,}", human_size(each.size)] for title, each in rows.items())])
    return 0
