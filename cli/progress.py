"""A bar on a terminal, plain lines otherwise."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

from recordcache.work.runs import Progress

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def progress_display(noun: str) -> Iterator[Callable[[Progress], None]]:
    began, last_line = time.monotonic(), -float("inf")
    bar: Any = None

    def show(progress: Progress) -> None:
        nonlocal bar, last_line
        now, share = time.monotonic(), min(progress.size / max(progress.total_size, 1), 1)
        elapsed = now - began
        left = f"{tqdm.format_interval(elapsed * (1 - share) / share)} left" if share else "starting"
        figures = f"{progress.rows:,} {noun}, {progress.rows / elapsed:,.0f} {noun}/s, "
        figures += left if share < 0.999 else "finishing"
        if sys.stderr.isatty():
            if bar is None:
                bar = tqdm(total=1, bar_format="{percentage:3.0f}%|{bar}| {desc}", leave=False, dynamic_ncols=True)
            bar.n = share
            bar.set_description_str(figures)
        elif now - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = now
            print(f"{share:.0%}: {figures}", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()
