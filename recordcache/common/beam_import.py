"""Keeps Beam's import from logging, and from dawdling."""

import contextlib
import gc
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def beam_import_silenced() -> Iterator[None]:
    root = logging.getLogger()
    placeholder = logging.NullHandler()
    collecting = gc.isenabled()

    def is_news(record: logging.LogRecord) -> bool:
        return "apitools not found" not in record.getMessage()

    root.addHandler(placeholder)  # Otherwise Beam's warning installs a handler on the user's root logger.
    root.addFilter(is_news)
    gc.disable()  # A third of the import goes on collections that free nothing.
    try:
        yield
    finally:
        root.removeFilter(is_news)
        root.removeHandler(placeholder)
        if collecting:
            gc.enable()
