"""What a cache holds, from its sidecars and summary alone."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from recordcache import storage
from recordcache.cache import layout
from recordcache.cache.split_files import SplitFiles, open_split_files, splits_in
from recordcache.cache.summary import BuildSummary, read_summary
from recordcache.codec import compression
from recordcache.errors import CacheError, UsageError
from recordcache.model import reasons
from recordcache.rules import known_reasons

PERCENTILES = (0, 5, 25, 50, 75, 95, 100)
_SECONDS_PER_FRAME = 0.01


@dataclass(frozen=True)
class OpenCache:
    folder: str
    splits: dict[str, SplitFiles]
    summary: BuildSummary | None  # None if the reference or the trainer wrote the records


def open_cache(cache_dir: str | os.PathLike[str]) -> OpenCache:
    folder = storage.at(os.fspath(cache_dir)).resolve(os.fspath(cache_dir))
    splits = {split: open_split_files(folder, split) for split in splits_in(folder)}
    summary = read_summary(folder)
    counts = {split: files.sidecars["offsets"].count for split, files in splits.items()}
    describes_them = summary and counts == {split: each.records for split, each in summary.splits.items()}
    return OpenCache(folder, splits, summary if describes_them else None)


def seconds_of(files: SplitFiles) -> NDArray[np.float64]:
    """Each record's duration. Where a cache is too old to have it, it is estimated from the frames."""
    sidecars = files.sidecars
    if {"num_samples", "sample_rates"} <= sidecars.keys() and sidecars["sample_rates"].array.all():
        exact: NDArray[np.float64] = sidecars["num_samples"].array / sidecars["sample_rates"].array
        return exact
    estimated: NDArray[np.float64] = (sidecars["estimated_frames"].array.clip(min=1) - 1) * _SECONDS_PER_FRAME
    return estimated


def _percentiles(values: NDArray[Any]) -> dict[str, float]:
    """Each is a value that occurs. Sorting is vectorised, and quicker than selecting seven ranks."""
    ordered = np.sort(values)
    return {f"p{each}": ordered[(len(ordered) - 1) * each // 100].item() for each in PERCENTILES if len(ordered)}


def inspect_cache(cache_dir: str | os.PathLike[str]) -> dict[str, Any]:
    """What `recordcache inspect --json` prints."""
    cache = open_cache(cache_dir)
    splits = {}
    summary = cache.summary
    for split, files in cache.splits.items():
        seconds = seconds_of(files)
        lengths = files.sidecars.get("transcript_lengths")
        splits[split] = {
            "records": len(seconds),
            "hours": float(seconds.sum()) / 3600,
            "duration_seconds": _percentiles(seconds),
            "transcript_chars": _percentiles(lengths.array) if lengths else {},
            "dropped": reasons.drops(summary.splits[split].counters) if summary else None,
            "counters": summary.splits[split].counters if summary else None,
        }
    sources = [{"path": each.path, "counters": each.counters} for each in summary.sources] if summary else None
    return {"cache": cache.folder, "splits": splits, "sources": sources, "options": summary and summary.options}


def read_rejects(cache: OpenCache, reason: str | None = None) -> Iterator[dict[str, Any]]:
    """The dropped rows in input order: all, or those of one reason."""
    if not (cache.summary and layout.REJECTS in cache.summary.files):
        raise CacheError(f"{cache.folder} has no list of dropped rows; build it with recordcache, without --no-rejects")
    known = dict.fromkeys(itertools.chain(*(reasons.drops(each.counters) for each in cache.summary.splits.values())))
    if reason is not None and reason not in {*known, *known_reasons()} - {"split"}:
        raise UsageError(f"{reason!r} is no reason for dropping a row; this cache has: {', '.join(known) or 'none'}")
    path = f"{cache.folder}/{layout.REJECTS}"
    needle = f'"reason":"{reason}"'.encode() if reason else b""
    with storage.at(path).open(path) as stream:
        yield from (orjson.loads(line) for line in compression.plain_stream(stream, path) if needle in line)
