"""Runs a stage of `recordcache.plan.stages` as a step of the Beam graph."""

import functools
from collections.abc import Callable, Iterable, Iterator

import apache_beam as beam

from recordcache.model.batch import Batch
from recordcache.plan.build_plan import BuildPlan
from recordcache.plan.stages import Stage
from recordcache.transforms.elements import StorageFn, count_dropped


class ApplyStage(beam.PTransform):
    """From batches to batches. It counts the rows that the stage drops, as `skipped_<reason>`.

    Args:
        stage: A plain function. The step is named after it, as `CleanText` is after `clean_text`.
        plan: The settings that the stage picks its own from.
        label: Another name for the step.
    """

    def __init__(self, stage: Stage, plan: BuildPlan, label: str | None = None) -> None:
        super().__init__(label or stage.__name__.title().replace("_", ""))
        self._change = functools.partial(stage, plan=plan)  # type: ignore[call-arg]

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | "Apply" >> beam.ParDo(ChangeBatchFn(self._change))


class ChangeBatchFn(StorageFn):
    def __init__(self, change: Callable[[Batch], Batch]) -> None:
        super().__init__()
        self._change = change

    def process(self, batch: Batch) -> Iterator[Batch]:
        result = self._change(batch)
        count_dropped(result, since=batch)
        yield result


def apply_stages(batches: beam.PCollection, stages: Iterable[Stage], plan: BuildPlan) -> beam.PCollection:
    for stage in stages:
        batches = batches | ApplyStage(stage, plan)
    return batches
