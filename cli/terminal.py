"""Printing. Text from a corpus must not steer the terminal."""

import re
import sys
from collections.abc import Sequence
from typing import TextIO

# Control characters, line separators, and the marks that reorder the text around them.
_STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def say(text: str = "", stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    safe = _STEERING.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    encoding = stream.encoding or "utf-8"
    print(safe.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say_table(rows: Sequence[Sequence[str]], left_columns: int = 1) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, widths, strict=True)
        say(
            "  ".join(
                cell.ljust(width) if n < left_columns else cell.rjust(width) for n, (cell, width) in enumerate(cells)
            ).rstrip()
        )


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"
