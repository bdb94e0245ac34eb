"""Reads objects that are stored with `Content-Encoding: gzip`, as `gcloud storage cp --gzip-local` leaves them.

The store knows only their compressed size, and gzip cannot be entered in the middle. So their size is found by reading
them through, and they are read from a decompressed copy on the local disk.
"""

import contextlib
import dataclasses
import errno
import functools
import gzip
import os
import tempfile
import weakref
import zlib
from collections.abc import Generator

from recordcache.storage.base import FileInfo
from recordcache.storage.objects import CurrentStore, PinnedObject
from recordcache.storage.streams import stream_of

_BLOCK_BYTES = 1 << 20
_DOWNLOAD_BYTES = 8 << 20
_GZIP_MAGIC = b"\x1f\x8b"


def _content(store: CurrentStore, url: str, stored: FileInfo) -> Generator[bytes, None, None]:
    try:
        with (
            stream_of(PinnedObject(store, url, stored), _DOWNLOAD_BYTES) as raw,
            gzip.GzipFile(fileobj=raw) as content,
        ):
            while block := content.read(_BLOCK_BYTES):
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        cause = f"its Content-Encoding is gzip, but it does not decompress ({error}); upload it again"
        raise OSError(errno.EIO, cause, url) from None


@functools.lru_cache(maxsize=1 << 16)
def is_mere_label(store: CurrentStore, url: str, stored: FileInfo) -> bool:
    """Uploaders often give a `.gz` file this encoding without compressing it again. Its bytes are then its content."""
    if not url.lower().endswith((".gz", ".tgz")):
        return False
    with contextlib.closing(_content(store, url, stored)) as blocks:
        return not next(blocks, b"").startswith(_GZIP_MAGIC)


@functools.lru_cache(maxsize=1 << 16)
def content_info(store: CurrentStore, url: str, stored: FileInfo) -> FileInfo:
    """`stored`, with the size of the content. The size in gzip's trailer is no help: it wraps at 4 GiB."""
    return FileInfo(sum(map(len, _content(store, url, stored))), stored.version, stored.modified_ns)


@dataclasses.dataclass(frozen=True)
class LocalCopy:
    """A `RandomAccess` to a file that has no name, and that is freed with its last user."""

    info: FileInfo
    descriptor: int

    def read(self, start: int, length: int) -> bytes:
        stop = min(start + length, self.info.size)
        # One call reads 2 GiB at most.
        offsets = range(start, stop, 1 << 30)
        return b"".join(os.pread(self.descriptor, min(stop - offset, 1 << 30), offset) for offset in offsets)

    def mapped(self) -> None:
        return None

    def close(self) -> None:
        """Others may share the copy."""


@functools.lru_cache(maxsize=4)  # A manifest is opened several times in a row.
def local_copy(store: CurrentStore, url: str, stored: FileInfo) -> LocalCopy:
    with tempfile.TemporaryFile() as file:
        file.writelines(_content(store, url, stored))
        copy = LocalCopy(FileInfo(file.tell(), stored.version, stored.modified_ns), os.dup(file.fileno()))
    weakref.finalize(copy, os.close, copy.descriptor)
    return copy
