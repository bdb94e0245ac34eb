"""Recognises recordcache's own output among a source's files. Read as manifests, it would repeat every row."""

import functools
import posixpath
import re
from collections.abc import Collection

from recordcache import storage
from recordcache.cache import layout
from recordcache.cache.ownership import cache_files
from recordcache.model.schema import SPLITS
from recordcache.publishing.journal import OWN_FOLDER
from recordcache.publishing.ledger import read_ledger

# What a build makes inside its --work-dir.
_WORK_FOLDER = re.compile(r"recordcache-[0-9a-f]{12}")
_IN_WORK_FOLDER = re.compile(rf"/({_WORK_FOLDER.pattern}|{re.escape(OWN_FOLDER)}/work)/(shards|runs)(/|$)")


class OwnOutputs:
    """The outputs of the build into `cache_dir`, and the work folders and caches of other builds."""

    def __init__(self, cache_dir: str, work_dir: str | None) -> None:
        self._cache_dir = _resolved(cache_dir)
        self._folders = [_resolved(folder) for folder in (cache_dir, work_dir) if folder]
        self._ledger_of = functools.cache(read_ledger)

    def names_in(self, folder: str, names: Collection[str]) -> set[str]:
        """Those of a folder's `names` that a search for manifests passes over."""
        own = {name for name in names if _WORK_FOLDER.fullmatch(name)}
        if layout.SUMMARY in names or _resolved(folder) == self._cache_dir:
            own |= cache_files(folder, names)
            own |= set(map(layout.blob_folder, SPLITS))
        return own

    def includes(self, path: str) -> bool:
        """Whether `path` is a part of this build's cache, or of any build's work folder."""
        real = _resolved(path)
        if _IN_WORK_FOLDER.search(real) or _WORK_FOLDER.fullmatch(posixpath.basename(real)):
            return True
        if not real.startswith(f"{self._cache_dir}/"):
            return False
        return real.removeprefix(f"{self._cache_dir}/").partition("/")[0] in self._cache_names

    def is_output_folder(self, folder: str) -> bool:
        """Whether the build writes into or below `folder`, so that it may be there with no manifest in it."""
        return any(f"{own}/".startswith(f"{_resolved(folder)}/") for own in self._folders)

    def is_export(self, path: str) -> bool:
        """Whether `path` is an export of this build's cache."""
        folder, name = posixpath.split(path)
        if not name.startswith(SPLITS):
            return False
        entry = self._ledger_of(folder).get(name)
        return entry is not None and entry.origin == self._cache_dir and entry.describes(path)

    @functools.cached_property
    def _cache_names(self) -> set[str]:
        entries = storage.at(self._cache_dir).list(self._cache_dir)
        return self.names_in(self._cache_dir, [entry.name for entry in entries])


def _resolved(path: str) -> str:
    return storage.at(path).resolve(path)
