"""Finds files: below a folder, or by a pattern."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterator

from recordcache import storage
from recordcache.errors import InputError
from recordcache.storage.base import Entry, FileInfo

Chooser = Callable[[str, list[Entry]], list[Entry]]

_WILDCARD = re.compile(r"[*?\[]")


def children(folder: str) -> list[Entry]:
    """Sorted bytewise, without hidden ones."""
    entries = [entry for entry in storage.at(folder).list(folder) if not entry.name.startswith(".")]
    return sorted(entries, key=lambda entry: entry.name.encode(errors="surrogateescape"))


def walk(folder: str, choose: Chooser = lambda folder, entries: entries) -> Iterator[tuple[str, FileInfo | None]]:
    """The files below `folder`, sorted by path component. `choose` picks the entries to take in each folder."""
    return _walk(folder, children(folder), choose, ())


def _walk(
    folder: str, entries: list[Entry], choose: Chooser, ancestors: tuple[str, ...]
) -> Iterator[tuple[str, FileInfo | None]]:
    files = storage.at(folder)
    real = files.resolve(folder)
    if real in ancestors:
        return
    entries = choose(folder, entries)
    listings = iter(files.map(children, [posixpath.join(folder, entry.name) for entry in entries if entry.is_folder]))
    for entry in entries:
        path = posixpath.join(folder, entry.name)
        if entry.is_folder:
            yield from _walk(path, next(listings), choose, (*ancestors, real))
        else:
            yield path, entry.info


def is_pattern(path: str) -> bool:
    """A file whose name has a wildcard in it is itself."""
    return bool(_WILDCARD.search(path)) and not (storage.at(path).exists(path) or storage.at(path).is_folder(path))


def glob(pattern: str) -> Iterator[tuple[str, Entry]]:
    """The files and folders that match, sorted by path component. `**` is any number of folders."""
    parts = pattern.rstrip("/").split("/")
    fixed = next(place for place in range(len(parts)) if is_pattern("/".join(parts[: place + 1])))
    found = dict(_matches("/".join(parts[:fixed]) or "/", parts[fixed:], ()))
    return iter(sorted(found.items(), key=lambda item: item[0].encode(errors="surrogateescape").split(b"/")))


def _matches(folder: str, parts: list[str], ancestors: tuple[str, ...]) -> Iterator[tuple[str, Entry]]:
    first, *rest = parts
    real = storage.at(folder).resolve(folder)
    if real in ancestors:
        return
    if first == "**":
        yield from _matches(folder, rest or ["*"], ancestors)
    for entry in children(folder):
        path = posixpath.join(folder, entry.name)
        if first == "**":
            yield from _matches(path, parts, (*ancestors, real)) if entry.is_folder and rest else ()
        elif fnmatch.fnmatchcase(entry.name, first):
            yield from [(path, entry)] if not rest else _matches(path, rest, ancestors) if entry.is_folder else ()


def files_matching(given: str) -> dict[str, int]:
    """The file that `given` names, or those that it matches, with their sizes."""
    found = (
        [(path, entry.info) for path, entry in glob(given) if not entry.is_folder]
        if is_pattern(given)
        else [(given, None)]
    )
    if storage.at(given).is_folder(given) and not storage.at(given).exists(given):
        raise InputError(f"{given} is a folder; name a file in it, or give a quoted glob such as '{given}/*.jsonl'")
    infos = {path: info or storage.at(path).stat(path) for path, info in found}
    if not infos or None in infos.values():
        raise InputError(f"there is no file at {given}, or it is a dead link; check the path")
    return {path: info.size for path, info in infos.items() if info}
