"""The settings in which two builds differ."""

from typing import Any

from recordcache.answers.sources import UNKNOWN, counterparts, sources_of
from recordcache.cache.opened import OpenCache
from recordcache.cache.summary import SourceSummary


def _differences(old: dict[str, Any], new: dict[str, Any]) -> dict[str, dict[str, Any]]:
    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return {name: {"old": old.get(name), "new": new.get(name)} for name in names}


def changed_settings(old: OpenCache, new: OpenCache) -> dict[str, dict[str, Any]] | None:
    """The `old` and `new` value of each setting that differs. None unless both caches have a summary."""
    if old.summary is None or new.summary is None:
        return None
    shared = old.summary.options.keys() & new.summary.options.keys()
    differences = _differences(old.summary.options, new.summary.options)
    # A setting that only one release knows is no difference while it is off.
    return {name: values for name, values in differences.items() if name in shared or any(values.values())}


def _own_settings(source: SourceSummary) -> dict[str, Any]:
    return {"name": source.name, "path": source.path, "split": source.split, **source.options}


def changed_sources(old: OpenCache, new: OpenCache) -> list[dict[str, Any]] | None:
    """The sources that were added, removed or changed. None unless both caches have a summary."""
    if old.summary is None or new.summary is None:
        return None
    old_sources = sources_of(old)
    new_sources = sources_of(new)
    partners = counterparts(old_sources, new_sources)
    changes: list[dict[str, Any]] = []
    for source, partner in zip(old_sources, partners, strict=True):
        if partner == UNKNOWN:
            changes.append({"source": source.label, "status": "removed", "settings": {}})
        elif settings := _differences(_own_settings(source), _own_settings(new_sources[partner])):
            changes.append({"source": new_sources[partner].label, "status": "changed", "settings": settings})
    added = [source for number, source in enumerate(new_sources) if number not in partners]
    return changes + [{"source": source.label, "status": "added", "settings": {}} for source in added]
