"""Publishes a staged cache."""

from recordcache.cache import layout
from recordcache.cache.ownership import check_room
from recordcache.cache.summary import BuildSummary
from recordcache.publishing import journal
from recordcache.publishing.ownership import Permission


def publish_cache(cache_dir: str, run_id: str, summary: BuildSummary, permission: Permission) -> None:
    """Replaces the cache in `cache_dir` with the run's staged files. The caller holds the folder's lock."""
    # Checked when the build began too, but files may have come since.
    check_room(cache_dir, summary.splits, rejects=layout.REJECTS in summary.files, permission=permission)
    new = [*summary.files, layout.SUMMARY]
    records = [name for name in reversed(layout.RECORD_FILES) if name in new]
    # A split left from an earlier build would leak into the new train split.
    stale = [name for name in layout.FILES if name not in new and name not in layout.RECORD_FILES]
    journal.publish(
        cache_dir,
        run_id,
        withdraw=[*layout.RECORD_FILES, *stale],
        place=[*(name for name in new if name not in records), *records],
    )
