"""The whole build as one transform."""

import apache_beam as beam

from recordcache.options import BuildOptions
from recordcache.transforms.combine import CombineShards
from recordcache.transforms.read import ReadManifests
from recordcache.transforms.rows import AssignSplits, FilterRecords
from recordcache.transforms.write import WriteShards
from recordcache.units import Run
from recordcache.work.runs import steps_version


class BuildRecordCache(beam.PTransform):
    """Read, filter, `steps`, split, write and combine. Gives one `BuildSummary`.

    `steps` is a transform from `Batch` to `Batch`. With it, shards are reused only under a `version`.
    """

    def __init__(
        self,
        options: BuildOptions,
        *,
        steps: beam.PTransform | None = None,
        version: str | None = None,
        _run: Run | None = None,
    ) -> None:
        super().__init__()
        self._options, self._steps = options, steps
        self._read = ReadManifests(options, version=steps_version(steps is not None, version), _run=_run)
        self._combine = CombineShards(options)

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        batches = pipeline | self._read | FilterRecords(self._options)
        if self._steps is not None:
            batches = batches | self._steps
        return batches | AssignSplits(self._options) | WriteShards(self._options) | self._combine
