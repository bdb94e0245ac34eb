"""From sources to batches."""

from collections.abc import Iterable, Iterator

import apache_beam as beam

from recordcache.batch import Batch
from recordcache.errors import InputError
from recordcache.manifests.planning import Planned, place_units, plan_manifest
from recordcache.manifests.reading import read_unit
from recordcache.manifests.sources import list_manifests, resolve_sources
from recordcache.options import BuildOptions
from recordcache.publishing import journal
from recordcache.transforms.elements import TOGETHER, Keyed, Step, StorageFn, count, count_drops
from recordcache.units import Manifest, Run, Unit
from recordcache.work import outcome, reuse, runs


class ReadManifests(beam.PTransform):
    """Reads the sources of `options` into `Batch`es, in parallel, also within one file.

    Give `version` to reuse the shards of earlier runs. It stands for all your code between here and
    `WriteShards`, so change it when that changes. A finished unit then passes as one empty batch.
    """

    def __init__(self, options: BuildOptions, *, version: str | None = None, _run: Run | None = None) -> None:
        super().__init__()
        resolve_sources(options)
        self._options, self._version, self._run = options, None if options.fresh else version, _run

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        options = self._options
        run = self._run or Run(
            journal.new_run_id(), runs.work_folder(options.cache_dir, options.work_dir), self._version
        )
        return (
            pipeline
            | beam.Impulse()
            | "List" >> beam.ParDo(_ListFn(options, run)).with_output_types(Keyed)
            | "Plan" >> Step(_plan, options, run)
            | "Place" >> Step(_place, options, run)
            | "Read" >> Step(_read, options, gives=Batch)
        )


class _ListFn(StorageFn):
    def __init__(self, options: BuildOptions, run: Run) -> None:
        super().__init__()
        self._options, self._run = options, run

    def process(self, _: bytes) -> Iterable[Keyed]:
        run = self._run
        return enumerate(outcome.read_manifests(run) if run.supervised else list_manifests(self._options).manifests)


def _plan(manifests: Iterable[Manifest], options: BuildOptions, run: Run) -> Iterator[Keyed]:
    for manifest in manifests:
        runs.check_alive(run)
        yield TOGETHER, plan_manifest(manifest, options)


def _place(plans: Iterable[Planned], options: BuildOptions, run: Run) -> Iterable[Keyed]:
    return enumerate(place_units(plans, options, run))


def _read(units: Iterable[Unit], options: BuildOptions) -> Iterator[Batch]:
    for unit in units:
        if reuse.is_finished(unit, options):
            count("reused_units")
            yield Batch(unit, 0, last=True, reused=True)
        elif not runs.follows_fault(unit):
            yield from _counted_batches(unit, options)


def _counted_batches(unit: Unit, options: BuildOptions) -> Iterator[Batch]:
    for batch in read_unit(unit, options):
        if batch.fault:
            # CombineShards reports the first fault in input that is needed. Without a launcher or
            # a limit, it may not be there to do so, and all input is needed.
            if not (unit.run.supervised or options.sample_limits):
                raise InputError(batch.fault)
            if not (options.unique_ids and options.sample_limits):  # Then later ids count, needed or not.
                runs.report_fault(unit)
        count("scanned", batch.scanned)
        count_drops(None, batch)
        yield batch
