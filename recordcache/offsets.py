"""Offset indexes: headerless little-endian integers that say where each entry of a file starts."""

import sys
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

OFFSET = np.dtype("<u8")


class ReadsRanges(Protocol):
    def read(self, start: int, length: int) -> bytes: ...


def starts(lengths: NDArray[Any], first: int = 0) -> NDArray[np.uint64]:
    """Where entries of these lengths start, when the first starts at `first`."""
    ends = np.cumsum(lengths, dtype=OFFSET)
    return ends - lengths.astype(OFFSET) + np.uint64(first)


def as_integers(values: NDArray[Any]) -> "memoryview | NDArray[Any]":
    """A view that is several times quicker than NumPy at fetching one Python integer."""
    return (
        values.data.cast("B").cast("Q" if values.itemsize == 8 else "I")
        if sys.byteorder == "little" and len(values)
        else values
    )


class OffsetIndex:
    """Entry `i` runs from its start to the next one's, and the last entry to `end`."""

    def __init__(self, entry_starts: NDArray[Any], end: int) -> None:
        self._starts = as_integers(entry_starts)
        self._last = len(entry_starts) - 1
        self.end = end

    def __len__(self) -> int:
        return self._last + 1

    def span(self, index: int) -> tuple[int, int]:
        return int(self._starts[index]), int(self._starts[index + 1]) if index < self._last else self.end
