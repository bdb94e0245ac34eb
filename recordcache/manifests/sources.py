"""Turns the sources that a user names into the list of manifests."""

import collections
import dataclasses
import functools
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from recordcache import compression, storage
from recordcache.errors import InputError
from recordcache.manifests import common_voice
from recordcache.manifests.formats import FORMATS, format_of
from recordcache.manifests.own_outputs import OwnOutputs
from recordcache.options import BuildOptions
from recordcache.storage import Entry, FileInfo
from recordcache.storage.walking import glob, is_pattern, walk
from recordcache.stores.database import DATABASE
from recordcache.units import Manifest
from recordcache.visible import is_utf8

_KINDS = "TSV, CSV, JSON Lines (also as .gz or .zst), Parquet, Avro, WebDataset .tar and LibriSpeech .trans.txt"
_HELD_OUT = re.compile(r"(?<![a-z])(test|dev|val|valid|validation|eval)(?![a-z])", re.IGNORECASE)
_INDEX_LEVELS = 3  # how far above a tar its dataset's index may be


@dataclass(frozen=True)
class Source:
    path: str
    splits: tuple[str, ...]


@dataclass
class Listing:
    sources: list[Source] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        """Every file that the build reads rows from."""
        return [path for manifest in self.manifests for path in (manifest.path, *manifest.joined[:1])]


def resolve_sources(options: BuildOptions) -> list[Source]:
    """The sources in order, each once in each of the two lists."""
    external = options.validation_dataset_sources
    lists = [(options.dataset_sources, ("train",) if external else options.splits), (external, ("validation",))]
    return [Source(path, splits) for given, splits in lists for path in dict.fromkeys(map(_resolved, map(str, given)))]


def _resolved(source: str) -> str:
    files = storage.at(source)
    if is_pattern(source):
        return source
    path = files.resolve(source)
    if not (files.is_folder(path) or files.exists(path)):
        raise InputError(f"the source {source} does not exist; check its path")
    # In a hub's cache, a manifest is a link to a blob with no suffix, in a folder that has nothing else of the corpus.
    if files.exists(path) and not format_of(path, named=True):
        return posixpath.join(files.resolve(posixpath.dirname(source)), posixpath.basename(source))
    return path


def list_manifests(options: BuildOptions) -> Listing:
    """Looks at names, sizes and versions only. No manifest is opened."""
    listing = Listing(resolve_sources(options))
    listed: collections.Counter[str] = collections.Counter()
    for number, source in enumerate(listing.sources):
        try:
            manifests = list(_Finder(source, options, listing).manifests())
        except InputError as error:
            if not options.sample_limits:
                raise
            # The limits may be met before this source is needed.
            manifests = [Manifest(source.path, "", "", 0, "", source.splits, fault=str(error))]
        for manifest in manifests:
            place, repeat = len(listing.manifests), listed[manifest.path]
            listing.manifests.append(dataclasses.replace(manifest, source=number, number=place, repeat=repeat))
            listed[manifest.path] += 1
    listing.warnings += _overlaps(listing.manifests)
    return listing


def _audio_root(options: BuildOptions) -> str | None:
    if options.audio_root is None:
        return None
    root = str(options.audio_root)
    return storage.at(root).resolve(root)


class _Finder:
    def __init__(self, source: Source, options: BuildOptions, listing: Listing) -> None:
        self._source, self._listing, self._files = source, listing, storage.at(source.path)
        self._own = OwnOutputs(options.cache_dir, str(options.work_dir) if options.work_dir else None)
        self._audio_root = _audio_root(options)
        self._locale_tables: set[str] = set()
        self._index_above = functools.cache(self._find_index)

    def manifests(self) -> Iterator[Manifest]:
        source = self._source.path
        if not is_pattern(source):
            yield from self._in_folder(source) if self._files.is_folder(source) else [self._named(source, None)]
            return
        matches = {path: entry for path, entry in glob(source) if not self._own.includes(path)}
        usable = [path for path, entry in matches.items() if entry.is_folder or format_of(path, named=True)]
        if not usable:
            raise InputError(f"no manifest matches the source {source}; check the pattern")
        self._pass_over(sorted(matches.keys() - set(usable)), "they are not manifests")
        self._warn_of_held_out(usable, posixpath.commonprefix([source, usable[0]]))
        found: list[Manifest] = []
        for path in usable:
            if matches[path].is_folder:
                found += self._in_folder(_resolved(path), may_be_empty=self._own.is_output_folder(path))
            else:
                found.append(self._named(path, matches[path].info))
        if not found:
            raise InputError(f"the source {source} matches only the build's own output; check the pattern")
        kept = set(self._without_exports([manifest.path for manifest in found]))
        yield from (manifest for manifest in found if manifest.path in kept)

    def _without_exports(self, paths: list[str]) -> list[str]:
        """Beside the corpus, an export of this cache would repeat every row. On its own, it is the corpus."""
        exports = list(filter(self._own.is_export, paths))
        if len(exports) == len(paths):
            return paths
        self._pass_over(exports, "they are an export of this cache")
        passed_over = set(exports)
        return [path for path in paths if path not in passed_over]

    def _named(self, given: str, info: FileInfo | None) -> Manifest:
        path = given if info else _resolved(given)
        if not (kind := format_of(path, named=True)):
            packed = path.lower().endswith((".zip", ".tgz", *(f".tar{suffix}" for suffix in compression.SUFFIXES)))
            raise InputError(f"{path} cannot be read; " + ("unpack it first" if packed else f"manifests are {_KINDS}"))
        if self._own.includes(path):
            raise InputError(f"the build would replace its own source {path}; choose another --record-cache-dir")
        manifest = self._manifest(path, kind, posixpath.dirname(path), info, named=True)
        return self._rooted(common_voice.placed(manifest))

    def _in_folder(self, folder: str, *, may_be_empty: bool = False) -> Iterator[Manifest]:
        infos = {path: info for path, info in walk(folder, self._choose) if format_of(path)}
        by_format: dict[str, dict[str, FileInfo | None]] = {kind: {} for kind in FORMATS}
        for path in self._without_exports(list(infos)):
            by_format[str(format_of(path))][path] = infos[path]
        present = [(kind, found) for kind, found in by_format.items() if found]
        if not present and may_be_empty:
            return
        if not present:
            raise InputError(
                f"{folder} holds no manifest; those are {_KINDS}."
                " Name a .json manifest itself, and unpack archives first"
            )
        (kind, found), *others = present
        self._pass_over(
            [path for _, paths in others for path in paths],
            f"the folder also has {kind}; name them as sources to read them",
        )
        twins = [path for path in found if path.endswith(compression.SUFFIXES) and path.rpartition(".")[0] in found]
        self._pass_over(twins, "each stands beside its decompressed copy")
        for twin in twins:
            del found[twin]
        self._warn_of_held_out(found, folder)
        for path in found:
            # The rows of an AudioFolder's metadata name files beside it, whatever its format.
            from_source = FORMATS[kind].source_is_base and posixpath.basename(path) != "metadata.parquet"
            manifest = self._manifest(
                path, kind, folder if from_source else posixpath.dirname(path), found[path], named=False
            )
            yield self._rooted(common_voice.placed(manifest) if path in self._locale_tables else manifest)

    def _choose(self, folder: str, entries: list[Entry]) -> list[Entry]:
        names = {entry.name for entry in entries}
        if tables := common_voice.tables_of(names):
            self._locale_tables.update(posixpath.join(folder, name) for name in tables)
            self._listing.passed_over += [f"{folder}/{name}" for name in sorted(names - set(tables)) if format_of(name)]
            return [entry for entry in entries if entry.name in tables]
        own = self._own.names_in(folder, names)
        return [entry for entry in entries if entry.name not in own]

    def _manifest(self, path: str, kind: str, base: str, info: FileInfo | None, *, named: bool) -> Manifest:
        info = info or self._files.stat(path)
        if info is None:
            fault = f"{path} is a link to a file that does not exist; restore that file or remove the link"
            return Manifest(path, kind, base, 0, "", self._source.splits, fault=fault)
        if not is_utf8(path):
            raise InputError(f"the name {path!a} is not UTF-8, so no record can hold it; rename it")
        joined = self._index_above(posixpath.dirname(path)) if kind == "WebDataset" else ()
        return Manifest(path, kind, base, info.size, info.version, self._source.splits, joined=joined, named=named)

    def _find_index(self, folder: str) -> tuple[str, ...]:
        for _ in range(_INDEX_LEVELS):
            try:
                index = self._files.stat(f"{folder}/{DATABASE}")
            except PermissionError:
                if f"{folder}/".startswith(f"{self._source.path}/"):
                    raise
                return ()  # Access is often granted to the corpus alone, and not to what lies around it.
            if index:
                return f"{folder}/{DATABASE}", index.version
            folder = posixpath.dirname(folder)
            if folder.endswith(":"):
                break
        return ()

    def _rooted(self, manifest: Manifest) -> Manifest:
        if not self._audio_root:
            return manifest
        return dataclasses.replace(manifest, base=self._audio_root, clips=manifest.clips and self._audio_root)

    def _pass_over(self, paths: list[str], reason: str) -> None:
        self._listing.passed_over += paths
        if paths:
            self._listing.warnings.append(f"passed over {len(paths):,} file(s), such as {paths[0]}, because {reason}")

    def _warn_of_held_out(self, paths: Iterable[str], prefix: str) -> None:
        held_out = [path for path in paths if _HELD_OUT.search(path.removeprefix(prefix))]
        if held_out and "train" in self._source.splits:
            self._listing.warnings.append(
                f"{len(held_out):,} file(s), such as {held_out[0]}, look like official test or dev data, and are"
                " being mixed into training. Name the training files alone, and give dev files as"
                " --validation-dataset-source"
            )


def _overlaps(manifests: list[Manifest]) -> list[str]:
    first_seen: dict[str, Manifest] = {}
    repeated: dict[bool, list[str]] = {True: [], False: []}
    for manifest in manifests:
        earlier = first_seen.setdefault(storage.at(manifest.path).resolve(manifest.path), manifest)
        if earlier is not manifest:
            repeated[earlier.splits != manifest.splits].append(manifest.path)
    effects = {
        True: "given for both training and validation, so validation results will be too good",
        False: "reached more than once, so their rows are in the cache more than once",
    }
    return [
        f"{len(paths)} manifest(s), such as {paths[0]}, are {effects[leak]}"
        for leak, paths in repeated.items()
        if paths
    ]


def check_unchanged(manifest: Manifest) -> None:
    if manifest.fault:
        return
    for path, version in filter(None, [(manifest.path, manifest.version), manifest.joined]):
        files = storage.at(path)
        info = files.stat(path)
        if info is None or files.portable_version(info.version) != files.portable_version(version):
            raise changed_during_build(path)


def changed_during_build(path: str) -> InputError:
    return InputError(f"{path} changed during the build; run the build again once the file is complete")
