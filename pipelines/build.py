"""Runs a build: lock, check for earlier work, run the pipeline, publish."""

import collections
import dataclasses
from typing import Any

from recordcache import storage
from recordcache.cache.advice import advise
from recordcache.cache.ownership import check_room
from recordcache.cache.publish import publish_cache
from recordcache.cache.summary import BuildSummary, read_summary
from recordcache.errors import CacheError, InputError
from recordcache.manifests.sources import Listing, changed_during_build, check_unchanged, list_manifests
from recordcache.options import BuildOptions
from recordcache.pipelines.launch import OnProgress, launch, progress_poll, supervising
from recordcache.pipelines.preflight import checked_runner
from recordcache.pipelines.runners import Runner
from recordcache.publishing import journal
from recordcache.publishing.ownership import Permission
from recordcache.units import Run
from recordcache.work import last_build, outcome, receipts, reuse, runs

# Units in the first wave under a sample limit. A job on a cluster takes minutes to start, so it does more.
_FIRST_WAVE, _FIRST_WAVE_ON_CLUSTER = 2, 64


def build_cache(
    options: BuildOptions,
    *,
    steps: Any = None,
    version: str | None = None,
    on_progress: OnProgress = None,
) -> BuildSummary:
    """Does what `recordcache build` does. Raises a `RecordCacheError` or `OSError` if that fails.

    `steps` is a Beam transform from `Batch` to `Batch` that runs after the filters. With it, earlier
    work is reused only under a `version`, which you change whenever the steps change.
    """
    runner = checked_runner(options)
    cache_dir = options.cache_dir
    journal.check_folder("--record-cache-dir", cache_dir)
    listing = list_manifests(options)
    permission = Permission.of(options.overwrite, listing.paths)
    if options.work_dir:
        journal.check_folder("--work-dir", str(options.work_dir))
    work_dir = runs.work_folder(cache_dir, options.work_dir)
    run_id = journal.new_run_id()
    # Steps without a version still reuse shards between the waves of this run.
    version = runs.steps_version(steps is not None, version) or f"run {run_id}"
    run = Run(run_id, work_dir, version, supervised=True, one_machine=runner.is_local)
    inputs = last_build.inputs_fingerprint(options, listing, version)
    with journal.locked(cache_dir, "another build"):
        read_summary(cache_dir)  # Refuses to replace a cache of a newer format.
        journal.complete(cache_dir)
        check_room(cache_dir, options.splits, rejects=options.rejects, permission=permission)
        summary = None if options.fresh else last_build.current_summary(cache_dir, inputs)
        if summary is None:
            with supervising(cache_dir, run):
                if options.fresh:
                    storage.at(work_dir).remove_tree(receipts.shards_folder(work_dir))
                summary = _stage(options, steps, listing, runner, run, on_progress)
                _check_unchanged(listing)
                if last_build.inputs_fingerprint(options, listing, version) != inputs:
                    raise changed_during_build(str(options.tokenizer_model))
                last_build.remember(cache_dir, run, inputs, summary)
                publish_cache(cache_dir, run.id, summary, permission)
                last_build.remember_versions(cache_dir, summary)
                if not options.sample_limits:  # A trial with limits must not cost the full build its shards.
                    reuse.drop_unused_shards(run)
        return dataclasses.replace(summary, warnings=listing.warnings + summary.warnings + advise(summary, options))


def _stage(
    options: BuildOptions,
    steps: Any,
    listing: Listing,
    runner: Runner,
    run: Run,
    on_progress: OnProgress,
) -> BuildSummary:
    """Beam batch has no early exit, so sample limits are met by running over ever more of the input."""
    from recordcache.transforms import BuildRecordCache

    poll = progress_poll(run, options, sum(manifest.size for manifest in listing.manifests), on_progress)
    outcome.write_manifests(run, listing.manifests)
    # Which ids repeat must not depend on how far a wave has read.
    limited = () if options.unique_ids else options.sample_limits
    reach = dict.fromkeys(limited, _FIRST_WAVE if runner.is_local else _FIRST_WAVE_ON_CLUSTER)
    reused_units = None
    metrics: collections.Counter[str] = collections.Counter()
    while True:
        wave = dataclasses.replace(run, reach=tuple(reach.items()))
        metrics.update(launch(BuildRecordCache(options, steps=steps, _run=wave), runner, run, poll))
        result = outcome.take_outcome(run)
        if result.fault:
            # A manifest that was passed over may be the one that the user meant.
            raise InputError(". Also, ".join([result.fault, *listing.warnings[:2] * ("--column" in result.fault)]))
        # Later waves reuse this run's own work, which is no news.
        reused_units = result.reused_units if reused_units is None else reused_units
        if not result.unsatisfied:
            break
        reach.update({split: 2 * reach[split] for split in result.unsatisfied})
    summary = read_summary(journal.staging_folder(options.cache_dir, run.id))
    if summary is None:
        raise CacheError(f"the files staged in {options.cache_dir} were removed or damaged; run the build again")
    return dataclasses.replace(summary, reused_units=reused_units, metrics=dict(metrics))


def _check_unchanged(listing: Listing) -> None:
    files = storage.at(listing.manifests[0].path)
    tuple(files.map(check_unchanged, listing.manifests))
