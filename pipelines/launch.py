"""Runs a pipeline while watching its progress, and stops it cleanly."""

import contextlib
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from recordcache import publishing, storage
from recordcache.errors import RecordCacheError
from recordcache.pipelines.runners import Runner
from recordcache.quiet import beam_import_silenced
from recordcache.units import Run
from recordcache.work import runs

_POLL_SECONDS = 0.2
_BEAM_STEP = re.compile(r" \[while running '.*'\]$")


@contextlib.contextmanager
def supervising(folder: str, run: Run) -> Iterator[None]:
    """Clears away what earlier runs left, and at the end what this one leaves. The caller holds the folder's lock."""
    _clear(folder, run)
    runs.start(run)
    try:
        yield
    finally:
        runs.stop(run)
        with contextlib.suppress(OSError):  # The next run tries again.
            _clear(folder, run)


def _clear(folder: str, run: Run) -> None:
    for leftover in (runs.runs_folder(run.work_dir), *publishing.abandoned_staging(folder)):
        storage.at(leftover).remove_tree(leftover)


def launch(transform: Any, runner: Runner, run: Run, poll: Callable[[], None]) -> None:
    """The pipeline runs in a thread of its own, because the local runner blocks until it ends."""
    with beam_import_silenced():
        import apache_beam as beam

    pipeline = beam.Pipeline(options=runner.pipeline_options())
    _ = pipeline | transform
    failures: list[BaseException] = []
    ended = threading.Event()

    def run_to_end() -> None:
        try:
            pipeline.run().wait_until_finish()
        except BaseException as error:
            failures.append(error)
        finally:
            ended.set()

    with _expected_logs_hidden():
        threading.Thread(target=run_to_end, name="recordcache-pipeline", daemon=True).start()
        try:
            pause = _POLL_SECONDS
            while not ended.wait(pause):
                began = time.monotonic()
                poll()
                pause = max(_POLL_SECONDS, 20 * (time.monotonic() - began))
        except BaseException:
            runs.stop(run)
            ended.wait(5)
            raise
        if failures:
            runs.stop(run)
            raise _plain(failures[0])
    poll()


def _plain(error: BaseException) -> BaseException:
    """A worker's error as it was raised, without what Beam has wrapped around it."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, RecordCacheError):
            return type(cause)(_BEAM_STEP.sub("", str(cause)))
        if isinstance(cause, OSError) and cause.errno:
            return cause
        cause = cause.__cause__ or cause.__context__
    return error


@contextlib.contextmanager
def _expected_logs_hidden() -> Iterator[None]:
    """The local runner doubts that threads help, and logs a traceback for each error that it then raises."""

    def is_news(record: logging.LogRecord) -> bool:
        return record.levelno < logging.WARNING

    names = ("runners.portability.fn_api_runner.fn_runner", "runners.common")
    loggers = [logging.getLogger(f"apache_beam.{name}") for name in names]
    for logger in loggers:
        logger.addFilter(is_news)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_news)
