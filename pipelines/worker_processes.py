"""Notices when a local worker process dies. Beam's direct runner would wait for it for ever."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

from recordcache.errors import RecordCacheError

_WAITS_FOR_WORKER = "run_worker"  # the names of Beam's threads
_TALK_TO_WORKER = ("beam_control_read", "read_grpc_client_inputs")


@contextlib.contextmanager
def watching_workers() -> Iterator[None]:
    """Raises inside the block, by a signal. So it does nothing unless this is the main thread."""
    launcher = threading.current_thread()
    earlier_hook = threading.excepthook
    if launcher is not threading.main_thread():
        yield
        return

    def on_thread_error(failure: threading.ExceptHookArgs) -> None:
        name = failure.thread.name if failure.thread else ""
        if name == _WAITS_FOR_WORKER and launcher.ident:
            signal.pthread_kill(launcher.ident, signal.SIGUSR1)
        elif name not in _TALK_TO_WORKER:
            earlier_hook(failure)

    def fail(*_: object) -> None:
        if sys.exception() is None:  # Otherwise the run is already ending.
            raise RecordCacheError(
                "a worker process died, perhaps for lack of memory. Run the same command again, with fewer --threads"
            )

    earlier_handler = signal.signal(signal.SIGUSR1, fail)
    threading.excepthook = on_thread_error
    try:
        yield
    finally:
        threading.excepthook = earlier_hook
        signal.signal(signal.SIGUSR1, earlier_handler)
