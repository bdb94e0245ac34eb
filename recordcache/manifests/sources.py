"""Turns the sources that a user names into the list of manifests."""

import collections
import dataclasses
import functools
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from recordcache import compression, storage
from recordcache.cache import layout
from recordcache.errors import InputError
from recordcache.manifests import common_voice
from recordcache.manifests.formats import FORMATS, format_of
from recordcache.options import BuildOptions
from recordcache.storage import Entry, FileInfo
from recordcache.storage.walking import glob, is_pattern, walk
from recordcache.stores.database import DATABASE
from recordcache.units import Manifest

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
        own = [str(path) for path in (options.cache_dir, options.work_dir) if path]
        self._own_folders = {storage.at(path).resolve(path) for path in own}
        self._audio_root = _audio_root(options)
        self._locale_tables: set[str] = set()
        self._index_above = functools.cache(self._find_index)

    def manifests(self) -> Iterator[Manifest]:
        source = self._source.path
        if not is_pattern(source):
            yield from self._in_folder(source) if self._files.is_folder(source) else [self._named(source, None)]
            return
        matches = list(glob(source))
        usable = [(path, entry) for path, entry in matches if entry.is_folder or format_of(path, named=True)]
        if not usable:
            raise InputError(f"no manifest matches the source {source}; check the pattern")
        self._pass_over(sorted(dict(matches).keys() - dict(usable).keys()), "they are not manifests")
        self._warn_of_held_out([path for path, _ in usable], posixpath.commonprefix([source, usable[0][0]]))
        for path, entry in usable:
            yield from self._in_folder(_resolved(path)) if entry.is_folder else [self._named(path, entry.info)]

    def _named(self, given: str, info: FileInfo | None) -> Manifest:
        path = given if info else _resolved(given)
        if not (kind := format_of(path, named=True)):
            packed = path.lower().endswith((".zip", ".tgz", *(f".tar{suffix}" for suffix in compression.SUFFIXES)))
            raise InputError(f"{path} cannot be read; " + ("unpack it first" if packed else f"manifests are {_KINDS}"))
        folder, name = posixpath.split(path)
        if folder in self._own_folders and layout.is_own_name(name):
            raise InputError(f"the build would replace its own source {path}; choose another --record-cache-dir")
        manifest = self._manifest(path, kind, folder, info, named=True)
        return self._rooted(common_voice.placed(manifest))

    def _in_folder(self, folder: str) -> Iterator[Manifest]:
        by_format: dict[str, dict[str, FileInfo | None]] = {kind: {} for kind in FORMATS}
        for path, info in walk(folder, self._choose):
            if kind := format_of(path):
                by_format[kind][path] = info
        present = [(kind, found) for kind, found in by_format.items() if found]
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
        is_cache = layout.SUMMARY in names or self._files.resolve(folder) in self._own_folders
        return [entry for entry in entries if not (is_cache and layout.is_own_name(entry.name))]

    def _manifest(self, path: str, kind: str, base: str, info: FileInfo | None, *, named: bool) -> Manifest:
        info = info or self._files.stat(path)
        if info is None:
            fault = f"{path} is a link to a file that does not exist; restore that file or remove the link"
            return Manifest(path, kind, base, 0, "", self._source.splits, fault=fault)
        if path.encode(errors="replace").decode() != path:
            raise InputError(f"the name {path!a} is not UTF-8, so no record can hold it; rename it")
        joined = self._index_above(posixpath.dirname(path)) if kind == "WebDataset" else ()
        return Manifest(path, kind, base, info.size, info.version, self._source.splits, joined=joined, named=named)

    def _find_index(self, folder: str) -> tuple[str, ...]:
        for _ in range(_INDEX_LEVELS):
            if index := self._files.stat(f"{folder}/{DATABASE}"):
                return f"{folder}/{DATABASE}", index.version
            if (folder := posixpath.dirname(folder)).endswith(":"):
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
        info = storage.at(path).stat(path)
        if info is None or info.version != version:
            raise changed_during_build(path)


def changed_during_build(path: str) -> InputError:
    return InputError(f"{path} changed during the build; run the build again once the file is complete")
