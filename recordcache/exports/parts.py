"""Output files that workers write in parts, which are then joined."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from recordcache import storage
from recordcache.codec.checksums import Checksum
from recordcache.model.units import Run
from recordcache.publishing import journal
from recordcache.publishing.journal import new_run_id


@dataclass(frozen=True)
class FilePart:
    file: int  # of the output files, which it belongs to
    order: int  # within that file
    path: str
    rows: int
    checksum: Checksum


@dataclass(frozen=True)
class OutputFile:
    name: str
    rows: int
    size: int
    crc32: int = 0


def part_path(folder: str, run: Run) -> str:
    """A new name for each attempt, so that attempts cannot spoil each other's files."""
    return f"{journal.staging_folder(folder, run.id)}/parts/{new_run_id()}"


def join_parts(name: str, parts: Sequence[FilePart], folder: str, run: Run) -> OutputFile:
    """Stages the output file `name`. It is safe to repeat."""
    files = storage.at(folder)
    target = f"{journal.staging_folder(folder, run.id)}/{name}"
    if len(parts) > 1:
        with files.create(target) as sink:
            for part in parts:
                with files.open(part.path) as source:
                    shutil.copyfileobj(source, sink, 8 << 20)
    elif files.exists(parts[0].path):
        files.move(parts[0].path, target)
    checksum = sum((part.checksum for part in parts), Checksum())
    return OutputFile(name, sum(part.rows for part in parts), checksum.size, checksum.crc32)
