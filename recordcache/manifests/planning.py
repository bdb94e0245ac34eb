"""Cuts manifests into units, and gives each unit its place in the input order."""

import collections
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from recordcache.errors import InputError
from recordcache.manifests.columns import NotAManifest, unmatched_mappings
from recordcache.manifests.formats import reader_of
from recordcache.options import BuildOptions
from recordcache.spool import SortedSpool
from recordcache.units import Manifest, Run, Span, Unit


@dataclass(frozen=True)
class Planned:
    manifest: Manifest
    spans: Sequence[Span]  # at least one, so that every manifest is accounted for in the end
    fault: str | None = None
    unusable: bool = False  # the fault is only that it has no transcript or audio column
    unmatched: Sequence[str] = ()  # fields that `--column` maps to columns which it lacks


def plan_manifest(manifest: Manifest, options: BuildOptions) -> Planned:
    nothing = [Span(0, 0, manifest.size)]
    if manifest.fault:
        return Planned(manifest, nothing, manifest.fault)
    try:
        spans = reader_of(manifest).plan(manifest, options)
    except InputError as error:
        return Planned(manifest, nothing, str(error), unusable=isinstance(error, NotAManifest))
    unmatched = unmatched_mappings(spans[0].layout.columns, options) if spans else []
    return Planned(manifest, spans or nothing, unmatched=unmatched)


def place_units(plans: Iterable[Planned], options: BuildOptions, run: Run) -> Iterator[Unit]:
    """The units that `run` is to read. Holds one manifest's plan at a time."""
    counts: collections.Counter[tuple[str, ...]] = collections.Counter()
    usable_sources: set[int] = set()
    matched_nowhere: set[str] | None = None
    with contextlib.closing(SortedSpool[Planned]()) as spool:
        for plan in plans:
            spool.add(plan, plan.manifest.number)
        for plan in spool.in_order():
            counts[plan.manifest.splits] += len(plan.spans)
            if not plan.unusable:
                usable_sources.add(plan.manifest.source)
            if plan.spans[0].layout is not None:
                matched_nowhere = set(plan.unmatched) & (
                    set(plan.unmatched) if matched_nowhere is None else matched_nowhere
                )

        reach = dict(run.reach)
        indexes: collections.Counter[tuple[str, ...]] = collections.Counter()
        rows_before: collections.Counter[int] = collections.Counter()
        for plan in spool.in_order():
            manifest = plan.manifest
            fault, notes = _verdict(plan, manifest.source in usable_sources, matched_nowhere or set(), options)
            for span in plan.spans:
                index = indexes[manifest.splits]
                splits = tuple(split for split in manifest.splits if index < reach.get(split, index + 1))
                if splits:
                    count = counts[manifest.splits]
                    yield Unit(manifest, span, run, index, count, splits, rows_before[manifest.source], fault, notes)
                indexes[manifest.splits] += 1
                rows_before[manifest.source] += span.rows
                notes = ()


def _verdict(
    plan: Planned, source_is_usable: bool, matched_nowhere: set[str], options: BuildOptions
) -> tuple[str | None, tuple[str, ...]]:
    """The fault that stops the build at this manifest, and what to tell the user about it otherwise."""
    if plan.unusable and source_is_usable and not plan.manifest.named:
        return None, (f"passed over a file: {plan.fault}",)
    if plan.spans[0].layout is None:
        return plan.fault, ()
    notes = list(plan.spans[0].layout.notes)
    for field in plan.unmatched:
        lack = f"{plan.manifest.path} has no column {' or '.join(map(repr, options.mapped_columns(field)))}"
        if field in matched_nowhere:
            return f"{lack}, and no other manifest has; correct --column {field}=NAME", ()
        notes.append(f"{lack}, so --column {field}=NAME does nothing for it")
    return None, tuple(notes)
