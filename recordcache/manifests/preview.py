"""What a build would read and drop, judged by a sample. It writes nothing and starts no pipeline."""

import collections
import dataclasses
import itertools
from dataclasses import dataclass, field

from recordcache.batch import Batch
from recordcache.errors import InputError
from recordcache.manifests.columns import Columns
from recordcache.manifests.planning import Planned, place_units, plan_manifest
from recordcache.manifests.reading import read_unit
from recordcache.manifests.sources import Listing, list_manifests
from recordcache.options import BuildOptions
from recordcache.rules.filters import filter_batch
from recordcache.rules.splits import assign_splits
from recordcache.units import Run

_MOST_MANIFESTS, _MOST_UNITS, _ROWS_PER_UNIT = 24, 24, 500
_UNIT_BYTES = 8 << 20


@dataclass
class Preview:
    listing: Listing
    columns: dict[Columns, list[str]] = field(default_factory=dict)  # with the sampled manifests that have them
    sampled: int = 0
    outcomes: collections.Counter[str] = field(default_factory=collections.Counter)  # rows by split or drop reason
    audio_paths: list[str] = field(default_factory=list)  # of the sampled rows that are kept and need their file
    notes: list[str] = field(default_factory=list)


def preview_build(options: BuildOptions) -> Preview:
    """Raises for a fault that the sample shows."""
    options = dataclasses.replace(options, unit_bytes=min(options.unit_bytes, _UNIT_BYTES))
    preview = Preview(list_manifests(options))
    manifests = preview.listing.manifests
    firsts = {manifest.source: manifest.number for manifest in reversed(manifests)}
    chosen = sorted({*firsts.values(), *range(0, len(manifests), len(manifests) // _MOST_MANIFESTS + 1)})
    plans = [_thinned(plan_manifest(manifests[number], options), _MOST_UNITS // len(chosen)) for number in chosen]
    for unit in place_units(plans, options, Run("", "", None)):
        preview.notes += unit.notes
        batch, *following = itertools.islice(read_unit(unit, options), 2)  # A fault follows the rows before it.
        if fault := [batch, *following][-1].fault:
            raise InputError(fault)
        if unit.span.layout is not None:
            paths = preview.columns.setdefault(unit.span.layout.columns, [])
            paths += [unit.manifest.path] * (unit.manifest.path not in paths)
        _count(dataclasses.replace(batch, rows=batch.rows[:_ROWS_PER_UNIT]), preview, options)
    return preview


def _thinned(plan: Planned, most_spans: int) -> Planned:
    return dataclasses.replace(plan, spans=plan.spans[:: len(plan.spans) // max(most_spans, 1) + 1])


def _count(batch: Batch, preview: Preview, options: BuildOptions) -> None:
    end = batch.rows["position"][-1].as_py() + 1 if batch.rows.num_rows == _ROWS_PER_UNIT else batch.scanned
    judged = assign_splits(filter_batch(batch, options), options)
    reasons = [
        row["reason"] for row in judged.dropped.select(["position", "reason"]).to_pylist() if row["position"] < end
    ]
    preview.outcomes.update(judged.rows["split"].to_pylist() + reasons)
    preview.sampled += end
    without_bytes = judged.rows["audio_path"].filter(judged.rows["audio_bytes"].is_null())
    preview.audio_paths += without_bytes.to_pylist()
