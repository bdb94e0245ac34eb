"""A lock on an object store: an object that its owner keeps rewriting, and that others may take once it stops."""

import contextlib
import errno
import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any, Protocol

from recordcache.storage import retries
from recordcache.storage.base import FileInfo, Locked

RENEW_SECONDS = 5.0
EXPIRY_SECONDS = 30.0

_held_here: set[object] = set()


class _Store(Protocol):
    def stat(self, path: str) -> FileInfo | None: ...
    def read(self, path: str) -> bytes: ...
    def put(self, url: str, data: bytes, replacing: str | None = None) -> object: ...
    def remove(self, path: str) -> None: ...


def _machine() -> str:
    """Within one of these, a process id means the same process. A host name alone may be shared by containers."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot:
            return f"{boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno != errno.ESRCH
    return True


def _holder(store: _Store, url: str) -> dict[str, Any]:
    try:
        return dict(json.loads(store.read(url)))
    except (FileNotFoundError, ValueError):
        return {}


def _abandoned_version(store: _Store, url: str) -> str:
    """The version that we may replace, or "" if there is no lock. Watches another machine's lock, as clocks differ."""
    seen = store.stat(url)
    holder = _holder(store, url)
    if seen is None or not holder:
        return seen.version if seen else ""
    if holder["machine"] == _machine():
        # This very process may have left the lock behind, if the store was out of reach when it let go.
        is_held = holder["token"] in _held_here if holder["pid"] == os.getpid() else _is_running(holder["pid"])
        if is_held:
            raise Locked(holder["owner"])
        return seen.version
    # Looks are counted, not seconds: while the store is out of reach, a living owner cannot renew either.
    pause = RENEW_SECONDS / 5
    for _ in range(round(EXPIRY_SECONDS / pause)):
        time.sleep(pause)
        if (now := store.stat(url)) is None:
            return ""
        if now.version != seen.version:
            raise Locked(holder["owner"])
    return seen.version


@contextlib.contextmanager
def held(store: _Store, url: str, owner: str) -> Iterator[None]:
    identity = {"owner": owner, "machine": _machine(), "pid": os.getpid(), "token": secrets.token_hex(8)}

    def claim(replacing: str) -> None:
        try:
            store.put(url, json.dumps({**identity, "renewal": secrets.token_hex(8)}).encode(), replacing)
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            # If only the answer was lost, then the retry has met our own write.
            if (holder := _holder(store, url)).get("token") != identity["token"]:
                raise Locked(holder.get("owner", "another process")) from None

    def is_ours() -> bool:
        return _holder(store, url).get("token") == identity["token"]

    def renew() -> None:
        while not released.wait(RENEW_SECONDS):
            with contextlib.suppress(OSError, Locked):
                if (now := store.stat(url)) and is_ours():
                    claim(now.version)

    claim(_abandoned_version(store, url))
    released = threading.Event()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    _held_here.add(identity["token"])
    try:
        yield
    finally:
        _held_here.remove(identity["token"])
        released.set()
        with retries.hurried_if_ending():
            renewer.join()
        with contextlib.suppress(OSError):
            if is_ours():
                store.remove(url)
