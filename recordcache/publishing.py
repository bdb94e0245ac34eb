"""Replaces a set of files in a folder so that a stop at any moment leaves no mix of old and new.

New files are staged and synced first. A journal then commits to them, and whoever holds the
folder's lock next completes the journal.
"""

import contextlib
import os
import re
import socket
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from recordcache import storage
from recordcache.cache.layout import OWN_FOLDER
from recordcache.checksums import read_sealed, seal
from recordcache.errors import CacheError, UsageError

_STAGING_PREFIX = "staged-"


def refuse_file(flag: str, folder: str) -> None:
    if storage.at(folder).exists(folder):
        raise UsageError(f"{flag} {folder} is a file; give a folder")


def staging_folder(folder: str, run_id: str) -> str:
    """Inside the folder, because a rename cannot cross filesystems."""
    return f"{folder}/{OWN_FOLDER}/{_STAGING_PREFIX}{run_id}"


def _journal_path(folder: str) -> str:
    return f"{folder}/{OWN_FOLDER}/publishing.json"


def is_unfinished(folder: str) -> bool:
    return storage.at(folder).exists(_journal_path(folder))


@contextlib.contextmanager
def locked(folder: str, activity: str) -> Iterator[None]:
    """Keeps other writers out of `folder`."""
    owner = f"{activity}, process {os.getpid()} on {socket.gethostname()} ({os.path.basename(sys.argv[0])})"
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(storage.at(folder).lock(f"{folder}/{OWN_FOLDER}/lock", owner))
        except storage.Locked as holder:
            raise CacheError(
                f"{folder} is locked: it is in use by {holder}. Wait for that to end, or write to another folder"
            ) from None
        yield


@contextlib.contextmanager
def writing(folder: str, activity: str) -> Iterator[None]:
    """For outputs that keep no work between runs: locks, completes an interrupted publish, and leaves no trace."""
    with locked(folder, activity):
        complete(folder)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                for leftover in abandoned_staging(folder):
                    storage.at(folder).remove_tree(leftover)


def publish_set(
    folder: str, run_id: str, names: Sequence[str], earlier: re.Pattern[str], indexes: Sequence[str] = ()
) -> None:
    """Replaces all files that match `earlier`. The first file, or else the last index, goes first and comes last."""
    old = sorted(entry.name for entry in storage.at(folder).list(folder) if earlier.fullmatch(entry.name))
    publish(folder, run_id, withdraw=[*reversed(indexes), *old], place=[*reversed(names), *indexes], markers=1)


def publish(folder: str, run_id: str, *, withdraw: Sequence[str], place: Sequence[str], markers: int = 0) -> None:
    """Removes the names `withdraw`, in order, then moves the run's staged files `place` in, in order.

    The last `markers` of those tell readers that the output is there, so each waits for all before it to be synced.
    """
    files, staged = storage.at(folder), staging_folder(folder, run_id)
    stamps = {name: _stamp(f"{staged}/{name}") for name in place}
    if None in stamps.values():
        raise CacheError(f"another build took over {folder} and removed this one's files; run one build at a time")
    for parent in _parents(staged, place):
        files.sync(parent)
    journal = {"run": run_id, "withdraw": list(withdraw), "place": stamps, "markers": markers}
    files.write(_journal_path(folder), seal(journal))
    files.sync(f"{folder}/{OWN_FOLDER}")
    try:
        _carry_out(folder, journal)
    except KeyboardInterrupt:
        complete(folder)
        raise


def complete(folder: str) -> bool:
    """Finishes a publish that was interrupted, if there is one. The caller holds the lock."""
    journal = read_sealed(_journal_path(folder))
    if journal is None:
        storage.at(folder).remove(_journal_path(folder))
        return False
    staged = staging_folder(folder, journal["run"])
    # A trainer that found no cache may have written its own over the files that had already moved.
    if all(
        stamp in (_stamp(f"{staged}/{name}"), _stamp(f"{folder}/{name}")) for name, stamp in journal["place"].items()
    ):
        _carry_out(folder, journal)
        return True
    storage.at(folder).remove(_journal_path(folder))
    return False


def _parents(folder: str, names: Iterable[str]) -> list[str]:
    return sorted({folder, *(os.path.dirname(f"{folder}/{name}") for name in names)})


def _stamp(path: str) -> list[int] | None:
    info = storage.at(path).stat(path)
    return None if info is None else [info.size, info.modified_ns]


def _carry_out(folder: str, journal: dict[str, Any]) -> None:
    files, staged = storage.at(folder), staging_folder(folder, journal["run"])
    waiting = [name for name in journal["place"] if files.exists(f"{staged}/{name}")]
    placed = journal["place"].keys() - set(waiting)
    withdrawn = [name for name in journal["withdraw"] if name not in placed and files.exists(f"{folder}/{name}")]
    markers = list(journal["place"])[len(journal["place"]) - journal["markers"] :]
    with files.deferring_frees([f"{folder}/{name}" for name in withdrawn + waiting]):
        for name in withdrawn:
            files.remove(f"{folder}/{name}")
        files.sync(folder)
        for name in waiting:
            if name in markers:
                for parent in _parents(folder, placed):
                    files.sync(parent)
            files.move(f"{staged}/{name}", f"{folder}/{name}")
            placed.add(name)
    for parent in _parents(folder, waiting):
        files.sync(parent)
    files.remove(_journal_path(folder))
    files.remove_tree(staged)


def abandoned_staging(folder: str) -> list[str]:
    """Staging folders that no journal commits to. The caller holds the lock."""
    journal = read_sealed(_journal_path(folder))
    own = f"{folder}/{OWN_FOLDER}"
    found = [f"{own}/{entry.name}" for entry in storage.at(own).list(own) if entry.name.startswith(_STAGING_PREFIX)]
    return [path for path in found if not journal or path != staging_folder(folder, journal["run"])]
