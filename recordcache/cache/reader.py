"""Reads a split of a cache at random. Imports neither Beam nor torch."""

import base64
import operator
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex, overload

import orjson
from numpy.typing import NDArray

from recordcache import storage
from recordcache.cache.blobs import read_blob
from recordcache.cache.columns import ExtraColumns, ExtraRow
from recordcache.cache.split_files import Build, SplitFiles, open_split_files
from recordcache.codec.offsets import OffsetIndex
from recordcache.errors import CacheError, UsageError
from recordcache.model.schema import RECORD_FIELDS

_LONGEST_RECORD = 1 << 30


_STORED_AS_IS = [name for name in RECORD_FIELDS if name != "audio_blob_path"]
_stored_values = operator.itemgetter(*_STORED_AS_IS)


class _WithExtra:
    """Holds `extra` apart from the dataclass's fields, which programs list and compare."""

    __slots__ = ("_extra",)
    _extra: ExtraRow | dict[str, Any]

    @property
    def extra(self) -> dict[str, Any]:
        """The record's `source` and the columns that were kept with it. Empty if the cache has none."""
        values: ExtraRow | dict[str, Any] = getattr(self, "_extra", {})
        return values.copy()


@dataclass(slots=True)
class Record(_WithExtra):
    """One utterance of a cache.

    Attributes:
        audio_path: Its audio file, if it has one.
        audio_bytes: The content of its blob, if it has one. That comes before the file.
        transcript: Its text.
        utterance_id: Its id.
        speaker_id: Its speaker, if that is known.
        has_speaker_id: Whether it is.
        estimated_frames: How many feature frames it has.
        num_samples: Its length at `sample_rate`. 0 if the cache is too old to say.
        sample_rate: The rate that its length is counted at, which need not be its audio's. 0 likewise.
    """

    audio_path: str | None
    audio_bytes: bytes | None
    transcript: str
    utterance_id: str
    speaker_id: str | None
    has_speaker_id: bool
    estimated_frames: int
    num_samples: int
    sample_rate: int

    def __repr__(self) -> str:
        shown = {name: repr(getattr(self, name)) for name in Record.__slots__}
        if self.audio_bytes is not None:
            shown["audio_bytes"] = f"<{len(self.audio_bytes)} bytes>"
        return f"Record({', '.join(f'{name}={value}' for name, value in shown.items())})"


def open_split(cache_dir: str | os.PathLike[str], split: str = "train") -> "Split":
    """Opens one split of a cache that recordcache, the reference or the trainer wrote.

    Args:
        cache_dir: The cache's folder.
        split: "train", "validation" or "test".

    Returns:
        Its records, as a sequence that reads each when it is asked for.

    Raises:
        CacheError: If there is no such cache or split, or it is damaged or has a newer format.
    """
    folder = os.fspath(cache_dir)
    folder = storage.at(folder).resolve(folder)
    return Split(folder, split, open_split_files(folder, split))


class Split(Sequence[Record]):
    """The records of a split, or a shard or slice of them. Safe across threads, fork and pickle.

    It keeps reading the build that it opened, even if another is published.
    """

    def __init__(self, cache_dir: str, name: str, files: SplitFiles, rows: range | None = None) -> None:
        self.cache_dir = cache_dir
        self.name = name
        self._files = files
        self._read = files.records.read
        self._index = OffsetIndex(files.sidecars["offsets"].items, files.sidecars["offsets"].count, files.size)
        self._rows = range(len(self._index)) if rows is None else rows
        items = {name: values.items for name, values in files.sidecars.items()}
        self._frames = items.get("estimated_frames")
        self._samples = items.get("num_samples")
        self._rates = items.get("sample_rates")
        if rows is None:
            self._check_ends()

    def _check_ends(self) -> None:
        if not self._index and not self._files.size:
            return
        if not self._index or self._index.span(0)[0] != 0:
            raise self._disagreement(0)
        self._payload(0)
        self._payload(len(self._index) - 1)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> "Split": ...

    def __getitem__(self, index: SupportsIndex | slice) -> "Record | Split":
        if isinstance(index, slice):
            return Split(self.cache_dir, self.name, self._files, self._rows[index])
        try:
            row = self._rows[index]
        except IndexError:
            raise IndexError(f"record {operator.index(index)} of a split with {len(self)}") from None
        return self._record(row)

    def __iter__(self) -> Iterator[Record]:
        return map(self._record, self._rows)

    def shard(self, rank: int, world_size: int, allow_uneven: bool = False) -> "Split":
        """The records for one process of a distributed run.

        Args:
            rank: The process's number, from 0.
            world_size: How many processes there are.
            allow_uneven: Whether to keep the last few records, although not every process gets one of them.

        Returns:
            Every `world_size`-th record, starting at `rank`.

        Raises:
            UsageError: If `rank` is out of range.
        """
        if not 0 <= rank < world_size:
            raise UsageError(f"rank must be from 0 to world_size - 1; got rank {rank} of {world_size}")
        return self[rank : len(self) if allow_uneven else len(self) - len(self) % world_size : world_size]

    def _record(self, row: int) -> Record:
        payload = self._payload(row)
        try:
            blob = payload.get("audio_blob_path")
            inline = payload.get("audio_bytes")  # Older caches of the trainer hold audio in base64.
            audio_path, has_speaker_id, speaker_id, transcript, utterance_id = _stored_values(payload)
            record = Record(
                audio_path,
                self._audio_bytes(blob, inline) if blob or inline else None,
                transcript,
                utterance_id,
                speaker_id,
                bool(has_speaker_id),
                0 if self._frames is None else self._frames[row],
                0 if self._samples is None else self._samples[row],
                0 if self._rates is None else self._rates[row],
            )
        except (KeyError, TypeError, ValueError) as error:
            raise CacheError(
                f"{self._files.path}, line {row + 1} is not a record ({error!r}); build the cache again"
            ) from None
        if self._files.columns is not None:
            record._extra = ExtraRow(self._files.columns, row)  # type: ignore[misc]
        return record

    def _audio_bytes(self, blob_path: str | None, inline: Any) -> bytes:
        return read_blob(self.cache_dir, blob_path) if blob_path else base64.b64decode(inline)

    def _payload(self, row: int) -> dict[str, Any]:
        start, stop = self._index.span(row)
        if start < stop <= self._index.end and stop - start < _LONGEST_RECORD:
            try:
                payload = orjson.loads(self._read(start, stop - start))
            except orjson.JSONDecodeError:
                raise self._disagreement(row) from None
            if type(payload) is dict:
                return payload
        raise self._disagreement(row)

    def _disagreement(self, row: int) -> CacheError:
        return CacheError(
            f"{self._files.path} disagrees with its offsets sidecar: there is no whole record where it puts"
            f" line {row + 1}. See `recordcache verify`, and build the cache again"
        )

    def _sidecar(self, name: str) -> NDArray[Any] | None:
        values = self._files.sidecars.get(name)
        rows = self._rows
        return None if values is None else values.array[rows.start :: rows.step][: len(rows)]

    @property
    def offsets(self) -> NDArray[Any] | None:
        """Like the other sidecars: a read-only, memory-mapped array with one value per record, or None if absent."""
        return self._sidecar("offsets")

    @property
    def estimated_frames(self) -> NDArray[Any] | None:
        return self._sidecar("estimated_frames")

    @property
    def num_samples(self) -> NDArray[Any] | None:
        return self._sidecar("num_samples")

    @property
    def sample_rates(self) -> NDArray[Any] | None:
        return self._sidecar("sample_rates")

    @property
    def transcript_lengths(self) -> NDArray[Any] | None:
        return self._sidecar("transcript_lengths")

    @property
    def token_lengths(self) -> NDArray[Any] | None:
        return self._sidecar("token_lengths")

    @property
    def extra_columns(self) -> ExtraColumns | None:
        """The whole split's kept columns, or None if it has none. `Record.extra` gives one record's."""
        return self._files.columns

    def __repr__(self) -> str:
        return f"<Split {self.name!r} of {self.cache_dir}: {len(self)} records>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.cache_dir, self.name, self._files.build, self._rows)


def _reopen(cache_dir: str, split: str, build: Build, rows: range) -> Split:
    files = open_split_files(cache_dir, split)
    if not build.is_same_as(files.build, files.path):
        raise CacheError(f"{cache_dir} holds a different build than when this split was opened; open it again")
    return Split(cache_dir, split, files, rows)
