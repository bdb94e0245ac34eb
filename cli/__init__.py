"""The `recordcache` command."""

from recordcache.cli.entry import main

__all__ = ["main"]
