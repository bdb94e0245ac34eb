"""Output files that workers write in fragments, which are then joined."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from recordcache import storage
from recordcache.checksums import Checksum
from recordcache.publishing import journal
from recordcache.publishing.journal import new_run_id
from recordcache.units import Run


@dataclass(frozen=True)
class Fragment:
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


def fragment_path(folder: str, run: Run) -> str:
    """A new name for each attempt, so that attempts cannot spoil each other's files."""
    return f"{journal.staging_folder(folder, run.id)}/fragments/{new_run_id()}"


def join(name: str, fragments: Sequence[Fragment], folder: str, run: Run) -> OutputFile:
    """Stages the output file `name`. It is safe to repeat."""
    files, target = storage.at(folder), f"{journal.staging_folder(folder, run.id)}/{name}"
    if len(fragments) > 1:
        with files.create(target) as sink:
            for fragment in fragments:
                with files.open(fragment.path) as source:
                    shutil.copyfileobj(source, sink, 8 << 20)
    elif files.exists(fragments[0].path):
        files.move(fragments[0].path, target)
    checksum = sum((fragment.checksum for fragment in fragments), Checksum())
    return OutputFile(name, sum(fragment.rows for fragment in fragments), checksum.size, checksum.crc32)
