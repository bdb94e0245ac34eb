"""The element that flows between the transforms."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordcache import utf8
from recordcache.errors import UsageError
from recordcache.units import Unit
from recordcache.utf8 import TEXT, Floats, Integers, Mask

_CATEGORY = pa.dictionary(pa.int32(), TEXT)
ROWS = pa.schema(
    {
        "position": pa.int64(),  # among the batch's scanned rows, from 0
        "row": pa.int64(),  # line or row, from 1 at the batch's start
        "transcript": TEXT,
        "speaker_id": _CATEGORY,
        "utterance_id": TEXT,
        "duration": pa.float64(),
        "audio_path": TEXT,
        "audio_bytes": pa.large_binary(),
        "offset": pa.float64(),  # set for a segment: the second at which it starts in its file
    }
)
_TYPES = {**dict(zip(ROWS.names, ROWS.types, strict=True)), "split": pa.dictionary(pa.int8(), TEXT)}
DROPPED = pa.schema(
    {
        "position": pa.int64(),
        "row": pa.int64(),
        "reason": TEXT,
        "split": TEXT,  # null if it was dropped before it had one
        "value": pa.float64(),
        "limit": pa.float64(),
        "transcript": TEXT,
        "audio_path": TEXT,
    }
)
SEEN = pa.schema({"path": TEXT, "state": TEXT})


class Verdicts:
    """Collects, for each row of a batch, the first reason to drop it."""

    def __init__(self, count: int) -> None:
        self.kept = np.ones(count, bool)
        self.reasons: list[str] = []
        self.choices = np.zeros(count, np.int8)
        self.values = np.full(count, np.nan)
        self.limits: list[float] = []

    def reject(
        self, reason: str, failing: Mask, values: Floats | Integers | None = None, limit: float = np.nan
    ) -> None:
        rows = np.flatnonzero(failing & self.kept)
        self.kept[rows] = False
        self.choices[rows] = len(self.reasons)
        self.reasons.append(reason)
        self.limits.append(limit)
        if values is not None:
            self.values[rows] = values[rows]

    def reject_below(self, reason: str, values: Floats | Integers, limit: float) -> None:
        self.reject(reason, values < limit, values, limit)

    def reject_above(self, reason: str, values: Floats | Integers, limit: float) -> None:
        self.reject(reason, values > limit, values, limit)


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows of one manifest, with their place in the input and what was dropped from them.

    A step of your own reads `rows`, and returns `keep(...)` or `with_columns(...)`. It must pass on every
    batch, empty ones too. The other fields are bookkeeping.
    """

    unit: Unit
    number: int  # within the unit, from 0
    last: bool  # of the unit
    rows: pa.RecordBatch = dataclasses.field(default_factory=lambda: pa.RecordBatch.from_pylist([], ROWS))
    scanned: int = 0
    dropped: pa.Table = dataclasses.field(default_factory=DROPPED.empty_table)
    seen: pa.Table = dataclasses.field(default_factory=SEEN.empty_table)  # audio files that decided something
    lines: int = 0  # of the manifest, blank ones included
    size: int = 0  # its share of the manifest's bytes
    numbered: bool = False  # some ids are row numbers
    probes: bool = False  # The manifest has no durations to go by.
    fault: str | None = None  # what stopped the reading after these rows
    reused: bool = False  # stands, empty, for a unit that an earlier run finished

    def with_columns(self, **columns: Any) -> "Batch":
        """Replaces or adds columns of `rows`."""
        merged = dict(zip(self.rows.schema.names, self.rows.columns, strict=True))
        for name, values in columns.items():
            merged[name] = _conformed(values, _TYPES.get(name))
        return dataclasses.replace(self, rows=pa.RecordBatch.from_pydict(merged))

    def in_split(self, split: str) -> Mask:
        column = self.rows["split"]
        mask: Mask = utf8.as_mask(pc.equal(column.dictionary, split)).take(column.indices.to_numpy())
        return mask

    def keep(self, mask: Any, reason: str) -> "Batch":
        """Keeps the rows where `mask` is true, and counts the others as `skipped_<reason>`."""
        check_reason(reason)
        if not hasattr(mask, "__len__") or len(mask) != self.rows.num_rows:
            raise UsageError(f"the filter {reason!r} must give one boolean for each row of the batch that it is handed")
        verdicts = Verdicts(self.rows.num_rows)
        verdicts.reject(reason, ~utf8.as_mask(_conformed(mask, pa.bool_())))
        return self.without(verdicts)

    def without(self, verdicts: Verdicts) -> "Batch":
        failed = np.flatnonzero(~verdicts.kept)
        if not len(failed):
            return self
        choices = verdicts.choices[failed]
        has_split = "split" in self.rows.schema.names
        dropped = {
            **{name: self.rows[name].take(failed) for name in ("position", "row", "transcript", "audio_path")},
            "reason": pa.array(verdicts.reasons, TEXT).take(choices),
            "split": self.rows["split"].take(failed).cast(TEXT) if has_split else pa.nulls(len(failed), TEXT),
            "value": utf8.floats(verdicts.values[failed]),
            "limit": utf8.floats(np.array(verdicts.limits, np.float64)[choices]),
        }
        all_dropped = pa.concat_tables([self.dropped, pa.table(dropped, DROPPED)])
        kept = utf8.take_each(self.rows.columns, np.flatnonzero(verdicts.kept))
        return dataclasses.replace(self, rows=pa.record_batch(kept, schema=self.rows.schema), dropped=all_dropped)

    def having_seen(self, paths: Sequence[str], states: Sequence[str]) -> "Batch":
        return dataclasses.replace(self, seen=pa.concat_tables([self.seen, pa.table([paths, states], schema=SEEN)]))

    def __reduce__(self) -> tuple[Callable[..., "Batch"], tuple[Any, ...]]:
        # Arrow's own pickling copies whole buffers, however small the slice.
        fields = dict(vars(self))
        tables = {name: to_ipc(fields.pop(name)).to_pybytes() for name in ("rows", "dropped", "seen")}
        return _restored, (fields, tables)


def check_reason(reason: str) -> None:
    if not re.fullmatch("[a-z][a-z0-9_]*", reason) or reason == "split":
        raise UsageError(f"a reason is a lower-case name such as 'has_digits', other than 'split'; not {reason!r}")


def _conformed(values: Any, kind: pa.DataType | None) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    array = values if isinstance(values, pa.Array) else pa.array(values)
    if kind is None or array.type == kind:
        return array
    return (array.cast(TEXT).dictionary_encode() if pa.types.is_dictionary(kind) else array).cast(kind)


def to_ipc(table: pa.Table | pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return sink.getvalue()


def from_ipc(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def _restored(fields: dict[str, Any], tables: dict[str, bytes]) -> Batch:
    rows = pa.ipc.open_stream(tables.pop("rows")).read_next_batch()
    return Batch(**fields, rows=rows, **{name: from_ipc(data) for name, data in tables.items()})
