"""A file that can be read at random, as a stream."""

import io
from typing import TYPE_CHECKING, BinaryIO

from recordcache.storage.base import RandomAccess

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_READ_AHEAD_BYTES = 1 << 18


def stream_of(file: RandomAccess, buffer_bytes: int = _READ_AHEAD_BYTES) -> BinaryIO:
    """A buffered stream with a position of its own."""
    return io.BufferedReader(_Reader(file), buffer_bytes)


class _Reader(io.RawIOBase):
    def __init__(self, pinned: RandomAccess) -> None:
        self._pinned = pinned
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._pinned.info.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        data = self._pinned.read(self._position, len(target))
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return self.read(max(self._pinned.info.size - self._position, 0)) or b""
