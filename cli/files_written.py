"""What `export` and `reshard` print."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from recordcache.cli.terminal import human_size, say, say_table

if TYPE_CHECKING:
    from recordcache.exports.parts import OutputFile


def say_files(files: Sequence["OutputFile"], noun: str, folder: str) -> int:
    say_table([["file", noun, "size"], *([file.name, f"{file.rows:,}", human_size(file.size)] for file in files)])
    say(f"\nWrote {sum(file.rows for file in files):,} {noun} to {folder}.")
    return 0
