"""Publishes a staged cache."""

from recordcache import publishing, storage
from recordcache.cache import layout
from recordcache.cache.summary import BuildSummary, read_summary
from recordcache.errors import UsageError


def publish_cache(cache_dir: str, run_id: str, summary: BuildSummary) -> None:
    new = [*summary.files, layout.SUMMARY]
    markers = [name for name in reversed(layout.RECORD_FILES) if name in new]
    # A split left from an earlier build would leak into the new train split.
    stale = [name for name in layout.FILES if name not in new and name not in layout.RECORD_FILES]
    publishing.publish(
        cache_dir,
        run_id,
        withdraw=[*layout.RECORD_FILES, *stale],
        place=[*(name for name in new if name not in markers), *markers],
        markers=1,
    )


def refuse_foreign_files(cache_dir: str) -> None:
    """Manifests are often called train.jsonl too, and publishing would destroy them."""
    files = storage.at(cache_dir)
    publishing.refuse_file("--record-cache-dir", cache_dir)
    names = {entry.name for entry in files.list(cache_dir)}
    if (
        layout.SUMMARY in names
        and names.isdisjoint({*layout.RECORD_FILES, layout.OWN_FOLDER})
        and not read_summary(cache_dir)
    ):
        raise UsageError(
            f"{cache_dir}/{layout.SUMMARY} is not part of a cache, and a build would replace it; move it away"
        )
    for name in sorted(names.intersection(layout.RECORD_FILES)):
        if names.isdisjoint(layout.sidecar_name(name, sidecar) for sidecar in layout.SIDECAR_TYPES):
            with files.open(f"{cache_dir}/{name}") as stream:
                first_line = stream.readline(1 << 20)
            if first_line and b'"has_speaker_id"' not in first_line:
                raise UsageError(
                    f"{cache_dir}/{name} is not part of a cache, and a build would replace it;"
                    " choose another --record-cache-dir"
                )
