"""From sources to batches."""

from collections.abc import Iterable, Iterator

import apache_beam as beam

from recordcache.batch import Batch
from recordcache.errors import InputError
from recordcache.manifests.planning import place_units, plan_manifest
from recordcache.manifests.reading import read_unit
from recordcache.manifests.sources import list_manifests, resolve_sources
from recordcache.options import BuildOptions
from recordcache.transforms.elements import Gather, count, count_drops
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
        run = self._run or Run(runs.new_run_id(), runs.work_folder(options.cache_dir, options.work_dir), self._version)
        return (
            pipeline
            | beam.Impulse()
            | "List" >> beam.FlatMap(_list, options, run)
            | "DealManifests" >> beam.Reshuffle()
            | "Plan" >> beam.FlatMap(_plan, options, run)
            | Gather()
            | "Place" >> beam.FlatMap(place_units, options, run)
            | "DealUnits" >> beam.Reshuffle()
            | "Read" >> beam.ParDo(_ReadUnitFn(options))
        )


def _list(_: bytes, options: BuildOptions, run: Run) -> Iterable[Manifest]:
    return outcome.read_manifests(run) if run.supervised else list_manifests(options).manifests


def _plan(manifest: Manifest, options: BuildOptions, run: Run) -> Iterator[object]:
    with runs.working(run):
        runs.check_alive(run)
        yield plan_manifest(manifest, options)


class _ReadUnitFn(beam.DoFn):
    def __init__(self, options: BuildOptions) -> None:
        self._options = options

    def process(self, unit: Unit) -> Iterator[Batch]:
        with runs.working(unit.run):
            runs.check_alive(unit.run)
            if runs.follows_fault(unit):
                return
            if reuse.is_finished(unit, self._options):
                count("reused_units")
                yield Batch(unit, 0, last=True, reused=True)
                return
            for batch in read_unit(unit, self._options):
                if batch.fault:
                    # CombineShards reports the first fault in input that is needed. Without a launcher or
                    # a limit, it may not be there to do so, and all input is needed.
                    if not (unit.run.supervised or self._options.sample_limits):
                        raise InputError(batch.fault)
                    runs.report_fault(unit)
                count("scanned", batch.scanned)
                count_drops(None, batch)
                yield batch
                runs.check_alive(unit.run)
