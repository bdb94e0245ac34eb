"""Starts and stops servers on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
import time

import pytest

from tests.runners.install import TOOLS, is_ci, reason_missing


def unavailable(reason):
    """A developer may lack an engine. In CI a skip would leave it untested, with nobody the wiser."""
    if is_ci():
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def tool(name):
    if reason := reason_missing(name):
        unavailable(reason)
    return TOOLS / name


def require_isolation():
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        unavailable("this server listens on every interface; run it through tests/runners/isolated")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := condition():
                return result
        except Exception:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


@contextlib.contextmanager
def running(command, log, **settings):
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **settings
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class FlakyProxy:
    """Relays TCP. Whenever `should_drop(data)` holds for data in either direction, it cuts the connection within it."""

    def __init__(self, target_port):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._target = target_port
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.should_drop = lambda data: False
        self.dropped = 0
        self.relayed = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._target))
                for source, sink in ((near, far), (far, near)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=(source, sink), daemon=True).start()

    def _relay(self, source, sink):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                self.relayed += len(data)
                if self.should_drop(data):
                    self.dropped += 1
                    sink.sendall(data[: len(data) // 2])
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.close()
