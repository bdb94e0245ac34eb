"""What S3 and Google Cloud Storage have in common."""

import abc
import contextlib
import errno
import io
import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

from recordcache.storage import lease
from recordcache.storage.base import Bytes, Entry, FileInfo, FileReplaced, R, Sink, Storage, T

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

CONNECTIONS = 32
PART_BYTES = 16 << 20

_READ_AHEAD_BYTES = 1 << 18
_ATTEMPTS = 6
_ERRNOS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 409: errno.ESTALE, 412: errno.ESTALE}
_PASSING = (None, 408, 429, 500, 502, 503, 504)  # None: the connection failed
_QUERY = re.compile(r"\?\S+")  # It may hold a signature or an upload's token.


class Upload(Protocol):
    """A large object on its way up. It is invisible until `commit`."""

    def add(self, part: bytes) -> None: ...
    def commit(self) -> None: ...
    def abort(self) -> None: ...


def split_url(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


class ObjectStorage(Storage):
    """Subclasses make single requests; this class retries them and turns their failures into `OSError`s."""

    def __init__(self) -> None:
        # At the debug level these log request headers, credentials among them.
        for name in ("botocore", "boto3", "s3transfer", "google", "urllib3"):
            logging.getLogger(name).setLevel(logging.WARNING)

    @abc.abstractmethod
    def _status(self, error: Exception) -> int | None:
        """The HTTP status behind a client's error, or None if there was no answer. Raises any other error again."""

    @abc.abstractmethod
    def _head(self, url: str) -> FileInfo: ...

    @abc.abstractmethod
    def _get(self, url: str, span: tuple[int, int] | None, version: str | None) -> bytes: ...

    @abc.abstractmethod
    def _put(self, url: str, data: bytes, replacing: str | None) -> str:
        """The new version. `replacing` is the version that must be there, or "" if none may."""

    @abc.abstractmethod
    def _page(self, prefix: str, token: str | None, *, deep: bool, most: int) -> tuple[list[Entry], str | None]:
        """Entries named relative to `prefix`, and the next page's token."""

    @abc.abstractmethod
    def _delete(self, url: str) -> None: ...

    @abc.abstractmethod
    def _copy(self, source: str, target: str) -> None: ...

    @abc.abstractmethod
    def _upload(self, url: str) -> Upload: ...

    def request(self, url: str, call: Callable[..., R], *args: Any, attempts: int | None = None, **settings: Any) -> R:
        attempt = 1
        while True:
            try:
                return call(*args, **settings)
            except Exception as error:
                status = self._status(error)
                if status not in _PASSING or attempt == (attempts or _ATTEMPTS):
                    code = _ERRNOS.get(status or 0, errno.EIO)
                    raise OSError(code, _QUERY.sub("", str(error)) or os.strerror(code), url) from None
            time.sleep(0.1 * 2**attempt)
            attempt += 1

    def stat(self, path: str) -> FileInfo | None:
        try:
            return self.request(path, self._head, path) if split_url(path)[1] else None
        except FileNotFoundError:
            return None

    def is_folder(self, path: str) -> bool:
        return next(self._entries(path, deep=True, page_size=1), None) is not None

    def resolve(self, path: str) -> str:
        return path.rstrip("/")

    def _entries(self, folder: str, *, deep: bool, page_size: int = 1000) -> Iterator[Entry]:
        token = None
        with contextlib.suppress(FileNotFoundError):
            while True:
                page, token = self.request(
                    folder, self._page, f"{folder.rstrip('/')}/", token, deep=deep, most=page_size
                )
                yield from (entry for entry in page if entry.name and not entry.name.endswith("/"))
                if not token:
                    return

    def list(self, folder: str) -> Iterator[Entry]:
        return self._entries(folder, deep=False)

    def open(self, path: str) -> BinaryIO:
        return io.BufferedReader(_Reader(self.pin(path)), _READ_AHEAD_BYTES)

    def pin(self, path: str) -> "_PinnedObject":
        return _PinnedObject(path, self.request(path, self._head, path))

    def read(self, path: str) -> bytes:
        return self.request(path, self._get, path, None, None)

    def read_range(self, url: str, start: int, stop: int, version: str) -> bytes:
        try:
            return self.request(url, self._get, url, (start, stop), version)
        except OSError as error:
            if error.errno in (errno.ESTALE, errno.ENOENT):
                raise FileReplaced(
                    f"{url} was replaced by a different build or version while it was open; open it again"
                ) from None
            raise

    def put(self, url: str, data: bytes, replacing: str | None = None) -> str:
        return self.request(url, self._put, url, data, replacing)

    @contextlib.contextmanager
    def create(self, path: str, *, durable: bool = True) -> Iterator[Sink]:
        writer = _Writer(self, path)
        try:
            yield writer
            writer.commit()
        except BaseException:
            with contextlib.suppress(OSError):
                writer.abort()
            raise

    def write_all(self, folder: str, files: Iterable[tuple[str, Bytes]]) -> None:
        self.map(lambda file: self.write(f"{folder}/{file[0]}", file[1]), files)

    def move(self, source: str, target: str) -> None:
        self.request(source, self._copy, source, target)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.request(path, self._delete, path)

    def remove_tree(self, folder: str) -> None:
        self.map(self.remove, [f"{folder}/{entry.name}" for entry in self._entries(folder, deep=True)])

    def sync(self, path: str) -> None:
        """An object is durable once it is visible."""

    def lock(self, path: str, owner: str) -> contextlib.AbstractContextManager[None]:
        return lease.held(self, path, owner)

    def map(self, task: Callable[[T], R], items: Iterable[T]) -> Iterable[R]:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            return tuple(pool.map(task, items))


class _PinnedObject:
    def __init__(self, url: str, info: FileInfo) -> None:
        self._url, self.info = url, info

    def read(self, start: int, length: int) -> bytes:
        from recordcache.storage import object_store  # Looked up each time: a forked child needs its own client.

        stop = min(start + length, self.info.size)
        return object_store(self._url).read_range(self._url, start, stop, self.info.version) if start < stop else b""

    def mapped(self) -> None:
        return None

    def close(self) -> None:
        """Nothing is held open."""


class _Reader(io.RawIOBase):
    def __init__(self, pinned: _PinnedObject) -> None:
        self._pinned, self._position = pinned, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._pinned.info.size)[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        data = self._pinned.read(self._position, len(target))
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return self.read(max(self._pinned.info.size - self._position, 0)) or b""


class _Writer:
    def __init__(self, store: ObjectStorage, url: str) -> None:
        self._store, self._url = store, url
        self._pending, self._written = bytearray(), 0
        self._upload: Upload | None = None

    def write(self, data: Bytes) -> None:
        self._pending += data
        # Parts grow with the object, so that S3's 10,000 of them hold terabytes.
        if len(self._pending) >= max(PART_BYTES, self._written // 1000):
            self._send()

    def _send(self) -> None:
        self._upload = self._upload or self._store.request(self._url, self._store._upload, self._url)
        self._upload.add(bytes(self._pending))
        self._written += len(self._pending)
        self._pending.clear()

    def commit(self) -> None:
        if self._upload is None:
            self._store.put(self._url, bytes(self._pending))
            return
        if self._pending:
            self._send()
        self._upload.commit()

    def abort(self) -> None:
        if self._upload is not None:
            self._upload.abort()
