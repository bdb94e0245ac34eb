"""The input, cut into pieces of work."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Manifest:
    """One file of rows."""

    path: str
    format: str
    base: str  # what relative audio paths are joined to
    size: int
    version: str
    splits: tuple[str, ...]  # the splits that its source fills
    clips: str = ""  # Common Voice: the folder of the clips that its rows name
    joined: tuple[str, ...] = ()  # the path and version of a file that supplies its durations
    repeat: int = 0  # how often it was listed before; each listing may number its rows differently
    # Its place may change between builds without changing its shards, so fingerprints, which use `repr`, leave it out.
    source: int = field(default=0, repr=False)
    number: int = field(default=0, repr=False)
    named: bool = field(default=True, repr=False)  # False if it was found in a folder
    fault: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Span:
    """A part of a manifest that can be read on its own."""

    start: int  # in the format's own measure: bytes, or row groups
    stop: int
    size: int  # its share of the file's bytes
    layout: Any = None  # what planning learnt about the file; None if there is nothing to read
    rows: int = 0  # known only for formats whose row numbers can serve as ids


@dataclass(frozen=True, slots=True)
class Run:
    """One run of a build's pipeline."""

    id: str
    work_dir: str
    version: str | None  # of the steps between reading and writing; None if shards must not be reused
    supervised: bool = False  # a launcher holds the lock, watches and publishes
    one_machine: bool = False
    reach: tuple[tuple[str, int], ...] = ()  # how many units to read for each split that has a sample limit


@dataclass(frozen=True, slots=True)
class Unit:
    """A span with its place in the input order."""

    manifest: Manifest
    span: Span
    run: Run
    index: int  # among the units that fill the same splits
    count: int  # of those units
    splits: tuple[str, ...]  # the splits that it is read for
    rows_before: int  # in its source
    fault: str | None = None
    notes: tuple[str, ...] = ()
