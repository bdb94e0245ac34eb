"""Warnings about a cache that was built as asked, but may not be what its user wants."""

from recordcache.cache.summary import BuildSummary
from recordcache.options import BuildOptions


def advise(summary: BuildSummary, options: BuildOptions) -> list[str]:
    if "validation" in summary.splits:
        return []
    return [
        "only the train split was written. The trainer needs both train and validation, and otherwise builds"
        " its own cache over this one; give --val-fraction above 0 or a --validation-dataset-source"
    ]
