"""`recordcache index`."""

import argparse
import sys

from recordcache.cli.arguments import Commands, add_command
from recordcache.cli.terminal import say


def add_parser(commands: Commands) -> None:
    index = add_command(commands, "index", "index tar shards, JSON Lines or audio for the file stores", _index)
    index.add_argument("path", metavar="PATH", help="a folder of tar shards or of audio, or a JSON Lines file")
    index.add_argument("--overwrite", action="store_true", help="also replace an index that recordcache did not write")


def _index(args: argparse.Namespace) -> int:
    from recordcache.stores import write_index

    result = write_index(args.path, overwrite=args.overwrite)
    say(f"Indexed {result.count:,} {result.noun} of {args.path}.")
    if result.unreadable:
        say(f"warning: {result.unreadable:,} file(s) are empty or not audio, and have no metadata", sys.stderr)
    return 0
