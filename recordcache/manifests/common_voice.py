"""How Common Voice's releases are laid out."""

import dataclasses
import functools
import posixpath
import threading
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordcache import storage, utf8
from recordcache.errors import InputError
from recordcache.manifests import cells, tables
from recordcache.manifests.columns import Columns, NotAManifest, matching
from recordcache.options import BuildOptions
from recordcache.units import Manifest, Run, Span, Unit
from recordcache.utf8 import Floats

_DURATIONS = "clip_durations.tsv"
_loading = threading.Lock()


def tables_of(names: Collection[str]) -> list[str]:
    """Of a folder's names, the tables to read if it is a locale. Its others repeat clips or hold invalid ones."""
    if "validated.tsv" in names and ("clips" in names or _DURATIONS in names):
        return ["validated.tsv"]
    return sorted(name for name in names if _is_spontaneous(name))


def _is_spontaneous(name: str) -> bool:
    return name.startswith("ss-corpus-") and name.endswith(".tsv")


def placed(manifest: Manifest) -> Manifest:
    """Tells a table of a locale where its clips and their durations are. Any other comes back as it is."""
    folder, name = posixpath.split(manifest.path)
    files = storage.at(folder)
    if _is_spontaneous(name):
        return dataclasses.replace(manifest, base=folder, clips=f"{folder}/audios")
    if not (name.endswith(".tsv") and files.exists(f"{folder}/validated.tsv")):
        return manifest
    durations = files.stat(f"{folder}/{_DURATIONS}")
    if not (durations or files.is_folder(f"{folder}/clips")):
        return manifest
    joined = (f"{folder}/{_DURATIONS}", durations.version) if durations else ()
    return dataclasses.replace(manifest, base=folder, clips=f"{folder}/clips", joined=joined)


def _lacks(names: pa.Array, character: str) -> utf8.Mask:
    lacking: utf8.Mask = utf8.count_per_value(*utf8.unpack(names), lambda part: part == ord(character)) == 0
    return lacking


def file_names(names: pa.Array) -> pa.Array:
    """The oldest release leaves out the suffix."""
    bare = _lacks(names, ".")
    return pc.if_else(bare, utf8.join(names, ".mp3"), names) if bare.any() else names


def in_clips_folder(names: pa.Array, clips: str) -> pa.Array:
    inside, bare = utf8.join(f"{clips}/", names), _lacks(names, "/")
    return inside if bare.all() else pc.if_else(bare, inside, names)


class _Durations:
    """Sorted hashes, because Arrow's own look-up would hash millions of names again for every batch."""

    def __init__(self, names: pa.Array, seconds: Floats) -> None:
        self._names, self._seconds = names, seconds
        hashes = utf8.hashes(names)
        self._order = np.argsort(hashes)
        self._hashes = hashes[self._order]

    def of(self, names: pa.Array) -> Floats:
        if not len(self._names):
            return np.full(len(names), np.nan)
        hashes = utf8.hashes(names)
        in_order, places = np.argsort(hashes), np.empty(len(names), np.int64)
        places[in_order] = np.searchsorted(self._hashes, hashes[in_order]).clip(max=len(self._hashes) - 1)
        rows = self._order[places]
        # A name that loses to another of the same hash is probed, like one that is not listed.
        return np.where(utf8.as_mask(pc.equal(self._names.take(rows), names)), self._seconds[rows], np.nan)


def joined_seconds(names: pa.Array, unit: Unit, options: BuildOptions) -> Floats:
    with _loading:  # The threads of a worker share one table.
        durations = _load(*unit.manifest.joined, unit.run, options)
    return durations.of(names)


@functools.lru_cache(maxsize=2)
def _load(path: str, version: str, run: Run, options: BuildOptions) -> _Durations:
    def choose(names: Collection[str]) -> Columns:
        clip, duration = matching(["clip"], names)[:1], matching(["duration[ms]"], names)[:1]
        if not (clip and duration):
            raise NotAManifest(f"{path} lacks the columns 'clip' and 'duration[ms]'; download it again, or remove it")
        return Columns((), (), duration, (), clip, (), typed=False, probes=False)

    size = storage.at(path).pin(path).info.size
    manifest = Manifest(path, "TSV", "", size, version, ())
    layout = tables.find_header(manifest, choose)
    names, seconds, lines = [], [], 0
    for chunk in tables.read(Unit(manifest, Span(0, size, size, layout), run, 0, 1, (), 0), options):
        if chunk.malformed and not options.skip_malformed_rows:
            line, cause = chunk.malformed[0]
            raise InputError(
                f"{path}, line {lines + line}: {cause}. Mend it, or pass --skip-malformed-rows to probe such clips"
            )
        names.append(file_names(cells.as_text(chunk.columns[layout.columns.path[0]], trimmed=True)))
        seconds.append(cells.as_numbers(chunk.columns[layout.columns.duration[0]], trimmed=True) / 1000)
        lines += chunk.lines
    return _Durations(pa.concat_arrays(names), np.concatenate(seconds))
