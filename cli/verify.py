"""`recordcache verify`."""

import argparse
import dataclasses
import json
import sys

from recordcache.cli.arguments import Commands, add_command
from recordcache.cli.terminal import say

_AUDIO_REMEDY = (
    ". For missing audio, first restore it or give --audio-root; --probe-durations all drops audio that cannot be read,"
    " and corrects durations"
)


def add_parser(commands: Commands) -> None:
    verify = add_command(commands, "verify", "check a cache's sizes, checksums, offsets, records and blobs", _verify)
    verify.add_argument("cache", metavar="CACHE")
    verify.add_argument("--audio", action="store_true", help="also check audio paths, and compare header durations")
    verify.add_argument("--json", action="store_true", help="print the result as JSON")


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
        is_cut = result.problem_count > len(result.problems)
        shown = f", of which the first {len(result.problems)} are above" if is_cut else ""
        remedy = "Build it again with --fresh"
        if args.audio:
            remedy += _AUDIO_REMEDY
        say(f"error: {args.cache} has {result.problem_count:,} problem(s){shown}. {remedy}", sys.stderr)
    return 0 if result.ok else 1
