"""The one seam through which recordcache reads and writes files."""

from recordcache.errors import UsageError
from recordcache.storage.base import Bytes, Entry, FileInfo, Locked, RandomAccess, Sink, Storage
from recordcache.storage.local import LocalStorage

__all__ = ["LOCAL", "Bytes", "Entry", "FileInfo", "Locked", "RandomAccess", "Sink", "Storage", "at", "is_remote"]

LOCAL = LocalStorage()


def is_remote(path: str) -> bool:
    return "://" in path and not path.startswith("/")


def at(path: str) -> Storage:
    """The storage that holds `path`."""
    if is_remote(path):
        raise UsageError(f"{path}: only local paths are supported")
    return LOCAL
