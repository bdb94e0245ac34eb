"""Turns the sources that a user names into the list of manifests."""

import collections
import dataclasses
import posixpath
from dataclasses import dataclass, field

from recordcache import storage
from recordcache.cache import layout
from recordcache.errors import InputError
from recordcache.manifests.formats import FORMATS, format_of
from recordcache.options import BuildOptions
from recordcache.storage import Entry, FileInfo
from recordcache.storage.walking import walk
from recordcache.units import Manifest


@dataclass(frozen=True)
class Source:
    path: str
    splits: tuple[str, ...]


@dataclass
class Listing:
    sources: list[Source] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Found:
    path: str
    format: str
    base: str
    info: FileInfo | None
    named: bool = False


def resolve_sources(options: BuildOptions) -> list[Source]:
    """The sources in order, each once in each of the two lists."""
    external = options.validation_dataset_sources
    lists = [(options.dataset_sources, ("train",) if external else options.splits), (external, ("validation",))]
    return [
        Source(path, splits)
        for given, splits in lists
        for path in dict.fromkeys(_resolved(str(each)) for each in given)
    ]


def _resolved(source: str) -> str:
    files = storage.at(source)
    path = files.resolve(source)
    if not (files.is_folder(path) or files.exists(path)):
        raise InputError(f"the source {source} does not exist; check its path")
    return path


def list_manifests(options: BuildOptions) -> Listing:
    """Looks at names, sizes and versions only. No manifest is opened."""
    listing = Listing(resolve_sources(options))
    listed: collections.Counter[str] = collections.Counter()
    for number, source in enumerate(listing.sources):
        try:
            manifests = [_manifest(found, source) for found in _find(source.path, options, listing.warnings)]
        except InputError as error:
            if not options.sample_limits:
                raise
            # The limits may be met before this source is needed.
            manifests = [Manifest(source.path, "", "", 0, "", source.splits, fault=str(error))]
        for manifest in manifests:
            place = len(listing.manifests)
            listing.manifests.append(
                dataclasses.replace(manifest, source=number, number=place, repeat=listed[manifest.path])
            )
            listed[manifest.path] += 1
    listing.warnings += _overlaps(listing.manifests)
    return listing


def _manifest(found: _Found, source: Source) -> Manifest:
    info = found.info or storage.at(found.path).stat(found.path)
    if info is None:
        raise InputError(f"{found.path} is a link to a file that does not exist; restore that file or remove the link")
    try:
        found.path.encode()
    except UnicodeEncodeError:
        raise InputError(f"the name {found.path!a} is not UTF-8, so no record can hold it; rename it") from None
    return Manifest(found.path, found.format, found.base, info.size, info.version, source.splits, named=found.named)


def _find(source: str, options: BuildOptions, warnings: list[str]) -> list[_Found]:
    suffixes = ", ".join(suffix for each in FORMATS.values() for suffix in each.suffixes)
    if not storage.at(source).is_folder(source):
        if not (kind := format_of(source)):
            raise InputError(
                f"{source} is not a kind of manifest that can be read; its name must end in one of {suffixes}"
            )
        return [_Found(source, kind, posixpath.dirname(source), None, named=True)]
    by_format: dict[str, list[_Found]] = {kind: [] for kind in FORMATS}
    own_folders = {
        storage.at(path).resolve(path) for path in map(str, filter(None, [options.cache_dir, options.work_dir]))
    }

    def choose(folder: str, entries: list[Entry]) -> list[Entry]:
        is_cache = storage.at(folder).resolve(folder) in own_folders
        return [entry for entry in entries if not (is_cache and layout.is_own_name(entry.name))]

    for path, info in walk(source, choose):
        if kind := format_of(path):
            by_format[kind].append(_Found(path, kind, source, info))
    present = [found for found in by_format.values() if found]
    if not present:
        raise InputError(f"{source} holds no manifest; looked for names that end in {suffixes}")
    for other in present[1:]:
        warnings.append(
            f"passed over {len(other)} {other[0].format} file(s), such as {other[0].path}, because the folder"
            f" also has {present[0][0].format}; name them as sources to read them"
        )
    return present[0]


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
    info = storage.at(manifest.path).stat(manifest.path)
    if info is None or info.version != manifest.version:
        raise changed_during_build(manifest.path)


def changed_during_build(path: str) -> InputError:
    return InputError(f"{path} changed during the build; run the build again once the file is complete")
