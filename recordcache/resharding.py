"""Cuts files of lines into zstd shards of equal length."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recordcache import compression, storage, utf8
from recordcache.checksums import ChecksumSink
from recordcache.errors import InputError
from recordcache.fragments import Fragment, fragment_path
from recordcache.line_blocks import LONGEST_DOCUMENT, LineTooLong, whole_lines
from recordcache.output_options import ReshardOptions
from recordcache.publishing.ledger import Output
from recordcache.publishing.ownership import Permission
from recordcache.rules.text import WHITESPACE
from recordcache.storage.walking import files_matching
from recordcache.units import Run
from recordcache.utf8 import ByteArray, Integers
from recordcache.work import runs

_BLOCK_BYTES = 2 << 20
_MOST_THREADS = 32  # More would wait for the one thread that reads, and each holds some 20 MB.
_PROGRESS_BYTES = 16 << 20
_NEWLINE, _RETURN = ord("\n"), ord("\r")
_MAY_START_BLANK = np.isin(np.arange(256), [each.encode()[0] for each in WHITESPACE])


def find_inputs(options: ReshardOptions) -> dict[str, int]:
    """Each input once, in order, with its size."""
    return {path: size for given in options.inputs for path, size in files_matching(str(given)).items()}


def shard_name(prefix: str, number: int, count: int) -> str:
    return f"{prefix}-{number:05d}-of-{count:05d}.jsonl.zst"


def shard_output(folder: str, prefix: str, permission: Permission) -> Output:
    """The place of the shards that start with `prefix`."""
    names = re.compile(re.escape(prefix) + r"-\d{5,}-of-\d{5,}\.jsonl\.zst")
    return Output(folder, permission, family=names, claimed=names)


def _tidied(block: bytes) -> tuple[ByteArray, Integers]:
    """A block without blank lines and with LF for CRLF, and its lines' offsets."""
    data = np.frombuffer(block, np.uint8)
    offsets = np.append(0, utf8.find(data, lambda part: part == _NEWLINE) + 1)
    starts, ends = offsets[:-1], offsets[1:]
    suspects = np.flatnonzero(_MAY_START_BLANK[data[starts]]).tolist()
    blank = [
        line for line in suspects if not block[starts[line] : ends[line]].decode(errors="replace").strip(WHITESPACE)
    ]
    returns = ends[data[ends - 2] == _RETURN] - 2 if len(data) > 1 else ends[:0]
    lines = utf8.splice(utf8.pack(data, offsets), returns, returns + 1)
    return utf8.unpack(lines.take(np.delete(np.arange(len(lines)), blank)) if blank else lines)


def _blocks(path: str) -> Iterator[tuple[ByteArray, Integers, int]]:
    """Tidied blocks, each with how far into the stored file reading has got."""
    lines = 0
    with storage.at(path).open(path) as stream:
        try:
            for block, _ in whole_lines(compression.plain_chunks(stream, path), _BLOCK_BYTES, LONGEST_DOCUMENT):
                data, offsets = _tidied(block)
                lines += len(offsets) - 1 if len(data) == len(block) else block.count(b"\n")
                yield data, offsets, stream.tell()
        except LineTooLong as error:
            raise error.at(path, lines + 1) from None


def count_lines(path: str, run: Run) -> int:
    count = 0
    for number, (_, offsets, _) in enumerate(_blocks(path)):
        count += len(offsets) - 1
        if not number % 64:
            runs.check_alive(run)
    return count


@dataclass(frozen=True)
class PlacedInput:
    number: int
    path: str
    first_line: int  # among the lines of all inputs
    lines: int | None  # None if it was not counted
    inputs: int  # how many are being cut


class _FragmentWriter(contextlib.ExitStack):
    """Ends a fragment wherever a shard ends."""

    def __init__(self, placed: PlacedInput, options: ReshardOptions, run: Run) -> None:
        super().__init__()
        self._placed, self._options, self._run = placed, options, run
        self._threads = max(1, min(options.workers, _MOST_THREADS) // placed.inputs)
        self._sink: storage.Sink | None = None
        self.line = placed.first_line
        self.fragments: list[Fragment] = []

    def write(self, data: ByteArray, offsets: Integers) -> None:
        per_shard = self._options.lines_per_shard
        while len(offsets) > 1:
            if self._sink is None:
                self._sink = self.enter_context(self._fragment())
            count = min(per_shard - self.line % per_shard, len(offsets) - 1)
            self._sink.write(data[offsets[0] : offsets[count]].data)
            self.line += count
            offsets = offsets[count:]
            if self.line % per_shard == 0:
                self._sink = None
                self.close()

    @contextlib.contextmanager
    def _fragment(self) -> Iterator[storage.Sink]:
        first_line = self.line
        path = fragment_path(self._options.folder, self._run)
        with storage.at(path).create(path) as file:
            summed = ChecksumSink(file)
            with compression.compressing(summed, self._options.compression_level, self._threads) as sink:
                yield sink
        shard = first_line // self._options.lines_per_shard
        self.fragments.append(Fragment(shard, self._placed.number, path, self.line - first_line, summed.checksum))


def cut_input(placed: PlacedInput, options: ReshardOptions, run: Run) -> list[Fragment]:
    reported_line, reported_position = placed.first_line, 0

    def report(position: int) -> None:
        nonlocal reported_line, reported_position
        runs.check_alive(run)
        runs.report_progress(
            run, f"{placed.number}-{position}", writer.line - reported_line, position - reported_position
        )
        reported_line, reported_position = writer.line, position

    with _FragmentWriter(placed, options, run) as writer:
        position = unreported = 0
        for data, offsets, position in _blocks(placed.path):
            writer.write(data, offsets)
            unreported += len(data)
            if unreported >= _PROGRESS_BYTES:
                report(position)
                unreported = 0
        report(position)
    if placed.lines not in (None, writer.line - placed.first_line):
        raise InputError(f"{placed.path} changed while it was read; run the command again once the file is complete")
    return writer.fragments
